//! Chooses which due deliveries a relay takes on next.

use std::collections::HashSet;

use rusqlite::Connection;

use super::breaker::Allowed;
use super::job::{ClaimedDelivery, Job};
use super::read_ahead::ReadAhead;
use super::schedule::Demand;
use crate::Result;
use crate::clock::Millis;
use crate::dispatch::event::Loader;
use crate::store::Tx;
use crate::tables::deliveries::{self, DeliveryKey};
use crate::tables::due::{self, DueDelivery, Search};

/// As many due deliveries as the schedule wants, leaving out those that are `taken` already.
pub(super) fn due(
    connection: &Connection,
    endpoint: i64,
    now: Millis,
    demand: &Demand,
    taken: &HashSet<DeliveryKey>,
    read_ahead: &mut ReadAhead,
) -> Result<Vec<Job>> {
    let mut loader = Loader::default();
    let (mut jobs, mut bytes, mut found) = (Vec::new(), 0, HashSet::new());
    for (is_replay, most, free_slots) in
        [(false, demand.jobs, demand.free_slots), (true, demand.jobs.min(demand.replays), demand.free_replay_slots)]
    {
        let wants_more =
            |count, bytes| count < most && bytes < demand.most_bytes && (bytes < demand.bytes || count < free_slots);
        if !wants_more(jobs.len(), bytes) {
            continue;
        }
        let queue = (endpoint, is_replay);
        let mut add = |search, count: usize| -> Result<bool> {
            let until = jobs.len() + count;
            if count == 0 || !wants_more(jobs.len(), bytes) {
                return Ok(jobs.is_empty());
            }
            due::scan(connection, queue, search, |delivery| {
                if !taken.contains(&delivery.key) && found.insert(delivery.key) {
                    let event = read_ahead.load(connection, &mut loader, delivery.key.event)?;
                    bytes += event.row.payload_bytes();
                    jobs.push(Box::new(ClaimedDelivery {
                        delivery,
                        event,
                        shape: loader.shape(connection, delivery.format, delivery.template)?,
                        is_retry: matches!(search, Search::Retries(_)),
                        fetched_in_doubt: demand.doubt.is_some(),
                        is_probe: false,
                        prepared: None,
                    }));
                }
                Ok(jobs.len() < until && wants_more(jobs.len(), bytes))
            })?;
            Ok(jobs.is_empty())
        };
        if demand.allowed == Allowed::All {
            // Retries get the first half, so that neither they nor the untried can starve the other.
            add(Search::Retries(now), (most + usize::from(!demand.last_was_retry)) / 2)?;
        }
        if let Some(turn) = demand.doubt
            && let Some(ends) = due::untried_ends(connection, queue)?
        {
            for draw in taken.len()..taken.len() + most {
                add(sample(turn.wrapping_add(draw as u64), ends), 1)?;
            }
        }
        let has_found_none = add(Search::UntriedFrom(0), most)?;
        let probes = usize::from(demand.may_probe && has_found_none);
        add(Search::Retries(now), if demand.allowed == Allowed::All { most } else { probes })?;
    }
    Ok(jobs)
}

/// Where to look for an untried event on this turn, so that no run of bad events hides the good ones: at the newest, at
/// the oldest, and twice in between.
fn sample(turn: u64, (oldest, newest): (i64, i64)) -> Search {
    // Multiples of the golden ratio fall evenly over a range, however many of them are taken.
    let fraction = i128::from(turn.wrapping_mul(0x9E37_79B9_7F4A_7C15));
    match turn % 4 {
        0 => Search::UntriedBackFrom(newest),
        1 => Search::UntriedFrom(oldest),
        _ => Search::UntriedFrom(oldest + ((fraction * i128::from(newest - oldest)) >> 64) as i64),
    }
}

/// Records, before the request leaves, when the receiver may first have seen it.
pub(super) fn stamp(tx: &Tx<'_>, delivery: &mut DueDelivery, now: Millis) -> Result<()> {
    if delivery.progress.first_sent_at.is_none() {
        deliveries::set_first_sent(tx, delivery.key, now)?;
        (delivery.progress.first_sent_at, delivery.stamped) = (Some(now), true);
    }
    Ok(())
}
