//! A temporary store whose background work runs when it is told to.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::Response;
use tempfile::TempDir;

use super::{Emitted, RecordingTransport};
use crate::inbox::worker::Worker;
use crate::ops::chores::ChoreSchedule;
use crate::relay::endpoint_worker::LeasePolicy;
use crate::relay::engine::{Engine, Transports};
use crate::{
    ChoresBuilder, Error, InboxBuilder, ManualClock, Receiver, Result, SampleRequest, Store, StoreBuilder, Transport,
    limits, pattern,
};

/// A store in a temporary folder, with a manual clock. Nothing is sent or handled until it is
/// [run](Self::run_until_idle), and then every endpoint gets a [`RecordingTransport`], whatever its URL.
pub struct Harness {
    inbox: Option<(Receiver, Worker)>,
    chores: Option<ChoreSchedule>,
    /// None until it runs, and again when a transport is added.
    relay: Option<Engine>,
    transports: HashMap<String, RecordingTransport>,
    store: Store,
    clock: ManualClock,
    // Last, so that the file is closed before it is removed.
    _folder: TempDir,
}

impl Harness {
    /// An empty store. Its clock starts at the present time.
    ///
    /// # Errors
    /// If the temporary file cannot be made.
    pub fn new() -> Result<Self> {
        Self::with_store(|store| store)
    }

    /// A store with the application's migrations or other options, as in `|store| store.migrations(MIGRATIONS)`.
    ///
    /// # Errors
    /// As [`StoreBuilder::open`].
    pub fn with_store(options: impl FnOnce(StoreBuilder) -> StoreBuilder) -> Result<Self> {
        let folder = tempfile::tempdir().map_err(|error| Error::io("cannot make a temporary folder", error))?;
        let clock = ManualClock::new(SystemTime::now());
        // The file does not outlive the test, so a sync would only slow it down.
        let store = options(Store::builder(folder.path().join("test.db")).relaxed_durability()).clock(&clock).open()?;
        Ok(Self { inbox: None, chores: None, relay: None, transports: HashMap::new(), store, clock, _folder: folder })
    }

    /// The store, for the code under test.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The store's clock.
    pub fn clock(&self) -> &ManualClock {
        &self.clock
    }

    /// The transport that stands in for the endpoint of this name.
    ///
    /// # Panics
    /// If there is no such endpoint, since a test of a misspelt name would see nothing sent and might pass.
    #[track_caller]
    pub fn transport(&mut self, endpoint: &str) -> RecordingTransport {
        if let Err(error) = self.store.endpoint(endpoint).and_then(|_| self.add_transports()) {
            panic!("{error}");
        }
        self.transports[endpoint].clone()
    }

    /// Takes the place of [`InboxBuilder::start`]. A second call replaces the first inbox, as a restart would.
    ///
    /// # Errors
    /// As [`InboxBuilder::start`].
    pub fn use_inbox(&mut self, inbox: InboxBuilder) -> Result<Receiver> {
        Ok(self.inbox.insert(inbox.build()?).0.clone())
    }

    /// Takes the place of [`ChoresBuilder::start`]. A second call replaces the first, as a restart would.
    ///
    /// # Errors
    /// As [`ChoresBuilder::start`].
    pub fn use_chores(&mut self, chores: ChoresBuilder) -> Result<()> {
        self.chores = Some(chores.build()?);
        Ok(())
    }

    /// Signs a request, at the clock's time unless it has its own, and gives it to the inbox.
    ///
    /// # Errors
    /// If there is no inbox, or the request cannot be signed.
    pub fn receive(&self, request: SampleRequest) -> Result<Response<Vec<u8>>> {
        let Some((receiver, _)) = &self.inbox else {
            return Err(Error::invalid("the harness has no inbox", "call `use_inbox` first"));
        };
        Ok(receiver.route(&request.or_at(self.clock.now()).sign()?))
    }

    /// Does all that is due at the clock's time, and all that follows from it.
    ///
    /// # Errors
    /// [`Error::Timeout`] if the work never ends, as when a handler triggers itself.
    pub fn run_until_idle(&mut self) -> Result<()> {
        self.add_transports()?;
        for _ in 0..limits::HARNESS_STEPS {
            if !self.step()? {
                return Ok(());
            }
        }
        Err(Error::timeout(
            format!("there is still work after {} steps", limits::HARNESS_STEPS),
            "look for a handler whose event leads back to that handler",
        ))
    }

    /// Moves the clock on in one step, then runs until idle. A retry that fails again waits from the new time.
    ///
    /// # Errors
    /// As [`run_until_idle`](Self::run_until_idle).
    pub fn advance(&mut self, by: Duration) -> Result<()> {
        self.clock.advance(by);
        self.run_until_idle()
    }

    /// The committed events whose type matches `pattern`, in commit order.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn emitted(&self, pattern: &str) -> Result<Vec<Emitted>> {
        let mut events = self.store.read(Emitted::all)?;
        events.retain(|event| pattern::matches(pattern, &event.event_type));
        Ok(events)
    }

    /// The one event whose type matches `pattern`.
    ///
    /// # Panics
    /// If there is none, or more than one.
    #[track_caller]
    pub fn assert_emitted_once(&self, pattern: &str) -> Emitted {
        self.assert_emitted(pattern, 1).remove(0)
    }

    /// The `count` events whose type matches `pattern`.
    ///
    /// # Panics
    /// If there are more or fewer.
    #[track_caller]
    pub fn assert_emitted(&self, pattern: &str, count: usize) -> Vec<Emitted> {
        match (self.emitted(pattern), self.emitted("*")) {
            (Ok(events), _) if events.len() == count => events,
            (Ok(events), Ok(all)) => {
                let types: Vec<_> = all.iter().map(|event| &event.event_type).collect();
                panic!("expected {count} of {pattern:?}, found {}; the log has {types:?}", events.len())
            }
            (Err(error), _) | (_, Err(error)) => panic!("cannot read the log: {error}"),
        }
    }

    fn step(&mut self) -> Result<bool> {
        let relay = self.relay.get_or_insert_with(|| {
            let shared = |(name, transport): (String, _)| (name, Arc::new(transport) as Arc<dyn Transport>);
            let named = self.transports.clone().into_iter().map(shared).collect();
            // Not even an endpoint that is added during a run may reach the network.
            Engine::new(&self.store, Transports { named, others: Some(Arc::new(RecordingTransport::default())) })
        });
        relay.run_until_idle()?;
        if self.inbox.as_mut().map_or(Ok(false), |(_, worker)| worker.step())? {
            return Ok(true);
        }
        Ok(self.chores.as_mut().filter(|chores| chores.is_due()).map(ChoreSchedule::step).is_some())
    }

    /// A relay's transports are fixed when it starts, so a new endpoint takes a new relay.
    fn add_transports(&mut self) -> Result<()> {
        let known = self.transports.len();
        for endpoint in self.store.endpoints()? {
            self.transports.entry(endpoint.name).or_default();
        }
        if let Some(mut relay) = self.relay.take_if(|_| self.transports.len() > known) {
            relay.stop();
            relay.step(LeasePolicy::GiveUp)?;
        }
        Ok(())
    }
}

crate::secret::debug_fields!(Harness: store);
