mod follow;

use std::time::SystemTime;

use sealpost::ops::{NotReplayed, Replay, ReplayPlan, ReplayProgress, TimeRange, counted};

use crate::confirm::Confirm;
use crate::context::{Context, ReasonFlag};
use crate::failure::{Failure, Result};
use crate::input;
use crate::output;

/// Send an endpoint events again, or those from before it was added
///
/// It needs an endpoint, a bound (--since, --id or --aggregate) and a reason. Events keep their ids, bytes and order.
/// `sealpost serve`, or whichever program runs a relay, sends them with the capacity that live events leave.
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(after_help = "Example:\n  sealpost replay --endpoint erp --since 3h --until 2h --reason 'ERP was restored'")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// The endpoint that gets them
    #[arg(long, short, value_name = "NAME")]
    endpoint: Option<String>,
    /// Events committed from this time on, such as 2h or "2026-12-25 10:00" (UTC)
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<String>,
    /// Only those committed before this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<String>,
    /// The events with these ids
    #[arg(long = "id", value_name = "ID", num_args = 1.., value_delimiter = ',')]
    ids: Vec<String>,
    /// The events about this aggregate
    #[arg(long, short, value_name = "TYPE/ID", value_parser = input::aggregate)]
    aggregate: Option<(String, String)>,
    /// Only this type, where * stands for any text
    #[arg(long = "type", short = 't', value_name = "TYPE")]
    event_type: Option<String>,
    /// Also send events older than the endpoint's idempotency_window, which the receiver would act on again, or
    /// whose body the template has changed
    #[arg(long, visible_alias = "outcome-unknown")]
    past_window: bool,
    /// Show progress until all are delivered
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    why: ReasonFlag,
    #[command(flatten)]
    confirm: Confirm,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show how far the latest replays have come
    List,
    /// Call off what a replay has not sent yet
    Cancel {
        /// The replay's number
        number: u64,
        #[command(flatten)]
        why: ReasonFlag,
    },
    /// Queue the rest of a replay whose command was stopped. `serve` does so by itself
    Resume {
        /// The replay's number
        number: u64,
        /// Show progress until all are delivered
        #[arg(long)]
        wait: bool,
    },
}

const LISTED: usize = 20;

pub fn run(args: Args, context: &Context) -> Result {
    match &args.action {
        None => return start(&args, context),
        Some(Action::Resume { number, wait }) => return follow::run(&context.store()?, *number, *wait, context),
        Some(Action::List) => context.report(&context.store()?.replays(LISTED)?, |replays| list(replays)),
        Some(Action::Cancel { number, why }) => {
            context.report(&context.store()?.cancel_replay(*number, &why.actor())?, follow::show);
        }
    }
    Ok(())
}

fn start(args: &Args, context: &Context) -> Result {
    let (Some(endpoint), true) = (&args.endpoint, args.why.is_given()) else {
        let missing = if args.endpoint.is_none() { "an endpoint" } else { "a reason" };
        return Err(Failure::usage(
            format!("a replay needs {missing}"),
            "give --endpoint, --reason, and --since, --id or --aggregate",
        ));
    };
    let mut replay = Replay::to(endpoint)
        .during(TimeRange::parse(args.since.as_deref(), args.until.as_deref(), SystemTime::now())?)
        .ids(&args.ids)
        .past_idempotency_window(args.past_window);
    replay = args.aggregate.iter().fold(replay, |replay, (kind, id)| replay.aggregate(kind, id));
    replay = args.event_type.iter().fold(replay, Replay::event_type);

    let store = context.store()?;
    let mut plan = store.plan_replay(&replay)?;
    plan.warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    note_left_out(&plan.left_out);
    if plan.events == 0 {
        context.report(&plan, |_| say!("nothing matches, so there is nothing to replay"));
        return Ok(());
    }
    let action = |plan: &ReplayPlan| {
        let corrections = match plan.corrections {
            0 => String::new(),
            count => format!(", with {} in place of what was amended", counted(count, "correction")),
        };
        format!("send {} to {endpoint}{corrections}", counted(plan.events, "event"))
    };
    let count_again = |plan: &ReplayPlan| store.plan_replay(&replay.clone().as_planned(plan.fingerprint));
    if !args.confirm.ask_counted(&mut plan, action, count_again)? {
        context.report(&plan, |_| {});
        return Ok(());
    }
    let replay = replay.as_planned(args.confirm.shown(plan.fingerprint));
    follow::run(&store, store.start_replay(&replay, &args.why.actor())?.number, args.wait, context)
}

fn note_left_out(left_out: &NotReplayed) {
    for (count, cause) in [
        (left_out.erased, "erased"),
        (left_out.undelivered, "still pending or quarantined"),
        (left_out.skipped, "skipped; `sealpost quarantine retry` sends those"),
        (left_out.cancelled, "cancelled by key"),
        (left_out.unsubscribed, "not for this endpoint"),
        (left_out.filtered, "turned down by the endpoint's `when`"),
        (left_out.refused, "captured against a payload rule"),
    ] {
        if count > 0 {
            output::note(format_args!("left out: {count} {cause}"));
        }
    }
}

fn list(replays: &[ReplayProgress]) {
    if replays.is_empty() {
        return say!("there has been no replay");
    }
    let row = |replay: &ReplayProgress| {
        [
            replay.number.to_string(),
            replay.endpoint.clone(),
            replay.state.to_string(),
            format!("{} of {}", replay.delivered, replay.events),
            replay.started_at.to_string(),
            format!("{}: {}", replay.actor, replay.reason),
        ]
    };
    output::table(["REPLAY", "ENDPOINT", "STATE", "DELIVERED", "STARTED", "WHY"], replays.iter().map(row));
}
