//! Checks on a schedule.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use super::check::{Check, validate_all};
use super::results;
use crate::tables::checks::CheckReport;
use crate::{ChoresBuilder, Result, Store, limits};

impl ChoresBuilder {
    /// Runs these checks at the start and then [`every`](Check::every) so often, in place of any given before.
    ///
    /// A check that finds something, or cannot run, has an alert open until a run finds nothing.
    pub fn checks(self, checks: impl IntoIterator<Item = Check>) -> Self {
        let checks = Vec::from_iter(checks);
        // Wrong SQL does not stop the start: the application's tables may come later, and deliveries matter more.
        match validate_all(&checks) {
            Ok(()) => self.with("reconcile", scheduled(checks)),
            Err(error) => self.failing(error),
        }
    }
}

fn scheduled(checks: Vec<Check>) -> impl FnMut(&Store) -> Result<Duration> {
    // For each check, in elapsed time.
    let mut due = vec![Duration::ZERO; checks.len()];
    move |store| {
        let clock = store.clock();
        let next = checks.iter().zip(&mut due).min_by_key(|(_, due)| **due);
        if let Some((check, due)) = next.filter(|(_, due)| **due <= clock.elapsed()) {
            let mut report = run(store, check);
            if results::is_news(store, &report)? {
                results::keep(store, &mut report)?;
            }
            *due = clock.elapsed() + check.every.0;
        }
        Ok(due.iter().min().map_or(limits::LONGEST_WAIT, |due| due.saturating_sub(clock.elapsed())))
    }
}

/// One check's failure must not keep the others from their turn.
fn run(store: &Store, check: &Check) -> CheckReport {
    let error = match panic::catch_unwind(AssertUnwindSafe(|| store.run_check(check))) {
        Ok(Ok(report)) => return report,
        Ok(Err(error @ crate::Error::Invalid { .. })) => error.one_line(),
        Ok(Err(error)) => format!("{}: {}", check.label(), error.one_line()),
        Err(_) => format!("{} panicked", check.label()),
    };
    CheckReport { error: Some(error), ..CheckReport::empty(check, store.now()) }
}
