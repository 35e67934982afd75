//! Which of an endpoint's settings were given. One that was left out must not widen what the endpoint gets.

use std::collections::BTreeSet;
use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::written::{fields, is_set};
use super::{Endpoint, Written};
use crate::{Error, Result};

/// The settings that limit what an endpoint gets, each with the line that lifts the limit.
const LIMITS: [(&str, &str); 5] = [
    ("accept", r#"accept = ["*"]"#),
    ("types", r#"types = ["*"]"#),
    ("when", r#"when = "true""#),
    ("template", r#"template = """#),
    ("personal_data", "personal_data = true"),
];

#[derive(Clone, Default)]
pub(super) struct Given {
    /// Of an endpoint from Rust, only `types` and `personal_data` are noted.
    keys: BTreeSet<String>,
    /// Whether it was read from a config or a command line.
    is_written: bool,
    /// A group's section is that of a peer, with `send` for `types`.
    is_group: bool,
}

impl Given {
    pub(super) fn note(&mut self, key: &str) {
        self.keys.insert(key.to_owned());
    }

    /// Reads settings, and notes their keys.
    pub(super) fn read<'de, D: Deserializer<'de>>(
        deserializer: D,
        is_group: bool,
    ) -> Result<(Written, Self), D::Error> {
        let mut given = Self { keys: BTreeSet::new(), is_written: true, is_group };
        let mut settings = deserializer.deserialize_map(&mut given)?;
        settings.peer |= is_group;
        settings.when.take_if(|when| when.trim() == "true");
        settings.template.take_if(|template| template.is_empty());
        if settings.peer && !given.keys.contains("types") {
            settings.types.clear();
        } else {
            given.note("send_accepted");
        }
        Ok((settings, given))
    }
}

/// An endpoint's settings as the file is to hold them.
pub(crate) struct Merged {
    pub(crate) json: String,
    /// For each limit that was left out and stays: its key, and the line that lifts it.
    pub(crate) kept: Vec<(&'static str, &'static str)>,
}

impl Endpoint {
    /// What [`Store::check_target`](crate::Store::check_target) checks, for an endpoint that is not stored yet.
    ///
    /// # Errors
    /// [`Error::Invalid`] if it was not given [`types`](Self::types).
    pub fn check_target(&self) -> Result<()> {
        require_types(&self.name, self.says_types())
    }

    /// Reads a config's `[groups.NAME]` table, for [`Store::add_group`](crate::Store::add_group).
    ///
    /// # Errors
    /// The deserializer's own, as for an unknown key.
    pub fn deserialize_group<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Given::read(deserializer, true).map(|(written, given)| Self { given, ..Self::with("", written) })
    }

    pub(crate) fn into_group(mut self) -> Self {
        self.given.is_group = true;
        self
    }

    pub(crate) fn noun(&self) -> &'static str {
        if self.given.is_group { "group" } else { "endpoint" }
    }

    pub(crate) fn was_given_types(&self) -> bool {
        self.given.keys.contains("types")
    }

    fn says_types(&self) -> bool {
        self.was_given_types() || self.is_peer()
    }

    /// Its settings, over those that the file has. A peer's section changes only the keys that it names, and any other
    /// section keeps the [`LIMITS`]. Code says an endpoint whole, and keeps only `personal_data` and `accept`.
    pub(crate) fn merge(&self, stored: Option<&str>) -> Result<Merged> {
        let mut new = fields(&self.to_stored()?);
        // The file then shows that nobody has said which types it takes.
        if !self.says_types() {
            new.remove("types");
        }
        let is_lone_peer = self.is_peer() && !self.given.is_group;
        let keeps_all = is_lone_peer && stored.is_some_and(|it| Written::from_stored(it).unreadable.is_none());
        let may_keep = |key: &str| match key {
            "personal_data" | "accept" => true,
            "template" if self.written.mail.is_some() => false,
            _ => self.given.is_written && (keeps_all || LIMITS.iter().any(|(limit, _)| *limit == key)),
        };
        let mut old = fields(stored.unwrap_or_default());
        // A method may have set a key since the section was read.
        old.retain(|key, _| may_keep(key) && !self.given.keys.contains(key) && (key == "types" || !is_set(&new, key)));
        let is_kept = |(key, _): &(&str, &str)| {
            !is_lone_peer && is_set(&old, key) && !(self.is_peer() && old[*key].get() == "[]")
        };
        let kept = LIMITS.into_iter().filter(is_kept).collect();
        new.extend(old);
        let json =
            serde_json::to_string(&new).map_err(|error| Error::invalid(error.to_string(), "check its settings"))?;
        Ok(Merged { json, kept })
    }
}

/// An endpoint with no `types` takes every event, which is seldom meant for one that events are aimed at.
pub(super) fn require_types(name: &str, says_types: bool) -> Result<()> {
    if says_types {
        return Ok(());
    }
    Err(Error::invalid(
        format!("endpoint {name:?} does not say its types, so it would get every event of this file too"),
        "give it `types = []` to take only what is aimed at it: --types '' by command, or no patterns in Rust",
    ))
}

// Serde does not tell which keys it met. Reading them in passing keeps the line numbers in its errors.

impl<'de> Visitor<'de> for &mut Given {
    type Value = Written;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of settings")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Written, A::Error> {
        Written::deserialize(MapAccessDeserializer::new(Noting(map, self)))
    }
}

struct Noting<'a, T>(T, &'a mut Given);

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Noting<'_, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        self.0.next_key_seed(Noting(seed, self.1))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.0.next_value_seed(seed)
    }
}

impl<'de, K: DeserializeSeed<'de>> DeserializeSeed<'de> for Noting<'_, K> {
    type Value = K::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<K::Value, D::Error> {
        let key = String::deserialize(deserializer)?;
        let key = if self.1.is_group && key == "send" { "types".to_owned() } else { key };
        self.1.note(&key);
        self.0.deserialize(key.into_deserializer())
    }
}
