//! What renaming an endpoint changes, in every table that names one.

use serde_json::json;

use super::deliveries::is_open;
use super::endpoints::{FormerNames, OnReturn};
use super::{execute, select};
use crate::{Result, Tx};

/// Gives the endpoints `one` and `other` each other's names.
pub(crate) fn swap_names(tx: &Tx<'_>, one: (i64, &str), other: (i64, &str)) -> Result<()> {
    // No endpoint has the empty name.
    [(one.0, ""), (other.0, one.1), (one.0, other.1)]
        .into_iter()
        .try_for_each(|row| execute(tx, "UPDATE sealpost_endpoints SET name = ?2 WHERE number = ?1", row))
}

pub(crate) fn set_former_names(tx: &Tx<'_>, endpoint: i64, names: &FormerNames) -> Result<()> {
    let sql = "UPDATE sealpost_endpoints SET former_names = ?2 WHERE number = ?1";
    execute(tx, sql, (endpoint, json!(names).to_string()))
}

/// Whether any event was ever routed to it.
pub(crate) fn has_flows(tx: &Tx<'_>, endpoint: i64) -> Result<bool> {
    select::exists(tx, "SELECT 1 FROM sealpost_flows WHERE endpoint = ?1", [endpoint])
}

/// Gives the filtered deliveries of two endpoints rows of their own, so that they can be moved like any other.
pub(crate) fn unshare_filtered(tx: &Tx<'_>, one: i64, other: i64) -> Result<()> {
    let changes = [
        "INSERT INTO sealpost_deliveries (event, endpoint, replay, state, flow, format, since, finished_at)
         SELECT event, value, 0, state, flow, format, since, finished_at
         FROM sealpost_deliveries, json_each(endpoints) WHERE endpoint < 0 AND value IN (?1, ?2)",
        "DELETE FROM sealpost_deliveries
         WHERE endpoint < 0 AND NOT EXISTS (SELECT 1 FROM json_each(endpoints) WHERE value NOT IN (?1, ?2))",
        "UPDATE sealpost_deliveries
         SET endpoints = (SELECT json_group_array(value) FROM json_each(endpoints) WHERE value NOT IN (?1, ?2))
         WHERE endpoint < 0 AND EXISTS (SELECT 1 FROM json_each(endpoints) WHERE value IN (?1, ?2))",
    ];
    changes.into_iter().try_for_each(|sql| execute(tx, sql, (one, other)))
}

/// The position of the first event that was routed to it and not just shadowed.
pub(crate) fn first_event(tx: &Tx<'_>, endpoint: i64) -> Result<Option<i64>> {
    let sql = "SELECT min(event) FROM sealpost_deliveries WHERE endpoint = +?1 AND replay = 0 AND state <> 'shadowed'";
    select::one(tx, sql, [endpoint], select::value)
}

/// Pauses `into` if a person has paused `from`.
pub(crate) fn hand_on_pause(tx: &Tx<'_>, from: i64, into: i64) -> Result<()> {
    let sql = "UPDATE sealpost_endpoints AS new SET paused_at = old.paused_at, pause_reason = old.pause_reason
         FROM sealpost_endpoints AS old
         WHERE (old.number, new.number) = (?1, ?2) AND new.paused_at IS NULL AND old.on_return IS NOT ?3";
    execute(tx, sql, (from, into, OnReturn::Resume.as_str()))
}

/// Moves the deliveries that `into` has no twin of, with their attempts, and cancels the open ones that stay.
/// Their time towards expiry starts again, since each endpoint has a clock of its own.
pub(crate) fn move_deliveries(tx: &Tx<'_>, from: i64, into: i64, reason: &str) -> Result<()> {
    const IS_OPEN: &str = concat!("state ", is_open!());
    let twin_at = |endpoint: &str| {
        format!("SELECT 1 FROM sealpost_deliveries WHERE (event, endpoint, replay) = (d.event, {endpoint}, d.replay)")
    };
    let moves = [
        // These never went there, so they do not stand for one that waits.
        format!(
            "DELETE FROM sealpost_deliveries AS d WHERE endpoint = ?2 AND state IN ('shadowed', 'cancelled', 'filtered')
             AND EXISTS ({} AND {IS_OPEN})",
            twin_at("?1")
        ),
        "INSERT OR IGNORE INTO sealpost_flows (endpoint, type, aggregate_type)
         SELECT ?2, type, aggregate_type FROM sealpost_flows WHERE endpoint = ?1"
            .to_owned(),
        format!(
            "UPDATE OR REPLACE sealpost_attempts AS d SET endpoint = ?2 WHERE endpoint = ?1 AND NOT EXISTS ({})",
            twin_at("?2")
        ),
        "UPDATE OR IGNORE sealpost_deliveries SET endpoint = ?2, flow = (
             SELECT new.number FROM sealpost_flows AS old JOIN sealpost_flows AS new USING (type, aggregate_type)
             WHERE old.number = flow AND new.endpoint = ?2
         ), waits_from = (SELECT counted FROM sealpost_wait_clocks WHERE endpoint = ?2) WHERE endpoint = ?1"
            .to_owned(),
        "UPDATE sealpost_replays SET endpoint = ?2 WHERE endpoint = ?1".to_owned(),
    ];
    moves.iter().try_for_each(|sql| tx.execute(sql, (from, into)).map(drop))?;
    let cancel = format!(
        "UPDATE sealpost_deliveries SET state = 'cancelled', due_at = NULL, finished_at = ?2, reason = ?3
         WHERE endpoint = ?1 AND {IS_OPEN}"
    );
    tx.execute(&cancel, (from, tx.now(), reason))?;
    // Two lanes have become one, in which only the first may have a due time.
    let one_head = format!(
        "UPDATE sealpost_deliveries AS d SET due_at = iif(EXISTS (
             SELECT 1 FROM sealpost_deliveries INDEXED BY sealpost_deliveries_lane
             WHERE endpoint = ?1 AND replay = d.replay AND aggregate = d.aggregate AND sequence < d.sequence AND {IS_OPEN}
         ), NULL, coalesce(due_at, -is_first))
         WHERE endpoint = ?1 AND aggregate IS NOT NULL AND state = 'pending' AND {IS_OPEN}"
    );
    Ok(tx.execute(&one_head, [into]).map(drop)?)
}

/// Changes the name where an event, a peer or a backfill is aimed at the endpoint.
pub(crate) fn rename_target(tx: &Tx<'_>, old: &str, new: &str) -> Result<()> {
    [
        ("sealpost_events", "target"),
        ("sealpost_peers", "forward"),
        ("sealpost_backfills", "target"),
        ("sealpost_lost_endings", "endpoint"),
    ]
    .into_iter()
    .try_for_each(|(table, column)| {
        execute(tx, &format!("UPDATE OR IGNORE {table} SET {column} = ?2 WHERE {column} = ?1"), (old, new))
    })
}

/// For the source that an endpoint fills. A message whose id the new source has already stays where it is.
pub(crate) fn rename_source(tx: &Tx<'_>, old: &str, new: &str) -> Result<()> {
    // A lane's name starts with that of its source, and a line break.
    const LANE: &str = "lane = ?2 || substr(lane, length(?1) + 1)";
    let changes = [
        "INSERT OR IGNORE INTO sealpost_sources
             (name, provider, ordering, retry, longest_wait, gap_wait, duplicates, received_at)
         SELECT ?2, provider, ordering, retry, longest_wait, gap_wait, duplicates, received_at
         FROM sealpost_sources WHERE name = ?1",
        &format!("UPDATE OR IGNORE sealpost_messages SET source = ?2, {LANE} WHERE source = ?1"),
        &format!("UPDATE OR IGNORE sealpost_lanes SET {LANE} WHERE instr(lane, ?1 || char(10)) = 1"),
        "UPDATE OR IGNORE sealpost_message_counts SET source = ?2 WHERE source = ?1",
        "UPDATE OR IGNORE sealpost_handler_times SET source = ?2 WHERE source = ?1",
    ];
    changes.into_iter().try_for_each(|sql| execute(tx, sql, (old, new)))?;
    let sql = "DELETE FROM sealpost_sources WHERE name = ?1
         AND NOT EXISTS (SELECT 1 FROM sealpost_messages WHERE source = ?1)";
    execute(tx, sql, [old])
}
