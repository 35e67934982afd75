//! Putting a backup in the place of the live file.

use std::path::{self, Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use rusqlite::{Connection, ErrorCode, OpenFlags};
use serde::Serialize;
use tempfile::TempPath;

use super::backup::{copy, draft_beside, publish, time_in_a_name, unwritable};
use super::{SIDE_FILES, damage, is_damage, undelivered, with_suffix};
use crate::clock::{Clock, Millis};
use crate::ops::Time;
use crate::relay::route;
use crate::store::{audit, migrate};
use crate::{Actor, Error, Result, Store, Tx};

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
    /// Events that were undelivered in the backup. Receivers that have had them since get them again, by the same id.
    pub undelivered: u64,
}

impl Store {
    /// Puts a copy of `backup` at `database`, which no program may have open. The file that is there is kept beside it.
    ///
    /// The copy gets a new origin, since its sequences will repeat ones that receivers have seen. At an endpoint
    /// with an idempotency window, its undelivered events count as sent when the backup was taken.
    pub fn restore(database: impl AsRef<Path>, backup: impl AsRef<Path>, actor: &Actor) -> Result<Restored> {
        let (source, restored) = inspect(database.as_ref(), backup.as_ref())?;
        let draft = draft_beside(&restored.database)?;
        drop(copy(&source, &draft)?);
        renew(&draft, backup.as_ref(), restored.resend_since.0, actor)?;
        // Windows cannot rename a file that is open.
        let _lock = lock(&restored.database)?.filter(|_| cfg!(unix));
        swap(draft, &restored).map_err(|error| unwritable(&restored.database, &error))?;
        Ok(restored)
    }

    /// Makes the checks of [`restore`](Self::restore), and says what it would do.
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
    if migrate::format(&source, backup)? == 0 {
        return Err(unusable("has no sealpost tables".to_owned()));
    }
    let restored = describe(&source, database)?;
    Ok((source, restored))
}

fn describe(backup: &Connection, database: PathBuf) -> Result<Restored> {
    // A copy made by another tool does not say when, but is no older than its last row.
    let since = backup.query_row(
        "SELECT coalesce((SELECT backed_up_at FROM sealpost_state), max(
                    coalesce((SELECT max(received_at) FROM sealpost_sources), 0),
                    coalesce((SELECT created_at FROM sealpost_events ORDER BY position DESC LIMIT 1), 0),
                    coalesce((SELECT max(created_at) FROM sealpost_origins), 0)
                ))",
        [],
        |row| row.get(0),
    )?;
    let mut sources = backup.prepare("SELECT name FROM sealpost_sources WHERE provider <> 'reply' ORDER BY name")?;
    let now = Clock::system().now();
    Ok(Restored {
        replaced: database.exists().then(|| kept_name(&database, Time(now))),
        database,
        resend_since: Time(since),
        resend_until: Time(now),
        sources: sources.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?,
        undelivered: undelivered(backup)?,
    })
}

fn renew(draft: &Path, backup: &Path, taken_at: Millis, actor: &Actor) -> Result<()> {
    let store = Store::builder(draft).existing_only().open()?;
    store.write(|tx| {
        // Under the old origin, since these may have been sent with it after the backup was taken.
        route::to_end(tx)?;
        start_idempotency_windows(tx, taken_at)?;
        let origin = store.random().id(tx.now());
        tx.execute("INSERT INTO sealpost_origins (id, created_at) VALUES (?1, ?2)", (origin, tx.now()))?;
        tx.execute_batch(
            "UPDATE sealpost_endpoints SET lease_token = NULL; UPDATE sealpost_state SET backed_up_at = NULL",
        )?;
        audit::record(tx, actor, "restore", &format!("backup {}", backup.display()))
    })?;
    // The WAL does not follow the draft to its new name.
    store.empty_wal()
}

/// What the backup shows as unsent may have left right after it was taken, and the receiver forgets its key from then.
fn start_idempotency_windows(tx: &Tx<'_>, taken_at: Millis) -> Result<()> {
    tx.execute(
        "UPDATE sealpost_deliveries SET first_sent_at = max(?1, since)
         WHERE state IN ('pending', 'quarantined', 'skipped') AND first_sent_at IS NULL AND since <= max(?1, ?2)
           AND endpoint IN (SELECT number FROM sealpost_endpoints WHERE settings ->> 'idempotency_window' IS NOT NULL)",
        (taken_at, tx.now()),
    )?;
    Ok(())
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
    // The WAL stays as it is, to be kept with its file.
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

fn swap(draft: TempPath, restored: &Restored) -> io::Result<()> {
    let database = &restored.database;
    if let Ok(old) = database.metadata() {
        // Whoever restores is often root, and the service is not.
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, chown};
            chown(&draft, Some(old.uid()), Some(old.gid()))?;
        }
        fs::set_permissions(&draft, old.permissions())?;
    }
    let kept = kept_name(database, restored.resend_until);
    let mut moved = Vec::new();
    let present = [""].into_iter().chain(SIDE_FILES).filter(|suffix| with_suffix(database, suffix).exists());
    let outcome = present
        .map(|suffix| (with_suffix(database, suffix), with_suffix(&kept, suffix)))
        .try_for_each(|(from, to)| fs::rename(&from, &to).map(|()| moved.push((from, to))))
        .and_then(|()| publish(draft, database));
    if outcome.is_err() && !database.exists() {
        moved.iter().try_for_each(|(from, to)| fs::rename(to, from))?;
    }
    outcome.map(drop)
}

fn kept_name(database: &Path, now: Time) -> PathBuf {
    with_suffix(database, &format!(".replaced-{}", time_in_a_name(now.0)))
}
