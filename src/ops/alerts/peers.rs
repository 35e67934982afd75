//! The alerts about a peer that is silent, has gone back in time, has a copy, or reports trouble of its own.

use rusqlite::Connection;

use super::rules::AlertRules;
use crate::Result;
use crate::clock::{self, Millis};
use crate::ops::peers::{is_cloned, is_rewound, untaken};
use crate::ops::words::{count, span};
use crate::tables::alerts::{AlertKind, Concern};
use crate::tables::{mirrors, peers};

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
        let report = peer.contact.report.clone().unwrap_or_default();
        if report.quarantined > 0 {
            let message = format!("{name} has {} in its own quarantine", count(report.quarantined.into(), "item"));
            let next = match report.host {
                Some(_) => format!("sealpost quarantine list --peer {name}"),
                None => format!("sealpost status   # on {name}"),
            };
            concerns.push(Concern::new(AlertKind::PeerQuarantine, &subject, message, &next));
        }
        if let Some(types) = report.untaken {
            let message = format!(
                "{name} has events that it sends nowhere: {types}. Add them to its group's accept, or run the command on it"
            );
            concerns.push(Concern::new(
                AlertKind::PeerUntaken,
                &subject,
                message,
                "sealpost peer set HUB --send TYPES",
            ));
        } else if let Some(types) = peer.hub.as_ref().map(|_| untaken(connection, &peer)).transpose()?.flatten() {
            let message = format!(
                "{name} is not sent {types}, and no endpoint takes them; they are kept until they are pruned. Have the \
                 hub accept them in this box's group, or say what it is sent and then replay them"
            );
            let next = format!("sealpost peer set {name} --send TYPES");
            concerns.push(Concern::new(AlertKind::PeerUntaken, &subject, message, &next));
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
    for (name, table, problem) in mirrors::problems(connection)? {
        let message = format!("{name} is not sent the rows of {table}: {problem}");
        let concern = Concern::new(AlertKind::MirrorHeld, format!("peer {name}"), message, "sealpost capture list");
        // A peer has one alert of a kind.
        if concerns.iter().all(|known| (known.kind, &known.subject) != (concern.kind, &concern.subject)) {
            concerns.push(concern);
        }
    }
    Ok(concerns)
}
