mod list;
mod repair;
mod send;
mod show;

use sealpost::ops::Repair;

use crate::context::Context;
use crate::failure::Result;

/// Look at and repair received messages, or send one as a provider would
#[derive(clap::Subcommand)]
pub enum Args {
    List(list::Args),
    Show(show::Args),
    /// Handle messages again, with a fresh retry schedule. One that is done needs --again
    Retry {
        #[command(flatten)]
        args: repair::Args,
        /// Handle the messages with these ids even if they are done, so that they take effect a second time
        #[arg(long, requires = "ids", conflicts_with = "peer")]
        again: bool,
    },
    /// Give up on messages, and let the later ones of their aggregates go
    Skip(repair::Args),
    Send(send::Args),
}

pub fn run(args: Args, context: &Context) -> Result {
    match args {
        Args::List(args) => list::run(args, context),
        Args::Show(args) => show::run(args, context),
        Args::Retry { args, again } => repair::run(args, ("retry", Repair::retry().again(again)), context),
        Args::Skip(args) => repair::run(args, ("skip", Repair::skip()), context),
        Args::Send(args) => send::run(args, context),
    }
}
