//! Every statement on sealpost's own tables, with their row types and states.
//!
//! These are plain functions on a connection or a transaction, and hold no policy. One file owns each table or close
//! group of tables, and only that file writes to it.

pub(crate) mod alerts;
pub(crate) mod attempts;
pub(crate) mod audit;
pub(crate) mod backfills;
pub(crate) mod backlog;
pub(crate) mod batches;
pub(crate) mod capture_conflicts;
pub(crate) mod capture_triggers;
pub(crate) mod captures;
pub(crate) mod cause;
pub(crate) mod certificates;
pub(crate) mod checks;
pub(crate) mod contracts;
pub(crate) mod decisions;
pub(crate) mod deliveries;
pub(crate) mod due;
pub(crate) mod endpoints;
pub(crate) mod events;
pub(crate) mod file;
pub(crate) mod flows;
pub(crate) mod forwarded;
pub(crate) mod grants;
pub(crate) mod groups;
pub(crate) mod history;
#[cfg(feature = "link")]
pub(crate) mod invitations;
pub(crate) mod keys;
pub(crate) mod leases;
pub(crate) mod marks;
pub(crate) mod message_counts;
pub(crate) mod messages;
pub(crate) mod mirrors;
pub(crate) mod pause;
#[cfg(feature = "link")]
pub(crate) mod peer_log;
pub(crate) mod peer_quarantine;
pub(crate) mod peers;
pub(crate) mod renames;
pub(crate) mod replays;
pub(crate) mod reports;
pub(crate) mod role;
pub(crate) mod schedules;
mod select;
pub(crate) mod selections;
pub(crate) mod senders;
pub(crate) mod sources;
#[cfg(feature = "traces")]
pub(crate) mod spans;
pub(crate) mod state;
pub(crate) mod templates;
mod text_enum;
pub(crate) mod timers;
pub(crate) mod wait_clocks;

use rusqlite::{Connection, Params, Row};

use crate::Result;

/// Runs a statement, and keeps it compiled for the next time.
fn execute(connection: &Connection, sql: &str, values: impl Params) -> Result<()> {
    changes_rows(connection, sql, values).map(drop)
}

/// As [`execute`], and returns whether it changed any row.
fn changes_rows(connection: &Connection, sql: &str, values: impl Params) -> Result<bool> {
    Ok(connection.prepare_cached(sql)?.execute(values)? > 0)
}

/// Reads a column as text. Another program may have written any bytes there, and one such row must not stop all work.
pub(crate) fn lossy_text(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<String>> {
    Ok(row.get_ref(column)?.as_bytes_or_null()?.map(|bytes| String::from_utf8_lossy(bytes).into_owned()))
}

pub(crate) fn json_column<T: serde::de::DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into()))
}
