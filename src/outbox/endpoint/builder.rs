//! An endpoint's settings, from Rust.

use std::path::PathBuf;
use std::time::Duration;

use super::settings::TemplateSetting;
use super::{Batch, BodyFormat, Endpoint, OnQuarantine, Rate};
use crate::Secret;
use crate::duration::Period;
use crate::outbox::credentials::{Auth, OAuth2};
use crate::secret::StoredSecret;

fn stored(secret: impl Into<Secret>) -> StoredSecret {
    StoredSecret(secret.into())
}

/// Which events it gets, and what its answers mean.
impl Endpoint {
    /// The event types it gets, where `*` stands for any text. Default: all. With none, it gets only the events that
    /// are aimed at it. One that messages are forwarded to, or that gets alerts, must say.
    pub fn types(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.given.note("types");
        self.set(|it| (it.types, it.send_accepted) = (patterns.into_iter().map(Into::into).collect(), false))
    }

    /// Sends only the events for which this Jinja expression holds, such as `data.total >= 10000`. Default: all.
    ///
    /// An event that lacks a field which it names is quarantined.
    pub fn when(self, condition: impl Into<String>) -> Self {
        self.set(|it| it.when = Some(condition.into()))
    }

    /// The waits between attempts that an event is blamed for; after the last it is quarantined.
    /// Default: 5 s, 5 min, 30 min, 2 h, 5 h, 10 h, 14 h, 20 h, 24 h. An outage spends none of them.
    pub fn retry(self, waits: impl IntoIterator<Item = Duration>) -> Self {
        self.set(|it| it.retry = waits.into_iter().map(Period).collect())
    }

    /// How long one attempt may take, from looking up the name to the end of the answer. Default: 15 s, and 10 min for
    /// a command. A mail's data and the reply to it always get at least 10 min.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.set(|it| it.timeout = Some(Period(timeout)))
    }

    /// How many requests may be in flight at once. Default: 8, and 1 for a command.
    pub fn concurrency(self, requests: usize) -> Self {
        self.set(|it| it.concurrency = Some(requests))
    }

    /// Starts at most `count` deliveries in each `per`. Default: no limit.
    pub fn rate_limit(self, count: u32, per: Duration) -> Self {
        self.set(|it| it.rate_limit = Some(Rate { count, per }))
    }

    /// Statuses beside 2xx that mean delivered.
    pub fn success_codes(self, codes: impl IntoIterator<Item = u16>) -> Self {
        self.set(|it| it.success_codes = codes.into_iter().collect())
    }

    /// An expression as for [`success_when`](Self::success_when), and asked first, for the answers that mean "not now".
    /// The event waits, and spends no attempt. A missing field makes it false.
    pub fn retry_when(self, condition: impl Into<String>) -> Self {
        self.set(|it| it.retry_when = Some(condition.into()))
    }

    /// The same, and asked second, for the answers that quarantine an event at once. It is not asked of a 5xx, or of a
    /// status that is the endpoint's fault.
    pub fn quarantine_when(self, condition: impl Into<String>) -> Self {
        self.set(|it| it.quarantine_when = Some(condition.into()))
    }

    /// A Jinja expression over `response.status`, `.headers`, `.text` and `.json` that an answer must also meet to mean
    /// delivered, such as `response.json.errors is not defined`. If it cannot be evaluated, the event is quarantined.
    ///
    /// Default: at an unsigned endpoint with no [`reply`](Self::reply), JSON with `ok` or `success` false, or with only
    /// `errors`, is a failure. Elsewhere the status decides.
    pub fn success_when(self, condition: impl Into<String>) -> Self {
        self.set(|it| it.success_when = Some(condition.into()))
    }

    /// Statuses that quarantine an event at once. Default: 413 and 422.
    pub fn quarantine_codes(self, codes: impl IntoIterator<Item = u16>) -> Self {
        self.set(|it| it.quarantine_codes = codes.into_iter().collect())
    }

    /// Whether a quarantined event holds later ones of its aggregate. Default: it does.
    pub fn on_quarantine(self, choice: OnQuarantine) -> Self {
        self.set(|it| it.on_quarantine = choice)
    }

    /// Stores each successful answer as an inbox message, in the transaction that settles the delivery.
    pub fn reply(self, keep: bool) -> Self {
        self.set(|it| it.reply = keep)
    }

    /// How long the receiver remembers an `Idempotency-Key`. An event that it may have acted on is quarantined
    /// rather than sent again after that. Give zero for a receiver that knows no keys, as with mail and commands.
    pub fn idempotency_window(self, window: Duration) -> Self {
        self.set(|it| it.idempotency_window = Some(Period(window)))
    }

    /// With `false` it gets events without the fields that their [`Contract`](crate::Contract) calls personal, its backlog
    /// included. A type that has no contract is then quarantined. A stored `false` stays until `true` is given.
    pub fn personal_data(mut self, personal_data: bool) -> Self {
        self.given.note("personal_data");
        self.set(|it| it.personal_data = personal_data)
    }

    /// Routes and renders deliveries but sends nothing. Going live sends only later events.
    pub fn shadow(self, shadow: bool) -> Self {
        self.set(|it| it.shadow = shadow)
    }

    /// Of one aggregate's waiting events of one of these types, only the newest goes. The others end as superseded.
    pub fn latest_only(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.set(|it| it.latest_only = patterns.into_iter().map(Into::into).collect())
    }

    /// An event of this type that has been due for so long ends as expired. Only time that the machine's uptime
    /// confirms counts, and none while sending is paused. Call it again for other types.
    pub fn expire_after(self, pattern: impl Into<String>, limit: Duration) -> Self {
        self.set(|it| it.expire_after.extend([(pattern.into(), Period(limit))]))
    }

    /// Events of these types go ahead of others, though never ahead of their own aggregate's.
    pub fn first(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.set(|it| it.first = patterns.into_iter().map(Into::into).collect())
    }

    /// Sends many events in one request, over HTTP or to a command. Default: one.
    pub fn batch(self, batch: Batch) -> Self {
        self.set(|it| it.batch = Some(batch))
    }

    /// What a backlog means to the business, for alerts: `"{count} confirmed orders have no stock reservation"`.
    pub fn impact(self, wording: impl Into<String>) -> Self {
        self.set(|it| it.impact = Some(wording.into()))
    }
}

/// What a request looks like.
impl Endpoint {
    /// Replaces the signing secrets. During a rotation, each request is signed with all of them.
    pub fn secrets(self, secrets: impl IntoIterator<Item = impl Into<Secret>>) -> Self {
        self.set(|it| (it.secret, it.unsigned) = (secrets.into_iter().map(stored).collect(), false))
    }

    /// What the body holds. Default: the envelope.
    pub fn body(self, format: BodyFormat) -> Self {
        self.set(|it| it.body = format)
    }

    /// Makes the body from a Jinja template over the envelope's fields. Default: none.
    ///
    /// An object or a list is structure: only its strings are rendered, and the result is sent as JSON, or as a
    /// [form](BodyFormat::Form). A string gives a text body. `"file:PATH"` is read when the endpoint is added.
    ///
    /// ```
    /// let books = sealpost::Endpoint::unsigned("books", "https://books.example/invoices").template(serde_json::json!({
    ///     "reference": "Order {{ aggregate.id }}",
    ///     "lines": [{ "$for": "line in data.lines", "item": "{{ line.sku }}", "price": "{{ line.price }}" }],
    /// }));
    /// ```
    pub fn template(self, template: impl Into<serde_json::Value>) -> Self {
        self.set(|it| it.template = Some(TemplateSetting(template.into())))
    }

    /// `POST` (the default), `PUT`, `PATCH`, `DELETE`, or `GET`, which sends no body.
    pub fn method(self, method: impl AsRef<str>) -> Self {
        self.set(|it| it.method = Some(method.as_ref().to_owned()))
    }

    /// Adds a header to every request. The value may be an `env:NAME` or `file:PATH` reference.
    pub fn header(self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.set(|it| it.headers.extend([(name.into(), stored(value))]))
    }

    /// Puts `Idempotency-Key` in quotes, as the IETF draft has it. Payment APIs take it bare.
    pub fn quote_idempotency_key(self, quote: bool) -> Self {
        self.set(|it| it.quote_idempotency_key = quote)
    }

    /// Makes `Idempotency-Key` and `Nats-Msg-Id` from the endpoint's name and the event's id, rather than the id alone.
    /// Set it where one event goes to two endpoints of one account, which would take the second for a repeat.
    pub fn own_idempotency_key(self, own: bool) -> Self {
        self.set(|it| it.own_idempotency_key = own)
    }

    /// The subject of a `nats://` endpoint. Default: `outbox.event.{aggregate.type}`.
    pub fn subject(self, template: impl Into<String>) -> Self {
        self.set(|it| it.subject = Some(template.into()))
    }
}

/// How the receiver is reached.
impl Endpoint {
    /// Signs in with a user and a password. The password may be empty, for APIs that take their key as the user.
    pub fn basic_auth(self, user: impl Into<Secret>, password: impl Into<Secret>) -> Self {
        self.set(|it| it.auth = Some(Auth::Basic { user: stored(user), password: Some(stored(password)) }))
    }

    /// Signs in with a token.
    pub fn bearer_auth(self, token: impl Into<Secret>) -> Self {
        self.set(|it| it.auth = Some(Auth::Bearer(stored(token))))
    }

    /// Signs in with a token that is fetched, kept, and renewed on expiry and on 401.
    pub fn oauth2(self, client: OAuth2) -> Self {
        self.set(|it| it.auth = Some(Auth::Oauth2(client.0)))
    }

    /// Signs in to NATS with the text of a `.creds` file, usually given as `file:PATH`.
    pub fn nats_credentials(self, credentials: impl Into<Secret>) -> Self {
        self.set(|it| it.auth = Some(Auth::NatsCredentials(stored(credentials))))
    }

    /// Trusts the certificates in this PEM file, in place of the system's.
    pub fn ca(self, path: impl Into<PathBuf>) -> Self {
        self.set(|it| it.tls.ca = Some(path.into()))
    }

    /// Presents a client certificate. Both are PEM files, and may be the same one.
    pub fn client_certificate(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.set(|it| (it.tls.certificate, it.tls.key) = (Some(certificate.into()), Some(key.into())))
    }

    /// The URL of an HTTP proxy, or `"none"`. Default: the one that the environment names for this URL.
    pub fn proxy(self, url: impl Into<Secret>) -> Self {
        self.set(|it| it.proxy = Some(stored(url)))
    }

    /// Connects to public addresses only, whatever the name resolves to. Set it for URLs that strangers supply.
    pub fn public_only(self, only: bool) -> Self {
        self.set(|it| it.public_only = only)
    }

    /// Allows link-local addresses, which are refused otherwise because clouds serve credentials there.
    pub fn allow_link_local(self, allow: bool) -> Self {
        self.set(|it| it.allow_link_local = allow)
    }
}

/// Only for a [`peer`](Self::peer).
impl Endpoint {
    /// The types that it may send. Any other is quarantined in the inbox. Default: all, and in a group none. A stored
    /// list stays until another is given.
    pub fn accept(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.set(|it| it.accept = Some(patterns.into_iter().map(Into::into).collect()))
    }

    /// Sends it the rows of these [captured](crate::Store::add_capture) tables that pass its [`when`](Self::when), and
    /// then their changes, whatever its types. A row that leaves the filter arrives as `NAME.deleted`.
    pub fn mirror(self, tables: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.set(|it| it.mirror = tables.into_iter().map(Into::into).collect())
    }

    /// Whether this hub may retry and skip what is in quarantine here. Default: only after a join by a group's code.
    pub fn managed(self, is_managed: bool) -> Self {
        self.set(|it| it.managed = Some(is_managed))
    }

    /// Makes its types those that the hub accepts, now and as they change.
    #[cfg(feature = "link")]
    pub(crate) fn send_accepted(self, follows: bool) -> Self {
        self.set(|it| it.send_accepted = follows)
    }
}
