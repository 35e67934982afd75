use std::time::{Duration, SystemTime};

use sealpost::{Event, Tx, parse_duration};
use serde_json::json;

use crate::context::Context;
use crate::failure::Result;
use crate::input::{self, Payload};
use crate::output;

/// Commit one event by hand, and print its id
///
/// The event is sent by `sealpost serve`, or by whichever program runs a relay on the file.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sealpost emit order.created '{\"id\": 42}' --aggregate order/42")]
pub struct Args {
    /// The event's type, such as order.created
    #[arg(value_name = "TYPE")]
    event_type: String,
    #[command(flatten)]
    payload: Payload,
    /// What it is about. An aggregate's events arrive in order
    #[arg(long, short, value_name = "TYPE/ID", value_parser = input::aggregate)]
    aggregate: Option<(String, String)>,
    /// The version of the payload's shape
    #[arg(long, default_value_t = 1, value_name = "NUMBER")]
    version: u32,
    /// Make it safe to repeat: a second emit with this key adds nothing
    #[arg(long)]
    key: Option<String>,
    /// Start the timer with this key again: one that waits is cancelled, and this one is added
    #[arg(long, requires = "key")]
    restart: bool,
    /// Send it no sooner than this, such as 30m. A negative one means now
    #[arg(long, value_name = "DURATION", value_parser = delay, allow_hyphen_values = true)]
    delay: Option<Duration>,
    /// Send it no sooner than this time, such as 2027-04-01T09:00+01:00. One that has passed means now
    #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "delay")]
    at: Option<SystemTime>,
    /// Send it to this endpoint alone
    #[arg(long, value_name = "ENDPOINT")]
    only_to: Option<String>,
    /// Tie it to a request or a process, for searching
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// A W3C trace context
    #[arg(long)]
    traceparent: Option<String>,
    /// Only check it against the file's rules, such as the deny-list, and save nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, context: &Context) -> Result {
    let store = context.store()?;
    let mut event = Event::from_json(args.event_type, args.payload.read()?)
        .version(args.version)
        .delay(args.delay.unwrap_or_default());
    event = args.aggregate.into_iter().fold(event, |event, (kind, id)| event.aggregate(kind, id));
    event = args.at.into_iter().fold(event, Event::at);
    event = args.key.iter().fold(event, Event::key);
    event = if args.restart { event.restart() } else { event };
    event = args.only_to.into_iter().fold(event, Event::only_to);
    event = args.correlation_id.into_iter().fold(event, Event::correlation_id);
    event = args.traceparent.into_iter().fold(event, Event::traceparent);
    if args.dry_run {
        store.check_event(&event)?;
        context.report(&json!({ "id": null }), |_| say!("the event would be taken; nothing was saved"));
        return Ok(());
    }
    let (is_repeat, id) = store.write(|tx| {
        let is_taken = args.key.as_deref().map_or(Ok(false), |key| is_key_taken(tx, key))?;
        Ok((is_taken && !args.restart, tx.emit(event)?))
    })?;
    if is_repeat {
        output::note("nothing was added, since this event has the key already; to start a timer again, add --restart");
    }
    context.report(&json!({ "id": id, "added": !is_repeat }), |_| say!("{id}"));
    Ok(())
}

pub(super) fn is_key_taken(tx: &Tx<'_>, key: &str) -> sealpost::Result<bool> {
    Ok(tx.prepare("SELECT 1 FROM sealpost_event_keys WHERE key = ?1")?.exists([key])?)
}

/// A time that has passed gives the shortest delay, so that the event is a timer all the same.
fn delay(text: &str) -> sealpost::Result<Duration> {
    let Some(past) = text.trim().strip_prefix(['-', '\u{2212}']) else { return parse_duration(text) };
    Ok(parse_duration(past)?.min(Duration::from_millis(1)))
}

/// A time with no offset is refused, since a person may mean their own zone or the machine's.
fn time(text: &str) -> Result<SystemTime, &'static str> {
    let time = text.trim().to_uppercase().replace(" UTC", "Z").parse::<jiff::Timestamp>();
    time.and_then(SystemTime::try_from)
        .map_err(|_| "give a date, a time and its offset, as 2027-04-01T09:00+01:00 or 2027-04-01T08:00Z")
}
