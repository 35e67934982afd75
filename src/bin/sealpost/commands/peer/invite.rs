use std::net::SocketAddr;
use std::time::Duration;

use sealpost::{Invitation, Invite, Store};

use super::SendFlag;
use crate::config::{Config, port};
use crate::context::{Context, ReasonFlag};
use crate::failure::{Failure, Result};
use crate::output;

/// On the hub: add a box, and print the code that it joins with
///
/// The code works once, for whoever has it. Events for the box wait from now on.
#[derive(clap::Args)]
pub struct Args {
    /// The box's name here, as an endpoint and as a source
    name: String,
    #[command(flatten)]
    send: SendFlag,
    #[command(flatten)]
    terms: Terms,
}

/// On the hub: take a box's key away at once, and print a code for a new one. What waits on either side is kept
#[derive(clap::Args)]
pub struct Rekey {
    /// The box's name
    name: String,
    #[command(flatten)]
    terms: Terms,
}

#[derive(clap::Args)]
struct Terms {
    /// Where the box reaches this hub [default: public_url under [server]]
    #[arg(long)]
    url: Option<String>,
    /// How long the code works [default: 24h]
    #[arg(long, value_name = "DURATION", value_parser = sealpost::parse_duration)]
    expires: Option<Duration>,
    #[command(flatten)]
    why: ReasonFlag,
}

pub fn run(args: Args, context: &Context) -> Result {
    let config = context.config()?;
    super::join::check_name_is_free(&args.name, &config)?;
    // A config that forwards to this peer may have been refused for lack of it, so there may be no file yet.
    let store = if context.db.is_some() {
        context.store()?
    } else {
        Store::builder(&config.database).current_format_only().open()?
    };
    let peer = args.send.apply(super::settings_of(&args.name, &config, &store));
    show(&store.invite_peer(peer, &args.terms.invite(&config, &store)?, &args.terms.why.actor())?, context);
    args.send.warn_if_configured(&args.name, context);
    Ok(())
}

pub fn rekey(args: Rekey, context: &Context) -> Result {
    let (config, store) = (context.config()?, context.store()?);
    store.peer(&args.name)?;
    show(&store.rekey_peer(&args.name, &args.terms.invite(&config, &store)?, &args.terms.why.actor())?, context);
    Ok(())
}

/// Only the code goes to standard output, so that a script can take it.
fn show(invitation: &Invitation, context: &Context) {
    super::warn_if_plain(&invitation.url);
    context.report(invitation, |Invitation { peer, code, expires_at, .. }| {
        say!("{code}");
        output::note(format_args!("this code lets one box join as {peer}, until {expires_at}"));
        output::note("next, on the box: sealpost peer join CODE --as hq --send 'TYPES'");
    });
}

impl Terms {
    fn invite(&self, config: &Config, store: &Store) -> Result<Invite> {
        let tls = config.server.as_ref().and_then(|server| server.tls.as_ref());
        let configured = config.server.as_ref().and_then(|server| {
            let own = server.listen.parse().ok().filter(|at: &SocketAddr| !at.ip().is_unspecified() && at.port() > 0);
            server.public_url.clone().or(own.map(|address| format!("{}://{address}", port::scheme(tls))))
        });
        let url = self.url.clone().or(configured).ok_or_else(|| {
            Failure::usage(
                "the code must say where the box reaches this hub, and the config does not tell",
                "set listen and public_url under [server], or give --url",
            )
        })?;
        let pin = tls.map(|tls| tls.pin(store)).transpose()?.flatten();
        let invite = pin.into_iter().fold(Invite::to(url), Invite::pin);
        Ok(self.expires.into_iter().fold(invite, Invite::expires_after))
    }
}
