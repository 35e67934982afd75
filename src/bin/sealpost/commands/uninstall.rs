use sealpost::ops::{Uninstalled, counted};

use crate::confirm::Confirm;
use crate::context::Context;
use crate::failure::Result;

/// Drop sealpost's tables, views and triggers, and leave the application's
///
/// Stop `sealpost serve` first, and any code that emits: its writes would fail.
#[derive(clap::Args)]
pub struct Args {
    /// Give up on undelivered events and pending messages, instead of refusing
    #[arg(long)]
    cancel_backlog: bool,
    #[command(flatten)]
    confirm: Confirm,
}

pub fn run(args: Args, context: &Context) -> Result {
    // As it is, so that a file that has lost some of the tables can be freed of the rest.
    let store = sealpost::Store::builder(context.database()?).without_migrating().open()?;
    let (mut plan, path) = (store.plan_uninstall(args.cancel_backlog)?, store.path().display().to_string());
    let action = |plan: &Uninstalled| {
        format!(
            "drop sealpost's tables from {path}, with {} and {}",
            counted(plan.events, "event"),
            counted(plan.messages, "message")
        )
    };
    if args.confirm.ask_counted(&mut plan, action, |_| store.plan_uninstall(args.cancel_backlog))? {
        context.report(&store.uninstall(args.cancel_backlog)?, |_| say!("{path} has only the application's tables"));
    } else {
        context.report(&plan, |_| {});
    }
    Ok(())
}
