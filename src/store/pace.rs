//! Gaps in background work. SQLite's lock is not fair between processes: without gaps, another program never gets it.

use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::limits;

/// Shorter pauses are added up, since a sleep cannot be that exact and another program would miss the gap.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Pace(Mutex<Times>);

#[derive(Default)]
struct Times {
    pause_until: Option<Instant>,
    other_writer_at: Option<Instant>,
}

impl Times {
    fn is_file_shared(&self) -> bool {
        self.other_writer_at.is_some_and(|seen| seen.elapsed() < limits::SHARED_FILE_MEMORY)
    }
}

impl Pace {
    pub(super) fn saw_other_writer(&self) {
        self.0.lock().other_writer_at = Some(Instant::now());
    }

    pub(super) fn is_file_shared(&self) -> bool {
        self.0.lock().is_file_shared()
    }

    pub(super) fn give_way(&self) {
        let pause = self.0.lock().pause_until.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now()));
        if pause >= SHORTEST_PAUSE {
            thread::sleep(pause);
        }
    }

    /// Schedules a pause in proportion to how long the lock was held.
    pub(super) fn held_since(&self, locked_at: Instant) {
        let held = locked_at.elapsed();
        let mut times = self.0.lock();
        let shared = times.is_file_shared();
        // Even alone we leave a gap, or a first outside writer would never be seen. Randomness keeps the gaps out of
        // step with the other program's retries.
        let factor = if shared { 2.0 + fastrand::f64() } else { 0.1 + 0.3 * fastrand::f64() };
        let start = times.pause_until.map_or(locked_at, |at| at.max(locked_at));
        times.pause_until = Some(start + held + held.mul_f64(factor).min(limits::LONGEST_REST));
    }
}
