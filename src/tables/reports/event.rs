//! One event, and finding it by its id.

use rusqlite::Connection;
use serde::Serialize;

use super::aggregate::Aggregate;
use super::body::{Body, Reveal};
use super::delivery::DeliveryReport;
use super::state::EventState;
use crate::Result;
use crate::clock::Millis;
use crate::tables::lossy_text;
use crate::tables::select::{self, Read, fields};
use crate::time::Time;
use crate::trace::TraceContext;

/// An event, and where it stands at each endpoint.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EventReport {
    /// Its id, which is also its idempotency key.
    pub id: String,
    /// Such as `order.created`.
    #[serde(rename = "type")]
    pub event_type: String,
    /// The version of its payload's shape.
    pub version: u32,
    /// What it is about.
    pub aggregate: Option<Aggregate>,
    /// Its place in its aggregate's order, once routed.
    pub sequence: Option<u64>,
    /// The request or process that it belongs to.
    pub correlation_id: Option<String>,
    /// The id of its trace: that of its `traceparent`, or one that follows from its own id.
    pub trace_id: String,
    /// When it was emitted.
    pub created_at: Time,
    /// When its delay ends, if it has one.
    pub delayed_until: Option<Time>,
    /// When a relay took it up. `None` if none has yet.
    pub routed_at: Option<Time>,
    /// The only endpoint that gets it.
    pub only_to: Option<String>,
    /// The id of the event whose place it takes.
    pub corrects: Option<String>,
    /// Where it stands as a whole.
    pub state: EventState,
    /// That in words, from the delivery that matters most if it has any.
    pub summary: String,
    /// The command that helps.
    pub next: Option<String>,
    /// One for each endpoint, and one more for each replay.
    pub deliveries: Vec<DeliveryReport>,
    /// The rule of its contract that it broke, if a relay has found one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breach: Option<String>,
    /// Whether its payload was erased.
    pub erased: bool,
    /// Only with [`Reveal::Payloads`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Body>,
}

/// The event's own facts, with nothing yet on where it stands.
pub(crate) fn read(connection: &Connection, position: i64, reveal: Reveal) -> Result<EventReport> {
    let sql = "SELECT e.id, e.version, r.sequence, e.created_at, e.created_at + e.delay, r.routed_at, e.target,
                      (SELECT id FROM sealpost_events WHERE position = e.corrects), 'pending', typeof(e.payload) = 'null',
                      CASE WHEN ?2 THEN e.payload END, e.type, e.correlation_id, e.aggregate_type, e.aggregate_id,
                      e.traceparent
               FROM sealpost_events AS e LEFT JOIN sealpost_routed AS r USING (position) WHERE e.position = +?1";
    const READ: Read<EventReport> = fields!(EventReport: id, version, sequence, created_at, delayed_until, routed_at,
        only_to, corrects, state, erased, payload; event_type, correlation_id, aggregate, summary, next, deliveries,
        breach, trace_id);
    select::one(connection, sql, (position, reveal == Reveal::Payloads), |row| {
        let (event_type, correlation_id) = (lossy_text(row, 11)?.unwrap_or_default(), lossy_text(row, 12)?);
        let event = READ(row)?;
        let trace_id = TraceContext::of_event(&event.id, lossy_text(row, 15)?.as_deref()).trace_id();
        Ok(EventReport { event_type, correlation_id, aggregate: Aggregate::at(row, 13)?, trace_id, ..event })
    })
}

/// Scans the log between two positions, since it has no index of ids.
pub(crate) fn find_between(connection: &Connection, id: &str, after: i64, to: i64) -> Result<Option<i64>> {
    let sql = "SELECT position FROM sealpost_events WHERE position > ?2 AND position <= ?3 AND id = ?1";
    select::first(connection, sql, (id, after, to), select::value)
}

/// When the first event at or after this position was emitted.
pub(crate) fn created_at(connection: &Connection, position: i64) -> Result<Millis> {
    select::one(connection, "SELECT created_at FROM sealpost_events WHERE position >= ?1", [position], select::value)
}
