//! Which file a store is, and where: what tells the live file from a copy of it.

use std::path::Path;
use std::time::UNIX_EPOCH;
use std::{fs, io};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Place {
    inode: u64,
    /// In nanoseconds, if the file system keeps it.
    born: Option<u64>,
    pub(crate) host: String,
    machine: String,
    pub(crate) path: String,
}

impl Place {
    /// That of `file` once it has the name `path`.
    pub(crate) fn of(file: &Path, path: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(file)?;
        #[cfg(unix)]
        let (inode, host) = (
            std::os::unix::fs::MetadataExt::ino(&metadata),
            rustix::system::uname().nodename().to_string_lossy().into_owned(),
        );
        #[cfg(not(unix))]
        let (inode, host) = (0, std::env::var("COMPUTERNAME").unwrap_or_default());
        let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Ok(Self {
            inode,
            born: born.map(|since| since.as_nanos() as u64).filter(|nanos| *nanos > 0),
            host,
            machine: fs::read_to_string("/etc/machine-id").unwrap_or_default().trim().to_owned(),
            path: path.canonicalize().as_deref().unwrap_or(path).to_string_lossy().into_owned(),
        })
    }

    /// Whether this is another file in another place. Either alone happens to a live shop: a new container is another
    /// place, and a backup that is put back is another file.
    pub(crate) fn is_copy_of(&self, noted: &Self) -> bool {
        let is_other_file = match (self.born, noted.born) {
            // FAT and some network file systems number their files anew at each mount, so the inode comes last.
            (Some(born), Some(noted)) => born != noted,
            (None, None) => false,
            _ => self.inode != noted.inode,
        };
        is_other_file && (&self.host, &self.machine, &self.path) != (&noted.host, &noted.machine, &noted.path)
    }
}
