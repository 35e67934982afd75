//! Retrying, skipping and amending, for deliveries and for received messages.

mod amend;
mod batches;
mod deliveries;
mod group;
mod list;
mod messages;
mod obstacles;
mod on_box;
mod selection;

use serde::Serialize;

pub use self::list::{QuarantineGroup, Quarantined};
pub use self::messages::MessageSelection;
pub(super) use self::obstacles::broken_rule;
pub(super) use self::obstacles::obstacle_to_retry;
pub use self::on_box::{PeerQuarantined, PeerSelection};
pub use self::selection::Selection;
pub(super) use self::selection::check_ids;
use super::Fingerprint;
use crate::error::Remedy;
use crate::{Error, Result};

/// What to do with deliveries or messages that are stuck.
///
/// ```no_run
/// use sealpost::ops::{Repair, Selection};
/// # let store = sealpost::Store::open("shop.db")?;
///
/// let mut stuck = Selection::default();
/// stuck.aggregate = Some(("order".into(), "42".into()));
/// let ann = sealpost::Actor::new("ann").because("the SKU was renamed");
/// store.repair(&stuck, &Repair::patch(r#"{"sku": "MUG-2"}"#), &ann)?;
/// # Ok::<(), sealpost::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Repair {
    action: Action,
    outcome_unknown: bool,
    again: bool,
    must_change: bool,
    key: Option<String>,
    planned: Option<Fingerprint>,
}

#[derive(Clone)]
enum Action {
    Retry,
    Skip,
    Amend(Amendment),
}

#[derive(Clone)]
enum Amendment {
    Payload(String),
    Patch(String),
    /// For counting, before a person has typed the change. It can be applied to nothing.
    Unwritten,
}

impl Repair {
    /// Tries again, unchanged and with a fresh retry schedule.
    pub fn retry() -> Self {
        Self::new(Action::Retry)
    }

    /// Gives up, and lets the later events of the aggregate go. What is skipped stays in the file, and can be retried.
    pub fn skip() -> Self {
        Self::new(Action::Skip)
    }

    /// Sends one endpoint a new event with this JSON as its payload, in the original's place in the order.
    /// The original stays in the file, and other endpoints still get it.
    pub fn amend(payload: impl Into<String>) -> Self {
        Self::new(Action::Amend(Amendment::Payload(payload.into())))
    }

    /// Amends each selected event with a JSON merge patch: its fields replace the payload's, and `null` removes one.
    pub fn patch(patch: impl Into<String>) -> Self {
        Self::new(Action::Amend(Amendment::Patch(patch.into())))
    }

    #[cfg_attr(not(feature = "dashboard"), allow(dead_code, reason = "only a form counts before it has the change"))]
    pub(crate) fn unwritten_amendment() -> Self {
        Self::new(Action::Amend(Amendment::Unwritten))
    }

    /// Refuses an amendment that leaves the payload as it is. A program may mean that, to get a new idempotency key,
    /// but in a form that comes filled in it is a slip.
    #[cfg_attr(not(feature = "dashboard"), allow(dead_code, reason = "only a form comes filled in"))]
    pub(crate) fn only_if_changed(self) -> Self {
        Self { must_change: true, ..self }
    }

    /// Binds the repair to a plan's [`fingerprint`](Repaired::fingerprint). Newer events or messages are left alone,
    /// also by a plan. If any other has joined, left or changed its state, the repair fails with [`Error::Changed`].
    pub fn as_planned(mut self, fingerprint: impl Into<Option<Fingerprint>>) -> Self {
        self.planned = fingerprint.into();
        self
    }

    /// Also sends what the receiver may have acted on already, and would not know for a duplicate.
    pub fn even_if_outcome_unknown(mut self, allowed: bool) -> Self {
        self.outcome_unknown = allowed;
        self
    }

    /// Also retries a received message that is done, if it is named by its id. Its handler takes effect a second time.
    pub fn again(mut self, allowed: bool) -> Self {
        self.again = allowed;
        self
    }

    /// Makes the request safe to repeat: another with this key does nothing. Give each form a random one.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    fn check_not_again(&self) -> Result<()> {
        if self.again {
            return Err(Error::invalid("`again` is only for this file's received messages", "replay an event instead"));
        }
        Ok(())
    }

    fn new(action: Action) -> Self {
        Self { action, outcome_unknown: false, again: false, must_change: false, key: None, planned: None }
    }

    fn verb(&self) -> &'static str {
        match self.action {
            Action::Retry => "retry",
            Action::Skip => "skip",
            Action::Amend(_) => "amend",
        }
    }
}

crate::secret::debug_fields!(Repair, |it| action = it.verb());

/// What a repair did, or would do.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Repaired {
    /// How many deliveries or messages.
    pub count: u64,
    /// The events that amending made. A plan has none.
    pub corrections: Vec<Correction>,
    /// Ids that were named and are not in a state for this repair, as after a first press of the same button.
    pub unchanged: Vec<String>,
    /// What matches the filter and cannot be repaired this way.
    pub left_out: Vec<LeftOut>,
    /// What to know before going ahead, in sentences.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What was counted, for [`Repair::as_planned`].
    #[serde(skip)]
    pub fingerprint: Fingerprint,
}

/// An event that took another's place at one endpoint.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Correction {
    /// The new event's id.
    pub id: String,
    /// The id of the event that it replaces.
    pub original: String,
    /// The endpoint that gets it.
    pub endpoint: String,
}

/// Deliveries or messages that one obstacle keeps from being repaired.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LeftOut {
    /// How many.
    pub count: u64,
    /// The id of one of them.
    pub example: String,
    /// The obstacle.
    pub cause: String,
    /// The way round it.
    pub hint: String,
    #[serde(skip)]
    remedy: Option<Remedy>,
}

/// Why one delivery or message cannot be repaired as asked. It quotes no payload.
pub(super) struct Obstacle {
    cause: String,
    pub(super) hint: &'static str,
    pub(super) remedy: Option<Remedy>,
}

impl Obstacle {
    fn new(cause: impl Into<String>, hint: &'static str) -> Self {
        Self { cause: cause.into(), hint, remedy: None }
    }
}

impl Repaired {
    /// For a repair whose key has been used. It is no error that the first one changed what was counted.
    fn repeat(repair: &Repair) -> Self {
        Self { fingerprint: repair.planned.unwrap_or_default(), ..Self::default() }
    }

    fn set_count(&mut self, count: usize) {
        (self.count, self.fingerprint.count) = (count as u64, count as u64);
    }

    fn leave_out(&mut self, id: &str, Obstacle { cause, hint, remedy }: Obstacle) {
        // Grouped by hint, not by cause: a cause may hold a size or a name, and so differ for each row.
        match self.left_out.iter_mut().find(|known| known.hint == hint) {
            Some(known) => known.count += 1,
            None => self.left_out.push(LeftOut { count: 1, example: id.into(), cause, hint: hint.into(), remedy }),
        }
    }

    /// A filter does what it can. A repair of named ids does all or nothing.
    fn unless_refused(self, repair: &Repair, by_id: bool) -> Result<Self> {
        match self.left_out.first() {
            Some(first) if by_id || self.count == 0 => {
                let problem = format!("cannot {} {}: {}", repair.verb(), first.example, first.cause);
                Err(Error::invalid(problem, &first.hint).asking_for(first.remedy))
            }
            _ => Ok(self),
        }
    }
}
