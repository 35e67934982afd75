//! Where events go, and on what terms.

pub(crate) mod address;
mod attachment;
mod batch;
mod builder;
mod check;
mod command;
mod given;
pub(crate) mod impact;
mod kind;
mod mail;
mod rate;
mod settings;
pub(crate) mod stored;
mod templates;
mod written;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::iter::once;
use std::path::Path;
use std::{env, fmt};

use secrecy::ExposeSecret;
use serde::{Deserialize, Deserializer, de};

pub use batch::Batch;
pub(crate) use command::Command;
pub(crate) use given::Merged;
pub use mail::Mail;
#[cfg(feature = "mail")]
pub(crate) use mail::is_template;
pub(crate) use rate::Rate;
pub use settings::OnQuarantine;
pub(crate) use settings::*;

use self::given::Given;
use crate::duration::Period;
use crate::secret::StoredSecret;
pub use crate::tables::deliveries::BodyFormat;
use crate::{Error, Result, Secret, bounded, limits, pattern};

/// A receiver of events: a URL, a mail server, a command, the file's own inbox, or a [`Transport`](crate::Transport) of your own.
///
/// Nothing is checked until the endpoint is added to a store. It also deserializes from a config's
/// `[endpoints.NAME]` table; give it its name with [`named`](Self::named).
///
/// ```
/// use std::time::Duration;
///
/// let erp = sealpost::Endpoint::new("erp", "https://erp.example/hooks", "env:ERP_SECRET")
///     .types(["order.*"])
///     .rate_limit(10, Duration::from_secs(1));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Endpoint {
    pub(crate) name: String,
    /// What `written` means. Only [`set`](Self::set) changes either.
    pub(crate) settings: Settings,
    written: Written,
    given: Given,
    /// The last position in the log for which it had another name, and that name, oldest first. Only a relay loads them.
    pub(crate) former_names: Vec<(i64, String)>,
}

impl Endpoint {
    fn with(name: impl Into<String>, written: Written) -> Self {
        let mut rest = written.clone();
        let url = written.url.as_ref().filter(|url| !url.0.is_reference()).map(|url| url.0.as_written());
        let scheme = url.and_then(|url| url.split_once("://")).map(|(scheme, _)| scheme.to_ascii_lowercase());
        let settings = Settings::take(Kind::take(&mut rest, scheme.as_deref()), &mut rest);
        Self { name: name.into(), settings, written, given: Given::default(), former_names: Vec::new() }
    }

    fn set(mut self, change: impl FnOnce(&mut Written)) -> Self {
        change(&mut self.written);
        Self { given: self.given, ..Self::with(self.name, self.written) }
    }

    /// An endpoint whose requests are signed with a Standard Webhooks secret.
    ///
    /// The URL's path and query may hold fields of the event, as in `/orders/{aggregate.id}/refund`.
    /// A URL that is itself a secret can be an `env:NAME` or `file:PATH` reference.
    pub fn new(name: impl Into<String>, url: impl Into<String>, secret: impl Into<Secret>) -> Self {
        Self::unsigned(name, url).secrets([secret])
    }

    /// An endpoint that takes no signature, such as someone else's API.
    pub fn unsigned(name: impl Into<String>, url: impl Into<String>) -> Self {
        let url = Some(StoredSecret(url.into().into()));
        Self::with(name, Written { url, unsigned: true, ..Written::default() })
    }

    /// An endpoint served by the [`Transport`](crate::Transport) that a relay is given under the same name.
    pub fn custom(name: impl Into<String>) -> Self {
        Self::with(name, Written::default())
    }

    /// Sets the name.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Resolves relative `file:` references and certificate paths against `folder`. A command runs there.
    pub fn relative_to(self, folder: impl AsRef<Path>) -> Self {
        let folder = folder.as_ref();
        self.set(|it| {
            it.secrets_mut().for_each(|secret| secret.0 = secret.0.clone().relative_to(folder));
            it.tls.resolve_paths(folder);
            it.command.iter_mut().for_each(|command| command.run_in(folder));
            it.resolve_template_paths(folder);
        })
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The patterns of the [types](Self::types) that it takes.
    pub fn event_types(&self) -> &[String] {
        &self.settings.types
    }

    /// Its [`when`](Self::when), if it has one.
    pub fn filter(&self) -> Option<&str> {
        self.settings.when.as_deref()
    }

    /// The tables that it [mirrors](Self::mirror).
    pub fn mirrored_tables(&self) -> &[String] {
        &self.settings.peer().mirror
    }

    /// False if it gets events without their [personal fields](Self::personal_data).
    pub fn gets_personal_data(&self) -> bool {
        self.settings.personal_data
    }

    /// The URL without its user, password and query, or the reference to it. A custom endpoint has none.
    pub fn display_url(&self) -> Option<String> {
        self.settings.server().map(|server| without_credentials(server.url.0.as_written()))
    }

    /// The settings as JSON. Templates are read and paths become absolute, since a relay in another folder may read them.
    pub(crate) fn to_stored(&self) -> Result<String> {
        let mut written = self.clone().relative_to(env::current_dir().unwrap_or_default()).written;
        written.timeout = Some(Period(self.settings.timeout()));
        written.concurrency = Some(self.settings.concurrency());
        written.read_templates().and_then(|()| written.to_json()).map_err(|error| error.within(self.label()))
    }

    pub(crate) fn from_stored(name: impl Into<String>, stored: &str) -> Self {
        let mut endpoint = Self::with(name, Written::from_stored(stored));
        endpoint.given.note("types");
        endpoint.given.note("personal_data");
        endpoint
    }

    /// Changes when any secret or certificate that the settings refer to does.
    pub(crate) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for secret in self.written.clone().secrets_mut() {
            secret.0.resolve().as_ref().map(ExposeSecret::expose_secret).ok().hash(&mut hasher);
        }
        for file in self.written.tls.files() {
            bounded::read(file, limits::SECRET_FILE_BYTES).ok().hash(&mut hasher);
        }
        hasher.finish()
    }

    pub(crate) fn without_rate_limit(&self) -> Self {
        self.clone().set(|it| it.rate_limit = None)
    }

    /// Why this build must not send to the endpoint, if it could not read all of its stored settings.
    pub(crate) fn unreadable(&self) -> Option<Error> {
        self.settings.unreadable.as_ref().map(|unreadable| unreadable.error().within(self.label()))
    }

    /// Whether routing gives it an event of this type. One with a `target` goes there alone, whatever its type.
    pub(crate) fn takes(&self, event_type: &str, target: Option<&str>) -> bool {
        target.map_or_else(|| pattern::matches_any(&self.settings.types, event_type), |target| target == self.name)
    }

    /// How errors name this endpoint.
    pub(crate) fn label(&self) -> String {
        format!("{} {:?}", self.noun(), self.name)
    }
}

/// Works on text that is no valid URL too, since that is when it gets printed.
pub(crate) fn without_credentials(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    // Unless the text starts with a plain host, an '@' may end a password that holds a raw '/' or '?'.
    let starts_with_host = |text: &&str| text.split(['/', '?']).next().is_some_and(is_host);
    let after_each_at = rest.match_indices('@').map(|(at, _)| &rest[at + 1..]);
    let rest = once(rest).chain(after_each_at).find(starts_with_host).or(rest.rsplit('@').next()).unwrap_or(rest);
    let shown = rest.split(['?', '#']).next().unwrap_or_default();
    format!("{scheme}{shown}").replace(char::is_control, " ")
}

fn is_host(text: &str) -> bool {
    !text.contains('@') && text.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_ok())
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("name", &self.name)
            .field("url", &self.display_url())
            .field("settings", &self.written)
            .finish()
    }
}

impl<'de> Deserialize<'de> for Endpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (written, given) = Given::read(deserializer, false)?;
        match Self::with("", written) {
            endpoint if matches!(endpoint.settings.kind, Kind::Custom(_)) => Err(de::Error::missing_field("url")),
            endpoint => Ok(Self { given, ..endpoint }),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::OAuth2;

    fn with_every_secret() -> Endpoint {
        Endpoint::new("erp", "https://ann:hunter2@erp.example/hooks?key=hunter2", "hunter2")
            .header("X-Key", "hunter2")
            .header("X-Other", "env:OTHER")
            .proxy("http://ann:hunter2@proxy.example")
            .oauth2(OAuth2::new("https://id.example/token?key=hunter2", "shop", "hunter2"))
            .rate_limit(3, Duration::from_millis(1500))
    }

    #[test]
    fn debug_shows_no_secret() {
        let shown = format!("{:?}", with_every_secret());
        assert!(shown.contains("https://erp.example/hooks") && !shown.contains("hunter2"), "{shown}");
    }

    #[test]
    fn stored_settings_read_back_the_same_and_keep_references() {
        for endpoint in [with_every_secret(), Endpoint::custom("mail").header("X-Other", "env:OTHER")] {
            let stored = endpoint.to_stored().unwrap();
            let read = Endpoint::from_stored("erp", &stored);
            assert_eq!((read.to_stored().unwrap(), read.destination()), (stored.clone(), endpoint.destination()));
            assert!(stored.contains("env:OTHER"));
        }
    }

    #[test]
    fn a_shown_url_loses_credentials_even_when_malformed() {
        for (url, shown) in [
            ("https://ann:pw@a.example:8443/x?key=pw", "https://a.example:8443/x"),
            ("https://ann:p/w?@a.example/x", "https://a.example/x"),
            ("https://a.example/x?to=ann@b.example&key=pw", "https://a.example/x"),
            ("ann:pw@a.example", "a.example"),
            ("env:SLACK_URL", "env:SLACK_URL"),
        ] {
            assert_eq!(without_credentials(url), shown);
        }
    }
}
