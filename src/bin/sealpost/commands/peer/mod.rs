mod invite;
mod join;
pub(super) mod list;

use sealpost::Endpoint;

use super::endpoint::{self, Removal};
use crate::config::Config;
use crate::context::{Context, ReasonFlag};
use crate::failure::Result;

/// Link this file to others: a box calls a hub, and events go both ways. Changes reach a running serve
///
/// A peer is an endpoint and a source of one name, so the commands for those work on it too.
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  hub$ sealpost peer invite till-07 --send 'price.*'\n  \
    box$ sealpost peer join CODE --as hq --send 'sale.*'")]
pub enum Args {
    Invite(invite::Args),
    Join(join::Args),
    /// Show each peer's last contact and its backlog each way, the worst first
    List,
    Set(Set),
    Rekey(invite::Rekey),
    /// Remove a peer and its key. One with undelivered events needs --cancel-backlog
    Remove(Removal),
}

/// Change what a peer is sent, or where its messages go. Its backlog is kept
///
/// For a filter or a template, use `sealpost endpoint add NAME --peer`.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").args(["send", "personal_data", "forward", "no_forward"]).required(true).multiple(true))]
pub struct Set {
    /// The peer's name
    name: String,
    #[command(flatten)]
    send: SendFlag,
    /// Pass its messages on to this endpoint
    #[arg(long, value_name = "ENDPOINT")]
    forward: Option<String>,
    /// Stop passing them on
    #[arg(long, conflicts_with = "forward")]
    no_forward: bool,
    #[command(flatten)]
    why: ReasonFlag,
}

#[derive(clap::Args)]
struct SendFlag {
    /// The event types it is sent, where * stands for any text. With none, or '', it gets only what is aimed at it
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',')]
    send: Option<Vec<String>>,
    /// With false, it is sent events without the fields that their contracts call personal
    #[arg(long, value_name = "BOOL")]
    personal_data: Option<bool>,
}

impl SendFlag {
    fn is_given(&self) -> bool {
        self.send.is_some() || self.personal_data.is_some()
    }

    /// The config's section wins at the next start.
    fn warn_if_configured(&self, name: &str, context: &Context) {
        if self.is_given() {
            endpoint::warn_if_configured(name, context);
        }
    }

    fn apply(&self, peer: Endpoint) -> Endpoint {
        let peer = self.personal_data.into_iter().fold(peer, Endpoint::personal_data);
        match &self.send {
            Some(patterns) => peer.types(patterns.iter().map(|it| it.trim()).filter(|it| !it.is_empty())),
            None => peer,
        }
    }
}

pub fn run(args: Args, context: &Context) -> Result {
    match args {
        Args::Invite(args) => invite::run(args, context),
        Args::Join(args) => join::run(args, context),
        Args::List => list::run(context),
        Args::Set(args) => set(&args, context),
        Args::Rekey(args) => invite::rekey(args, context),
        Args::Remove(removal) => {
            context.store()?.peer(&removal.change.name)?;
            endpoint::remove(removal, context)
        }
    }
}

fn set(args: &Set, context: &Context) -> Result {
    let (store, name) = (context.store()?, &args.name);
    store.peer(name)?;
    let changed = args.send.apply(store.endpoint(name)?);
    changed.check()?;
    if let Some(endpoint) = args.forward.as_ref().filter(|_| context.db.is_none()) {
        context.config()?.check_target(endpoint)?;
    }
    if args.forward.is_some() || args.no_forward {
        store.forward_peer(name, args.forward.as_deref(), &args.why.actor())?;
    }
    if args.send.is_given() {
        store.add_endpoint(changed)?;
    }
    args.send.warn_if_configured(name, context);
    context.report(&store.peer(name)?, list::describe);
    Ok(())
}

/// The peer's section of the config, which must bind it from its first event. Or else its settings in the file.
fn settings_of(name: &str, config: &Config, store: &sealpost::Store) -> Endpoint {
    let known = config.endpoints.get(name).cloned().or_else(|| store.endpoint(name).ok());
    known.filter(Endpoint::is_peer).unwrap_or_else(|| Endpoint::peer(name))
}

fn warn_if_plain(url: &str) {
    if url.to_ascii_lowercase().starts_with("http://") {
        crate::output::note(format_args!(
            "warning: {url} is plain HTTP: nobody on the way can forge or change events, but anyone can read them"
        ));
    }
}
