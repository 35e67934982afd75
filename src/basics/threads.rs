//! The one way to start, stop and join a background thread.
//!
//! A thread that lives as long as a relay, an inbox or the like belongs to that part's [`Threads`]. One that ends by
//! itself when its job is done is started with [`detach`] or [`scoped`].

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{Builder, Scope, ScopedJoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, TryRecvError, bounded};
use parking_lot::Mutex;

use super::error::{Error, Result};

/// The owner's side of a part's threads. Dropping it stops them without waiting, and clears their failure, so that a
/// new part can take over.
pub(crate) struct Threads {
    status: Arc<Status>,
    running: Running,
    /// Neither channel carries anything: closing it is the signal.
    stop: Option<Sender<()>>,
    ended: Receiver<()>,
    interrupt: Option<AssertUnwindSafe<Box<dyn FnOnce() + Send + Sync>>>,
}

/// The threads' side: tells them when to stop. The owner's `join` waits until every clone is dropped.
#[derive(Clone)]
pub(crate) struct Running {
    part: &'static str,
    status: Weak<Status>,
    /// Closes at the stop, for a thread that must `select!` on other channels too.
    pub(crate) stopped: Receiver<()>,
    alive: Option<Sender<()>>,
}

#[derive(Default)]
struct Status {
    path: PathBuf,
    /// The problem and the hint, from the first thread that failed.
    failure: OnceLock<(String, String)>,
}

/// All the [`Threads`] of one store, for its health check.
#[derive(Default)]
pub(crate) struct Registry(Mutex<Vec<Weak<Status>>>);

impl Registry {
    pub(crate) fn add(&self, part: &'static str, path: PathBuf) -> Threads {
        let threads = Threads::with(part, Status { path, ..Status::default() });
        let mut all = self.0.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&threads.status));
        threads
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.0.lock().iter().filter_map(Weak::upgrade).try_for_each(|status| status.check())
    }
}

impl Status {
    fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |(problem, hint)| Err(Error::file(&self.path, problem, hint)))
    }
}

impl Threads {
    /// For a part that has no store, whose failure is only logged.
    #[cfg(any(feature = "server", feature = "traces"))]
    pub(crate) fn new(part: &'static str) -> Self {
        Self::with(part, Status::default())
    }

    fn with(part: &'static str, status: Status) -> Self {
        let (status, (stop, stopped), (alive, ended)) = (Arc::new(status), bounded(0), bounded(0));
        let running = Running { part, status: Arc::downgrade(&status), stopped, alive: Some(alive) };
        Self { status, running, stop: Some(stop), ended, interrupt: None }
    }

    /// Runs `interrupt` at the stop, to wake threads that are blocked on something other than [`Running`].
    pub(crate) fn on_stop(mut self, interrupt: impl FnOnce() + Send + Sync + 'static) -> Self {
        self.interrupt = Some(AssertUnwindSafe(Box::new(interrupt)));
        self
    }

    pub(crate) fn spawn(&self, name: &str, work: impl FnOnce(&Running) -> Result<()> + Send + 'static) -> Result<()> {
        self.running.spawn(name, work)
    }

    /// Fails once a thread has stopped by itself.
    pub(crate) fn check(&self) -> Result<()> {
        self.status.check()
    }

    /// Stops the threads, and returns whether they all ended within `timeout`.
    pub(crate) fn join(&mut self, timeout: Duration) -> bool {
        self.stop();
        self.ended.recv_timeout(timeout) != Err(RecvTimeoutError::Timeout)
    }

    /// As [`join`](Self::join), with an [`Error::Timeout`] in these words if they did not.
    pub(crate) fn shutdown(&mut self, timeout: Duration, problem: &str, hint: &str) -> Result<()> {
        if self.join(timeout) { Ok(()) } else { Err(Error::timeout(problem, hint)) }
    }

    fn stop(&mut self) {
        (self.stop, self.running.alive) = (None, None);
        if let Some(AssertUnwindSafe(interrupt)) = self.interrupt.take() {
            interrupt();
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop();
    }
}

crate::secret::debug_fields!(Threads, |it| part = it.running.part);

impl Running {
    /// Runs `work` on a new thread, and notes its error or panic. All that `work` owns is dropped before `join` returns.
    pub(crate) fn spawn(&self, name: &str, work: impl FnOnce(&Self) -> Result<()> + Send + 'static) -> Result<()> {
        let (part, running) = (self.part, self.clone());
        let run = move || {
            let (problem, hint) = match panic::catch_unwind(AssertUnwindSafe(|| work(&running))) {
                Ok(Ok(())) => return,
                Ok(Err(Error::File { problem, hint, .. })) => (problem, hint),
                Ok(Err(error)) => {
                    (format!("its {part} failed: {}", error.one_line()), "restart the program".to_owned())
                }
                Err(_) => (format!("its {part} panicked"), "restart the program, and report this".to_owned()),
            };
            tracing::error!(problem, hint, "the {part} stopped");
            if let Some(status) = running.status.upgrade() {
                status.failure.get_or_init(|| (problem, hint));
            }
        };
        detach(name, run).map_err(|error| Error::io(format!("cannot start a thread for the {part}"), error))
    }

    /// For threads of the same part that stop when the returned sender is dropped, and not with the rest.
    #[cfg(feature = "link")]
    pub(crate) fn subgroup(&self) -> (Sender<()>, Self) {
        let (stop, stopped) = bounded(0);
        (stop, Self { stopped, ..self.clone() })
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.try_recv() != Err(TryRecvError::Empty)
    }

    /// Sleeps for `time`. A stop cuts that short, and makes it return false.
    pub(crate) fn sleep(&self, time: Duration) -> bool {
        self.stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout)
    }
}

/// Starts a thread that nobody joins. Unlike `std`'s shorthand, it does not panic when the system has none left.
pub(crate) fn detach(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    Builder::new().name(format!("sealpost-{name}")).spawn(work).map(drop)
}

/// Starts a thread that may borrow, and is joined at the end of `scope`.
pub(crate) fn scoped<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    let spawned = Builder::new().name(format!("sealpost-{name}")).spawn_scoped(scope, work);
    spawned.map_err(|error| Error::io("cannot start a thread", error))
}
