//! Which chore runs when. It goes by elapsed time, so a step of the wall clock neither hurries nor stalls one.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use crate::ops::alerts::{self, AlertKind, Concern};
use crate::{Result, Store, limits};

pub(crate) struct ChoreSchedule {
    pub(super) store: Store,
    pub(super) chores: Vec<Chore>,
}

/// Does one short slice of work, and returns the wait until the next: zero if there is more to do at once.
type Step = Box<dyn FnMut(&Store) -> Result<Duration> + Send>;

/// One job that recurs. Any number of processes may run it on one file, and an idle one must write nothing.
pub(super) struct Chore {
    /// For the log, and for the alert that fires while it fails.
    pub(super) name: &'static str,
    step: Step,
    due: Duration,
    /// False until the first success, since an earlier run may have left its alert open.
    is_healthy: bool,
}

impl ChoreSchedule {
    pub(crate) fn is_due(&self) -> bool {
        self.chores.iter().any(|chore| chore.due <= self.store.clock().elapsed())
    }

    /// Gives each chore that is due one slice, and returns the wait until the next is due.
    pub(crate) fn step(&mut self) -> Duration {
        let clock = self.store.clock();
        for chore in self.chores.iter_mut().filter(|chore| chore.due <= clock.elapsed()) {
            let wait = chore.run(&self.store);
            chore.due = clock.elapsed().saturating_add(wait);
        }
        let next = self.chores.iter().map(|chore| chore.due.saturating_sub(clock.elapsed())).min();
        next.unwrap_or(Duration::MAX).min(limits::CHORE_RETRY)
    }
}

impl Chore {
    pub(super) fn new(name: &'static str, step: Step) -> Self {
        Self { name, step, due: Duration::ZERO, is_healthy: false }
    }

    /// One chore's failure must not end the others, and with nobody on call it must not pass unseen.
    fn run(&mut self, store: &Store) -> Duration {
        let (name, subject) = (self.name, format!("chore {}", self.name));
        let outcome = match panic::catch_unwind(AssertUnwindSafe(|| (self.step)(store))) {
            Ok(outcome) => outcome.map_err(|error| error.one_line()),
            Err(_) => Err("it panicked".to_owned()),
        };
        let reported = match &outcome {
            Ok(_) if self.is_healthy => Ok(()),
            Ok(_) => alerts::resolve(store, AlertKind::ChoreFailed, &subject),
            Err(cause) => {
                let message = format!("the {name} chore fails: {cause}");
                alerts::raise(store, &Concern::new(AlertKind::ChoreFailed, subject, message, "sealpost doctor"))
            }
        };
        self.is_healthy = outcome.is_ok() && reported.is_ok();
        if let (Err(cause), Err(_)) = (&outcome, reported) {
            tracing::error!(chore = name, cause, "a chore fails, and its alert cannot be saved");
        }
        outcome.unwrap_or(limits::CHORE_RETRY)
    }
}
