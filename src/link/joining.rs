//! Turning a code into a key. The box sends a nonce, signed with the code's secret, and both derive the key from the two.

use std::io;
use std::time::Duration;

use http::{Response, StatusCode};
use rusqlite::Connection;

use super::code::Code;
use super::denial::{self, Denial};
use super::exchange::{ASKS_FOR_TERMS, NONCE_BYTES, Terms};
use super::frame::Key;
use super::{invite, terms};
use crate::dispatch::route;
use crate::ops::PeerStatus;
use crate::secret::random_bytes;
use crate::tables::peers::{self, HubAddress, Peer};
use crate::tables::{audit, groups, invitations, leases, peer_log, state};
use crate::transport::{HubConnection, NoAnswer, Stage};
use crate::{Actor, Endpoint, Error, Result, Store, limits, text};

impl Store {
    /// Makes this file a box of the hub that gave `code`. It calls the hub once; a [`Link`](crate::Link) does the rest.
    ///
    /// `hub` is an [`Endpoint::peer`], which names the hub here and says what it is sent. Joining again under the same
    /// name replaces the key and keeps the backlog. If the hub's answer is lost, the same code works from this file.
    ///
    /// With no [`types`](Endpoint::types), and a code of a group or of a peer with an [`accept`](Endpoint::accept), the
    /// hub is sent what it accepts, and such events from before that no endpoint took.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the code is mistyped, used or expired, the name is taken, or a setting cannot work.
    /// [`Error::Io`] if the hub cannot be reached.
    pub fn join_hub(&self, code: &str, hub: Endpoint, actor: &Actor) -> Result<PeerStatus> {
        self.check_live()?;
        let post = |address: &HubAddress, request: &[u8]| {
            let connection = HubConnection::new(&address.url, address.pin, &hub.settings)?;
            Ok(connection.post(request, Duration::ZERO, limits::link::ANSWER_TIME))
        };
        join(self, code, &hub, (actor, false), post)?;
        self.peer(&hub.name)
    }
}

/// The box's side. `post` carries the request to the hub.
pub(crate) fn join(
    store: &Store,
    code: &str,
    hub: &Endpoint,
    (actor, is_by_itself): (&Actor, bool),
    post: impl FnOnce(&HubAddress, &[u8]) -> Result<Result<Response<Vec<u8>>, NoAnswer>>,
) -> Result<()> {
    let Code { secret, hub: address } = Code::read(code)?;
    let settings = invite::checked_settings(store, hub)?;
    let past = store.read(|connection| past_at(connection, &hub.name, &address))?;
    let new_nonce = [&random_bytes::<NONCE_BYTES>()?[..], past.as_bytes(), ASKS_FOR_TERMS].concat();
    let (nonce, routed) = store.write(|tx| {
        check_code(tx, &secret, &hub.name)?;
        Ok((invitations::begin_join(tx, secret.id(), &new_nonce)?, state::log_ends(tx)?.0))
    })?;
    let (request, signature) = secret.sign_request(&nonce);
    let ended = post(&address, &request)?;
    // A nonce that is left in a disk image would give one name to all its copies, so one that cannot have made a key goes.
    let is_void = match &ended {
        Ok(response) => is_by_itself && Denial::of(response).is_some() && response.status() == StatusCode::FORBIDDEN,
        Err(no_answer) => nonce == new_nonce && no_answer.stage != Stage::Answer,
    };
    if is_void {
        store.write(|tx| invitations::forget_join(tx, secret.id()))?;
    }
    let response = ended.map_err(|cause| {
        let again = if is_by_itself { "" } else { ", then join again with the same code" };
        let cause = io::Error::other(format!("{cause}\n  check that `sealpost serve` runs there{again}"));
        Error::io(format!("cannot reach the hub at {}", address.url), cause)
    })?;
    if response.status() != StatusCode::OK {
        return Err(denied(&response));
    }
    let answer = secret.verify_answer(&signature, response.body()).map(String::from_utf8_lossy).ok_or_else(|| {
        Error::invalid(
            format!("what answered at {} is not the hub", address.url),
            "check the hub's address and any proxy",
        )
    })?;
    let (known_as, terms) = answer.split_once('\n').unwrap_or((&answer, ""));
    let (known_as, terms): (_, Terms) =
        (text::excerpt(known_as.as_bytes()), serde_json::from_str(terms).unwrap_or_default());
    let key = secret.derive(&nonce);
    route::catch_up(store)?;
    store.write(|tx| {
        let before = invite::existing(tx, &hub.name)?;
        let given = Endpoint::from_stored(&hub.name, &settings);
        // One that joins a group under the name of an earlier hub brings that one's settings, and has not chosen them.
        let is_unsaid =
            !hub.was_given_types() || terms.group.is_some() && before.as_ref().is_some_and(|it| it.key.is_some());
        let agreed = agree(given.clone(), is_unsaid, &terms);
        let endpoint = invite::save(tx, &hub.name, &agreed.merge(None)?.json)?;
        let is_new = before.as_ref().is_none_or(|before| before.known_as.as_ref() != Some(&known_as));
        // Under a new name the hub has none of this log, so all of it would be sent again, and handled twice there.
        // But one that has gone back to before this box joined has lost them, and needs just that.
        if is_new && !terms.has_lost {
            peers::forget_history(tx, endpoint)?;
        }
        // The other boxes of a group may be copies of this one.
        if is_new && (is_by_itself || terms.group.is_some()) {
            state::renew_origin(tx, &store.random().id(tx.now()))?;
        }
        peers::set_hub(tx, endpoint, &address, Some(&known_as))?;
        peers::set_key(tx, endpoint, Some((key.bytes(), key.id())))?;
        leases::set_failure(tx, endpoint, None, false)?;
        invitations::end_join(tx, secret.id())?;
        invitations::set_own_code(tx, endpoint, None, routed)?;
        terms::send_missed(tx, endpoint, &given.settings.types, &agreed)?;
        audit::record(tx, actor, "join", &format!("peer {}, as {known_as}", hub.name))
    })
}

/// What lets the hub tell whether it still has what this box delivered to it. Empty if there was nothing.
fn past_at(connection: &Connection, name: &str, address: &HubAddress) -> Result<String> {
    let mut same_hub = peers::list(connection)?;
    same_hub.retain(|peer| peer.hub.as_ref().is_some_and(|hub| hub.url == address.url));
    let Some(peer) = same_hub.iter().find(|peer| peer.name == name) else {
        // That is the default name, so nobody has asked for a second link.
        return match same_hub.first().filter(|_| name == "hub") {
            Some(Peer { name, .. }) => Err(Error::invalid(
                format!("this file knows that hub already, as {name}"),
                format!("join with `--as {name}`, which keeps what waits for it"),
            )),
            None => Ok(String::new()),
        };
    };
    let past = peer.known_as.as_ref().zip(peer_log::last_acknowledged(connection, peer.endpoint, peer.acked.number)?);
    Ok(past.map(|past| serde_json::json!(past).to_string()).unwrap_or_default())
}

pub(super) fn check_code(connection: &Connection, secret: &Key, name: &str) -> Result<()> {
    if invite::existing(connection, name)?.is_some_and(|known| known.hub.is_none()) {
        return Err(Error::invalid(format!("a box of this file has the name {name:?}"), "choose another"));
    }
    if invitations::find(connection, secret.id())?.is_some() || groups::code(connection, secret.id())?.is_some() {
        return Err(Error::invalid("the code is from this same file", "join with it on the box"));
    }
    Ok(())
}

/// The hub's settings under the terms of its code. Only these can make a box send what the hub accepts, or obey it:
/// what a hub says later cannot.
fn agree(hub: Endpoint, is_unsaid: bool, terms: &Terms) -> Endpoint {
    let own = hub.settings.peer().clone();
    let follows = terms.accept.is_some() && (own.send_accepted || is_unsaid && hub.settings.types.is_empty());
    let hub =
        if own.managed.is_none() && terms.group.is_some() { hub.managed(true) } else { hub }.send_accepted(follows);
    terms::accepting(hub.clone(), terms).unwrap_or(hub)
}

fn denied(response: &Response<Vec<u8>>) -> Error {
    let (problem, hint) = denial::explain(response);
    match Denial::of(response) {
        Some(Denial::UnknownKey) => Error::invalid(
            "the hub does not know this code: a newer one has replaced it, or its peer was removed",
            "run `sealpost peer invite` on the hub again",
        ),
        Some(Denial::UsedCode | Denial::ExpiredCode | Denial::ClosedCode | Denial::Version) => {
            Error::invalid(problem, hint)
        }
        _ => Error::io("cannot join", io::Error::other(format!("{problem}\n  {hint}"))),
    }
}
