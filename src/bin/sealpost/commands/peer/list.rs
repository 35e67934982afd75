use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use sealpost::ops::{Backlog, GroupCode, PeerStatus, Time, counted, in_words};

use crate::commands::endpoint::list::takes;
use crate::context::Context;
use crate::failure::Result;
use crate::output::{self, or_dash};

const HEADING: [&str; 10] =
    ["NAME", "STATE", "LAST CONTACT", "RELEASE", "TO IT", "FROM IT", "QUARANTINED", "CLOCK", "GROUP", "HOST"];

/// A smaller error could be the time that the exchange took.
const CLOCK_ERROR_SHOWN_SECONDS: f64 = 5.0;

pub fn run(context: &Context) -> Result {
    let store = context.store()?;
    let codes = store.group_codes()?;
    context.report(&store.peers()?, |peers| {
        if peers.is_empty() {
            say!("there are no peers; use `sealpost peer invite` on a hub, and `sealpost peer join` on a box");
        } else {
            print(peers, Time::from(SystemTime::now()));
        }
        let mut groups = BTreeSet::new();
        for peer in peers.iter().filter(|peer| peer.group.as_ref().is_none_or(|group| groups.insert(group))) {
            let name = peer.group.as_ref().map_or(peer.name.clone(), |group| format!("group {group}"));
            let backlog = if peer.group.is_some() { Backlog::default() } else { peer.outgoing };
            takes(&name, &peer.types, peer.when.as_deref(), &backlog);
            terms(&name, peer);
        }
        for GroupCode { group, uses_left, expires_at, .. } in codes.iter().filter(|code| code.is_open) {
            say!(
                "a code lets {} join {group}, until {expires_at}",
                counted((*uses_left).into(), "more box|more boxes")
            );
        }
    });
    Ok(())
}

fn terms(name: &str, PeerStatus { mirror, accept, .. }: &PeerStatus) {
    if !mirror.is_empty() {
        say!("{name} mirrors {}", mirror.join(", "));
    }
    match accept.as_deref() {
        Some([]) => say!("{name} may send nothing"),
        Some(types) => say!("{name} may send {}", types.join(", ")),
        None => {}
    }
}

pub fn print(peers: &[PeerStatus], now: Time) {
    output::table(HEADING, peers.iter().map(|peer| cells(peer, now)));
    for PeerStatus { name, cause, code_expires_at, .. } in peers {
        cause.iter().for_each(|cause| say!("{name}: {cause}"));
        if code_expires_at.is_some_and(|at| SystemTime::from(at) < SystemTime::from(now)) {
            say!("{name}: its code has expired; run `sealpost peer invite {name}` again");
        }
    }
}

fn cells(peer: &PeerStatus, now: Time) -> [String; 10] {
    let PeerStatus { outgoing, reported, .. } = peer;
    [
        peer.name.clone(),
        peer.state.to_string(),
        peer.last_contact_at.map_or("never".to_owned(), |at| format!("{} ago", in_words(at.age(now)))),
        or_dash(peer.release.as_ref()),
        waiting(outgoing.due() + outgoing.replaying, outgoing.oldest_pending_seconds),
        or_dash(reported.map(|theirs| waiting(theirs.pending, theirs.oldest_pending_seconds))),
        match peer.quarantined_there() {
            0 => peer.quarantined_here().to_string(),
            theirs => format!("{} here, {theirs} there", peer.quarantined_here()),
        },
        or_dash(peer.clock_error_seconds.map(|error| match error {
            _ if error.abs() < CLOCK_ERROR_SHOWN_SECONDS => "ok".to_owned(),
            _ => format!("{} {}", seconds(error.abs()), if error > 0.0 { "ahead" } else { "behind" }),
        })),
        or_dash(peer.group.as_ref()),
        or_dash(peer.host.as_ref()),
    ]
}

fn waiting(count: u64, oldest_seconds: f64) -> String {
    if count == 0 { "0".to_owned() } else { format!("{count} ({})", seconds(oldest_seconds)) }
}

fn seconds(seconds: f64) -> String {
    in_words(Duration::from_secs_f64(seconds))
}

/// What a peer is sent, and where its messages go.
pub(super) fn describe(peer @ PeerStatus { name, types, forward, group, .. }: &PeerStatus) {
    group.iter().for_each(|group| say!("{name} is in group {group}"));
    match types.as_slice() {
        [] => say!("{name} is sent only the events that are aimed at it"),
        types => say!("{name} is sent {}", types.join(", ")),
    }
    terms(name, peer);
    if peer.managed && peer.hub_url.is_some() {
        say!("{name} may retry and skip what is in quarantine here");
    }
    forward.iter().for_each(|endpoint| say!("its messages are passed on to {endpoint}"));
}
