//! What cannot run inside a transaction: emptying the WAL, and rewriting the file.

use std::thread;
use std::time::Instant;

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::drift::schema_version;
use super::{Store, schema};
use crate::probe::kill_point;
use crate::{Error, Result, limits};

/// The start of the names of the indexes that exist only during a rewrite, or after one that was killed.
pub(crate) const ROWID_INDEXES: &str = "sealpost_keeps_rowids_";

impl Store {
    /// Rewrites the file from its live rows, and empties the WAL. Writers wait meanwhile.
    ///
    /// `secure_delete` would not do. Moving a row between pages leaves copies in their unused parts, and other
    /// programs and earlier prunes write without it.
    pub(crate) fn scrub(&self) -> Result<()> {
        let mut connection = self.connect()?;
        // The new copy would otherwise be built in memory.
        connection.pragma_update(None, "temp_store", "FILE")?;
        self.0.writer.while_idle(|| {
            let vacuumed = self.vacuum(&mut connection);
            kill_point!(Vacuumed);
            let drops = format!(
                "SELECT printf('DROP INDEX \"%w\"', name) FROM sqlite_master
                 WHERE type = 'index' AND name GLOB '{ROWID_INDEXES}*'"
            );
            vacuumed.and(change_schema(&connection, &drops))
        })?;
        self.empty_wal()
    }

    /// `VACUUM` renumbers the rows of a table that has no index and no primary key, and a search index or the
    /// application may refer to those numbers. So each such table first gets an index that holds nothing.
    fn vacuum(&self, connection: &mut Connection) -> Result<()> {
        let indexes = format!(
            "SELECT printf('CREATE INDEX \"{ROWID_INDEXES}%w\" ON \"%w\" (0) WHERE 0', name, name) FROM sqlite_master AS t
             WHERE type = 'table' AND rootpage > 0 AND name NOT GLOB 'sqlite_*'
               AND NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name))
               AND NOT EXISTS (SELECT 1 FROM pragma_table_xinfo(t.name) WHERE pk > 0)"
        );
        let (version, store) = (change_schema(connection, &indexes)?, self.clone());
        // `VACUUM` takes the write lock anew, so a migration may come between. It holds the lock when it copies rows.
        connection.authorizer(Some(move |context: AuthContext<'_>| match context.action {
            AuthAction::Insert { .. } if store.read(schema_version).ok() != Some(version) => Authorization::Deny,
            _ => Authorization::Allow,
        }))?;
        let vacuumed = connection.execute_batch("VACUUM");
        connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
        match vacuumed {
            Err(_) if schema_version(connection)? != version => Err(Error::Changed),
            other => Ok(other?),
        }
    }

    /// Folds the WAL into the file and cuts it to nothing, once the reads that need it have ended.
    pub(crate) fn empty_wal(&self) -> Result<()> {
        let connection = self.connect()?;
        // Writers are locked out while this waits for a reader, so it waits in slices.
        connection.busy_timeout(limits::CHECKPOINT_SLICE)?;
        let started = Instant::now();
        while connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
            if started.elapsed() >= self.0.options.busy_timeout {
                return Err(Error::timeout(
                    "a long read keeps the old pages in use",
                    "stop the program that reads; Litestream always does",
                ));
            }
            thread::sleep(limits::CHECKPOINT_SLICE);
        }
        Ok(())
    }
}

/// Runs the statements that `query` gives, in one transaction, and returns the schema's version after them.
fn change_schema(connection: &Connection, query: &str) -> Result<i64> {
    let tx = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    schema::run_each(&tx, query)?;
    let version = schema_version(&tx)?;
    Ok(tx.commit().and(Ok(version))?)
}
