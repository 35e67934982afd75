//! Putting a backup in the place of the live file.

use std::path::{self, Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use rusqlite::{Connection, ErrorCode, OpenFlags};
use serde::Serialize;
use tempfile::TempPath;

use super::backup::{copy, draft_for, time_in_a_name, unwritable};
use super::doctor::check_tables;
use super::{SIDE_FILES, damage, is_damage, with_suffix};
use crate::clock::{Clock, Millis};
use crate::dispatch::route;
use crate::ops::Time;
use crate::ops::folder::sync_folder_of;
use crate::probe::kill_point;
use crate::store::migrate;
use crate::tables::pause::{self, Pause};
use crate::tables::{audit, deliveries, file, leases, state};
use crate::{Actor, Error, Result, Store};

/// What a restore did or would do, and what is left to do by hand.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Restored {
    /// The restored file.
    pub database: PathBuf,
    /// Where the file that it replaced is kept, if there was one.
    pub replaced: Option<PathBuf>,
    /// Webhooks that came from this time on are not in the backup. Ask the providers to send them again.
    pub resend_since: Time,
    /// The end of that window.
    pub resend_until: Time,
    /// The sources that the backup knows.
    pub sources: Vec<String>,
    /// The peers that it knows. They send again what it lacks. One that has been removed or given a new key since is
    /// let in again with its old key, and a code that has been used since works again until it expires.
    pub peers: Vec<String>,
    /// Events that were undelivered in the backup. Receivers that have had them since get them again, by the same id.
    pub undelivered: u64,
}

impl Store {
    /// Puts a copy of `backup` at `database`, which no program may have open. The file that is there is kept beside it.
    /// Wherever this is cut short, `database` is either the old file or the new one.
    ///
    /// The copy gets a new origin, since its sequences will repeat ones that receivers have seen. At an endpoint
    /// with an idempotency window, its undelivered events count as sent when the backup was taken.
    ///
    /// # Errors
    ///
    /// [`Error::File`] if the database is in use or cannot be replaced, or if `backup` is damaged, is no sealpost file
    /// or is from a newer release. The database is then as it was.
    pub fn restore(database: impl AsRef<Path>, backup: impl AsRef<Path>, actor: &Actor) -> Result<Restored> {
        let (source, restored) = inspect(database.as_ref(), backup.as_ref())?;
        let draft = draft_for(&restored.database, |draft| {
            drop(copy(&source, draft)?);
            kill_point!(Restore);
            // A damaged file, or one of format 1, has no pause to keep.
            let pause = lock(&restored.database)?.and_then(|old| pause::read(&old).ok().flatten());
            prepare_copy(draft, backup.as_ref(), restored.resend_since.0, pause, actor)
        })?;
        let lock = lock(&restored.database)?;
        lock.iter().try_for_each(fold_wal)?;
        // Windows cannot replace a file that is open.
        let _lock = lock.filter(|_| cfg!(unix));
        swap(draft, &restored).map_err(|error| unwritable(&restored.database, &error))?;
        Ok(restored)
    }

    /// Makes the checks of [`restore`](Self::restore), and says what it would do.
    ///
    /// # Errors
    ///
    /// Those of [`restore`](Self::restore).
    pub fn plan_restore(database: impl AsRef<Path>, backup: impl AsRef<Path>) -> Result<Restored> {
        Ok(inspect(database.as_ref(), backup.as_ref())?.1)
    }
}

fn inspect(database: &Path, backup: &Path) -> Result<(Connection, Restored)> {
    let unusable = |problem| Error::file(backup, problem, "give a file made by `sealpost backup`; nothing was changed");
    let source = backup.canonicalize().map_err(|error| unusable(format!("cannot be opened: {error}")))?;
    // Through a link, it is the file that is replaced.
    let database =
        database.canonicalize().or_else(|_| path::absolute(database)).map_err(|error| unwritable(database, &error))?;
    if source == database || source.is_dir() {
        return Err(unusable("is a folder or the database itself, not a backup".to_owned()));
    }
    drop(lock(&database)?);
    let source = Connection::open_with_flags(source, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .map_err(|error| unusable(format!("cannot be opened: {error}")))?;
    if let Some(damage) = damage(&source)? {
        return Err(unusable(format!("is damaged: {damage}")));
    }
    let format = migrate::format(&source, backup)?;
    if format == 0 {
        return Err(unusable("has no sealpost tables".to_owned()));
    }
    if check_tables(&source, backup).is_err() {
        return Err(unusable("lacks some of sealpost's tables".to_owned()));
    }
    let restored = describe(&source, format, database)?;
    Ok((source, restored))
}

fn describe(backup: &Connection, format: usize, database: PathBuf) -> Result<Restored> {
    let now = Clock::system().now();
    Ok(Restored {
        replaced: database.exists().then(|| kept_name(&database, Time(now))),
        database,
        resend_since: Time(file::backup_time(backup, format)?),
        resend_until: Time(now),
        sources: file::webhook_sources(backup)?,
        peers: file::peers(backup, format)?,
        undelivered: file::undelivered(backup)?,
    })
}

/// Makes the copy fit to be the live file. Opening it migrates a backup of an older format.
fn prepare_copy(draft: &Path, backup: &Path, taken_at: Millis, pause: Option<Pause>, actor: &Actor) -> Result<()> {
    let store = Store::builder(draft).existing_only().open()?;
    store.write(|tx| {
        // Under the old origin, since these may have been sent with it after the backup was taken.
        route::to_end(tx)?;
        deliveries::start_idempotency_windows(tx, taken_at)?;
        state::add_origin(tx, &store.random().id(tx.now()))?;
        state::set_backed_up_at(tx, None)?;
        leases::give_up_all(tx)?;
        // Whoever stopped all sending does not expect a restore to start it again.
        if let Some(Pause { actor: name, reason, .. }) = pause {
            pause::begin(tx, &reason.into_iter().fold(Actor::new(name), Actor::because))?;
        }
        audit::record(tx, actor, "restore", &format!("backup {}", backup.display()))
    })?;
    // Only the main file is renamed into place, so all commits must be in it.
    store.empty_wal()
}

/// Takes the file for this connection alone. None if it is missing, or too damaged for anyone to open.
///
/// Every connection to a file in WAL mode holds a shared lock, idle or not.
fn lock(database: &Path) -> Result<Option<Connection>> {
    if !database.exists() {
        return Ok(None);
    }
    let connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(Duration::ZERO)?;
    // By the time this closes, the WAL of that name may be the new file's.
    connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    match connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE") {
        Ok(()) => Ok(Some(connection)),
        Err(error) if is_damage(&error) => Ok(None),
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Err(Error::file(
            database,
            "is in use",
            "stop `sealpost serve` and every other program that has it open; nothing was changed",
        )),
        Err(error) => Err(error.into()),
    }
}

/// Moves the WAL's commits into the old file, so that it is whole by itself. A damaged one is kept as it is.
fn fold_wal(locked: &Connection) -> Result<()> {
    match locked
        .execute_batch("COMMIT")
        .and_then(|()| locked.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())))
    {
        Err(error) if is_damage(&error) => Ok(()),
        folded => Ok(folded?),
    }
}

/// The old file gets a second name, and keeps its first until one rename gives that to the draft.
fn swap(draft: TempPath, restored: &Restored) -> io::Result<()> {
    let database = &restored.database;
    if let Ok(old) = database.metadata() {
        let draft = fs::File::options().write(true).open(&draft)?;
        // Whoever restores is often root, and the service is not.
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            fchown(&draft, Some(old.uid()), Some(old.gid()))?;
        }
        draft.set_permissions(old.permissions())?;
        draft.sync_all()?;
    }
    let kept = kept_name(database, restored.resend_until);
    kill_point!(Restore);
    if database.exists() {
        // FAT has no links.
        fs::hard_link(database, &kept)
            .or_else(|_| fs::copy(database, &kept).and_then(|_| fs::File::open(&kept)?.sync_all()))
            // Half a copy would pass for the old file.
            .inspect_err(|_| drop(fs::remove_file(&kept)))?;
    }
    // SQLite would apply these to the new file.
    for suffix in SIDE_FILES.into_iter().filter(|suffix| with_suffix(database, suffix).exists()) {
        kill_point!(Restore);
        fs::rename(with_suffix(database, suffix), with_suffix(&kept, suffix))?;
    }
    sync_folder_of(database)?;
    kill_point!(Restore);
    draft.persist(database)?;
    kill_point!(Restore);
    sync_folder_of(database)
}

fn kept_name(database: &Path, now: Time) -> PathBuf {
    with_suffix(database, &format!(".replaced-{}", time_in_a_name(now.0)))
}
