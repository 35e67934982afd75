//! Throughput, backlog and commit-to-delivery time over the last hour, day or week.

mod spread;

use rusqlite::Connection;
use serde::Serialize;

pub use self::spread::Percentiles;
pub(crate) use self::spread::Spread;
use super::Time;
use super::report::{Reporter, Reveal};
use super::status::backlog::Survey;
use crate::clock::Millis;
use crate::{Result, Store};

pub(crate) const MINUTE: Millis = 60_000;
/// A week, and a day to spare.
pub(crate) const KEPT_MINUTES: i64 = 8 * 24 * 60;

/// How far back a history goes.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HistorySpan {
    /// 60 steps of a minute.
    Hour,
    /// 96 steps of 15 minutes.
    Day,
    /// 84 steps of 2 hours.
    Week,
}

/// The outbox over time, in even steps.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct History {
    /// The length of each step.
    pub step_seconds: u64,
    /// Oldest first, with none left out. The last is still under way.
    pub points: Vec<HistoryPoint>,
}

/// One step of a [`History`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HistoryPoint {
    /// When it starts.
    pub at: Time,
    /// Deliveries in it, without replays.
    pub delivered: u64,
    /// Failed attempts in it.
    pub failed_attempts: u64,
    /// The most events that were seen due and waiting. Running chores look about once a minute.
    pub backlog: u64,
    /// The time from commit to delivery, if anything was delivered.
    pub delivery_seconds: Option<Percentiles>,
}

/// The steps of a history, in minutes since 1970.
struct Steps {
    first: i64,
    length: i64,
    count: usize,
}

impl Store {
    /// What a chart of the outbox needs. It is kept in the file, so it survives a restart.
    pub fn history(&self, span: HistorySpan) -> Result<History> {
        let now = self.now();
        let steps = Steps::up_to(now, span);
        let (spreads, backlogs) = self.read(|connection| {
            let present = Survey::take(&Reporter::new(connection, now, Reveal::Nothing)?)?.total.due();
            Ok((steps.spreads(connection)?, steps.backlogs(connection, now, present)?))
        })?;
        let points = (0..).zip(spreads).zip(backlogs).map(|((step, spread), backlog)| HistoryPoint {
            at: Time(steps.start(step)),
            delivered: spread.delivered(),
            failed_attempts: spread.failed(),
            backlog,
            delivery_seconds: spread.percentiles(),
        });
        Ok(History { step_seconds: steps.length.unsigned_abs() * 60, points: points.collect() })
    }
}

impl Steps {
    fn up_to(now: Millis, span: HistorySpan) -> Self {
        let (length, count) = match span {
            HistorySpan::Hour => (1, 60),
            HistorySpan::Day => (15, 96),
            HistorySpan::Week => (120, 84),
        };
        Self { first: (now / MINUTE / length + 1 - count as i64) * length, length, count }
    }

    fn start(&self, step: usize) -> Millis {
        (self.first + step as i64 * self.length) * MINUTE
    }

    fn spreads(&self, connection: &Connection) -> Result<Vec<Spread>> {
        let mut query = connection.prepare_cached(
            "SELECT (minute - ?1) / ?2, bucket, count FROM sealpost_history WHERE minute >= ?1
             UNION ALL
             SELECT (minute - ?1) / ?2, bucket, count FROM sealpost_history_quarters WHERE minute >= ?1",
        )?;
        let mut rows = query.query((self.first, self.length))?;
        let mut spreads = vec![Spread::default(); self.count];
        while let Some(row) = rows.next()? {
            // A clock that stepped back leaves rows in the future.
            if let Some(spread) = spreads.get_mut(row.get::<_, usize>(0)?) {
                spread.add(row.get(1)?, row.get(2)?);
            }
        }
        Ok(spreads)
    }

    /// A sample holds until the next.
    fn backlogs(&self, connection: &Connection, now: Millis, present: u64) -> Result<Vec<u64>> {
        let mut query = connection.prepare_cached(
            "SELECT at, count FROM sealpost_history_backlog
             WHERE at BETWEEN coalesce((SELECT max(at) FROM sealpost_history_backlog WHERE at <= ?1), ?1) AND ?2",
        )?;
        let samples: Vec<(Millis, u64)> =
            query.query_map((self.start(0), now), |row| row.try_into())?.collect::<Result<_, _>>()?;
        let mut samples = samples.into_iter().chain([(now, present)]).peekable();
        let mut level = 0;
        let highest = |step| {
            let mut highest = level;
            while let Some((at, count)) = samples.next_if(|(at, _)| *at < self.start(step + 1)) {
                highest = if at <= self.start(step) { count } else { highest.max(count) };
                level = count;
            }
            highest
        };
        Ok((0..self.count).map(highest).collect())
    }
}
