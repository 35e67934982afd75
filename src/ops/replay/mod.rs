//! Sending an endpoint events again, or those from before it was added.

mod bound;
mod chore;
mod plan;
mod progress;
mod queue;

use rusqlite::{Connection, OptionalExtension};
use serde_json::json;

use self::bound::Bound;
pub(super) use self::chore::Replays;
pub use self::plan::{NotReplayed, ReplayPlan};
pub(super) use self::progress::json_column;
pub use self::progress::{ReplayProgress, ReplayState};
use super::{TimeRange, words};
use crate::store::audit;
use crate::{Actor, Error, Result, Store, Tx};

/// Which events to send to an endpoint again. It needs a bound: a range with a start, ids, or an aggregate.
///
/// They keep their ids, bytes and order, and corrections go in place of their originals. The relay sends them with
/// the capacity that live events leave.
///
/// ```no_run
/// use sealpost::ops::{Replay, TimeRange};
/// # let store = sealpost::Store::open("shop.db")?;
///
/// let lost = TimeRange::parse(Some("2026-12-25 10:00"), Some("2026-12-25 11:00"), std::time::SystemTime::now())?;
/// let ann = sealpost::Actor::new("ann").because("the ERP was restored from a backup");
/// let progress = store.replay(&Replay::to("erp").during(lost), &ann)?;
/// println!("{} events are on their way", progress.events);
/// # Ok::<(), sealpost::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Replay {
    endpoint: String,
    bound: Bound,
    past_window: bool,
    key: Option<String>,
}

impl Replay {
    /// A replay to the endpoint with this name, of the types that it takes now.
    pub fn to(endpoint: impl Into<String>) -> Self {
        Self { endpoint: endpoint.into(), bound: Bound::default(), past_window: false, key: None }
    }

    /// Only events that were committed in this range.
    pub fn during(mut self, range: TimeRange) -> Self {
        (self.bound.since, self.bound.until) = (range.since.map(|time| time.0), range.until.map(|time| time.0));
        self
    }

    /// Only the events with these ids.
    pub fn ids(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.bound.ids = ids.into_iter().map(Into::into).collect();
        self
    }

    /// Only the events about this aggregate.
    pub fn aggregate(mut self, aggregate_type: impl Into<String>, id: impl ToString) -> Self {
        self.bound.aggregate = Some((aggregate_type.into(), id.to_string()));
        self
    }

    /// Only events of this type, where `*` stands for any text. It is no bound by itself.
    pub fn event_type(mut self, pattern: impl Into<String>) -> Self {
        self.bound.event_type = Some(pattern.into());
        self
    }

    /// Also sends events older than the endpoint's `idempotency_window`, which the receiver would act on again.
    pub fn past_idempotency_window(mut self, allowed: bool) -> Self {
        self.past_window = allowed;
        self
    }

    /// Makes the request safe to repeat: another with this key finds the first one's replay. Give each form a
    /// random one. With no key, a request finds a replay of the same events only while that is unfinished.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }
}

impl Store {
    /// Queues a replay, in short transactions, and returns once a relay can send all of it. The actor needs a reason.
    pub fn replay(&self, replay: &Replay, actor: &Actor) -> Result<ReplayProgress> {
        let number = self.start_replay(replay, actor)?.number;
        self.continue_replay(number, |_| true)
    }

    /// Records a replay and queues nothing yet. [`continue_replay`](Self::continue_replay) does, and so do the chores.
    pub fn start_replay(&self, replay: &Replay, actor: &Actor) -> Result<ReplayProgress> {
        if actor.reason.is_none() {
            return Err(Error::invalid("a replay needs a reason", "say why with --reason, for the audit log"));
        }
        let number = match self.read(|connection| earlier(connection, replay))? {
            Some(number) => number,
            None => {
                let plan = self.plan_replay(replay)?;
                self.write(|tx| earlier(tx, replay)?.map_or_else(|| record(tx, replay, &plan, actor), Ok))?
            }
        };
        self.replay_progress(number)
    }

    /// Queues the rest of a replay, or ends a cancellation that was cut short. Any number of processes may.
    ///
    /// After each transaction `go_on` is told how many events are queued, and can stop the work for now.
    pub fn continue_replay(&self, number: u64, mut go_on: impl FnMut(u64) -> bool) -> Result<ReplayProgress> {
        while queue::step(self, number)?.is_some_and(&mut go_on) {}
        self.replay_progress(number)
    }

    /// Calls off what a replay has not sent yet, from any process. One that is finished stays as it is.
    pub fn cancel_replay(&self, number: u64, actor: &Actor) -> Result<ReplayProgress> {
        if !matches!(self.replay_progress(number)?.state, ReplayState::Done) {
            self.write(|tx| queue::begin_cancelling(tx, number, actor))?;
        }
        self.continue_replay(number, |_| true)
    }
}

/// The replay that this request is a repeat of.
fn earlier(connection: &Connection, replay: &Replay) -> Result<Option<u64>> {
    let mut query = connection.prepare_cached(
        "SELECT number FROM sealpost_replays AS y
         WHERE key = ?1 OR (
             bound = ?2 AND forced = ?3 AND endpoint = (SELECT number FROM sealpost_endpoints WHERE name = ?4)
             AND (state = 'queueing' OR state = 'queued' AND EXISTS (
                 SELECT 1 FROM sealpost_deliveries WHERE replay > 0 AND replay = y.number AND state = 'pending'
             ))
         )",
    )?;
    let values = (&replay.key, json!(replay.bound).to_string(), replay.past_window, &replay.endpoint);
    Ok(query.query_row(values, |row| row.get(0)).optional()?)
}

fn record(tx: &Tx<'_>, replay: &Replay, plan: &ReplayPlan, actor: &Actor) -> Result<u64> {
    let number = tx.query_row(
        "INSERT INTO sealpost_replays
             (endpoint, bound, forced, key, actor, reason, created_at, state, reached, last, planned, left_out)
         SELECT number, ?2, ?3, ?4, ?5, ?6, ?7, 'queueing', ?8, ?9, ?10, '{}' FROM sealpost_endpoints WHERE name = ?1
         RETURNING number",
        (
            &replay.endpoint,
            json!(replay.bound).to_string(),
            replay.past_window,
            &replay.key,
            &actor.name,
            &actor.reason,
            tx.now(),
            plan.span.0,
            plan.span.1,
            plan.events,
        ),
        |row| row.get(0),
    )?;
    let forced = if replay.past_window { ", past the idempotency window if need be" } else { "" };
    let events = words::count(plan.events, "event");
    let subject = format!("replay {number} to {}: {events} {}{forced}", replay.endpoint, replay.bound);
    audit::record(tx, actor, "replay", &subject)?;
    Ok(number)
}
