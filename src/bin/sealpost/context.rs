//! The options that every command takes, and the config and file that they lead to.

use std::env;
use std::path::{Path, PathBuf};

use sealpost::{Actor, Store};
use serde::Serialize;

use crate::config::Config;
use crate::failure::{Failure, Result};
use crate::output;

#[derive(clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Context {
    /// The config file [default: sealpost.toml]
    #[arg(long, short, global = true, value_name = "PATH", env = "SEALPOST_CONFIG")]
    pub config: Option<PathBuf>,
    /// The database, in place of the config's
    #[arg(long, global = true, value_name = "PATH")]
    pub db: Option<PathBuf>,
    /// Print JSON, one value a line
    #[arg(long, global = true)]
    pub json: bool,
}

impl Context {
    pub fn config_path(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new("sealpost.toml"))
    }

    /// The config, with `--db` in place of its database. With `--db` alone and no file, the defaults.
    pub fn config(&self) -> Result<Config> {
        let path = self.config_path();
        let missing = matches!(path.try_exists(), Ok(false));
        let mut config = match &self.db {
            Some(_) if missing && self.config.is_none() => Config::default(),
            _ if missing => {
                return Err(Failure::usage(
                    format!("there is no config at {}", path.display()),
                    "write one with `sealpost init`, or give --config PATH or --db PATH",
                ));
            }
            _ => Config::read(path)?,
        };
        if let Some(database) = &self.db {
            config.database.clone_from(database);
        }
        Ok(config)
    }

    /// The database's path. With `--db` no config is read, so a broken one does not stand in the way.
    pub fn database(&self) -> Result<PathBuf> {
        self.db.clone().map_or_else(|| Ok(self.config()?.database), Ok)
    }

    /// The database, which must exist: a mistyped path must not look like an empty file.
    /// Only `init`, `serve` and `restore` migrate one.
    pub fn store(&self) -> Result<Store> {
        Ok(Store::builder(self.database()?).existing_only().current_format_only().open()?)
    }

    /// Prints `value` with `--json`, and otherwise lets `for_people` print it.
    pub fn report<T: Serialize>(&self, value: &T, for_people: impl FnOnce(&T)) {
        if self.json { output::json(value) } else { for_people(value) }
    }
}

/// `--reason`, for commands that the audit log records.
#[derive(clap::Args)]
pub struct ReasonFlag {
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl ReasonFlag {
    pub fn is_given(&self) -> bool {
        self.reason.as_ref().is_some_and(|reason| !reason.trim().is_empty())
    }

    pub fn actor(&self) -> Actor {
        person().because(self.reason.clone().unwrap_or_default())
    }
}

/// The person at the shell, also behind `sudo`.
pub fn person() -> Actor {
    let name = ["SEALPOST_ACTOR", "SUDO_USER", "USER", "LOGNAME", "USERNAME"]
        .iter()
        .find_map(|variable| env::var(variable).ok().filter(|name| !name.is_empty()));
    Actor::new(name.unwrap_or_else(|| "command line".into()))
}
