//! Kill points and planted bugs, for `tests/proofs`. Without the `_proofs` feature they compile to nothing.
//!
//! A test picks one by its name, so adding one takes only the line that marks the place.

/// A place at which a test can kill the process.
macro_rules! kill_point {
    ($point:ident) => {
        #[cfg(feature = "_proofs")]
        $crate::probe::switches::reach(stringify!($point));
    };
}

/// A mistake that a test can switch on, to show that its checker would notice.
macro_rules! planted_bug {
    ($bug:ident => $mistake:expr) => {
        #[cfg(feature = "_proofs")]
        if $crate::probe::switches::is_planted(stringify!($bug)) {
            $mistake;
        }
    };
}

pub(crate) use {kill_point, planted_bug};

#[cfg(feature = "_proofs")]
pub(crate) mod switches {
    use std::cell::Cell;
    use std::sync::OnceLock;
    use std::sync::atomic::{AtomicU64, Ordering};

    type Hook = Box<dyn Fn(&str) + Send + Sync>;

    /// Called at each kill point with its name. Unless a test sets it first, `SEALPOST_KILL_AT` decides.
    pub static AT_KILL_POINT: OnceLock<Hook> = OnceLock::new();

    /// The bug that all threads have. It is for child processes.
    pub static PLANTED_EVERYWHERE: OnceLock<&str> = OnceLock::new();

    thread_local! {
        /// The bug that this thread has, so that the tests beside it are not affected.
        pub static PLANTED: Cell<Option<&'static str>> = const { Cell::new(None) };
    }

    /// Passes the kill point of this name.
    pub fn reach(point: &str) {
        AT_KILL_POINT.get_or_init(abort_as_the_environment_says)(point);
    }

    /// `SEALPOST_KILL_AT=Backup` aborts at that point, and `Backup:2` after passing it twice.
    fn abort_as_the_environment_says() -> Hook {
        let setting = std::env::var("SEALPOST_KILL_AT").unwrap_or_default();
        let (wanted, passes) = setting.split_once(':').unwrap_or((&setting, "0"));
        let passes: u64 = passes.parse().expect("SEALPOST_KILL_AT is a name, or a name, a colon and a count");
        let (wanted, passed) = (wanted.to_owned(), AtomicU64::new(0));
        Box::new(move |point| {
            if point == wanted && passed.fetch_add(1, Ordering::SeqCst) == passes {
                std::process::abort();
            }
        })
    }

    pub(crate) fn is_planted(bug: &str) -> bool {
        PLANTED.get().or(PLANTED_EVERYWHERE.get().copied()) == Some(bug)
    }
}
