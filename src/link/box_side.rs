//! A box's half of an exchange: it makes the bytes of a request, and is told what came of them.
//!
//! A box has two callers for each hub, so that it can send while its poll is held. They share only the file.

use std::time::Duration;

use http::{Response, StatusCode};
use rusqlite::Connection;

use super::contact::{self, Heard, Speaker};
use super::denial::{self, Denial};
use super::exchange::{self, Answer, Request, number_from, random_number};
use super::frame::{Key, Signature};
use super::outgoing::{self, Outgoing};
use super::{report, terms};
use crate::dispatch::settle::{NextState, Settlement};
use crate::limits::link::{
    BATCH_BYTES, CHALLENGES, FIRST_REST, HOLD, LONGEST_REST, SHORT_HOLD, SHORTEST_HOLD, SMALLEST_BATCH_BYTES,
};
use crate::tables::cause::Cause;
use crate::tables::leases;
use crate::tables::peer_quarantine::Item;
use crate::tables::peers::{self, LogOffset, Peer, Report};
use crate::transport::{NoAnswer, Stage};
use crate::{Result, Store, limits};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Direction {
    Send,
    Poll,
}

pub(crate) struct Caller {
    store: Store,
    endpoint: i64,
    key: Key,
    direction: Direction,
    /// Tells this copy of a box from others that have its key.
    machine: i64,
    /// What its entries of the log are written under. 0 until the hub has first answered.
    run: i64,
    /// Names this series of requests, within which `count` rises, so that the hub can tell a replayed one.
    id: i64,
    count: i64,
    /// The latest that the hub gave. A hub may be several processes behind one address, each with its own.
    challenges: Vec<i64>,
    /// Requests in a row that the hub answered with a new challenge.
    challenged: usize,
    /// How far the hub last said that this box had acknowledged its log.
    hub_acked: LogOffset,
    /// Where the hub stands in this file's log, if it has lost what it had acknowledged or has refused a batch.
    resend_after: Option<LogOffset>,
    /// Whether the hub must be asked where it stands, even with nothing to send.
    must_ask: bool,
    batch_bytes: usize,
    hold: Duration,
    reported_backlog: u32,
    /// Whether the hub's last answer had terms, which shows that it reads a list of what is in quarantine.
    hub_has_terms: bool,
    /// What the hub is known to have heard from the sending caller. A change is worth a call.
    told: Option<Troubles>,
    /// What became of the hub's last repairs.
    repaired: Vec<(String, Option<String>)>,
    /// Calls since the last success.
    misses: u32,
    /// Those of them that a smaller batch could not help. Each doubles the rest before the next call.
    backoffs: u32,
    /// The failure that `status` shows, and whether it counts the hub as away. At first, what an earlier process left.
    stored_failure: Option<(String, bool)>,
}

/// The report without its backlog, and the list of what is in quarantine if the hub reads one.
type Troubles = (Report, Option<Vec<Item>>);

/// A request on its way.
pub(crate) struct Call {
    pub(crate) bytes: Vec<u8>,
    /// How long the hub may hold it.
    pub(crate) wait: Duration,
    signature: Signature,
    outgoing: Option<Outgoing>,
    acked: LogOffset,
    tells: Option<Troubles>,
}

/// What follows an exchange.
#[derive(Default)]
pub(crate) struct Next {
    pub(crate) rest: Duration,
    /// The hub is back, has restarted or has lost events, which the sending caller should [`recheck`](Caller::recheck).
    pub(crate) hub_has_changed: bool,
}

impl Caller {
    /// `None` unless the peer is a hub.
    pub(crate) fn new(store: &Store, peer: &Peer, direction: Direction) -> Option<Self> {
        Some(Self {
            store: store.clone(),
            endpoint: peer.endpoint,
            key: Key::new(peer.hub.as_ref().and(peer.key.as_ref())?),
            direction,
            machine: machine(store),
            run: 0,
            id: random_number(store),
            count: 0,
            challenges: Vec::new(),
            challenged: 0,
            hub_acked: LogOffset::default(),
            resend_after: None,
            must_ask: true,
            batch_bytes: BATCH_BYTES,
            hold: HOLD,
            reported_backlog: 0,
            hub_has_terms: false,
            told: None,
            repaired: Vec::new(),
            misses: 0,
            backoffs: 0,
            stored_failure: peer.last_error.clone().map(|cause| (cause, true)),
        })
    }

    /// Makes the next call ask where the hub stands, even with nothing to send.
    pub(crate) fn recheck(&mut self) {
        (self.must_ask, self.told) = (true, None);
    }

    /// `None` if there is nothing to send, or the key is no longer the peer's.
    pub(crate) fn call(&mut self) -> Result<Option<Call>> {
        let store = self.store.clone();
        let Some(peer) = store.read(|connection| peers::with_key(connection, self.key.id()))? else { return Ok(None) };
        let (mut outgoing, mut tells) = (None, None);
        // No batch goes before the first answer, which may show that this file has gone back in time.
        if self.direction == Direction::Send && !self.challenges.is_empty() {
            let after = self.resend_after.unwrap_or(peer.acked);
            outgoing = outgoing::next(&store, (self.endpoint, self.run), after, self.batch_bytes, true)?.ready();
            tells = Some(store.read(|file| self.troubles(file, &peer))?).filter(|now| Some(now) != self.told.as_ref());
            if outgoing.is_none() && tells.is_none() && !self.must_ask {
                return Ok(None);
            }
        }
        let batch = outgoing.as_ref().map(|outgoing| &outgoing.batch);
        let leaving = batch.filter(|_| self.resend_after.is_none()).map_or(0, |batch| batch.events.len());
        let (state, report) = store.read(|connection| {
            let state = contact::state(connection, &peer, self.hub_acked, store.now())?;
            Ok((state, report::figures(&store, connection, &peer, leaving)?))
        })?;
        let (want, wait) = match self.direction {
            Direction::Send => (0, Duration::ZERO),
            Direction::Poll if self.must_ask || self.misses > 0 => (self.batch_bytes, Duration::ZERO),
            // The sender is about to empty this backlog. If its report arrives before this one, the hub would show the
            // stale figure for as long as this poll is held.
            Direction::Poll if ![0, self.reported_backlog].contains(&report.backlog) => (self.batch_bytes, SHORT_HOLD),
            Direction::Poll => (self.batch_bytes, self.hold),
        };
        (self.count, self.reported_backlog) = (self.count + 1, report.backlog);
        let request = Request {
            challenges: self.challenges.clone(),
            caller: self.id,
            count: self.count,
            machine: self.machine,
            want,
            wait: wait.as_millis() as u32,
            report,
            quarantine: tells
                .as_ref()
                .and_then(|(_, list)| list.clone().filter(|_| self.told.as_ref().is_none_or(|it| it.1 != *list))),
            repaired: std::mem::take(&mut self.repaired),
            state,
        };
        let (bytes, signature) = self.key.sign_request(&exchange::encode(&request, batch)?);
        Ok(Some(Call { bytes, wait, signature, outgoing, acked: peer.acked, tells }))
    }

    fn troubles(&self, connection: &Connection, hub: &Peer) -> Result<Troubles> {
        let list = self.hub_has_terms.then(|| report::quarantine(connection, hub)).transpose()?;
        let report = report::troubles(&self.store, connection, hub)?;
        Ok((report, list.map(|list| list.into_iter().map(|(item, _)| item).collect())))
    }

    /// Takes in what came of a call, which lasted for `took`.
    pub(crate) fn finish(
        &mut self,
        call: &Call,
        ended: Result<Response<Vec<u8>>, NoAnswer>,
        took: Duration,
    ) -> Result<Next> {
        let response = match ended {
            Ok(response) => response,
            Err(no_answer) => return self.fail(call, no_answer.to_string(), no_answer.stage == Stage::Answer, took),
        };
        if response.status() != StatusCode::OK {
            return self.denied(call, &response, took);
        }
        let content = self.key.verify_answer(&call.signature, response.body());
        let Some(Ok((answer, batch))) = content.map(exchange::decode::<Answer>) else {
            return self.fail(
                call,
                "the answer's signature is not the hub's; check any proxy on the way".to_owned(),
                true,
                took,
            );
        };
        let has_batch = batch.is_some();
        let stored = call.outgoing.as_ref().filter(|_| answer.stored).map(|outgoing| outgoing.batch.through);
        let heard = Heard { state: &answer.state, batch, from: Speaker::Hub { stored } };
        let Some((comparison, _)) = contact::take_in(&self.store, self.key.id(), heard)? else {
            return Ok(Next::default());
        };
        comparison.renew_run(&self.store, &mut self.run)?;
        self.hub_acked = answer.state.acked;
        let (common, was_not_stored) = (comparison.common, call.outgoing.is_some() && stored.is_none());
        // A hub that lost the end of a run, and was then sent what follows it, knows that place only by a later run.
        self.resend_after = (common.number < call.acked.number || was_not_stored)
            .then_some(LogOffset { number: common.number.min(call.acked.number), ..common });
        if let Some(challenge) = answer.challenge {
            return self.take_challenge(call, challenge);
        }
        self.told = call.tells.clone().or(self.told.take());
        self.hub_has_terms = answer.terms.is_some();
        if let Some(terms) = answer.terms {
            self.repaired = terms::follow(&self.store, self.endpoint, terms)?;
        }
        // Each success gives back some of what failures took from the batch's size and from the hold.
        if has_batch || stored.is_some() {
            self.batch_bytes = (self.batch_bytes * 2).min(BATCH_BYTES);
        } else if took >= self.hold {
            self.hold = (self.hold + Duration::from_secs(1)).min(HOLD);
        }
        if self.stored_failure.is_some() {
            self.store.write_in_background(|tx| leases::set_failure(tx, self.endpoint, None, false))?;
            tracing::info!(direction = ?self.direction, "the hub is back");
        }
        let hub_has_changed = self.misses > 0 || self.resend_after.is_some();
        (self.must_ask, self.challenged, self.misses, self.backoffs, self.stored_failure) = (false, 0, 0, 0, None);
        // A hub that is stopping or crowded does not hold a poll, and must not be asked again at once.
        let was_not_held = !has_batch && self.repaired.is_empty() && took < call.wait / 2;
        Ok(Next {
            rest: if was_not_held || was_not_stored { limits::FIRST_BACKOFF } else { Duration::ZERO },
            hub_has_changed,
        })
    }

    fn take_challenge(&mut self, call: &Call, challenge: i64) -> Result<Next> {
        self.challenges.retain(|known| *known != challenge);
        self.challenges.insert(0, challenge);
        self.challenges.truncate(CHALLENGES);
        // A restored VM snapshot counts from an old value, which the hub takes for a replay. A new id starts afresh.
        self.id = random_number(&self.store);
        (self.challenged, self.told) = (self.challenged + 1, None);
        if self.challenged > CHALLENGES {
            return self.fail(call, "the hub takes no request as new".to_owned(), false, Duration::ZERO);
        }
        self.misses += 1;
        Ok(Next::default())
    }

    fn denied(&mut self, call: &Call, response: &Response<Vec<u8>>, took: Duration) -> Result<Next> {
        let (denial, (problem, hint)) = (Denial::of(response), denial::explain(response));
        if let Some(Outgoing { batch, last: Some(entry) }) = &call.outgoing
            && batch.events.len() == 1
            // The list may be what was too large. After a failure the next call has none.
            && !matches!(&call.tells, Some((_, Some(list))) if !list.is_empty())
            && denial == Some(Denial::TooLarge)
        {
            let reason = format!("{problem}: {} bytes; {hint}", call.bytes.len());
            let next = NextState::Quarantined(Cause::Unsendable.because(reason));
            let settlement = Settlement::new(entry.delivery, None, next);
            outgoing::withdraw(&self.store, self.endpoint, &[*entry], &[settlement])?;
            return Ok(Next::default());
        }
        let may_be_size = matches!(denial, None | Some(Denial::TooLarge | Denial::Damaged));
        self.fail(call, format!("{problem}; {hint}"), may_be_size, took)
    }

    fn fail(&mut self, call: &Call, cause: String, may_be_size: bool, took: Duration) -> Result<Next> {
        let tried = match self.direction {
            Direction::Send => {
                call.outgoing.as_ref().filter(|it| it.batch.events.len() > 1).map_or(0, |it| it.batch.bytes())
            }
            Direction::Poll => self.batch_bytes,
        };
        if may_be_size && tried > SMALLEST_BATCH_BYTES {
            self.batch_bytes = (tried / 4).max(SMALLEST_BATCH_BYTES);
        } else {
            self.backoffs += 1;
        }
        // A proxy or a NAT may cut every connection that is silent for this long, so ask for a shorter hold.
        if (SHORTEST_HOLD..call.wait).contains(&took) {
            self.hold = (took * 3 / 4).max(SHORTEST_HOLD);
        }
        (self.misses, self.hub_has_terms) = (self.misses + 1, false);
        let failure = (cause, self.backoffs >= limits::FAILURES_UNTIL_DOUBT);
        // One failure is common on a bad link, and is not worth a write.
        if self.misses > 1 && self.stored_failure.as_ref() != Some(&failure) {
            let (cause, is_away) = &failure;
            tracing::warn!(direction = ?self.direction, cause, "cannot reach the hub; events wait in the file");
            self.store.write_in_background(|tx| leases::set_failure(tx, self.endpoint, Some(cause), *is_away))?;
            self.stored_failure = Some(failure);
        }
        Ok(Next { rest: rest_after(&self.store, self.backoffs), hub_has_changed: false })
    }
}

pub(super) fn rest_after(store: &Store, failures: u32) -> Duration {
    store.random().jitter(FIRST_REST.saturating_mul(1 << failures.min(16)).min(LONGEST_REST))
}

/// A hash of the boot's id and the file's inode. So two processes on one file agree, and two copies of a box differ.
/// Where the system has no id for its boot, that of the process stands in.
fn machine(store: &Store) -> i64 {
    let boot = store.clock().uptime().map_or_else(|| std::process::id().to_string(), |(boot, _)| boot);
    let file = store.path().metadata().ok();
    #[cfg(unix)]
    let place = file
        .as_ref()
        .map(|file| (std::os::unix::fs::MetadataExt::dev(file), std::os::unix::fs::MetadataExt::ino(file)));
    #[cfg(not(unix))]
    let place = store.path();
    number_from(&format!("{boot} {place:?} {:?}", file.and_then(|file| file.created().ok())))
}
