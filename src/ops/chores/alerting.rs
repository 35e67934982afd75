//! Fires and resolves the alerts that follow from what the file holds.

use std::time::Duration;

use super::cpu_budget::CpuBudget;
use crate::ops::alerts::changes;
use crate::ops::alerts::evaluation::Evaluation;
use crate::ops::backlog::Backlogs;
use crate::ops::report::{Reporter, Reveal};
use crate::tables::alerts;
use crate::tables::reports::sources;
use crate::tables::role::FileRole;
use crate::{Result, Store};

pub(super) fn new() -> impl FnMut(&Store) -> Result<Duration> {
    let mut budget = CpuBudget::default();
    move |store| {
        let (evaluation, seen) = budget.read(store, |connection| {
            let reporter = Reporter::new(connection, store, Reveal::Nothing)?;
            let evaluation =
                Evaluation::new(&reporter, &Backlogs::read(&reporter)?, &sources::open(connection, reporter.now)?)?;
            Ok((evaluation, alerts::revision(connection)?))
        })?;
        let has_changed = evaluation.new_concerns().next().is_some() || evaluation.ended().next().is_some();
        // What fired on a copy would be sent after `adopt`, as news. `status` shows it all the same.
        if has_changed && store.role()? == FileRole::Live {
            changes::change(store, |tx| {
                // Another process has changed the alerts since our read, perhaps on newer facts. The next step decides.
                if alerts::revision(tx)? != seen {
                    return Ok(Vec::new());
                }
                let closed = evaluation.ended().map(|alert| alerts::close(tx, &alert.kind, &alert.subject));
                let fired = evaluation.new_concerns().map(|concern| alerts::fire(tx, concern));
                closed.chain(fired).filter_map(Result::transpose).collect()
            })?;
        }
        Ok(budget.pause())
    }
}
