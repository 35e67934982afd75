//! The application's tables whose changes become events.

use rusqlite::Connection;
use serde_json::json;

use super::{json_column, select};
use crate::Result;
use crate::clock::Millis;

pub(crate) struct StoredCapture {
    pub(crate) number: i64,
    pub(crate) table: String,
    pub(crate) name: String,
    pub(crate) key: Vec<String>,
    pub(crate) columns: Vec<String>,
    pub(crate) suspended_at: Option<Millis>,
    /// When its triggers last had to be put back.
    pub(crate) restored_at: Option<Millis>,
}

pub(crate) fn all(connection: &Connection) -> Result<Vec<StoredCapture>> {
    let sql = "SELECT number, table_name, name, suspended_at, mended_at, key, columns
               FROM sealpost_captures ORDER BY table_name";
    select::all(connection, sql, [], |row| {
        let (number, table, name, suspended_at, restored_at) = row.try_into()?;
        let (key, columns) = (json_column(row, 5)?, json_column(row, 6)?);
        Ok(StoredCapture { number, table, name, key, columns, suspended_at, restored_at })
    })
}

/// Adds a capture, or replaces that of the same table. Returns whether anything changed.
pub(crate) fn save(connection: &Connection, capture: &StoredCapture) -> Result<bool> {
    let changed = connection.execute(
        "INSERT INTO sealpost_captures (table_name, name, key, columns) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT (table_name) DO UPDATE SET (name, key, columns, mended_at) = (?2, ?3, ?4, NULL)
         WHERE (name, key, columns, mended_at) IS NOT (?2, ?3, ?4, NULL)",
        (&capture.table, &capture.name, json!(capture.key).to_string(), json!(capture.columns).to_string()),
    )?;
    Ok(changed > 0)
}

/// Writes when it was suspended, and when its triggers were restored.
pub(crate) fn save_times(connection: &Connection, capture: &StoredCapture) -> Result<()> {
    let sql = "UPDATE sealpost_captures SET suspended_at = ?2, mended_at = ?3 WHERE number = ?1";
    Ok(connection.execute(sql, (capture.number, capture.suspended_at, capture.restored_at)).map(drop)?)
}

pub(crate) fn delete(connection: &Connection, number: i64) -> Result<()> {
    Ok(connection.execute("DELETE FROM sealpost_captures WHERE number = ?1", [number]).map(drop)?)
}

/// Forgets the rows that the triggers have noted as in the way of a `REPLACE`.
/// Between statements all are stale, and each holds a row's values.
pub(crate) fn clear_conflicts(connection: &Connection) -> Result<()> {
    Ok(connection.execute_batch("DELETE FROM sealpost_capture_conflicts")?)
}

/// The name of its capture, if this may be the type of a captured row's event.
pub(crate) fn name_in(event_type: &str) -> Option<&str> {
    let (name, what) = event_type.rsplit_once('.')?;
    ["created", "updated", "deleted", "snapshot"].contains(&what).then_some(name)
}

/// Those whose rows have events of this type.
pub(crate) fn of_type(connection: &Connection, event_type: &str) -> Result<Vec<StoredCapture>> {
    let Some(name) = name_in(event_type) else { return Ok(Vec::new()) };
    Ok(all(connection)?.into_iter().filter(|capture| capture.name == name).collect())
}
