//! A status's troubles in one sentence, and what to press for each. It only words them.

use crate::dashboard::fields::link;
use crate::dashboard::words::{self, Tone};
use crate::limits::dashboard::GROUPS;
use crate::ops::status::troubles::Reason;
use crate::ops::{Health, Status, Trouble};
use crate::tables::alerts::{AlertKind, Subject};

/// More endpoints than this in one state are counted, not named.
const NAMED: usize = 2;

pub(super) struct StatusSummary {
    pub(super) tone: Tone,
    pub(super) sentence: String,
    pub(super) detail: String,
    pub(super) todos: Vec<Todo>,
    /// The troubles that do not fit on the page.
    pub(super) unlisted: u64,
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
    pub(super) fn on(status: &Status) -> Self {
        let (tone, sentence) = sentence(status);
        let todos = Vec::from_iter(status.troubles.iter().take(GROUPS).map(Todo::for_trouble));
        Self { tone, sentence, detail: detail(status), unlisted: (status.troubles.len() - todos.len()) as u64, todos }
    }
}

fn has(status: &Status, reason: Reason) -> bool {
    status.troubles.iter().any(|trouble| trouble.reason == reason)
}

fn lacks_a_handler(trouble: &Trouble) -> bool {
    matches!((trouble.reason, trouble.about()), (Reason::State(Health::Unhandled | Health::Behind), Subject::Source(_)))
}

fn sentence(status: &Status) -> (Tone, String) {
    let (events, messages) = (status.outbox.backlog.quarantined, status.inbox.quarantined);
    let on_boxes: u64 = status.peers.iter().map(|peer| peer.quarantined_there()).sum();
    let stuck = match (events, messages, on_boxes) {
        (0, 0, 0) => None,
        (_, 0, 0) => Some(format!("{} stuck", words::count_is(events, "event"))),
        (0, _, 0) => Some(format!("{} stuck", words::count_is(messages, "received message"))),
        _ => Some(format!("{} stuck", words::count_is(events + messages + on_boxes, "item"))),
    };
    let say = |reason, clause: &str| has(status, reason).then(|| clause.to_owned());
    let alert = |kind| Reason::Alert(Some(kind));
    let unhandled = "received messages are not being handled";
    let clauses = [
        (Tone::Bad, say(alert(AlertKind::NotLive), "this is not the live file")),
        (Tone::Bad, say(Reason::AllPaused, "all sending is paused")),
        (Tone::Bad, say(Reason::NoRelay, "nothing is being sent")),
        (Tone::Bad, stuck),
        (Tone::Bad, endpoints(status, Health::Away)),
        (Tone::Bad, say(alert(AlertKind::Reconciliation), "a check has failed")),
        (Tone::Warn, endpoints(status, Health::Failing)),
        (Tone::Warn, endpoints(status, Health::Unreadable)),
        (Tone::Warn, endpoints(status, Health::Paused)),
        (Tone::Bad, say(alert(AlertKind::PeerUntaken), "a box has events that go nowhere")),
        (Tone::Warn, say(Reason::Untaken, "some events go to no endpoint")),
        (Tone::Warn, status.troubles.iter().any(lacks_a_handler).then(|| unhandled.to_owned())),
        (Tone::Warn, endpoints(status, Health::Silent)),
        (Tone::Warn, say(Reason::State(Health::Invited), "a box has not joined")),
        (Tone::Warn, say(alert(AlertKind::SourceSilent), "a source has gone quiet")),
    ];
    let (tones, clauses): (Vec<_>, Vec<_>) =
        clauses.into_iter().filter_map(|(tone, clause)| Some((tone, clause?))).take(3).unzip();
    let (tone, text) = match tones.first() {
        _ if status.troubles.is_empty() => (Tone::Good, "all is well".into()),
        Some(tone) => (*tone, words::list(&clauses)),
        None if [alert(AlertKind::OldestAge), alert(AlertKind::Backlog), Reason::State(Health::Behind)]
            .into_iter()
            .any(|reason| has(status, reason)) =>
        {
            (Tone::Warn, "work is piling up".into())
        }
        None if has(status, Reason::Late) => (Tone::Warn, "some events are late".into()),
        None => (Tone::Warn, "something needs your attention".into()),
    };
    (tone, words::sentence(&text))
}

/// Peers are among them.
fn endpoints(status: &Status, state: Health) -> Option<String> {
    let affected = status.endpoints.iter().filter(|it| it.state == state && (it.paused || state != Health::Paused));
    let names: Vec<_> = affected.map(|endpoint| format!("“{}”", endpoint.name)).collect();
    match names.len() {
        0 => None,
        1 => Some(format!("{} is {state}", names[0])),
        count if count <= NAMED => Some(format!("{} are {state}", words::list(&names))),
        count => Some(format!("{count} {} are {state}", if state == Health::Silent { "peers" } else { "endpoints" })),
    }
}

fn detail(status: &Status) -> String {
    let delivered = words::number(status.outbox.delivered_last_hour);
    match (status.troubles.is_empty(), status.outbox.backlog.due() + status.inbox.pending) {
        (true, 0) => format!("Nothing is waiting. Delivered in the last hour: {delivered}."),
        (true, due) => format!("On their way: {}. Delivered in the last hour: {delivered}.", words::number(due)),
        _ if has(status, Reason::Untaken) || has(status, Reason::State(Health::Unhandled)) => {
            "What nobody takes is kept only until it is pruned.".into()
        }
        _ => "What has not arrived is kept until it can be sent, or until you decide.".into(),
    }
}

impl Todo {
    fn for_trouble(trouble: &Trouble) -> Self {
        let (label, page) = match (trouble.reason, trouble.about()) {
            (Reason::Alert(Some(AlertKind::Quarantine)), _) => ("Review and fix", "quarantine".into()),
            (Reason::Alert(Some(AlertKind::Reconciliation)), _) => ("See what was found", "reconciliation".into()),
            (Reason::AllPaused, _) => ("See the endpoints", "endpoints".into()),
            (Reason::Untaken, _) => ("See the events", link("events", &[("state", "unwanted")])),
            (Reason::Late, _) => ("See the events", link("events", &[("state", "pending")])),
            (_, Subject::Contract(name)) => ("See the events", link("events", &[("breach", "1"), ("type", name)])),
            (_, Subject::Endpoint(name)) => ("See the endpoint", format!("endpoints#endpoint-{name}")),
            (_, Subject::Peer(name)) => ("See the peers", format!("peers#peer-{name}")),
            (_, Subject::Source(name)) => ("See its messages", link("inbox", &[("source", name)])),
            (_, Subject::Other) => {
                return Self { text: words::capital(&trouble.message), help: Help::Command(trouble.next.clone()) };
            }
        };
        // A name at the start keeps its case.
        let is_named = trouble.about() != Subject::Other;
        let text = if is_named { trouble.message.clone() } else { words::capital(&trouble.message) };
        Self { text, help: Help::Button(label, page) }
    }
}
