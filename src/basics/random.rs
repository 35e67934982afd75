//! Jitter and ids, from the system or from a test's seed. Secrets never come from here.

use std::time::Duration;

use parking_lot::Mutex;
use uuid::{Builder, NoContext, Timestamp, Uuid};

use crate::clock::Millis;

#[derive(Debug)]
pub(crate) struct Random {
    generator: Mutex<fastrand::Rng>,
    seeded: bool,
}

impl Random {
    pub(crate) fn new(seed: Option<u64>) -> Self {
        let generator = seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
        Self { generator: Mutex::new(generator), seeded: seed.is_some() }
    }

    /// A UUIDv7.
    pub(crate) fn id(&self, now: Millis) -> String {
        let now = now.max(0).unsigned_abs();
        let id = if self.seeded {
            let mut bytes = [0; 10];
            self.generator.lock().fill(&mut bytes);
            Builder::from_unix_timestamp_millis(now, &bytes).into_uuid()
        } else {
            Uuid::new_v7(Timestamp::from_unix(NoContext, now / 1000, (now % 1000) as u32 * 1_000_000))
        };
        id.to_string()
    }

    pub(crate) fn number(&self) -> i64 {
        self.generator.lock().i64(1..)
    }

    /// Between 80% and all of `wait`: retries spread out, and none is later than promised.
    pub(crate) fn jitter(&self, wait: Duration) -> Duration {
        wait.mul_f64(1.0 - 0.2 * self.generator.lock().f64())
    }
}
