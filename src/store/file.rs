//! The database as a file: making it, and noticing when another takes its place.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::{self, Path, PathBuf};

use parking_lot::Mutex;

use super::place::Place;
use crate::{Error, Result};

/// Tells one file from another, whatever path leads to it.
pub(super) type FileId = (u64, u64);

pub(super) struct File {
    path: PathBuf,
    id: FileId,
    pub(super) place: Place,
}

impl File {
    pub(super) fn find(path: &Path, create: bool) -> Result<Self> {
        if path.as_os_str().is_empty() || path == Path::new(":memory:") {
            return Err(Error::invalid(
                "a store needs a file: an in-memory database cannot keep its promises",
                "give a path; tests can use `sealpost::testing`, which makes a temporary one",
            ));
        }
        let unusable = |error: io::Error| {
            let hint = match error.kind() {
                io::ErrorKind::NotFound if create => "create its folder first, or correct the path",
                io::ErrorKind::NotFound => "correct the path, or create the file with `sealpost init`",
                _ => "check that this user may write to the file and its folder",
            };
            Error::file(path, format!("cannot be opened: {error}"), hint)
        };
        // An absolute path is never read as a `file:` URI, and survives a change of directory.
        let absolute = path::absolute(path).map_err(unusable)?;
        if create {
            create_private(&absolute).map_err(unusable)?;
        }
        if absolute.is_dir() {
            return Err(Error::file(path, "is a folder, not a database", "name a file inside it, such as shop.db"));
        }
        let place = Place::of(&absolute, &absolute).map_err(unusable)?;
        Ok(Self { id: identify(&absolute).map_err(unusable)?, place, path: absolute })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn id(&self) -> FileId {
        self.id
    }

    /// SQLite would go on writing to a deleted file, and say that all was saved.
    pub(super) fn check_in_place(&self) -> Result<()> {
        match identify(&self.path) {
            Ok(id) if id == self.id => Ok(()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::io(format!("cannot reach {}", self.path.display()), error))
            }
            _ => Err(Error::file(
                &self.path,
                "was replaced, moved or deleted while in use",
                "restart the program; to put a backup in place, stop it first and use `sealpost restore`",
            )),
        }
    }
}

/// SQLite gives the WAL and its index the permissions of this file.
fn create_private(path: &Path) -> io::Result<()> {
    // Closing a descriptor drops the process's locks on its file, so no thread may open it before this one is closed.
    static CREATING: Mutex<()> = Mutex::new(());
    let _only_creator = CREATING.lock();
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path).map(drop) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        other => other,
    }
}

#[cfg(unix)]
fn identify(path: &Path) -> io::Result<FileId> {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).map(|file| (file.dev(), file.ino()))
}

/// Windows lets nobody replace an open database, so the path is identity enough.
#[cfg(not(unix))]
fn identify(path: &Path) -> io::Result<FileId> {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    Ok((0, BuildHasherDefault::<DefaultHasher>::new().hash_one(fs::canonicalize(path)?)))
}
