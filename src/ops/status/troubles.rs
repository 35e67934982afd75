//! The one account of health: what needs a person, and from that the state of each endpoint, source and peer.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;

use super::{SourceStatus, Status, untaken};
use crate::limits;
use crate::ops::alerts::AlertRules;
use crate::ops::peers::PeerStatus;
use crate::ops::report::Reporter;
use crate::ops::words::{aside, count, in_words, shell_word};
use crate::tables::alerts::{Alert, AlertKind, Subject};
use crate::tables::reports::health::Health;

/// Something that needs a person: an alert, or what has not lasted long enough for one, or has none.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Trouble {
    /// An alert's kind, a [`Health`], or `all_paused`, `no_relay`, `untaken` or `late`.
    pub kind: String,
    /// What it is about, such as `endpoint erp` or `peer till-07`.
    pub subject: String,
    /// What is wrong.
    pub message: String,
    /// The command that helps.
    pub next: String,
    #[serde(skip)]
    pub(crate) reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reason {
    /// `None` for a kind of a newer release.
    Alert(Option<AlertKind>),
    State(Health),
    AllPaused,
    NoRelay,
    Untaken,
    Late,
}

impl Trouble {
    fn new(reason: Reason, subject: impl Into<String>, message: String, next: impl Into<String>) -> Self {
        let kind = match reason {
            Reason::Alert(kind) => kind.map_or("", AlertKind::as_str),
            Reason::State(state) => &state.to_string(),
            Reason::AllPaused => "all_paused",
            Reason::NoRelay => "no_relay",
            Reason::Untaken => "untaken",
            Reason::Late => "late",
        };
        Self { kind: kind.to_owned(), subject: subject.into(), message, next: next.into(), reason }
    }

    fn of_alert(alert: &Alert) -> Self {
        let Alert { kind, subject, message, next, .. } = alert.clone();
        Self { kind, subject, message, next, reason: Reason::Alert(alert.kind()) }
    }

    #[cfg(feature = "dashboard")]
    pub(crate) fn about(&self) -> Subject<'_> {
        Subject::of(&self.subject)
    }

    /// The state that it gives to what it is about.
    fn state(&self) -> Health {
        match self.reason {
            Reason::State(state) => state,
            Reason::Alert(Some(AlertKind::EndpointAway)) => Health::Away,
            Reason::Alert(Some(AlertKind::SignInNeeded)) => Health::Failing,
            Reason::Alert(Some(AlertKind::EndpointLeft)) => Health::Paused,
            Reason::Alert(Some(AlertKind::Quarantine | AlertKind::PeerQuarantine)) => Health::Stuck,
            Reason::Alert(Some(AlertKind::PeerUntaken)) => Health::Untaken,
            Reason::Alert(Some(AlertKind::SourceSilent | AlertKind::PeerSilent)) => Health::Silent,
            Reason::Alert(Some(AlertKind::SenderRewound | AlertKind::PeerRewound)) => Health::Rewound,
            Reason::Alert(Some(AlertKind::PeerCloned)) => Health::Cloned,
            _ => Health::Behind,
        }
    }
}

/// Fills in `troubles`, and each state that was `Ok` so far.
pub(super) fn judge(status: &mut Status, reporter: &Reporter<'_>, rules: &AlertRules) {
    let peers = BTreeSet::from_iter(status.peers.iter().map(|peer| peer.name.clone()));
    // A peer's endpoint and source are the peer.
    let party = |subject: &str| match Subject::of(subject) {
        Subject::Endpoint(name) | Subject::Source(name) if peers.contains(name) => format!("peer {name}"),
        _ => subject.to_owned(),
    };
    let mut troubles = Vec::from_iter(of_the_file(status).chain(status.alerts.iter().map(Trouble::of_alert)));
    let alerted = BTreeSet::from_iter(troubles.iter().map(|it| (party(&it.subject), it.state())));
    let has_alert = |it: &Trouble| {
        let has = |state| alerted.contains(&(party(&it.subject), state));
        has(it.state()) || it.state() == Health::Failing && has(Health::Away)
    };
    let of_parties = (of_endpoints(status, &peers).chain(status.peers.iter().filter_map(|peer| of_peer(peer, status))))
        .chain(status.sources.iter().filter_map(of_source));
    troubles.extend(
        of_parties.filter(|it| !has_alert(it)).chain(status.peers.iter().filter_map(|peer| on_box(peer, rules))),
    );
    let untaken = untaken::describe(status, reporter);
    troubles.extend(untaken.map(|it| Trouble::new(Reason::Untaken, "outbox", it, "sealpost events --state unwanted")));
    if let (None, Some(first)) = (troubles.first(), status.stuck.first()) {
        let message = format!("{} to {} is late: {}", first.event_type, first.endpoint, first.summary);
        troubles.push(Trouble::new(Reason::Late, "outbox", message, format!("sealpost explain {}", first.event)));
    }

    let mut worst = BTreeMap::<_, Health>::new();
    for trouble in &troubles {
        worst.entry(party(&trouble.subject)).and_modify(|it| *it = trouble.state().min(*it)).or_insert(trouble.state());
    }
    let state =
        |own, subject: String| if own == Health::Ok { worst.get(&subject).copied().unwrap_or(own) } else { own };
    let mut of_peers = BTreeMap::new();
    for peer in &mut status.peers {
        let source = status.sources.iter().find(|source| source.name == peer.name);
        peer.incoming_quarantined = source.map_or(0, |source| source.figures.quarantined);
        peer.state = state(peer.state, format!("peer {}", peer.name));
        of_peers.insert(peer.name.clone(), peer.state);
    }
    let endpoints = status.endpoints.iter_mut().map(|it| ("endpoint", &it.name, &mut it.state));
    for (noun, name, own) in endpoints.chain(status.sources.iter_mut().map(|it| ("source", &it.name, &mut it.state))) {
        *own = of_peers.get(name).copied().unwrap_or_else(|| state(*own, format!("{noun} {name}")));
    }
    status.peers.sort_by_key(|peer| {
        let oldest = peer.outgoing.oldest_pending_seconds.max(peer.reported.unwrap_or_default().oldest_pending_seconds);
        let silent_since = peer.last_contact_at.filter(|_| peer.state == Health::Silent).map(|at| at.0);
        (peer.state, silent_since, Reverse(peer.quarantined_here() + peer.quarantined_there()), Reverse(oldest as u64))
    });
    status.troubles = troubles;
}

fn of_the_file(status: &Status) -> impl Iterator<Item = Trouble> {
    let paused = status.paused.as_ref().map(|pause| {
        let (ago, why) = (in_words(pause.since.age(status.at)), aside(": ", &pause.reason));
        let message = format!("nothing but alerts is sent; {} paused it {ago} ago{why}", pause.actor);
        Trouble::new(Reason::AllPaused, "file", message, "sealpost resume")
    });
    let no_relay = status.needs_relay.then(|| {
        Trouble::new(Reason::NoRelay, "file", "events are due, and no relay is running".to_owned(), "sealpost serve")
    });
    paused.into_iter().chain(no_relay)
}

fn of_endpoints(status: &Status, peers: &BTreeSet<String>) -> impl Iterator<Item = Trouble> {
    status.endpoints.iter().filter(|it| !it.state.is_well() && !peers.contains(&it.name)).map(|endpoint| {
        let (name, state) = (&endpoint.name, endpoint.state);
        let cause = endpoint.cause.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
        let message =
            format!("{name} is {state}{cause}, with {} waiting", count(endpoint.figures.backlog.due(), "event"));
        let next = match state {
            Health::Paused => format!("sealpost endpoint resume {name}"),
            Health::Missing | Health::Unreadable => format!("sealpost endpoint add {} URL", shell_word(name)),
            _ => format!("sealpost endpoint test {name}"),
        };
        Trouble::new(Reason::State(state), format!("endpoint {name}"), message, next)
    })
}

fn of_peer(peer: &PeerStatus, status: &Status) -> Option<Trouble> {
    let name = &peer.name;
    let (what, next) = match (peer.state, peer.last_contact_at) {
        (Health::Failing, _) => (format!("cannot be called{}", aside(": ", &peer.cause)), "endpoint test"),
        (Health::Silent, Some(at)) => {
            (format!("has had no exchange for {}", in_words(at.age(status.at))), "endpoint test")
        }
        (Health::Silent, None) => ("has joined, and has had no exchange yet".to_owned(), "endpoint test"),
        (Health::Invited, _) if peer.hub_url.is_some() => {
            let message = format!("this box has yet to join {name}, and keeps its events until it has");
            return Some(Trouble::new(Reason::State(peer.state), format!("peer {name}"), message, "sealpost serve"));
        }
        (Health::Invited, _) => ("has a code, and has not joined".to_owned(), "peer invite"),
        // The pause of all sending has its own.
        (Health::Paused, _) if status.paused.is_none() => ("is paused".to_owned(), "endpoint resume"),
        _ => return None,
    };
    let (subject, next) = (format!("peer {name}"), format!("sealpost {next} {name}"));
    Some(Trouble::new(Reason::State(peer.state), subject, format!("{name} {what}"), next))
}

/// What a box has reported of its own file.
fn on_box(peer: &PeerStatus, rules: &AlertRules) -> Option<Trouble> {
    let (name, reported) = (&peer.name, peer.reported?);
    let waited = Duration::from_secs_f64(reported.oldest_pending_seconds);
    (peer.state == Health::Ok && waited >= rules.oldest_age.0).then(|| {
        let message = format!("{name} has events that it has not sent, the oldest for {}", in_words(waited));
        let (subject, next) = (format!("peer {name}"), format!("sealpost status   # on {name}"));
        Trouble::new(Reason::State(Health::Behind), subject, message, next)
    })
}

fn of_source(SourceStatus { name, figures, .. }: &SourceStatus) -> Option<Trouble> {
    let waited = Duration::from_secs_f64(figures.oldest_pending_seconds);
    // Providers send types that nobody asked for, so unhandled messages count only where no handler has taken any.
    let (state, what) = if figures.unhandled > 0 && figures.done + figures.quarantined + figures.pending == 0 {
        (Health::Unhandled, format!("sent {} of types that no handler takes", count(figures.unhandled, "message")))
    } else if waited >= limits::UNATTENDED {
        let waiting = count(figures.pending, "message");
        (Health::Behind, format!("{waiting} waiting for a handler, the oldest for {}", in_words(waited)))
    } else {
        return None;
    };
    let next = format!("sealpost inbox list --source {name}");
    Some(Trouble::new(Reason::State(state), format!("source {name}"), format!("{name} has {what}"), next))
}
