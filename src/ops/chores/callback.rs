//! Tells the application of alerts, whichever program raised them.

use std::time::Duration;

use crate::tables::alerts::{self, Alert};
use crate::tables::role::FileRole;
use crate::{Result, Store, clock, limits};

pub(super) fn step(store: &Store, callback: &mut impl FnMut(&Alert)) -> Result<Duration> {
    // A new callback is not told of alerts that were resolved long ago.
    let since = store.now() - clock::millis(limits::ALERT_NEWS);
    if !store.read(|connection| alerts::has_uncalled(connection, since))? || store.role()? != FileRole::Live {
        return Ok(limits::CHORE_POLL);
    }
    let taken = store.write_in_background(|tx| alerts::take_uncalled(tx, since))?;
    let Some(alert) = taken else { return Ok(limits::CHORE_POLL) };
    // A panic that reached the schedule would raise an alert, which would call the callback again.
    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| callback(&alert))).is_err() {
        tracing::error!(kind = alert.kind, subject = alert.subject, "the alert callback panicked");
    }
    Ok(Duration::ZERO)
}
