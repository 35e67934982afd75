use sealpost::ops::{
    Advice, Aggregate, Body, DeliveryReport, EventReport, Explanation, FailedAttempts, MessageReport, Time,
    TimelineEntry, in_words,
};

use crate::context::Context;
use crate::failure::Result;
use crate::search::PayloadFlag;

/// Say what happened to an event, a message or an aggregate, what holds it and which command helps
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sealpost explain order/42\n  sealpost explain stripe/evt_1NG8Du2eZvKYlo2C")]
pub struct Args {
    /// An event's id, a message's id or SOURCE/ID, or an aggregate as TYPE/ID
    #[arg(value_name = "ID")]
    subject: String,
    #[command(flatten)]
    shown: PayloadFlag,
}

pub fn run(args: Args, context: &Context) -> Result {
    context.report(&context.store()?.explain(&args.subject, args.shown.reveal())?, print);
    Ok(())
}

pub fn print(explanation: &Explanation) {
    if explanation.has_more {
        say!("older ones are left out: `sealpost events` and `sealpost inbox list` take --aggregate");
    }
    for (index, entry) in explanation.timeline().into_iter().enumerate() {
        if index > 0 {
            say!();
        }
        match entry {
            TimelineEntry::Sent(event) => sent(event, explanation.at),
            TimelineEntry::Received(message) => received(message, explanation.at),
        }
    }
}

fn sent(event: &EventReport, now: Time) {
    let about = about(event.aggregate.as_ref(), event.sequence);
    say!("{}  {}{about}  committed {} ago", event.event_type, event.id, in_words(event.created_at.age(now)));
    event.corrects.iter().for_each(|original| say!("  corrects {original}"));
    event.breach.iter().for_each(|rule| say!("  breaks its contract: {rule}"));
    event.correlation_id.iter().for_each(|id| say!("  correlation id {id}"));
    if event.deliveries.is_empty() {
        say!("  {}", event.summary);
        print_next_step("", event.next.as_deref());
    }
    let (deliveries, filtered) = event.deliveries_in_brief();
    let width = deliveries.iter().map(|delivery| name(delivery).len()).max().unwrap_or(0);
    let indent = " ".repeat(width + 2);
    for delivery in deliveries {
        say!("  {:width$}  {}", name(delivery), delivery.summary);
        for failure @ FailedAttempts { count, first_at, last_at, .. } in &delivery.failures {
            let when =
                if *count == 1 { first_at.to_string() } else { format!("{count} times, {first_at} to {last_at}") };
            say!("  {indent}tried {when}: {}", failure.answer());
        }
        print_advice(&indent, delivery.advice.as_ref());
    }
    filtered.iter().for_each(|line| say!("  {line}"));
    say!("  trace {}", event.trace_id);
    content(event.payload.as_ref(), event.erased.then_some("its payload was erased"));
}

fn received(message: &MessageReport, now: Time) {
    let MessageReport { event_type, id, source, duplicates, .. } = message;
    let about = about(message.aggregate.as_ref(), message.sequence);
    say!("{event_type}  {id}{about}  received from {source} {} ago", in_words(message.received_at.age(now)));
    say!("  {}", message.summary);
    if *duplicates > 0 {
        say!("  duplicates dropped: {duplicates}");
    }
    print_next_step("", message.next.as_deref());
    message.trace_id.iter().for_each(|id| say!("  trace {id}"));
    content(message.body.as_ref(), message.body_is_gone.then_some("its body was pruned or erased"));
}

fn about(aggregate: Option<&Aggregate>, sequence: Option<impl std::fmt::Display>) -> String {
    let place = sequence.map(|sequence| format!(" #{sequence}")).unwrap_or_default();
    aggregate.map(|aggregate| format!("  {aggregate}{place}")).unwrap_or_default()
}

fn name(delivery: &DeliveryReport) -> String {
    endpoint_and_replay(&delivery.endpoint, delivery.replay)
}

pub fn endpoint_and_replay(endpoint: &str, replay: Option<u64>) -> String {
    replay.map_or_else(|| endpoint.to_owned(), |replay| format!("{endpoint} (replay {replay})"))
}

/// The alternatives go in a shell's comment, so that the whole line can be pasted.
pub fn print_advice(indent: &str, advice: Option<&Advice>) {
    let others = if matches!(advice, Some(Advice::Retry { .. })) { "   # or amend, or skip" } else { "" };
    print_next_step(indent, advice.map(|advice| format!("{advice}{others}")));
}

pub fn print_next_step(indent: &str, next: Option<impl std::fmt::Display>) {
    next.iter().for_each(|next| say!("  {indent}next: {next}"));
}

fn content(body: Option<&Body>, gone: Option<&str>) {
    gone.iter().for_each(|gone| say!("  {gone}"));
    body.iter().for_each(|body| body.to_string().lines().for_each(|line| say!("  | {line}")));
}
