//! Tells the application of alerts, whichever program raised them.

use std::time::Duration;

use super::Chore;
use crate::ops::alerts::{Alert, ledger};
use crate::{Result, Store, limits};

pub(super) struct Callback<F>(pub(super) F);

impl<F: FnMut(&Alert) + Send> Chore for Callback<F> {
    fn name(&self) -> &'static str {
        "callback"
    }

    fn step(&mut self, store: &Store) -> Result<Duration> {
        let Some(alert) = ledger::take_uncalled(store)? else { return Ok(limits::CHORE_LOOK) };
        // A panic that reached the rota would raise an alert, which would come back here.
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.0(&alert))).is_err() {
            tracing::error!(kind = alert.kind, subject = alert.subject, "the alert callback panicked");
        }
        Ok(Duration::ZERO)
    }
}
