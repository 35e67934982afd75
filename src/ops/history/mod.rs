//! Throughput, backlog and commit-to-delivery time over the last hour, day or week.

mod latencies;

use rusqlite::Connection;
use serde::Serialize;

pub(crate) use self::latencies::Latencies;
pub use self::latencies::Percentiles;
use super::Time;
use super::backlog::Backlogs;
use super::report::{Reporter, Reveal};
use crate::clock::Millis;
use crate::tables::history::{self, MINUTE};
use crate::{Result, Store};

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
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn history(&self, span: HistorySpan) -> Result<History> {
        let now = self.now();
        let steps = Steps::up_to(now, span);
        let (mut counts, backlogs) = self.read(|connection| {
            let present = Backlogs::read(&Reporter::new(connection, self, Reveal::Nothing)?)?.total.due();
            Ok((history::by_step(connection, steps.first, steps.length)?, steps.backlogs(connection, now, present)?))
        })?;
        let step_latencies = (0..).map(|step| Latencies(counts.remove(&step).unwrap_or_default()));
        let points = (0..).zip(step_latencies).zip(backlogs).map(|((step, latencies), backlog)| HistoryPoint {
            at: Time(steps.start(step)),
            delivered: latencies.delivered(),
            failed_attempts: latencies.failed(),
            backlog,
            delivery_seconds: latencies.percentiles(),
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

    /// The largest backlog of each step. A sample holds until the next one.
    fn backlogs(&self, connection: &Connection, now: Millis, present: u64) -> Result<Vec<u64>> {
        let samples = history::samples(connection, self.start(0), now)?;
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
