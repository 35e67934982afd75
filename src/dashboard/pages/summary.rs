//! A status in one sentence, and what to press for each thing that is wrong. It does no I/O.

use super::untaken::{UntakenEvents, has_no_handler, is_behind};
use crate::dashboard::fields::link;
use crate::dashboard::words::{self, Tone};
use crate::ops::{Alert, EndpointState, Status};
use crate::tables::alerts::{AlertKind, Subject};

/// More endpoints than this in one state are counted, not named.
const NAMED: usize = 2;

pub(super) struct StatusSummary {
    pub(super) tone: Tone,
    pub(super) sentence: String,
    pub(super) detail: String,
    pub(super) todos: Vec<Todo>,
}

pub(super) struct Todo {
    pub(super) text: String,
    pub(super) help: Help,
}

pub(super) enum Help {
    /// Its words, and its link.
    Button(&'static str, String),
    /// For what no page can put right.
    Command(String),
}

impl StatusSummary {
    pub(super) fn on(status: &Status, untaken: &UntakenEvents) -> Self {
        let (tone, sentence) = sentence(status, untaken);
        let no_relay = status.needs_relay.then(|| Todo {
            text: "Events are due, and no relay is running to send them".into(),
            help: Help::Command("sealpost serve".into()),
        });
        let todos = no_relay.into_iter().chain(status.alerts.iter().map(Todo::for_alert)).chain(unalerted(status));
        let todos = todos.chain(Todo::for_events(status, untaken)).chain(untaken_messages(status));
        Self { tone, sentence, detail: detail(status, untaken, tone), todos: todos.collect() }
    }
}

fn sentence(status: &Status, untaken: &UntakenEvents) -> (Tone, String) {
    let (events, messages) = (status.outbox.backlog.quarantined, status.inbox.quarantined);
    let has_alert = |kind| status.alerts.iter().any(|alert| alert.kind() == Some(kind));
    let stuck = match (events, messages) {
        (0, 0) => None,
        (_, 0) => Some(format!("{} stuck", words::count_is(events, "event"))),
        (0, _) => Some(format!("{} stuck", words::count_is(messages, "received message"))),
        _ => Some(format!("{} are stuck", words::count(events + messages, "item"))),
    };
    let troubles = [
        (Tone::Bad, status.paused.as_ref().map(|_| "all sending is paused".into())),
        (Tone::Bad, status.needs_relay.then(|| "nothing is being sent".into())),
        (Tone::Bad, stuck),
        (Tone::Bad, endpoints(status, EndpointState::Away)),
        (Tone::Bad, has_alert(AlertKind::Reconciliation).then(|| "a check has failed".into())),
        (Tone::Warn, endpoints(status, EndpointState::Failing)),
        (Tone::Warn, endpoints(status, EndpointState::Unreadable)),
        (Tone::Warn, endpoints(status, EndpointState::Paused)),
        (Tone::Warn, Todo::for_events(status, untaken).map(|_| "some events go to no endpoint".into())),
        (Tone::Warn, untaken_messages(status).next().map(|_| "received messages are not being handled".into())),
        (Tone::Warn, has_alert(AlertKind::PeerSilent).then(|| "a box has gone silent".into())),
        (Tone::Warn, has_alert(AlertKind::SourceSilent).then(|| "a source has gone quiet".into())),
    ];
    let (tones, clauses): (Vec<_>, Vec<_>) =
        troubles.into_iter().filter_map(|(tone, clause)| Some((tone, clause?))).take(3).unzip();
    let (tone, text) = match tones.first() {
        Some(tone) => (*tone, words::list(&clauses)),
        None if [AlertKind::OldestAge, AlertKind::Backlog].into_iter().any(has_alert) => {
            (Tone::Warn, "work is piling up".into())
        }
        None if !status.alerts.is_empty() => (Tone::Warn, "something needs your attention".into()),
        None if !status.stuck.is_empty() => (Tone::Warn, "some events are late".into()),
        None => (Tone::Good, "all is well".into()),
    };
    (tone, words::sentence(&text))
}

fn endpoints(status: &Status, state: EndpointState) -> Option<String> {
    let affected = status.endpoints.iter().filter(|endpoint| endpoint.state == state);
    let names: Vec<_> = affected.map(|endpoint| format!("“{}”", endpoint.name)).collect();
    match names.len() {
        0 => None,
        1 => Some(format!("{} is {state}", names[0])),
        count if count <= NAMED => Some(format!("{} are {state}", words::list(&names))),
        count => Some(format!("{count} endpoints are {state}")),
    }
}

fn detail(status: &Status, untaken: &UntakenEvents, tone: Tone) -> String {
    let delivered = words::number(status.outbox.delivered_last_hour);
    match (tone, status.outbox.backlog.due() + status.inbox.pending) {
        (Tone::Good, 0) => format!("Nothing is waiting. Delivered in the last hour: {delivered}."),
        (Tone::Good, due) => format!("On their way: {}. Delivered in the last hour: {delivered}.", words::number(due)),
        _ if Todo::for_events(status, untaken).is_some() || status.sources.iter().any(has_no_handler) => {
            "What nobody takes is kept only until it is pruned.".into()
        }
        _ => "What has not arrived is kept until it can be sent, or until you decide.".into(),
    }
}

/// A pause and a first failure raise no alert, but the sentence names them.
fn unalerted(status: &Status) -> impl Iterator<Item = Todo> {
    status.endpoints.iter().filter_map(|endpoint| {
        let state =
            Some(endpoint.state).filter(|state| matches!(state, EndpointState::Paused | EndpointState::Failing));
        let cause = endpoint.cause.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
        let waiting = words::count(endpoint.figures.backlog.due(), "event");
        Some(Todo {
            text: format!("{} is {}{cause}, with {waiting} waiting", endpoint.name, state?),
            help: see_endpoint(&endpoint.name),
        })
    })
}

/// An alert on a source's backlog says the same, once it has fired.
fn untaken_messages(status: &Status) -> impl Iterator<Item = Todo> {
    status.sources.iter().filter_map(|source| {
        let (name, figures) = (&source.name, &source.figures);
        let is_alerted = status.alerts.iter().any(|alert| alert.about() == Subject::Source(name));
        let text = if has_no_handler(source) {
            format!("{name} has sent {} of types that no handler takes", words::count(figures.unhandled, "message"))
        } else if is_behind(source) && !is_alerted {
            let (count, age) =
                (words::count(figures.pending, "message"), words::seconds(&figures.oldest_pending_seconds));
            format!("{name} has {count} waiting for a handler, the oldest for {age}")
        } else {
            return None;
        };
        Some(Todo { text, help: see_source(name) })
    })
}

fn see_source(name: &str) -> Help {
    Help::Button("See its messages", link("inbox", &[("source", name)]))
}

fn see_endpoint(name: &str) -> Help {
    Help::Button("See the endpoint", format!("endpoints#endpoint-{name}"))
}

impl Todo {
    fn for_events(status: &Status, untaken: &UntakenEvents) -> Option<Self> {
        let way_out = match &untaken.suspect {
            Some((name, wanted)) => {
                format!("{name} asks for “{wanted}”, which no event has had. If that is a typo, correct it")
            }
            None if untaken.count > 0 && status.endpoints.is_empty() => "Add one".to_owned(),
            None => return None,
        };
        let text = format!("No endpoint takes {}. {way_out}, then replay what it missed", words::list(&untaken.types));
        Some(Self { text, help: Help::Button("See the events", link("events", &[("state", "unwanted")])) })
    }

    fn for_alert(alert: &Alert) -> Self {
        let help = match (alert.kind(), alert.about()) {
            (Some(AlertKind::Quarantine), _) => Help::Button("Review and fix", "quarantine".into()),
            (Some(AlertKind::Reconciliation), _) => Help::Button("See what was found", "reconciliation".into()),
            (_, Subject::Endpoint(name)) => see_endpoint(name),
            (Some(AlertKind::PeerSilent), Subject::Peer(name)) => {
                Help::Button("See the peers", format!("peers#peer-{name}"))
            }
            (_, Subject::Source(name)) => see_source(name),
            _ => Help::Command(alert.next.clone()),
        };
        Self { text: alert.message.clone(), help }
    }
}
