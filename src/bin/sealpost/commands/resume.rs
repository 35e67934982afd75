use serde_json::json;

use crate::context::{Context, ReasonFlag};
use crate::failure::Result;

/// Start sending again after `pause`
///
/// An endpoint that was paused singly stays so, until `endpoint resume`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reason: ReasonFlag,
}

pub fn run(args: Args, context: &Context) -> Result {
    let store = context.store()?;
    let changed = store.resume_all(&args.reason.actor())?;
    let endpoints = store.status()?.endpoints.into_iter();
    let still_paused: Vec<_> = endpoints.filter(|it| it.paused).map(|it| it.name).collect();
    context.report(&json!({ "paused": false, "changed": changed, "paused_endpoints": still_paused }), |_| {
        say!("{}", if changed { "resumed sending" } else { "there was no pause of all sending" });
        for name in &still_paused {
            say!("{name} stays paused until `sealpost endpoint resume {name}`");
        }
    });
    Ok(())
}
