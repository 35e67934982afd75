//! The file's one row of state, and its origins: the ids under which it has numbered events.

use rusqlite::Connection;

use super::execute;
use super::select::{self, fields};
use crate::Result;
use crate::clock::Millis;
use crate::store::{Topic, Tx};

/// What a relay watches to notice that others have changed the file.
#[derive(Clone, Default)]
pub(crate) struct FileState {
    pub(crate) origin: Option<String>,
    pub(crate) routed: i64,
    pub(crate) logged: i64,
    pub(crate) revision: i64,
    pub(crate) clock_seen: Millis,
}

pub(crate) fn read(connection: &Connection) -> Result<FileState> {
    let sql = "SELECT (SELECT id FROM sealpost_origin_ids WHERE NOT is_renewal ORDER BY number DESC LIMIT 1),
                      routed, position - 1, revision, clock_seen
               FROM sealpost_state, sealpost_next";
    select::one(connection, sql, [], fields!(FileState: origin, routed, logged, revision, clock_seen))
}

/// The last position that is routed, and the last that is used.
pub(crate) fn log_ends(connection: &Connection) -> Result<(i64, i64)> {
    let sql = "SELECT routed, position - 1 FROM sealpost_state, sealpost_next";
    select::one(connection, sql, [], |row| row.try_into())
}

pub(crate) fn set_routed(tx: &Tx<'_>, position: i64) -> Result<()> {
    execute(tx, "UPDATE sealpost_state SET routed = ?1", [position])
}

/// Tells every running relay that endpoints or deliveries were changed from outside it.
pub(crate) fn announce_change(tx: &Tx<'_>) -> Result<()> {
    execute(tx, "UPDATE sealpost_state SET revision = revision + 1", [])?;
    tx.wake(Topic::Relay);
    tx.wake(Topic::Link);
    Ok(())
}

pub(crate) fn set_clock_seen(tx: &Tx<'_>, at: Millis) -> Result<()> {
    execute(tx, "UPDATE sealpost_state SET clock_seen = ?1", [at])
}

/// Notes a time that a wait counts from, so that a relay can tell if the clock later steps back past it.
pub(crate) fn raise_clock_seen(tx: &Tx<'_>, at: Millis) -> Result<()> {
    execute(tx, "UPDATE sealpost_state SET clock_seen = ?1 WHERE clock_seen < ?1", [at])
}

/// The payload limit in bytes, and the denied fields, each between commas.
pub(crate) fn payload_rules(connection: &Connection) -> Result<(usize, String)> {
    let sql = "SELECT payload_limit, denied_fields FROM sealpost_state";
    if let Some(rules) = select::first(connection, sql, [], |row| row.try_into())? {
        return Ok(rules);
    }
    // The file was built from a dump of the schema, and no store has opened it yet.
    connection.execute("INSERT INTO sealpost_state (one) VALUES (1)", [])?;
    payload_rules(connection)
}

pub(crate) fn set_payload_limit(tx: &Tx<'_>, bytes: usize) -> Result<()> {
    Ok(tx.execute("UPDATE sealpost_state SET payload_limit = ?1", [bytes]).map(drop)?)
}

pub(crate) fn set_denied_fields(tx: &Tx<'_>, list: &str) -> Result<()> {
    Ok(tx.execute("UPDATE sealpost_state SET denied_fields = ?1", [list]).map(drop)?)
}

/// The retention settings as JSON.
pub(crate) fn retention(connection: &Connection) -> Result<String> {
    Ok(connection.query_row("SELECT coalesce(retention, '{}') FROM sealpost_state", [], |row| row.get(0))?)
}

pub(crate) fn set_retention(tx: &Tx<'_>, json: &str) -> Result<()> {
    Ok(tx.execute("UPDATE sealpost_state SET retention = ?1 WHERE retention IS NOT ?1", [json]).map(drop)?)
}

/// The times of the newest event and of the newest message that were pruned.
pub(crate) fn pruned_until(connection: &Connection) -> Result<(Option<Millis>, Option<Millis>)> {
    let sql = "SELECT events_pruned_until, messages_pruned_until FROM sealpost_state";
    select::one(connection, sql, [], |row| row.try_into())
}

/// Moves the times of [`pruned_until`] on, never back.
pub(crate) fn raise_pruned_until(tx: &Tx<'_>, events: Option<Millis>, messages: Option<Millis>) -> Result<()> {
    let sql = "UPDATE sealpost_state
               SET events_pruned_until = coalesce(max(events_pruned_until, ?1), events_pruned_until, ?1),
                   messages_pruned_until = coalesce(max(messages_pruned_until, ?2), messages_pruned_until, ?2)";
    execute(tx, sql, (events, messages))
}

/// Only a backup or a copy has this time.
pub(crate) fn set_backed_up_at(connection: &Connection, at: Option<Millis>) -> Result<()> {
    Ok(connection.execute("UPDATE sealpost_state SET backed_up_at = ?1", [at]).map(drop)?)
}

/// The number and id of the origin that new events get.
pub(crate) fn origin(connection: &Connection) -> Result<(i64, String)> {
    let sql = "SELECT number, id FROM sealpost_origin_ids ORDER BY number DESC LIMIT 1";
    select::one(connection, sql, [], |row| row.try_into())
}

pub(crate) fn origin_id(connection: &Connection, number: i64) -> Result<String> {
    select::one(connection, "SELECT id FROM sealpost_origin_ids WHERE number = ?1", [number], select::value)
}

pub(crate) fn add_origin(tx: &Tx<'_>, id: &str) -> Result<()> {
    Ok(tx.execute("INSERT INTO sealpost_origin_ids (id, created_at) VALUES (?1, ?2)", (id, tx.now())).map(drop)?)
}

/// Adds an origin that a running relay goes on under.
pub(crate) fn renew_origin(tx: &Tx<'_>, id: &str) -> Result<()> {
    let sql = "INSERT INTO sealpost_origin_ids (id, created_at, is_renewal) VALUES (?1, ?2, 1)";
    Ok(tx.execute(sql, (id, tx.now())).map(drop)?)
}
