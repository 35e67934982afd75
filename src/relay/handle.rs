//! Starting, draining and stopping a relay.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::driver::{Driver, Order};
use super::engine::{Engine, Transports};
use super::{drain, route};
use crate::store::{Store, Topic, Waker};
use crate::transport::Transport;
use crate::{Error, Result, limits};

/// Background threads that deliver a store's events to its endpoints.
///
/// Any number of relays may run on one file, in threads or processes. Dropping the handle stops the relay without
/// waiting; [`shutdown`](Self::shutdown) waits. Either way nothing is lost: what is unsent stays in the file.
#[must_use = "dropping a relay stops it"]
pub struct Relay {
    store: Store,
    orders: Sender<Order>,
    waker: Waker,
    /// Gets the thread's result, unless it panicked.
    ended: Receiver<Result<()>>,
    /// The problem and the hint, once the file has stopped the relay.
    stopped_by: Arc<OnceLock<(String, String)>>,
}

/// Options for starting a [`Relay`].
#[must_use]
pub struct RelayBuilder {
    store: Store,
    transports: Transports,
}

impl Relay {
    /// Starts a relay with the built-in transports.
    pub fn start(store: &Store) -> Result<Self> {
        Self::builder(store).start()
    }

    /// Starts to set up a relay with transports of your own.
    pub fn builder(store: &Store) -> RelayBuilder {
        RelayBuilder { store: store.clone(), transports: Transports::default() }
    }

    /// Waits until the events committed so far have left, or fails with [`Error::Timeout`].
    ///
    /// It does not wait for delayed events that are not due, nor for quarantined ones and those they hold.
    pub fn drain(&self, timeout: Duration) -> Result<()> {
        let started = Instant::now();
        let (_, end) = self.store.read(route::log_ends)?;
        loop {
            self.check()?;
            let left = timeout.saturating_sub(started.elapsed());
            let obstacle = self.store.read(|connection| drain::obstacle(connection, end, self.store.now()))?;
            if obstacle.is_some() && !left.is_zero() {
                self.waker.wake();
                thread::sleep((started.elapsed() / 50).clamp(Duration::from_millis(1), limits::POLL_IDLE).min(left));
                continue;
            }
            // A short program exits next. A lease left behind would make its next run wait.
            let (done, rested) = crossbeam_channel::bounded(0);
            self.order(Order::Rest(done));
            let _ = rested.recv_timeout(limits::LAST_WRITE);
            return obstacle.map_or(Ok(()), |obstacle| {
                Err(Error::timeout(
                    format!("not drained in time: {obstacle}"),
                    "nothing is lost: the events stay in the file, and a running relay sends them",
                ))
            });
        }
    }

    /// Fails if the relay has stopped by itself, as it does when its file is replaced, reset or damaged.
    pub fn check(&self) -> Result<()> {
        self.stopped_by.get().map_or(Ok(()), |(problem, hint)| Err(Error::file(self.store.path(), problem, hint)))
    }

    /// Sends nothing more, gives the requests in flight until `timeout` to finish, and writes their outcomes.
    ///
    /// It fails with [`Error::Timeout`] if some had to be cut off. The next relay sends those again.
    pub fn shutdown(self, timeout: Duration) -> Result<()> {
        let timeout = timeout.min(limits::LONGEST_WAIT);
        self.order(Order::Stop(Instant::now() + timeout));
        match self.ended.recv_timeout(timeout + limits::LAST_WRITE) {
            Ok(result) => result,
            Err(RecvTimeoutError::Disconnected) => self.check(),
            Err(RecvTimeoutError::Timeout) => Err(Error::timeout(
                "the relay could not write its last outcomes in time",
                "nothing is lost: the next relay sends those events again",
            )),
        }
    }

    fn order(&self, order: Order) {
        // A thread that has ended needs no orders.
        let _ = self.orders.send(order);
        self.waker.wake();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.order(Order::Stop(Instant::now() + limits::DROP_GRACE));
    }
}

impl RelayBuilder {
    /// Carries the events of the endpoint with this name, usually an [`Endpoint::custom`](crate::Endpoint::custom).
    pub fn transport(mut self, endpoint: impl Into<String>, transport: impl Transport + 'static) -> Self {
        self.transports.named.insert(endpoint.into(), Arc::new(transport));
        self
    }

    /// Starts the relay.
    pub fn start(self) -> Result<Relay> {
        let (orders, received) = crossbeam_channel::unbounded();
        let (result, ended) = crossbeam_channel::bounded(1);
        let watcher = self.store.watch(Topic::Relay);
        let relay = Relay { store: self.store, orders, waker: watcher.waker(), ended, stopped_by: Arc::default() };
        let driver = Driver { engine: Engine::new(&relay.store, self.transports), watcher, orders: received };
        let stopped_by = Arc::clone(&relay.stopped_by);
        let run = move || {
            let ending = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| driver.run()));
            let (problem, hint) = match ending {
                Ok(Err(Error::File { problem, hint, .. })) => (problem, hint),
                Err(_) => ("its relay panicked".to_owned(), "restart the program, and report this".to_owned()),
                // After a drop, nobody waits for the result.
                Ok(ending) => return drop(result.send(ending)),
            };
            tracing::error!(problem, hint, "the relay has stopped");
            stopped_by.get_or_init(|| (problem, hint));
        };
        thread::Builder::new()
            .name("sealpost-relay".to_owned())
            .spawn(run)
            .map_err(|error| Error::io("cannot start the relay's thread", error))?;
        Ok(relay)
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay").field("store", &self.store).finish_non_exhaustive()
    }
}

impl fmt::Debug for RelayBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RelayBuilder").field("store", &self.store).finish_non_exhaustive()
    }
}
