use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use sealpost::ops::{CertificateStatus, EndpointStatus, Figures, SourceStatus, Status, Stuck, in_words};

use super::explain::{print_advice, print_next_step};
use super::peer;
use crate::context::Context;
use crate::failure::Result;
use crate::output::{self, or_dash};

/// Rows of a table by type or of peers. `--json` has all.
const ROWS: usize = 20;
/// Troubles of one kind, so that a fleet that is switched off does not hide the rest.
const ALIKE: usize = 5;

/// Show what waits, what is stuck and how fast events leave
///
/// It only reads, and works with or without a running relay.
#[derive(clap::Args)]
pub struct Args {
    /// Print the text of /metrics instead, as for node_exporter's textfile collector
    #[arg(long)]
    metrics: bool,
}

pub fn run(args: Args, context: &Context) -> Result {
    let store = context.store()?;
    if args.metrics {
        store.metrics()?.lines().for_each(output::metric);
    } else {
        context.report(&store.status()?, print);
    }
    Ok(())
}

fn troubles(Status { troubles, alerts, .. }: &Status) {
    let mut kinds = BTreeMap::<_, usize>::new();
    for trouble in troubles {
        let is_alert = alerts.iter().any(|alert| (&alert.kind, &alert.subject) == (&trouble.kind, &trouble.subject));
        let label = match trouble.kind.as_str() {
            "all_paused" => "PAUSED",
            kind if is_alert || kind == "no_relay" => "ALERT",
            _ => "CHECK",
        };
        let seen = kinds.entry((label, &trouble.kind)).and_modify(|seen| *seen += 1).or_insert(1);
        if *seen <= ALIKE {
            say!("{label:6} {}", trouble.message);
            print_next_step("     ", Some(&trouble.next));
        }
    }
    for ((label, kind), count) in kinds.into_iter().filter(|(_, count)| *count > ALIKE) {
        say!("{label:6} and {} more of the kind `{kind}`, which `--json` has", count - ALIKE);
    }
    if troubles.is_empty() {
        say!("all is well");
    }
}

fn print(status: &Status) {
    troubles(status);
    say!();
    totals(status);
    peers(status);
    endpoints(status);
    by_name("TYPE", &status.types);
    by_name("AGGREGATE TYPE", &status.aggregate_types);
    sources(status);
    certificates(status);
    if !status.stuck.is_empty() {
        say!();
        say!("stuck longest:");
    }
    for Stuck { aggregate, endpoint, event, event_type, since, holds, summary, advice, .. } in &status.stuck {
        let about = aggregate.as_ref().map_or_else(|| event.clone(), ToString::to_string);
        let holds = if *holds > 0 { format!(", with {holds} more behind it") } else { String::new() };
        say!("  {about}  {event_type} to {endpoint}, for {}{holds}", in_words(since.age(status.at)));
        say!("    {summary}");
        print_advice("  ", advice.as_ref());
    }
}

fn totals(Status { outbox, inbox, unrouted, .. }: &Status) {
    let backlog = &outbox.backlog;
    let outgoing = [
        (*unrouted, "of them not routed yet"),
        (backlog.delayed, "of them delayed"),
        (backlog.quarantined, "quarantined"),
        (backlog.replaying, "to replay"),
        (outbox.delivered, "delivered so far"),
        (outbox.filtered, "filtered"),
        (outbox.superseded, "superseded"),
        (outbox.expired, "expired"),
        (outbox.unwanted, "that no endpoint wanted"),
    ];
    total("outbox", backlog.pending, backlog.oldest_pending_seconds, &outgoing);
    let incoming = [
        (inbox.quarantined, "quarantined"),
        (inbox.unhandled, "unhandled"),
        (inbox.done, "done"),
        (inbox.duplicates, "duplicates dropped"),
    ];
    total("inbox", inbox.pending, inbox.oldest_pending_seconds, &incoming);
}

fn total(name: &str, pending: u64, oldest: f64, others: &[(u64, &str)]) {
    let oldest = (oldest > 0.0).then(|| format!(" (the oldest for {})", seconds(oldest)));
    let others = others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
    say!("{name:6}  {pending} pending{}", oldest.into_iter().chain(others).collect::<String>());
}

fn peers(Status { peers, at, .. }: &Status) {
    if !peers.is_empty() {
        say!();
        peer::list::print(&peers[..peers.len().min(ROWS)], *at);
    }
    if peers.len() > ROWS {
        say!("  and {} more, which `sealpost peer list` shows", peers.len() - ROWS);
    }
}

/// Each peer is an endpoint and a source too. A large fleet would fill those tables with rows of zeros.
fn is_in_large_fleet(status: &Status, name: &str) -> bool {
    status.peers.len() > ROWS && status.peers.iter().any(|peer| peer.name == name)
}

fn endpoints(status: &Status) {
    if status.endpoints.is_empty() {
        return say!("there are no endpoints: add one to the config, or with `sealpost endpoint add`");
    }
    let held = if status.paused.is_some() { " (all sending is paused)" } else { "" };
    let row = |endpoint: &EndpointStatus| row(&endpoint.name, &endpoint.figures, format!("{}{held}", endpoint.state));
    let is_shown = |EndpointStatus { name, figures, .. }: &&EndpointStatus| {
        figures.backlog.pending + figures.backlog.quarantined > 0 || !is_in_large_fleet(status, name)
    };
    if status.endpoints.iter().any(|endpoint| is_shown(&endpoint)) {
        figures(["ENDPOINT", "STATE"], status.endpoints.iter().filter(is_shown).map(row));
    }
    for EndpointStatus { name, paused, since, cause, .. } in &status.endpoints {
        if let Some(since) = since {
            let state = if *paused { "paused" } else { "away" };
            let cause = cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
            say!("  {name} has been {state} for {}{cause}", in_words(since.age(status.at)));
        }
    }
}

/// Those with most at stake come first, so that a cut drops the quiet ones.
fn by_name(heading: &str, groups: &BTreeMap<String, Figures>) {
    let mut groups: Vec<_> = groups.iter().collect();
    groups.sort_by_key(|(_, group)| {
        Reverse((group.backlog.quarantined, group.backlog.pending, group.delivered_last_hour))
    });
    if !groups.is_empty() {
        let rows = groups.iter().take(ROWS).map(|(name, group)| row(name, group, group.unwanted.to_string()));
        figures([heading, "UNWANTED"], rows);
    }
    if groups.len() > ROWS {
        say!("  and {} more, which --json lists", groups.len() - ROWS);
    }
}

fn figures([first, last]: [&str; 2], rows: impl Iterator<Item = [String; 9]>) {
    say!();
    output::table([first, "PENDING", "OLDEST", "QUARANTINED", "DELIVERED/H", "FAILED/H", "P50", "P99", last], rows);
}

fn row(name: &str, figures: &Figures, last: String) -> [String; 9] {
    let (backlog, times) = (&figures.backlog, figures.delivery_seconds);
    [
        name.to_owned(),
        backlog.pending.to_string(),
        seconds(backlog.oldest_pending_seconds),
        backlog.quarantined.to_string(),
        figures.delivered_last_hour.to_string(),
        figures.failed_last_hour.to_string(),
        or_dash(times.map(|times| seconds(times.p50))),
        or_dash(times.map(|times| seconds(times.p99))),
        last,
    ]
}

fn sources(status: &Status) {
    let row = |SourceStatus { name, state, figures, .. }: &SourceStatus| {
        [
            name.clone(),
            figures.pending.to_string(),
            seconds(figures.oldest_pending_seconds),
            figures.quarantined.to_string(),
            figures.unhandled.to_string(),
            figures.duplicates.to_string(),
            figures.last_received_at.map_or("never".to_owned(), |at| format!("{} ago", in_words(at.age(status.at)))),
            state.to_string(),
        ]
    };
    let is_shown = |SourceStatus { name, figures, .. }: &&SourceStatus| {
        figures.pending + figures.quarantined + figures.unhandled > 0 || !is_in_large_fleet(status, name)
    };
    if status.sources.iter().any(|source| is_shown(&source)) {
        say!();
        let heading = ["SOURCE", "PENDING", "OLDEST", "QUARANTINED", "UNHANDLED", "DUPLICATES", "LAST HEARD", "STATE"];
        output::table(heading, status.sources.iter().filter(is_shown).map(row));
    }
}

fn certificates(status: &Status) {
    if !status.certificates.is_empty() {
        say!();
    }
    for CertificateStatus { listen, kind, pin, expires_at, problem, .. } in &status.certificates {
        let state = match (pin, *expires_at) {
            (Some(pin), _) => format!("pin {pin}"),
            (_, Some(at)) if at > status.at => format!("runs out in {}, at {at}", in_words(status.at.age(at))),
            (_, Some(at)) => format!("ran out at {at}"),
            (None, None) => "no certificate yet".to_owned(),
        };
        say!("https   {listen}  {kind}, {state}");
        if let Some(problem) = problem {
            say!("  {problem}");
        }
    }
}

fn seconds(seconds: f64) -> String {
    or_dash(Duration::try_from_secs_f64(seconds).ok().filter(|span| !span.is_zero()).map(in_words))
}
