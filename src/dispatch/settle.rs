//! Writes down what came of deliveries: of one request, of a batch, or of none that left.

use super::backlog::Rules;
use super::prepare::Unsent;
use super::tally::Tally;
use super::{local, reply};
use crate::clock::Millis;
use crate::tables::batches::{self, Regrouping};
use crate::tables::cause::Reason;
use crate::tables::contracts::{self, Judgement};
use crate::tables::deliveries::{self, AT_ONCE, DeliveryState};
use crate::tables::due::DueDelivery;
use crate::tables::history::{self, FAILURES};
use crate::tables::{events, state};
use crate::transport::attempt::{Attempt, ForInbox};
use crate::{Endpoint, Result, Tx, limits};

pub(crate) struct Settlement {
    /// With its progress brought up to date.
    pub(crate) delivery: DueDelivery,
    pub(crate) attempt: Option<Attempt>,
    pub(crate) next: NextState,
    /// Set if the file does not have it yet.
    pub(crate) judgement: Option<Judgement>,
    /// One of a batch's settlements says what becomes of the batch.
    pub(crate) regrouping: Option<Box<Regrouping>>,
}

impl Settlement {
    pub(crate) fn new(delivery: DueDelivery, attempt: Option<Attempt>, next: NextState) -> Self {
        Self { delivery, attempt, next, judgement: None, regrouping: None }
    }
}

#[derive(Clone)]
pub(crate) enum NextState {
    Delivered {
        ends_outage: bool,
    },
    /// It is due again `wait` after `from`.
    Waits {
        from: Millis,
        wait: Millis,
    },
    Filtered,
    /// As its `outdated` says.
    Outdated,
    Quarantined(Reason),
    /// It was delivered, and its peer has since lost it.
    #[cfg_attr(not(feature = "link"), expect(dead_code, reason = "only a peer can say so"))]
    Lost(Reason),
    Unchanged,
}

impl From<Unsent> for NextState {
    fn from(unsent: Unsent) -> Self {
        match unsent {
            Unsent::Waits { from, wait } => Self::Waits { from, wait },
            Unsent::Filtered => Self::Filtered,
            Unsent::Outdated => Self::Outdated,
            Unsent::Quarantined(reason) => Self::Quarantined(reason),
        }
    }
}

/// The caller has checked, in this same transaction, that these are its own to settle: by its lease, or a peer's log.
pub(crate) fn settle(tx: &Tx<'_>, endpoint: &Endpoint, settlements: &[Settlement]) -> Result<()> {
    let (mut tally, mut rules) = (Tally::default(), Rules::of(&endpoint.settings));
    for settlement in settlements {
        settle_one(tx, endpoint, settlement, &mut tally)?;
        let mut delivery = settlement.delivery;
        // A newer event may have come while it was in flight, and must not wait for a retry that would not be made.
        if matches!(settlement.next, NextState::Waits { .. }) && settlement.attempt.is_some() {
            rules.judge(tx, tx.store().clock(), &mut delivery)?;
        }
        rules.end_in_lane(tx, delivery, limits::OUTDATED_ROWS / settlements.len(), &mut tally)?;
    }
    // This comes last, so that deliveries that failed in this same batch are made due too.
    if let Some(it) = settlements.iter().find(|it| matches!(it.next, NextState::Delivered { ends_outage: true })) {
        tracing::info!(endpoint = endpoint.name, "back; catching up");
        deliveries::hurry_after_outage(tx, it.delivery.key.endpoint)?;
    }
    #[cfg(feature = "traces")]
    super::attempt_log::add(
        tx.store(),
        endpoint,
        settlements.iter().filter_map(|it| Some((it.delivery.key.event, it.attempt.as_ref()?))),
    );
    tally.save(tx)
}

fn settle_one(tx: &Tx<'_>, endpoint: &Endpoint, settlement: &Settlement, tally: &mut Tally) -> Result<()> {
    let Settlement {
        delivery: delivery @ DueDelivery { key, flow, progress, .. },
        attempt,
        next,
        judgement,
        regrouping,
    } = settlement;
    regrouping.iter().try_for_each(|regrouping| batches::regroup(tx, *key, regrouping))?;
    if let Some(judgement) = judgement {
        contracts::save_judgement(tx, key.event, judgement)?;
    }
    if let Some(Attempt { for_inbox: Some(ForInbox::Reply { response, is_whole }), .. }) = attempt {
        reply::keep(tx, endpoint, key.event, response, *is_whole)?;
    }
    match (next, attempt) {
        (NextState::Delivered { .. }, Some(attempt)) => return deliver(tx, endpoint, delivery, attempt, tally),
        (NextState::Unchanged | NextState::Outdated, None) if !delivery.stamped => return Ok(()),
        (_, Some(attempt)) => {
            attempt.record(tx, *key, progress.attempts)?;
            // The search for a batch's bad event is no failure of the good ones.
            if !(delivery.batch.is_some() && matches!(next, NextState::Unchanged)) {
                tally.flow(*flow).failures += 1;
                tally.note(*flow, attempt.at, FAILURES);
            }
        }
        (_, None) => {}
    }
    let due_at = match next {
        // The clock may have stepped back since the answer came.
        NextState::Waits { from, wait } => Some((tx.now().min(*from) + wait).max(AT_ONCE)),
        _ => None,
    };
    if due_at.is_some() && attempt.is_none() {
        // Lets a relay notice if the clock steps back during a wait that a link has begun.
        state::raise_clock_seen(tx, tx.now())?;
    }
    deliveries::save_progress(tx, *key, progress, due_at)?;
    let quarantined_for = match next {
        NextState::Filtered => deliveries::end(tx, *key, DeliveryState::Filtered, None).map(|_| None)?,
        NextState::Quarantined(reason) => {
            deliveries::quarantine(tx, *key, reason, endpoint.settings.holds_lanes())?.then_some(reason)
        }
        NextState::Lost(reason) => deliveries::quarantine_lost(tx, *key, reason)?.then_some(reason),
        _ => None,
    };
    if let Some(reason) = quarantined_for {
        let (endpoint, event) = (&endpoint.name, events::id(tx, key.event)?);
        tracing::error!(endpoint, event, reason = reason.text, "quarantined; see `sealpost explain`");
        tally.flow(*flow).quarantines += 1;
    }
    Ok(())
}

fn deliver(
    tx: &Tx<'_>,
    endpoint: &Endpoint,
    delivery: &DueDelivery,
    attempt: &Attempt,
    tally: &mut Tally,
) -> Result<()> {
    let DueDelivery { key, flow, lane, since, progress, .. } = *delivery;
    let finished_at = attempt.at + attempt.took;
    if !deliveries::deliver(tx, key, lane, progress.attempts, (finished_at, attempt.status, attempt.took))? {
        // It was skipped, amended or cancelled while in flight. The record shows that it arrived all the same,
        // which a local delivery has not.
        let is_local = matches!(attempt.for_inbox, Some(ForInbox::Event(_)));
        return if is_local { Ok(()) } else { attempt.record(tx, key, progress.attempts) };
    }
    if let Some(ForInbox::Event(request)) = &attempt.for_inbox {
        local::store(tx, endpoint, request, lane.is_some() || request.sequence.is_some())?;
    }
    if key.replay == 0 {
        tally.flow(flow).delivered += 1;
        tally.note(flow, finished_at, history::bucket(finished_at - since));
    }
    Ok(())
}
