//! Forward-only migrations: sealpost's from `schema/`, then the application's.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension};

use super::drift::{self, Drift};
use super::guard::{self, Guarded};
use super::schema::{self, CURRENT};
use crate::clock::{Clock, Millis};
use crate::probe::kill_point;
use crate::{Error, Result};

/// The file's format, 0 if it has none of our tables. One from a newer release is an error.
pub(crate) fn format(connection: &Connection, path: &Path) -> Result<usize> {
    match stored_format(connection)? {
        Some(format @ ..=CURRENT) => Ok(format),
        None => Err(Error::file(
            path,
            "has lost the view sealpost_version, and its tables fit no format that this release knows",
            "if a newer release has used it, run that one's `sealpost init`; otherwise use `sealpost restore`",
        )),
        Some(format) => Err(Error::file(
            path,
            format!("is in format {format}, from a newer release; this one reads up to format {CURRENT}"),
            "upgrade sealpost; the file was not changed",
        )),
    }
}

/// Fails unless the file is in the format that this build writes.
pub(crate) fn check_current(connection: &Connection, path: &Path) -> Result<()> {
    match format(connection, path)? {
        older @ 1..CURRENT => Err(Error::file(
            path,
            format!("is in format {older}, and must be migrated to format {CURRENT} before this release uses it"),
            "the file was not changed; take a `sealpost backup`, then run `sealpost init`, or open it with `Store::open`",
        )),
        _ => Ok(()),
    }
}

fn stored_format(connection: &Connection) -> Result<Option<usize>> {
    let read = || connection.prepare_cached("SELECT format FROM sealpost_version")?.query_row([], |row| row.get(0));
    // The schema is searched only after a failure, since a writer may ask for the format before each transaction.
    read().or_else(|_| {
        let has_view = connection.prepare("SELECT 1 FROM sqlite_master WHERE name = 'sealpost_version'")?.exists([])?;
        if has_view { Ok(read()?) } else { drift::infer_format(connection) }
    })
}

/// Whether sealpost has ever opened the file. One that was made from `sealpost schema` or a dump has no origin yet.
pub(crate) fn was_opened(connection: &Connection, format: usize) -> Result<bool> {
    let origins = if format == 1 { "sealpost_origins" } else { "sealpost_origin_ids" };
    Ok(connection.prepare(&format!("SELECT 1 FROM sealpost_state, {origins}"))?.exists([])?)
}

/// The part of a migration that needs the code above the store. It runs once the schema is the current one, and is
/// told the format that the file had.
pub(crate) type Finish = fn(&Connection, &Clock, usize) -> Result<()>;

pub(super) struct Migration<'a> {
    pub(super) path: &'a Path,
    pub(super) application: &'a [String],
    pub(super) clock: &'a Clock,
    /// For a file that has no origin yet.
    pub(super) origin: String,
    pub(super) finish: Finish,
}

impl Migration<'_> {
    /// Brings the file up to date in one transaction. A file that is up to date is not locked.
    pub(super) fn run(&self, guarded: &Guarded) -> Result<()> {
        if self.is_done(&guarded.connection)? {
            return Ok(());
        }
        // With foreign keys on, rebuilding a table would delete its children's rows.
        guarded.connection.pragma_update(None, "foreign_keys", false)?;
        guarded.control(guard::BEGIN)?;
        let restored = self.apply(&guarded.connection).inspect_err(|_| guarded.roll_back())?;
        guarded.control(guard::COMMIT).inspect_err(|_| guarded.roll_back())?;
        for finding in restored {
            tracing::warn!(
                "{finding}, so it was put back; make your migration tool ignore names that start with sealpost_"
            );
        }
        Ok(guarded.connection.pragma_update(None, "foreign_keys", true)?)
    }

    fn is_done(&self, connection: &Connection) -> Result<bool> {
        Ok(format(connection, self.path)? == CURRENT
            && Drift::find(connection, CURRENT)?.is_empty()
            && was_opened(connection, CURRENT)?
            && self.applied(connection)? >= self.application.len())
    }

    /// Returns what another tool had dropped or changed, and is now back.
    fn apply(&self, connection: &Connection) -> Result<Vec<String>> {
        let now = self.clock.now();
        // Asked again under the lock, since another process may have been first.
        let format = format(connection, self.path)?;
        let drift = Drift::find(connection, format)?;
        drift.check_nothing_lost(self.path)?;
        drift.restore(connection)?;
        // A file made from the output of `sealpost schema` lacks what that has to leave out, which is no news.
        let restored = if format > 0 && was_opened(connection, format)? { drift.describe() } else { Vec::new() };
        if (1..CURRENT).contains(&format) {
            tracing::warn!("migrating {} from format {format} to format {CURRENT}", self.path.display());
        }
        schema::upgrade(connection, format, CURRENT)?;
        if !restored.is_empty() {
            note_restored(connection, &restored, now)?;
        }
        connection.execute("INSERT OR IGNORE INTO sealpost_state (one) VALUES (1)", [])?;
        connection.execute(
            "INSERT INTO sealpost_origin_ids (id, created_at)
             SELECT ?1, ?2 WHERE NOT EXISTS (SELECT 1 FROM sealpost_origin_ids)",
            (&self.origin, now),
        )?;
        (self.finish)(connection, self.clock, format)?;

        kill_point!(Migration);
        let applied = self.applied(connection)?;
        for (number, sql) in (1_usize..).zip(self.application).skip(applied) {
            connection.execute_batch(sql).map_err(|error| failed(&format!("migration {number}"), error.into()))?;
            connection.execute("INSERT INTO sealpost_migrations VALUES (?1, ?2)", (number, now))?;
        }
        if applied < self.application.len() {
            check_foreign_keys(connection)?;
        }
        Ok(restored)
    }

    fn applied(&self, connection: &Connection) -> Result<usize> {
        let applied = connection.query_row("SELECT count(*) FROM sealpost_migrations", [], |row| row.get(0))?;
        // A program with no migrations, such as the binary, has no opinion on the application's tables.
        if !self.application.is_empty() && applied > self.application.len() {
            return Err(Error::file(
                self.path,
                format!(
                    "has had {applied} of the application's migrations, and this program knows {}",
                    self.application.len()
                ),
                "run the newer version of the application; the file was not changed",
            ));
        }
        Ok(applied)
    }
}

fn note_restored(connection: &Connection, restored: &[String], now: Millis) -> Result<()> {
    connection.execute(
        "INSERT INTO sealpost_audit (at, actor, action, subject, reason) VALUES (?1, 'sealpost', 'recreate', 'schema', ?2)",
        (now, restored.join("; ")),
    )?;
    // Triggers give a lane's next message its turn. While one was missing, messages may have been left waiting.
    Ok(connection.execute_batch(
        "INSERT INTO sealpost_advance (lane, source) SELECT DISTINCT lane, source FROM sealpost_messages WHERE status = 'waiting'",
    )?)
}

fn check_foreign_keys(connection: &Connection) -> Result<()> {
    match connection.query_row("PRAGMA foreign_key_check", [], |row| row.get::<_, String>(0)).optional()? {
        None => Ok(()),
        Some(table) => Err(Error::invalid(
            format!("after the migrations, table {table:?} has a row that breaks a foreign key"),
            "correct the migration or the row; the file was not changed",
        )),
    }
}

fn failed(what: &str, error: Error) -> Error {
    let cause = match error {
        Error::Sqlite(cause) => cause.to_string(),
        Error::Invalid { .. } => "it has its own BEGIN, COMMIT or ROLLBACK".to_owned(),
        other => return other,
    };
    Error::invalid(format!("{what} failed: {cause}"), "correct its SQL; the file was not changed")
}
