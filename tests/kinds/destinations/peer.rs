//! Another file, behind a link. The hub runs as in a program, on a socket. The box's calls are made by hand, so that a
//! scenario knows when they have ended.

use std::time::SystemTime;

use sealpost::http::Response;
use sealpost::internals::{SteppedCaller, SteppedInbox};
use sealpost::{Endpoint, Hub, Inbox, Invite, Link, Server, Store};

use super::inbox::Handler;
use super::{Arrival, Destination, NAME, STRICT_BYTES};
use crate::support::{FileShop, column, operator};

/// What the other file calls the sender.
const SENDER: &str = "shop";
/// A batch may need a challenge to be answered first, and its acknowledgement rides on a later call.
const QUIET_ROUNDS: usize = 3;

struct Peer {
    callers: [SteppedCaller; 2],
    /// The hub's, which stops before its server.
    _link: Link,
    server: Server,
    agent: ureq::Agent,
    handler: Handler,
    sender: Store,
    other: FileShop,
    is_hub: bool,
    is_down: bool,
    is_strict: bool,
}

/// The sender is a box, and this is its hub.
pub fn hub(store: &Store) -> Box<dyn Destination> {
    Box::new(Peer::link(store, true))
}

/// The sender is a hub, and this is its box.
pub fn till(store: &Store) -> Box<dyn Destination> {
    Box::new(Peer::link(store, false))
}

impl Peer {
    fn link(sender: &Store, is_hub: bool) -> Self {
        let other = FileShop::at(SystemTime::now());
        // Each side, and its name for the other.
        let sides = [(sender, NAME), (&other.store, SENDER)];
        let [(hub, box_name), (till, hub_name)] = if is_hub { [sides[1], sides[0]] } else { sides };
        let link = Link::start(hub).unwrap();
        let (hooks, _) = SteppedInbox::new(Inbox::builder(hub)).unwrap();
        let server = Server::bind("127.0.0.1:0").unwrap().start_hub(hooks, link.hub()).unwrap();
        let invite = Invite::to(format!("http://{}", server.address()));
        let code = hub.invite_peer(Endpoint::peer(box_name), &invite, &operator()).unwrap().code;
        till.join_hub(&code, Endpoint::peer(hub_name), &operator()).unwrap();
        Self {
            callers: SteppedCaller::pair(till, hub_name).unwrap(),
            _link: link,
            server,
            agent: ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into(),
            handler: Handler::of(&other.store, SENDER),
            sender: sender.clone(),
            other,
            is_hub,
            is_down: false,
            is_strict: false,
        }
    }

    /// In an outage the batches are lost: a box's with its request, and a hub's with its answer. So they are in the
    /// sender's peer log, and not at the receiver.
    fn post(&self, request: &[u8]) -> Option<Response<Vec<u8>>> {
        if self.is_down && self.is_hub {
            return None;
        }
        // As a proxy in front of the hub would.
        if self.is_strict && request.len() > STRICT_BYTES {
            return Response::builder().status(413).body(Vec::new()).ok();
        }
        let answer = self.agent.post(format!("http://{}{}", self.server.address(), Hub::PATH)).send(request).unwrap();
        Some(answer.map(|mut body| body.read_to_vec().unwrap())).filter(|_| !self.is_down)
    }

    fn round(&mut self) {
        for caller in 0..self.callers.len() {
            // The hub then holds no poll.
            self.callers[caller].recheck();
            if let Some(request) = self.callers[caller].call().unwrap() {
                let answer = self.post(&request);
                self.callers[caller].finish(answer).unwrap();
            }
        }
    }

    fn progress(&self) -> [Vec<String>; 2] {
        let sent = column(&self.sender, "SELECT state FROM sealpost_deliveries");
        [sent, column(&self.other.store, "SELECT id || duplicates FROM sealpost_inbox")]
    }
}

impl Destination for Peer {
    fn endpoint(&self) -> Endpoint {
        Endpoint::peer(NAME)
    }

    fn arrivals(&self) -> Vec<Arrival> {
        self.handler.arrivals()
    }

    fn set_down(&mut self, is_down: bool) {
        self.is_down = is_down;
    }

    fn set_strict(&mut self, is_strict: bool) {
        self.is_strict = is_strict;
    }

    fn step(&mut self) -> bool {
        let before = self.progress();
        (0..QUIET_ROUNDS).for_each(|_| self.round());
        self.handler.step() | (self.progress() != before)
    }
}
