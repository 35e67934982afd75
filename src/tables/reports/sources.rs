//! The inbox's figures.

use rusqlite::Connection;
use serde::Serialize;

use super::health::Health;
use super::status::age_seconds;
use crate::Result;
use crate::clock::Millis;
use crate::tables::messages::MessageState::{Done, Skipped, Stale, Unhandled};
use crate::tables::select::{self, Read, fields};
use crate::time::Time;

/// Figures for the whole inbox, or for one source.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct InboxFigures {
    /// Messages not yet handled: ready, retrying, or waiting for their turn.
    pub pending: u64,
    /// How long ago the oldest of those came. Zero if there is none.
    pub oldest_pending_seconds: f64,
    /// Set aside until a person acts.
    pub quarantined: u64,
    /// Handled messages that the file still has.
    pub done: u64,
    /// Those whose type has no handler.
    pub unhandled: u64,
    /// Those that came after a newer one.
    pub stale: u64,
    /// Those that a person gave up on.
    pub skipped: u64,
    /// Copies that were dropped, since the file was made.
    pub duplicates: u64,
    /// Messages since then that were not kept, as their source does not take the type.
    pub filtered: u64,
    /// When the last verified request came.
    pub last_received_at: Option<Time>,
}

/// One source.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SourceStatus {
    /// Its name.
    pub name: String,
    /// Such as `stripe`, or `reply` for an endpoint whose answers are kept.
    pub provider: String,
    /// How it is doing.
    pub state: Health,
    /// Its figures.
    #[serde(flatten)]
    pub figures: InboxFigures,
}

impl InboxFigures {
    pub(crate) fn add(mut self, other: &Self) -> Self {
        self.pending += other.pending;
        self.oldest_pending_seconds = self.oldest_pending_seconds.max(other.oldest_pending_seconds);
        self.quarantined += other.quarantined;
        self.done += other.done;
        self.unhandled += other.unhandled;
        self.stale += other.stale;
        self.skipped += other.skipped;
        self.duplicates += other.duplicates;
        self.filtered += other.filtered;
        self.last_received_at = self.last_received_at.max(other.last_received_at);
        self
    }
}

/// Leaves the finished messages uncounted, which keeps it cheap enough to repeat.
pub(crate) fn open(connection: &Connection, now: Millis) -> Result<Vec<SourceStatus>> {
    let pending = "FROM sealpost_messages WHERE status IN ('pending', 'retrying', 'waiting', 'held') AND source = name";
    let mut query = connection.prepare_cached(&format!(
        "SELECT duplicates, filtered, received_at, (SELECT count(*) {pending}),
                (SELECT count(*) FROM sealpost_messages WHERE status = 'quarantined' AND source = name),
                (SELECT min(received_at) {pending}), name, provider
         FROM sealpost_sources ORDER BY name"
    ))?;
    const READ: Read<InboxFigures> = fields!(InboxFigures: duplicates, filtered, last_received_at, pending, quarantined;
        oldest_pending_seconds, done, unhandled, stale, skipped);
    let sources = query.query_and_then([], |row| {
        let figures = InboxFigures { oldest_pending_seconds: age_seconds(row.get(5)?, now), ..READ(row)? };
        Ok(SourceStatus { name: row.get(6)?, provider: row.get(7)?, state: Health::Ok, figures })
    });
    sources?.collect()
}

pub(crate) fn count_finished(connection: &Connection, source: &mut SourceStatus) -> Result<()> {
    let sql = "SELECT count(*) FROM sealpost_messages WHERE status = +?1 AND source = +?2";
    let InboxFigures { done, unhandled, stale, skipped, .. } = &mut source.figures;
    for (state, count) in [(Done, done), (Unhandled, unhandled), (Stale, stale), (Skipped, skipped)] {
        *count = select::one(connection, sql, (state.as_str(), &source.name), select::value)?;
    }
    Ok(())
}
