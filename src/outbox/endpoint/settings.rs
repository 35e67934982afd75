//! An endpoint's settings, as the config spells them and the file stores them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::kind::{Command, Kind};
use super::mail::Mail;
use super::rate::Rate;
use super::templates::TemplateSetting;
use crate::duration::Period;
use crate::outbox::credentials::{Auth, Tls};
use crate::outbox::endpoint::address::Guard;
use crate::secret::{StoredSecret, one_or_many};
use crate::tables::deliveries::BodyFormat;
use crate::{Error, text};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    // Which events, and how the relay treats them.
    pub(crate) types: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) when: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) template: Option<TemplateSetting>,
    pub(crate) retry: Vec<Period>,
    /// The defaults of these two depend on the kind, so read them through their methods.
    pub(crate) timeout: Option<Period>,
    pub(crate) concurrency: Option<usize>,
    pub(crate) rate_limit: Option<Rate>,
    /// The statuses other than 2xx that mean success.
    pub(crate) success_codes: Vec<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) success_when: Option<String>,
    pub(crate) quarantine_codes: Vec<u16>,
    pub(crate) on_quarantine: OnQuarantine,
    pub(crate) body: BodyFormat,
    pub(crate) reply: bool,
    pub(crate) idempotency_window: Option<Period>,
    pub(crate) shadow: bool,
    pub(crate) personal_data: bool,
    /// What a backlog means to the business; `{count}` stands for its size.
    pub(crate) impact: Option<String>,

    // The request. A custom endpoint has no URL.
    pub(crate) url: Option<StoredSecret>,
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) secret: Vec<StoredSecret>,
    pub(crate) unsigned: bool,
    pub(crate) method: Option<String>,
    pub(crate) headers: BTreeMap<String, StoredSecret>,
    pub(crate) quote_idempotency_key: bool,
    pub(crate) own_idempotency_key: bool,
    pub(crate) subject: Option<String>,

    // The other kinds of endpoint.
    pub(crate) mail: Option<Mail>,
    pub(crate) command: Option<Command>,
    pub(crate) local: bool,
    /// Its address and key are in the table of peers.
    pub(crate) peer: bool,

    // The connection.
    pub(crate) auth: Option<Auth>,
    pub(crate) tls: Tls,
    pub(crate) proxy: Option<StoredSecret>,
    pub(crate) public_only: bool,
    pub(crate) allow_link_local: bool,

    #[serde(skip)]
    pub(crate) unreadable: Option<Unreadable>,
}

/// Stored settings that this build could not read in full, as when a newer one wrote them.
#[derive(Clone, Debug)]
pub(crate) struct Unreadable {
    pub(crate) problem: String,
    /// A delivery made without them could be unwanted, or in the wrong format.
    pub(crate) affects_routing: bool,
}

impl Unreadable {
    pub(super) fn error(&self) -> Error {
        Error::invalid(&self.problem, "upgrade this program, or add the endpoint again; its backlog is kept")
    }
}

impl Default for Settings {
    fn default() -> Self {
        const HOUR: u64 = 3600;
        let retry = [5, 300, 1800, 2 * HOUR, 5 * HOUR, 10 * HOUR, 14 * HOUR, 20 * HOUR, 24 * HOUR];
        Self {
            types: vec!["*".to_owned()],
            when: None,
            template: None,
            retry: retry.map(Period::seconds).into(),
            timeout: None,
            concurrency: None,
            rate_limit: None,
            success_codes: Vec::new(),
            success_when: None,
            quarantine_codes: vec![413, 422],
            on_quarantine: OnQuarantine::Hold,
            body: BodyFormat::Envelope,
            reply: false,
            idempotency_window: None,
            shadow: false,
            personal_data: true,
            impact: None,
            url: None,
            secret: Vec::new(),
            unsigned: false,
            method: None,
            headers: BTreeMap::new(),
            quote_idempotency_key: false,
            own_idempotency_key: false,
            subject: None,
            mail: None,
            command: None,
            local: false,
            peer: false,
            auth: None,
            tls: Tls::default(),
            proxy: None,
            public_only: false,
            allow_link_local: false,
            unreadable: None,
        }
    }
}

impl Settings {
    /// Reads all that this build understands, so that one endpoint cannot stop the routing for all.
    pub(super) fn from_stored(stored: &str) -> Self {
        // Serde's messages could quote a secret, so only the names of settings are reported.
        serde_json::from_str(stored).unwrap_or_else(|_| {
            let fields: Map<String, Value> = serde_json::from_str(stored).unwrap_or_default();
            let (known, unknown): (Map<_, _>, Map<_, _>) =
                fields.into_iter().partition(|(name, value)| Self::deserialize(json!({ name: value })).is_ok());
            let names: Vec<_> = unknown.keys().map(String::as_str).collect();
            let problem = match text::excerpt(names.join(", ").as_bytes()) {
                _ if names.is_empty() => "its stored settings are damaged".to_owned(),
                names => format!("it has stored settings that this build cannot read: {names}"),
            };
            let affects_routing = names.is_empty()
                || names.iter().any(|name| ["types", "when", "template", "body", "shadow", "mail"].contains(name));
            let settings = Self::deserialize(Value::Object(known)).unwrap_or_default();
            Self { unreadable: Some(Unreadable { problem, affects_routing }), ..settings }
        })
    }

    /// A command may be a deploy or a print job, which is slow and seldom safe to run twice at once.
    pub(crate) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Period::seconds(if self.command.is_some() { 600 } else { 15 })).0
    }

    pub(crate) fn concurrency(&self) -> usize {
        self.concurrency.unwrap_or(if self.command.is_some() { 1 } else { 8 })
    }

    /// Whether the receiver can be taken to know a repeat. Standard Webhooks asks that of it, as `Transport` does.
    pub(crate) fn drops_repeats(&self) -> bool {
        match self.idempotency_window {
            Some(Period(window)) => !window.is_zero(),
            None => !self.secret.is_empty() || matches!(self.kind(), Kind::Custom | Kind::Local),
        }
    }

    /// Whether only a person may send again what the receiver may have acted on.
    pub(crate) fn never_repeats(&self) -> bool {
        self.idempotency_window.is_some_and(|Period(window)| window.is_zero())
    }

    /// Whether a request is stamped in the file before it leaves, which costs a commit.
    pub(crate) fn stamps_requests(&self) -> bool {
        self.idempotency_window.is_some() || self.stamp_marks_flight()
    }

    /// Whether the stamp starts no window, and only stands for a request whose outcome is not written yet. Mail and
    /// commands may take longer than any shutdown waits, and would otherwise be cut off with no trace.
    pub(crate) fn stamp_marks_flight(&self) -> bool {
        self.idempotency_window.is_none() && (self.mail.is_some() || self.command.is_some())
    }

    /// Whether later events of an aggregate wait for a quarantined one.
    pub(crate) fn holds_lanes(&self) -> bool {
        self.on_quarantine == OnQuarantine::Hold
    }

    /// Every value that may be a reference.
    pub(crate) fn secrets_mut(&mut self) -> impl Iterator<Item = &mut StoredSecret> {
        (self.url.iter_mut())
            .chain(&mut self.secret)
            .chain(self.headers.values_mut())
            .chain(&mut self.proxy)
            .chain(self.auth.iter_mut().flat_map(Auth::secrets_mut))
    }

    pub(crate) fn guard(&self) -> Guard {
        Guard { public_only: self.public_only, allow_link_local: self.allow_link_local }
    }

    /// Whether an answer's body can make a failure of a 2xx. With Standard Webhooks the status decides, and a reply is
    /// for its handler to judge.
    pub(crate) fn reads_answers(&self) -> bool {
        self.success_when.is_some() || self.url.is_some() && self.unsigned && !self.reply
    }

    pub(crate) fn is_success(&self, status: u16) -> bool {
        (200..300).contains(&status) || self.success_codes.contains(&status)
    }
}

/// What happens to later events of an aggregate while one is quarantined.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnQuarantine {
    /// They wait. The default.
    Hold,
    /// They pass it.
    Skip,
}
