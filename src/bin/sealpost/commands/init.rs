use std::path::{self, PathBuf};
use std::time::Duration;

use sealpost::ops::{AlertRules, Check, CheckReport};
use sealpost::{Endpoint, Inbox, InboxBuilder, Store, Verifier};
use serde_json::json;
use tracing::warn;

use crate::config::Config;
use crate::context::{self, Context};
use crate::failure::Result;

/// Write a config if there is none, create or migrate the tables, and store its settings in them
///
/// It is safe to run again, and on an application's own database: sealpost's tables all start with sealpost_.
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, context: &Context) -> Result {
    let wrote_config = write_config(context)?;
    let config = context.config()?;
    let mut changes = Vec::new();
    let (store, inbox) = apply(&config, |change| changes.push(change))?;
    inbox.shutdown(Duration::from_secs(60))?;
    let (path, database) = (context.config_path().to_string_lossy(), store.path().to_string_lossy());
    if context.db.is_some()
        && let Ok(named) = Config::read(context.config_path()).map(|config| config.database)
        && named.canonicalize().ok() != store.path().canonicalize().ok()
    {
        warn!(
            "{path} names {}, and commands without --db use that; to use {database}, change `database` there",
            named.display()
        );
    }
    context.report(
        &json!({ "config": path, "wrote_config": wrote_config, "database": database, "changes": changes }),
        |_| {
            say!("{} {path}", if wrote_config { "wrote" } else { "read" });
            changes.iter().for_each(|change| say!("{change}"));
            say!("{database} is ready");
            say!();
            say!("A program that shares this file must start each transaction that writes with BEGIN IMMEDIATE.");
            say!("In Django that is \"OPTIONS\": {{\"transaction_mode\": \"IMMEDIATE\"}}.");
            if config.endpoints.is_empty()
                && config.sources.is_empty()
                && config.groups.is_empty()
                && config.hub.is_none()
            {
                say!("next: name your endpoints and sources in {path}, then run `sealpost serve`");
            } else {
                say!("next: run `sealpost serve`");
            }
        },
    );
    Ok(())
}

/// False if there is a config already.
pub fn write_config(context: &Context) -> Result<bool> {
    let path = context.config_path();
    let database = match &context.db {
        // `--db` counts from here, and the config's paths from its own folder.
        Some(database) if path.parent().is_some_and(|folder| folder != "") => {
            path::absolute(database).unwrap_or_else(|_| database.clone())
        }
        Some(database) => database.clone(),
        None => PathBuf::from("sealpost.db"),
    };
    Config::create(path, &database)
}

/// Opens or creates the database, and stores the config's settings in it. Each change is audited, and `told`.
pub fn apply(config: &Config, mut told: impl FnMut(String)) -> Result<(Store, Inbox)> {
    // Before the first change, so that a bad config is not half applied.
    config.endpoints.values().try_for_each(|endpoint| endpoint.check())?;
    config.groups.values().try_for_each(|group| group.0.check_group())?;
    config.sources.values().try_for_each(|source| Verifier::new(source).map(drop))?;
    config.checks.values().try_for_each(Check::check)?;
    config.schedules.values().try_for_each(|schedule| schedule.check())?;
    config.contracts.values().try_for_each(|contract| contract.check())?;
    config.alerts.iter().try_for_each(AlertRules::check)?;
    let existing = config.database.exists().then(|| Store::open(&config.database)).transpose()?;
    config.references.check(config, existing.as_ref())?;

    let store = existing.map_or_else(|| Store::open(&config.database), Ok)?;
    let source = config.path.as_ref().map(|path| format!("as {} says", path.display())).unwrap_or_default();
    let told =
        |action: &str, subject: &str| told(format!("{} {subject}", if action == "add" { "added" } else { "changed" }));
    let inbox = store.audit_settings(&context::person().because(source), || store_settings(config, &store), told)?;
    warn_of_mismatches(config, &store, &inbox)?;
    Ok((store, inbox))
}

fn store_settings(config: &Config, store: &Store) -> Result<Inbox> {
    // First, so that what was sold before this start is for the hub too.
    if let Some(hub) = &config.hub {
        let settings = hub.send.iter().fold(config.peer(&hub.name, store), Endpoint::types);
        store.join_hub_later(hub.join.clone(), hub.managed.into_iter().fold(settings, Endpoint::managed))?;
    }
    if let Some(bytes) = config.outbox.payload_limit {
        store.set_payload_limit(bytes)?;
    }
    if let Some(fields) = &config.outbox.denied_fields {
        store.set_denied_fields(fields)?;
    }
    if let Some(retention) = &config.retention {
        store.set_retention(retention)?;
    }
    // Before the endpoints, so that a running relay never finds one that lacks the contracts it needs.
    config.contracts.values().try_for_each(|contract| store.add_contract(contract))?;
    config.groups.values().try_for_each(|group| store.add_group(group.0.clone()))?;
    if let Some(path) = &config.path {
        for name in store.add_configured_endpoints(path, config.endpoints.values().cloned())? {
            warn!(
                "endpoint {name} has left the config, so it is paused and collects events; \
                 put it back, or run `sealpost endpoint rename {name} NEW-NAME` or `sealpost endpoint remove {name}`"
            );
        }
    }
    if let Some(hub) = config.hub.as_ref().filter(|hub| hub.forward.is_some() && store.endpoint(&hub.name).is_ok()) {
        store.forward_peer(&hub.name, hub.forward.as_deref(), &context::person())?;
    }
    let inbox = config.sources.values().cloned().fold(Inbox::builder(store), InboxBuilder::source).start()?;
    if let Some(rules) = &config.alerts {
        store.set_alert_rules(rules)?;
    }
    Ok(inbox)
}

fn warn_of_mismatches(config: &Config, store: &Store, inbox: &Inbox) -> Result {
    for CheckReport { name, failing_since, .. } in store.check_reports()? {
        if failing_since.is_some() && !config.checks.contains_key(&name) {
            warn!(
                "check {name} has an open alert and is not in the config; \
                 if no other program runs it, run `sealpost reconcile --forget {name}`"
            );
        }
    }
    for (setting, name) in config.references.targets().filter(|(_, name)| store.endpoint(name).is_err()) {
        warn!("{setting} names {name}, which is not there, so what is sent to it is quarantined");
    }
    for group in store.groups()? {
        if !config.groups.contains_key(group.name()) {
            warn!("group {} is not in the config, and stays as the file has it", group.name());
        }
        for table in group.mirrored_tables().iter().filter(|table| store.capture(table).is_err()) {
            warn!("group {} mirrors {table}, which is not captured yet; run `sealpost capture add`", group.name());
        }
    }
    // Only a warning, since the application may make its tables later. Without it, a typo would show only at night.
    for error in config.schedules.values().filter_map(|schedule| store.check_schedule_query(schedule).err()) {
        warn!("{}", error.to_string().replace("\n  ", "; "));
    }
    // A source that reads a stream has no URL.
    let has_url =
        |name: &&String| format!("/hooks/{name}").parse().is_ok_and(|uri| inbox.receiver().body_limit(&uri).is_some());
    if let (None, Some(name)) = (&config.server, config.sources.keys().find(has_url)) {
        warn!("the config has no [server], so no webhook can reach source {name}");
    }
    Ok(())
}
