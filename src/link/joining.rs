//! Turning a code into a key. The box sends a nonce, signed with the code's secret, and both derive the key from the two.

use std::io;
use std::time::Duration;

use http::{Response, StatusCode};

use super::code::Code;
use super::denial::{self, Denial, Denied};
use super::frame::{Key, SignedRequest};
use super::invite;
use crate::dispatch::route;
use crate::ops::PeerStatus;
use crate::secret::random_bytes;
use crate::tables::peers::{self, HubAddress};
use crate::tables::{audit, invitations, leases};
use crate::transport::HubConnection;
use crate::{Actor, Endpoint, Error, Result, Store, limits, text};

impl Store {
    /// Makes this file a box of the hub that gave `code`. It calls the hub once; a [`Link`](crate::Link) does the rest.
    ///
    /// `hub` is an [`Endpoint::peer`], which names the hub here and says what it is sent. Joining again under the same
    /// name replaces the key and keeps the backlog. If the hub's answer is lost, the same code works from this file.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the code is mistyped, used or expired, the name is taken, or a setting cannot work.
    /// [`Error::Io`] if the hub cannot be reached.
    pub fn join_hub(&self, code: &str, hub: Endpoint, actor: &Actor) -> Result<PeerStatus> {
        self.check_live()?;
        join(self, code, &hub, actor, |address, request| {
            let connection = HubConnection::new(&address.url, address.pin, &hub.settings)?;
            connection.post(request, Duration::ZERO, limits::link::ANSWER_TIME).map_err(|cause| {
                let hint = "check that `sealpost serve` runs there, then join again with the same code";
                Error::io(
                    format!("cannot reach the hub at {}", address.url),
                    io::Error::other(format!("{cause}\n  {hint}")),
                )
            })
        })
    }
}

/// The box's side. `post` carries the request to the hub.
pub(crate) fn join(
    store: &Store,
    code: &str,
    hub: &Endpoint,
    actor: &Actor,
    post: impl FnOnce(&HubAddress, &[u8]) -> Result<Response<Vec<u8>>>,
) -> Result<PeerStatus> {
    let (Code { secret, hub: address }, settings) = (Code::read(code)?, invite::checked_settings(store, hub)?);
    let nonce = store.write(|tx| {
        if invite::existing(tx, &hub.name)?.is_some_and(|known| known.hub.is_none()) {
            return Err(Error::invalid(format!("a box of this file has the name {:?}", hub.name), "choose another"));
        }
        if invitations::find(tx, secret.id())?.is_some() {
            return Err(Error::invalid("the code is from this same file", "join with it on the box"));
        }
        invitations::begin_join(tx, secret.id(), &random_bytes::<16>()?)
    })?;
    let (request, signature) = secret.sign_request(&nonce);
    let response = post(&address, &request)?;
    if response.status() != StatusCode::OK {
        return Err(denied(&response));
    }
    let known_as = secret.verify_answer(&signature, response.body()).map(text::excerpt).ok_or_else(|| {
        Error::invalid(
            format!("what answered at {} is not the hub", address.url),
            "check the hub's address and any proxy",
        )
    })?;
    let key = secret.derive(&nonce);
    route::catch_up(store)?;
    store.write(|tx| {
        let before = invite::existing(tx, &hub.name)?;
        let endpoint = invite::save(tx, hub, &settings)?;
        // Under a new name the hub has none of this log, so all of it would be sent again, and handled twice there.
        if before.is_some_and(|before| before.known_as.as_ref() != Some(&known_as)) {
            peers::forget_history(tx, endpoint)?;
        }
        peers::set_hub(tx, endpoint, &address, &known_as)?;
        peers::set_key(tx, endpoint, Some((key.bytes(), key.id())))?;
        leases::set_failure(tx, endpoint, None, false)?;
        invitations::end_join(tx, secret.id())?;
        audit::record(tx, actor, "join", &format!("peer {}, as {known_as}", hub.name))
    })?;
    store.peer(&hub.name)
}

fn denied(response: &Response<Vec<u8>>) -> Error {
    let (problem, hint) = denial::explain(response);
    match Denial::of(response) {
        Some(Denial::UnknownKey) => Error::invalid(
            "the hub does not know this code: a newer one has replaced it, or its peer was removed",
            "run `sealpost peer invite` on the hub again",
        ),
        Some(Denial::UsedCode | Denial::ExpiredCode | Denial::Version) => Error::invalid(problem, hint),
        _ => Error::io("cannot join", io::Error::other(format!("{problem}\n  {hint}"))),
    }
}

/// The hub's side. The answer is the box's name here.
pub(super) fn admit(store: &Store, request: &SignedRequest<'_>) -> Result<Vec<u8>, Denied> {
    let find = |connection: &rusqlite::Connection| invitations::find(connection, request.key_id);
    let secret = Key::new(&store.read(find)?.ok_or(Denial::UnknownKey)?.secret);
    let key = secret.derive(request.verify(&secret)?);
    let name = store.try_write(|tx| {
        let invitation = find(tx)?.ok_or(Denial::UnknownKey)?;
        let peer = peers::numbered(tx, invitation.endpoint)?.ok_or(Denial::UnknownKey)?;
        match peer.key.as_deref().map(Key::new) {
            // The same box again, which did not get the answer.
            Some(known) if known.id() == key.id() => {}
            Some(_) => return Err(Denied::from(Denial::UsedCode)),
            None if tx.now() > invitation.expires_at => return Err(Denial::ExpiredCode.into()),
            None => {
                peers::set_key(tx, peer.endpoint, Some((key.bytes(), key.id())))?;
                audit::record(tx, &Actor::new(&peer.name), "join", &format!("peer {}", peer.name))?;
                tracing::info!(peer = peer.name, "a box has joined");
            }
        }
        Ok(peer.name)
    })?;
    Ok(secret.sign_answer(&request.signature, name.into_bytes()))
}
