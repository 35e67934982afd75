use sealpost::ops::{MessageSelection, Repair};

use crate::context::Context;
use crate::failure::Result;
use crate::on_box;
use crate::repair::{RepairFilter, RepairJob, RepairOptions};

#[derive(clap::Args)]
pub struct Args {
    /// The messages' ids
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    filter: RepairFilter,
    /// Only from this source
    #[arg(long, short, value_name = "NAME")]
    source: Option<String>,
    /// Those with this status, such as unhandled [default: quarantined]
    #[arg(long, conflicts_with = "peer")]
    status: Option<String>,
    #[command(flatten)]
    options: RepairOptions,
}

pub fn run(args: Args, (verb, repair): (&'static str, Repair), context: &Context) -> Result {
    let Args { ids, filter, source, status, options } = args;
    if let Some(peer) = &filter.peer {
        let mut selection = on_box::selection(true, source, filter.event_type, filter.cause);
        selection.ids = ids;
        return on_box::repair((peer, &selection), (verb, repair), &options, context);
    }
    let is_filtered = source.is_some() || status.is_some() || filter.is_set()?;
    let mut selection = MessageSelection::default();
    (selection.ids, selection.source, selection.status, selection.time) = (ids, source, status, filter.time.range()?);
    (selection.event_type, selection.aggregate) = (filter.event_type, filter.aggregate);
    selection.cause_contains = filter.cause;

    let store = context.store()?;
    let job = RepairJob {
        verb,
        noun: "message",
        peer: None,
        has_again: verb == "retry",
        is_by_id: !selection.ids.is_empty(),
        is_filtered,
        repair,
        plan: &|repair| store.plan_inbox_repair(&selection, repair),
        apply: &|repair| store.repair_inbox(&selection, repair, &options.why.actor()),
    };
    options.run(&job, context)
}
