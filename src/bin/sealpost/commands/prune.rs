use std::time::Duration;

use sealpost::ops::{Pruned, Retention, counted};
use sealpost::{Store, parse_duration};

use crate::confirm::Confirm;
use crate::context::Context;
use crate::failure::Result;
use crate::output;

/// With `--older-than` a person is there to notice a wrong date, so a longer gap in the file's times counts as real.
/// A jump of a year still does not.
const MANUAL_LONGEST_SILENCE: Duration = Duration::from_secs(300 * 86_400);

/// Delete finished events and messages that are past their retention
///
/// `sealpost serve` does this every hour. Nothing undelivered, quarantined or pending is deleted.
#[derive(clap::Args)]
pub struct Args {
    /// Prune events and message bodies of this age, such as 7d, in place of the config's. Asks first
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// Take the clock and every row's time at face value. Asks first
    #[arg(long)]
    trust_clock: bool,
    #[command(flatten)]
    confirm: Confirm,
}

pub fn run(args: Args, context: &Context) -> Result {
    let store = context.store()?;
    let mut retention = retention(&args, context, &store)?;
    // The config's retention is what `serve` applies unasked, so cron may too.
    let is_unusual = args.older_than.is_some() || args.trust_clock;
    if args.confirm.dry_run || (is_unusual && !args.confirm.yes) {
        let mut preview = store.plan_prune(&retention)?;
        retention = retention.as_planned(&preview);
        let action = |preview: &Pruned| format!("delete {}", counts(preview));
        let asks = args.confirm.dry_run || !preview.is_empty();
        if asks && !args.confirm.ask_counted(&mut preview, action, |_| store.plan_prune(&retention))? {
            context.report(&preview, warn_of_clock);
            return Ok(());
        }
    }
    context.report(&store.prune(&retention)?, |pruned| {
        say!("pruned {}", counts(pruned));
        warn_of_clock(pruned);
    });
    Ok(())
}

fn retention(args: &Args, context: &Context, store: &Store) -> Result<Retention> {
    // With `--db`, a config in this folder may be another database's.
    let configured = if context.db.is_none() { context.config()?.retention } else { None };
    let mut retention = configured.map_or_else(|| store.retention(), Ok)?;
    if let Some(age) = args.older_than {
        retention = retention.payloads(age).longest_silence(MANUAL_LONGEST_SILENCE);
    }
    Ok(if args.trust_clock { retention.trust_clock() } else { retention })
}

fn counts(pruned: &Pruned) -> String {
    let Pruned { events, bodies, messages, keys, .. } = pruned;
    let bodies = counted(*bodies, "message body|message bodies");
    format!("{}, {bodies} and {}", counted(*events, "event"), counted(messages + keys, "dedup key"))
}

fn warn_of_clock(pruned: &Pruned) {
    let days = pruned.uncounted_seconds / 86_400;
    if days > 0 {
        let days = counted(days, "day");
        output::note(format_args!("the clock moved {days} with nothing to confirm it, so they add to no row's age"));
        output::note("  if it has been right all along, add --trust-clock");
    }
}
