//! Making a peer: a hub's invitations, and what both sides store.

use std::time::Duration;

use rusqlite::Connection;
use serde::Serialize;

use super::code::Code;
use super::frame::Key;
use crate::clock::Millis;
use crate::dispatch::route;
use crate::duration::Period;
use crate::ops::{Time, counted};
use crate::relay;
use crate::secret::random_bytes;
use crate::tables::groups::{self, StoredCode};
use crate::tables::invitations::{self, StoredInvitation};
use crate::tables::peers::{self, HubAddress, Peer};
use crate::tables::sources::{self, PEER_PROVIDER, SourceRow};
use crate::tables::{audit, endpoints, state};
use crate::transport::HubConnection;
use crate::transport::pin::Pin;
use crate::{Actor, Endpoint, Error, Order, Result, Store, Tx, clock, limits, ops};

/// The terms of a code: where the hub is, and how long the code works. Needs the `link` feature.
#[derive(Clone, Debug)]
#[must_use]
pub struct Invite {
    url: String,
    pin: Option<String>,
    lasts: Duration,
}

/// A code for a box to join with. `Debug` leaves the code out.
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct Invitation {
    /// The box's name at this hub, or the group's.
    pub peer: String,
    /// It works for whoever has it: once, or as often as a group's was allowed to.
    pub code: String,
    /// The address that it carries.
    pub url: String,
    /// When it stops working.
    pub expires_at: Time,
}

impl Invite {
    /// For a hub that boxes reach at this address, such as `https://hq.example`. Over `http://` the exchange is signed,
    /// but anyone on the way can read it.
    pub fn to(url: impl Into<String>) -> Self {
        let url = url.into().trim().trim_end_matches('/').to_owned();
        Self { url, pin: None, lasts: limits::link::CODE_TIME }
    }

    /// Has the box trust only the hub's self-signed certificate, whose pin `Tls::pin` gives.
    pub fn pin(self, pin: impl Into<String>) -> Self {
        Self { pin: Some(pin.into()), ..self }
    }

    /// How long the code works. Default: 24 hours.
    pub fn expires_after(self, lasts: Duration) -> Self {
        Self { lasts, ..self }
    }

    fn code(&self, name: &str, now: Millis) -> Result<(Key, Invitation)> {
        let code = Code { secret: Key::new(&random_bytes::<16>()?), hub: self.address()? };
        let (peer, expires_at) = (name.to_owned(), Time(now + clock::millis(self.lasts)));
        Ok((code.secret.clone(), Invitation { peer, code: code.write(), url: code.hub.url, expires_at }))
    }

    fn address(&self) -> Result<HubAddress> {
        if !(Duration::from_secs(1)..=limits::LONGEST_WAIT).contains(&self.lasts) {
            let problem = format!("a code cannot expire after {}", Period(self.lasts));
            return Err(Error::invalid(problem, "give it from 1s to ten years"));
        }
        let pin = self.pin.as_deref().map(str::parse::<Pin>).transpose()?.map(|pin| pin.0);
        HubConnection::check_address(&self.url, pin.is_some())?;
        Ok(HubAddress { url: self.url.clone(), pin })
    }
}

impl Store {
    /// Adds a box as a peer of this hub, and returns its code. Events for it wait from now on, until it has joined.
    ///
    /// `peer` is an [`Endpoint::peer`], which says what it is sent. A box that has not joined can be invited again.
    ///
    /// # Errors
    /// [`Error::Invalid`] if an endpoint, a source or a box that has joined has the name, or a setting cannot work.
    pub fn invite_peer(&self, peer: Endpoint, invite: &Invite, actor: &Actor) -> Result<Invitation> {
        let settings = checked_settings(self, &peer)?;
        route::catch_up(self)?;
        self.write(|tx| {
            if existing(tx, &peer.name)?.is_some_and(|known| known.key.is_some() || known.hub.is_some()) {
                return Err(Error::invalid(
                    format!("peer {:?} has joined already", peer.name),
                    format!("choose another name, or replace its key with `sealpost peer rekey {}`", peer.name),
                ));
            }
            let group = groups::of_peer(tx, &peer.name)?.map(|group| ops::groups::find(tx, &group)).transpose()?;
            let endpoint = save(tx, &peer.name, group.as_ref().unwrap_or(&settings))?;
            audit::record(tx, actor, "invite", &format!("peer {}", peer.name))?;
            issue(tx, endpoint, &peer.name, invite)
        })
    }

    /// Returns a code with which up to `uses` boxes join a [group](Self::add_group). The hub names each, as `north-1`.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no such group, and [`Error::Invalid`] if the terms cannot work.
    pub fn invite_group(&self, group: &str, uses: u32, invite: &Invite, actor: &Actor) -> Result<Invitation> {
        if !(1..=limits::link::CODE_USES).contains(&uses) {
            let hint = format!("give it 1 to {}", limits::link::CODE_USES);
            return Err(Error::invalid(format!("a code cannot have {uses} uses"), hint));
        }
        self.write(|tx| {
            ops::groups::find(tx, group)?;
            let (secret, invitation) = invite.code(group, tx.now())?;
            let (secret_id, secret, expires_at) = (secret.id(), secret.bytes().to_vec(), invitation.expires_at.0);
            let code =
                StoredCode { secret_id, secret, group: group.into(), uses_left: uses, expires_at, is_closed: false };
            groups::add_code(tx, &code)?;
            let subject =
                format!("group {group}, {} until {}", counted(uses.into(), "box|boxes"), invitation.expires_at);
            audit::record(tx, actor, "invite", &subject).and(Ok(invitation))
        })
    }

    /// Takes a box's key away at once, and returns a code for a new one. What waits on either side is kept, and goes
    /// when the box has joined again under the same name.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no such peer, and [`Error::Invalid`] if it is a hub.
    pub fn rekey_peer(&self, name: &str, invite: &Invite, actor: &Actor) -> Result<Invitation> {
        self.write(|tx| {
            let peer = peers::find(tx, name)?;
            if peer.hub.is_some() {
                let hint = "run `sealpost peer rekey` on the hub, and join again here with its code";
                return Err(Error::invalid(format!("peer {name:?} is a hub, and keys are the hub's to replace"), hint));
            }
            peers::set_key(tx, peer.endpoint, None)?;
            state::announce_change(tx)?;
            audit::record(tx, actor, "rekey", &format!("peer {name}"))?;
            issue(tx, peer.endpoint, name, invite)
        })
    }
}

fn issue(tx: &Tx<'_>, endpoint: i64, name: &str, invite: &Invite) -> Result<Invitation> {
    let (secret, invitation) = invite.code(name, tx.now())?;
    let stored = StoredInvitation { endpoint, secret: secret.bytes().to_vec(), expires_at: invitation.expires_at.0 };
    invitations::save(tx, &stored, secret.id()).and(Ok(invitation))
}

pub(super) fn checked_settings(store: &Store, peer: &Endpoint) -> Result<String> {
    if !peer.is_peer() {
        return Err(Error::invalid(format!("{} is no peer", peer.label()), "make it with `Endpoint::peer`"));
    }
    let stored = store.read(|connection| endpoints::settings(connection, &peer.name))?;
    relay::endpoints::checked_settings(peer, stored.as_deref())
}

/// The peer of this name, if there is one. Fails if the name has another use.
pub(super) fn existing(connection: &Connection, name: &str) -> Result<Option<Peer>> {
    let peer = peers::named(connection, name)?;
    let user = if peer.is_none() && endpoints::settings(connection, name)?.is_some() {
        "an endpoint"
    } else if sources::provider(connection, name)?.is_some_and(|provider| provider != PEER_PROVIDER) {
        "a source"
    } else {
        return Ok(peer);
    };
    Err(Error::invalid(
        format!("{user} has the name {name:?}"),
        "choose another, since a peer is both an endpoint and a source",
    ))
}

/// Stores a peer's endpoint and source, and returns the endpoint's number.
pub(super) fn save(tx: &Tx<'_>, name: &str, settings: &str) -> Result<i64> {
    route::to_end(tx)?;
    let number = relay::endpoints::save(tx, name, settings)?;
    // Batches arrive in order. Going by sequence would drop new events as stale when a restored peer repeats numbers.
    sources::save(
        tx,
        &SourceRow { name, provider: PEER_PROVIDER, order: Order::Arrival, retry: None, gap_wait: None },
    )?;
    peers::add(tx, number)?;
    state::announce_change(tx)?;
    Ok(number)
}

crate::secret::debug_fields!(Invitation: peer, url, expires_at);
