//! The inbox's sources: the settings that the triggers and SQL consumers need, and counters.

use std::time::Duration;

use rusqlite::Connection;
use serde::Deserialize;

use super::execute;
use super::select::{all, first, value};
use crate::{Message, Result, Tx, clock, limits};

/// The provider of a source that holds an endpoint's replies, and has that endpoint's name.
pub(crate) const REPLY_PROVIDER: &str = "reply";
/// The same, for a local endpoint.
pub(crate) const LOCAL_PROVIDER: &str = "local";
/// The same, for a peer.
#[cfg(feature = "link")]
pub(crate) const PEER_PROVIDER: &str = "peer";

/// How the messages of one aggregate are put in order.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Order {
    /// As they arrived. One that is retrying or quarantined holds those behind it.
    #[default]
    Arrival,
    /// As they arrived, but one that is older than the last one done is marked stale. Quarantine holds nothing.
    Latest,
    /// By sequence. A message behind a gap is held, and then quarantined until the gap is filled.
    Strict,
}

pub(crate) struct SourceRow<'a> {
    pub(crate) name: &'a str,
    pub(crate) provider: &'a str,
    pub(crate) order: Order,
    pub(crate) retry: Option<Vec<Duration>>,
    pub(crate) gap_wait: Option<Duration>,
}

/// Adds a source, or changes its settings. It keeps its counters and messages.
pub(crate) fn save(tx: &Tx<'_>, source: &SourceRow<'_>) -> Result<()> {
    let retry = source.retry.as_deref().unwrap_or(&limits::HANDLER_RETRY);
    let retry: Vec<_> = retry.iter().copied().map(clock::millis).collect();
    let (longest_wait, retry) = (retry.iter().max().unwrap_or(&0), serde_json::json!(retry).to_string());
    let gap_wait = clock::millis(source.gap_wait.unwrap_or(limits::GAP_WAIT));
    let ordering = match source.order {
        Order::Arrival => "arrival",
        Order::Latest => "latest",
        Order::Strict => "strict",
    };
    let sql = "INSERT INTO sealpost_sources (name, provider, ordering, retry, longest_wait, gap_wait)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6)
         ON CONFLICT (name) DO UPDATE SET (provider, ordering, retry, longest_wait, gap_wait) = (?2, ?3, ?4, ?5, ?6)";
    execute(tx, sql, (source.name, source.provider, ordering, retry, longest_wait, gap_wait))
}

/// Notes that a message came, and whether it was a duplicate or of a type that its source leaves out.
pub(crate) fn count_arrival(tx: &Tx<'_>, message: &Message, is_duplicate: bool, is_filtered: bool) -> Result<()> {
    let sql = "UPDATE sealpost_sources SET received_at = ?2, duplicates = duplicates + ?3, filtered = filtered + ?4
               WHERE name = ?1";
    execute(tx, sql, (&message.source, message.received_at, is_duplicate, is_filtered))
}

/// `None` if there is no such source.
pub(crate) fn provider(connection: &Connection, name: &str) -> Result<Option<String>> {
    first(connection, "SELECT provider FROM sealpost_sources WHERE name = ?1", [name], value)
}

pub(crate) fn names(connection: &Connection) -> Result<Vec<String>> {
    all(connection, "SELECT name FROM sealpost_sources ORDER BY name", [], value)
}

/// The stream that it reads, and the sequence up to which all of that is stored.
#[cfg(feature = "nats")]
pub(crate) fn stream_position(connection: &Connection, name: &str) -> Result<Option<(String, u64)>> {
    let sql = "SELECT stream, stream_sequence FROM sealpost_sources WHERE name = ?1 AND stream IS NOT NULL";
    first(connection, sql, [name], |row| row.try_into())
}

#[cfg(feature = "nats")]
pub(crate) fn raise_stream_position(tx: &Tx<'_>, name: &str, stream: &str, sequence: u64) -> Result<()> {
    let sql = "UPDATE sealpost_sources SET stream = ?2, stream_sequence = ?3
         WHERE name = ?1 AND (stream IS NOT ?2 OR stream_sequence < ?3)";
    execute(tx, sql, (name, stream, sequence))
}
