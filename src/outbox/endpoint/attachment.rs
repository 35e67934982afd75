//! A mail's attachment: as templates in an endpoint's settings, and as text in a delivery's body.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use serde::{Deserialize, Serialize};

use crate::text::excerpt;
use crate::{Error, Result, bounded, limits};

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "a table with name, and base64 or file")]
pub(crate) struct Attachment {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) base64: Option<String>,
    /// Becomes `base64` when the endpoint is added, so a relay never opens a path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) file: Option<PathBuf>,
}

impl Attachment {
    pub(super) fn relative_to(&mut self, folder: &Path) {
        self.file = self.file.take().map(|path| folder.join(path));
    }

    pub(super) fn read(&mut self) -> Result<()> {
        let label = format!("the attachment {:?}", excerpt(self.name.as_bytes()));
        let refuse = |problem: &str, hint| Err(Error::invalid(format!("{label} {problem}"), hint));
        match (&self.base64, self.file.take()) {
            (Some(_), None) => {}
            (None, Some(path)) if path.to_string_lossy().contains("{{") => {
                return refuse(
                    "has a field in its path",
                    "no event may choose a file; put its bytes in the event, as base64",
                );
            }
            (None, Some(path)) => match bounded::read(&path, limits::ATTACHED_FILE_BYTES) {
                Ok(bytes) => self.base64 = Some(STANDARD.encode(bytes)),
                Err(error) => {
                    return refuse(&format!("cannot be read from {}: {error}", path.display()), "check the file");
                }
            },
            _ => return refuse("needs exactly one of base64 and file", "give one of the two"),
        }
        match self.base64.as_ref().filter(|text| !text.contains('{')).map(|_| self.bytes()) {
            Some(Err(problem)) => refuse(problem, "give a file, or a field such as \"{{ data.pdf }}\""),
            _ => Ok(()),
        }
    }

    /// Whether both of its fields have rendered as empty, so that an attachment can be optional.
    pub(crate) fn is_left_out(&self) -> bool {
        self.name.trim().is_empty() && self.base64.as_deref().unwrap_or_default().trim().is_empty()
    }

    /// Many encoders break their lines, and some leave out the padding.
    pub(crate) fn bytes(&self) -> Result<Vec<u8>, &'static str> {
        let text = self.base64.as_deref().unwrap_or_default().replace(|c: char| c.is_ascii_whitespace(), "");
        match STANDARD_NO_PAD.decode(text.trim_end_matches('=')) {
            Ok(bytes) if bytes.is_empty() => Err("is empty"),
            decoded => decoded.map_err(|_| "is not base64"),
        }
    }
}

crate::secret::debug_fields!(Attachment: name, file);
