//! `sealpost.toml`. A section is a field of [`Config`], and has a commented example in `template.toml`.

mod admin;
pub mod port;
mod references;
pub mod syntax;

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use sealpost::ops::{AlertRules, Check, Retention};
use sealpost::{Contract, Endpoint, Invite, Schedule, Secret, Source, Store, Tls};
use serde::Deserialize;

use crate::failure::{Failure, Result};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub database: PathBuf,
    #[serde(default)]
    pub outbox: Outbox,
    /// Kept in the file. Without the section they stay as the file has them.
    pub alerts: Option<AlertRules>,
    /// Kept in the file. Left out, it stays as the file has it.
    pub retention: Option<Retention>,
    pub server: Option<Server>,
    pub admin: Option<admin::Admin>,
    #[serde(default)]
    pub endpoints: BTreeMap<String, Endpoint>,
    /// Kept in the file. One that is left out stays as the file has it.
    #[serde(default)]
    pub groups: BTreeMap<String, Group>,
    pub hub: Option<Hub>,
    #[serde(default)]
    pub sources: BTreeMap<String, Source>,
    #[serde(default)]
    pub checks: BTreeMap<String, Check>,
    #[serde(default)]
    pub schedules: BTreeMap<String, Schedule>,
    /// Kept in the file. One that is left out stays as the file has it.
    #[serde(default)]
    pub contracts: BTreeMap<String, Contract>,
    #[serde(skip)]
    pub references: references::References,
    /// Where it was read from. With `--db` and no file there is none, and then no endpoint has left it.
    #[serde(skip)]
    pub path: Option<PathBuf>,
}

/// Rules that are kept in the file. One that is left out stays as the file has it.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outbox {
    pub payload_limit: Option<usize>,
    pub denied_fields: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Server {
    pub listen: String,
    /// The URL that others reach this port by.
    pub public_url: Option<String>,
    pub tls: Option<Tls>,
}

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Group(#[serde(deserialize_with = "Endpoint::deserialize_group")] pub Endpoint);

/// The hub that this box joins by itself.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hub {
    // Named, so that a missing one is reported as missing.
    #[serde(deserialize_with = "Secret::deserialize")]
    pub join: Secret,
    #[serde(default = "Hub::default_name")]
    pub name: String,
    pub send: Option<Vec<String>>,
    pub managed: Option<bool>,
    pub forward: Option<String>,
}

impl Hub {
    fn default_name() -> String {
        "hub".to_owned()
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let mut config: Self = syntax::read(path)?;
        if config.database.as_os_str().is_empty() || config.database == Path::new(":memory:") {
            return Err(Failure::usage(
                format!("{}: database does not name a file", path.display()),
                "give a path, such as database = \"shop.db\"",
            ));
        }
        config.references = syntax::read(path)?;
        config.path = Some(path.to_owned());
        let folder = path.parent().unwrap_or(path);
        config.database = folder.join(&config.database);
        config.retention = config.retention.map(|retention| retention.relative_to(folder));
        config.retention.iter().try_for_each(Retention::check)?;
        if let Some(server) = &mut config.server {
            port::complete("server", &mut server.tls, server.public_url.as_deref(), folder)?;
        }
        if let Some(admin) = &mut config.admin {
            admin.resolve_paths(folder);
            let shared = config.server.as_ref().and_then(|server| server.public_url.as_deref());
            let public_url = admin.public_url.as_deref().or(shared.filter(|url| url.starts_with("https:")));
            port::complete("admin", &mut admin.tls, public_url, folder)?;
        }
        for (name, endpoint) in &mut config.endpoints {
            *endpoint = endpoint.clone().named(name).relative_to(folder);
        }
        for (name, Group(group)) in &mut config.groups {
            *group = group.clone().named(name).relative_to(folder);
        }
        if let Some(hub) = &mut config.hub {
            hub.join = hub.join.clone().relative_to(folder);
        }
        for (name, source) in &mut config.sources {
            *source = source.clone().named(name).relative_to(folder);
        }
        for (event_type, contract) in &mut config.contracts {
            *contract = contract.clone().named(event_type).relative_to(folder);
        }
        for (name, check) in &mut config.checks {
            *check = check.clone().named(name).relative_to(folder);
        }
        for (name, schedule) in &mut config.schedules {
            *schedule = schedule.clone().named(name);
        }
        Ok(config)
    }

    /// A peer's section, which must bind it from its first event. Or else its settings in the file.
    pub fn peer(&self, name: &str, store: &Store) -> Endpoint {
        let known = self.endpoints.get(name).cloned().or_else(|| store.endpoint(name).ok());
        known.filter(Endpoint::is_peer).unwrap_or_else(|| Endpoint::peer(name))
    }

    /// The file may not have the config's endpoints and sources yet, and the next `serve` would fail on the clash.
    pub fn check_peer_name(&self, name: &str) -> Result {
        if self.sources.contains_key(name) || self.endpoints.get(name).is_some_and(|endpoint| !endpoint.is_peer()) {
            return Err(Failure::usage(
                format!("an endpoint or a source in the config has the name {name:?}"),
                "choose another, since a peer is both an endpoint and a source",
            ));
        }
        Ok(())
    }

    /// The terms of a code for this hub, at `url` or else where the config says. `None` if neither tells.
    pub fn invite(&self, url: Option<String>, store: &Store) -> Result<Option<Invite>> {
        let tls = self.server.as_ref().and_then(|server| server.tls.as_ref());
        let configured = self.server.as_ref().and_then(|server| {
            let own = server.listen.parse().ok().filter(|at: &SocketAddr| !at.ip().is_unspecified() && at.port() > 0);
            server.public_url.clone().or(own.map(|address| format!("{}://{address}", port::scheme(tls))))
        });
        let Some(url) = url.or(configured) else { return Ok(None) };
        let pin = tls.map(|tls| tls.pin(store)).transpose()?.flatten();
        Ok(Some(pin.into_iter().fold(Invite::to(url), Invite::pin)))
    }

    /// Checks the section of an endpoint that events are aimed at, if it has one.
    pub fn check_target(&self, name: &str) -> Result {
        Ok(self.endpoints.get(name).map_or(Ok(()), Endpoint::check_target)?)
    }

    /// Writes a commented config that only its owner can read. False if there is one already.
    pub fn create(path: &Path, database: &Path) -> Result<bool> {
        let database = toml::Value::from(database.to_string_lossy().as_ref());
        let text = include_str!("template.toml").replacen("\"sealpost.db\"", &database.to_string(), 1);
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        // The next `init` would take half a config for the user's own.
        let fill = |mut file: File| file.write_all(text.as_bytes()).inspect_err(|_| drop(fs::remove_file(path)));
        match options.write(true).create_new(true).open(path).and_then(fill) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(Failure::new(
                format!("cannot write {}: {error}", path.display()),
                "check that its folder exists, has room, and that you may write to it",
            )),
        }
    }
}
