//! Takes up replays that nobody has finished queueing or cancelling.

use std::time::Duration;

use super::queue;
use crate::tables::replays;
use crate::{Result, Store, limits};

pub(crate) fn step(store: &Store) -> Result<Duration> {
    match store.read(replays::first_unfinished)? {
        Some(number) => queue::step(store, number).and(Ok(Duration::ZERO)),
        None => Ok(limits::CHORE_POLL),
    }
}
