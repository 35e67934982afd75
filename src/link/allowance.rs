//! How fast one box may fill its hub's inbox.

use std::time::{Duration, Instant};

use crate::limits::link::{BURST, BYTES_A_SECOND, EVENTS_A_SECOND};

/// When all that it has sent would have been through at the allowed rate.
#[derive(Default)]
pub(super) struct Allowance(Option<Instant>);

impl Allowance {
    pub(super) fn spend(&mut self, (events, bytes): (usize, usize), now: Instant) {
        let seconds = (events as f64 / EVENTS_A_SECOND as f64).max(bytes as f64 / BYTES_A_SECOND as f64);
        self.0 = Some(self.0.map_or(now, |until| until.max(now)) + Duration::from_secs_f64(seconds));
    }

    /// How long its next request must wait.
    pub(super) fn wait(&self, now: Instant) -> Duration {
        self.0.map_or(Duration::ZERO, |until| until.saturating_duration_since(now + BURST))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_free_and_a_flood_goes_at_the_rate_of_its_events_or_its_bytes() {
        for batch in [(1000, 10), (1, 1 << 20)] {
            let (mut allowance, start) = (Allowance::default(), Instant::now());
            let mut now = start;
            for sent in 0..100_u64 {
                now += allowance.wait(now);
                assert_eq!(now - start, Duration::from_secs(sent.saturating_sub(30)));
                allowance.spend(batch, now);
            }
            assert!(allowance.wait(now + Duration::from_secs(1)).is_zero());
        }
    }
}
