//! Writes a batch of outcomes. The caller has checked, in the same transaction, that it still holds the lease.

use super::job::{ClaimedDelivery, NextState, Settlement};
use super::{endpoints, local, reply};
use crate::dispatch::tally::Tally;
use crate::store::{Actor, Tx};
use crate::tables::deliveries::{self, AT_ONCE};
use crate::tables::history::{self, FAILURES};
use crate::transport::attempt::{Attempt, ForInbox};
use crate::{Endpoint, Result};

pub(super) fn batch(tx: &Tx<'_>, number: i64, endpoint: &Endpoint, settlements: &[Settlement]) -> Result<()> {
    let mut tally = Tally::default();
    for settlement in settlements {
        settle(tx, endpoint, settlement, &mut tally)?;
    }
    // This comes last, so that deliveries that failed in this same batch are made due too.
    if settlements.iter().any(|settlement| matches!(settlement.next, NextState::Delivered { ends_outage: true })) {
        tracing::info!(endpoint = endpoint.name, "back; catching up");
        deliveries::hurry_after_outage(tx, number)?;
    }
    tally.save(tx)
}

fn settle(tx: &Tx<'_>, endpoint: &Endpoint, settlement: &Settlement, tally: &mut Tally) -> Result<()> {
    let Settlement { job, attempt, next } = settlement;
    if attempt.is_some() {
        job.save_breach(tx)?;
    }
    if let Some(Attempt { for_inbox: Some(ForInbox::Reply { response, is_whole }), .. }) = attempt {
        reply::keep(tx, endpoint, job, response, *is_whole)?;
    }
    match (next, attempt) {
        (NextState::Delivered { .. }, Some(attempt)) => return deliver(tx, endpoint, job, attempt, tally),
        (NextState::Withdrawn, _) if !job.stamped => return Ok(()),
        (_, Some(attempt)) => {
            attempt.record(tx, job.key, job.progress.attempts)?;
            tally.flow(job.flow).failures += 1;
            tally.note(job.flow, attempt.at, FAILURES);
        }
        (_, None) => {}
    }
    let due_at = match next {
        // The clock may have stepped back since the answer came.
        NextState::Waits { from, wait } => Some((tx.now().min(*from) + wait).max(AT_ONCE)),
        _ => None,
    };
    deliveries::save_progress(tx, job.key, &job.progress, due_at)?;
    match next {
        NextState::Quarantined(reason)
            if deliveries::quarantine(tx, job.key, reason, endpoint.settings.holds_lanes())? =>
        {
            tracing::error!(
                endpoint = endpoint.name,
                event = job.event.id,
                reason = reason.text,
                "quarantined; see `sealpost explain`"
            );
            tally.flow(job.flow).quarantines += 1;
        }
        NextState::EndpointGone
            if endpoints::pause(
                tx,
                job.key.endpoint,
                &endpoint.name,
                &Actor::new("relay").because("it answered 410 Gone"),
            )? =>
        {
            tracing::error!(endpoint = endpoint.name, "paused after 410 Gone; its events wait in the file");
        }
        _ => {}
    }
    Ok(())
}

fn deliver(
    tx: &Tx<'_>,
    endpoint: &Endpoint,
    job: &ClaimedDelivery,
    attempt: &Attempt,
    tally: &mut Tally,
) -> Result<()> {
    let finished_at = attempt.at + attempt.took;
    let is_local = matches!(attempt.for_inbox, Some(ForInbox::Event(_)));
    if !deliveries::deliver(tx, job.key, job.lane, job.progress.attempts, (finished_at, attempt.status, attempt.took))?
    {
        // It was skipped, amended or cancelled while in flight. The record shows that it arrived all the same,
        // which a local delivery has not.
        return if is_local { Ok(()) } else { attempt.record(tx, job.key, job.progress.attempts) };
    }
    if let Some(ForInbox::Event(delivery)) = &attempt.for_inbox {
        local::store(tx, endpoint, delivery, job.lane.is_some() || delivery.sequence.is_some())?;
    }
    if job.key.replay == 0 {
        tally.flow(job.flow).delivered += 1;
        tally.note(job.flow, finished_at, history::bucket(finished_at - job.since));
    }
    Ok(())
}
