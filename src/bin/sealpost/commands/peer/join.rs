use std::path::{Path, PathBuf};
use std::time::Duration;

use sealpost::{Endpoint, Store};

use super::SendFlag;
use crate::commands::init;
use crate::config::Config;
use crate::context::{Context, ReasonFlag};
use crate::failure::{Failure, Result};
use crate::input;

/// On a box: link this file to the hub that gave the code
///
/// Joining again under the same name replaces the key, and keeps the backlog and whatever is not given anew.
#[derive(clap::Args)]
pub struct Args {
    /// From `sealpost peer invite`, or - to read it from standard input
    code: String,
    /// The hub's name here, as an endpoint and as a source
    #[arg(long = "as", value_name = "NAME", default_value = "hub")]
    name: String,
    #[command(flatten)]
    send: SendFlag,
    /// Let the hub retry and skip what is in quarantine here, as a group's code does
    #[arg(long)]
    managed: bool,
    /// Pass the hub's messages on to this endpoint
    #[arg(long, value_name = "ENDPOINT")]
    forward: Option<String>,
    /// Trust the certificates in this PEM file, in place of the system's
    #[arg(long, value_name = "PATH")]
    ca: Option<PathBuf>,
    /// The URL of an HTTP proxy, or none [default: the one that the environment names]
    #[arg(long, value_name = "URL")]
    proxy: Option<String>,
    #[command(flatten)]
    why: ReasonFlag,
}

pub fn run(args: Args, context: &Context) -> Result {
    let code = if args.code == "-" { input::text(Path::new("-"), input::CONFIG_BYTES)? } else { args.code.clone() };
    let ((store, config), name, actor) = (open(&args, context)?, &args.name, args.why.actor());
    let hub = args.send.apply(config.peer(name, &store));
    let hub = if args.managed { hub.managed(true) } else { hub };
    let hub = args.proxy.iter().fold(args.ca.iter().fold(hub, Endpoint::ca), Endpoint::proxy);
    store.join_hub(&code, hub, &actor)?;
    if let Some(endpoint) = &args.forward {
        store.forward_peer(name, Some(endpoint), &actor)?;
    }
    args.send.warn_if_configured(name, context);
    let peer = store.peer(name)?;
    let url = peer.hub_url.as_deref().unwrap_or_default();
    super::warn_if_plain(url);
    context.report(&peer, |peer| {
        say!("joined {url} as {}", peer.known_as.as_deref().unwrap_or_default());
        super::list::describe(peer);
        say!("next: run `sealpost serve`, unless it runs already");
    });
    Ok(())
}

/// A box needs no config and no `init`. All that can be refused is refused here, before the code is used up.
fn open(args: &Args, context: &Context) -> Result<(Store, Config)> {
    if args.forward.as_ref() == Some(&args.name) {
        return Err(Failure::usage("--forward would send the hub's messages back to it", "name another endpoint"));
    }
    if context.config.is_none() && context.db.is_none() {
        init::write_config(context)?;
    }
    let config = context.config()?;
    config.check_peer_name(&args.name)?;
    let store = Store::builder(&config.database).current_format_only().open()?;
    if let Some(endpoint) = &args.forward {
        config.check_target(endpoint)?;
        if store.endpoint(endpoint).is_err() && config.endpoints.contains_key(endpoint) {
            init::apply(&config, crate::output::note)?.1.shutdown(Duration::from_secs(60))?;
        }
        store.endpoint(endpoint).and(store.check_target(endpoint))?;
    }
    Ok((store, config))
}
