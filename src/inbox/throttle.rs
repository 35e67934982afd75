//! Bounds the rate of log lines that a stranger or a lasting fault can cause.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::Clock;
use crate::limits;

/// For each of a few causes: when it may next be logged, and how often it came up in the meantime.
pub(crate) struct Throttle<Cause>(Mutex<HashMap<Cause, (Duration, u64)>>);

impl<Cause> Default for Throttle<Cause> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Cause: Eq + Hash> Throttle<Cause> {
    /// If `cause` may be logged now, the number of times it was not since its last line.
    pub(crate) fn admit(&self, cause: Cause, clock: &Clock) -> Option<u64> {
        let now = clock.elapsed();
        let mut causes = self.0.lock();
        let (quiet_until, repeats) = causes.entry(cause).or_default();
        if now < *quiet_until {
            *repeats += 1;
            return None;
        }
        *quiet_until = now + limits::INBOX_LOG_INTERVAL;
        Some(std::mem::take(repeats))
    }
}
