//! An endpoint's keys as flat JSON, which is how the file holds them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::Endpoint;
use super::command::Command;
use super::settings::{Unreadable, Written};
use crate::outbox::credentials::Auth;
use crate::secret::StoredSecret;
use crate::{Error, Result, text};

/// Raw values keep a template's order and digits.
pub(super) type Fields = BTreeMap<String, Box<RawValue>>;

pub(super) fn fields(json: &str) -> Fields {
    serde_json::from_str(json).unwrap_or_default()
}

/// The file holds every key, so one that has its default counts as not set.
pub(super) fn is_set(json: &Fields, key: &str) -> bool {
    static DEFAULTS: LazyLock<Fields> = LazyLock::new(|| fields(&Endpoint::custom("").to_stored().unwrap_or_default()));
    let default = DEFAULTS.get(key).map(|value| value.get());
    json.get(key).is_some_and(|value| value.get() != "null" && Some(value.get()) != default)
}

impl Unreadable {
    pub(super) fn error(&self) -> Error {
        Error::invalid(&self.problem, "upgrade this program, or add the endpoint again; its backlog is kept")
    }
}

impl Written {
    pub(super) fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(|error| Error::invalid(error.to_string(), "use a path that is UTF-8"))
    }

    /// The first key that is set, and that `is_wanted`.
    pub(super) fn find_set(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Option<String>> {
        let json = fields(&self.to_json()?);
        Ok(json.keys().find(|key| is_wanted(key) && is_set(&json, key)).cloned())
    }

    /// Reads all that this build understands, so that one endpoint cannot stop the routing for all.
    pub(super) fn from_stored(stored: &str) -> Self {
        // Serde's messages could quote a secret, so only the names of settings are reported.
        let written = serde_json::from_str(stored).unwrap_or_else(|_| {
            let fields: Map<String, Value> = serde_json::from_str(stored).unwrap_or_default();
            let (known, unknown): (Map<_, _>, Map<_, _>) =
                fields.into_iter().partition(|(name, value)| Self::deserialize(json!({ name: value })).is_ok());
            let names: Vec<_> = unknown.keys().map(String::as_str).collect();
            let problem = match text::excerpt(names.join(", ").as_bytes()) {
                _ if names.is_empty() => "its stored settings are damaged".to_owned(),
                names => format!("it has stored settings that this build cannot read: {names}"),
            };
            let affects_routing = names.is_empty()
                || names
                    .iter()
                    .any(|name| ["types", "when", "template", "body", "shadow", "mail", "mirror"].contains(name));
            let written = Self::deserialize(Value::Object(known)).unwrap_or_default();
            Self { unreadable: Some(Unreadable { problem, affects_routing }), ..written }
        });
        // Whatever the file holds there, it is never run.
        Self { command: written.command.map(|_| Command::Withheld), ..written }
    }

    /// Every value that may be a reference.
    pub(super) fn secrets_mut(&mut self) -> impl Iterator<Item = &mut StoredSecret> {
        (self.url.iter_mut())
            .chain(&mut self.secret)
            .chain(self.headers.values_mut())
            .chain(&mut self.proxy)
            .chain(self.auth.iter_mut().flat_map(Auth::secrets_mut))
    }
}
