//! Chooses the built-in transport for an endpoint's kind, and checks its settings.

use std::sync::Arc;

use super::built_in::BuiltInTransport;
use super::local::Local;
use super::url::Url;
use super::{Delivery, http};
use crate::clock::Clock;
use crate::outbox::endpoint::{Command, Endpoint, Kind, Server};
use crate::{Error, Result, Store, text};

/// Refuses, by name, every setting that cannot work. It reads secrets and certificates, and connects to nothing.
pub(crate) fn check(endpoint: &Endpoint) -> Result<()> {
    text::check_name("endpoint", &endpoint.name)?;
    let checked = endpoint.checked().and_then(|_| match endpoint.settings.kind {
        Kind::Custom(_) | Kind::Peer(..) | Kind::Command { command: Command::Withheld, .. } => {
            endpoint.checked_kind(None).map(drop)
        }
        _ => open(endpoint, None).map(drop),
    });
    checked.map_err(|error| error.within(endpoint.label()))
}

/// Fills in the endpoint's URL, subject or addresses as a send would, and sends nothing. The error is a reason for quarantine.
pub(crate) fn check_fields(endpoint: &Endpoint, delivery: &Delivery) -> Result<(), String> {
    match &endpoint.settings.kind {
        #[cfg(feature = "mail")]
        Kind::Mail(_) => {
            super::mail::compose(&crate::Mail::rendered(&delivery.body)?, &delivery.id, &endpoint.name).map(drop)
        }
        #[cfg(feature = "nats")]
        Kind::Nats(own) => {
            let subject = own.subject.as_deref().and_then(|text| super::nats::SubjectTemplate::new(text.trim()).ok());
            subject.map_or(Ok(()), |subject| subject.of(delivery).map(drop))
        }
        // A URL that this process cannot read is no fault of the event's.
        _ => uri_for(endpoint, delivery).transpose().map(drop),
    }
}

/// Where a delivery would go. Nothing, if the endpoint has no URL that this process can read.
pub(crate) fn uri_for(endpoint: &Endpoint, delivery: &Delivery) -> Option<Result<::http::Uri, String>> {
    let url = Url::read("url", &endpoint.settings.server()?.url).ok()?;
    Some(http::UrlTemplate::new(&url).ok()?.uri(delivery))
}

/// The store gives it its clock, and keeps its refresh token.
pub(super) fn open(endpoint: &Endpoint, store: Option<&Store>) -> Result<Arc<dyn BuiltInTransport>> {
    let clock = &store.map_or_else(Clock::system, |store| store.clock().clone());
    let url = endpoint.settings.server().map(|server| read_url(server, &endpoint.settings.kind)).transpose()?;
    Ok(match (endpoint.checked_kind(url.as_ref().map(|url| url.scheme.as_str()))?, url) {
        (Kind::Http(own), Some(url)) => Arc::new(http::Http::new(endpoint, &own, &url, clock, store)?),
        #[cfg(feature = "nats")]
        (Kind::Nats(own), Some(url)) => Arc::new(super::nats::Publisher::new(endpoint, &own, &url, clock)?),
        #[cfg(not(feature = "nats"))]
        (Kind::Nats(_), _) => return Err(without_nats()),
        #[cfg(feature = "mail")]
        (Kind::Mail(own), Some(url)) => Arc::new(super::mail::Mailer::new(endpoint, &own, &url, (clock, store))?),
        #[cfg(not(feature = "mail"))]
        (Kind::Mail(_), _) => {
            let problem = "mail needs the `mail` feature, which this build lacks";
            return Err(Error::invalid(problem, "add the feature in Cargo.toml"));
        }
        (Kind::Command { command: Command::Withheld, .. }, _) => return Err(no_command()),
        #[cfg(unix)]
        (Kind::Command { command: Command::Given { line, folder }, .. }, _) => {
            Arc::new(super::command::Runner::new(&line, folder.as_ref(), &endpoint.settings)?)
        }
        #[cfg(not(unix))]
        (Kind::Command { .. }, _) => {
            return Err(Error::invalid("commands run only on Unix", "give the relay a transport of your own"));
        }
        (Kind::Local, _) => Arc::new(Local),
        (Kind::Peer(..), _) => return Err(Error::invalid("a peer's key is in its store", "use `Store::test_peer`")),
        (Kind::Custom(_), _) | (_, None) => return Err(no_url()),
    })
}

fn read_url(server: &Server, kind: &Kind) -> Result<Url> {
    if server.public_only && server.url.0.is_reference() {
        // With public_only the URL may come from a customer, who must not get to read this machine's files and variables.
        return Err(Error::invalid("url is a reference, and public_only is set", "give the URL itself"));
    }
    let url = Url::read("url", &server.url)?;
    match (matches!(url.scheme.as_str(), "smtp" | "smtps"), matches!(kind, Kind::Mail(_))) {
        (true, false) => {
            Err(url.invalid("needs the setting mail", "give mail.from, mail.to, mail.subject and mail.text"))
        }
        (false, true) => Err(url.invalid("is no mail server, and mail is set", "start it with smtp:// or smtps://")),
        _ => Ok(url),
    }
}

#[cfg(not(feature = "nats"))]
pub(crate) fn without_nats() -> Error {
    Error::invalid(
        "NATS needs the `nats` feature, which this build lacks",
        "in sealpost's source folder, run `cargo install --locked --path . --features nats`; \
         for the library, add the feature in Cargo.toml",
    )
}

pub(super) fn no_command() -> Error {
    Error::invalid(
        "it runs a command, which the file never holds and this process was not given",
        "put the endpoint in this program's config, or give it to `RelayBuilder::commands`",
    )
}

pub(super) fn no_url() -> Error {
    Error::invalid("it has no URL, since a program's own transport serves it", "give the relay that transport")
}
