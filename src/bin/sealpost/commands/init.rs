use std::path::{self, PathBuf};

use sealpost::{Store, Verifier};
use serde_json::json;

use crate::config::Config;
use crate::context::Context;
use crate::failure::Result;

/// Write a config if there is none, create or migrate the tables, and apply the endpoints
///
/// It is safe to run again, and on an application's own database: sealpost's tables all start with sealpost_.
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, context: &Context) -> Result {
    let wrote_config = write_config(context)?;
    let config = context.config()?;
    let store = apply(&config)?;
    let (path, database) = (context.config_path().to_string_lossy(), store.path().to_string_lossy());
    context.report(&json!({ "config": path, "wrote_config": wrote_config, "database": database }), |_| {
        say!("{} {path}", if wrote_config { "wrote" } else { "read" });
        say!("{database} is ready");
        say!();
        say!("A program that shares this file must start each transaction that writes with BEGIN IMMEDIATE.");
        say!("In Django that is \"OPTIONS\": {{\"transaction_mode\": \"IMMEDIATE\"}}.");
        say!("next: name your endpoints and sources in {path}, then run `sealpost serve`");
    });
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

/// Opens or creates the database, and stores the config's settings in it.
pub fn apply(config: &Config) -> Result<Store> {
    for source in config.sources.values() {
        Verifier::new(source)?;
    }
    let store = Store::open(&config.database)?;
    if let Some(bytes) = config.outbox.payload_limit {
        store.set_payload_limit(bytes)?;
    }
    if let Some(fields) = &config.outbox.denied_fields {
        store.set_denied_fields(fields)?;
    }
    Ok(store)
}
