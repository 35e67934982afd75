//! Takes up replays that nobody has finished queueing or cancelling.

use std::time::Duration;

use super::queue;
use crate::ops::chores::Chore;
use crate::{Result, Store, limits};

pub(crate) struct Replays;

impl Chore for Replays {
    fn name(&self) -> &'static str {
        "replay"
    }

    fn step(&mut self, store: &Store) -> Result<Duration> {
        let sql = "SELECT min(number) FROM sealpost_replays WHERE state IN ('queueing', 'cancelling')";
        match store.read(|connection| Ok(connection.prepare_cached(sql)?.query_row([], |row| row.get(0))?))? {
            Some(number) => queue::step(store, number).and(Ok(Duration::ZERO)),
            None => Ok(limits::CHORE_LOOK),
        }
    }
}
