//! The order in which due deliveries enter a peer's log, which is the order in which the peer handles them.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use crate::limits::link::BATCH_EVENTS;
use crate::tables::due::{self, Search};
use crate::tables::peer_log::{self, Side};
use crate::tables::peers::{self, LogOffset};
use crate::tables::{pause, replays};
use crate::{Result, Store, Tx};

/// Within each of these, the oldest event goes first.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Priority {
    Live,
    /// An aggregate with both live and replayed events. If the live ones went first, the peer would end at an old state.
    Merged,
    Replayed,
}

/// Adds the next batch to the log. Returns false if it did a step of a replay's queueing instead: until that has ended,
/// there is no telling which live events must wait for the replay.
pub(super) fn append(store: &Store, endpoint: i64, run: i64) -> Result<bool> {
    match store.read(|connection| replays::queueing_for(connection, endpoint))? {
        Some(replay) => store.continue_replay(replay, |_| false).map(|_| false),
        None => store.write_in_background(|tx| append_due(tx, endpoint, run)).map(|()| true),
    }
}

/// Appends the due deliveries, and those that wait only for them.
fn append_due(tx: &Tx<'_>, endpoint: i64, run: i64) -> Result<()> {
    let end = peer_log::end(tx, endpoint)?;
    if peers::numbered(tx, endpoint)?.is_none_or(|peer| peer.acked.number < end.number) {
        return Ok(());
    }
    // The alerts that pass a pause of all sending cannot wait for a replay, which does not.
    let replays = if pause::is_on(tx)? { Vec::new() } else { replays::sending_to(tx, endpoint)? };
    let (mut next, mut merged) = (BinaryHeap::new(), HashSet::new());
    for is_replay in [false, true] {
        for search in [Search::Retries(tx.now()), Search::UntriedFrom(0)] {
            let mut room = BATCH_EVENTS;
            due::scan(tx, (endpoint, is_replay), search, |delivery| {
                let mut priority = if is_replay { Priority::Replayed } else { Priority::Live };
                if let Some(lane) = delivery.lane.filter(|_| !is_replay) {
                    for &replay in &replays {
                        if let Some(key) = peer_log::due_in_lane(tx, (endpoint, replay, lane), tx.now())? {
                            priority = Priority::Merged;
                            merged.insert(key);
                            next.push(Reverse((priority, key, delivery.lane)));
                        }
                    }
                }
                if !merged.contains(&delivery.key) {
                    next.push(Reverse((priority, delivery.key, delivery.lane)));
                }
                room -= 1;
                Ok(room > 0)
            })?;
        }
    }
    let mut at = LogOffset { run, ..end };
    while at.number < end.number + BATCH_EVENTS as i64
        && let Some(Reverse((priority, key, lane))) = next.pop()
    {
        at.number += 1;
        peer_log::append(tx, at, key)?;
        let follower = lane.map(|lane| peer_log::next_in_lane(tx, key, lane)).transpose()?.flatten();
        next.extend(follower.map(|key| Reverse((priority, key, lane))));
    }
    if at.number > end.number { peer_log::advance(tx, endpoint, Side::Sent, at) } else { Ok(()) }
}
