//! A hub's half of an exchange: request bytes in, answer bytes out.

use std::collections::HashMap;
use std::time::Duration;

use rusqlite::Connection;

use super::allowance::Allowance;
use super::contact::{self, Heard, Speaker};
use super::denial::{Denial, Denied};
use super::exchange::{self, Answer, Request, Terms, random_number};
use super::frame::{Key, KeyId, Signature, SignedRequest};
use super::outgoing::{self, NextBatch};
use super::{admit, report};
use crate::Store;
use crate::limits::link::{BATCH_BYTES, CALLERS, HOLD, REPAIRS};
use crate::outbox::endpoint::stored;
use crate::tables::peer_quarantine;
use crate::tables::peers::{self, LogOffset, Peer};

pub(crate) enum Opened<'a> {
    /// The answer to a box that has used its code.
    Joined(Vec<u8>),
    Exchange(Authentic<'a>),
}

/// A request that a peer has signed. It has not been inflated, and may be a replay.
pub(crate) struct Authentic<'a> {
    pub(crate) endpoint: i64,
    key: Key,
    signature: Signature,
    content: &'a [u8],
}

/// A request whose batch and acknowledgements are on disk, and that waits for its answer.
pub(crate) struct Accepted {
    pub(super) endpoint: i64,
    key: Key,
    signature: Signature,
    answer: Answer,
    their_acked: LogOffset,
    /// Where the box stands in this file's log.
    pub(super) after: LogOffset,
    want: usize,
    /// How long it may be held.
    pub(super) wait: Duration,
    /// The events and bytes of its batch.
    pub(super) size: (usize, usize),
    wants_terms: bool,
}

/// What may be done before a request is answered.
#[derive(Clone, Copy)]
pub(crate) struct May {
    /// Hold it until there is a batch for the box.
    pub(crate) wait: bool,
    /// Run a contract's schema, which can take long.
    pub(crate) judge: bool,
}

pub(crate) enum Answered {
    With(Vec<u8>),
    NotYet,
    Unjudged,
}

/// What a process remembers of one box. After a restart the box is given a new challenge, and calls again.
pub(crate) struct Session {
    /// What its entries of the log are written under. 0 until the box has first been heard.
    run: i64,
    challenge: i64,
    /// The last count from each caller under that challenge.
    counts: HashMap<i64, i64>,
    pub(super) allowance: Allowance,
}

/// Finds who signed a request. This costs one lookup and one MAC, so it is all that a stranger can cause.
pub(crate) fn open<'a>(store: &Store, bytes: &'a [u8]) -> Result<Opened<'a>, Denied> {
    let request = SignedRequest::read(bytes)?;
    let Some(peer) = store.read(|connection| peers::with_key(connection, request.key_id))? else {
        return admit::answer(store, &request).map(Opened::Joined);
    };
    // A file can be both hub and box. What it signed as a box must not pass for its own hub's, if sent back to it.
    let key = Key::new(&peer.key.filter(|_| peer.hub.is_none()).ok_or(Denial::UnknownKey)?);
    let content = request.verify(&key)?;
    Ok(Opened::Exchange(Authentic { endpoint: peer.endpoint, key, signature: request.signature, content }))
}

impl Accepted {
    pub(super) fn key_id(&self) -> KeyId {
        self.key.id()
    }
}

impl Session {
    pub(crate) fn new(store: &Store) -> Self {
        Self { run: 0, challenge: random_number(store), counts: HashMap::new(), allowance: Allowance::default() }
    }

    /// Stores the request's batch and settles what it acknowledges, unless it may be a replay.
    pub(crate) fn accept(&mut self, store: &Store, request: Authentic<'_>) -> Result<Accepted, Denied> {
        let Authentic { endpoint, key, signature, content } = request;
        let (request, batch) = exchange::decode::<Request>(content)?;
        let (answer, their_acked, after) = (Answer::default(), request.state.acked, LogOffset::default());
        let (want, wait, size, wants_terms) = Default::default();
        let mut accepted =
            Accepted { endpoint, key, signature, answer, their_acked, after, want, wait, size, wants_terms };
        if !self.is_fresh(store, &request) {
            accepted.answer.challenge = Some(self.challenge);
            return Ok(accepted);
        }
        let from = Speaker::Box { machine: request.machine, report: report::bounded(&request.report) };
        accepted.size = batch.as_ref().map_or((0, 0), |batch| (batch.events.len(), batch.bytes()));
        accepted.wants_terms = request.report.host.is_some();
        let heard = Heard { state: &request.state, batch, from };
        let (comparison, stored) = contact::take_in(store, accepted.key_id(), heard)?.ok_or(Denial::UnknownKey)?;
        comparison.renew_run(store, &mut self.run)?;
        (accepted.answer.stored, accepted.after) = (stored, comparison.common);
        accepted.want = request.want.min(BATCH_BYTES);
        if accepted.want > 0 && !stored {
            accepted.wait = Duration::from_millis(request.wait.into()).min(HOLD);
        }
        report::hear(store, endpoint, request).and(Ok(accepted)).map_err(Denied::from)
    }

    pub(crate) fn answer(&self, store: &Store, request: &Accepted, may: May) -> Result<Answered, Denied> {
        let Accepted { endpoint, after, want, .. } = *request;
        let next =
            (want > 0).then(|| outgoing::next(store, (endpoint, self.run), after, want, may.judge)).transpose()?;
        if let Some(NextBatch::Unjudged) = next {
            return Ok(Answered::Unjudged);
        }
        let outgoing = next.and_then(NextBatch::ready);
        // This comes after the batch is read, so that a box whose key was taken away in the meantime gets none of it.
        let said = store.read(|connection| {
            let Some(peer) = peers::with_key(connection, request.key_id())? else { return Ok(None) };
            let terms = request.wants_terms.then(|| terms_for(connection, &peer, want > 0)).transpose()?;
            Ok(Some((contact::state(connection, &peer, request.their_acked, store.now())?, terms)))
        })?;
        let (state, terms) = said.ok_or(Denial::UnknownKey)?;
        let has_repairs = terms.as_ref().is_some_and(|terms| !terms.repairs.is_empty());
        let answer = Answer { state, terms, ..request.answer.clone() };
        if outgoing.is_none() && !has_repairs && may.wait {
            return Ok(Answered::NotYet);
        }
        let content = exchange::encode(&answer, outgoing.as_ref().map(|outgoing| &outgoing.batch))?;
        Ok(Answered::With(request.key.sign_answer(&request.signature, content)))
    }

    /// Whether the request is no replay: it has the current challenge, and a higher count than its caller's last.
    fn is_fresh(&mut self, store: &Store, request: &Request) -> bool {
        // Forgetting a caller's count would let its old requests be replayed, so the challenge changes with it.
        if self.counts.len() > CALLERS {
            (self.challenge, self.counts) = (random_number(store), HashMap::new());
        }
        let is_fresh = request.challenges.contains(&self.challenge)
            && self.counts.get(&request.caller).is_none_or(|last| request.count > *last);
        if is_fresh {
            self.counts.insert(request.caller, request.count);
        }
        is_fresh
    }
}

fn terms_for(connection: &Connection, peer: &Peer, is_poll: bool) -> crate::Result<Terms> {
    let mut repairs = if is_poll { peer_quarantine::asked(connection, peer.endpoint)? } else { Vec::new() };
    repairs.truncate(REPAIRS);
    Ok(Terms { accept: stored::settings(connection, &peer.name)?.peer().accept.clone(), repairs, ..Terms::default() })
}
