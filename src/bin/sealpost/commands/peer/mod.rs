mod invite;
mod join;
pub(super) mod list;

use sealpost::ops::counted;
use sealpost::{Endpoint, Store};
use serde_json::json;

use super::endpoint::{self, Removal};
use crate::config::Config;
use crate::context::{Context, ReasonFlag};
use crate::failure::{Failure, Result};

/// Link this file to others: a box calls a hub, and events go both ways. Changes reach a running serve
///
/// A peer is an endpoint and a source of one name, so the commands for those work on it too.
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  hub$ sealpost peer invite till-07 --send 'price.*'\n  \
    box$ sealpost peer join CODE --as hq --send 'sale.*'\n  \
    hub$ sealpost peer invite --group north --uses 20 --expires 30d")]
pub enum Args {
    Invite(invite::Args),
    Join(join::Args),
    /// Show each peer's last contact and its backlog each way, the worst first
    List,
    Set(Set),
    Rekey(invite::Rekey),
    /// Remove a peer and its key. One with undelivered events needs --cancel-backlog
    Remove {
        #[command(flatten)]
        removal: Removal,
        /// Also give up its backlog, close the group's code that it holds, and list the boxes that joined with that
        #[arg(long)]
        stolen: bool,
    },
    /// On the hub: close a group's codes. The boxes that have joined stay
    Close {
        /// The group's name
        group: String,
        #[command(flatten)]
        why: ReasonFlag,
    },
}

/// Change what a peer is sent, or where its messages go. Its backlog is kept
///
/// For a template or a backlog's rules, use `sealpost endpoint add NAME --peer`.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").args(["send", "personal_data", "when", "accept", "mirror", "group", "no_group", "managed", "forward", "no_forward"]).required(true).multiple(true))]
pub struct Set {
    /// The peer's name
    name: String,
    #[command(flatten)]
    send: SendFlag,
    /// Give it the settings of this group
    #[arg(long, value_name = "GROUP", conflicts_with_all = ["SendFlag", "no_group", "managed"])]
    group: Option<String>,
    /// Take it out of its group. It keeps the settings as its own
    #[arg(long)]
    no_group: bool,
    /// On a box: whether this hub may retry and skip what is in quarantine here
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    managed: Option<bool>,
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
    /// Send it only the events for which this holds, such as "data.region == 'north'"
    #[arg(long, value_name = "EXPRESSION")]
    when: Option<String>,
    /// The event types it may send. Any other is quarantined here [default: all]
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',')]
    accept: Option<Vec<String>>,
    /// The captured tables whose rows and changes it is sent
    #[arg(long, value_name = "TABLES", value_delimiter = ',')]
    mirror: Option<Vec<String>>,
}

impl SendFlag {
    fn is_given(&self) -> bool {
        self.personal_data.is_some()
            || self.when.is_some()
            || [&self.send, &self.accept, &self.mirror].iter().any(|it| it.is_some())
    }

    /// The config's section wins at the next start.
    fn warn_if_configured(&self, name: &str, context: &Context) {
        if self.is_given() {
            endpoint::warn_if_configured(name, context);
        }
    }

    fn apply(&self, peer: Endpoint) -> Endpoint {
        let peer = self.personal_data.into_iter().fold(peer, Endpoint::personal_data);
        let peer = self.when.iter().fold(peer, Endpoint::when);
        let peer = self.accept.iter().map(listed).fold(peer, Endpoint::accept);
        let peer = self.mirror.iter().map(listed).fold(peer, Endpoint::mirror);
        self.send.iter().map(listed).fold(peer, Endpoint::types)
    }
}

fn listed(given: &impl AsRef<[String]>) -> impl Iterator<Item = &str> {
    given.as_ref().iter().map(|it| it.trim()).filter(|it| !it.is_empty())
}

pub fn run(args: Args, context: &Context) -> Result {
    match args {
        Args::Invite(args) => invite::run(args, context),
        Args::Join(args) => join::run(args, context),
        Args::List => list::run(context),
        Args::Set(args) => set(&args, context),
        Args::Rekey(args) => invite::rekey(args, context),
        Args::Remove { removal, stolen } => {
            context.store()?.peer(&removal.change.name)?;
            if stolen { remove_stolen(&removal, context) } else { endpoint::remove(removal, context) }
        }
        Args::Close { group, why } => close(&group, &why, context),
    }
}

/// It asks nothing, since every minute counts.
fn remove_stolen(Removal { change, confirm, .. }: &Removal, context: &Context) -> Result {
    let (store, name, actor) = (context.store()?, &change.name, change.why.actor());
    if confirm.dry_run {
        return confirm.ask(format_args!("remove {name} with its backlog, and close its code")).map(drop);
    }
    let joined = store.code_of_peer(name)?.map(|code| store.close_code(&code, &actor)).transpose()?;
    let others = joined.map(|joined| Vec::from_iter(joined.into_iter().filter(|other| other != name)));
    let cancelled = store.remove_peer(name, true, &actor)?;
    context.report(&json!({ "endpoint": name, "cancelled": cancelled, "joined_with_its_code": others }), |_| {
        say!("removed {name}; deliveries cancelled: {cancelled}");
        match &others {
            Some(others) if others.is_empty() => say!("its code is closed, and no other box has joined with it"),
            Some(others) => {
                say!("its code is closed; see that these, which joined with it, are yours: {}", others.join(", "))
            }
            None => {}
        }
    });
    Ok(())
}

fn close(group: &str, why: &ReasonFlag, context: &Context) -> Result {
    let store = context.store()?;
    store.group(group).map(drop)?;
    let open = Vec::from_iter(store.group_codes()?.into_iter().filter(|code| code.group == group && code.is_open));
    open.iter().try_for_each(|code| store.close_code(code, &why.actor()).map(drop))?;
    let closed = open.len() as u64;
    context.report(&json!({ "group": group, "closed": closed }), |_| {
        say!("closed {} of {group}", counted(closed, "code"))
    });
    Ok(())
}

fn set(args: &Set, context: &Context) -> Result {
    let (store, name) = (context.store()?, &args.name);
    store.peer(name)?;
    let changed = args.managed.into_iter().fold(args.send.apply(store.endpoint(name)?), Endpoint::managed);
    changed.check()?;
    if let Some(endpoint) = args.forward.as_ref().filter(|_| context.db.is_none()) {
        context.config()?.check_target(endpoint)?;
    }
    if let Some(wanted) = args.group.as_ref().filter(|_| context.db.is_none()) {
        group(wanted, Some(name), &context.config()?, &store).map(drop)?;
    }
    if args.group.is_some() || args.no_group {
        store.set_peer_group(name, args.group.as_deref(), &args.why.actor())?;
    }
    if args.forward.is_some() || args.no_forward {
        store.forward_peer(name, args.forward.as_deref(), &args.why.actor())?;
    }
    if args.send.is_given() || args.managed.is_some() {
        store.add_endpoint(changed)?;
    }
    args.send.warn_if_configured(name, context);
    context.report(&store.peer(name)?, list::describe);
    Ok(())
}

/// A group, with the config's settings if it has any, since those must bind a box from its first event.
fn group(name: &str, member: Option<&str>, config: &Config, store: &Store) -> Result<Endpoint> {
    if let Some(member) = member.filter(|member| config.endpoints.contains_key(*member)) {
        let problem = format!("the config has a section for {member}, and a peer of a group has the group's settings");
        return Err(Failure::usage(problem, format!("remove [endpoints.{member}] first")));
    }
    config.groups.get(name).map_or(Ok(()), |group| store.add_group(group.0.clone()))?;
    Ok(store.group(name)?)
}

fn warn_if_plain(url: &str) {
    if url.to_ascii_lowercase().starts_with("http://") {
        crate::output::note(format_args!(
            "warning: {url} is plain HTTP: nobody on the way can forge or change events, but anyone can read them"
        ));
    }
}
