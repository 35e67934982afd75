//! Secrets, and references to them.

use std::path::Path;
use std::{env, fmt, io};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, Result, bounded, limits};

/// What a person sees in place of one.
pub(crate) const MASK: &str = "********";

/// A literal secret, or an `env:NAME` or `file:PATH` reference to one. `Debug` shows only a reference.
#[derive(Clone)]
pub struct Secret(SecretString);

impl Secret {
    /// A new Standard Webhooks secret: `whsec_` and 32 random bytes in base64.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the system gives no random bytes.
    pub fn generate() -> Result<String> {
        Ok(format!("whsec_{}", STANDARD.encode(random_bytes::<32>()?)))
    }

    /// Counts a relative `file:` path from `folder`.
    #[must_use]
    pub fn relative_to(self, folder: impl AsRef<Path>) -> Self {
        match self.as_written().strip_prefix("file:") {
            Some(path) => format!("file:{}", folder.as_ref().join(path.trim()).display()).into(),
            None => self,
        }
    }

    /// The value, without the white space that editors and `echo` leave around it.
    pub(crate) fn resolve(&self) -> Result<SecretString> {
        let written = self.as_written();
        let value = if let Some(name) = written.strip_prefix("env:") {
            let name = name.trim();
            env::var(name).map_err(|error| match error {
                env::VarError::NotPresent => Error::invalid(
                    format!("secret {self:?} is not set"),
                    format!("set {name}, or make a secret with `sealpost endpoint secret`"),
                ),
                env::VarError::NotUnicode(_) => {
                    Error::invalid(format!("secret {self:?} is not UTF-8"), format!("set {name} to plain text"))
                }
            })?
        } else if let Some(path) = written.strip_prefix("file:") {
            let bytes = bounded::read(path.trim().as_ref(), limits::SECRET_FILE_BYTES);
            let not_text = |_| io::Error::other("it is not UTF-8 text");
            bytes.and_then(|bytes| String::from_utf8(bytes).map_err(not_text)).map_err(|error| {
                Error::invalid(
                    format!("secret {self:?} cannot be read: {error}"),
                    "check the path, and that this user may read the file",
                )
            })?
        } else {
            written.to_owned()
        };
        let value = SecretString::from(value);
        match value.expose_secret().trim_start_matches('\u{feff}').trim() {
            "" => Err(Error::invalid(
                if self.is_reference() {
                    format!("secret {self:?} is empty")
                } else {
                    "the secret is empty".to_owned()
                },
                "give it a value, or make a secret with `sealpost endpoint secret`",
            )),
            trimmed => Ok(trimmed.into()),
        }
    }

    pub(crate) fn is_reference(&self) -> bool {
        ["env:", "file:"].iter().any(|kind| self.as_written().starts_with(kind))
    }

    pub(crate) fn as_written(&self) -> &str {
        self.0.expose_secret().trim()
    }
}

/// From the system and never from a test's seed, since they must not be predictable.
pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::io("cannot get random bytes", io::Error::other(error.to_string())))?;
    Ok(bytes)
}

/// Implements `Debug` with only the given fields, for a type that holds secrets, payloads or closures.
macro_rules! debug_fields {
    ($type:ident: $($field:ident),+) => {
        $crate::secret::debug_fields!($type, |it| $($field = it.$field),+);
    };
    ($type:ident, |$it:ident| $($name:ident = $value:expr),+) => {
        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $it = self;
                f.debug_struct(stringify!($type))$(.field(stringify!($name), &$value))+.finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use debug_fields;

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_reference() { self.as_written().fmt(f) } else { f.write_str("(hidden)") }
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<&String> for Secret {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Serde's own message would quote the value.
        String::deserialize(deserializer).map(Self::from).map_err(|_| de::Error::custom("a secret is text in quotes"))
    }
}

/// A secret that can be written to the database. [`Secret`] itself has no `Serialize`, so that it cannot reach a report.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub(crate) struct StoredSecret(pub(crate) Secret);

impl Serialize for StoredSecret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.as_written())
    }
}

/// Reads a key that holds one text or a list, such as `secret` during a rotation. Its error quotes neither.
pub(crate) fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected text in quotes, or a list of such texts")]
    enum Texts<T> {
        One(T),
        Many(Vec<T>),
    }
    Ok(match Texts::deserialize(deserializer)? {
        Texts::One(text) => vec![text],
        Texts::Many(texts) => texts,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_shows_references_and_hides_literals() {
        assert_eq!(format!("{:?}", Secret::from("env:KEY")), "\"env:KEY\"");
        assert_eq!(format!("{:?}", Secret::from("hunter2")), "(hidden)");
    }

    #[test]
    fn a_file_saved_by_an_editor_gives_the_bare_value() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("my key"), "\u{feff}hunter2\r\n").unwrap();
        let secret = Secret::from("file:my key").relative_to(folder.path());
        assert_eq!(secret.resolve().unwrap().expose_secret(), "hunter2");
    }

    #[test]
    fn empty_and_unset_secrets_are_refused_by_name() {
        let message = |text: &str| Secret::from(text).resolve().unwrap_err().to_string();
        assert!(message(" \n").contains("is empty"));
        assert!(message("env:SEALPOST_NEVER_SET").contains("\"env:SEALPOST_NEVER_SET\" is not set"));
    }
}
