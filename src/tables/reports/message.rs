//! One received message, and finding it by its id.

use rusqlite::Connection;
use serde::Serialize;

use super::aggregate::Aggregate;
use super::body::{Body, Reveal};
use crate::Result;
use crate::tables::lossy_text;
use crate::tables::messages::{MessageState, is_later_reply};
use crate::tables::select::{self, Read, fields};
use crate::time::Time;
use crate::trace::TraceContext;

/// A received message, and where it stands.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MessageReport {
    /// The name of the source that sent it.
    pub source: String,
    /// Its id at that source.
    pub id: String,
    /// Such as `payment_intent.succeeded`.
    #[serde(rename = "type")]
    pub event_type: String,
    /// What it is about.
    pub aggregate: Option<Aggregate>,
    /// Its place in its aggregate's order.
    pub sequence: Option<i64>,
    /// The id of its trace, if it has a `traceparent` and still has its body.
    pub trace_id: Option<String>,
    /// One of [`STATUSES`](Self::STATUSES).
    pub status: String,
    /// What happened or what holds it, in words.
    pub summary: String,
    /// The command that helps.
    pub next: Option<String>,
    /// The id of the earlier message of its aggregate that it waits for.
    pub held_by: Option<String>,
    /// Why it failed, is held or was set aside.
    pub reason: Option<String>,
    /// Runs of its handler.
    pub attempts: u32,
    /// Copies that came after the first, and were dropped.
    pub duplicates: u64,
    /// When the first copy came.
    pub received_at: Time,
    /// When its retry is due, or its wait for a missing message ends.
    pub due_at: Option<Time>,
    /// When its last attempt ended.
    pub handled_at: Option<Time>,
    /// Whether its body was pruned or erased.
    pub body_is_gone: bool,
    /// Only with [`Reveal::Payloads`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Body>,
    #[serde(skip)]
    pub(crate) state: MessageState,
}

impl MessageReport {
    /// Every status that a message can have.
    pub const STATUSES: &[&str] = MessageState::NAMES;
}

pub(crate) fn read(connection: &Connection, position: i64, reveal: Reveal) -> Result<MessageReport> {
    let sql = "SELECT source, id, type, sequence, status, status, attempts, duplicates, received_at,
                      iif(status IN ('retrying', 'held'), due_at, NULL), handled_at, b.position IS NULL,
                      CASE WHEN ?3 THEN body END, iif(?2 OR attempts = 0, reason, NULL), aggregate_type, aggregate_id,
                      json_extract(headers, '$.traceparent')
               FROM sealpost_messages AS m LEFT JOIN sealpost_bodies AS b USING (position) WHERE m.position = +?1";
    const READ: Read<MessageReport> = fields!(MessageReport: source, id, event_type, sequence, status, state, attempts,
        duplicates, received_at, due_at, handled_at, body_is_gone, body; reason, aggregate, summary, next, held_by,
        trace_id);
    select::one(connection, sql, (position, reveal >= Reveal::Answers, reveal == Reveal::Payloads), |row| {
        let trace_id = lossy_text(row, 16)?.as_deref().and_then(TraceContext::parse).map(TraceContext::trace_id);
        Ok(MessageReport { reason: lossy_text(row, 13)?, aggregate: Aggregate::at(row, 14)?, trace_id, ..READ(row)? })
    })
}

/// The message that a waiting one waits for. A quarantined one holds the lane only if no other there can.
pub(crate) fn holder(connection: &Connection, position: i64) -> Result<Option<i64>> {
    let sql = "SELECT other.position
               FROM sealpost_messages AS me JOIN sealpost_messages AS other INDEXED BY sealpost_messages_queued
                   ON other.queue = me.queue AND other.status IN ('pending', 'retrying', 'held', 'quarantined')
               WHERE me.position = +?1 AND me.status = 'waiting' ORDER BY other.status = 'quarantined' LIMIT 1";
    select::first(connection, sql, [position], select::value)
}

/// The positions of the messages with this id, from one source, or from any and with the later replies to that event.
pub(crate) fn find(connection: &Connection, source: Option<&str>, id: &str) -> Result<Vec<i64>> {
    let sql = format!(
        "SELECT position FROM sealpost_messages
         WHERE source IN (SELECT name FROM sealpost_sources WHERE name = coalesce(?1, name)) AND id = ?2
         UNION ALL
         SELECT position FROM sealpost_messages
         WHERE source IN (SELECT name FROM sealpost_endpoints WHERE ?1 IS NULL) AND {}",
        is_later_reply("id", "?2")
    );
    select::all(connection, &sql, (source, id), select::value)
}

/// The types of the aggregates with this id that messages are about.
#[cfg(feature = "dashboard")]
pub(crate) fn aggregate_types(connection: &Connection, id: &str) -> Result<Vec<Option<String>>> {
    let sql = "SELECT DISTINCT aggregate_type FROM sealpost_messages WHERE aggregate_id = ?1";
    select::all(connection, sql, [id], |row| lossy_text(row, 0))
}
