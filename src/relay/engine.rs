//! One step of a relay, with no threads of its own: one transaction that routes and settles, then a read that
//! fills the schedules.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode};

use super::clock_step;
use super::endpoint_worker::{EndpointWorker, LeaseChange, LeasePolicy};
use super::read_ahead::ReadAhead;
use super::schedule::ClockReading;
use super::sender::Senders;
use crate::clock::{self, Clock, Millis};
use crate::dispatch::plan::Plan;
use crate::dispatch::route;
use crate::outbox::endpoint::Endpoint;
use crate::outbox::endpoint::stored::{self, StoredEndpoints};
use crate::store::{Store, Tx, drift};
use crate::tables::endpoints::former_names;
use crate::tables::pause;
use crate::tables::role::{self, FileRole};
use crate::tables::state::{self, FileState};
use crate::transport::{self, Transport};
use crate::{Error, Result, limits};

/// The transports that stand in for the built-in ones.
#[derive(Clone, Default)]
pub(crate) struct Transports {
    pub(crate) named: HashMap<String, Arc<dyn Transport>>,
    /// For every endpoint that has none by name.
    pub(crate) others: Option<Arc<dyn Transport>>,
}

pub(crate) struct Engine {
    store: Store,
    transports: Transports,
    endpoints: StoredEndpoints,
    /// Of the endpoints that this relay has a transport for.
    workers: BTreeMap<i64, EndpointWorker>,
    read_ahead: ReadAhead,
    /// The file as this relay last saw it committed.
    seen: FileState,
    /// The revision that `endpoints` is from.
    revision: Option<i64>,
    last_step_at: Millis,
    is_stopping: bool,
    /// Only to log a change. `tables::due` enforces the pause.
    is_paused: bool,
    role: FileRole,
    /// When the outcomes that wait for another commit get one of their own.
    settle_by: Option<Instant>,
    last_write: Option<LastWrite>,
}

pub(super) struct LastWrite {
    /// How many events it routed.
    pub(super) routed: usize,
    pub(super) kept_writers_waiting: bool,
}

/// When a step writes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Timing {
    /// As soon as there is anything to write.
    Prompt,
    /// Outcomes that nothing waits for are left a moment, to share the next commit.
    Lazy,
    /// At once and unread, since a writer holds its transaction open for this step.
    WriterWaits,
}

/// By endpoint.
type LeaseChanges = Vec<(i64, LeaseChange)>;

impl Engine {
    pub(crate) fn new(store: &Store, transports: Transports) -> Self {
        Self {
            store: store.clone(),
            transports,
            endpoints: StoredEndpoints::new(),
            workers: BTreeMap::new(),
            read_ahead: ReadAhead::default(),
            seen: FileState::default(),
            revision: None,
            last_step_at: Millis::MIN,
            is_stopping: false,
            is_paused: false,
            role: FileRole::Live,
            settle_by: None,
            last_write: None,
        }
    }

    /// Returns whether another step has work to do at once. An [`Error::File`] is final; after others, step again.
    pub(crate) fn step(&mut self, policy: LeasePolicy) -> Result<bool> {
        self.step_with(policy, Timing::Prompt)
    }

    pub(super) fn step_with(&mut self, policy: LeasePolicy, timing: Timing) -> Result<bool> {
        self.try_step(policy, timing).map_err(|error| {
            // The endpoints may have been read inside a transaction that was then lost.
            self.revision = None;
            self.explain(error)
        })
    }

    /// Drops the requests that are still queued, and from now on only writes outcomes.
    pub(crate) fn stop(&mut self) {
        self.is_stopping = true;
        for worker in self.workers.values_mut() {
            worker.has_work = false;
            worker.senders.lock().schedule.withdraw();
        }
    }

    /// Ends the requests that the next relay would have to take for unknown outcomes, so that each can say how far it
    /// came: a mail whose server has not even greeted is certainly unsent. Returns whether there were any.
    pub(super) fn interrupt_stamped(&self) -> bool {
        let is_stamped = |worker: &&EndpointWorker| {
            worker.is_busy() && worker.senders.lock().schedule.endpoint.settings.stamps_requests()
        };
        self.workers.values().filter(is_stamped).inspect(|worker| worker.senders.close()).count() > 0
    }

    /// Whether any request is queued or in flight.
    pub(crate) fn is_busy(&self) -> bool {
        self.workers.values().any(EndpointWorker::is_busy)
    }

    /// Whether a checkout would wait only briefly for this relay to route in its transaction.
    pub(super) fn can_stand_by(&self) -> bool {
        (1..=limits::STANDBY_ENDPOINTS).contains(&self.endpoints.len()) && !self.is_busy()
    }

    pub(super) fn take_last_write(&mut self) -> Option<LastWrite> {
        self.last_write.take()
    }

    /// How long the next step may be put off if nothing happens.
    pub(super) fn longest_wait(&self) -> Duration {
        let now = self.store.now();
        let until_look = |worker: &EndpointWorker| match worker.look_at.saturating_sub(now) {
            wait if wait > 0 && !worker.is_held() => clock::duration(wait),
            _ => limits::POLL_IDLE,
        };
        // A test's clock can jump at any moment.
        let longest = if matches!(self.store.clock(), Clock::Manual(_)) { limits::POLL_IDLE } else { limits::POLL_NET };
        let until_settling = self.settle_by.map(|at| at.saturating_duration_since(Instant::now()));
        self.workers.values().map(until_look).chain(until_settling).fold(longest, Duration::min)
    }

    /// The senders of the endpoints that have deliveries queued or in flight.
    pub(crate) fn senders(&self) -> impl Iterator<Item = &Arc<Senders>> {
        self.workers.values().filter(|worker| worker.is_busy()).map(|worker| &worker.senders)
    }

    /// Steps and sends on this thread until nothing more is due. Returns how many requests it made.
    pub(crate) fn run_until_idle(&mut self) -> Result<usize> {
        let mut requests = 0;
        loop {
            let mut has_more = self.step(LeasePolicy::Keep)?;
            for senders in self.senders() {
                while let Some(request) = { senders.lock().take(&self.store) } {
                    let finished = request.send(&self.store);
                    senders.lock().finish(finished, &self.store);
                    requests += 1;
                }
                has_more |= senders.lock().schedule.has_settlements();
            }
            if !has_more {
                return Ok(requests);
            }
        }
    }

    fn try_step(&mut self, policy: LeasePolicy, timing: Timing) -> Result<bool> {
        let store = self.store.clone();
        let settle_by = self.settle_by.take();
        // The writer that called has checked the file, and `write` reads its state.
        let mut plan = None;
        if timing != Timing::WriterWaits {
            self.seen = store.read_checked(|connection| {
                let file = self.follow_file(connection)?;
                if !self.is_stopping && file.logged > file.routed {
                    plan = Plan::ahead(connection, &self.endpoints)?;
                }
                Ok(file)
            })?;
        }
        let time = ClockReading::of(store.clock());
        if time.now < std::mem::replace(&mut self.last_step_at, time.now) {
            self.recheck_all();
        }
        self.workers.values_mut().for_each(EndpointWorker::collect);

        let must_route = !self.is_stopping && self.seen.logged > self.seen.routed;
        let mut must_write = must_route
            || timing == Timing::WriterWaits
            || clock_step::has_stepped_back(self.seen.clock_seen, time.now)
            || self.workers.values().any(|worker| worker.needs_lease_change(time, policy));
        if !must_write && self.workers.values().any(EndpointWorker::has_unsettled) {
            let settle_by = settle_by.unwrap_or_else(|| Instant::now() + limits::SETTLE_DELAY);
            must_write = timing == Timing::Prompt || Instant::now() >= settle_by || !self.can_settle_later()?;
            self.settle_by = (!must_write).then_some(settle_by);
        }
        if must_write {
            let (file, time, changes) = store.write_in_background(|tx| self.write(tx, policy, plan))?;
            self.seen = file;
            for (number, change) in changes {
                self.workers.entry(number).and_modify(|worker| worker.committed(change, time));
            }
        }
        if self.is_stopping {
            return Ok(false);
        }
        let time = ClockReading::of(store.clock());
        self.read_ahead.share_among(self.workers.values().filter(|worker| worker.is_held()).count());
        store.read(|connection| {
            self.workers.values_mut().try_for_each(|worker| worker.look(&store, connection, time, &mut self.read_ahead))
        })?;
        Ok(self.seen.logged > self.seen.routed
            || self
                .workers
                .values()
                .any(|worker| worker.has_outdated() || worker.needs_lease_change(time, LeasePolicy::Keep)))
    }

    fn can_settle_later(&self) -> Result<bool> {
        if self.is_busy() {
            return Ok(false);
        }
        self.store.read(|connection| {
            self.workers.values().try_fold(true, |can, worker| Ok(can && worker.can_settle_later(connection)?))
        })
    }

    fn write(
        &mut self,
        tx: &Tx<'_>,
        policy: LeasePolicy,
        plan: Option<Plan>,
    ) -> Result<(FileState, ClockReading, LeaseChanges)> {
        let mut file = self.follow_file(tx)?;
        clock_step::follow(tx, file.clock_seen)?;
        let mut routed_events = 0;
        if !self.is_stopping && file.logged > file.routed {
            let routed = route::batch(tx, &self.endpoints, plan)?;
            routed_events = routed.events;
            file.routed = state::log_ends(tx)?.0;
            for number in routed.endpoints {
                self.workers.entry(number).and_modify(|worker| (worker.has_work, worker.look_at) = (true, Millis::MIN));
            }
        }
        let time = ClockReading::of(tx.store().clock());
        let mut changes = Vec::new();
        for (number, worker) in &mut self.workers {
            // Outcomes that came during the wait for the write lock go into this commit too.
            worker.collect();
            if worker.has_unsettled() || worker.needs_lease_change(time, policy) {
                changes.push((*number, worker.write(tx, time, policy)?));
            }
        }
        // Writers that went before it in this transaction are waiting too, for the commit.
        let kept_writers_waiting = tx.others_waiting() || file.logged > self.seen.logged;
        self.last_write = Some(LastWrite { routed: routed_events, kept_writers_waiting });
        Ok((file, time, changes))
    }

    /// Reads the state of the file, and takes in what others have changed.
    fn follow_file(&mut self, connection: &Connection) -> Result<FileState> {
        let file = state::read(connection)?;
        if self.seen.origin.is_some() && (file.origin != self.seen.origin || file.routed < self.seen.routed) {
            return Err(self.was_reset());
        }
        if self.revision != Some(file.revision) {
            self.reload(connection)?;
            self.revision = Some(file.revision);
        }
        if file.routed != self.seen.routed {
            self.recheck_all();
        }
        Ok(file)
    }

    fn reload(&mut self, connection: &Connection) -> Result<()> {
        let (mut endpoints, is_paused) = (stored::load(connection)?, pause::is_on(connection)?);
        match (std::mem::replace(&mut self.is_paused, is_paused), is_paused) {
            (false, true) => tracing::warn!("all sending is paused; events wait in the file until `sealpost resume`"),
            (true, false) => tracing::info!("sending has resumed"),
            _ => {}
        }
        let note = role::note(connection)?;
        if std::mem::replace(&mut self.role, note.role(self.store.place())) != self.role {
            note.check_live(self.store.place()).unwrap_or_else(|error| tracing::error!("{}", error.one_line()));
            self.endpoints.clear();
        }
        for (number, names) in former_names(connection)? {
            endpoints.entry(number).and_modify(|endpoint| Arc::make_mut(endpoint).former_names = names);
        }
        self.workers.retain(|number, _| endpoints.contains_key(number));
        for (number, endpoint) in &endpoints {
            let version = |it: &Arc<Endpoint>| {
                it.to_stored().map(|json| (json, it.unreadable().is_some(), it.name.clone(), it.former_names.clone()))
            };
            if self.endpoints.get(number).map(version).transpose()? != Some(version(endpoint)?) {
                self.configure(*number, endpoint);
            }
        }
        self.endpoints = endpoints;
        // A payload may have been erased, or a contract changed.
        self.read_ahead = ReadAhead::default();
        self.workers.values().for_each(|worker| worker.senders.lock().schedule.start_over());
        self.recheck_all();
        Ok(())
    }

    fn configure(&mut self, number: i64, endpoint: &Arc<Endpoint>) {
        // A link sends to a peer, in batches and with no lease.
        if endpoint.is_peer() || !self.role.may_send(endpoint.settings.is_local()) {
            return drop(self.workers.remove(&number));
        }
        let given = self.transports.named.get(&endpoint.name).or(self.transports.others.as_ref()).cloned();
        // A local endpoint reaches nothing outside the file, so it works in a test harness too.
        let given = given.filter(|_| !endpoint.settings.is_local());
        let is_built_in = given.is_none();
        let transport = match endpoint.unreadable() {
            Some(error) => Err(error),
            None => given.map_or_else(|| transport::connect(endpoint, Some(&self.store)), Ok),
        };
        match transport {
            Ok(transport) => {
                let new = || EndpointWorker::new(number, Senders::new(Arc::clone(endpoint), Arc::clone(&transport)));
                let worker = self.workers.entry(number).or_insert_with(new);
                worker.configure(Arc::clone(endpoint), transport, is_built_in);
            }
            Err(error) => {
                tracing::warn!(cause = error.one_line(), "leaving an endpoint to another relay");
                self.workers.remove(&number);
            }
        }
    }

    fn recheck_all(&mut self) {
        self.workers.values_mut().for_each(|worker| worker.look_at = Millis::MIN);
    }

    fn explain(&self, error: Error) -> Error {
        match &error {
            Error::Sqlite(cause)
                if matches!(cause.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) =>
            {
                Error::file(
                    self.store.path(),
                    format!("is damaged or was overwritten: {cause}"),
                    "run `sealpost doctor`",
                )
            }
            Error::Sqlite(_) if self.store.read(|file| Ok(drift::lacks_tables(file))).unwrap_or(false) => {
                self.was_reset()
            }
            _ => error,
        }
    }

    fn was_reset(&self) -> Error {
        Error::file(
            self.store.path(),
            "was reset or overwritten under a running relay",
            "restart the program; to put a backup in place, stop it first and use `sealpost restore`",
        )
    }
}
