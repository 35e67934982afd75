//! The report on one received message.

use rusqlite::OptionalExtension;
use serde::Serialize;

use super::{Aggregate, Body, Reporter, Reveal, site};
use crate::Result;
use crate::ops::Time;
use crate::ops::words::{count, operand, shell_word, span};
use crate::relay::render::label;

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
}

impl MessageReport {
    /// Every status that a message can have.
    pub const STATUSES: &[&str] =
        &["pending", "retrying", "waiting", "held", "quarantined", "done", "stale", "unhandled", "skipped"];

    fn advice(&self, now: i64) -> (String, Option<String>) {
        let why = self.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let ago = span(self.handled_at.unwrap_or(self.received_at).0, now);
        let due_at = self.due_at.unwrap_or(self.received_at).0;
        let retry = format!("sealpost inbox retry --source {} {}", shell_word(&self.source), operand(&self.id));
        let retry = Some(retry).filter(|_| !self.body_is_gone);
        match self.status.as_str() {
            "done" => (format!("handled {ago} ago"), None),
            "pending" | "retrying" if site::is_long_past(due_at, now) => {
                let wait = span(due_at, now);
                (format!("due for {wait}: the program that handles its source is not running, or is behind"), None)
            }
            "pending" => ("ready for its handler or a SQL consumer".to_owned(), None),
            "retrying" => {
                let times = count(self.attempts.into(), "time");
                (format!("failed {times}, last {ago} ago{why}; next try in {}", span(now, due_at)), retry)
            }
            "held" => {
                (format!("held for a gap in its aggregate's order{why}; waits {} more", span(now, due_at)), retry)
            }
            "waiting" => ("waiting for its turn".to_owned(), None),
            "quarantined" | "unhandled" => (format!("{} {ago} ago{why}", self.status), retry),
            status => (format!("{status}{why}"), None),
        }
    }
}

impl Reporter<'_> {
    pub(crate) fn messages(&self, positions: impl IntoIterator<Item = i64>) -> Result<Vec<MessageReport>> {
        positions.into_iter().map(|position| self.message(position)).collect()
    }

    fn message(&self, position: i64) -> Result<MessageReport> {
        let mut message = self.bare_message(position)?;
        (message.summary, message.next) = message.advice(self.now);
        if let Some(earlier) = self.message_holder(position)? {
            let (summary, next) = earlier.advice(self.now);
            message.summary = format!("waiting for {} {}, {summary}", earlier.event_type, earlier.id);
            (message.next, message.held_by) = (next, Some(earlier.id));
        }
        Ok(message)
    }

    /// The message that has the lane's turn. A quarantined one holds the lane only if none of the others is there.
    fn message_holder(&self, position: i64) -> Result<Option<MessageReport>> {
        let mut query = self.connection.prepare_cached(
            "SELECT other.position
             FROM sealpost_messages AS me JOIN sealpost_messages AS other INDEXED BY sealpost_messages_queued
                 ON other.queue = me.queue AND other.status IN ('pending', 'retrying', 'held', 'quarantined')
             WHERE me.position = ?1 AND me.status = 'waiting' ORDER BY other.status = 'quarantined' LIMIT 1",
        )?;
        let holder = query.query_row([position], |row| row.get(0)).optional()?;
        holder.map(|position| self.bare_message(position)).transpose()
    }

    fn bare_message(&self, position: i64) -> Result<MessageReport> {
        let mut query = self.connection.prepare_cached(
            "SELECT source, id, type, aggregate_type, aggregate_id, sequence, status,
                    iif(?2 OR attempts = 0, reason, NULL), attempts, duplicates, received_at,
                    iif(status IN ('retrying', 'held'), due_at, NULL), handled_at, b.position IS NULL,
                    CASE WHEN ?3 THEN body END
             FROM sealpost_messages AS m LEFT JOIN sealpost_bodies AS b USING (position) WHERE m.position = ?1",
        )?;
        Ok(query.query_row((position, self.reveal >= Reveal::Answers, self.reveal == Reveal::Payloads), |row| {
            Ok(MessageReport {
                source: row.get(0)?,
                id: row.get(1)?,
                event_type: row.get(2)?,
                aggregate: Aggregate::at(row, 3)?,
                sequence: row.get(5)?,
                status: row.get(6)?,
                summary: String::new(),
                next: None,
                held_by: None,
                reason: label(row, 7)?,
                attempts: row.get(8)?,
                duplicates: row.get(9)?,
                received_at: row.get(10)?,
                due_at: row.get(11)?,
                handled_at: row.get(12)?,
                body_is_gone: row.get(13)?,
                body: row.get(14)?,
            })
        })?)
    }
}
