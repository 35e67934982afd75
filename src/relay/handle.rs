//! Starting, draining and stopping a relay.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::driver::{Command, Driver};
use super::engine::{Engine, Transports};
use super::pool::Pool;
use crate::store::{Store, Waker};
use crate::tables::{due, pause, state};
use crate::threads::Threads;
use crate::transport::{self, Transport};
use crate::{Endpoint, Error, Result, limits};

/// Background threads that deliver a store's events to its endpoints.
///
/// Any number of relays may run on one file, in threads or processes. Dropping the handle stops the relay without
/// waiting; [`shutdown`](Self::shutdown) waits. Either way nothing is lost: what is unsent stays in the file.
#[must_use = "dropping a relay stops it"]
pub struct Relay {
    store: Store,
    commands: Sender<Command>,
    waker: Waker,
    /// Gets the result of the last writes, if the relay was told to stop.
    ending: Receiver<Result<()>>,
    threads: Threads,
}

/// Options for starting a [`Relay`].
#[must_use]
pub struct RelayBuilder {
    store: Store,
    transports: Transports,
}

impl Relay {
    /// Starts a relay with the built-in transports.
    ///
    /// # Errors
    /// [`Error::Io`] if its thread cannot be started.
    pub fn start(store: &Store) -> Result<Self> {
        Self::builder(store).start()
    }

    /// Starts to set up a relay with transports of your own.
    pub fn builder(store: &Store) -> RelayBuilder {
        RelayBuilder { store: store.clone(), transports: Transports::default() }
    }

    /// Waits until the events committed so far have left.
    ///
    /// It does not wait for delayed events that are not due, nor for quarantined ones and those they hold.
    ///
    /// # Errors
    /// [`Error::Timeout`] if some are still waiting, and as [`check`](Self::check) if the relay has stopped.
    /// [`Error::File`] at once if the file is a [copy or retired](Store::role).
    pub fn drain(&self, timeout: Duration) -> Result<()> {
        self.store.check_live()?;
        let started = Instant::now();
        let (_, end) = self.store.read(state::log_ends)?;
        loop {
            self.check()?;
            let left = timeout.saturating_sub(started.elapsed());
            let obstacle = self.obstacle(end)?;
            if obstacle.is_some() && !left.is_zero() {
                self.command(Command::Settle);
                thread::sleep((started.elapsed() / 50).clamp(Duration::from_millis(1), limits::POLL_IDLE).min(left));
                continue;
            }
            // A short-lived program exits next, and a lease that it left behind would delay its next run.
            let (done, released) = crossbeam_channel::bounded(0);
            self.command(Command::GiveUpIdle(done));
            let _ = released.recv_timeout(limits::LAST_WRITE);
            return obstacle.map_or(Ok(()), |obstacle| {
                Err(Error::timeout(
                    format!("not drained in time: {obstacle}"),
                    "nothing is lost: the events stay in the file, and a running relay sends them",
                ))
            });
        }
    }

    /// Checks that the relay is still running. [`Store::check_health`] asks this too, until the relay is dropped.
    ///
    /// # Errors
    /// [`Error::File`] if it has stopped by itself, as it does when its file is replaced, reset, migrated or damaged.
    pub fn check(&self) -> Result<()> {
        self.threads.check()
    }

    /// Sends nothing more, gives the requests in flight until `timeout` to finish, and writes their outcomes.
    ///
    /// # Errors
    /// [`Error::Timeout`] if some had to be cut off. The next relay takes those for unknown outcomes.
    pub fn shutdown(mut self, timeout: Duration) -> Result<()> {
        let timeout = timeout.min(limits::LONGEST_WAIT);
        self.command(Command::Stop(Instant::now() + timeout));
        let problem = "the relay could not write its last outcomes in time";
        let hint = "nothing is lost: the next relay takes up those events";
        self.threads.shutdown(timeout + limits::LAST_WRITE, problem, hint)?;
        self.ending.try_recv().unwrap_or_else(|_| self.check())
    }

    /// Why the log up to position `end` is not drained yet, in words.
    fn obstacle(&self, end: i64) -> Result<Option<String>> {
        if self.store.read(state::log_ends)?.0 < end {
            return Ok(Some("events are not routed yet".to_owned()));
        }
        let busy = self.store.read(|connection| due::busy_endpoint(connection, end, self.store.now()))?;
        if busy.is_some() && self.store.read(pause::is_on)? {
            return Ok(Some("all sending is paused, until `sealpost resume`".to_owned()));
        }
        Ok(busy.map(|(name, is_paused, last_error)| {
            let failure = last_error.map_or(String::new(), |error| format!("; its last failure: {error}"));
            format!("endpoint \"{name}\" has events waiting{}", if is_paused { ", and is paused" } else { &failure })
        }))
    }

    fn command(&self, command: Command) {
        // A thread that has ended needs no commands.
        let _ = self.commands.send(command);
        self.waker.wake();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.command(Command::Stop(Instant::now() + limits::DROP_GRACE));
    }
}

impl RelayBuilder {
    /// Carries the events of the endpoint with this name, usually an [`Endpoint::custom`](crate::Endpoint::custom).
    pub fn transport(mut self, endpoint: impl Into<String>, transport: impl Transport + 'static) -> Self {
        self.transports.named.insert(endpoint.into(), Arc::new(transport));
        self
    }

    /// Lets this relay run the commands of these [`Endpoint::command`]s, which the file never holds. Endpoints of other
    /// kinds are passed over.
    pub fn commands(mut self, endpoints: impl IntoIterator<Item = Endpoint>) -> Self {
        for endpoint in endpoints.into_iter().filter(|endpoint| endpoint.settings.is_command()) {
            // One that was read from the file has no command. The relay says so when it meets it there.
            if let Ok(transport) = transport::connect(&endpoint, Some(&self.store)) {
                self.transports.named.insert(endpoint.name, transport);
            }
        }
        self
    }

    /// Starts the relay.
    ///
    /// # Errors
    /// [`Error::Io`] if its thread cannot be started.
    pub fn start(self) -> Result<Relay> {
        self.store.note_place();
        let (commands, received) = crossbeam_channel::unbounded();
        let (result, ending) = crossbeam_channel::bounded(1);
        let watcher = self.store.watch_log(|file| Ok(state::log_ends(file)?.1))?;
        let threads = self.store.threads("relay");
        let relay = Relay { store: self.store, commands, waker: watcher.waker(), ending, threads };
        let (engine, pool) = (Engine::new(&relay.store, self.transports), Pool::new(&relay.store, watcher.waker()));
        let driver = Driver { store: relay.store.clone(), engine, pool, watcher, commands: received };
        relay.threads.spawn("relay", move |_| match driver.run() {
            Err(error @ Error::File { .. }) => Err(error),
            // After a drop, nobody waits for the result.
            ending => result.send(ending).or(Ok(())),
        })?;
        Ok(relay)
    }
}

crate::secret::debug_fields!(Relay: store);

crate::secret::debug_fields!(RelayBuilder: store);
