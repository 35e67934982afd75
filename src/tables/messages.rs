//! The inbox's messages and their bodies. What follows in a lane from a change of state is in `schema/1/order.sql`.

use std::borrow::Cow;

use rusqlite::{Connection, Row, ToSql};
use serde_json::json;

use super::message_counts::{self, MessageCounts};
use super::select::{all, exists, fields, first, one, value};
use super::sources::{self, Order, SourceRow};
use super::text_enum::text_enum;
use super::{changes_rows, execute};
use crate::clock::{self, Millis};
use crate::probe::planted_bug;
use crate::store::Topic;
use crate::trace::{self, TraceContext};
use crate::{Message, Result, Tx, limits};

text_enum! {
    /// Where a message stands. The triggers in `schema/` move it through its lane.
    pub(crate) enum MessageState {
        /// May be handled now.
        Pending = "pending",
        /// Has failed, and may be handled again once it is due.
        Retrying = "retrying",
        /// Stands behind another message of its lane.
        Waiting = "waiting",
        /// Stands behind a gap in its sequence.
        Held = "held",
        /// Needs a person, or the messages that fill its gap.
        Quarantined = "quarantined",
        Done = "done",
        /// Came after a newer message of its aggregate.
        Stale = "stale",
        /// No handler takes its type.
        Unhandled = "unhandled",
        /// A person gave up on it.
        Skipped = "skipped",
    }
}

impl MessageState {
    /// `Done` is not among these: a message takes effect only once.
    pub(crate) const CAN_RETRY: &[Self] =
        &[Self::Quarantined, Self::Unhandled, Self::Stale, Self::Skipped, Self::Retrying, Self::Held];
    pub(crate) const CAN_SKIP: &[Self] =
        &[Self::Quarantined, Self::Unhandled, Self::Pending, Self::Retrying, Self::Waiting, Self::Held];

    /// As a JSON array, for `json_each`.
    pub(super) fn list(states: &[Self]) -> String {
        json!(states.iter().map(|state| state.as_str()).collect::<Vec<_>>()).to_string()
    }
}

/// The SQL that follows `status` to match the messages that need nothing more.
pub(super) const IS_FINISHED: &str = "IN ('done', 'stale', 'unhandled', 'skipped')";

/// A message to store, with all that can be worked out before the write lock is taken.
pub(crate) struct NewMessage<'a> {
    message: &'a Message,
    lane: Option<String>,
    headers: Option<String>,
    /// The body, if it can be stored as text.
    text: Option<&'a str>,
    fingerprint: Option<&'a [u8]>,
}

impl<'a> NewMessage<'a> {
    /// `ordered` says whether it takes a place in its aggregate's order. One with a flaw never does.
    pub(crate) fn new(message: &'a Message, ordered: bool) -> Self {
        let Message { source, id, origin, headers, body, .. } = message;
        let mut headers = Cow::Borrowed(headers);
        // Every kind of handler takes its trace from this header.
        if trace::is_exporting() && message.header("traceparent").and_then(TraceContext::parse).is_none() {
            headers.to_mut().insert("traceparent".to_owned(), TraceContext::of_message(source, id, None).to_string());
        }
        // No part has a control character, so the line breaks keep them apart.
        let lane = |(kind, id)| format!("{source}\n{}\n{kind}\n{id}", origin.as_deref().unwrap_or_default());
        Self {
            message,
            lane: message.aggregate().filter(|_| ordered && message.flaw.is_none()).map(lane),
            headers: (!headers.is_empty()).then(|| json!(headers).to_string()),
            text: str::from_utf8(body).ok().filter(|text| !text.contains('\0')),
            fingerprint: None,
        }
    }

    /// A peer's lanes leave the origin out: a link keeps its order through a restore, which gives a new one. A mirrored
    /// `table` is one lane, or a row could pass the start of its snapshot and be dropped at the end.
    #[cfg(feature = "link")]
    pub(crate) fn of_peer(message: &'a Message, ordered: bool, table: Option<&str>, fingerprint: &'a [u8]) -> Self {
        let new = Self::new(message, ordered);
        let table = table.filter(|_| message.flaw.is_none()).map(|name| (name, ""));
        let lane =
            table.or(new.lane.and(message.aggregate())).map(|(kind, id)| format!("{}\n\n{kind}\n{id}", message.source));
        Self { lane, fingerprint: Some(fingerprint), ..new }
    }

    pub(crate) fn lane(&self) -> Option<&str> {
        self.lane.as_deref()
    }
}

/// Stores a message and returns true, or counts it as a duplicate.
pub(crate) fn add(tx: &Tx<'_>, new: &NewMessage<'_>) -> Result<bool> {
    let Message { source, id, event_type, version, origin, sequence, flaw, received_at, .. } = new.message;
    let (kind, about) = new.message.aggregate().unzip();
    planted_bug!(NoDedup => tx.execute("DELETE FROM sealpost_messages WHERE id = ?1", [id])?);
    // The triggers would move the first of an empty lane from `waiting` to `pending`. Starting there saves an update.
    let sql = "INSERT INTO sealpost_messages (
             source, id, type, version, origin, aggregate_type, aggregate_id, sequence, lane, reason, received_at,
             fingerprint, status
         ) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, CASE
             WHEN ?10 IS NOT NULL THEN 'quarantined'
             WHEN ?9 IS NULL THEN 'pending'
             WHEN EXISTS (SELECT 1 FROM sealpost_messages WHERE queue = ?9) THEN 'waiting'
             WHEN (SELECT ordering FROM sealpost_sources WHERE name = ?1) = 'arrival' THEN 'pending'
             ELSE 'waiting'
         END)
         ON CONFLICT (source, id) DO NOTHING";
    let values =
        (source, id, event_type, version, origin, kind, about, sequence, &new.lane, flaw, received_at, new.fingerprint);
    let is_new = changes_rows(tx, sql, values)?;
    if is_new {
        let Message { content_type, http_status, body, .. } = new.message;
        let body: &dyn ToSql = if new.text.is_some() { &new.text } else { body };
        let sql = "INSERT INTO sealpost_bodies (position, content_type, headers, http_status, body)
                   VALUES (last_insert_rowid(), ?1, ?2, ?3, ?4)";
        execute(tx, sql, (content_type, &new.headers, http_status, body))?;
    } else {
        let sql = "UPDATE sealpost_messages SET duplicates = duplicates + 1 WHERE source = ?1 AND id = ?2";
        execute(tx, sql, (source, id))?;
    }
    sources::count_arrival(tx, new.message, !is_new, false)?;
    let counts = MessageCounts { received: is_new.into(), duplicates: (!is_new).into(), ..MessageCounts::default() };
    message_counts::add(tx, (source, event_type), &counts)?;
    Ok(is_new)
}

/// Whether a message of another type is stored under this one's source and id.
pub(crate) fn has_other_type(connection: &Connection, message: &Message) -> Result<bool> {
    let sql = "SELECT 1 FROM sealpost_messages WHERE source = +?1 AND id = +?2 AND type <> +?3";
    exists(connection, sql, (&message.source, &message.id, &message.event_type))
}

/// The id and fingerprint of each of a peer's messages that has one of these ids.
#[cfg(feature = "link")]
pub(crate) fn fingerprints(connection: &Connection, source: &str, ids: [&str; 3]) -> Result<Vec<(String, Vec<u8>)>> {
    let sql = "SELECT id, coalesce(fingerprint, x'') FROM sealpost_messages WHERE source = +?1 AND id IN (?2, ?3, ?4)";
    all(connection, sql, (source, ids[0], ids[1], ids[2]), |row| row.try_into())
}

#[cfg(feature = "link")]
pub(crate) fn count_quarantined(connection: &Connection) -> Result<u64> {
    one(connection, "SELECT count(*) FROM sealpost_messages WHERE status = 'quarantined'", [], value)
}

/// The sources that may have a message due.
pub(crate) fn busy_sources(connection: &Connection) -> Result<Vec<String>> {
    let sql = "SELECT name FROM sealpost_sources
         WHERE EXISTS (SELECT 1 FROM sealpost_messages WHERE status IN ('pending', 'retrying') AND source = name)";
    all(connection, sql, [], value)
}

/// SQL that matches the `id` of each reply to an event after the first, such as `EVENT~2`. No event's id has a `~`.
pub(super) fn is_later_reply(id: &str, event_id: &str) -> String {
    format!("{id} BETWEEN {event_id} || '~' AND {event_id} || '~~'")
}

pub(crate) struct StoredReply {
    pub(crate) id: String,
    /// Format 2 kept none.
    pub(crate) fingerprint: Option<Vec<u8>>,
    /// Read only where there is no fingerprint.
    pub(crate) body: Option<Vec<u8>>,
}

/// An endpoint's replies to one event.
pub(crate) fn replies(connection: &Connection, endpoint: &str, event_id: &str) -> Result<Vec<StoredReply>> {
    let select = "SELECT id, fingerprint, iif(fingerprint IS NULL, CAST(body AS BLOB), NULL)
         FROM sealpost_messages LEFT JOIN sealpost_bodies USING (position) WHERE source = +?1 AND";
    let sql = format!("{select} id = +?2 UNION ALL {select} {}", is_later_reply("id", "?2"));
    all(connection, &sql, (endpoint, event_id), fields!(StoredReply: id, fingerprint, body))
}

/// Stores an endpoint's reply, whose source is that endpoint. The fingerprint stands for its body once that has gone.
pub(crate) fn add_reply(tx: &Tx<'_>, reply: &Message, fingerprint: &[u8]) -> Result<()> {
    let (name, provider) = (reply.source(), sources::REPLY_PROVIDER);
    if sources::provider(tx, name)?.is_none() {
        sources::save(tx, &SourceRow { name, provider, order: Order::Arrival, retry: None, gap_wait: None })?;
    }
    tx.wake(Topic::Inbox);
    add(tx, &NewMessage { fingerprint: Some(fingerprint), ..NewMessage::new(reply, true) }).map(drop)
}

/// A message that can be handled now.
#[derive(Clone, Copy)]
pub(crate) struct DueMessage {
    pub(crate) position: i64,
    /// Attempts on record.
    pub(crate) attempts: u32,
    /// Attempts that its source allows.
    pub(crate) allowed: u32,
}

/// How an attempt to handle a message ended, with the reason.
pub(crate) enum HandlerOutcome {
    Done,
    Unhandled(String),
    Failed(String),
    Permanent(String),
}

pub(crate) fn last_position(connection: &Connection) -> Result<i64> {
    one(connection, "SELECT coalesce(max(position), 0) FROM sealpost_messages", [], value)
}

/// A source's next message. Retries come first, so that a backlog cannot starve them. A retry that is due later than
/// the source's longest wait is taken too, since the clock must have stepped back.
pub(crate) fn next_due(connection: &Connection, source: &str, now: Millis) -> Result<Option<DueMessage>> {
    let sql = "SELECT position, attempts, json_array_length(retry) + 1 FROM sealpost_sources, sealpost_messages
         WHERE name = +?1 AND position = coalesce(
             (SELECT position FROM sealpost_messages WHERE source = ?1 AND status = 'retrying' AND due_at <= ?2),
             (SELECT position FROM sealpost_messages
              WHERE source = ?1 AND status = 'retrying' AND due_at > ?2 + max(longest_wait, ?3)),
             (SELECT position FROM sealpost_messages WHERE source = +?1 AND status = 'pending'
              ORDER BY received_at, position)
         )";
    first(
        connection,
        sql,
        (source, now, clock::millis(limits::HANDLER_REST)),
        fields!(DueMessage: position, attempts, allowed),
    )
}

/// `None` if its body is gone.
pub(crate) fn load(connection: &Connection, due: DueMessage) -> Result<Option<Message>> {
    let sql = "SELECT source, id, type, version, origin, aggregate_type, aggregate_id, sequence, received_at,
                content_type, headers, http_status, body
         FROM sealpost_messages JOIN sealpost_bodies USING (position) WHERE position = +?1";
    first(connection, sql, [due.position], message)
}

fn message(row: &Row<'_>) -> rusqlite::Result<Message> {
    Ok(Message {
        source: row.get(0)?,
        id: row.get(1)?,
        event_type: row.get(2)?,
        version: row.get(3)?,
        origin: row.get(4)?,
        aggregate: row.get::<_, Option<String>>(5)?.zip(row.get(6)?),
        sequence: row.get(7)?,
        received_at: row.get(8)?,
        content_type: row.get(9)?,
        headers: serde_json::from_slice(row.get_ref(10)?.as_bytes_or_null()?.unwrap_or(b"{}")).unwrap_or_default(),
        http_status: row.get(11)?,
        body: row.get_ref(12)?.as_bytes()?.to_vec(),
        flaw: None,
    })
}

/// Counts an attempt as failed before it runs, so that it counts even if the handler kills the process. Otherwise
/// [`end_attempt`] overwrites this. The wait keeps other workers off the message in the meantime.
pub(crate) fn record_attempt(tx: &Tx<'_>, due: DueMessage) -> Result<DueMessage> {
    let sql = "UPDATE sealpost_messages SET
                   status = 'retrying', attempts = attempts + 1, reason = 'the process ended while its handler ran',
                   due_at = ?2 + ?3
               WHERE position = ?1";
    execute(tx, sql, (due.position, tx.now(), clock::millis(limits::HANDLER_REST)))?;
    Ok(DueMessage { attempts: due.attempts + 1, ..due })
}

/// Whether nobody else has touched it since its attempt was recorded.
pub(crate) fn is_unchanged(connection: &Connection, recorded: DueMessage) -> Result<bool> {
    let sql = "SELECT 1 FROM sealpost_messages WHERE position = ?1 AND status = 'retrying' AND attempts = ?2";
    exists(connection, sql, (recorded.position, recorded.attempts))
}

/// `due` counts the attempt that has ended.
pub(crate) fn end_attempt(tx: &Tx<'_>, due: DueMessage, outcome: &HandlerOutcome) -> Result<()> {
    let (status, reason) = match outcome {
        HandlerOutcome::Done => (MessageState::Done.as_str(), None),
        HandlerOutcome::Unhandled(reason) => (MessageState::Unhandled.as_str(), Some(reason)),
        // Not a state: a trigger turns it into `retrying`, or into `quarantined` after the last wait.
        HandlerOutcome::Failed(reason) => ("failed", Some(reason)),
        HandlerOutcome::Permanent(reason) => (MessageState::Quarantined.as_str(), Some(reason)),
    };
    let sql =
        "UPDATE sealpost_messages SET status = ?2, reason = ?3, attempts = ?4, handled_at = ?5 WHERE position = ?1";
    execute(tx, sql, (due.position, status, reason, due.attempts, tx.now()))
}

pub(crate) fn reason(connection: &Connection, due: DueMessage) -> Result<String> {
    one(connection, "SELECT coalesce(reason, '') FROM sealpost_messages WHERE position = ?1", [due.position], value)
}

/// A message that has been held behind a gap for long enough. Ending a wait early can make a late message stale, so a
/// small step back of the clock does not count.
pub(crate) fn overdue_gap(connection: &Connection, source: &str, now: Millis) -> Result<Option<DueMessage>> {
    let sql = "SELECT position FROM sealpost_messages WHERE source = ?1 AND status = 'held' AND due_at <= ?2
         UNION ALL
         SELECT position FROM sealpost_messages WHERE source = ?1 AND status = 'held'
             AND due_at > ?2 + (SELECT 2 * gap_wait FROM sealpost_sources WHERE name = ?1)";
    Ok(first(connection, sql, (source, now), value)?.map(|position| DueMessage { position, attempts: 0, allowed: 1 }))
}

/// Releases a held message whose aggregate has no history here, as the sender may have begun before we listened.
/// Returns false for an aggregate that has one: there the gap means that messages are lost.
pub(crate) fn start_lane_at(tx: &Tx<'_>, held: DueMessage) -> Result<bool> {
    let sql = "UPDATE sealpost_messages AS m SET status = 'pending'
               WHERE position = ?1 AND NOT EXISTS (SELECT 1 FROM sealpost_lanes WHERE lane = m.lane)
                   AND EXISTS (SELECT 1 FROM sealpost_bodies WHERE position = ?1)";
    changes_rows(tx, sql, [held.position])
}

/// Makes a message pending again, if its state allows and it has its body. Returns its id and source if so.
pub(crate) fn retry(tx: &Tx<'_>, position: i64) -> Result<Option<(String, String)>> {
    let sql = "UPDATE sealpost_messages SET status = 'pending', reason = NULL
         WHERE position = ?1 AND status IN (SELECT value FROM json_each(?2))
           AND EXISTS (SELECT 1 FROM sealpost_bodies WHERE position = ?1) RETURNING id, source";
    first(tx, sql, (position, MessageState::list(MessageState::CAN_RETRY)), |row| row.try_into())
}

/// Lets a message that is done be retried. A stale one's retry does not yield to newer messages, and nor must this one.
pub(crate) fn reopen(tx: &Tx<'_>, position: i64) -> Result<()> {
    let sql = "UPDATE sealpost_messages SET status = 'stale'
         WHERE position = ?1 AND status = 'done' AND EXISTS (SELECT 1 FROM sealpost_bodies WHERE position = ?1)";
    execute(tx, sql, [position])
}

/// Gives up on a message, if its state allows. Returns its id and source if so.
pub(crate) fn skip(tx: &Tx<'_>, position: i64, reason: &str) -> Result<Option<(String, String)>> {
    let sql = "UPDATE sealpost_messages SET status = 'skipped', reason = ?3, handled_at = ?4
         WHERE position = ?1 AND status IN (SELECT value FROM json_each(?2)) RETURNING id, source";
    first(tx, sql, (position, MessageState::list(MessageState::CAN_SKIP), reason, tx.now()), |row| row.try_into())
}

/// The SQL that follows `position` to match those in the JSON array `?1`.
const IS_LISTED: &str = "IN (SELECT value FROM json_each(?1))";

/// Skips those that are unfinished, deletes the bodies, and replaces the reasons, which may quote a body.
pub(crate) fn erase(tx: &Tx<'_>, positions: &[i64], reason: &str) -> Result<()> {
    let listed = json!(positions).to_string();
    let skip = format!(
        "UPDATE sealpost_messages SET status = 'skipped', gap = 0, handled_at = ?2
         WHERE position {IS_LISTED} AND status NOT {IS_FINISHED}"
    );
    tx.execute(&skip, (&listed, tx.now()))?;
    tx.execute(&format!("UPDATE sealpost_messages SET reason = ?2 WHERE position {IS_LISTED}"), (&listed, reason))?;
    tx.wake(Topic::Inbox);
    delete_bodies(tx, positions)
}

pub(crate) fn delete_bodies(tx: &Tx<'_>, positions: &[i64]) -> Result<()> {
    tx.execute(&format!("DELETE FROM sealpost_bodies WHERE position {IS_LISTED}"), [json!(positions).to_string()])?;
    Ok(())
}

/// Deletes those that are finished. New messages may then get the same positions.
pub(crate) fn delete(tx: &Tx<'_>, positions: &[i64]) -> Result<()> {
    let sql = format!("DELETE FROM sealpost_messages NOT INDEXED WHERE position {IS_LISTED} AND status {IS_FINISHED}");
    tx.execute(&sql, [json!(positions).to_string()])?;
    Ok(())
}
