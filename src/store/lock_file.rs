//! An empty file beside the database. Unlike a lease in it, a lock on this needs no clock, and ends with its process.

use std::fs::{self, File};
use std::io;
use std::path::Path;

pub(crate) fn open(database: &Path, name: &str) -> io::Result<File> {
    let mut path = database.canonicalize()?.into_os_string();
    path.push(format!("-{name}"));
    // Windows cannot lock a file that is open only for appending.
    let (file, like) = (File::options().read(true).append(true).create(true).open(path)?, fs::metadata(database)?);
    // Whoever runs a command is often root, and the service is not. For any other user this may fail harmlessly.
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(&file, Some(like.uid()), Some(like.gid()));
    }
    let _ = file.set_permissions(like.permissions());
    Ok(file)
}
