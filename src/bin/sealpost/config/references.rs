//! The places where one section of the config names another.
//!
//! The library checks each of them as it is stored, by which time the endpoints have been changed.

use std::collections::BTreeMap;

use sealpost::{Error, Store};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Config;
use crate::failure::{Failure, Result};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct References {
    alerts: Alerts,
    endpoints: BTreeMap<String, Endpoint>,
    sources: BTreeMap<String, Source>,
    hub: Option<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Alerts {
    /// One name or a list.
    #[serde(alias = "endpoints")]
    endpoint: Option<toml::Value>,
    silence: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Endpoint {
    reply: bool,
    local: bool,
}

#[derive(Deserialize)]
struct Source {
    forward: Option<String>,
}

impl References {
    /// Refuses a name that is neither in the config nor in the file, if there is a file yet.
    pub fn check(&self, config: &Config, store: Option<&Store>) -> Result {
        if let Some(name) = self.sources.keys().find(|name| self.endpoints.get(*name).is_some_and(|it| it.local)) {
            return Err(Failure::usage(
                format!("{name:?} is both a source and a local endpoint, which is a source already"),
                "give one of them another name",
            ));
        }
        if let Some(hub) = &config.hub {
            config.check_peer_name(&hub.name)?;
        }
        let is_hub = |name: &str| config.hub.as_ref().is_some_and(|hub| hub.name == name);
        for (setting, name) in self.targets() {
            config.check_target(name)?;
            match store.map(|store| store.check_target(name)) {
                _ if self.endpoints.contains_key(name) || is_hub(name) => {}
                None | Some(Err(Error::NotFound { .. })) => {
                    return Err(Failure::usage(
                        format!("{setting} names {name:?}, which is not an endpoint"),
                        "correct the name, or add an [endpoints.NAME] section for it",
                    ));
                }
                Some(checked) => checked?,
            }
        }
        for peer in store.map(Store::peers).transpose()?.unwrap_or_default() {
            peer.forward.iter().try_for_each(|name| config.check_target(name))?;
        }
        for name in self.alerts.silence.keys().filter(|name| !self.declares_source(name) && !is_hub(name)) {
            let status = store.map(Store::status).transpose()?;
            if !status.is_some_and(|status| status.sources.iter().any(|source| source.name == *name)) {
                return Err(Failure::usage(
                    format!("alerts: silence names {name:?}, which is not a source"),
                    "correct the name, or add a [sources.NAME] section for it",
                ));
            }
        }
        Ok(())
    }

    /// The endpoints that events are aimed at, each after the setting that names it.
    pub fn targets(&self) -> impl Iterator<Item = (String, &str)> {
        let alerts =
            self.alerts.endpoint.iter().flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        let alerts = alerts.filter_map(toml::Value::as_str).map(|name| ("alerts: endpoint".to_owned(), name));
        let forwards = (self.sources.iter())
            .filter_map(|(name, source)| Some((format!("source {name:?}: forward"), source.forward.as_deref()?)));
        let of_hub = self.hub.iter().filter_map(|hub| Some(("hub: forward".to_owned(), hub.forward.as_deref()?)));
        alerts.chain(forwards).chain(of_hub)
    }

    fn declares_source(&self, name: &str) -> bool {
        self.sources.contains_key(name)
            || self.endpoints.get(name).is_some_and(|endpoint| endpoint.reply || endpoint.local)
    }
}
