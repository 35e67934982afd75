//! How each peer is doing, and the changes to one that need no link.

use rusqlite::Connection;
use serde::Serialize;

use super::backlog::Backlogs;
use super::report::Reporter;
use super::{Backlog, Time};
use crate::clock::{self, Millis};
use crate::outbox::endpoint::stored;
use crate::tables::peers::{self, Peer, find, not_found};
use crate::tables::reports::health::Health;
use crate::tables::{audit, captures, flows, groups, mirrors, state};
use crate::{Actor, Endpoint, Error, Result, Store, limits, text};

/// One peer, as this file last heard of it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PeerStatus {
    /// Its name here, as an endpoint and as a source.
    pub name: String,
    /// How it is doing.
    pub state: Health,
    /// Why the last calls to a hub failed.
    pub cause: Option<String>,
    /// A hub's address. A box has none.
    pub hub_url: Option<String>,
    /// This file's name at that hub.
    pub known_as: Option<String>,
    /// The group whose settings it has.
    pub group: Option<String>,
    /// The host name that a box reports.
    pub host: Option<String>,
    /// The event types that it may send, unless it may send any.
    pub accept: Option<Vec<String>>,
    /// The captured tables that it mirrors.
    pub mirror: Vec<String>,
    /// Whether the box obeys the hub's retries and skips.
    pub managed: bool,
    /// The event types that it is sent.
    pub types: Vec<String>,
    /// The filter that they must pass.
    pub when: Option<String>,
    /// The endpoint that its messages are passed on to.
    pub forward: Option<String>,
    /// When the code of a box that has not joined stops working.
    pub code_expires_at: Option<Time>,
    /// The last exchange. On an idle link this lags by up to a minute at a hub, and 15 minutes at a box.
    pub last_contact_at: Option<Time>,
    /// The release of sealpost that it runs.
    pub release: Option<String>,
    /// How far its clock is ahead of this one. Negative if it is behind.
    pub clock_error_seconds: Option<f64>,
    /// What waits here for it.
    pub outgoing: Backlog,
    /// Its messages that are in quarantine here.
    pub incoming_quarantined: u64,
    /// What a box last said of itself.
    pub reported: Option<PeerReport>,
    /// When it last told of having gone back in time.
    pub rewound_at: Option<Time>,
    /// When two machines last took turns with its key.
    pub cloned_at: Option<Time>,
}

impl PeerStatus {
    /// What is in quarantine here: its messages, and the events for it.
    pub fn quarantined_here(&self) -> u64 {
        self.outgoing.quarantined + self.incoming_quarantined
    }

    /// What a box last said was in its own quarantine.
    pub fn quarantined_there(&self) -> u64 {
        self.reported.map_or(0, |report| report.quarantined)
    }
}

/// What a box last said of itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PeerReport {
    /// Its events that waited for this hub.
    pub pending: u64,
    /// How long the oldest of them had been due.
    pub oldest_pending_seconds: f64,
    /// Its events and messages in quarantine, at any endpoint or source.
    pub quarantined: u64,
}

impl Store {
    /// Every peer, as [`status`](Self::status) has them: by state, then by quarantines, then by the oldest event that waits.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn peers(&self) -> Result<Vec<PeerStatus>> {
        Ok(self.status()?.peers)
    }

    /// Passes a hub's messages on to an endpoint, in order, or with `None` stops that. A running
    /// [`Inbox`](crate::Inbox) does it, for the messages that none of its handlers takes.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no such peer or endpoint, and [`Error::Invalid`] if the two are the same
    /// or the endpoint was not given [`types`](crate::Endpoint::types).
    pub fn forward_peer(&self, name: &str, endpoint: Option<&str>, actor: &Actor) -> Result<()> {
        self.write(|tx| {
            let peer = find(tx, name)?;
            if endpoint == Some(name) {
                let problem = format!("peer {name:?}: forward would send its messages back to it");
                return Err(Error::invalid(problem, "name another endpoint"));
            }
            endpoint.iter().try_for_each(|name| stored::find(tx, name).and(stored::check_target(tx, name)))?;
            if peer.forward.as_deref() != endpoint {
                peers::set_forward(tx, peer.endpoint, endpoint)?;
                state::announce_change(tx)?;
                audit::record(tx, actor, "forward", &format!("peer {name}, to {}", endpoint.unwrap_or("no endpoint")))?;
            }
            Ok(())
        })
    }

    /// Removes a peer and its key, as [`remove_endpoint`](Self::remove_endpoint) does. Its messages stay.
    ///
    /// # Errors
    /// As for [`remove_endpoint`](Self::remove_endpoint), and [`Error::NotFound`] for an endpoint that is no peer.
    pub fn remove_peer(&self, name: &str, cancel_backlog: bool, actor: &Actor) -> Result<u64> {
        self.read(|connection| find(connection, name))?;
        self.remove_endpoint(name, cancel_backlog, actor)
    }

    /// The peer with this name.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no such peer.
    pub fn peer(&self, name: &str) -> Result<PeerStatus> {
        self.peers()?.into_iter().find(|peer| peer.name == name).ok_or_else(|| not_found(name))
    }
}

pub(crate) fn all(reporter: &Reporter<'_>, backlogs: &Backlogs) -> Result<Vec<PeerStatus>> {
    let backlogs = backlogs.by_endpoint();
    let status = |peer: Peer| one(reporter, backlogs.get(peer.name.as_str()).copied().unwrap_or_default(), peer);
    peers::list(reporter.connection)?.into_iter().map(status).collect()
}

fn one(reporter: &Reporter<'_>, outgoing: Backlog, peer: Peer) -> Result<PeerStatus> {
    let endpoint = reporter.endpoints.get(&peer.endpoint).and_then(|info| info.endpoint.as_ref());
    let code_expires_at = peers::code_expires_at(reporter.connection, peer.endpoint)?.filter(|_| peer.key.is_none());
    let state = state_of(&peer, reporter.paused.is_some(), reporter.now);
    let Peer { name, last_error, hub, known_as, forward, contact, .. } = peer;
    let own = endpoint.map(|endpoint| endpoint.settings.peer());
    let is_obeyed = own.is_some_and(|own| hub.is_some() && own.managed == Some(true));
    Ok(PeerStatus {
        group: groups::of_peer(reporter.connection, &name)?,
        host: contact.report.as_ref().and_then(|report| report.host.clone()),
        accept: own.and_then(|own| own.accept.clone()),
        mirror: own.map(|own| own.mirror.clone()).unwrap_or_default(),
        managed: is_obeyed || contact.report.as_ref().is_some_and(|report| report.managed),
        name,
        state,
        cause: last_error,
        hub_url: hub.map(|hub| hub.url),
        known_as,
        types: endpoint.map(|endpoint| endpoint.settings.types.clone()).unwrap_or_default(),
        when: endpoint.and_then(|endpoint| endpoint.settings.when.clone()),
        forward,
        code_expires_at: code_expires_at.map(Time),
        last_contact_at: contact.at.map(Time),
        release: contact.software_version,
        clock_error_seconds: contact.clock_error.map(|error| error as f64 / 1000.0),
        outgoing,
        incoming_quarantined: 0,
        reported: contact.report.map(|report| PeerReport {
            pending: report.backlog.into(),
            oldest_pending_seconds: report.oldest_seconds.into(),
            quarantined: report.quarantined.into(),
        }),
        rewound_at: contact.rewound_at.map(Time),
        cloned_at: contact.cloned_at.map(Time),
    })
}

/// The types of a box's events that go nowhere, unless its owner has chosen what this hub is sent. For a person.
pub(crate) fn untaken(connection: &Connection, hub: &Peer) -> Result<Option<String>> {
    let mut types = flows::lately_unwanted(connection)?;
    if types.is_empty() || hub.key.is_none() {
        return Ok(None);
    }
    let endpoints = stored::load(connection)?;
    let is_chosen = |it: &Endpoint| !it.settings.types.is_empty() && !it.settings.peer().send_accepted;
    let mirrored = mirrors::names(connection, hub.endpoint)?;
    types.retain(|it| !it.starts_with("sealpost.") && !endpoints.values().any(|endpoint| endpoint.takes(it, None)));
    types.retain(|it| captures::name_in(it).is_none_or(|name| !mirrored.iter().any(|known| known == name)));
    let is_untaken = !types.is_empty() && !endpoints.get(&hub.endpoint).is_some_and(|it| is_chosen(it));
    Ok(is_untaken.then(|| text::excerpt(types.join(", ").as_bytes())))
}

/// What its exchanges show. The status adds what its events and messages do.
fn state_of(peer: &Peer, is_all_paused: bool, now: Millis) -> Health {
    let silence = limits::PEER_SILENCE + peer.hub.as_ref().map(|_| limits::BOX_CONTACT_WRITE).unwrap_or_default();
    match () {
        () if peer.last_error.is_some() => Health::Failing,
        () if peer.key.is_none() => Health::Invited,
        () if peer.contact.at.is_none_or(|at| clock::duration(now - at) > silence) => Health::Silent,
        () if is_cloned(peer, now) => Health::Cloned,
        () if is_rewound(peer, now) => Health::Rewound,
        () if peer.is_paused || is_all_paused => Health::Paused,
        () => Health::Ok,
    }
}

pub(crate) fn is_cloned(peer: &Peer, now: Millis) -> bool {
    peer.contact.cloned_at.is_some_and(|at| (now - at).abs() < clock::millis(limits::CLONE_ALERT))
}

/// Each copy of a box takes the other's exchanges for a sign of its own rewind, so those do not count.
pub(super) fn is_rewound(peer: &Peer, now: Millis) -> bool {
    peer.contact
        .rewound_at
        .is_some_and(|at| (now - at).abs() < clock::millis(limits::REWIND_ALERT) && !is_cloned(peer, at))
        && !is_cloned(peer, now)
}
