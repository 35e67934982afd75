//! Wall time and elapsed time, from the system or from a test.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

/// Wall time as the file stores it: milliseconds since 1970. It can step either way.
pub(crate) type Millis = i64;

pub(crate) fn millis(duration: Duration) -> Millis {
    Millis::try_from(duration.as_millis()).unwrap_or(Millis::MAX)
}

/// A span of wall time; none at all if it is negative.
pub(crate) fn duration(span: Millis) -> Duration {
    Duration::from_millis(span.max(0).unsigned_abs())
}

pub(crate) fn to_millis(time: SystemTime) -> Millis {
    time.duration_since(UNIX_EPOCH).map_or(0, millis)
}

pub(crate) fn to_system_time(time: Millis) -> SystemTime {
    UNIX_EPOCH + duration(time)
}

/// RFC 3339 in UTC, with milliseconds.
pub(crate) fn rfc3339(time: Millis) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(time).unwrap_or(jiff::Timestamp::MAX))
}

#[derive(Clone, Debug)]
pub(crate) enum Clock {
    System { started: Instant },
    Manual(ManualClock),
}

impl Clock {
    pub(crate) fn system() -> Self {
        Self::System { started: Instant::now() }
    }

    pub(crate) fn now(&self) -> Millis {
        to_millis(match self {
            Self::System { .. } => SystemTime::now(),
            Self::Manual(clock) => clock.now(),
        })
    }

    /// Time since this clock was made. It never steps, and means nothing to another process.
    pub(crate) fn elapsed(&self) -> Duration {
        match self {
            Self::System { started } => started.elapsed(),
            Self::Manual(clock) => clock.0.lock().elapsed,
        }
    }

    /// The system's boot id and the time since that boot, on which all processes agree. `None` except on Linux.
    pub(crate) fn uptime(&self) -> Option<(String, Millis)> {
        if let Self::Manual(clock) = self {
            let time = clock.0.lock();
            return Some((format!("{:016x}", time.boot), millis(time.elapsed)));
        }
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let seconds = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
        Some((boot.trim().to_owned(), millis(Duration::try_from_secs_f64(seconds).ok()?)))
    }
}

/// A clock that moves only when told to. Clones share one time.
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<Mutex<ManualTime>>);

#[derive(Debug)]
struct ManualTime {
    wall: SystemTime,
    elapsed: Duration,
    boot: u64,
}

impl ManualClock {
    /// A clock that stands at `now`. To a file that is opened with it, the machine has restarted.
    pub fn new(now: SystemTime) -> Self {
        Self(Arc::new(Mutex::new(ManualTime { wall: now, elapsed: Duration::ZERO, boot: fastrand::u64(..) })))
    }

    /// The time it shows.
    pub fn now(&self) -> SystemTime {
        self.0.lock().wall
    }

    /// Lets time pass.
    pub fn advance(&self, by: Duration) {
        let mut time = self.0.lock();
        time.wall += by;
        time.elapsed += by;
    }

    /// Changes the date while no time passes, as a time server or a flat battery does.
    pub fn set(&self, now: SystemTime) {
        self.0.lock().wall = now;
    }
}
