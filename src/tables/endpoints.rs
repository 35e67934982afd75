//! Endpoints' names, settings and pauses. A row with no settings was removed, or only ever named as an event's target.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension};

use super::deliveries::DeliveryKey;
use super::text_enum::text_enum;
use super::{execute, select};
use crate::Result;
use crate::store::Tx;

/// The number, name and settings of every endpoint that has not been removed.
pub(crate) fn all(connection: &Connection) -> Result<Vec<(i64, String, String)>> {
    let sql = "SELECT number, name, settings FROM sealpost_endpoints WHERE settings IS NOT NULL";
    select::all(connection, sql, [], |row| row.try_into())
}

/// The settings as JSON, if there is such an endpoint.
pub(crate) fn settings(connection: &Connection, name: &str) -> Result<Option<String>> {
    let sql = "SELECT settings FROM sealpost_endpoints WHERE name = ?1";
    Ok(select::first(connection, sql, [name], select::value)?.flatten())
}

/// For each endpoint that has been renamed, the last position in the log of each of its earlier names.
pub(crate) fn former_names(connection: &Connection) -> Result<Vec<(i64, FormerNames)>> {
    let sql = "SELECT number, former_names FROM sealpost_endpoints WHERE former_names <> '[]'";
    select::all(connection, sql, [], |row| Ok((row.get(0)?, super::json_column(row, 1)?)))
}

pub(crate) type FormerNames = Vec<(i64, String)>;

/// Whether the endpoint fills the inbox, with its replies or as local or a peer. `None` if there is no such endpoint.
pub(crate) fn keeps_replies(connection: &Connection, name: &str) -> Result<Option<bool>> {
    let sql = "SELECT json ->> 'reply' IS 1 OR json ->> 'local' IS 1 OR json ->> 'peer' IS 1 FROM (
                   SELECT iif(json_valid(settings), settings, '{}') AS json FROM sealpost_endpoints
                   WHERE name = ?1 AND settings IS NOT NULL
               )";
    Ok(connection.query_row(sql, [name], |row| row.get(0)).optional()?)
}

/// The number for a name, even if its row has no settings.
pub(crate) fn number(connection: &Connection, name: &str) -> Result<Option<i64>> {
    let sql = "SELECT number FROM sealpost_endpoints WHERE name = ?1";
    select::first(connection, sql, [name], select::value)
}

/// The number for a name. One that is not known gets a row with no settings.
pub(crate) fn number_or_add(tx: &Tx<'_>, name: &str) -> Result<i64> {
    let insert = "INSERT INTO sealpost_endpoints (name, created_at) VALUES (?1, ?2)";
    number(tx, name)?.map_or_else(|| Ok(tx.prepare(insert)?.insert((name, tx.now()))?), Ok)
}

/// Whether someone has said which types it takes. `None` if there is no such endpoint.
pub(crate) fn has_types(connection: &Connection, name: &str) -> Result<Option<bool>> {
    let sql = "SELECT iif(json_valid(settings), settings ->> 'types' IS NOT NULL, 1) FROM sealpost_endpoints
               WHERE name = ?1 AND settings IS NOT NULL";
    select::first(connection, sql, [name], select::value)
}

pub(crate) fn set_settings(tx: &Tx<'_>, number: i64, json: &str) -> Result<()> {
    Ok(tx.execute("UPDATE sealpost_endpoints SET settings = ?2 WHERE number = ?1", (number, json)).map(drop)?)
}

text_enum! {
    /// What becomes of the pause of an endpoint that has left its config, when it is put back.
    pub(super) enum OnReturn {
        Resume = "resume",
        /// A person has paused it too.
        Stay = "stay",
    }
}

/// The path of the config that each endpoint came from, by name, for those that came from one.
pub(crate) fn configs(connection: &Connection) -> Result<BTreeMap<String, String>> {
    let sql = "SELECT name, config FROM sealpost_endpoints WHERE config IS NOT NULL";
    Ok(connection.prepare_cached(sql)?.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
}

/// Whether it has not left a config, and belongs to this one, if one is given.
pub(crate) fn is_from(connection: &Connection, name: &str, config: Option<&str>) -> Result<bool> {
    let sql =
        "SELECT 1 FROM sealpost_endpoints WHERE name = ?1 AND config IS coalesce(?2, config) AND on_return IS NULL";
    select::exists(connection, sql, (name, config))
}

/// Notes where its settings come from. Returns whether it is paused only for having left its config.
pub(crate) fn set_config(tx: &Tx<'_>, number: i64, config: Option<&str>) -> Result<bool> {
    let sql = "SELECT 1 FROM sealpost_endpoints WHERE number = ?1 AND on_return = ?2";
    let resumes = select::exists(tx, sql, (number, OnReturn::Resume.as_str()))?;
    let sql = "UPDATE sealpost_endpoints SET config = ?2, on_return = NULL WHERE number = ?1";
    Ok(tx.prepare_cached(sql)?.execute((number, config)).and(Ok(resumes))?)
}

/// Notes that it has left its config. Call it before the pause.
pub(crate) fn leave_config(tx: &Tx<'_>, number: i64) -> Result<()> {
    let sql = "UPDATE sealpost_endpoints SET config = NULL, on_return = iif(paused_at IS NULL, ?2, ?3)
               WHERE number = ?1 AND config IS NOT NULL";
    Ok(tx.execute(sql, (number, OnReturn::Resume.as_str(), OnReturn::Stay.as_str())).map(drop)?)
}

/// Keeps a pause from ending when the endpoint is put back into its config.
pub(crate) fn stay_paused(tx: &Tx<'_>, number: i64) -> Result<()> {
    let sql = "UPDATE sealpost_endpoints SET on_return = ?2 WHERE number = ?1 AND on_return IS NOT NULL";
    Ok(tx.execute(sql, (number, OnReturn::Stay.as_str())).map(drop)?)
}

/// The names of those that are paused, and have left their config.
pub(crate) fn left_config(connection: &Connection) -> Result<Vec<String>> {
    select::all(connection, "SELECT name FROM sealpost_endpoints WHERE on_return IS NOT NULL", [], select::value)
}

/// Returns whether it was running.
pub(crate) fn pause(tx: &Tx<'_>, number: i64, reason: Option<&str>) -> Result<bool> {
    let sql = "UPDATE sealpost_endpoints SET paused_at = ?2, pause_reason = ?3 WHERE number = ?1 AND paused_at IS NULL";
    Ok(tx.execute(sql, (number, tx.now(), reason))? > 0)
}

/// Returns whether it was paused.
pub(crate) fn resume(tx: &Tx<'_>, number: i64) -> Result<bool> {
    let sql = "UPDATE sealpost_endpoints SET paused_at = NULL, pause_reason = NULL, on_return = NULL
               WHERE number = ?1 AND paused_at IS NOT NULL";
    Ok(tx.execute(sql, [number])? > 0)
}

pub(crate) fn is_paused(connection: &Connection, number: i64) -> Result<bool> {
    let sql = "SELECT 1 FROM sealpost_endpoints WHERE number = ?1 AND paused_at IS NOT NULL";
    select::exists(connection, sql, [number])
}

/// The row stays, since finished deliveries refer to its number.
pub(crate) fn remove(tx: &Tx<'_>, number: i64) -> Result<()> {
    let sql = "UPDATE sealpost_endpoints
               SET settings = NULL, paused_at = NULL, pause_reason = NULL, last_error = NULL, away_since = NULL,
                   probes = 0, failed_untried = 0, failed_retries = 0, lease_token = NULL, config = NULL,
                   on_return = NULL, former_names = '[]'
               WHERE number = ?1";
    execute(tx, sql, [number])?;
    execute(tx, "DELETE FROM sealpost_wait_clocks WHERE endpoint = ?1", [number])
}

/// Why a person must look at the endpoint before this event goes there, if it is a forwarded envelope.
pub(crate) fn envelope_hold(connection: &Connection, key: DeliveryKey) -> Result<Option<String>> {
    let sql = "SELECT envelopes_held_for FROM sealpost_endpoints WHERE number = ?1 AND envelopes_held_for IS NOT NULL
               AND (SELECT data_in FROM sealpost_events WHERE position = ?2) = 'envelope'";
    select::first(connection, sql, (key.endpoint, key.event), select::value)
}

/// Ends that hold, since a person has retried a delivery that it applies to.
pub(crate) fn end_envelope_hold(tx: &Tx<'_>, key: DeliveryKey) -> Result<()> {
    let sql = "UPDATE sealpost_endpoints SET envelopes_held_for = NULL WHERE number = ?1";
    envelope_hold(tx, key)?.map_or(Ok(()), |_| execute(tx, sql, [key.endpoint]))
}
