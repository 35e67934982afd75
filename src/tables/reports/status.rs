//! What waits and what is stuck. With nothing waiting, each of these is a few look-ups, however large the file.

use rusqlite::{Connection, Row};
use serde::Serialize;

use crate::clock::{self, Millis};
use crate::tables::deliveries::{AT_ONCE, DeliveryKey, is_open};
use crate::tables::lossy_text;
use crate::tables::select::{self, Read, fields};
use crate::time::Time;
use crate::{Result, limits};

/// The open deliveries of the flow `?1`.
const OPEN: &str =
    concat!("FROM sealpost_deliveries INDEXED BY sealpost_deliveries_open WHERE flow = +?1 AND state ", is_open!());

pub(crate) struct EndpointRow {
    pub(crate) number: i64,
    pub(crate) name: String,
    pub(crate) paused_at: Option<Millis>,
    pub(crate) pause_reason: Option<String>,
    pub(crate) away_since: Option<Millis>,
    pub(crate) last_error: Option<String>,
    pub(crate) accepted_at: Option<Millis>,
    pub(crate) not_before: Millis,
    pub(crate) lease_at: Millis,
}

/// Events that have not arrived. One counts once until it is routed, then once for each endpoint it has yet to reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Backlog {
    /// On their way: unrouted, queued, delayed, retrying or held behind another.
    pub pending: u64,
    /// Those of the pending whose delay is not over.
    pub delayed: u64,
    /// When the first of those comes due.
    pub next_due_at: Option<Time>,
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
        self.next_due_at = self.next_due_at.into_iter().chain(other.next_due_at).min();
        self.replaying += other.replaying;
        self.quarantined += other.quarantined;
        self.oldest_pending_seconds = self.oldest_pending_seconds.max(other.oldest_pending_seconds);
    }
}

/// What waits of one kind of event. Before routing, `endpoints` has only its target, if it has one.
pub(crate) struct KindBacklog {
    /// `None` before routing.
    pub(crate) flow: Option<i64>,
    pub(crate) endpoints: Vec<String>,
    pub(crate) event_type: String,
    pub(crate) aggregate_type: String,
    pub(crate) backlog: Backlog,
}

/// Removed ones too.
pub(crate) fn endpoints(connection: &Connection) -> Result<Vec<EndpointRow>> {
    let sql = "SELECT number, name, paused_at, pause_reason, away_since, last_error, accepted_at, not_before, lease_at
               FROM sealpost_endpoints";
    let read: Read<_> = fields!(EndpointRow: number, name, paused_at, pause_reason, away_since, last_error, accepted_at,
        not_before, lease_at);
    select::all(connection, sql, [], read)
}

/// When the file's first origin was made. Unlike the earliest of all origins, a restore cannot change it.
pub(crate) fn installed_at(connection: &Connection) -> Result<Millis> {
    select::one(connection, "SELECT created_at FROM sealpost_origin_ids ORDER BY number LIMIT 1", [], select::value)
}

/// The later of the last routing and the commit of the first unrouted event. `None` if all is routed.
pub(crate) fn unrouted_since(connection: &Connection, routed: i64) -> Result<Option<Millis>> {
    let sql = "SELECT max((SELECT created_at FROM sealpost_events WHERE position > ?1 ORDER BY position LIMIT 1),
                          coalesce((SELECT routed_at FROM sealpost_routed ORDER BY position DESC LIMIT 1), 0))";
    select::one(connection, sql, [routed], select::value)
}

/// The first of the events after the position `routed`, by kind.
pub(crate) fn unrouted(connection: &Connection, routed: i64, now: Millis) -> Result<Vec<KindBacklog>> {
    let sql = "SELECT type, aggregate_type, target, count(*), sum(delay IS NOT NULL AND created_at + delay > ?3), 0, 0,
                      min(created_at + coalesce(delay, 0)), min(iif(created_at + delay > ?3, created_at + delay, NULL))
               FROM sealpost_events WHERE position > ?1 AND position <= ?1 + ?2 GROUP BY 1, 2, 3";
    let read = |row: &Row<'_>| Ok(KindBacklog { backlog: backlog(row, 3, now)?, ..kind(row, None)? });
    connection.prepare_cached(sql)?.query_and_then((routed, limits::UNROUTED_READ, now), read)?.collect()
}

/// From the first three columns: the type, the aggregate type and the endpoint.
fn kind(row: &Row<'_>, flow: Option<i64>) -> rusqlite::Result<KindBacklog> {
    let (event_type, about) = (lossy_text(row, 0)?.unwrap_or_default(), lossy_text(row, 1)?.unwrap_or_default());
    let endpoints = Vec::from_iter(lossy_text(row, 2)?);
    Ok(KindBacklog { flow, endpoints, event_type, aggregate_type: about, backlog: Backlog::default() })
}

/// From the six columns that start at `at`.
fn backlog(row: &Row<'_>, at: usize, now: Millis) -> rusqlite::Result<Backlog> {
    let (open, delayed, replaying): (u64, u64, u64) = (row.get(at)?, row.get(at + 1)?, row.get(at + 2)?);
    let (quarantined, oldest_pending_seconds) = (row.get(at + 3)?, age_seconds(row.get(at + 4)?, now));
    Ok(Backlog {
        pending: open - replaying,
        delayed,
        replaying,
        quarantined,
        oldest_pending_seconds,
        next_due_at: row.get(at + 5)?,
    })
}

pub(super) fn age_seconds(since: Option<Millis>, now: Millis) -> f64 {
    since.map_or(0.0, |since| clock::duration(now.saturating_sub(since)).as_millis() as f64 / 1000.0)
}

/// The quarantined deliveries of all endpoints.
#[cfg(feature = "link")]
pub(crate) fn quarantined(connection: &Connection) -> Result<u64> {
    let sql = concat!(
        "SELECT count(*) FROM sealpost_flows CROSS JOIN sealpost_deliveries INDEXED BY sealpost_deliveries_open
         WHERE flow = number AND state = 'quarantined' AND state ",
        is_open!()
    );
    select::one(connection, sql, [], select::value)
}

/// Each flow that has open deliveries, by number, at one endpoint or at all. It skips through their index from one flow
/// to the next.
pub(crate) fn open_flows(connection: &Connection, endpoint: Option<&str>, now: Millis) -> Result<Vec<KindBacklog>> {
    let replays = "SELECT 1 FROM sealpost_deliveries INDEXED BY sealpost_deliveries_replayed
                   WHERE replay > 0 AND replay IN (SELECT number FROM sealpost_replays) AND state = 'pending'";
    let is_replaying = select::exists(connection, replays, [])?;
    let next = concat!(
        "SELECT type, aggregate_type, name, f.number
         FROM sealpost_flows AS f JOIN sealpost_endpoints AS p ON p.number = f.endpoint
         WHERE f.number = (SELECT min(flow) FROM sealpost_deliveries INDEXED BY sealpost_deliveries_open
                           WHERE flow > ?1 AND state ",
        is_open!(),
        ")"
    );
    // A bare count of a range is several times quicker than one that looks at each row, so replays are counted apart.
    // A `since` in the future is no delay by itself: the clock may be behind.
    let counts = format!(
        "SELECT (SELECT count(*) {OPEN} AND state = 'pending' AND since <= +?2) + ahead, delayed,
                CASE WHEN +?3 THEN (SELECT count(*) {OPEN} AND state = 'pending' AND replay > 0) ELSE 0 END,
                (SELECT count(*) {OPEN} AND state = 'quarantined'),
                (SELECT min(since) {OPEN} AND state = 'pending' AND replay = 0),
                CASE WHEN delayed > 0 THEN (SELECT min(since) {OPEN} AND state = 'pending' AND since > +?2 AND is_delayed) END
         FROM (SELECT count(*) AS ahead, coalesce(sum(is_delayed AND replay = 0), 0) AS delayed
               {OPEN} AND state = 'pending' AND since > +?2)"
    );
    let (mut counts, mut flows) = (connection.prepare_cached(&counts)?, Vec::new());
    let mut last = Some(0);
    while let Some(flow) = select::first(connection, next, [last], |row| kind(row, row.get(3)?))? {
        last = flow.flow;
        if endpoint.is_some_and(|wanted| flow.endpoints != [wanted]) {
            continue;
        }
        let backlog = counts.query_row((last, now, is_replaying), |row| backlog(row, 0, now))?;
        flows.push(KindBacklog { backlog, ..flow });
    }
    Ok(flows)
}

/// A flow's number, endpoint, type and aggregate type; then its deliveries, failed attempts, quarantines, and its
/// unwanted, filtered, superseded and expired events.
type FlowTotals = (i64, Option<String>, String, String, u64, u64, u64, u64, u64, u64, u64);

/// In the order of first use.
pub(crate) fn flow_totals(connection: &Connection) -> Result<Vec<FlowTotals>> {
    let sql =
        "SELECT f.number, name, type, aggregate_type, delivered, failures, quarantines, iif(endpoint = 0, routed, 0),
                filtered, superseded, expired
               FROM sealpost_flows AS f LEFT JOIN sealpost_endpoints AS p ON p.number = f.endpoint ORDER BY f.number";
    select::all(connection, sql, [], |row| row.try_into())
}

/// When an endpoint's first delivery was or will be due.
pub(crate) fn first_due(connection: &Connection, endpoint: i64) -> Result<Option<Millis>> {
    let sql = "SELECT iif(due_at <= ?2, since, due_at) FROM sealpost_deliveries INDEXED BY sealpost_deliveries_due
               WHERE endpoint = ?1 AND (replay > 0) IN (0, 1) AND due_at IS NOT NULL LIMIT 1";
    select::first(connection, sql, (endpoint, AT_ONCE), select::value)
}

/// A delivery, after the time that its age counts from.
pub(crate) type Aged = (Millis, DeliveryKey);

pub(crate) fn oldest_quarantined(connection: &Connection, flow: i64) -> Result<Vec<Aged>> {
    aged(connection, &format!("{OPEN} AND state = 'quarantined' ORDER BY since"), flow, limits::STUCK_LISTED)
}

pub(crate) fn first_retrying(connection: &Connection, endpoint: i64) -> Result<Vec<Aged>> {
    let from = "FROM sealpost_deliveries INDEXED BY sealpost_deliveries_retrying
                WHERE endpoint = ?1 AND due_at IS NOT NULL AND attempts > 0";
    aged(connection, from, endpoint, limits::STUCK_RETRIES)
}

pub(crate) fn first_queued(connection: &Connection, endpoint: i64) -> Result<Vec<Aged>> {
    let from = "FROM sealpost_deliveries INDEXED BY sealpost_deliveries_due
                WHERE endpoint = ?1 AND (replay > 0) = 0 AND due_at IS NOT NULL ORDER BY due_at, event";
    aged(connection, from, endpoint, limits::STUCK_LISTED)
}

fn aged(connection: &Connection, from: &str, owner: i64, most: usize) -> Result<Vec<Aged>> {
    select::all(connection, &format!("SELECT since, event, endpoint, replay {from} LIMIT {most}"), [owner], |row| {
        Ok((row.get(0)?, DeliveryKey { event: row.get(1)?, endpoint: row.get(2)?, replay: row.get(3)? }))
    })
}
