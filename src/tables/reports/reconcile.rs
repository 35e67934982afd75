//! The events and messages that reconciliation checks compare with. Unrouted events count like the others.

use std::collections::HashSet;

use rusqlite::{Connection, Params, Row};

use super::aggregate::Aggregate;
use crate::clock::Millis;
use crate::tables::deliveries::is_open;
use crate::tables::lossy_text;
use crate::tables::select;
use crate::{Result, pattern};

const UNROUTED: &str = "sealpost_events WHERE position > (SELECT routed FROM sealpost_state)";
const NOT_CANCELLED: &str = "position NOT IN (SELECT position FROM sealpost_timers WHERE cancelled_at IS NOT NULL)";

pub(crate) struct EventRow {
    pub(crate) id: String,
    pub(crate) aggregate: Option<Aggregate>,
    /// When it was emitted; from [`each_undelivered`], when it became due.
    pub(crate) at: Millis,
}

fn event(row: &Row<'_>) -> Result<EventRow> {
    Ok(EventRow { id: row.get(0)?, aggregate: Aggregate::at(row, 1)?, at: row.get(3)? })
}

/// The ids of the aggregates that have an unrouted event whose type matches.
pub(crate) fn ids_with_unrouted(connection: &Connection, aggregate_type: &str, types: &str) -> Result<HashSet<String>> {
    let mut query =
        connection.prepare(&format!("SELECT type, aggregate_id FROM {UNROUTED} AND aggregate_type = ?1"))?;
    let mut ids = HashSet::new();
    for event in query.query_map([aggregate_type], |row| Ok(lossy_text(row, 0)?.zip(lossy_text(row, 1)?)))? {
        ids.extend(event?.filter(|(found, _)| pattern::matches(types, found)).map(|(_, id)| id));
    }
    Ok(ids)
}

pub(crate) fn has_routed(connection: &Connection, aggregate: (&str, &str), types: &str) -> Result<bool> {
    let sql = "SELECT r.type FROM sealpost_aggregates AS a CROSS JOIN sealpost_routed AS r ON r.aggregate = a.number
               WHERE a.type = ?1 AND a.id = ?2";
    any_type(connection, sql, aggregate, types)
}

pub(crate) fn has_expired(connection: &Connection, aggregate_type: &str, types: &str) -> Result<bool> {
    let sql = "SELECT type FROM sealpost_flows WHERE aggregate_type = ?1 AND expired > 0";
    any_type(connection, sql, [aggregate_type], types)
}

pub(crate) fn has_pruned_events(connection: &Connection, aggregate: (&str, &str)) -> Result<bool> {
    let sql = "SELECT 1 FROM sealpost_aggregates AS a WHERE type = ?1 AND id = ?2 AND sequence >
                   (SELECT count(sequence) FROM sealpost_routed WHERE aggregate = a.number AND +original IS NULL)";
    select::exists(connection, sql, aggregate)
}

/// Visits the events, corrections and cancelled ones aside, that were emitted from `since` on and were due by `until`.
pub(crate) fn each_event(
    connection: &Connection,
    types: &str,
    (since, until): (Millis, Millis),
    mut visit: impl FnMut(EventRow) -> Result<()>,
) -> Result<()> {
    let sql = format!(
        "SELECT id, aggregate_type, aggregate_id, created_at, type FROM sealpost_events
         WHERE created_at >= ?1 AND created_at + coalesce(delay, 0) <= ?2 AND corrects IS NULL AND {NOT_CANCELLED}"
    );
    let visit = |row: &Row<'_>| match pattern::matches(types, &lossy_text(row, 4)?.unwrap_or_default()) {
        true => visit(event(row)?),
        false => Ok(()),
    };
    connection.prepare(&sql)?.query_and_then((since, until), visit)?.collect()
}

/// Visits the open deliveries of one endpoint or of all, and then every unrouted event, with its type and target.
pub(crate) fn each_undelivered(
    connection: &Connection,
    endpoint: Option<i64>,
    mut visit: impl FnMut(EventRow, Option<String>, Option<String>),
) -> Result<()> {
    // Alerts are left out: the one that says that a check passes could itself be late, and make it fail again.
    let (open, no_alert) = (is_open!(), "type NOT GLOB 'sealpost.alert.*'");
    let sql = format!(
        "SELECT id, aggregate_type, aggregate_id, since, NULL, NULL
         FROM sealpost_deliveries INDEXED BY sealpost_deliveries_open CROSS JOIN sealpost_events ON position = event
         WHERE state {open} AND endpoint = coalesce(?1, endpoint) AND {no_alert}
         UNION ALL
         SELECT id, aggregate_type, aggregate_id, created_at + coalesce(delay, 0), type, target
         FROM {UNROUTED} AND {no_alert} AND {NOT_CANCELLED}"
    );
    let visit = |row: &Row<'_>| {
        visit(event(row)?, lossy_text(row, 4)?, lossy_text(row, 5)?);
        Ok(())
    };
    connection.prepare(&sql)?.query_and_then([endpoint], visit)?.collect()
}

/// An endpoint that keeps replies is a source too, from its first reply on.
pub(crate) fn may_be_source(connection: &Connection, name: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM sealpost_sources WHERE name = ?1 UNION SELECT 1 FROM sealpost_endpoints WHERE name = ?1";
    Ok(connection.prepare(sql)?.exists([name])?)
}

const RECEIVED: &str = "SELECT type FROM sealpost_messages WHERE source = ?1 AND id = ?2
     UNION ALL
     SELECT type FROM sealpost_messages INDEXED BY sealpost_messages_by_aggregate
     WHERE aggregate_id = ?4 AND source = ?1 AND (?3 IS NULL OR aggregate_type = ?3) AND received_at >= ?5";

/// Whether a source sent a message that has this id as its own or as its aggregate's.
pub(crate) fn has_message(connection: &Connection, source: &str, types: &str, id: &str) -> Result<bool> {
    any_type(connection, RECEIVED, (source, id, None::<&str>, id, Millis::MIN), types)
}

/// Whether a source sent a message with the event's id, or a later one about its aggregate.
pub(crate) fn has_answer(connection: &Connection, source: &str, types: &str, event: &EventRow) -> Result<bool> {
    let (kind, id) = event.aggregate.as_ref().map(|about| (&about.aggregate_type, &about.id)).unzip();
    any_type(connection, RECEIVED, (source, &event.id, kind, id, event.at), types)
}

fn any_type(connection: &Connection, sql: &str, values: impl Params, types: &str) -> Result<bool> {
    for found in connection.prepare_cached(sql)?.query_map(values, |row| lossy_text(row, 0))? {
        if pattern::matches(types, &found?.unwrap_or_default()) {
            return Ok(true);
        }
    }
    Ok(false)
}
