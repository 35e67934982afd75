//! Moving the live file, so that at no moment two files send.

use std::path::Path;

use rusqlite::Connection;

use super::backup::{Backup, backup_path, check_copy, copy, draft_for, publish, unwritable};
use super::doctor::check_tables;
use super::lock::{fold_wal, lock};
use crate::clock::Clock;
use crate::probe::kill_point;
use crate::store::{Place, migrate};
use crate::tables::role::{self, Note};
use crate::tables::{audit, leases};
use crate::{Actor, Error, Result, Store};

impl Store {
    /// Copies `database`, which no program may have open, to `path` as [`backup`](Self::backup) does, and retires it.
    ///
    /// The new file keeps the origin, and is the live file wherever it is first served. The old one sends and handles
    /// nothing, and refuses emits and webhooks. If this is cut short, either one file is live or both are retired, and
    /// then [`adopt_retired`](Self::adopt_retired) revives one.
    ///
    /// # Errors
    /// [`Error::File`] if the database is in use, damaged, of another format or not the live file. Otherwise as for
    /// [`backup`](Self::backup).
    pub fn move_file(database: impl AsRef<Path>, path: impl AsRef<Path>, actor: &Actor) -> Result<Backup> {
        let (database, now) = (database.as_ref(), Clock::system().now());
        let old = lock(database)?.filter(|old| !matches!(migrate::format(old, database), Ok(0))).ok_or_else(|| {
            Error::file(database, "is missing or damaged, or has no sealpost tables", "correct the path")
        })?;
        migrate::check_current(&old, database)?;
        check_tables(&old, database)?;
        let here = Place::of(database, database).map_err(|error| unwritable(database, &error))?;
        role::note(&old)?.check_live(&here)?;
        let path = backup_path(database, path.as_ref(), now)?;
        let subject = format!("file {}, to {}", here.path, path.display());
        let retire = |file: &Connection, why: String| -> Result<()> {
            let tx = file.unchecked_transaction()?;
            role::save(&tx, &Note { retired: Some(why), ..Note::default() })?;
            leases::give_up_all(&tx)?;
            audit::record_at(&tx, now, actor, "move", &subject)?;
            kill_point!(Move);
            Ok(tx.commit()?)
        };
        // The new file starts out retired, and is revived only once the old one is.
        let draft = draft_for(&path, |draft| {
            let new = copy(&old, draft)?;
            check_copy(&new, database)?;
            retire(&new, format!("the move from {} was cut short", here.path))
        })?;
        kill_point!(Move);
        let moved = publish(draft, path, now)?;
        retire(&old, format!("it was moved to {}", moved.path.display()))?;
        kill_point!(Move);
        // Whoever copies the old file may leave its WAL behind.
        fold_wal(&old)?;
        let mut new = Connection::open(&moved.path)?;
        // Without this, a power cut could bring the journal back, and with it the retirement.
        new.pragma_update(None, "synchronous", "EXTRA")?;
        let tx = new.transaction()?;
        role::save(&tx, &Note::default())?;
        kill_point!(Move);
        Ok(tx.commit().map(|()| moved)?)
    }
}
