use std::time::Duration;

use sealpost::ops::counted;
use sealpost::{Invitation, Invite, Store};

use super::SendFlag;
use crate::config::Config;
use crate::context::{Context, ReasonFlag};
use crate::failure::{Failure, Result};
use crate::output;

const JOIN: &str = "on the box, sealpost peer join CODE --as hq --send 'TYPES'";

/// On the hub: print the code that a box joins with, or that the boxes of a group do
///
/// The code works for whoever has it. Events for a box with a name wait from now on.
#[derive(clap::Args)]
pub struct Args {
    /// The box's name here, as an endpoint and as a source. In a group it can be left to the hub
    #[arg(required_unless_present = "group")]
    name: Option<String>,
    /// Give it the settings of this group
    #[arg(long, value_name = "GROUP", conflicts_with = "SendFlag")]
    group: Option<String>,
    /// How many boxes may join the group with the code [default: 1]
    #[arg(long, value_name = "COUNT", conflicts_with = "name")]
    uses: Option<u32>,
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
    args.name.iter().try_for_each(|name| config.check_peer_name(name))?;
    // A config that forwards to this peer may have been refused for lack of it, so there may be no file yet.
    let store = if context.db.is_some() {
        context.store()?
    } else {
        Store::builder(&config.database).current_format_only().open()?
    };
    let (invite, actor) = (args.terms.invite(&config, &store)?, args.terms.why.actor());
    let group =
        args.group.as_deref().map(|group| super::group(group, args.name.as_deref(), &config, &store)).transpose()?;
    let Some(name) = &args.name else {
        let (group, uses) = (args.group.as_deref().unwrap_or_default(), args.uses.unwrap_or(1));
        let next = "put it in a file, and name that on each box: [hub] join = \"file:join.code\"";
        show(
            &store.invite_group(group, uses, &invite, &actor)?,
            &format!("{} join", counted(uses.into(), "box|boxes")),
            next,
            context,
        );
        return Ok(());
    };
    let peer = group.map_or_else(|| args.send.apply(config.peer(name, &store)), |group| group.named(name));
    let invitation = store.invite_peer(peer, &invite, &actor)?;
    if args.group.is_some() {
        store.set_peer_group(name, args.group.as_deref(), &actor)?;
    }
    show(&invitation, "one box join as", JOIN, context);
    args.send.warn_if_configured(name, context);
    Ok(())
}

pub fn rekey(args: Rekey, context: &Context) -> Result {
    let (config, store) = (context.config()?, context.store()?);
    store.peer(&args.name)?;
    show(
        &store.rekey_peer(&args.name, &args.terms.invite(&config, &store)?, &args.terms.why.actor())?,
        "one box join as",
        JOIN,
        context,
    );
    Ok(())
}

/// Only the code goes to standard output, so that a script can take it.
fn show(invitation: &Invitation, who: &str, next: &str, context: &Context) {
    super::warn_if_plain(&invitation.url);
    context.report(invitation, |Invitation { peer, code, expires_at, .. }| {
        say!("{code}");
        output::note(format_args!("this code lets {who} {peer}, until {expires_at}"));
        output::note(format_args!("next: {next}"));
    });
}

impl Terms {
    fn invite(&self, config: &Config, store: &Store) -> Result<Invite> {
        let invite = config.invite(self.url.clone(), store)?.ok_or_else(|| {
            Failure::usage(
                "the code must say where the box reaches this hub, and the config does not tell",
                "set listen and public_url under [server], or give --url",
            )
        })?;
        Ok(self.expires.into_iter().fold(invite, Invite::expires_after))
    }
}
