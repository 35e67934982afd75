mod list;

use sealpost::ops::{PeerSelection, Repair, Selection};

use crate::context::Context;
use crate::failure::Result;
use crate::input::{self, Payload};
use crate::on_box;
use crate::repair::{RepairFilter, RepairJob, RepairOptions};

/// List, retry, skip or amend the events that an endpoint would not take
#[derive(clap::Subcommand)]
pub enum Args {
    List(list::Args),
    /// Send events again as they are, with a fresh retry schedule. It also brings back skipped ones
    #[command(after_help = "Example:\n  sealpost quarantine retry --endpoint erp --cause 'unknown SKU' --yes")]
    Retry {
        /// The events' ids
        #[arg(value_name = "ID")]
        ids: Vec<String>,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        filters: DeliveryFilter,
        #[command(flatten)]
        options: RepairOptions,
    },
    /// Give up on undelivered events, and let the later ones of their aggregates go
    Skip {
        /// The events' ids
        #[arg(value_name = "ID")]
        ids: Vec<String>,
        #[command(flatten)]
        filters: DeliveryFilter,
        #[command(flatten)]
        options: RepairOptions,
    },
    /// Send one endpoint a corrected event in an undelivered one's place. The original stays in the file
    #[command(after_help = "Examples:\n  sealpost quarantine amend ID --file order.json --reason 'wrong SKU'\n  \
                            sealpost quarantine amend --cause 'unknown currency' --patch '{\"currency\": \"EUR\"}'")]
    Amend {
        /// The event's id
        id: Option<String>,
        #[command(flatten)]
        payload: Payload,
        /// Change only these fields of each payload, as JSON or @PATH. A null removes a field
        #[arg(long, value_name = "JSON", conflicts_with_all = ["payload", "file"])]
        patch: Option<String>,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        filters: DeliveryFilter,
        #[command(flatten)]
        options: RepairOptions,
    },
}

#[derive(clap::Args)]
pub struct Consent {
    /// Also send what the receiver may have acted on already, and would act on again
    #[arg(long)]
    outcome_unknown: bool,
}

#[derive(clap::Args)]
pub struct DeliveryFilter {
    #[command(flatten)]
    filter: RepairFilter,
    /// Only at this endpoint
    #[arg(long, short, value_name = "NAME")]
    endpoint: Option<String>,
    /// Only those of this replay; 0 is the original delivery
    #[arg(long, value_name = "NUMBER", conflicts_with = "peer")]
    replay: Option<u64>,
    /// Also those still on their way
    #[arg(long, conflicts_with = "peer")]
    pending: bool,
    /// Also those that were skipped
    #[arg(long, conflicts_with = "peer")]
    skipped: bool,
}

impl DeliveryFilter {
    fn on_box(&self) -> Option<(&str, PeerSelection)> {
        let RepairFilter { peer, event_type, cause, .. } = &self.filter;
        Some((peer.as_ref()?, on_box::selection(false, self.endpoint.clone(), event_type.clone(), cause.clone())))
    }

    fn selection(&self) -> Result<Selection> {
        let mut selection = Selection::default();
        selection.endpoint.clone_from(&self.endpoint);
        selection.event_type.clone_from(&self.filter.event_type);
        selection.aggregate.clone_from(&self.filter.aggregate);
        selection.cause_contains.clone_from(&self.filter.cause);
        selection.replay = self.replay;
        selection.time = self.filter.time.range()?;
        (selection.also_pending, selection.also_skipped) = (self.pending, self.skipped);
        Ok(selection)
    }
}

pub fn run(args: Args, context: &Context) -> Result {
    let (verb, repair, ids, filters, options) = match args {
        Args::List(args) => return list::run(&args, context),
        Args::Retry { ids, consent, filters, options } => {
            ("retry", Repair::retry().even_if_outcome_unknown(consent.outcome_unknown), ids, filters, options)
        }
        Args::Skip { ids, filters, options } => ("skip", Repair::skip(), ids, filters, options),
        Args::Amend { id, payload, patch, consent, filters, options } => {
            let repair = amendment(&payload, patch)?.even_if_outcome_unknown(consent.outcome_unknown);
            ("amend", repair, Vec::from_iter(id), filters, options)
        }
    };
    if let Some((peer, mut selection)) = filters.on_box() {
        selection.ids = ids;
        return on_box::repair((peer, &selection), (verb, repair), &options, context);
    }
    let (store, mut selection) = (context.store()?, filters.selection()?);
    selection.ids = ids;
    let job = RepairJob {
        verb,
        noun: "event",
        peer: None,
        has_again: false,
        is_by_id: !selection.ids.is_empty(),
        is_filtered: filters.endpoint.is_some() || filters.filter.is_set()?,
        repair,
        plan: &|repair| store.plan_repair(&selection, repair),
        apply: &|repair| store.repair(&selection, repair, &options.why.actor()),
    };
    options.run(&job, context)
}

fn amendment(payload: &Payload, patch: Option<String>) -> Result<Repair> {
    let Some(patch) = patch else { return Ok(Repair::amend(payload.read()?)) };
    Ok(Repair::patch(
        patch
            .strip_prefix('@')
            .map_or_else(|| Ok(patch.clone()), |path| input::text(path.as_ref(), input::BODY_BYTES))?,
    ))
}
