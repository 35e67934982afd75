//! A delivery while a relay works on it.

use crate::dispatch::event::OutgoingEvent;
use crate::dispatch::render::Shape;
use crate::dispatch::settle::{NextState, Settlement};
use crate::tables::due::DueDelivery;
use crate::transport::Delivery;
use crate::transport::attempt::Attempt;

/// Boxed, since it moves through several queues.
pub(crate) type Job = Box<ClaimedDelivery>;

pub(crate) struct ClaimedDelivery {
    pub(crate) delivery: DueDelivery,
    pub(crate) event: OutgoingEvent,
    pub(crate) shape: Shape,
    /// It was found by its due time, and not among the untried.
    pub(crate) is_retry: bool,
    pub(crate) fetched_in_doubt: bool,
    pub(crate) is_probe: bool,
    /// Kept from a request that was deferred, since the payload is dropped once it is prepared.
    pub(crate) prepared: Option<Box<Delivery>>,
}

impl ClaimedDelivery {
    pub(super) fn is_replay(&self) -> bool {
        self.delivery.key.replay > 0
    }

    pub(super) fn settlement(&self, attempt: Option<Attempt>, next: NextState) -> Settlement {
        Settlement { delivery: self.delivery, attempt, next, judgement: self.event.new_judgement() }
    }
}
