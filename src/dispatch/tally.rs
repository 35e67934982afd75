//! Totals and history, added up over a batch and written with it.

use std::collections::BTreeMap;

use rusqlite::Connection;

use crate::Result;
use crate::clock::Millis;
use crate::tables::flows::{self, Counts};
use crate::tables::history;

#[derive(Default)]
pub(crate) struct Tally {
    flows: BTreeMap<i64, Counts>,
    /// By minute, flow and bucket.
    history: BTreeMap<(i64, i64, i64), i64>,
}

impl Tally {
    pub(crate) fn flow(&mut self, flow: i64) -> &mut Counts {
        self.flows.entry(flow).or_default()
    }

    pub(crate) fn note(&mut self, flow: i64, at: Millis, bucket: i64) {
        *self.history.entry((at / 60_000, flow, bucket)).or_default() += 1;
    }

    pub(crate) fn save(self, connection: &Connection) -> Result<()> {
        self.flows.iter().try_for_each(|(flow, counts)| flows::add(connection, *flow, counts))?;
        let add = |((minute, flow, bucket), count)| history::add(connection, minute, flow, bucket, count);
        self.history.into_iter().try_for_each(add)
    }
}
