//! Taking a file from every other program, for a restore or a move.

use std::path::Path;

use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::is_damage;
use crate::{Error, Result, limits};

/// Takes the file for this connection alone, until it closes. None if it is missing, or too damaged for anyone to open.
///
/// Every connection to a file in WAL mode holds a shared lock, idle or not.
pub(super) fn lock(database: &Path) -> Result<Option<Connection>> {
    if !database.exists() {
        return Ok(None);
    }
    let connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(limits::CLOSING_TIME)?;
    // By the time this closes, the WAL of that name may be the new file's.
    connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    match connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA fullfsync = ON; BEGIN EXCLUSIVE; COMMIT") {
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

/// Moves the WAL's commits into the file, so that it is whole by itself. A damaged one is kept as it is.
pub(super) fn fold_wal(locked: &Connection) -> Result<()> {
    match locked.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())) {
        Err(error) if is_damage(&error) => Ok(()),
        folded => Ok(folded?),
    }
}
