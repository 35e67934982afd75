//! Which chore runs when. It goes by elapsed time, so a step of the wall clock neither hurries nor stalls one.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use crate::ops::alerts::{self, AlertKind, Concern};
use crate::ops::chore::Chore;
use crate::{Store, limits};

pub(crate) struct ChoreSchedule {
    store: Store,
    slots: Vec<Slot>,
}

struct Slot {
    chore: Box<dyn Chore>,
    due: Duration,
    /// False until the first success, since an earlier run may have left its alert open.
    is_healthy: bool,
}

impl ChoreSchedule {
    pub(super) fn new(store: Store, chores: Vec<Box<dyn Chore>>) -> Self {
        let slots = chores.into_iter().map(|chore| Slot { chore, due: Duration::ZERO, is_healthy: false }).collect();
        Self { store, slots }
    }

    pub(crate) fn is_due(&self) -> bool {
        self.slots.iter().any(|slot| slot.due <= self.store.clock().elapsed())
    }

    /// Gives each chore that is due one slice, and returns the wait until the next is due.
    pub(crate) fn step(&mut self) -> Duration {
        let clock = self.store.clock();
        for slot in self.slots.iter_mut().filter(|slot| slot.due <= clock.elapsed()) {
            let wait = slot.run(&self.store);
            slot.due = clock.elapsed().saturating_add(wait);
        }
        let next = self.slots.iter().map(|slot| slot.due.saturating_sub(clock.elapsed())).min();
        next.unwrap_or(Duration::MAX).min(limits::CHORE_RETRY)
    }
}

impl Slot {
    /// One chore's failure must not end the others, and with nobody on call it must not pass unseen.
    fn run(&mut self, store: &Store) -> Duration {
        let name = self.chore.name();
        let outcome = match panic::catch_unwind(AssertUnwindSafe(|| self.chore.step(store))) {
            Ok(outcome) => outcome.map_err(|error| error.one_line()),
            Err(_) => Err("it panicked".to_owned()),
        };
        let reported = match &outcome {
            Ok(_) if self.is_healthy => Ok(()),
            Ok(_) => alerts::resolve(store, AlertKind::ChoreFailed, &format!("chore {name}")),
            Err(cause) => {
                let message = format!("the {name} chore fails: {cause}");
                alerts::raise(
                    store,
                    &Concern::new(AlertKind::ChoreFailed, format!("chore {name}"), message, "sealpost doctor"),
                )
            }
        };
        self.is_healthy = outcome.is_ok() && reported.is_ok();
        if let (Err(cause), Err(_)) = (&outcome, reported) {
            tracing::error!(chore = name, cause, "a chore fails, and its alert cannot be saved");
        }
        outcome.unwrap_or(limits::CHORE_RETRY)
    }
}
