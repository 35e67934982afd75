use sealpost::ops::{QuarantineGroup, Quarantined};

use super::DeliveryFilter;
use crate::commands::explain::endpoint_and_replay;
use crate::context::Context;
use crate::failure::Result;
use crate::{on_box, output};

/// Show what is quarantined, oldest first
#[derive(clap::Args)]
pub struct Args {
    /// Count them by endpoint and cause
    #[arg(long, conflicts_with = "peer")]
    by_cause: bool,
    /// Show at most this many
    #[arg(long, short = 'n', default_value_t = 100, value_name = "COUNT")]
    limit: usize,
    #[command(flatten)]
    filters: DeliveryFilter,
}

pub fn run(args: &Args, context: &Context) -> Result {
    if let Some((peer, selection)) = args.filters.on_box() {
        return on_box::list(peer, &selection, context);
    }
    let (store, selection) = (context.store()?, args.filters.selection()?);
    if args.by_cause {
        context.report(&store.quarantine_groups(&selection)?, |groups| show_groups(groups));
        return Ok(());
    }
    let mut events = store.quarantined(&selection, 0, args.limit.saturating_add(1))?;
    let has_more = events.len() > args.limit;
    events.truncate(args.limit);
    context.report(&events, |events| show(events));
    if has_more {
        output::note("there are more: raise --limit, add a filter, or count them with --by-cause");
    }
    Ok(())
}

fn show(events: &[Quarantined]) {
    let Some(first) = events.first() else { return say!("nothing is quarantined that matches") };
    let row = |event: &Quarantined| {
        let response = event.response.as_ref().map_or(String::new(), |response| format!(": {response}"));
        [
            event.id.clone(),
            event.event_type.clone(),
            event.aggregate.as_ref().map(ToString::to_string).unwrap_or_default(),
            endpoint_and_replay(&event.endpoint, event.replay),
            event.since.to_string(),
            event.holds.to_string(),
            format!("{}{response}", event.cause.as_ref().unwrap_or(&event.state)),
        ]
    };
    output::table(["ID", "TYPE", "AGGREGATE", "ENDPOINT", "SINCE", "HOLDS", "CAUSE"], events.iter().map(row));
    output::note(format_args!("next: sealpost explain {}   then retry, amend or skip", first.id));
}

fn show_groups(groups: &[QuarantineGroup]) {
    if groups.is_empty() {
        return say!("nothing is quarantined that matches");
    }
    let row = |group: &QuarantineGroup| {
        [group.count.to_string(), group.endpoint.clone(), group.since.to_string(), group.cause.clone()]
    };
    output::table(["COUNT", "ENDPOINT", "SINCE", "CAUSE"], groups.iter().map(row));
}
