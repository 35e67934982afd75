mod add;
pub(super) mod list;
mod preview;

use sealpost::ops::counted;
use sealpost::{Endpoint, Secret, Store};
use serde_json::json;

use crate::confirm::Confirm;
use crate::context::{Context, ReasonFlag};
use crate::failure::{Failure, Result};
use crate::output;

/// List, change and test the receivers of events. Changes reach a running relay
#[derive(clap::Subcommand)]
pub enum Args {
    /// Show the endpoints in the file, with their state and backlog
    List,
    Add(add::Args),
    Preview(preview::Args),
    /// Remove an endpoint. One with undelivered events needs --cancel-backlog
    Remove(Removal),
    /// Rename an endpoint, with its backlog, history and idempotency keys
    ///
    /// Rename it in the config first. If NEW is in the file by then, it takes what waits at OLD and it has not got.
    Rename {
        /// Its name until now
        old: String,
        /// Its name from now on
        new: String,
        #[command(flatten)]
        why: ReasonFlag,
    },
    /// Stop sending to an endpoint. Its events wait in the file
    Pause(Change),
    /// Start sending to a paused endpoint again
    Resume(Change),
    /// Print a new signing secret, for the endpoint and its receiver to share
    Secret,
    /// Send one test request or mail, or run the command once, and say which step failed
    ///
    /// An endpoint in the config is tested as it is written there, so an edit can be tried before it is applied.
    Test {
        /// The endpoint's name
        name: String,
    },
}

#[derive(clap::Args)]
pub struct Change {
    /// Its name
    pub(super) name: String,
    #[command(flatten)]
    pub(super) why: ReasonFlag,
}

#[derive(clap::Args)]
pub struct Removal {
    #[command(flatten)]
    pub(super) change: Change,
    /// Give up its undelivered events. They stay in the file, as cancelled
    #[arg(long)]
    cancel_backlog: bool,
    #[command(flatten)]
    pub(super) confirm: Confirm,
}

pub fn run(args: Args, context: &Context) -> Result {
    match args {
        Args::List => list::run(context),
        Args::Add(args) => add::run(args, context),
        Args::Preview(args) => preview::run(args, context),
        Args::Remove(removal) => remove(removal, context),
        Args::Rename { old, new, why } => rename(&old, &new, &why, context),
        Args::Pause(change) => set_paused(&change, true, context),
        Args::Resume(change) => set_paused(&change, false, context),
        Args::Secret => {
            let secret = Secret::generate()?;
            context.report(&json!({ "secret": secret }), |_| say!("{secret}"));
            Ok(())
        }
        Args::Test { name } => test(&name, context),
    }
}

pub(super) fn remove(Removal { change, cancel_backlog, confirm }: Removal, context: &Context) -> Result {
    let Change { name, why } = &change;
    let store = context.store()?;
    let is_peer = store.endpoint(name)?.is_peer();
    let count = || -> sealpost::Result<u64> {
        let status = store.status()?.endpoints.into_iter().find(|endpoint| endpoint.name == *name);
        let backlog = status.map(|endpoint| endpoint.figures.backlog).unwrap_or_default();
        Ok(backlog.pending + backlog.replaying + backlog.quarantined)
    };
    let mut undelivered = count()?;
    let open_code = store.code_of_peer(name)?.filter(|code| code.is_open).map(|code| {
        let boxes = counted(code.uses_left.into(), "more box|more boxes");
        format!(", and leave open the code that it holds, which lets {boxes} join (`peer remove --stolen` closes it)")
    });
    let asks = confirm.dry_run || cancel_backlog && undelivered > 0 || open_code.is_some();
    let action = |undelivered: &u64| {
        let events = counted(*undelivered, "undelivered event");
        format!("remove {name}, with {events}{}", open_code.as_deref().unwrap_or_default())
    };
    if asks && !confirm.ask_counted(&mut undelivered, action, |_| count())? {
        context.report(&json!({ "endpoint": name, "undelivered": undelivered }), |_| {});
        return Ok(());
    }
    // If none was counted nobody was asked, so one that has come since is not given up.
    let cancel_backlog = cancel_backlog && (undelivered > 0 || confirm.yes);
    let cancelled = store.remove_endpoint(name, cancel_backlog, &why.actor())?;
    context.report(&json!({ "endpoint": name, "cancelled": cancelled }), |_| {
        say!("removed {name}; deliveries cancelled: {cancelled}");
    });
    if !is_peer {
        warn_if_configured(name, context);
    }
    Ok(())
}

fn rename(old: &str, new: &str, why: &ReasonFlag, context: &Context) -> Result {
    let store = context.store()?;
    if context.db.is_none() && !store.endpoint(old)?.is_peer() {
        let config = context.config()?;
        if config.endpoints.contains_key(old) || config.references.targets().any(|(_, name)| name == old) {
            return Err(Failure::usage(
                format!(
                    "{} still names {old}, so the next init or serve would bring that back",
                    context.config_path().display()
                ),
                format!("write {new} in its place there, then run this again"),
            ));
        }
    }
    let merged = store.rename_endpoint(old, new, &why.actor())?;
    context.report(&json!({ "endpoint": new, "was": old, "merged": merged }), |_| match merged {
        true => say!("{new} has taken what waited at {old} and it had not got; {old} is gone"),
        false => say!("renamed {old} to {new}"),
    });
    Ok(())
}

fn set_paused(Change { name, why }: &Change, paused: bool, context: &Context) -> Result {
    let (store, actor) = (context.store()?, why.actor());
    let changed = if paused { store.pause_endpoint(name, &actor) } else { store.resume_endpoint(name, &actor) }?;
    context.report(&json!({ "endpoint": name, "paused": paused, "changed": changed }), |_| match (paused, changed) {
        (true, true) => say!("paused {name}; its events wait in the file until `sealpost endpoint resume {name}`"),
        (true, false) => say!("{name} was paused already"),
        (false, true) => say!("resumed {name}"),
        (false, false) => say!("{name} was not paused"),
    });
    Ok(())
}

/// As the config has it, or else as the file does.
fn as_configured(name: &str, context: &Context) -> Result<Endpoint> {
    let configured = if context.db.is_some() { None } else { context.config()?.endpoints.remove(name) };
    configured.map_or_else(|| Ok(context.store()?.endpoint(name)?), Ok)
}

fn test(name: &str, context: &Context) -> Result {
    let endpoint = as_configured(name, context)?;
    // A copy reaches nothing outside. Any other trouble with the file is no reason not to test.
    let store = context.store();
    store.iter().try_for_each(Store::check_live)?;
    let diagnosis = match store {
        store if endpoint.is_peer() => store?.test_peer(name)?,
        Ok(store) => store.test_endpoint(&endpoint),
        Err(_) => endpoint.test(),
    };
    context.report(&diagnosis, |diagnosis| {
        say!("{diagnosis}");
        diagnosis.rules.iter().for_each(|(setting, given)| say!("  {setting}: {given}"));
    });
    if diagnosis.failed.is_some() { Err(Failure::findings()) } else { Ok(()) }
}

pub(super) fn warn_if_configured(name: &str, context: &Context) {
    if context.db.is_none() && context.config().is_ok_and(|config| config.endpoints.contains_key(name)) {
        let path = context.config_path().display();
        output::note(format_args!("warning: {path} also has {name}, and the next init or serve will put that back"));
    }
}
