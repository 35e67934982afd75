//! The two threads with which a box calls one hub, and the one with which it first joins.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded, never, select};

use super::box_side::{Caller, Direction, Next, rest_after};
use super::self_join;
use crate::inbox::throttle::Throttle;
use crate::limits::link::{ANSWER_TIME, REPORT_POLL};
use crate::tables::peers::{HubAddress, Peer};
use crate::threads::Running;
use crate::transport::HubConnection;
use crate::{Endpoint, Error, Result, Store, limits};

/// Dropping it ends the threads, and the calls that they are in.
pub(super) struct Dialer {
    stop: Option<Sender<()>>,
    has_work: Sender<()>,
    connections: [Arc<HubConnection>; 2],
}

struct CallingThread {
    store: Store,
    caller: Caller,
    /// The connections that are free, first in, first out. So polls alternate between the two and keep both open, and
    /// an event that is to be sent waits for no handshake.
    connections: (Sender<Arc<HubConnection>>, Receiver<Arc<HubConnection>>),
    running: Running,
    has_work: Receiver<()>,
    /// With these two, the polling thread tells the sending one that the hub is back or has lost events.
    tell_change: Option<Sender<()>>,
    hub_has_changed: Receiver<()>,
}

impl Dialer {
    pub(super) fn start(
        store: &Store,
        (peer, hub): (&Peer, &HubAddress),
        endpoint: &Endpoint,
        link: &Running,
    ) -> Result<Self> {
        endpoint.unreadable().map_or(Ok(()), Err)?;
        let connect = || HubConnection::new(&hub.url, hub.pin, &endpoint.settings).map(Arc::new);
        let ((stop, running), work, change, free) = (link.subgroup(), bounded(1), bounded(1), bounded(2));
        let dialer = Self { stop: Some(stop), has_work: work.0, connections: [connect()?, connect()?] };
        if peer.key.is_none() {
            let (store, endpoint, first) = (store.clone(), peer.endpoint, (hub.clone(), dialer.connections[0].clone()));
            let span = tracing::warn_span!("link", peer = peer.name);
            link.spawn("dialer", move |_| span.in_scope(|| join(&store, endpoint, first, &running)))?;
            return Ok(dialer);
        }
        for connection in &dialer.connections {
            // There is room for both.
            let _ = free.0.send(Arc::clone(connection));
        }
        for (direction, has_work, tell_change, hub_has_changed) in
            [(Direction::Send, work.1, None, change.1), (Direction::Poll, never(), Some(change.0), never())]
        {
            let Some(caller) = Caller::new(store, peer, direction) else { continue };
            let (store, connections, running) = (store.clone(), free.clone(), running.clone());
            let thread = CallingThread { store, caller, connections, running, has_work, tell_change, hub_has_changed };
            let span = tracing::warn_span!("link", peer = peer.name);
            link.spawn("dialer", move |_| span.in_scope(|| thread.run()))?;
        }
        Ok(dialer)
    }

    pub(super) fn wake(&self) {
        // A full slot is a wake-up already.
        let _ = self.has_work.try_send(());
    }
}

impl Drop for Dialer {
    fn drop(&mut self) {
        self.stop = None;
        self.connections.iter().for_each(|connection| connection.close());
    }
}

impl CallingThread {
    fn run(mut self) -> Result<()> {
        let errors = Throttle::default();
        while !self.running.is_stopped() {
            match self.exchange() {
                Ok(Some(Next { rest, hub_has_changed })) => {
                    if let Some(tell) = self.tell_change.as_ref().filter(|_| hub_has_changed) {
                        let _ = tell.try_send(());
                    }
                    self.wait(&never(), rest);
                }
                Ok(None) => self.wait(&self.has_work.clone(), REPORT_POLL),
                Err(error) => {
                    survive(error, &errors, &self.store)?;
                    // Each try may fetch or send a whole batch, so they must not follow each other closely.
                    self.wait(&never(), limits::link::FILE_RETRY);
                }
            }
        }
        Ok(())
    }

    /// `None` if there was nothing to do.
    fn exchange(&mut self) -> Result<Option<Next>> {
        let Some(call) = self.caller.call()? else { return Ok(None) };
        let Ok(connection) = self.connections.1.recv() else { return Ok(None) };
        let started = Instant::now();
        let ended = connection.post(&call.bytes, call.wait, ANSWER_TIME);
        let _ = self.connections.0.send(connection);
        if ended.is_err() && self.running.is_stopped() {
            return Ok(None);
        }
        self.caller.finish(&call, ended, started.elapsed()).map(Some)
    }

    fn wait(&mut self, has_work: &Receiver<()>, longest: Duration) {
        select! {
            recv(self.running.stopped) -> _ => {}
            recv(has_work) -> _ => {}
            recv(self.hub_has_changed) -> told => match told {
                Ok(()) => self.caller.recheck(),
                // The polling thread has ended, which the link's health check shows.
                Err(_) => self.hub_has_changed = never(),
            },
            default(longest) => {}
        }
    }
}

/// Tries to join until it has. The key then starts a new dialer.
fn join(store: &Store, endpoint: i64, own: (HubAddress, Arc<HubConnection>), running: &Running) -> Result<()> {
    let (errors, mut failures) = (Throttle::default(), 0);
    let post = |at: &HubAddress, hub: &Endpoint, request: &[u8]| {
        // A person may have put in the code of another hub.
        let other = (*at != own.0).then(|| HubConnection::new(&at.url, at.pin, &hub.settings)).transpose()?;
        Ok(other.as_ref().unwrap_or(&own.1).post(request, Duration::ZERO, ANSWER_TIME))
    };
    loop {
        match self_join::attempt(store, endpoint, failures >= limits::FAILURES_UNTIL_DOUBT, post) {
            Ok(true) => return Ok(()),
            Ok(false) => failures += 1,
            Err(error) => survive(error, &errors, store).map(|()| failures += 1)?,
        }
        if !running.sleep(rest_after(store, failures)) {
            return Ok(());
        }
    }
}

/// Logs an error that may pass, such as a full disk. One that says that the file is gone ends the thread.
pub(super) fn survive(error: Error, logged: &Throttle<()>, store: &Store) -> Result<()> {
    if let Error::File { .. } = error {
        return Err(error);
    }
    if let Some(repeats) = logged.admit((), store.clock()) {
        tracing::error!(error = error.one_line(), repeats, "the link cannot use the file; trying again");
    }
    Ok(())
}
