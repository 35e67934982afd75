use std::time::Duration;

use sealpost::{Chores, Link, Relay, Traces};
use tracing::{info, warn};

use super::init;
use crate::config::port::Port;
use crate::context::Context;
use crate::failure::Result;
use crate::signals::Stop;

/// What each part gets to finish the work under way. Together they stay inside the unit file's 30 s.
const GRACE: Duration = Duration::from_secs(5);
/// A call to a hub is simply cut off, so this only has to cover a write.
const LINK_GRACE: Duration = Duration::from_secs(2);
const TRACES_GRACE: Duration = Duration::from_secs(1);

/// Run init, then deliver events, receive webhooks and show the dashboard until SIGTERM or SIGINT
///
/// Any number of these may run on one file. Logs go to standard error; SEALPOST_LOG=debug shows each event.
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, context: &Context) -> Result {
    let stop = Stop::on_signal()?;
    // A path that was typed and is not there is a mistake, not a wish for a new config.
    if context.config.is_none() && context.db.is_none() && !context.config_path().exists() {
        init::write_config(context)?;
        warn!("there was no config, so {} was written; name your endpoints in it", context.config_path().display());
    }
    let config = context.config()?;
    // Ports first, so that a start that fails for one of them has changed nothing.
    let hooks = config.server.as_ref().map(|server| Port::bind(&server.listen, server.tls.as_ref())).transpose()?;
    let admin = config.admin.as_ref().map(|admin| -> Result<_> {
        let dashboard = admin.dashboard();
        dashboard.check()?;
        Ok((Port::bind(&admin.listen, admin.tls.as_ref())?, dashboard))
    });
    let admin = admin.transpose()?;

    let (store, inbox) = init::apply(&config, |change| info!("{change}"))?;
    // A collector's settings are no reason to keep events waiting.
    let traces = Traces::from_env(&store).map_err(|error| warn_of(&error)).ok().flatten();
    let chores = Chores::builder(&store)
        .checks(config.checks.values().cloned())
        .schedules(config.schedules.values().cloned())
        .start()?;
    let relay = Relay::builder(&store).commands(config.endpoints.values().cloned()).start()?;
    let link = Link::start(&store)?;
    let mut servers = Vec::new();
    if let Some(hooks) = hooks {
        let public_url = config.server.as_ref().and_then(|server| server.public_url.as_deref());
        info!(public_url, "receiving webhooks at {hooks}/hooks/<source>");
        servers.push(hooks.builder(&store)?.start_hub(inbox.receiver(), link.hub())?);
    }
    if let Some((port, dashboard)) = admin {
        let invite = config.invite(None, &store)?.into_iter();
        let dashboard = invite.fold(dashboard, |it, invite| it.invites(invite, config.endpoints.values().cloned()));
        let dashboard = dashboard.build(&store)?;
        info!("the dashboard is at {port}{}/", dashboard.prefix());
        servers.push(port.builder(&store)?.start(move |request| dashboard.respond(&request))?);
    }
    info!(database = %store.path().display(), endpoints = store.endpoints()?.len(), sources = config.sources.len(), "ready");

    let check = || relay.check().and(inbox.check()).and(chores.check()).and(link.check());
    stop.wait_unless(|| check().is_err());
    info!("stopping");
    let outcome = check();
    // First, since the server would wait for the polls that it holds.
    warn_if_cut_off(link.shutdown(LINK_GRACE));
    servers.into_iter().for_each(|server| warn_if_cut_off(server.shutdown(GRACE)));
    warn_if_cut_off(inbox.shutdown(GRACE));
    warn_if_cut_off(chores.shutdown(GRACE));
    outcome?;
    warn_if_cut_off(relay.shutdown(GRACE));
    traces.into_iter().for_each(|traces| warn_if_cut_off(traces.shutdown(TRACES_GRACE)));
    Ok(())
}

/// Work that is cut off at shutdown is done again, so it is no reason to fail.
fn warn_if_cut_off(stopped: sealpost::Result<()>) {
    if let Err(error) = stopped {
        warn_of(&error);
    }
}

fn warn_of(error: &sealpost::Error) {
    warn!("{}", error.to_string().replace("\n  ", "; "));
}
