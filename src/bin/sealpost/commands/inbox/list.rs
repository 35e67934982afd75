use crate::context::Context;
use crate::failure::Result;
use crate::finding::{self, About, Paging};

/// Search the received messages, newest first
#[derive(clap::Args)]
pub struct Args {
    /// Only from this source
    #[arg(long, short, value_name = "NAME")]
    source: Option<String>,
    /// Only those that are pending, retrying, waiting, held, quarantined, done, stale, unhandled or skipped
    #[arg(long)]
    status: Option<String>,
    #[command(flatten)]
    about: About,
    #[command(flatten)]
    paging: Paging,
}

pub fn run(args: Args, context: &Context) -> Result {
    let mut search = args.about.messages()?;
    (search.source, search.status) = (args.source, args.status);
    (search.limit, search.before) = (args.paging.limit, args.paging.before);
    finding::list(&context.store()?.messages(&search)?, context);
    Ok(())
}
