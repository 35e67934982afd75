//! Delivery as mail, over SMTP. Each attempt has a connection of its own.

mod connection;
mod message;
mod session;

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lettre::transport::smtp::authentication::Credentials;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use secrecy::ExposeSecret;

use self::connection::Connection;
pub(super) use self::message::compose;
use self::session::{Encryption, Session};
use super::built_in::BuiltInTransport;
use super::dial::Dialer;
use super::http::TokenCache;
use super::url::Url;
use super::{Delivery, Outcome, Stage, StageError, tls};
use crate::clock::Clock;
use crate::outbox::credentials::Auth;
use crate::outbox::endpoint::{Endpoint, Mail, MailSettings, Route};
use crate::{Error, Result, Store};

pub(super) struct Mailer {
    endpoint: String,
    dialer: Dialer,
    is_smtps: bool,
    has_tls_settings: bool,
    tls: TlsClient,
    sign_in: SignIn,
    timeout: Duration,
}

enum SignIn {
    None,
    Password(Credentials),
    Token { user: String, tokens: Box<TokenCache> },
}

struct TlsClient {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
}

impl Mailer {
    pub(super) fn new(
        endpoint: &Endpoint,
        own: &MailSettings,
        url: &Url,
        context: (&Clock, Option<&Store>),
    ) -> Result<Self> {
        let (settings, server) = (&endpoint.settings, &own.server);
        if settings.drops_repeats() {
            return Err(Error::invalid(
                "idempotency_window is over 0s, and a mail server remembers no keys",
                "set it to \"0s\", or remove it",
            ));
        }
        message::check_addresses(&own.fields)
            .map_err(|problem| Error::invalid(problem, "write several recipients as a list"))?;
        for name in own.fields.headers.keys() {
            message::header_name(name).map_err(|problem| Error::invalid(problem, "remove it, or correct its name"))?;
        }
        if !url.rest.trim_start_matches('/').is_empty() {
            return Err(url.invalid("has a path or a query", "give only the host and the port"));
        }
        let is_smtps = url.scheme == "smtps";
        let dialer = Dialer::new(url.checked_host(if is_smtps { 465 } else { 587 }, server.guard())?);
        let name = ServerName::try_from(url.host().to_owned())
            .map_err(|_| url.invalid("has a host that no certificate can name", "check its spelling"))?;
        Ok(Self {
            endpoint: endpoint.name.clone(),
            dialer,
            is_smtps,
            has_tls_settings: server.tls.is_set(),
            tls: TlsClient { config: tls::client_config(&server.tls, "tls.ca", None)?, name },
            sign_in: SignIn::new(endpoint, own, url, context)?,
            timeout: settings.timeout(),
        })
    }

    fn connect(&self, deadline: Instant) -> Result<Session, StageError> {
        let socket = self.dialer.connect(deadline)?;
        let failed = |error: io::Error| Stage::Connection.failed(error.to_string());
        let (own, server) = (socket.tcp.local_addr().map_err(failed)?, socket.tcp.peer_addr().map_err(failed)?);
        let encryption = encryption(self.is_smtps, self.has_tls_settings, server.ip());
        Session::greet(Connection::new(socket), own.ip(), encryption, &self.tls)
    }
}

impl BuiltInTransport for Mailer {
    fn try_send(&self, delivery: &Delivery) -> Result<Outcome, StageError> {
        let fields = Mail::rendered(&delivery.body);
        let message = match fields.and_then(|mail| compose(&mail, &delivery.id, &self.endpoint)) {
            Ok(message) => message,
            Err(reason) => return Ok(Outcome::Rejected(reason)),
        };
        let deadline = Instant::now() + self.timeout;
        let mut session = self.connect(deadline)?;
        match &self.sign_in {
            SignIn::None => {}
            SignIn::Password(credentials) => session.sign_in(credentials)?,
            SignIn::Token { user, tokens } => {
                let token = tokens.get(deadline)?;
                let bare = token.header.to_str().unwrap_or_default().strip_prefix("Bearer ").unwrap_or_default();
                let signed_in = session.sign_in_with_token(&Credentials::new(user.clone(), bare.to_owned()));
                signed_in.inspect_err(|_| tokens.forget(&token, deadline))?;
            }
        }
        session.send(&message).inspect(|_| session.quit())
    }

    fn close(&self) {
        self.dialer.close();
        if let SignIn::Token { tokens, .. } = &self.sign_in {
            tokens.close();
        }
    }
}

/// A server on this machine seldom has a certificate that we could check, so there TLS is used only if it is set up.
fn encryption(is_smtps: bool, has_tls_settings: bool, server: IpAddr) -> Encryption {
    match is_smtps {
        true => Encryption::FromTheStart,
        false if server.to_canonical().is_loopback() && !has_tls_settings => Encryption::None,
        false => Encryption::StartTls,
    }
}

impl SignIn {
    fn new(endpoint: &Endpoint, own: &MailSettings, url: &Url, context: (&Clock, Option<&Store>)) -> Result<Self> {
        let server = &own.server;
        Ok(match (url.login_with(server.auth.as_ref())?, &server.auth) {
            (Some(it), _) => {
                Self::Password(Credentials::new(it.user.expose_secret().into(), it.password.expose_secret().into()))
            }
            (None, None) => Self::None,
            (None, Some(Auth::Oauth2(grant))) => {
                let user = grant.user.as_deref().or(own.fields.fixed_sender()).ok_or_else(|| {
                    Error::invalid(
                        "the address in mail.from comes from the event",
                        "name the mailbox in auth.oauth2.user",
                    )
                })?;
                let route = Route { tls: server.tls.clone(), proxy: None, guard: server.guard() };
                Self::Token {
                    user: user.to_owned(),
                    tokens: Box::new(TokenCache::new(grant, endpoint, &route, context)?),
                }
            }
            (None, Some(_)) => {
                return Err(Error::invalid(
                    "a mail server takes a user and a password, or OAuth2",
                    "use auth.basic or auth.oauth2",
                ));
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_tls() {
        let plain = |server: &str| encryption(false, false, server.parse().unwrap());
        assert_eq!(["127.0.0.1", "::1", "::ffff:127.0.0.1"].map(plain), [Encryption::None; 3]);
        assert_eq!(["192.168.1.5", "11.0.0.1", "fd12::1"].map(plain), [Encryption::StartTls; 3]);
    }
}
