//! The alerts about a peer that is silent, has gone back in time, or has a copy.

use rusqlite::Connection;

use super::rules::AlertRules;
use crate::Result;
use crate::clock::{self, Millis};
use crate::ops::peers::{is_cloned, is_rewound};
use crate::ops::words::span;
use crate::tables::alerts::{AlertKind, Concern};
use crate::tables::peers;

pub(super) fn concerns(connection: &Connection, rules: &AlertRules, now: Millis) -> Result<Vec<Concern>> {
    let mut concerns = Vec::new();
    for peer in peers::list(connection)? {
        let (name, subject) = (&peer.name, format!("peer {}", peer.name));
        // Only boxes: a hub that does not answer is an endpoint that is away, and one that was not called is not to blame.
        let is_watched = peer.hub.is_none() && peer.key.is_some() && !peer.is_paused && !rules.peer_silence.0.is_zero();
        let heard_at = peer.contact.at.unwrap_or(peer.created_at);
        if is_watched && clock::duration(now - heard_at) >= rules.peer_silence.0 {
            let message =
                format!("{name} has not called for {}; it may be off, or have no network", span(heard_at, now));
            concerns.push(Concern::new(AlertKind::PeerSilent, &subject, message, "sealpost peer list"));
        }
        if is_cloned(&peer, now) {
            let message = format!(
                "two boxes call as {name}, so one is a copy of the other; the events of both arrive, and both are sent \
                 everything. To part them, invite a new name here, and on one of them run `sealpost peer join` with \
                 its code and the same --as as before"
            );
            concerns.push(Concern::new(AlertKind::PeerCloned, subject, message, "sealpost peer invite NEW-NAME"));
        } else if is_rewound(&peer, now) {
            let message = format!(
                "{name} has gone back in time, as from a backup or a disk image; it is sent again what it lost, as far \
                 as retention has kept it. Events that it had not yet sent by then may be gone"
            );
            concerns.push(Concern::new(AlertKind::PeerRewound, subject, message, "sealpost peer list"));
        }
    }
    Ok(concerns)
}
