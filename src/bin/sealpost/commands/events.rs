use sealpost::ops::EventState;

use crate::context::Context;
use crate::failure::Result;
use crate::search::{self, Paging, SearchFilter};

/// Search the events, newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sealpost events --type 'order.*' --state pending --since 2h")]
pub struct Args {
    /// Only those that are pending, quarantined, delivered, skipped, amended, cancelled, shadowed, filtered, superseded,
    /// expired or unwanted
    #[arg(long)]
    state: Option<String>,
    /// Only those for this endpoint
    #[arg(long, short, value_name = "NAME")]
    endpoint: Option<String>,
    /// Only those with this correlation id
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// Only those that break their contract
    #[arg(long)]
    breach: bool,
    #[command(flatten)]
    filter: SearchFilter,
    #[command(flatten)]
    paging: Paging,
}

pub fn run(args: Args, context: &Context) -> Result {
    let mut search = args.filter.events()?;
    search.state = args.state.as_deref().map(str::parse::<EventState>).transpose()?;
    (search.endpoint, search.correlation_id, search.breach) = (args.endpoint, args.correlation_id, args.breach);
    (search.limit, search.before) = (args.paging.limit, args.paging.before);
    search::list(&context.store()?.events(&search)?, context);
    Ok(())
}
