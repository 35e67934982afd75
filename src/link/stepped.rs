//! Both sides of the exchange with no socket or thread, for tests and the simulation. It is no part of the API.
#![allow(missing_docs, clippy::missing_errors_doc)]

use std::collections::HashMap;
use std::time::Duration;

use http::Response;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::batch::Batch;
use super::box_side::{Call, Caller, Direction};
use super::denial::Denied;
use super::exchange::{self, Answer, Request};
use super::hub_side::{self, Answered, May, Opened, Session};
use super::{joining, self_join};
use crate::tables::peers;
use crate::transport::{HubConnection, NoAnswer};
use crate::{Actor, Endpoint, Error, Result, Stage, Store};

/// One process of a hub. It never holds a poll.
pub struct SteppedHub(Store, HashMap<i64, Session>);

/// One of a box's two callers, and its request that is under way.
pub struct SteppedCaller(Caller, Option<Call>);

impl SteppedHub {
    pub fn new(store: &Store) -> Self {
        Self(store.clone(), HashMap::new())
    }

    pub fn respond(&mut self, request: &[u8]) -> Response<Vec<u8>> {
        let Self(store, sessions) = self;
        let answer = hub_side::open(store, request).and_then(|opened| match opened {
            Opened::Joined(answer) => Ok(answer),
            Opened::Exchange(request) => {
                let session = sessions.entry(request.endpoint).or_insert_with(|| Session::new(store));
                let accepted = session.accept(store, request)?;
                match session.answer(store, &accepted, May { wait: false, judge: true })? {
                    Answered::With(answer) => Ok(answer),
                    Answered::NotYet | Answered::Unjudged => Ok(Vec::new()),
                }
            }
        });
        answer.map_or_else(|Denied(denial, _)| denial.response(), Response::new)
    }
}

impl SteppedCaller {
    /// The one that sends, and the one that polls.
    pub fn pair(store: &Store, hub: &str) -> Result<[Self; 2]> {
        let peer = store.read(|connection| peers::find(connection, hub))?;
        let new = |direction| Caller::new(store, &peer, direction).map(|caller| Self(caller, None));
        let pair = new(Direction::Send).zip(new(Direction::Poll));
        pair.map(Into::into).ok_or_else(|| Error::invalid("the peer is no hub", "name a hub"))
    }

    /// The next request, if it has one to make.
    pub fn call(&mut self) -> Result<Option<Vec<u8>>> {
        self.1 = self.0.call()?;
        Ok(self.1.as_ref().map(|call| call.bytes.clone()))
    }

    /// Takes the answer, or `None` for a broken connection. Returns whether the sending caller should [`recheck`](Self::recheck).
    pub fn finish(&mut self, answer: Option<Response<Vec<u8>>>) -> Result<bool> {
        let Some(call) = self.1.take() else { return Ok(false) };
        let ended = answer.ok_or_else(broken);
        Ok(self.0.finish(&call, ended, Duration::ZERO)?.hub_has_changed)
    }

    /// Carries a request over a real connection, with `patience` in place of the usual time for an answer.
    pub fn post(url: &str, request: &[u8], patience: Duration) -> Result<Response<Vec<u8>>, String> {
        let connection = HubConnection::new(url, None, &Endpoint::peer("hub").settings).map_err(|it| it.one_line())?;
        connection.post(request, Duration::ZERO, patience).map_err(|no_answer| no_answer.to_string())
    }

    pub fn recheck(&mut self) {
        self.0.recheck();
    }
}

/// As [`Store::join_hub`]. `post` gives `None` for a broken connection.
pub fn join_by(
    store: &Store,
    code: &str,
    hub: &Endpoint,
    post: impl FnOnce(&[u8]) -> Option<Response<Vec<u8>>>,
) -> Result<()> {
    joining::join(store, code, hub, (&Actor::new("test"), false), |_, request| Ok(post(request).ok_or_else(broken)))
}

/// One try of a box that joins by itself. Returns whether it has no more to do.
pub fn join_by_itself(store: &Store, hub: &str, post: impl FnOnce(&[u8]) -> Option<Response<Vec<u8>>>) -> Result<bool> {
    let endpoint = store.read(|connection| peers::find(connection, hub))?.endpoint;
    self_join::attempt(store, endpoint, false, |_, _, request| Ok(post(request).ok_or_else(broken)))
}

fn broken() -> NoAnswer {
    NoAnswer { stage: Stage::Answer, reason: "the connection broke".to_owned() }
}

/// Reads the content of a request or an answer. Gives it as we would write it, and its events' bodies.
pub fn rewrite_exchange(content: &[u8], is_answer: bool) -> Option<(Vec<u8>, Vec<Vec<u8>>)> {
    fn rewrite<Head: DeserializeOwned + Serialize>(content: &[u8]) -> Option<(Vec<u8>, Option<Batch>)> {
        let (head, batch) = exchange::decode::<Head>(content).ok()?;
        Some((exchange::encode(&head, batch.as_ref()).ok()?, batch))
    }
    let (rewritten, batch) = if is_answer { rewrite::<Answer>(content) } else { rewrite::<Request>(content) }?;
    Some((rewritten, batch.into_iter().flat_map(|batch| batch.events).map(|event| event.body).collect()))
}
