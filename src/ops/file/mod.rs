//! The database as a whole: its schema, backups, health and removal.

pub(super) mod backup;
mod decisions;
pub(super) mod doctor;
mod lock;
mod moving;
mod open;
pub(super) mod restore;
pub(super) mod schema;
pub(super) mod uninstall;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode};

use crate::Result;
use crate::error::needs_the_application;
use crate::tables::file;

/// The files that SQLite keeps beside a database, and applies to whichever database has that name.
const SIDE_FILES: [&str; 3] = ["-wal", "-shm", "-journal"];

/// What SQLite finds wrong with the file, if anything.
fn damage(connection: &Connection) -> Result<Option<String>> {
    let found = file::check_integrity(connection).or_else(|error| {
        if needs_the_application(&error) { file::check_own_integrity(connection) } else { Err(error) }
    });
    match found {
        Err(error) if is_damage(&error) => Ok(Some(error.to_string())),
        found => Ok(found?),
    }
}

fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = OsString::from(path);
    name.push(suffix);
    name.into()
}
