use std::time::{Duration, SystemTime};

use sealpost::ops::{PeerStatus, Time, in_words};

use crate::commands::endpoint::list::takes;
use crate::context::Context;
use crate::failure::Result;
use crate::output::{self, or_dash};

const HEADING: [&str; 8] = ["NAME", "STATE", "LAST CONTACT", "RELEASE", "TO IT", "FROM IT", "QUARANTINED", "CLOCK"];

/// A smaller error could be the time that the exchange took.
const CLOCK_ERROR_SHOWN_SECONDS: f64 = 5.0;

pub fn run(context: &Context) -> Result {
    context.report(&context.store()?.peers()?, |peers| {
        if peers.is_empty() {
            return say!("there are no peers; use `sealpost peer invite` on a hub, and `sealpost peer join` on a box");
        }
        print(peers, Time::from(SystemTime::now()));
        peers.iter().for_each(|peer| takes(&peer.name, &peer.types, peer.when.as_deref(), &peer.outgoing));
    });
    Ok(())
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

fn cells(peer: &PeerStatus, now: Time) -> [String; 8] {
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
    ]
}

fn waiting(count: u64, oldest_seconds: f64) -> String {
    if count == 0 { "0".to_owned() } else { format!("{count} ({})", seconds(oldest_seconds)) }
}

fn seconds(seconds: f64) -> String {
    in_words(Duration::from_secs_f64(seconds))
}

/// What a peer is sent, and where its messages go.
pub(super) fn describe(PeerStatus { name, types, forward, .. }: &PeerStatus) {
    match types.as_slice() {
        [] => say!("{name} is sent only the events that are aimed at it"),
        types => say!("{name} is sent {}", types.join(", ")),
    }
    forward.iter().for_each(|endpoint| say!("its messages are passed on to {endpoint}"));
}
