//! An endpoint's settings, from Rust.

use std::path::PathBuf;
use std::time::Duration;

use super::templates::TemplateSetting;
use super::{BodyFormat, Endpoint, OnQuarantine, Rate};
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
        self.settings.types = patterns.into_iter().map(Into::into).collect();
        self.given.note("types");
        self
    }

    /// Sends only the events for which this Jinja expression holds, such as `data.total >= 10000`. Default: all.
    ///
    /// An event that lacks a field which it names is quarantined.
    pub fn when(mut self, condition: impl Into<String>) -> Self {
        self.settings.when = Some(condition.into());
        self
    }

    /// The waits between attempts that an event is blamed for; after the last it is quarantined.
    /// Default: 5 s, 5 min, 30 min, 2 h, 5 h, 10 h, 14 h, 20 h, 24 h. An outage spends none of them.
    pub fn retry(mut self, waits: impl IntoIterator<Item = Duration>) -> Self {
        self.settings.retry = waits.into_iter().map(Period).collect();
        self
    }

    /// How long one attempt may take, from looking up the name to the end of the answer. Default: 15 s, and 10 min for
    /// a command. A mail's data and the reply to it always get at least 10 min.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = Some(Period(timeout));
        self
    }

    /// How many requests may be in flight at once. Default: 8, and 1 for a command.
    pub fn concurrency(mut self, requests: usize) -> Self {
        self.settings.concurrency = Some(requests);
        self
    }

    /// Starts at most `count` deliveries in each `per`. Default: no limit.
    pub fn rate_limit(mut self, count: u32, per: Duration) -> Self {
        self.settings.rate_limit = Some(Rate { count, per });
        self
    }

    /// Statuses beside 2xx that mean delivered.
    pub fn success_codes(mut self, codes: impl IntoIterator<Item = u16>) -> Self {
        self.settings.success_codes = codes.into_iter().collect();
        self
    }

    /// A Jinja expression over `response.status`, `.headers`, `.text` and `.json` that an answer must also meet to mean
    /// delivered, such as `response.json.errors is not defined`. If it cannot be evaluated, the event is quarantined.
    ///
    /// Default: at an unsigned endpoint with no [`reply`](Self::reply), JSON with `ok` or `success` false, or with only
    /// `errors`, is a failure. Elsewhere the status decides.
    pub fn success_when(mut self, condition: impl Into<String>) -> Self {
        self.settings.success_when = Some(condition.into());
        self
    }

    /// Statuses that quarantine an event at once. Default: 413 and 422.
    pub fn quarantine_codes(mut self, codes: impl IntoIterator<Item = u16>) -> Self {
        self.settings.quarantine_codes = codes.into_iter().collect();
        self
    }

    /// Whether a quarantined event holds later ones of its aggregate. Default: it does.
    pub fn on_quarantine(mut self, choice: OnQuarantine) -> Self {
        self.settings.on_quarantine = choice;
        self
    }

    /// Stores each successful answer as an inbox message, in the transaction that settles the delivery.
    pub fn reply(mut self, keep: bool) -> Self {
        self.settings.reply = keep;
        self
    }

    /// How long the receiver remembers an `Idempotency-Key`. An event that it may have acted on is quarantined
    /// rather than sent again after that. Give zero for a receiver that knows no keys, as with mail and commands.
    pub fn idempotency_window(mut self, window: Duration) -> Self {
        self.settings.idempotency_window = Some(Period(window));
        self
    }

    /// With `false` it gets events without the fields that their [`Contract`](crate::Contract) calls personal, its backlog
    /// included. A type that has no contract is then quarantined. A stored `false` stays until `true` is given.
    pub fn personal_data(mut self, personal_data: bool) -> Self {
        self.settings.personal_data = personal_data;
        self.given.note("personal_data");
        self
    }

    /// Routes and renders deliveries but sends nothing. Going live sends only later events.
    pub fn shadow(mut self, shadow: bool) -> Self {
        self.settings.shadow = shadow;
        self
    }

    /// What a backlog means to the business, for alerts: `"{count} confirmed orders have no stock reservation"`.
    pub fn impact(mut self, wording: impl Into<String>) -> Self {
        self.settings.impact = Some(wording.into());
        self
    }
}

/// What a request looks like.
impl Endpoint {
    /// Replaces the signing secrets. During a rotation, each request is signed with all of them.
    pub fn secrets(mut self, secrets: impl IntoIterator<Item = impl Into<Secret>>) -> Self {
        self.settings.secret = secrets.into_iter().map(stored).collect();
        self.settings.unsigned = false;
        self
    }

    /// What the body holds. Default: the envelope.
    pub fn body(mut self, format: BodyFormat) -> Self {
        self.settings.body = format;
        self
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
    pub fn template(mut self, template: impl Into<serde_json::Value>) -> Self {
        self.settings.template = Some(TemplateSetting(template.into()));
        self
    }

    /// `POST` (the default), `PUT`, `PATCH`, `DELETE`, or `GET`, which sends no body.
    pub fn method(mut self, method: impl AsRef<str>) -> Self {
        self.settings.method = Some(method.as_ref().to_owned());
        self
    }

    /// Adds a header to every request. The value may be an `env:NAME` or `file:PATH` reference.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.settings.headers.insert(name.into(), stored(value));
        self
    }

    /// Puts `Idempotency-Key` in quotes, as the IETF draft has it. Payment APIs take it bare.
    pub fn quote_idempotency_key(mut self, quote: bool) -> Self {
        self.settings.quote_idempotency_key = quote;
        self
    }

    /// Makes `Idempotency-Key` and `Nats-Msg-Id` from the endpoint's name and the event's id, rather than the id alone.
    /// Set it where one event goes to two endpoints of one account, which would take the second for a repeat.
    pub fn own_idempotency_key(mut self, own: bool) -> Self {
        self.settings.own_idempotency_key = own;
        self
    }

    /// The subject of a `nats://` endpoint. Default: `outbox.event.{aggregate.type}`.
    pub fn subject(mut self, template: impl Into<String>) -> Self {
        self.settings.subject = Some(template.into());
        self
    }
}

/// How the receiver is reached.
impl Endpoint {
    /// Signs in with a user and a password. The password may be empty, for APIs that take their key as the user.
    pub fn basic_auth(mut self, user: impl Into<Secret>, password: impl Into<Secret>) -> Self {
        self.settings.auth = Some(Auth::Basic { user: stored(user), password: Some(stored(password)) });
        self
    }

    /// Signs in with a token.
    pub fn bearer_auth(mut self, token: impl Into<Secret>) -> Self {
        self.settings.auth = Some(Auth::Bearer(stored(token)));
        self
    }

    /// Signs in with a token that is fetched, kept, and renewed on expiry and on 401.
    pub fn oauth2(mut self, client: OAuth2) -> Self {
        self.settings.auth = Some(Auth::Oauth2(client.0));
        self
    }

    /// Signs in to NATS with the text of a `.creds` file, usually given as `file:PATH`.
    pub fn nats_credentials(mut self, credentials: impl Into<Secret>) -> Self {
        self.settings.auth = Some(Auth::NatsCredentials(stored(credentials)));
        self
    }

    /// Trusts the certificates in this PEM file, in place of the system's.
    pub fn ca(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.tls.ca = Some(path.into());
        self
    }

    /// Presents a client certificate. Both are PEM files, and may be the same one.
    pub fn client_certificate(mut self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.settings.tls.certificate = Some(certificate.into());
        self.settings.tls.key = Some(key.into());
        self
    }

    /// The URL of an HTTP proxy, or `"none"`. Default: the one that the environment names for this URL.
    pub fn proxy(mut self, url: impl Into<Secret>) -> Self {
        self.settings.proxy = Some(stored(url));
        self
    }

    /// Connects to public addresses only, whatever the name resolves to. Set it for URLs that strangers supply.
    pub fn public_only(mut self, only: bool) -> Self {
        self.settings.public_only = only;
        self
    }

    /// Allows link-local addresses, which are refused otherwise because clouds serve credentials there.
    pub fn allow_link_local(mut self, allow: bool) -> Self {
        self.settings.allow_link_local = allow;
        self
    }
}
