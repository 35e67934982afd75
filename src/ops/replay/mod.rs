//! Sending an endpoint events again, or those from before it was added.

mod at_peer;
mod bound;
pub(super) mod chore;
mod plan;
mod progress;
mod queue;

pub use self::plan::ReplayPlan;
pub use self::progress::{ReplayProgress, ReplayState};
use super::{Fingerprint, TimeRange, words};
use crate::error::Remedy;
use crate::tables::audit;
pub use crate::tables::replays::NotReplayed;
use crate::tables::replays::{self, ReplayRequest};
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
    request: ReplayRequest,
    planned: Option<Fingerprint>,
}

impl Replay {
    /// A replay to the endpoint with this name, of the types that it takes now.
    pub fn to(endpoint: impl Into<String>) -> Self {
        Self { request: ReplayRequest { endpoint: endpoint.into(), ..ReplayRequest::default() }, planned: None }
    }

    /// Only events that were committed in this range.
    pub fn during(mut self, range: TimeRange) -> Self {
        (self.request.bound.since, self.request.bound.until) =
            (range.since.map(|time| time.0), range.until.map(|time| time.0));
        self
    }

    /// Only the events with these ids.
    pub fn ids(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.bound.ids = ids.into_iter().map(Into::into).collect();
        self
    }

    /// Only the events about this aggregate.
    pub fn aggregate(mut self, aggregate_type: impl Into<String>, id: impl ToString) -> Self {
        self.request.bound.aggregate = Some((aggregate_type.into(), id.to_string()));
        self
    }

    /// Only events of this type, where `*` stands for any text. It is no bound by itself.
    pub fn event_type(mut self, pattern: impl Into<String>) -> Self {
        self.request.bound.event_type = Some(pattern.into());
        self
    }

    /// Also sends events older than the endpoint's `idempotency_window`, which the receiver would act on again.
    ///
    /// It also allows, at such an endpoint, events for which the template now gives another body than was sent.
    pub fn past_idempotency_window(mut self, allowed: bool) -> Self {
        self.request.past_window = allowed;
        self
    }

    /// Binds the replay to a plan's [`fingerprint`](ReplayPlan::fingerprint). Newer events are left out, also by a
    /// plan. If it would send other events than were counted, it fails to start with [`Error::Changed`].
    pub fn as_planned(mut self, fingerprint: impl Into<Option<Fingerprint>>) -> Self {
        self.planned = fingerprint.into();
        self
    }

    /// Makes the request safe to repeat: another with this key finds the first one's replay. Give each form a
    /// random one. With no key, a request finds a replay of the same events only while that is unfinished.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.request.key = Some(key.into());
        self
    }
}

impl Store {
    /// What [`replay`](Self::replay) would send now.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] for an unknown endpoint, id or aggregate. [`Error::Invalid`] if the replay has no bound, the
    /// endpoint is a shadow, or the events are past the endpoint's idempotency window and that is not allowed.
    pub fn plan_replay(&self, replay: &Replay) -> Result<ReplayPlan> {
        plan::count(self, &replay.request, Fingerprint::limit(replay.planned))
    }

    /// Queues a replay, in short transactions, and returns once a relay can send all of it. The actor needs a reason.
    ///
    /// # Errors
    ///
    /// Those of [`plan_replay`](Self::plan_replay), and [`Error::Invalid`] if the actor gives no reason.
    /// [`Error::Changed`] if it is no longer [as planned](Replay::as_planned).
    pub fn replay(&self, replay: &Replay, actor: &Actor) -> Result<ReplayProgress> {
        let number = self.start_replay(replay, actor)?.number;
        self.continue_replay(number, |_| true)
    }

    /// Records a replay and queues nothing yet. [`continue_replay`](Self::continue_replay) does, and so do the chores.
    ///
    /// # Errors
    ///
    /// Those of [`plan_replay`](Self::plan_replay), and [`Error::Invalid`] if the actor gives no reason.
    /// [`Error::Changed`] if it is no longer [as planned](Replay::as_planned).
    pub fn start_replay(&self, replay: &Replay, actor: &Actor) -> Result<ReplayProgress> {
        if actor.reason.is_none() {
            return Err(Error::invalid("a replay needs a reason", "say why with --reason, for the audit log")
                .asking_for(Remedy::Reason));
        }
        let number = match self.read(|connection| replays::find_same(connection, &replay.request))? {
            Some(number) => number,
            None => {
                let plan = self.plan_replay(replay)?;
                plan.fingerprint.check(replay.planned)?;
                self.write(|tx| {
                    replays::find_same(tx, &replay.request)?
                        .map_or_else(|| record(tx, &replay.request, &plan, actor), Ok)
                })?
            }
        };
        self.replay_progress(number)
    }

    /// Queues the rest of a replay, or ends a cancellation that was cut short. Any number of processes may.
    ///
    /// After each transaction `go_on` is told how many events are queued, and can stop the work for now.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if there is no such replay.
    pub fn continue_replay(&self, number: u64, mut go_on: impl FnMut(u64) -> bool) -> Result<ReplayProgress> {
        while queue::step(self, number)?.is_some_and(&mut go_on) {}
        self.replay_progress(number)
    }

    /// Calls off what a replay has not sent yet, from any process. One that is finished stays as it is.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if there is no such replay.
    pub fn cancel_replay(&self, number: u64, actor: &Actor) -> Result<ReplayProgress> {
        if !matches!(self.replay_progress(number)?.state, ReplayState::Done) {
            self.write(|tx| queue::begin_cancelling(tx, number, actor))?;
        }
        self.continue_replay(number, |_| true)
    }
}

fn record(tx: &Tx<'_>, replay: &ReplayRequest, plan: &ReplayPlan, actor: &Actor) -> Result<u64> {
    let number = replays::add(tx, replay, actor, plan.span, plan.events)?;
    let forced = if replay.past_window { ", past the idempotency window if need be" } else { "" };
    let events = words::count(plan.events, "event");
    let subject = format!("replay {number} to {}: {events} {}{forced}", replay.endpoint, replay.bound);
    audit::record(tx, actor, "replay", &subject)?;
    Ok(number)
}
