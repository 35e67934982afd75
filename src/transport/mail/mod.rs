//! Delivery as mail, over SMTP. Each attempt has a connection of its own.

mod connection;
mod message;
mod session;

use std::io;
use std::net::{IpAddr, Shutdown, TcpStream};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use lettre::transport::smtp::authentication::Credentials;
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use secrecy::ExposeSecret;

use self::connection::Connection;
pub(super) use self::message::compose;
use self::session::{Encryption, Session};
use super::built_in::BuiltInTransport;
use super::dial::connect_to_any;
use super::dns::Host;
use super::tls::{self, Certificates};
use super::url::{Login, Url};
use super::{Delivery, Outcome, Stage, StageError};
use crate::outbox::credentials::{Auth, Tls};
use crate::outbox::endpoint::{Endpoint, Mail, MailSettings};
use crate::{Error, Result};

pub(super) struct Mailer {
    endpoint: String,
    host: Host,
    is_smtps: bool,
    has_tls_settings: bool,
    tls: TlsClient,
    credentials: Option<Credentials>,
    timeout: Duration,
    /// Those of the attempts in flight. `None` once closed.
    sockets: Mutex<Option<Vec<Weak<TcpStream>>>>,
}

struct TlsClient {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
}

impl Mailer {
    pub(super) fn new(endpoint: &Endpoint, own: &MailSettings, url: &Url) -> Result<Self> {
        let (settings, server) = (&endpoint.settings, &own.server);
        if settings.drops_repeats() {
            return Err(Error::invalid(
                "idempotency_window is over 0s, and a mail server remembers no keys",
                "set it to \"0s\", or remove it",
            ));
        }
        message::check(&own.fields).map_err(|problem| Error::invalid(problem, "write several recipients as a list"))?;
        if !url.rest.trim_start_matches('/').is_empty() {
            return Err(url.invalid("has a path or a query", "give only the host and the port"));
        }
        url.check_address(server.guard())?;
        let is_smtps = url.scheme == "smtps";
        let port = url.authority.port_u16().unwrap_or(if is_smtps { 465 } else { 587 });
        Ok(Self {
            endpoint: endpoint.name.clone(),
            host: Host::new(url.host(), port, server.guard()),
            is_smtps,
            has_tls_settings: server.tls.is_set(),
            tls: TlsClient::new(url, &server.tls)?,
            credentials: credentials(url, server.auth.as_ref())?,
            timeout: settings.timeout(),
            sockets: Mutex::new(Some(Vec::new())),
        })
    }

    fn connect(&self, deadline: Instant) -> Result<Session, StageError> {
        let failed =
            |error: io::Error| Stage::Connection.failed_in(&format!("{}:{}", self.host.name, self.host.port), &error);
        let tcp = Arc::new(connect_to_any(&self.host.addresses(deadline)?, deadline).map_err(failed)?);
        match &mut *self.sockets.lock() {
            Some(sockets) => {
                sockets.retain(|socket| socket.strong_count() > 0);
                sockets.push(Arc::downgrade(&tcp));
            }
            None => return Err(Stage::Connection.failed("the relay is stopping")),
        }
        tcp.set_nodelay(true).map_err(failed)?;
        let (own, server) = (tcp.local_addr().map_err(failed)?, tcp.peer_addr().map_err(failed)?);
        let encryption = encryption(self.is_smtps, self.has_tls_settings, server.ip());
        Session::greet(Connection::new(tcp, deadline), own.ip(), encryption, &self.tls)
    }
}

impl BuiltInTransport for Mailer {
    fn try_send(&self, delivery: &Delivery) -> Result<Outcome, StageError> {
        let fields = Mail::rendered(&delivery.body);
        let message = match fields.and_then(|mail| compose(&mail, &delivery.id, &self.endpoint)) {
            Ok(message) => message,
            Err(reason) => return Ok(Outcome::Rejected(reason)),
        };
        let mut session = self.connect(Instant::now() + self.timeout)?;
        self.credentials.iter().try_for_each(|credentials| session.sign_in(credentials))?;
        session.send(&message).inspect(|_| session.quit())
    }

    fn close(&self) {
        for socket in self.sockets.lock().take().iter().flatten().filter_map(Weak::upgrade) {
            // It fails if the server has closed it already.
            let _ = socket.shutdown(Shutdown::Both);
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

fn credentials(url: &Url, auth: Option<&Auth>) -> Result<Option<Credentials>> {
    let of = |login: &Login| Credentials::new(login.user.expose_secret().into(), login.password.expose_secret().into());
    match (auth, &url.login) {
        (None, login) => Ok(login.as_ref().map(of)),
        (Some(_), Some(_)) => Err(url.invalid("holds a user, and auth is set too", "keep one of them")),
        (Some(Auth::Basic { user, password }), None) => Ok(Some(of(&Login::read(user, password.as_ref())?))),
        (Some(_), None) => Err(Error::invalid("a mail server takes a user and a password", "use auth.basic")),
    }
}

impl TlsClient {
    fn new(url: &Url, settings: &Tls) -> Result<Self> {
        let name = ServerName::try_from(url.host().to_owned())
            .map_err(|_| url.invalid("has a host that no certificate can name", "check its spelling"))?;
        let Certificates { ca, client } = Certificates::read(settings)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(ca.unwrap_or_else(|| tls::SYSTEM_ROOTS.clone()));
        if roots.is_empty() {
            roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
        }
        let unusable = |error: &dyn std::error::Error| Error::invalid(format!("tls: {error}"), "check its files");
        let builder = ClientConfig::builder_with_provider(Arc::clone(&tls::PROVIDER));
        let builder = builder.with_safe_default_protocol_versions().map_err(|error| unusable(&error))?;
        let builder = builder.with_root_certificates(roots);
        let config = match client {
            Some(client) => {
                let key = PrivateKeyDer::from_pem_slice(&client.key_pem).map_err(|error| unusable(&error))?;
                builder.with_client_auth_cert(client.chain, key).map_err(|error| unusable(&error))?
            }
            None => builder.with_no_client_auth(),
        };
        Ok(Self { config: Arc::new(config), name })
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
