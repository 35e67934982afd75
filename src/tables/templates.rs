//! The templates that deliveries were routed with. A row never changes.

use rusqlite::Connection;

use super::select;
use crate::Result;
use crate::store::Tx;

/// The number of a template, which is stored on first use.
pub(crate) fn number_or_add(tx: &Tx<'_>, definition: &str) -> Result<i64> {
    let sql = "SELECT number FROM sealpost_templates WHERE definition = ?1";
    match select::first(tx, sql, [definition], select::value)? {
        Some(number) => Ok(number),
        None => Ok(tx.prepare("INSERT INTO sealpost_templates (definition) VALUES (?1)")?.insert([definition])?),
    }
}

pub(crate) fn definition(connection: &Connection, number: i64) -> Result<Option<String>> {
    let sql = "SELECT definition FROM sealpost_templates WHERE number = ?1";
    select::first(connection, sql, [number], select::value)
}

const UNUSED: &str =
    "FROM sealpost_templates WHERE number NOT IN (SELECT template FROM sealpost_deliveries WHERE template IS NOT NULL)";

/// No index serves this, so ask it before taking the write lock for [`delete_unused`].
pub(crate) fn has_unused(connection: &Connection) -> Result<bool> {
    Ok(connection.prepare(&format!("SELECT 1 {UNUSED}"))?.exists([])?)
}

/// Deletes those that no delivery has. An endpoint's current one is stored again when it is next used.
pub(crate) fn delete_unused(tx: &Tx<'_>) -> Result<()> {
    Ok(tx.execute(&format!("DELETE {UNUSED}"), []).map(drop)?)
}
