//! Starting and stopping a link, and the thread that watches the file for its peers.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::dialer::{self, Dialer};
use super::hub::Hub;
use crate::inbox::throttle::Throttle;
use crate::limits::link::{LONGEST_REST, LOOK_GAP, LOOK_GAP_WITHOUT_PEERS};
use crate::store::{Topic, Watcher};
use crate::tables::peers::{self, HubAddress};
use crate::tables::role::FileRole;
use crate::tables::{endpoints, leases, state};
use crate::threads::{Running, Threads};
use crate::{Endpoint, Result, Store, limits};

/// Background threads that exchange events with a store's peers. Needs the `link` feature.
///
/// It calls each hub that the store has joined, and its [`hub`](Self::hub) answers boxes. A peer that is added or
/// changed later is taken up with no restart. It sends what a [`Relay`](crate::Relay) has routed, so run one too.
///
/// ```no_run
/// use sealpost::{Actor, Endpoint, Inbox, Link, Relay, Store};
///
/// let store = Store::open("till.db")?;
/// if let Some(code) = std::env::args().nth(1) {
///     store.join_hub(&code, Endpoint::peer("hq").types(["sale.*"]), &Actor::new("installer"))?;
/// }
/// let (_relay, _link) = (Relay::start(&store)?, Link::start(&store)?);
/// let _inbox = Inbox::builder(&store)
///     .on("hq", "price.changed", |tx, message| {
///         let (sku, cents): (String, i64) = message.data()?;
///         tx.execute("REPLACE INTO prices VALUES (?1, ?2)", (sku, cents))?;
///         Ok(())
///     })
///     .start()?;
/// # Ok::<(), sealpost::Error>(())
/// ```
#[must_use = "dropping a link stops it"]
pub struct Link {
    hub: Hub,
    threads: Threads,
}

/// A hub's key, address and stored settings. A change to any of them starts its dialer anew.
type DialerSettings = (Option<Vec<u8>>, HubAddress, String);

struct Supervisor {
    store: Store,
    hub: Hub,
    /// By endpoint.
    dialers: HashMap<i64, (DialerSettings, Dialer)>,
    /// The file's revision when the dialers were last compared with it, and when that was.
    loaded: Option<(i64, Instant)>,
}

impl Link {
    /// Starts the link.
    ///
    /// # Errors
    /// [`Error::Io`](crate::Error::Io) if its thread cannot be started.
    pub fn start(store: &Store) -> Result<Self> {
        store.note_place();
        let watcher = store.watch(Topic::Link)?;
        let hub = Hub::new(store, watcher.waker());
        let supervisor = Supervisor { store: store.clone(), hub: hub.clone(), dialers: HashMap::new(), loaded: None };
        let to_stop = hub.clone();
        let threads = store.threads("link").on_stop(move || to_stop.stop());
        threads.spawn("link", move |running| supervisor.run(watcher, running))?;
        Ok(Self { hub, threads })
    }

    /// The half that answers boxes, to hand to a web server.
    pub fn hub(&self) -> Hub {
        self.hub.clone()
    }

    /// Whether the link is still at work. [`Store::check_health`] asks this too, until the link is dropped.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) once one of its threads has stopped by itself, as when the file is replaced or migrated.
    pub fn check(&self) -> Result<()> {
        self.threads.check()
    }

    /// Ends the held polls and the calls under way, and waits for the threads. What was cut off is sent again.
    ///
    /// # Errors
    /// [`Error::Timeout`](crate::Error::Timeout) if a thread is still connecting or writing after `timeout`.
    pub fn shutdown(mut self, timeout: Duration) -> Result<()> {
        let hint = "nothing is lost: the next link makes it again";
        self.threads.shutdown(timeout, "a call to a hub was still under way at shutdown", hint)
    }
}

impl Supervisor {
    /// Takes the watcher by value, so that its handle on the store is closed by the time `shutdown` returns.
    fn run(mut self, watcher: Watcher, running: &Running) -> Result<()> {
        let errors = Throttle::default();
        // Every commit wakes this thread, and a look costs more with each peer. The gap bounds that cost in a rush.
        let mut gap = LOOK_GAP;
        while running.sleep(std::mem::replace(&mut gap, LOOK_GAP)) {
            match self.look(running) {
                Ok(0) => gap = LOOK_GAP_WITHOUT_PEERS,
                Ok(_) => watcher.wait(limits::POLL_IDLE),
                Err(error) => {
                    dialer::survive(error, &errors, &self.store)?;
                    running.sleep(limits::STEP_RETRY);
                }
            }
        }
        Ok(())
    }

    /// Wakes the polls and the dialers that have something to send. Returns how many peers there are.
    fn look(&mut self, running: &Running) -> Result<usize> {
        let now = self.store.now();
        let (revision, peers) =
            self.store.read(|connection| Ok((state::read(connection)?.revision, peers::outlooks(connection, now)?)))?;
        // A dialer that could not start, as for a missing certificate, is tried again from time to time.
        if self.loaded.is_none_or(|(loaded, at)| loaded != revision || at.elapsed() > LONGEST_REST) {
            self.store.check_file()?;
            self.follow_hubs(running)?;
            self.loaded = Some((revision, Instant::now()));
        }
        let peers: HashMap<_, _> = peers.into_iter().map(|peer| (peer.endpoint, peer)).collect();
        self.hub.wake_polls(&peers);
        for (endpoint, (_, dialer)) in &self.dialers {
            if peers.get(endpoint).is_some_and(|peer| peer.has_more_than(peer.acked)) {
                dialer.wake();
            }
        }
        Ok(peers.len())
    }

    /// Starts, restarts and stops dialers, so that there is one for each hub in the file.
    fn follow_hubs(&mut self, running: &Running) -> Result<()> {
        let mut before = std::mem::take(&mut self.dialers);
        if self.store.role()? != FileRole::Live {
            return Ok(());
        }
        for peer in self.store.read(peers::list)? {
            let Some(hub) = &peer.hub else { continue };
            let stored = self.store.read(|connection| endpoints::settings(connection, &peer.name))?.unwrap_or_default();
            let endpoint = Endpoint::from_stored(&peer.name, &stored);
            let settings = (peer.key.clone(), hub.clone(), stored);
            let dialer = match before.remove(&peer.endpoint).filter(|(known, _)| *known == settings) {
                Some((_, dialer)) => Ok(dialer),
                None => Dialer::start(&self.store, (&peer, hub), &endpoint, running),
            };
            match dialer.map_err(|error| error.one_line()) {
                Ok(dialer) => drop(self.dialers.insert(peer.endpoint, (settings, dialer))),
                Err(cause) if peer.last_error.as_ref() == Some(&cause) => {}
                Err(cause) => {
                    tracing::warn!(peer = peer.name, cause, "cannot call the hub");
                    self.store.write_in_background(|tx| leases::set_failure(tx, peer.endpoint, Some(&cause), true))?;
                }
            }
        }
        Ok(())
    }
}

crate::secret::debug_fields!(Link: hub);
