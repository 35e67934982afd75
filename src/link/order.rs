//! The order in which due deliveries enter a peer's log, which is the order in which the peer handles them.

use std::collections::{BTreeMap, HashSet};

use rusqlite::Connection;

use crate::dispatch::backlog::Rules;
use crate::dispatch::settle::{NextState, Settlement, settle};
use crate::limits::link::BATCH_EVENTS;
use crate::tables::deliveries::DeliveryKey;
use crate::tables::due::{self, DueDelivery, Search};
use crate::tables::peer_log::{self, Side};
use crate::tables::peers::{self, LogOffset, Peer};
use crate::tables::{endpoints, pause, replays};
use crate::{Endpoint, Result, Store, Tx, limits};

/// Within each of these, the oldest event goes first.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Priority {
    First,
    Live,
    /// An aggregate with both live and replayed events. If the live ones went first, the peer would end at an old state.
    Merged,
    Replayed,
}

pub(super) fn endpoint_of(connection: &Connection, peer: &Peer) -> Result<Endpoint> {
    Ok(Endpoint::from_stored(&peer.name, &endpoints::settings(connection, &peer.name)?.unwrap_or_default()))
}

/// Adds the next batch to the log. Returns false if it did a step of a replay's queueing instead: until that has ended,
/// there is no telling which live events must wait for the replay. Also if a snapshot has yet to find a row.
pub(super) fn append(store: &Store, endpoint: i64, run: i64) -> Result<bool> {
    store.continue_snapshots(endpoint)?;
    match store.read(|connection| replays::queueing_for(connection, endpoint))? {
        Some(replay) => store.continue_replay(replay, |_| false).map(|_| false),
        None if !store.read(|connection| due::is_any_due(connection, endpoint, store.now()))? => Ok(false),
        None => store.write_in_background(|tx| append_due(tx, endpoint, run)).map(|()| true),
    }
}

/// Appends the due deliveries, and those that wait only for them.
fn append_due(tx: &Tx<'_>, endpoint: i64, run: i64) -> Result<()> {
    let end = peer_log::end(tx, endpoint)?;
    let Some(peer) = peers::numbered(tx, endpoint)?.filter(|peer| peer.acked.number >= end.number) else {
        return Ok(());
    };
    let own = endpoint_of(tx, &peer)?;
    // The alerts that pass a pause of all sending cannot wait for a replay, which does not.
    let replays = if pause::is_on(tx)? { Vec::new() } else { replays::sending_to(tx, endpoint)? };
    let (mut next, mut merged, mut outdated, mut rules) =
        (BTreeMap::new(), HashSet::new(), Vec::new(), Rules::of(&own.settings));
    for is_replay in [false, true] {
        for search in [Search::First, Search::Retries(tx.now()), Search::UntriedFrom(0)] {
            let mut room = BATCH_EVENTS;
            due::scan(tx, (endpoint, is_replay), search, |mut delivery| {
                room -= 1;
                if !merged.contains(&delivery.key) && rules.judge(tx, tx.store().clock(), &mut delivery)? {
                    outdated.push(Settlement::new(delivery, None, NextState::Outdated));
                    return Ok(room > 0 && outdated.len() < limits::OUTDATED_ROWS);
                }
                let mut priority = if is_replay { Priority::Replayed } else { Priority::Live };
                if let Some(lane) = delivery.lane.filter(|_| !is_replay) {
                    for &replay in &replays {
                        if let Some(replayed) = peer_log::due_in_lane(tx, (endpoint, replay, lane), tx.now())? {
                            priority = Priority::Merged;
                            merged.insert(replayed.key);
                            next.insert((priority, replayed.key), replayed);
                        }
                    }
                }
                if !merged.contains(&delivery.key) {
                    next.insert((ahead_if_first(priority, &delivery), delivery.key), delivery);
                }
                Ok(room > 0)
            })?;
        }
    }
    let mut at = LogOffset { run, ..end };
    while at.number < end.number + BATCH_EVENTS as i64 {
        let others = (Priority::Live, DeliveryKey { event: 0, endpoint, replay: 0 })..;
        let turn = next.range(others).next().filter(|_| (at.number - end.number + 1) % limits::FIRST_TURNS as i64 == 0);
        let Some((&(priority, key), &delivery)) = turn.or(next.first_key_value()) else { break };
        at.number += 1;
        next.remove(&(priority, key));
        peer_log::append(tx, at, key)?;
        if let Some(mut follower) = due::next_in_lane(tx, &delivery)?
            && !rules.judge(tx, tx.store().clock(), &mut follower)?
        {
            next.insert((ahead_if_first(priority.max(Priority::Live), &follower), follower.key), follower);
        }
    }
    settle(tx, &own, &outdated)?;
    if at.number > end.number { peer_log::advance(tx, endpoint, Side::Sent, at) } else { Ok(()) }
}

fn ahead_if_first(priority: Priority, delivery: &DueDelivery) -> Priority {
    if delivery.is_first && priority == Priority::Live { Priority::First } else { priority }
}
