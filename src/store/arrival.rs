//! Puts messages into the inbox's tables: webhooks for the inbox, replies for the relay.

use std::time::Duration;

use http::Response;
use http::header::CONTENT_TYPE;
use rusqlite::types::{ToSqlOutput, ValueRef};

use super::{Topic, Tx};
use crate::probe::planted_bug;
use crate::signing::{Message, Order};
use crate::{Result, clock, limits};

/// What the file knows of a source.
pub(crate) struct SourceRow<'a> {
    pub(crate) name: &'a str,
    pub(crate) provider: &'a str,
    pub(crate) order: Order,
    pub(crate) retry: Option<Vec<Duration>>,
    pub(crate) gap_wait: Option<Duration>,
}

impl SourceRow<'_> {
    /// An existing source keeps its counters and messages.
    pub(crate) fn save(&self, tx: &Tx<'_>) -> Result<()> {
        let retry = self.retry.as_deref().unwrap_or(&limits::HANDLER_RETRY);
        let retry: Vec<_> = retry.iter().copied().map(clock::millis).collect();
        let ordering = match self.order {
            Order::Arrival => "arrival",
            Order::Latest => "latest",
            Order::Strict => "strict",
        };
        tx.prepare_cached(
            "INSERT INTO sealpost_sources (name, provider, ordering, retry, longest_wait, gap_wait)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT (name) DO UPDATE SET (provider, ordering, retry, longest_wait, gap_wait) = (?2, ?3, ?4, ?5, ?6)",
        )?
        .execute((
            self.name,
            self.provider,
            ordering,
            serde_json::json!(retry).to_string(),
            retry.iter().max().unwrap_or(&0),
            clock::millis(self.gap_wait.unwrap_or(limits::GAP_WAIT)),
        ))?;
        Ok(())
    }
}

/// An endpoint's answer to an event.
pub(crate) struct Reply<'a> {
    pub(crate) endpoint: &'a str,
    pub(crate) event_id: &'a str,
    pub(crate) event_type: &'a str,
    pub(crate) version: u32,
    pub(crate) aggregate: Option<(&'a str, &'a str)>,
    pub(crate) response: &'a Response<Vec<u8>>,
    pub(crate) cut_short: bool,
}

/// Stores a reply as a message whose source is the endpoint. An event's first reply is the one that counts.
pub(crate) fn keep_reply(tx: &Tx<'_>, reply: &Reply<'_>) -> Result<()> {
    if !tx.prepare_cached("SELECT 1 FROM sealpost_sources WHERE name = ?1")?.exists([reply.endpoint])? {
        SourceRow { name: reply.endpoint, provider: "reply", order: Order::Arrival, retry: None, gap_wait: None }
            .save(tx)?;
    }
    let (response, body) = (reply.response, reply.response.body());
    let message = Message {
        source: reply.endpoint.to_owned(),
        id: reply.event_id.to_owned(),
        event_type: reply.event_type.to_owned(),
        version: reply.version,
        aggregate: reply.aggregate.map(|(kind, id)| (kind.to_owned(), id.to_owned())),
        http_status: Some(response.status().as_u16()),
        content_type: response.headers().get(CONTENT_TYPE).and_then(|name| name.to_str().ok()).map(str::to_owned),
        body: body.clone(),
        received_at: tx.now(),
        flaw: reply.cut_short.then(|| format!("the reply was cut short after {} bytes", body.len())),
        ..Message::default()
    };
    tx.wake(Topic::Inbox);
    Arrival::new(&message, true).keep(tx).map(drop)
}

/// A message with all that can be worked out before the write lock is taken.
pub(crate) struct Arrival<'a> {
    message: &'a Message,
    lane: Option<String>,
    headers: Option<String>,
    body: ValueRef<'a>,
}

impl<'a> Arrival<'a> {
    /// `ordered` says whether it takes a place in its aggregate's order. A flawed message never does.
    pub(crate) fn new(message: &'a Message, ordered: bool) -> Self {
        let Message { source, origin, headers, body, .. } = message;
        // No part has a control character, so the line breaks keep them apart.
        let lane = |(kind, id)| format!("{source}\n{}\n{kind}\n{id}", origin.as_deref().unwrap_or_default());
        let is_text = str::from_utf8(body).is_ok() && !body.contains(&0);
        Self {
            message,
            lane: message.aggregate().filter(|_| ordered && message.flaw.is_none()).map(lane),
            headers: (!headers.is_empty()).then(|| serde_json::json!(headers).to_string()),
            body: if is_text { ValueRef::Text(body) } else { ValueRef::Blob(body) },
        }
    }

    /// Stores it and returns true, or counts it as a duplicate.
    pub(crate) fn keep(&self, tx: &Tx<'_>) -> Result<bool> {
        let message = self.message;
        planted_bug!(NoDedup => tx.execute("DELETE FROM sealpost_messages WHERE id = ?1", [&message.id])?);
        let is_new = self.insert(tx)?;
        if is_new {
            tx.prepare_cached(
                "INSERT INTO sealpost_bodies (position, content_type, headers, http_status, body)
                 VALUES (last_insert_rowid(), ?1, ?2, ?3, ?4)",
            )?
            .execute((
                &message.content_type,
                &self.headers,
                message.http_status,
                ToSqlOutput::Borrowed(self.body),
            ))?;
        } else {
            tx.prepare_cached(
                "UPDATE sealpost_messages SET duplicates = duplicates + 1 WHERE source = ?1 AND id = ?2",
            )?
            .execute((&message.source, &message.id))?;
        }
        tx.prepare_cached(
            "UPDATE sealpost_sources SET received_at = ?2, duplicates = duplicates + ?3 WHERE name = ?1",
        )?
        .execute((&message.source, message.received_at, !is_new))?;
        Ok(is_new)
    }

    /// The first of an empty lane in arrival order is spared the triggers' round trip through `waiting`.
    fn insert(&self, tx: &Tx<'_>) -> Result<bool> {
        let message = self.message;
        let (aggregate_type, aggregate_id) = message.aggregate().unzip();
        let mut insert = tx.prepare_cached(
            "INSERT INTO sealpost_messages (
                 source, id, type, version, origin, aggregate_type, aggregate_id, sequence, lane, reason, received_at,
                 status
             ) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, CASE
                 WHEN ?10 IS NOT NULL THEN 'quarantined'
                 WHEN ?9 IS NULL THEN 'pending'
                 WHEN EXISTS (SELECT 1 FROM sealpost_messages WHERE queue = ?9) THEN 'waiting'
                 WHEN (SELECT ordering FROM sealpost_sources WHERE name = ?1) = 'arrival' THEN 'pending'
                 ELSE 'waiting'
             END)
             ON CONFLICT (source, id) DO NOTHING",
        )?;
        let added = insert.execute((
            &message.source,
            &message.id,
            &message.event_type,
            message.version,
            &message.origin,
            aggregate_type,
            aggregate_id,
            message.sequence,
            &self.lane,
            &message.flaw,
            message.received_at,
        ))?;
        Ok(added == 1)
    }
}
