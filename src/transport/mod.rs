//! Carries a delivery to its endpoint.

mod contract;
mod diagnosis;
mod dns;
mod failure;
mod headers;
mod http;
#[cfg(feature = "nats")]
pub(crate) mod nats;
mod reload;
mod template;
mod tls;
mod url;

use std::sync::Arc;

pub(crate) use contract::CutShort;
pub use contract::{Delivery, Outcome, Transport};
pub use diagnosis::Diagnosis;
use failure::Failure;
pub use failure::Stage;
use url::Url;

use crate::clock::Clock;
use crate::outbox::endpoint::{Endpoint, Settings};
use crate::signing::standard::StandardKey;
use crate::{Error, Result, text};

/// A built-in transport, with its secrets and certificates read.
trait Carrier: Send + Sync {
    fn carry(&self, delivery: &Delivery) -> Result<Outcome, Failure>;

    /// Ends the attempts in flight. The carrier is not used again.
    fn close(&self);
}

/// Refuses, by name, every setting that cannot work. It reads secrets and certificates, and connects to nothing.
pub(crate) fn check(endpoint: &Endpoint) -> Result<()> {
    text::check_name("endpoint", &endpoint.name)?;
    let checked = endpoint.settings.check().and_then(|()| {
        if endpoint.is_custom() { check_custom(&endpoint.settings) } else { open(endpoint, &Clock::system()).map(drop) }
    });
    checked.map_err(|error| error.within(endpoint.label()))
}

/// The built-in transport for the endpoint's URL. It reads and opens nothing until the first send.
pub(crate) fn connect(endpoint: &Endpoint, clock: Clock) -> Result<Arc<dyn Transport>> {
    if endpoint.is_custom() {
        return Err(no_url().within(endpoint.label()));
    }
    Ok(Arc::new(reload::Reloading::new(endpoint.clone(), clock)))
}

/// Fills the endpoint's templates as a send would, and sends nothing. The error is a reason for quarantine.
pub(crate) fn rehearse(endpoint: &Endpoint, delivery: &Delivery) -> Result<(), String> {
    // A URL that this process cannot read is no fault of the event's.
    uri_for(endpoint, delivery).transpose().map(drop)
}

/// Where a delivery would go. Nothing, if the endpoint has no URL that this process can read.
pub(crate) fn uri_for(endpoint: &Endpoint, delivery: &Delivery) -> Option<Result<::http::Uri, String>> {
    let url = Url::read("url", endpoint.settings.url.as_ref()?).ok()?;
    Some(http::Target::new(&url).ok()?.uri(delivery))
}

fn open(endpoint: &Endpoint, clock: &Clock) -> Result<Arc<dyn Carrier>> {
    let url = endpoint.settings.url.as_ref().ok_or_else(no_url)?;
    if endpoint.settings.public_only && url.0.is_reference() {
        // The URL may be a stranger's, who must not get to read this machine's files and variables.
        return Err(Error::invalid("url is a reference, and public_only is set", "give the URL itself"));
    }
    let url = Url::read("url", url)?;
    match url.scheme.as_str() {
        #[cfg(feature = "nats")]
        "nats" | "tls" => Ok(Arc::new(nats::Publisher::new(&endpoint.settings, &url, clock)?)),
        #[cfg(not(feature = "nats"))]
        "nats" | "tls" => Err(without_nats()),
        _ => Ok(Arc::new(http::Http::new(endpoint, &url, clock)?)),
    }
}

#[cfg(not(feature = "nats"))]
pub(crate) fn without_nats() -> Error {
    Error::invalid(
        "NATS needs the `nats` feature, which this build lacks",
        "install with `cargo install sealpost --features nats`, or add the feature in Cargo.toml",
    )
}

fn no_url() -> Error {
    Error::invalid("it has no URL, since a program's own transport serves it", "give the relay that transport")
}

fn signing_keys(settings: &Settings) -> Result<Vec<StandardKey>> {
    if settings.unsigned && !settings.secret.is_empty() {
        return Err(Error::invalid("it has a secret and is unsigned", "remove one of the two"));
    }
    settings.secret.iter().map(|secret| StandardKey::new(&secret.0)).collect()
}

fn check_custom(settings: &Settings) -> Result<()> {
    let unused = [
        ("secret", !settings.secret.is_empty()),
        ("method", settings.method.is_some()),
        ("headers", !settings.headers.is_empty()),
        ("quote_idempotency_key", settings.quote_idempotency_key),
        ("subject", settings.subject.is_some()),
        ("auth", settings.auth.is_some()),
        ("tls", settings.tls.is_set()),
        ("proxy", settings.proxy.is_some()),
        ("public_only", settings.public_only),
    ];
    refuse_unused("a custom endpoint", &unused)
}

/// A setting that is silently ignored would look like protection that is not there.
fn refuse_unused(kind: &str, settings: &[(&str, bool)]) -> Result<()> {
    match settings.iter().find(|(_, is_set)| *is_set) {
        Some((name, _)) => Err(Error::invalid(format!("{name} has no effect on {kind}"), "remove the setting")),
        None => Ok(()),
    }
}
