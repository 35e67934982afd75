//! Notes the backlog's size for the charts, when it has changed.

use std::time::Duration;

use rusqlite::Connection;

use super::cpu_budget::CpuBudget;
use crate::clock::Millis;
use crate::ops::backlog::Backlogs;
use crate::ops::report::{Reporter, Reveal};
use crate::tables::history::{self, MINUTE};
use crate::{Result, Store};

pub(super) fn new() -> impl FnMut(&Store) -> Result<Duration> {
    let mut budget = CpuBudget::default();
    move |store| {
        let now = store.now();
        if let Some(count) = budget.read(store, |connection| worth_noting(connection, store, now))? {
            store.write_in_background(|tx| history::add_sample(tx, now, count))?;
        }
        Ok(budget.pause())
    }
}

/// A change is noted once a minute, and a minute's new peak at once. So is the end of a backlog, so that an idle file
/// gets no later write.
fn worth_noting(connection: &Connection, store: &Store, now: Millis) -> Result<Option<u64>> {
    let samples = history::samples(connection, now / MINUTE * MINUTE, now)?;
    let (noted_at, noted) = samples.last().copied().unwrap_or((0, 0));
    let peak = samples.iter().map(|(_, count)| *count).max().unwrap_or(0);
    let count = Backlogs::read(&Reporter::new(connection, store, Reveal::Nothing)?)?.total.due();
    Ok((count != noted && (count > peak || count == 0 || now - noted_at >= MINUTE)).then_some(count))
}
