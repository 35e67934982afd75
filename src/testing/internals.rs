//! All that `tests/proofs`, `tests/parsers` and `fuzz/` see of the crate's private parts. It is no part of the API.
#![allow(missing_docs, clippy::missing_errors_doc)]

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{Request, Uri};

use crate::dispatch::event::Loader;
use crate::dispatch::prepare::{Occasion, prepare};
use crate::dispatch::route;
use crate::inbox::worker::Worker;
#[cfg(feature = "link")]
pub use crate::link::stepped::{SteppedCaller, SteppedHub, join_by, join_by_itself, rewrite_exchange};
pub use crate::probe::switches::{AT_KILL_POINT, PLANTED, PLANTED_EVERYWHERE, reach};
use crate::relay::endpoint_worker::LeasePolicy;
use crate::relay::engine::{Engine, Transports};
use crate::relay::sender::{Finished, InFlight, Senders};
use crate::tables::forwarded::DataIn;
use crate::{BodyFormat, Delivery, Endpoint, Error, InboxBuilder, Message, OnQuarantine, Receiver, Result, Store};
use crate::{Transport, Tx, Verifier, clock, limits, pattern, transport};

pub const NEWEST_FORMAT: usize = crate::store::schema::CURRENT;
pub const LEASE_TIME: Duration = limits::LEASE_TIME;
pub const MESSAGE_DEPTH: usize = limits::MESSAGE_DEPTH;

/// A relay with no threads: the caller decides when it steps, when a request arrives, and when its answer does.
pub struct SteppedRelay(Store, Engine);
pub struct StartedRequest(Arc<Senders>, InFlight);
pub struct AnsweredRequest(Arc<Senders>, Finished);

impl SteppedRelay {
    pub fn new(store: Store, transports: impl IntoIterator<Item = (String, Arc<dyn Transport>)>) -> Self {
        let engine = Engine::new(&store, Transports { named: transports.into_iter().collect(), others: None });
        Self(store, engine)
    }

    /// Returns whether there is more to do at once.
    pub fn step(&mut self) -> Result<bool> {
        self.1.step(LeasePolicy::Keep)
    }

    /// Starts no more requests.
    pub fn stop(&mut self) {
        self.1.stop();
    }

    /// The last step of a shutdown, which gives up the leases.
    pub fn step_and_release(&mut self) -> Result<bool> {
        self.1.step(LeasePolicy::GiveUp)
    }

    /// Starts every request that may leave.
    pub fn start_requests(&self) -> Vec<StartedRequest> {
        let mut started = Vec::new();
        for senders in self.1.senders() {
            while let Some(request) = { senders.lock().take(&self.0) } {
                started.push(StartedRequest(Arc::clone(senders), request));
            }
        }
        started
    }

    pub fn send(&self, StartedRequest(senders, request): StartedRequest) -> AnsweredRequest {
        AnsweredRequest(senders, request.send(&self.0))
    }

    pub fn finish(&self, AnsweredRequest(senders, answer): AnsweredRequest) {
        senders.lock().finish(answer, &self.0);
    }

    pub fn has_outcomes_to_write(&self) -> bool {
        self.1.senders().any(|senders| senders.lock().schedule.has_settlements())
    }
}

/// What [`RelayBuilder::commands`](crate::RelayBuilder::commands) gives a relay for this endpoint.
pub fn built_in_transport(store: &Store, endpoint: &Endpoint) -> Result<Arc<dyn Transport>> {
    transport::connect(endpoint, Some(store))
}

/// Chores with no thread.
pub struct SteppedChores(crate::ops::chores::ChoreSchedule);

impl SteppedChores {
    pub fn new(chores: crate::ChoresBuilder) -> Result<Self> {
        chores.build().map(Self)
    }

    /// Gives each that is due one slice.
    pub fn step(&mut self) {
        self.0.step();
    }
}

/// An inbox's handlers with no thread.
pub struct SteppedInbox(Worker);

impl SteppedInbox {
    pub fn new(inbox: InboxBuilder) -> Result<(Receiver, Self)> {
        inbox.build().map(|(receiver, worker)| (receiver, Self(worker)))
    }

    /// Returns whether there is more to do at once.
    pub fn step(&mut self) -> Result<bool> {
        self.0.step()
    }
}

/// The settings from which the simulation works out what an endpoint is owed.
#[derive(Debug)]
pub struct EndpointSettings {
    pub types: Vec<String>,
    pub shadow: bool,
    pub on_quarantine: OnQuarantine,
    /// All of the settings, as the file has them.
    pub stored: String,
}

pub fn settings(endpoint: &Endpoint) -> Result<EndpointSettings> {
    let (it, stored) = (&endpoint.settings, endpoint.to_stored()?);
    Ok(EndpointSettings { types: it.types.clone(), shadow: it.shadow, on_quarantine: it.on_quarantine, stored })
}

pub fn now(store: &Store) -> SystemTime {
    clock::to_system_time(store.now())
}

pub fn empty_wal(store: &Store) -> Result<()> {
    store.empty_wal()
}

pub fn refusal(problem: &str) -> Error {
    Error::refused(problem, "")
}

pub fn pattern_matches(pattern: &str, text: &str) -> bool {
    pattern::matches(pattern, text)
}

pub fn verify_at(verifier: &Verifier, request: &Request<&[u8]>, unix_millis: i64) -> Option<Vec<Message>> {
    verifier.verify_at(request, unix_millis).ok()
}

/// Routes the log, and renders its first event.
pub fn first_envelope(tx: &Tx<'_>) -> Result<Option<Delivery>> {
    route::to_end(tx)?;
    let (event, endpoint) = (Loader::default().event(tx, 1)?, Endpoint::custom("any"));
    Ok(prepare(&event, &endpoint, Occasion::Trial).ok())
}

/// Where a delivery with a body in this format would go, if anywhere.
pub fn uri_for(endpoint: &Endpoint, delivery: Delivery, format: BodyFormat) -> Option<Uri> {
    let data_in = if format == BodyFormat::Form { DataIn::Form } else { DataIn::Body };
    transport::uri_for(endpoint, &Delivery { data_in, ..delivery })?.ok()
}

#[cfg(feature = "server")]
pub trait Peer: std::io::Read + std::io::Write {}

/// What the server reads from one connection, up to the first refusal.
#[cfg(feature = "server")]
pub fn read_requests(mut peer: &mut dyn Peer, body_limit: usize) -> Vec<Request<Vec<u8>>> {
    use crate::server::framing::{Input, read_request};
    let mut input = Input::new();
    std::iter::from_fn(|| read_request(&mut peer, &mut input, |_| body_limit).ok()).collect()
}

#[cfg(feature = "server")]
impl crate::server::framing::Wire for &mut dyn Peer {}
