//! An endpoint's settings: those that every kind has, and those of each kind.

use std::collections::BTreeMap;
use std::ops::Not;
use std::sync::LazyLock;
use std::time::Duration;
use std::{fmt, mem};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::address::Guard;
use super::batch::Batch;
use super::command::Command;
use super::mail::Mail;
use super::rate::Rate;
use crate::duration::Period;
use crate::outbox::credentials::{Auth, Tls};
use crate::outbox::template::Rule;
use crate::pattern;
use crate::secret::{StoredSecret, one_or_many};
use crate::tables::deliveries::BodyFormat;

/// Declares each setting once, with its default, as a field of its own struct and as a key of [`Written`]. Serde's
/// `flatten` would do that too, but it loses the line numbers in errors and cannot refuse an unknown key.
///
/// A struct's fields in parentheses are no keys: they are given to its `take`.
macro_rules! settings {
    (
        choice { $($choice:ident: $choice_type:ty,)* }
        $($(#[$about:meta])* struct $name:ident($($part:ident: $part_type:ty),*) {
            $($(#[$attribute:meta])* $key:ident: $type:ty = $default:expr,)*
        })*
    ) => {
        /// The keys of every kind side by side, as a config, the builder or the file gives them. Nothing is checked.
        #[derive(Clone, Debug, Deserialize, Serialize)]
        #[serde(default, deny_unknown_fields)]
        pub(super) struct Written {
            $(pub(super) $choice: $choice_type,)*
            $($($(#[$attribute])* pub(super) $key: $type,)*)*
        }

        impl Default for Written {
            fn default() -> Self {
                Self { $($choice: Default::default(),)* $($($key: $default,)*)* }
            }
        }

        $(
            $(#[$about])*
            #[derive(Clone)]
            pub(crate) struct $name {
                $(pub(crate) $part: $part_type,)*
                $(pub(crate) $key: $type,)*
            }

            impl $name {
                /// Moves its keys out of what was written, and leaves their defaults there.
                pub(super) fn take($($part: $part_type,)* _written: &mut Written) -> Self {
                    $(let $key: $type = $default;)*
                    Self { $($part,)* $($key: mem::replace(&mut _written.$key, $key),)* }
                }
            }
        )*
    };
}

const HOUR: u64 = 3600;
const RETRY_SECONDS: [u64; 9] = [5, 300, 1800, 2 * HOUR, 5 * HOUR, 10 * HOUR, 14 * HOUR, 20 * HOUR, 24 * HOUR];

settings! {
    choice {
        url: Option<StoredSecret>,
        mail: Option<Mail>,
        command: Option<Command>,
        local: bool,
        peer: bool,
    }

    /// Which events an endpoint gets, and how the relay treats them.
    struct Settings(kind: Kind) {
        types: Vec<String> = vec!["*".to_owned()],
        #[serde(skip_serializing_if = "Option::is_none")]
        when: Option<String> = None,
        #[serde(skip_serializing_if = "Option::is_none")]
        template: Option<TemplateSetting> = None,
        body: BodyFormat = BodyFormat::Envelope,
        retry: Vec<Period> = RETRY_SECONDS.map(Period::seconds).into(),
        /// The defaults of these two depend on the kind, so read them through their methods.
        timeout: Option<Period> = None,
        concurrency: Option<usize> = None,
        rate_limit: Option<Rate> = None,
        on_quarantine: OnQuarantine = OnQuarantine::Hold,
        idempotency_window: Option<Period> = None,
        shadow: bool = false,
        personal_data: bool = true,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        latest_only: Vec<String> = Vec::new(),
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        expire_after: BTreeMap<String, Period> = BTreeMap::new(),
        #[serde(skip_serializing_if = "Vec::is_empty")]
        first: Vec<String> = Vec::new(),
        #[serde(skip_serializing_if = "Option::is_none")]
        batch: Option<Batch> = None,
        /// What a backlog means to the business; `{count}` stands for its size.
        impact: Option<String> = None,
        #[serde(skip)]
        unreadable: Option<Unreadable> = None,
    }

    struct HttpSettings(server: Server, message: Message, answers: Answers) {
        method: Option<String> = None,
        proxy: Option<StoredSecret> = None,
    }

    struct NatsSettings(server: Server, message: Message) {
        subject: Option<String> = None,
    }

    struct MailSettings(server: Server, fields: Mail) {}

    /// What only a peer has.
    struct PeerSettings() {
        /// With none, it may send any type.
        #[serde(skip_serializing_if = "Option::is_none")]
        accept: Option<Vec<String>> = None,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        mirror: Vec<String> = Vec::new(),
        /// Until it is said, a group's code sets it.
        #[serde(skip_serializing_if = "Option::is_none")]
        managed: Option<bool> = None,
        /// Its `types` are kept the same as the hub's `accept`.
        #[serde(skip_serializing_if = "Not::not")]
        send_accepted: bool = false,
    }

    /// Where an endpoint with a URL is, and how to connect and sign in.
    struct Server(url: StoredSecret) {
        auth: Option<Auth> = None,
        tls: Tls = Tls::default(),
        public_only: bool = false,
        allow_link_local: bool = false,
    }

    /// The signature and the headers that go with a body.
    struct Message() {
        #[serde(deserialize_with = "one_or_many")]
        secret: Vec<StoredSecret> = Vec::new(),
        unsigned: bool = false,
        headers: BTreeMap<String, StoredSecret> = BTreeMap::new(),
        quote_idempotency_key: bool = false,
        own_idempotency_key: bool = false,
    }

    /// What an HTTP answer means, and whether it is kept.
    struct Answers() {
        /// The statuses other than 2xx that mean success.
        success_codes: Vec<u16> = Vec::new(),
        #[serde(skip_serializing_if = "Option::is_none")]
        retry_when: Option<String> = None,
        #[serde(skip_serializing_if = "Option::is_none")]
        quarantine_when: Option<String> = None,
        #[serde(skip_serializing_if = "Option::is_none")]
        success_when: Option<String> = None,
        quarantine_codes: Vec<u16> = vec![413, 422],
        reply: bool = false,
    }
}

/// What an endpoint's events are handed to, with the settings that only it has.
#[derive(Clone)]
pub(crate) enum Kind {
    Http(HttpSettings),
    Nats(NatsSettings),
    Mail(MailSettings),
    Command {
        command: Command,
        reply: bool,
    },
    /// This file's own inbox.
    Local,
    /// Another file, through a link. No relay sends to it. Its address and key are in the table of peers.
    Peer(#[cfg_attr(not(feature = "link"), expect(dead_code, reason = "only a link dials it"))] Route, PeerSettings),
    /// A transport that a program gives its relay.
    Custom(Answers),
}

/// How an HTTP server is reached.
#[derive(Clone, Default)]
pub(crate) struct Route {
    pub(crate) tls: Tls,
    pub(crate) proxy: Option<StoredSecret>,
    pub(crate) guard: Guard,
}

/// A template as it was given. `Debug` hides it, since some APIs take their token in the body.
#[derive(Clone, Deserialize, Serialize)]
#[serde(transparent)]
pub(crate) struct TemplateSetting(pub(super) Value);

impl fmt::Debug for TemplateSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

/// Stored settings that this build could not read in full, as when a newer one wrote them.
#[derive(Clone, Debug)]
pub(crate) struct Unreadable {
    pub(crate) problem: String,
    /// A delivery made without them could be unwanted, or in the wrong format.
    pub(crate) affects_routing: bool,
}

impl Settings {
    /// A command may be a deploy or a print job, which is slow and seldom safe to run twice at once.
    pub(crate) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Period::seconds(if self.is_command() { 600 } else { 15 })).0
    }

    pub(crate) fn concurrency(&self) -> usize {
        self.concurrency.unwrap_or(if self.is_command() { 1 } else { 8 })
    }

    /// Whether the receiver can be taken to know a repeat. Standard Webhooks asks that of it, as `Transport` does.
    pub(crate) fn drops_repeats(&self) -> bool {
        match self.idempotency_window {
            Some(Period(window)) => !window.is_zero(),
            None => self.is_signed() || matches!(self.kind, Kind::Custom(_) | Kind::Local),
        }
    }

    fn is_signed(&self) -> bool {
        self.message().is_some_and(|message| !message.secret.is_empty())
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
        self.idempotency_window.is_none() && matches!(self.kind, Kind::Mail(_) | Kind::Command { .. })
    }

    pub(crate) fn has_backlog_rules(&self) -> bool {
        !(self.first.is_empty() && self.latest_only.is_empty() && self.expire_after.is_empty())
    }

    /// After how long an event of this type expires. Of several patterns, the one that spells out the most decides.
    pub(crate) fn expiry(&self, event_type: &str) -> Option<Period> {
        let matching = self.expire_after.iter().filter(|(pattern, _)| pattern::matches(pattern, event_type));
        matching.map(|(pattern, limit)| (pattern.replace('*', "").len(), *limit)).max().map(|(_, limit)| limit)
    }

    /// Whether later events of an aggregate wait for a quarantined one.
    pub(crate) fn holds_lanes(&self) -> bool {
        self.on_quarantine == OnQuarantine::Hold
    }

    /// Any kind can get an HTTP answer, from a transport that a program gives its relay.
    pub(crate) fn answers(&self) -> &Answers {
        static DEFAULT: LazyLock<Answers> = LazyLock::new(|| Answers::take(&mut Written::default()));
        match &self.kind {
            Kind::Http(HttpSettings { answers, .. }) | Kind::Custom(answers) => answers,
            _ => &DEFAULT,
        }
    }

    pub(crate) fn keeps_replies(&self) -> bool {
        self.answers().reply || matches!(self.kind, Kind::Command { reply: true, .. })
    }

    /// Whether an answer's body can make a failure of a 2xx.
    pub(crate) fn reads_answers(&self) -> bool {
        self.answers().rules().next().is_some() || self.knows_refusals()
    }

    /// Whether the usual ways of saying no inside a 2xx count. With Standard Webhooks the status decides, and a reply is
    /// for its handler to judge.
    pub(crate) fn knows_refusals(&self) -> bool {
        self.answers().success_when.is_none() && self.message().is_some_and(|it| it.unsigned) && !self.keeps_replies()
    }

    pub(crate) fn is_success(&self, status: u16) -> bool {
        (200..300).contains(&status) || self.answers().success_codes.contains(&status)
    }
}

impl Answers {
    /// In the order in which they are asked.
    pub(crate) fn rules(&self) -> impl Iterator<Item = Rule<'_>> {
        (self.retry_when.as_deref().map(Rule::Retry).into_iter())
            .chain(self.quarantine_when.as_deref().map(Rule::Quarantine))
            .chain(self.success_when.as_deref().map(Rule::Success))
    }
}

impl Server {
    pub(crate) fn guard(&self) -> Guard {
        Guard { public_only: self.public_only, allow_link_local: self.allow_link_local }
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
