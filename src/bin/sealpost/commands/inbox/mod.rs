mod list;
mod repair;
mod send;
mod show;

use sealpost::ops::Repair;

use crate::context::Context;
use crate::failure::Result;

/// Look at and repair received messages, or send one as a provider would
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    List(list::Args),
    Show(show::Args),
    /// Handle messages again, with a fresh retry schedule. One that is done is never handled twice
    Retry(repair::Args),
    /// Give up on messages, and let the later ones of their aggregates go
    Skip(repair::Args),
    Send(send::Args),
}

pub fn run(args: Args, context: &Context) -> Result {
    match args.action {
        Action::List(args) => list::run(args, context),
        Action::Show(args) => show::run(args, context),
        Action::Retry(args) => repair::run(args, ("retry", Repair::retry()), context),
        Action::Skip(args) => repair::run(args, ("skip", Repair::skip()), context),
        Action::Send(args) => send::run(args, context),
    }
}
