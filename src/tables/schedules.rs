//! How far each schedule has come.

use rusqlite::Connection;
use serde_json::json;

use super::{execute, json_column, select};
use crate::clock::Millis;
use crate::{Result, Tx};

/// `schema/3/schedules.sql` explains the fields.
#[derive(Clone, PartialEq)]
pub(crate) struct ScheduleRow {
    pub(crate) salt: String,
    pub(crate) timing: String,
    pub(crate) set_at: Millis,
    pub(crate) runs: Vec<(Millis, Millis)>,
    pub(crate) fired_for: Option<Millis>,
    pub(crate) error: Option<String>,
}

pub(crate) fn load(connection: &Connection, name: &str) -> Result<Option<ScheduleRow>> {
    let sql = "SELECT salt, timing, set_at, fired_for, error, runs FROM sealpost_schedules WHERE name = ?1";
    select::first(connection, sql, [name], |row| {
        let (salt, timing, set_at, fired_for, error) = row.try_into()?;
        Ok(ScheduleRow { salt, timing, set_at, fired_for, error, runs: json_column(row, 5)? })
    })
}

pub(crate) fn save(tx: &Tx<'_>, name: &str, row: &ScheduleRow) -> Result<()> {
    let sql = "INSERT OR REPLACE INTO sealpost_schedules VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)";
    execute(tx, sql, (name, &row.salt, &row.timing, row.set_at, json!(row.runs).to_string(), row.fired_for, &row.error))
}

/// The name and error of each that fails.
pub(crate) fn failing(connection: &Connection) -> Result<Vec<(String, String)>> {
    select::all(connection, "SELECT name, error FROM sealpost_schedules WHERE error IS NOT NULL", [], |row| {
        row.try_into()
    })
}

pub(crate) fn set_error(tx: &Tx<'_>, name: &str, error: Option<&str>) -> Result<()> {
    execute(tx, "UPDATE sealpost_schedules SET error = ?2 WHERE name = ?1", (name, error))
}
