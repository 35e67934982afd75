//! The worker's queries. What follows from each change of status is in `schema/1/order.sql`.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, Row};

use crate::clock::{self, Millis};
use crate::{Message, Result, Tx, limits};

/// A message whose turn it is.
#[derive(Clone, Copy)]
pub(super) struct Due {
    pub(super) position: i64,
    /// Attempts on record.
    pub(super) attempts: u32,
    /// Attempts that its source allows.
    pub(super) allowed: u32,
}

/// How an attempt ended, with the reason.
pub(super) enum Ending {
    Done,
    Unhandled(String),
    Failed(String),
    Permanent(String),
}

pub(crate) fn last_position(connection: &Connection) -> Result<i64> {
    Ok(connection.query_row("SELECT coalesce(max(position), 0) FROM sealpost_messages", [], |row| row.get(0))?)
}

/// Retries come first, so that a backlog cannot starve them. One further off than any wait shows that the clock
/// stepped back.
pub(super) fn next(connection: &Connection, source: &str, now: Millis) -> Result<Option<Due>> {
    let mut query = connection.prepare_cached(
        "SELECT position, attempts, json_array_length(retry) + 1 FROM sealpost_sources, sealpost_messages
         WHERE name = +?1 AND position = coalesce(
             (SELECT position FROM sealpost_messages WHERE source = ?1 AND status = 'retrying' AND due_at <= ?2),
             (SELECT position FROM sealpost_messages
              WHERE source = ?1 AND status = 'retrying' AND due_at > ?2 + max(longest_wait, ?3)),
             (SELECT position FROM sealpost_messages WHERE source = +?1 AND status = 'pending'
              ORDER BY received_at, position)
         )",
    )?;
    let due = |row: &Row<'_>| Ok(Due { position: row.get(0)?, attempts: row.get(1)?, allowed: row.get(2)? });
    Ok(query.query_row((source, now, clock::millis(limits::HANDLER_REST)), due).optional()?)
}

/// `None` if its body is gone.
pub(super) fn load(connection: &Connection, due: Due) -> Result<Option<Message>> {
    let mut query = connection.prepare_cached(
        "SELECT source, id, type, version, origin, aggregate_type, aggregate_id, sequence, received_at,
                content_type, headers, http_status, body
         FROM sealpost_messages JOIN sealpost_bodies USING (position) WHERE position = +?1",
    )?;
    Ok(query.query_row([due.position], message).optional()?)
}

fn message(row: &Row<'_>) -> rusqlite::Result<Message> {
    let headers = match row.get_ref(10)? {
        ValueRef::Null => b"{}",
        headers => headers.as_bytes()?,
    };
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
        headers: serde_json::from_slice(headers).unwrap_or_default(),
        http_status: row.get(11)?,
        body: row.get_ref(12)?.as_bytes()?.to_vec(),
        flaw: None,
    })
}

/// Writes down the attempt as one that killed the process. If it does not, its ending replaces this. The wait
/// keeps another worker from taking it for dead in the meantime.
pub(super) fn record_attempt(tx: &Tx<'_>, due: Due) -> Result<Due> {
    tx.prepare_cached(
        "UPDATE sealpost_messages SET
             status = 'retrying', attempts = attempts + 1, reason = 'the process ended while its handler ran',
             due_at = ?2 + ?3
         WHERE position = ?1",
    )?
    .execute((due.position, tx.now(), clock::millis(limits::HANDLER_REST)))?;
    Ok(Due { attempts: due.attempts + 1, ..due })
}

/// Whether nobody else has touched it since its attempt was recorded.
pub(super) fn is_ours(connection: &Connection, recorded: Due) -> Result<bool> {
    let mut query = connection.prepare_cached(
        "SELECT 1 FROM sealpost_messages WHERE position = ?1 AND status = 'retrying' AND attempts = ?2",
    )?;
    Ok(query.exists((recorded.position, recorded.attempts))?)
}

/// `due` counts the attempt that has ended.
pub(super) fn end(tx: &Tx<'_>, due: Due, ending: &Ending) -> Result<()> {
    let (status, reason) = match ending {
        Ending::Done => ("done", None),
        Ending::Unhandled(reason) => ("unhandled", Some(reason)),
        Ending::Failed(reason) => ("failed", Some(reason)),
        Ending::Permanent(reason) => ("quarantined", Some(reason)),
    };
    tx.prepare_cached(
        "UPDATE sealpost_messages SET status = ?2, reason = ?3, attempts = ?4, handled_at = ?5 WHERE position = ?1",
    )?
    .execute((due.position, status, reason, due.attempts, tx.now()))?;
    Ok(())
}

pub(super) fn reason(connection: &Connection, due: Due) -> Result<String> {
    let query = "SELECT coalesce(reason, '') FROM sealpost_messages WHERE position = ?1";
    Ok(connection.query_row(query, [due.position], |row| row.get(0))?)
}

/// A message that has been held behind a gap for long enough. Ending a wait early can make a late message stale, so a
/// small step back of the clock does not count.
pub(super) fn overdue_gap(connection: &Connection, source: &str, now: Millis) -> Result<Option<Due>> {
    let mut query = connection.prepare_cached(
        "SELECT position FROM sealpost_messages WHERE source = ?1 AND status = 'held' AND due_at <= ?2
         UNION ALL
         SELECT position FROM sealpost_messages WHERE source = ?1 AND status = 'held'
             AND due_at > ?2 + (SELECT 2 * gap_wait FROM sealpost_sources WHERE name = ?1)",
    )?;
    Ok(query.query_row((source, now), |row| Ok(Due { position: row.get(0)?, attempts: 0, allowed: 1 })).optional()?)
}

/// An aggregate that is new to us starts at this message. Returns false for any other, whose gap is a loss.
pub(super) fn start_lane_at(tx: &Tx<'_>, held: Due) -> Result<bool> {
    let mut update = tx.prepare_cached(
        "UPDATE sealpost_messages AS m SET status = 'pending'
         WHERE position = ?1 AND NOT EXISTS (SELECT 1 FROM sealpost_lanes WHERE lane = m.lane)
             AND EXISTS (SELECT 1 FROM sealpost_bodies WHERE position = ?1)",
    )?;
    Ok(update.execute([held.position])? == 1)
}
