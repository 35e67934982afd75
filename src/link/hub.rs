//! Answers boxes: takes turns at the file, and holds polls on their connections' threads.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;
use std::{panic, thread};

use crossbeam_channel::{Receiver, Sender};
use http::header::{ALLOW, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use parking_lot::Mutex;

use super::denial::{Denial, Denied};
use super::frame::KeyId;
use super::hub_side::{self, Accepted, Answered, May, Opened, Session};
use crate::inbox::throttle::Throttle;
use crate::limits::link::{CONNECTIONS_PER_BOX, EXCHANGE_BYTES, HELD_PER_BOX, LONGEST_SLOWING, OPEN_PER_BOX, WORKING};
use crate::store::Waker;
use crate::tables::peers::Outlook;
use crate::transport::HUB_PATH;
use crate::{Error, Store, threads};

/// The half of a [`Link`](crate::Link) that answers boxes. It is cheap to clone, and fits any web framework.
#[derive(Clone)]
pub struct Hub(Arc<Shared>);

type Turns = (Sender<()>, Receiver<()>);

struct Shared {
    store: Store,
    /// By endpoint. Each request under way holds a reference, which is how they are counted.
    sessions: Mutex<HashMap<i64, Arc<Mutex<Session>>>>,
    /// A semaphore, with a message for each request that is at work on the file. So memory is bounded, and a
    /// webhook's write never queues behind more than a few batches.
    working: Turns,
    /// The same for requests whose answer must first be judged, so that a costly schema holds up no other box.
    judging: Turns,
    /// `None` once the link has stopped.
    polls: Mutex<Option<Vec<HeldPoll>>>,
    watcher: Waker,
    /// What boxes add to a server's limit on connections.
    connections: Arc<AtomicUsize>,
    denials: Throttle<Denial>,
}

struct HeldPoll {
    endpoint: i64,
    key_id: KeyId,
    after: i64,
    until: Instant,
    /// Dropping it wakes the poll.
    _waiting: Sender<()>,
}

struct Turn<'a>(&'a Receiver<()>);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        // It cannot block: this turn put a message in the channel.
        let _ = self.0.recv();
    }
}

impl Hub {
    /// Where boxes send their requests, below the hub's address.
    pub const PATH: &str = HUB_PATH;
    /// The largest body of such a request, in bytes.
    pub const BODY_LIMIT: usize = EXCHANGE_BYTES;

    pub(super) fn new(store: &Store, watcher: Waker) -> Self {
        Self(Arc::new(Shared {
            store: store.clone(),
            sessions: Mutex::default(),
            working: crossbeam_channel::bounded(WORKING),
            judging: crossbeam_channel::bounded(WORKING),
            polls: Mutex::new(Some(Vec::new())),
            watcher,
            connections: Arc::default(),
            denials: Throttle::default(),
        }))
    }

    /// Answers a box's `POST` to [`PATH`](Self::PATH).
    ///
    /// It blocks for up to a minute while there is nothing to tell the box, so async code calls it on a blocking thread.
    pub fn respond(&self, request: &Request<impl AsRef<[u8]>>) -> Response<Vec<u8>> {
        if request.method() != Method::POST {
            let mut response = Response::new(b"boxes send POST here\n".to_vec());
            *response.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
            return response;
        }
        match self.exchange(request.body().as_ref()) {
            Ok(answer) => {
                let mut response = Response::new(answer);
                response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
                response
            }
            Err(Denied(denial, error)) => {
                if let Some(repeats) = self.0.denials.admit(denial, self.0.store.clock()) {
                    let error = error.as_ref().map(Error::one_line);
                    tracing::warn!(cause = ?denial, error, repeats, "a box's request was refused");
                }
                denial.response()
            }
        }
    }

    fn exchange(&self, bytes: &[u8]) -> Result<Vec<u8>, Denied> {
        let store = &self.0.store;
        store.check_live()?;
        let request = match hub_side::open(store, bytes)? {
            Opened::Joined(answer) => return Ok(answer),
            Opened::Exchange(request) => request,
        };
        let new = || Arc::new(Mutex::new(Session::new(store)));
        let session = Arc::clone(self.0.sessions.lock().entry(request.endpoint).or_insert_with(new));
        let open = Arc::strong_count(&session) - 1;
        let slowing = (open <= OPEN_PER_BOX).then(|| session.lock().allowance.wait(Instant::now()));
        thread::sleep(slowing.filter(|wait| *wait <= LONGEST_SLOWING).ok_or(Denial::Busy)?);
        let accepted = self.in_turn(&self.0.working, &session, |session| {
            session.accept(store, request).inspect(|accepted| session.allowance.spend(accepted.size, Instant::now()))
        })?;
        let until = Instant::now() + accepted.wait;
        let mut may = May { wait: open <= HELD_PER_BOX && !accepted.wait.is_zero(), judge: false };
        loop {
            let turns = if may.judge { &self.0.judging } else { &self.0.working };
            may = match self.in_turn(turns, &session, |session| session.answer(store, &accepted, may))? {
                Answered::With(answer) => return Ok(answer),
                Answered::NotYet => May { wait: self.hold(&accepted, until), judge: false },
                Answered::Unjudged => May { judge: true, ..may },
            };
        }
    }

    /// The box's own lock comes first, so that it has only one request in the queue that all boxes share.
    fn in_turn<T: Send>(
        &self,
        (begin, end): &Turns,
        session: &Mutex<Session>,
        work: impl FnOnce(&mut Session) -> Result<T, Denied> + Send,
    ) -> Result<T, Denied> {
        let session = &mut *session.lock();
        let _turn = begin.send(()).map(|()| Turn(end));
        // Compressing takes over 100 KB of stack, which each connection's thread would keep for as long as it lives.
        thread::scope(|scope| {
            threads::scoped(scope, "hub", || work(session))?.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    }

    /// Waits until there may be something for the box. Returns whether it may wait again.
    fn hold(&self, request: &Accepted, until: Instant) -> bool {
        let (_waiting, woken) = crossbeam_channel::bounded(0);
        let (endpoint, key_id, after) = (request.endpoint, request.key_id(), request.after.number);
        match &mut *self.0.polls.lock() {
            Some(polls) => polls.push(HeldPoll { endpoint, key_id, after, until, _waiting }),
            None => return false,
        }
        // An event may have been routed between this request's read and now, so have the link's thread look again.
        self.0.watcher.wake();
        let _ = woken.recv_deadline(until);
        Instant::now() < until
    }

    /// Wakes the polls that can be answered. `peers` is by endpoint.
    pub(super) fn wake_polls(&self, peers: &HashMap<i64, Outlook>) {
        self.0.connections.store(peers.len() * CONNECTIONS_PER_BOX, Ordering::Relaxed);
        let now = Instant::now();
        let keeps_waiting = |poll: &HeldPoll| {
            let is_idle = |peer: &Outlook| {
                peer.key_id == Some(poll.key_id) && !peer.has_repairs && !peer.has_more_than(poll.after)
            };
            now < poll.until && peers.get(&poll.endpoint).is_some_and(is_idle)
        };
        self.0.polls.lock().iter_mut().for_each(|polls| polls.retain(keeps_waiting));
    }

    /// Ends the held polls and holds no more, and wakes the link's thread to see that it must stop.
    pub(super) fn stop(&self) {
        *self.0.polls.lock() = None;
        self.0.watcher.wake();
    }
}

#[cfg(feature = "server")]
impl crate::ServerBuilder {
    /// As [`start_hooks`](Self::start_hooks), and also answers boxes. Each box raises the limit on connections by what
    /// it needs. Stop the [`Link`](crate::Link) before the server, which would otherwise wait for the held polls.
    ///
    /// # Errors
    ///
    /// As for [`start`](Self::start).
    pub fn start_hub(self, receiver: crate::Receiver, hub: Hub) -> crate::Result<crate::Server> {
        let sources = receiver.clone();
        self.extra_connections(Arc::clone(&hub.0.connections))
            .body_limit(move |head| match head.uri.path() {
                Hub::PATH => Hub::BODY_LIMIT,
                _ => sources.body_limit(&head.uri).unwrap_or(crate::limits::server::BODY_BYTES),
            })
            .start(move |request| match request.uri().path() {
                Hub::PATH => hub.respond(&request),
                _ => receiver.route(&request),
            })
    }
}

crate::secret::debug_fields!(Hub, |it| store = it.0.store);
