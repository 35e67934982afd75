//! Making and cancelling a replay's deliveries, a batch at a time. Each batch saves how far it came in its own
//! transaction, so any process can go on from there.

use rusqlite::Connection;

use super::bound::{events_to_send, is_reshaped};
use crate::dispatch::renew;
use crate::outbox::endpoint::{Endpoint, stored};
use crate::probe::{kill_point, planted_bug};
use crate::store::Topic;
use crate::tables::cause::Cause;
use crate::tables::deliveries::{self, DeliveryKey, DeliveryState, NewDelivery};
use crate::tables::replays::{self, QueueState, StoredReplay};
use crate::tables::selections::replay::{Candidate, open_deliveries, positions};
use crate::tables::{audit, flows, leases, state};
use crate::{Actor, Result, Store, Tx, limits};

/// Does one batch. Returns how many events are queued so far, or `None` if there was nothing to do.
pub(super) fn step(store: &Store, number: u64) -> Result<Option<u64>> {
    let seen = store.read(|connection| {
        let Some(replay) = unfinished(connection, number)? else { return Ok(None) };
        let rest = if replay.state == QueueState::Cancelling { (0, 0) } else { replay.rest };
        Ok(Some((replay.rest, positions(connection, &replay.request.bound, &replay.request.endpoint, rest)?)))
    })?;
    let Some((rest, batch)) = seen else { return Ok(None) };
    store.write_in_background(|tx| {
        let Some(mut replay) = unfinished(tx, number)? else { return Ok(None) };
        match stored::load(tx)?.get(&replay.endpoint).filter(|endpoint| !endpoint.settings.shadow) {
            _ if replay.state == QueueState::Cancelling => cancel_batch(tx, &replay)?,
            // Another process has queued this batch since it was read.
            _ if replay.rest != rest => {}
            Some(endpoint) => queue_batch(tx, &mut replay, endpoint, &batch)?,
            None => {
                let relay = Actor::new("relay").because("its endpoint was removed or made a shadow");
                begin_cancelling(tx, number, &relay)?;
            }
        }
        Ok(Some(replay.queued))
    })
}

pub(super) fn begin_cancelling(tx: &Tx<'_>, number: u64, actor: &Actor) -> Result<()> {
    if replays::begin_cancelling(tx, number)? {
        audit::record(tx, actor, "cancel", &format!("replay {number}"))?;
    }
    Ok(())
}

fn unfinished(connection: &Connection, number: u64) -> Result<Option<StoredReplay>> {
    let replay = replays::load(connection, number)?;
    Ok(replay.filter(|replay| matches!(replay.state, QueueState::Queueing | QueueState::Cancelling)))
}

fn queue_batch(tx: &Tx<'_>, replay: &mut StoredReplay, endpoint: &Endpoint, batch: &[i64]) -> Result<()> {
    let (is_first, last) = (replay.queued == 0, replay.rest.1);
    for event in events_to_send(tx, &replay.request.bound, (replay.endpoint, endpoint), batch, &mut replay.left_out)? {
        planted_bug!(ReplayNothing => continue);
        add_delivery(tx, replay, endpoint, &event)?;
        kill_point!(Replay);
        replay.queued += 1;
    }
    replay.rest.0 = batch.last().filter(|_| batch.len() == limits::REPLAY_BATCH).map_or(last, |position| *position);
    replays::save_progress(tx, replay)?;

    // An announcement makes every relay drop the live events that it has read ahead, so avoid one for each batch. A
    // relay that holds this endpoint's lease finds the new deliveries without it.
    if is_first || replay.rest.0 == last || !leases::is_held(tx, replay.endpoint)? {
        state::announce_change(tx)?;
    }
    tx.wake(Topic::Relay);
    Ok(())
}

fn add_delivery(tx: &Tx<'_>, replay: &StoredReplay, endpoint: &Endpoint, event: &Candidate) -> Result<()> {
    let (key, now) =
        (DeliveryKey { event: event.position, endpoint: replay.endpoint, replay: replay.number }, tx.now());
    // An unsent event waits out the rest of its delay: never more than all of it, even if the clock has stepped back.
    let delay = event.delay.filter(|_| event.place.is_none() && event.first_sent_at.is_none());
    let delay = delay.map(|delay| (event.created_at.saturating_add(delay) - now).min(delay)).filter(|rest| *rest > 0);
    if delay.is_some() {
        // Lets a relay notice if the clock steps back during the delay.
        state::raise_clock_seen(tx, now)?;
    }
    let flow = flows::number(tx, replay.endpoint, &event.event_type, &event.aggregate_type)?;
    let format = event.format.unwrap_or(endpoint.settings.body);
    // The template may have changed since the replay was counted.
    let lacks_consent = !replay.request.past_window && is_reshaped(tx, (replay.endpoint, endpoint), event)?;
    deliveries::add(
        tx,
        &NewDelivery {
            key,
            flow,
            format,
            template: None,
            place: event.place,
            created_at: now,
            delay,
            mirrored_as: None,
        },
    )?;
    if lacks_consent {
        let reason = Cause::OutcomeUnknown.because("the template now gives another body than the one that was sent");
        deliveries::quarantine(tx, key, &reason, endpoint.settings.holds_lanes())?;
    } else {
        renew::renew(tx, key, &endpoint.settings)?;
    }
    // The idempotency window may close while the replay waits, and the relay must then hold the event back.
    match event.first_sent_at.filter(|_| !replay.request.past_window && endpoint.settings.idempotency_window.is_some())
    {
        Some(first_sent_at) => deliveries::set_first_sent(tx, key, first_sent_at),
        None => Ok(()),
    }
}

/// Cancels each lane from its end, so that no event is sent after an earlier one of its lane was cancelled.
fn cancel_batch(tx: &Tx<'_>, replay: &StoredReplay) -> Result<()> {
    let (mut left, reason) = (limits::REPLAY_BATCH, format!("replay {} was cancelled", replay.number));
    for in_lanes in [true, false] {
        for key in open_deliveries(tx, replay, in_lanes, left)? {
            deliveries::end(tx, key, DeliveryState::Cancelled, Some(&reason))?;
            left -= 1;
        }
    }
    if left > 0 {
        replays::finish_cancelling(tx, replay.number)?;
    }
    state::announce_change(tx)
}
