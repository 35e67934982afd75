mod send;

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
    Send(send::Args),
}

pub fn run(args: Args, context: &Context) -> Result {
    match args.action {
        Action::Send(args) => send::run(args, context),
    }
}
