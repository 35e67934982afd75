//! Scheduled work, on one background thread. Each chore is a small file, and a line in [`Chores::builder`].

mod alerting;
mod callback;
mod cpu_budget;
mod disk;
mod expiry;
mod roll_up;
mod sample;
mod schedule;
mod wal;

use std::time::Duration;

use self::schedule::Chore;
pub(crate) use self::schedule::ChoreSchedule;
use super::alerts::Alert;
use super::{capture, replay, retention};
use crate::threads::Threads;
use crate::{Error, Result, Store};

/// A background thread for scheduled work: alerts, the charts' history and the upkeep of the file.
///
/// Any number may run on one file. Dropping the handle stops it without waiting.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let store = sealpost::Store::open(folder.path().join("shop.db"))?;
/// let chores = sealpost::Chores::builder(&store).on_alert(|alert| eprintln!("{alert}")).start()?;
/// # chores.shutdown(std::time::Duration::from_secs(60))?;
/// # Ok::<(), sealpost::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping the chores stops them"]
pub struct Chores {
    threads: Threads,
}

/// Options for starting [`Chores`].
#[must_use]
pub struct ChoresBuilder {
    store: Store,
    chores: Vec<Chore>,
    /// An error here names a setting that cannot work, and fails the start.
    validation: Result<()>,
}

impl Chores {
    /// Starts the chores with the alert rules and the retention that the file holds.
    ///
    /// # Errors
    /// As [`ChoresBuilder::start`].
    pub fn start(store: &Store) -> Result<Self> {
        Self::builder(store).start()
    }

    /// Starts to set up the chores.
    pub fn builder(store: &Store) -> ChoresBuilder {
        ChoresBuilder { store: store.clone(), chores: Vec::new(), validation: Ok(()) }
            .with("wal", wal::new())
            .with("disk", disk::step)
            .with("alerts", alerting::new())
            .with("backlog-history", sample::new())
            .with("history", roll_up::step)
            .with("replay", replay::chore::step)
            .with("capture", capture::watch::new())
            .with("expiry", expiry::new())
            .with("prune", retention::chore::new())
    }

    /// Whether the chores are still at work. [`Store::check_health`] asks this too, until they are dropped.
    ///
    /// # Errors
    ///
    /// [`Error::File`] once the thread has stopped by itself: the file was replaced, or a newer release has migrated
    /// it. One chore that fails raises an alert instead.
    pub fn check(&self) -> Result<()> {
        self.threads.check()
    }

    /// Stops, and waits for the slice of work under way.
    ///
    /// # Errors
    /// [`Error::Timeout`] if that takes longer than `timeout`.
    pub fn shutdown(mut self, timeout: Duration) -> Result<()> {
        self.threads.shutdown(
            timeout,
            "a chore did not end in time",
            "nothing is lost: it is done again at the next start",
        )
    }
}

impl ChoresBuilder {
    /// Calls `callback`, on the chores' thread, once when an alert fires and once when it is resolved.
    ///
    /// If several programs have a callback on one file, each call goes to one of them.
    pub fn on_alert(self, mut callback: impl FnMut(&Alert) + Send + 'static) -> Self {
        self.with("callback", move |store| callback::step(store, &mut callback))
    }

    /// Starts the thread.
    ///
    /// # Errors
    /// [`Error::Invalid`] names a setting that cannot work. [`Error::Io`] if no thread can be started.
    pub fn start(self) -> Result<Chores> {
        let (store, threads) = (self.store.clone(), self.store.threads("chores"));
        let mut schedule = self.build()?;
        threads.spawn("chores", move |running| {
            loop {
                // Any other error is left to the chores, which raise an alert for it.
                if let Err(error @ Error::File { .. }) = store.check_file() {
                    return Err(error);
                }
                if !running.sleep(schedule.step()) {
                    return Ok(());
                }
            }
        })?;
        Ok(Chores { threads })
    }

    /// Adds a chore, in place of any with its name.
    pub(super) fn with(
        mut self,
        name: &'static str,
        step: impl FnMut(&Store) -> Result<Duration> + Send + 'static,
    ) -> Self {
        self.chores.retain(|other| other.name != name);
        self.chores.push(Chore::new(name, Box::new(step)));
        self
    }

    pub(super) fn failing(self, error: Error) -> Self {
        Self { validation: Err(error), ..self }
    }

    pub(crate) fn build(self) -> Result<ChoreSchedule> {
        self.validation?;
        Ok(ChoreSchedule { store: self.store, chores: self.chores })
    }
}

crate::secret::debug_fields!(ChoresBuilder: store);
