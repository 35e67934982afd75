//! A checked copy of a file that is in use.

use std::io;
use std::path::{self, Path, PathBuf};

use rusqlite::Connection;
use rusqlite::backup::StepResult;
use serde::Serialize;
use tempfile::TempPath;

use super::doctor::check_tables;
use super::{SIDE_FILES, damage, with_suffix};
use crate::clock::{self, Millis};
use crate::ops::Time;
use crate::ops::folder::{folder_of, sync_folder_of};
use crate::probe::{kill_point, planted_bug};
use crate::tables::state;
use crate::{Error, Result, Store};

/// A backup that is on disk and has passed SQLite's integrity check.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Backup {
    /// Where it is.
    pub path: PathBuf,
    /// Its size.
    pub bytes: u64,
    /// It holds every commit from before this time.
    pub taken_at: Time,
}

impl Store {
    /// Copies the whole file, the application's tables too, to a new file that only its owner can read.
    ///
    /// Writers carry on meanwhile. If `path` is a folder, the copy is named after the file and the time; one that
    /// ends in `/` is created. The copy gets its name only once it is complete and checked, and never replaces a file.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if the name is taken. [`Error::File`] if the file is damaged, or the copy cannot be written.
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<Backup> {
        self.check_file()?;
        self.read(|connection| check_tables(connection, self.path()))?;
        let now = self.now();
        let path = backup_path(self.path(), path.as_ref(), now)?;
        let draft = draft_for(&path, |draft| {
            let copy = self.read(|connection| copy(connection, draft))?;
            kill_point!(Backup);
            planted_bug!(IncompleteBackup => crate::tables::file::lose_deliveries(&copy)?);
            check_copy(&copy, self.path())?;
            state::set_backed_up_at(&copy, Some(now))?;
            Ok(copy.close().map_err(|(_, error)| error)?)
        })?;
        kill_point!(Backup);
        publish(draft, path, now)
    }
}

pub(super) fn check_copy(copy: &Connection, database: &Path) -> Result<()> {
    let Some(damage) = damage(copy)? else { return Ok(()) };
    let hint = "put the last good backup in its place with `sealpost restore`";
    Err(Error::file(database, format!("is damaged, so no backup was made: {damage}"), hint))
}

pub(super) fn backup_path(database: &Path, given: &Path, now: Millis) -> Result<PathBuf> {
    let mut path = path::absolute(given).map_err(|error| unwritable(given, &error))?;
    if given.to_string_lossy().ends_with(path::is_separator) && !path.exists() {
        // Not its parents, so that a disk that is not mounted is an error.
        let created = std::fs::create_dir(&path).and_then(|()| sync_folder_of(&path));
        created.map_err(|error| unwritable(&path, &error))?;
    }
    if path.is_dir() {
        let stem = database.file_stem().unwrap_or_default().to_string_lossy();
        path.push(format!("{stem}-{}.db", time_in_a_name(now)));
    }
    let is_taken = |suffix: &&str| with_suffix(&path, suffix).symlink_metadata().is_ok();
    let is_side_file = |suffix: &&str| path.to_string_lossy().ends_with(suffix);
    if let Some(suffix) = [""].into_iter().chain(SIDE_FILES).find(is_taken) {
        return Err(Error::invalid(
            format!("{} exists, and a backup replaces nothing", with_suffix(&path, suffix).display()),
            "give a new name, or a folder to have the backup named by the time",
        ));
    }
    match SIDE_FILES.into_iter().find(is_side_file) {
        Some(suffix) => Err(Error::invalid(
            format!("SQLite would take a file that ends in {suffix} for one of its own"),
            "give a name that ends in .db",
        )),
        None => Ok(path),
    }
}

/// A file beside `path` that `fill` has written. Only its owner can read it, and it is removed unless it is published.
pub(super) fn draft_for(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<TempPath> {
    let draft = tempfile::Builder::new().prefix(".sealpost-").suffix(".partial").tempfile_in(folder_of(path));
    let draft = draft.map_err(|error| unwritable(path, &error))?.into_temp_path();
    let Err(error) = fill(&draft) else { return Ok(draft) };
    // SQLite keeps these after a failure, to recover from. Most do not exist.
    for suffix in SIDE_FILES {
        std::fs::remove_file(with_suffix(&draft, suffix)).ok();
    }
    Err(if matches!(error, Error::DiskFull) { unwritable(path, &io::ErrorKind::StorageFull.into()) } else { error })
}

/// Copies one snapshot into `draft`, and returns that as a database with no WAL. Closing it leaves it on disk.
pub(super) fn copy(source: &Connection, draft: &Path) -> Result<Connection> {
    let mut copy = Connection::open(draft)?;
    copy.pragma_update(None, "fullfsync", true)?;
    // All pages in one step: between steps, every commit to the source would start the copy again.
    if !matches!(rusqlite::backup::Backup::new(source, &mut copy)?.step(-1)?, StepResult::Done) {
        return Err(Error::Busy);
    }
    copy.pragma_update(None, "journal_mode", "DELETE")?;
    Ok(copy)
}

/// Gives a draft its name, for good.
pub(super) fn publish(draft: TempPath, path: PathBuf, taken_at: Millis) -> Result<Backup> {
    let named = draft.persist_noclobber(&path).map_err(io::Error::from).and_then(|()| sync_folder_of(&path));
    let bytes = named.and_then(|()| path.metadata()).map_err(|error| unwritable(&path, &error))?.len();
    Ok(Backup { path, bytes, taken_at: Time(taken_at) })
}

pub(super) fn time_in_a_name(time: Millis) -> String {
    clock::rfc3339(time).replace(['-', ':', '.'], "")
}

pub(super) fn unwritable(path: &Path, error: &io::Error) -> Error {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let (cause, hint) = match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => (
            "the disk is full".to_owned(),
            "make room for a whole copy there, within any quota or limit on a file's size",
        ),
        other => (other.to_string(), "check that its folder exists, and that you may write to it"),
    };
    Error::file(path, format!("cannot be written: {cause}"), hint)
}
