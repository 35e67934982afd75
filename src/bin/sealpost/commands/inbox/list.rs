use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::on_box;
use crate::search::{self, Paging, SearchFilter};

/// Search the received messages, newest first
#[derive(clap::Args)]
pub struct Args {
    /// Only from this source
    #[arg(long, short, value_name = "NAME")]
    source: Option<String>,
    /// Only those that are pending, retrying, waiting, held, quarantined, done, stale, unhandled or skipped
    #[arg(long)]
    status: Option<String>,
    /// On a hub: those in the quarantine of this box
    #[arg(long, value_name = "NAME", conflicts_with_all = ["aggregate", "since", "until", "payload", "before"])]
    peer: Option<String>,
    #[command(flatten)]
    filter: SearchFilter,
    #[command(flatten)]
    paging: Paging,
}

pub fn run(args: Args, context: &Context) -> Result {
    let mut search = args.filter.messages()?;
    if let Some(peer) = &args.peer {
        if args.status.is_some_and(|status| status != "quarantined") {
            return Err(Failure::usage("a box lists only what is quarantined", "leave out --status"));
        }
        return on_box::list(peer, &on_box::selection(true, args.source, search.event_type, None), context);
    }
    (search.source, search.status) = (args.source, args.status);
    (search.limit, search.before) = (args.paging.limit, args.paging.before);
    search::list(&context.store()?.messages(&search)?, context);
    Ok(())
}
