//! What waits in the outbox. With nothing waiting, finding that out takes a few look-ups, however large the file.

use std::collections::BTreeMap;

use rusqlite::{Connection, Row};
use serde::Serialize;

use crate::clock::{self, Millis};
use crate::ops::report::Reporter;
use crate::ops::report::site;
use crate::relay::render::label;
use crate::{Result, limits};

/// Events that have not arrived. One counts once until it is routed, then once for each endpoint it has yet to reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Backlog {
    /// On their way: unrouted, queued, delayed, retrying or held behind another.
    pub pending: u64,
    /// Those of the pending whose delay is not over.
    pub delayed: u64,
    /// Still to be sent by replays. They are not among the pending.
    pub replaying: u64,
    /// Set aside until a person acts.
    pub quarantined: u64,
    /// How long the oldest pending one has been due. Zero if none is.
    pub oldest_pending_seconds: f64,
}

impl Backlog {
    /// The pending ones that are due.
    pub fn due(&self) -> u64 {
        self.pending - self.delayed
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.pending += other.pending;
        self.delayed += other.delayed;
        self.replaying += other.replaying;
        self.quarantined += other.quarantined;
        self.oldest_pending_seconds = self.oldest_pending_seconds.max(other.oldest_pending_seconds);
    }
}

/// What waits of one kind of event.
pub(crate) struct Pile {
    /// `None` before routing.
    pub(crate) flow: Option<i64>,
    pub(crate) endpoints: Vec<String>,
    pub(crate) event_type: String,
    pub(crate) aggregate_type: String,
    pub(crate) backlog: Backlog,
}

pub(crate) struct Survey {
    pub(crate) piles: Vec<Pile>,
    pub(crate) total: Backlog,
}

impl Survey {
    pub(crate) fn take(reporter: &Reporter<'_>) -> Result<Self> {
        let mut piles = unrouted(reporter)?;
        let read: u64 = piles.iter().map(|pile| pile.backlog.pending).sum();
        piles.extend(routed(reporter)?);
        let mut total = Backlog { pending: reporter.log.unrouted().saturating_sub(read), ..Backlog::default() };
        piles.iter().for_each(|pile| total.add(&pile.backlog));
        Ok(Self { piles, total })
    }

    pub(crate) fn by_endpoint(&self) -> BTreeMap<&str, Backlog> {
        let mut backlogs = BTreeMap::<_, Backlog>::new();
        for pile in &self.piles {
            pile.endpoints.iter().for_each(|name| backlogs.entry(name.as_str()).or_default().add(&pile.backlog));
        }
        backlogs
    }
}

pub(super) fn age_seconds(since: Option<Millis>, now: Millis) -> f64 {
    since.map_or(0.0, |since| clock::duration(now.saturating_sub(since)).as_millis() as f64 / 1000.0)
}

fn unrouted(reporter: &Reporter<'_>) -> Result<Vec<Pile>> {
    let mut query = reporter.connection.prepare_cached(
        "SELECT type, aggregate_type, target, count(*), sum(delay IS NOT NULL AND created_at + delay > ?3),
                min(created_at + coalesce(delay, 0))
         FROM sealpost_events WHERE position > ?1 AND position <= ?1 + ?2 GROUP BY 1, 2, 3",
    )?;
    let pile = |row: &Row<'_>| {
        let event_type = label(row, 0)?.unwrap_or_default();
        Ok(Pile {
            flow: None,
            endpoints: site::takers(&reporter.sites, &event_type, label(row, 2)?.as_deref()),
            event_type,
            aggregate_type: label(row, 1)?.unwrap_or_default(),
            backlog: Backlog {
                pending: row.get(3)?,
                delayed: row.get(4)?,
                oldest_pending_seconds: age_seconds(row.get(5)?, reporter.now),
                ..Backlog::default()
            },
        })
    };
    Ok(query.query_map((reporter.log.routed, limits::UNROUTED_READ, reporter.now), pile)?.collect::<Result<_, _>>()?)
}

/// Skips through the index of open deliveries from one flow to the next.
fn routed(reporter: &Reporter<'_>) -> Result<Vec<Pile>> {
    let connection = reporter.connection;
    let mut replays = connection.prepare_cached(
        "SELECT 1 FROM sealpost_deliveries INDEXED BY sealpost_deliveries_replayed
         WHERE replay > 0 AND replay IN (SELECT number FROM sealpost_replays) AND state = 'pending'",
    )?;
    let is_replaying = replays.exists([])?;
    let mut next_flow = connection.prepare_cached(
        "SELECT f.number, name, type, aggregate_type
         FROM sealpost_flows AS f JOIN sealpost_endpoints AS p ON p.number = f.endpoint
         WHERE f.number = (
             SELECT min(flow) FROM sealpost_deliveries INDEXED BY sealpost_deliveries_open
             WHERE flow > ?1 AND state IN ('pending', 'quarantined')
         )",
    )?;
    let (mut piles, mut flow) = (Vec::new(), 0);
    while let Some(row) = next_flow.query([flow])?.next()? {
        flow = row.get(0)?;
        piles.push(Pile {
            flow: Some(flow),
            endpoints: vec![row.get(1)?],
            event_type: row.get(2)?,
            aggregate_type: row.get(3)?,
            backlog: of_flow(connection, flow, is_replaying, reporter.now)?,
        });
    }
    Ok(piles)
}

/// A bare count of a range is several times quicker than one that looks at each row, so replays are counted apart.
/// A `since` in the future is no delay by itself: the clock may be behind.
fn of_flow(connection: &Connection, flow: i64, is_replaying: bool, now: Millis) -> Result<Backlog> {
    const OPEN: &str = "FROM sealpost_deliveries INDEXED BY sealpost_deliveries_open
         WHERE flow = ?1 AND state IN ('pending', 'quarantined') AND state";
    let mut query = connection.prepare_cached(&format!(
        "SELECT (SELECT count(*) {OPEN} = 'pending' AND since <= ?2) + ahead,
                delayed,
                CASE WHEN ?3 THEN (SELECT count(*) {OPEN} = 'pending' AND replay > 0) ELSE 0 END,
                (SELECT count(*) {OPEN} = 'quarantined'),
                (SELECT min(since) {OPEN} = 'pending' AND replay = 0)
         FROM (SELECT count(*) AS ahead, coalesce(sum(is_delayed), 0) AS delayed {OPEN} = 'pending' AND since > ?2)"
    ))?;
    let (open, delayed, replaying, quarantined, oldest): (u64, _, u64, _, _) =
        query.query_row((flow, now, is_replaying), |row| row.try_into())?;
    let oldest_pending_seconds = age_seconds(oldest, now);
    Ok(Backlog { pending: open - replaying, delayed, replaying, quarantined, oldest_pending_seconds })
}
