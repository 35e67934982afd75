//! A request's deliveries while a relay works on them.

use std::iter::once;

use crate::dispatch::event::OutgoingEvent;
use crate::dispatch::render::Shape;
use crate::dispatch::settle::{NextState, Settlement};
use crate::outbox::endpoint::Batch;
use crate::tables::due::DueDelivery;
use crate::transport::Delivery;
use crate::transport::attempt::Attempt;

/// Boxed, since it moves through several queues.
pub(crate) type Job = Box<Request>;

pub(crate) struct Request {
    /// The only one, or the first of a batch, which stands for all in the schedule's decisions.
    pub(crate) lead: Member,
    pub(crate) batch: Option<Box<Batched>>,
    /// It was found by its due time, and not among the untried.
    pub(crate) is_retry: bool,
    pub(crate) fetched_in_doubt: bool,
    pub(crate) is_probe: bool,
    /// Kept from a request that was deferred, since the payload is dropped once it is prepared.
    pub(crate) prepared: Option<Box<Delivery>>,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) delivery: DueDelivery,
    pub(crate) event: OutgoingEvent,
    pub(crate) shape: Shape,
}

pub(crate) struct Batched {
    /// None until it is saved.
    pub(super) number: Option<i64>,
    pub(super) settings: Batch,
    /// Those after the lead.
    pub(super) rest: Vec<Member>,
    /// Those that turned out not to go with it.
    pub(super) set_aside: Vec<Settlement>,
    /// It was formed for this request.
    pub(super) is_new: bool,
    /// The receiver may have acted on an earlier request.
    pub(super) is_unsure: bool,
    pub(super) is_half: bool,
}

impl Request {
    pub(super) fn is_replay(&self) -> bool {
        self.lead.delivery.key.replay > 0
    }

    pub(super) fn members(&self) -> impl Iterator<Item = &Member> {
        once(&self.lead).chain(self.batch.iter().flat_map(|batch| &batch.rest))
    }

    pub(super) fn members_mut(&mut self) -> impl Iterator<Item = &mut Member> {
        once(&mut self.lead).chain(self.batch.iter_mut().flat_map(|batch| &mut batch.rest))
    }

    pub(super) fn payload_bytes(&self) -> usize {
        self.members().map(|member| member.event.row.payload_bytes()).sum()
    }
}

impl Member {
    pub(super) fn settlement(&self, attempt: Option<Attempt>, next: NextState) -> Settlement {
        Settlement { judgement: self.event.new_judgement(), ..Settlement::new(self.delivery, attempt, next) }
    }

    /// For one whose request has not left.
    pub(super) fn unstamp(&mut self) {
        self.delivery.progress.first_sent_at.take_if(|_| self.delivery.stamped);
    }
}
