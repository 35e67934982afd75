//! The setting `command`.

use std::path::{self, Path, PathBuf};

use serde::de::{Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A program to run for each event. Whoever can write to the file must not get to run programs, so the file only ever
/// says that there is one.
#[derive(Clone)]
pub(crate) enum Command {
    /// From this process's own config or code.
    Given {
        /// The program, and its arguments.
        #[cfg_attr(not(unix), expect(dead_code, reason = "commands run only on Unix"))]
        line: Vec<String>,
        /// Where it runs, if not in this process's working directory.
        folder: Option<PathBuf>,
    },
    /// All that an endpoint from the file has.
    Withheld,
}

impl Command {
    pub(super) fn run_in(&mut self, config_folder: &Path) {
        if let Self::Given { folder: folder @ None, .. } = self {
            *folder = path::absolute(config_folder.join(".")).ok();
        }
    }
}

/// The arguments may hold a secret.
impl std::fmt::Debug for Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Command")
    }
}

impl Serialize for Command {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq([(); 0])
    }
}

impl<'de> Deserialize<'de> for Command {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            Line(Vec<String>),
            Other(IgnoredAny),
        }
        match Written::deserialize(deserializer)? {
            Written::Line(line) => Ok(Self::Given { line, folder: None }),
            Written::Other(_) => Err(D::Error::custom(
                "command is not a list of strings\n  no shell splits it, so write it as [\"lp\", \"-d\", \"labels\"]",
            )),
        }
    }
}
