//! What the spans of events and messages are made from. No payload is read.

use rusqlite::Connection;
use serde_json::json;

use super::messages::MessageState;
use super::select::{all, fields, first, one};
use crate::Result;
use crate::clock::Millis;

pub(crate) struct TracedEvent {
    pub(crate) position: i64,
    pub(crate) id: String,
    pub(crate) event_type: String,
    pub(crate) traceparent: Option<String>,
    pub(crate) created_at: Millis,
}

pub(crate) struct TracedMessage {
    pub(crate) position: i64,
    pub(crate) source: String,
    pub(crate) id: String,
    pub(crate) event_type: String,
    pub(crate) traceparent: Option<String>,
    pub(crate) state: MessageState,
    pub(crate) received_at: Millis,
    pub(crate) handled_at: Option<Millis>,
}

const EVENTS: &str = "SELECT position, id, type, traceparent, created_at FROM sealpost_events";
const MESSAGES: &str = "SELECT position, source, id, type, json_extract(headers, '$.traceparent'), status, received_at,
        handled_at FROM sealpost_messages LEFT JOIN sealpost_bodies USING (position)";

fn event_in(row: &rusqlite::Row<'_>) -> rusqlite::Result<TracedEvent> {
    Ok(TracedEvent {
        position: row.get(0)?,
        id: row.get(1)?,
        event_type: super::lossy_text(row, 2)?.unwrap_or_default(),
        traceparent: super::lossy_text(row, 3)?,
        created_at: row.get(4)?,
    })
}

const MESSAGE_IN: super::select::Read<TracedMessage> =
    fields!(TracedMessage: position, source, id, event_type, traceparent, state, received_at, handled_at);

/// The positions of the last event that is routed, and of the last message.
pub(crate) fn ends(connection: &Connection) -> Result<(i64, i64)> {
    let sql = "SELECT routed, (SELECT coalesce(max(position), 0) FROM sealpost_messages) FROM sealpost_state";
    one(connection, sql, [], |row| row.try_into())
}

pub(crate) fn event(connection: &Connection, position: i64) -> Result<Option<TracedEvent>> {
    first(connection, &format!("{EVENTS} WHERE position = +?1"), [position], event_in)
}

pub(crate) fn events_after(connection: &Connection, position: i64, most: usize) -> Result<Vec<TracedEvent>> {
    all(connection, &format!("{EVENTS} WHERE position > +?1 ORDER BY position LIMIT {most}"), [position], event_in)
}

pub(crate) fn messages_after(connection: &Connection, position: i64, most: usize) -> Result<Vec<TracedMessage>> {
    all(connection, &format!("{MESSAGES} WHERE position > +?1 ORDER BY position LIMIT {most}"), [position], MESSAGE_IN)
}

/// Of these positions, each with the end of its last known attempt, the messages that have had another attempt since.
pub(crate) fn handled_since(connection: &Connection, known: &[(i64, Option<Millis>)]) -> Result<Vec<TracedMessage>> {
    let sql = format!(
        "{MESSAGES} WHERE position IN (
             SELECT m.position FROM json_each(?1) CROSS JOIN sealpost_messages AS m ON m.position = value ->> 0
             WHERE m.handled_at IS NOT value ->> 1
         )"
    );
    all(connection, &sql, [json!(known).to_string()], MESSAGE_IN)
}
