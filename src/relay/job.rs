//! A delivery while a relay works on it, and what is to be written back.

use std::sync::Arc;

use super::blame::Attempt;
use crate::Result;
use crate::clock::Millis;
use crate::dispatch::shape::Shape;
use crate::outbox::contract::stored::StoredContract;
use crate::outbox::endpoint::Settings;
use crate::store::Tx;
use crate::tables::cause::Reason;
use crate::tables::contracts;
use crate::tables::deliveries::{DeliveryKey, Progress};
use crate::tables::events::RoutedEvent;
use crate::transport::Delivery;

/// Boxed, since it moves through several queues.
pub(crate) type Job = Box<ClaimedDelivery>;

pub(crate) struct ClaimedDelivery {
    pub(crate) key: DeliveryKey,
    pub(crate) flow: i64,
    pub(crate) shape: Shape,
    pub(crate) lane: Option<i64>,
    pub(crate) since: Millis,
    pub(crate) progress: Progress,
    /// This attempt set `first_sent_at`. It is cleared again if the receiver cannot have acted on the request.
    pub(crate) stamped: bool,
    /// It was found by its due time, and not among the untried.
    pub(crate) is_retry: bool,
    pub(crate) fetched_in_doubt: bool,
    pub(crate) is_probe: bool,
    pub(crate) event: RoutedEvent,
    pub(crate) contract: Option<Arc<StoredContract>>,
    /// The rule of its contract that it was found to break.
    pub(crate) breach: Option<String>,
    /// Kept from a request that was deferred, since rendering has used up the payload.
    pub(crate) rendered: Option<Box<Delivery>>,
}

pub(crate) struct Settlement {
    /// With its progress brought up to date.
    pub(crate) job: Job,
    pub(crate) attempt: Option<Attempt>,
    pub(crate) next: NextState,
}

pub(crate) enum NextState {
    Delivered {
        ends_outage: bool,
    },
    /// It is due again `wait` after `from`.
    Waits {
        from: Millis,
        wait: Millis,
    },
    Quarantined(Reason),
    /// It stays as it was, and its endpoint is paused.
    EndpointGone,
    /// It was never sent, and stays as it was.
    Withdrawn,
}

impl ClaimedDelivery {
    /// The request for an endpoint with these settings. The error is a reason for quarantine.
    ///
    /// A sender's thread calls this with no transaction open, so a costly schema holds up no commit.
    pub(crate) fn render(&mut self, settings: &Settings) -> Result<Delivery, String> {
        let contract = self.contract.as_deref();
        self.breach = self.event.broken_rule(contract);
        self.event.obey(contract, self.breach.as_deref(), settings)?;
        self.event.render(&self.shape)
    }

    /// Writes down what judging found, together with the attempt's outcome.
    pub(super) fn save_breach(&self, tx: &Tx<'_>) -> Result<()> {
        // Only an earlier request can have left a breach to clear.
        let was_sent_before = self.progress.attempts > 1 || self.key.replay > 0;
        match &self.breach {
            Some(rule) => {
                contracts::record_breach(tx, self.key.event, (&self.event.event_type, self.event.version), rule)
            }
            None if cfg!(feature = "contracts") && self.contract.is_some() && was_sent_before => {
                contracts::clear_breach(tx, self.key.event)
            }
            None => Ok(()),
        }
    }
}
