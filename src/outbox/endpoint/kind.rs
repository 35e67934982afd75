//! Which kind of endpoint some settings choose.

use std::mem;

use super::address::Guard;
use super::command::Command;
use super::settings::{
    Answers, HttpSettings, Kind, MailSettings, Message, NatsSettings, PeerSettings, Route, Server, Written,
};
use super::{Endpoint, Mail, Settings};
use crate::{Error, Result, pattern};

impl Kind {
    /// Chooses the kind, and moves its keys out of `it`. Where a reference hides the URL's `scheme`, the keys decide.
    pub(super) fn take(it: &mut Written, scheme: Option<&str>) -> Self {
        let is_nats = scheme.map_or(it.subject.is_some(), |scheme| matches!(scheme, "nats" | "tls"));
        if mem::take(&mut it.peer) {
            let guard = Guard { allow_link_local: it.allow_link_local, public_only: false };
            return Self::Peer(
                Route { tls: mem::take(&mut it.tls), proxy: it.proxy.take(), guard },
                PeerSettings::take(it),
            );
        }
        if mem::take(&mut it.local) {
            return Self::Local;
        }
        if let Some(command) = it.command.take() {
            return Self::Command { command, reply: mem::take(&mut it.reply) };
        }
        match it.url.take().map(|url| (Server::take(url, it), it.mail.take())) {
            Some((server, Some(mail))) => Self::Mail(MailSettings::take(server, mail, it)),
            Some((server, None)) if is_nats => Self::Nats(NatsSettings::take(server, Message::take(it), it)),
            Some((server, None)) => Self::Http(HttpSettings::take(server, Message::take(it), Answers::take(it), it)),
            None => Self::Custom(Answers::take(it)),
        }
    }
}

impl Settings {
    pub(crate) fn is_command(&self) -> bool {
        matches!(self.kind, Kind::Command { .. })
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(self.kind, Kind::Local)
    }

    /// The defaults, for any other kind.
    pub(crate) fn peer(&self) -> &PeerSettings {
        static NONE: PeerSettings =
            PeerSettings { accept: None, mirror: Vec::new(), managed: None, send_accepted: false };
        if let Kind::Peer(_, own) = &self.kind { own } else { &NONE }
    }

    pub(crate) fn accepts(&self, event_type: &str) -> bool {
        self.peer().accept.as_ref().is_none_or(|patterns| pattern::matches_any(patterns, event_type))
    }

    pub(crate) fn server(&self) -> Option<&Server> {
        match &self.kind {
            Kind::Http(HttpSettings { server, .. })
            | Kind::Nats(NatsSettings { server, .. })
            | Kind::Mail(MailSettings { server, .. }) => Some(server),
            _ => None,
        }
    }

    pub(super) fn message(&self) -> Option<&Message> {
        match &self.kind {
            Kind::Http(HttpSettings { message, .. }) | Kind::Nats(NatsSettings { message, .. }) => Some(message),
            _ => None,
        }
    }
}

impl Endpoint {
    /// Its kind, once the `scheme` of its URL is known. A key that the kind has no use for is refused: if it were
    /// ignored, it would look like protection that is not there.
    pub(crate) fn checked_kind(&self, scheme: Option<&str>) -> Result<Kind> {
        let mut rest = self.written.clone();
        let Settings { kind, .. } = Settings::take(Kind::take(&mut rest, scheme), &mut rest);
        // Each kind's name, and the keys of `Settings` itself that mean nothing to it.
        let (name, unused): (_, &[&str]) = match kind {
            Kind::Http(_) => ("an HTTP endpoint", &[]),
            Kind::Nats(_) => ("a NATS endpoint", &["batch"]),
            Kind::Mail(_) => ("a mail endpoint", &["body", "template", "batch"]),
            Kind::Command { .. } => ("a command", &[]),
            Kind::Local => ("a local endpoint", &["idempotency_window", "batch"]),
            Kind::Peer(..) => {
                ("a peer", &["idempotency_window", "retry", "timeout", "concurrency", "rate_limit", "batch"])
            }
            Kind::Custom(_) => ("a custom endpoint", &[]),
        };
        // The first two only lift a safeguard, and files hold NATS endpoints with the third.
        let is_harmless = |key: &str| {
            matches!((key, &kind), ("unsigned" | "allow_link_local", _) | ("quarantine_codes", Kind::Nats(_)))
        };
        match rest.find_set(|key| !is_harmless(key))?.or(self.written.find_set(|key| unused.contains(&key))?) {
            Some(key) if key == "headers" && matches!(kind, Kind::Mail(_)) => {
                Err(Error::invalid(format!("{key} has no effect on {name}"), "write it as mail.headers"))
            }
            Some(key) => Err(Error::invalid(format!("{key} has no effect on {name}"), "remove the setting")),
            None => Ok(kind),
        }
    }
}

/// Receivers other than webhooks.
impl Endpoint {
    /// An endpoint that sends a mail for each event, through an `smtp://` or `smtps://` server. A relay needs the
    /// feature `mail` to serve it.
    ///
    /// Mail has no idempotency key: after a crash or a lost answer, one can arrive twice, unless its
    /// [`idempotency_window`](Self::idempotency_window) is zero.
    pub fn mail(name: impl Into<String>, url: impl Into<String>, mail: Mail) -> Self {
        Self::unsigned(name, url).set(|it| it.mail = Some(mail))
    }

    /// An endpoint that runs a program for each event, with the body on its standard input. No shell is involved.
    ///
    /// The file never holds the command, so give the endpoint to [`RelayBuilder::commands`](crate::RelayBuilder::commands)
    /// as well as to the store. After a crash or a time-out, it can run twice for one event, unless its
    /// [`idempotency_window`](Self::idempotency_window) is zero.
    pub fn command(name: impl Into<String>, line: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let command = Some(Command::Given { line: line.into_iter().map(Into::into).collect(), folder: None });
        Self::with(name, Written { command, ..Written::default() })
    }

    /// An endpoint that puts each event into this file's own inbox, exactly once, under a source of the same name. With
    /// [`Event::delay`](crate::Event::delay) that makes a durable timer.
    pub fn local(name: impl Into<String>) -> Self {
        Self::with(name, Written { local: true, ..Written::default() })
    }

    /// A hub or a box, which is sent only the events that are aimed at it until it is given [`types`](Self::types).
    ///
    /// `Store::invite_peer` and `Store::join_hub` make the peer. After that,
    /// [`add_endpoint`](crate::Store::add_endpoint) changes what it is sent, and keeps its backlog. To change one setting,
    /// start from [`Store::endpoint`](crate::Store::endpoint).
    pub fn peer(name: impl Into<String>) -> Self {
        Self::with(name, Written { peer: true, types: Vec::new(), ..Written::default() })
    }

    /// Whether it is a [`peer`](Self::peer).
    pub fn is_peer(&self) -> bool {
        matches!(self.settings.kind, Kind::Peer(..))
    }

    /// Where its events go, for a person: its [`display_url`](Self::display_url), or a few words if it has no URL.
    pub fn destination(&self) -> String {
        match self.settings.kind {
            Kind::Http(_) | Kind::Nats(_) | Kind::Mail(_) => self.display_url().unwrap_or_default(),
            Kind::Command { .. } => "a command".to_owned(),
            Kind::Local => "this file's inbox".to_owned(),
            Kind::Peer(..) => "a peer".to_owned(),
            Kind::Custom(_) => "a program's own transport".to_owned(),
        }
    }
}
