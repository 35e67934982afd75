//! The tables that peers mirror: how far each snapshot has come, and which rows a peer has.
#![cfg_attr(not(feature = "link"), allow(dead_code, reason = "every build routes for mirrors; a link walks them"))]

use rusqlite::Connection;
use serde_json::json;

use super::backfills::KeyPart;
use super::deliveries::is_open;
use super::select::{all, exists, first, value};
use super::text_enum::text_enum;
use super::{execute, json_column};
use crate::clock::{self, Millis};
use crate::{Result, Tx, limits};

/// The target of the events that a mirror writes. No endpoint can have this name, so routing leaves them to the mirror.
pub(crate) const TARGET: &str = "(mirrors)";

text_enum! {
    pub(crate) enum SnapshotStage {
        Wanted = "wanted",
        Walking = "walking",
        Done = "done",
    }
}

pub(crate) struct Mirror {
    pub(crate) table: String,
    pub(crate) stage: SnapshotStage,
    pub(crate) marker: Option<i64>,
    pub(crate) walk: String,
    pub(crate) last_key: Vec<KeyPart>,
}

/// SQL: the peer's mirrors whose snapshots can go on at the time `?1`.
pub(super) fn with_work(endpoint: &str) -> String {
    format!(
        "FROM sealpost_mirrors AS m WHERE m.endpoint = {endpoint} AND stage <> 'done'
           AND (held_at IS NULL OR abs(?1 - held_at) >= {}) AND NOT EXISTS (SELECT 1 FROM sealpost_pause)
           AND NOT EXISTS (SELECT 1 FROM sealpost_deliveries
                           WHERE event = marker AND endpoint = m.endpoint AND replay = 0 AND state {})",
        clock::millis(limits::SNAPSHOT_REST),
        is_open!()
    )
}

pub(crate) fn next(connection: &Connection, endpoint: i64, now: Millis) -> Result<Option<Mirror>> {
    let sql = format!("SELECT table_name, stage, marker, walk, last_key {}", with_work("?2"));
    first(connection, &sql, (now, endpoint), |row| {
        let (table, stage, marker, walk) = row.try_into()?;
        Ok(Mirror { table, stage, marker, walk, last_key: json_column(row, 4)? })
    })
}

pub(crate) fn save(tx: &Tx<'_>, endpoint: i64, mirror: &Mirror) -> Result<()> {
    let sql =
        "UPDATE sealpost_mirrors SET (stage, marker, walk, last_key, held_at, problem) = (?3, ?4, ?5, ?6, NULL, NULL)
               WHERE endpoint = ?1 AND table_name = ?2";
    let Mirror { table, stage, marker, walk, last_key } = mirror;
    execute(tx, sql, (endpoint, table, stage.as_str(), marker, walk, json!(last_key).to_string()))
}

/// Makes a peer's snapshots wait a while: that of one table for its problem, or all.
pub(crate) fn hold(tx: &Tx<'_>, endpoint: i64, problem: Option<(&str, &str)>) -> Result<()> {
    let sql = "UPDATE sealpost_mirrors SET held_at = ?2, problem = coalesce(?4, problem)
               WHERE endpoint = ?1 AND table_name = coalesce(?3, table_name)";
    let (table, problem) = problem.unzip();
    execute(tx, sql, (endpoint, tx.now(), table, problem))
}

/// Each peer and table whose snapshot cannot go on, and why.
pub(crate) fn problems(connection: &Connection) -> Result<Vec<(String, String, String)>> {
    let sql =
        "SELECT name, table_name, problem FROM sealpost_mirrors CROSS JOIN sealpost_endpoints ON number = endpoint
               WHERE problem IS NOT NULL";
    all(connection, sql, [], |row| row.try_into())
}

/// A table that is new among them is owed a snapshot.
pub(crate) fn set_tables(tx: &Tx<'_>, endpoint: i64, tables: &[String]) -> Result<()> {
    for sql in [
        "DELETE FROM sealpost_mirrors WHERE endpoint = ?1 AND table_name NOT IN (SELECT value FROM json_each(?2))",
        "INSERT OR IGNORE INTO sealpost_mirrors (endpoint, table_name) SELECT ?1, value FROM json_each(?2)",
        "DELETE FROM sealpost_mirrored_rows WHERE endpoint = ?1 AND ?2 = '[]'",
    ] {
        execute(tx, sql, (endpoint, json!(tables).to_string()))?;
    }
    Ok(())
}

/// Asks for new snapshots, of one peer or table or of all.
pub(crate) fn restart(connection: &Connection, endpoint: Option<i64>, table: Option<&str>) -> Result<()> {
    let sql = "UPDATE sealpost_mirrors SET stage = 'wanted', held_at = NULL
               WHERE endpoint = coalesce(?1, endpoint) AND table_name = coalesce(?2, table_name)";
    execute(connection, sql, (endpoint, table))
}

/// The names of the captures that a peer mirrors.
pub(crate) fn names(connection: &Connection, endpoint: i64) -> Result<Vec<String>> {
    let sql = "SELECT name FROM sealpost_mirrors CROSS JOIN sealpost_captures USING (table_name) WHERE endpoint = ?1";
    all(connection, sql, [endpoint], value)
}

/// Asks for a new snapshot of the table that is captured under this name, if the peer mirrors it.
pub(crate) fn restart_named(tx: &Tx<'_>, endpoint: i64, name: &str) -> Result<()> {
    let sql = "SELECT table_name FROM sealpost_captures WHERE name = ?1";
    all::<String>(tx, sql, [name], value)?.iter().try_for_each(|table| restart(tx, Some(endpoint), Some(table)))
}

/// Whether a row of the capture with this name is in quarantine on its way to the peer.
pub(crate) fn has_quarantine(connection: &Connection, endpoint: i64, name: &str) -> Result<bool> {
    let sql = concat!(
        "SELECT 1 FROM sealpost_flows AS f CROSS JOIN sealpost_deliveries INDEXED BY sealpost_deliveries_open
         CROSS JOIN sealpost_events AS e ON e.position = event
         WHERE f.endpoint = ?1 AND flow = number AND e.aggregate_type = ?2 AND replay = 0
           AND state = 'quarantined' AND state ",
        is_open!()
    );
    exists(connection, sql, (endpoint, name))
}

/// On a box: when a person last skipped a change to a mirrored table, whose lane has no aggregate's id.
pub(crate) fn last_skip(connection: &Connection, hub: &str) -> Result<Option<Millis>> {
    let sql = "SELECT max(handled_at) FROM sealpost_messages
               WHERE status = 'skipped' AND source = ?1 AND substr(lane, -1) = char(10) AND type NOT GLOB '*.snapshot'";
    Ok(first(connection, sql, [hub], value)?.flatten())
}

pub(crate) fn has_row(connection: &Connection, endpoint: i64, aggregate: i64) -> Result<bool> {
    exists(
        connection,
        "SELECT 1 FROM sealpost_mirrored_rows WHERE endpoint = ?1 AND aggregate = ?2",
        (endpoint, aggregate),
    )
}

pub(crate) fn set_has_row(tx: &Tx<'_>, endpoint: i64, aggregate: i64, has_row: bool) -> Result<()> {
    let sql = match has_row {
        true => "INSERT OR IGNORE INTO sealpost_mirrored_rows VALUES (?1, ?2)",
        false => "DELETE FROM sealpost_mirrored_rows WHERE endpoint = ?1 AND aggregate = ?2",
    };
    execute(tx, sql, (endpoint, aggregate))
}

/// The position of a row's last event, if that is a mirror's snapshot with this payload and the peer has not had it.
pub(crate) fn shared_snapshot(
    connection: &Connection,
    endpoint: i64,
    (name, key, payload): (&str, &[u8], &[u8]),
) -> Result<Option<i64>> {
    let sql = "SELECT position FROM sealpost_events WHERE position = (
                   SELECT max(position) FROM sealpost_routed INDEXED BY sealpost_routed_aggregate
                   WHERE aggregate = (SELECT number FROM sealpost_aggregates WHERE type = ?2 AND id = ?3 || '')
               ) AND target = ?5 AND CAST(payload AS BLOB) = ?4 AND flaw IS NULL
                 AND NOT EXISTS (SELECT 1 FROM sealpost_deliveries WHERE event = position AND endpoint = ?1)";
    first(connection, sql, (endpoint, name, key, payload, TARGET), value)
}

pub(crate) fn add_marker(tx: &Tx<'_>, event_type: &str, payload: &str) -> Result<()> {
    let sql = "INSERT INTO sealpost_events (position, id, type, created_at, target, payload)
               VALUES ((SELECT position FROM sealpost_next), ?1, ?2, ?3, ?4, ?5)";
    execute(tx, sql, (tx.store().random().id(tx.now()), event_type, tx.now(), TARGET, payload))
}
