use sealpost::Store;
use serde_json::json;

use crate::context::{Context, ReasonFlag};
use crate::failure::Result;

/// Make this copy the live file, so that it sends
///
/// Stop the original first. On a file that is no copy, or is not there yet, it does nothing, so a start script can
/// always call it. It is safe while `serve` runs.
#[derive(clap::Args)]
pub struct Args {
    /// Also revive a file that `backup --move` has retired
    #[arg(long)]
    retired: bool,
    #[command(flatten)]
    reason: ReasonFlag,
}

pub fn run(args: Args, context: &Context) -> Result {
    let database = context.database()?;
    let adopt = if args.retired { Store::adopt_retired } else { Store::adopt };
    let store = database.exists().then(|| Store::builder(&database).without_migrating().open()).transpose()?;
    let adopted = store.map(|store| adopt(&store, &args.reason.actor())).transpose()?;
    context.report(&json!({ "adopted": adopted == Some(true) }), |_| match adopted {
        Some(true) => say!("{} is now the live file; see that no other sends its events", database.display()),
        Some(false) => say!("{} is no copy, so nothing was changed", database.display()),
        None => say!("there is no {}, so nothing was changed", database.display()),
    });
    Ok(())
}
