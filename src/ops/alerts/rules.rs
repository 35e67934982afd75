//! When alerts fire and where they go, as the config spells it and the file stores it.

use std::collections::BTreeMap;
use std::time::Duration;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use crate::duration::Period;
use crate::outbox::endpoint::stored;
use crate::tables::{alerts, sources};
use crate::{Error, Result, Store, limits, text};

/// When alerts fire, and which endpoints get them. It deserializes from the config's `[alerts]` section.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct AlertRules {
    pub(crate) oldest_age: Period,
    pub(crate) backlog: u64,
    pub(crate) wal_bytes: u64,
    pub(crate) free_bytes: u64,
    pub(crate) peer_silence: Period,
    /// By source.
    pub(crate) silence: BTreeMap<String, Period>,
    #[serde(rename = "endpoint", alias = "endpoints", with = "names")]
    pub(crate) endpoints: Vec<String>,
}

/// No name, one, or a list.
mod names {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Deserialize)]
    #[serde(untagged, expecting = "endpoint is a name in quotes, or a list of them")]
    enum Names {
        One(Option<String>),
        Many(Vec<String>),
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
        Ok(match Names::deserialize(deserializer)? {
            Names::One(name) => Vec::from_iter(name),
            Names::Many(names) => names,
        })
    }

    pub(super) fn serialize<S: Serializer>(names: &[String], serializer: S) -> Result<S::Ok, S::Error> {
        if names.len() > 1 { names.serialize(serializer) } else { names.first().serialize(serializer) }
    }
}

impl Default for AlertRules {
    fn default() -> Self {
        Self {
            oldest_age: Period::seconds(15 * 60),
            backlog: 1000,
            wal_bytes: 64 << 20,
            free_bytes: limits::FREE_DISK_BYTES,
            peer_silence: Period::seconds(3600),
            silence: BTreeMap::new(),
            endpoints: Vec::new(),
        }
    }
}

impl AlertRules {
    /// Fires when an event or a message has waited this long. The default is 15 minutes.
    pub fn oldest_age(self, age: Duration) -> Self {
        Self { oldest_age: Period(age), ..self }
    }

    /// Fires when this many wait at one endpoint or source. The default is 1,000.
    pub fn backlog(self, backlog: u64) -> Self {
        Self { backlog, ..self }
    }

    /// Fires when the WAL is larger than this and cannot be cut back. The default is 64 MiB.
    pub fn wal_bytes(self, wal_bytes: u64) -> Self {
        Self { wal_bytes, ..self }
    }

    /// Fires when the file's disk has less room than this. The default is 100 MiB, and 0 turns it off.
    pub fn free_bytes(self, free_bytes: u64) -> Self {
        Self { free_bytes, ..self }
    }

    /// Fires when this source has sent nothing for so long. By default no source is watched.
    pub fn silence(mut self, source: impl Into<String>, longest: Duration) -> Self {
        self.silence.insert(source.into(), Period(longest));
        self
    }

    /// Fires when a box has not called this hub for so long. The default is an hour, and zero turns it off.
    pub fn peer_silence(self, longest: Duration) -> Self {
        Self { peer_silence: Period(longest), ..self }
    }

    /// Also sends alerts to this endpoint, as events, except those about the endpoint itself.
    pub fn endpoint(self, name: impl Into<String>) -> Self {
        self.endpoints([name])
    }

    /// Sends alerts to each of these, in place of any named before. Each endpoint's own template shapes them.
    pub fn endpoints(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { endpoints: names.into_iter().map(Into::into).collect(), ..self }
    }

    pub(crate) fn load(connection: &Connection) -> Result<Self> {
        let stored = alerts::rules(connection)?;
        stored.map_or(Ok(Self::default()), |stored| serde_json::from_str(&stored)).map_err(|error| {
            Error::invalid(format!("the file's alert rules cannot be read: {error}"), "set them again, as `init` does")
        })
    }

    /// Refuses a value that [`Store::set_alert_rules`] would, without a file. The names are not looked up.
    ///
    /// # Errors
    /// [`Error::Invalid`] if a limit is zero, or `peer_silence` is under 3 minutes.
    pub fn check(&self) -> Result<()> {
        if !self.peer_silence.0.is_zero() && self.peer_silence.0 < limits::PEER_SILENCE {
            return Err(Error::invalid(
                "alerts: peer_silence is so short that it would fire between the calls of an idle box",
                format!("give {} or more, or 0s to turn it off", Period(limits::PEER_SILENCE)),
            ));
        }
        let zeros = [
            ("oldest_age", self.oldest_age.0.is_zero()),
            ("backlog", self.backlog == 0),
            ("wal_bytes", self.wal_bytes == 0),
            ("silence", self.silence.values().any(|longest| longest.0.is_zero())),
        ];
        if let Some((key, _)) = zeros.iter().find(|(_, is_zero)| *is_zero) {
            return Err(Error::invalid(
                format!("alerts: {key} is zero, so its alert would never end"),
                "give a larger value",
            ));
        }
        Ok(())
    }

    fn check_names(&self, connection: &Connection) -> Result<()> {
        for source in self.silence.keys() {
            if sources::provider(connection, source)?.is_none() {
                return Err(Error::invalid(
                    format!("silence names {:?}, which is not a source", text::excerpt(source.as_bytes())),
                    "correct the name, or start the inbox with that source first",
                ));
            }
        }
        self.endpoints.iter().try_for_each(|name| stored::check_target(connection, name)).map_err(Error::in_setting)
    }
}

impl Store {
    /// Keeps these rules in the file, where [`status`](Self::status) and the [`Chores`](crate::Chores) of every program
    /// find them. The endpoints and the sources that they name must be there already.
    ///
    /// # Errors
    /// [`Error::Invalid`] if a limit is zero or a name is unknown. Also if the file cannot be written.
    pub fn set_alert_rules(&self, rules: &AlertRules) -> Result<()> {
        rules.check()?;
        let is_stored = self.read(|connection| {
            rules.check_names(connection).map_err(|error| error.within("alerts"))?;
            Ok(AlertRules::load(connection).is_ok_and(|stored| stored == *rules))
        })?;
        if !is_stored {
            self.write(|tx| alerts::set_rules(tx, &serde_json::json!(rules).to_string()))?;
        }
        Ok(())
    }
}
