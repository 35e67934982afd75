//! Where a broker is, how to sign in to it, and the current connection.

use std::error::Error as _;
use std::future;
use std::sync::Arc;
use std::time::Instant;

use async_nats::jetstream::{Context, ContextBuilder};
use async_nats::{ConnectError, ConnectErrorKind, ConnectOptions};
use parking_lot::Mutex;
use secrecy::ExposeSecret;

use super::client_thread::ClientThread;
use crate::outbox::credentials::{Auth, Tls};
use crate::outbox::endpoint::address::Guard;
use crate::text::excerpt;
use crate::transport::dns::Host;
use crate::transport::url::Url;
use crate::transport::{Stage, StageError, tls};
use crate::{Error, Result, limits};

const DEFAULT_PORT: u16 = 4222;

pub(super) struct Broker {
    host: Host,
    options: ConnectOptions,
    /// Held while connecting, so that senders share one connection.
    connection: Mutex<Option<BrokerConnection>>,
    /// Apart from the connection, so that closing need not wait for a sender that is connecting.
    client_thread: Mutex<ThreadState>,
}

enum ThreadState {
    Unused,
    Latest(Arc<ClientThread>),
    Closed,
}

#[derive(Clone)]
pub(super) struct BrokerConnection {
    pub(super) client_thread: Arc<ClientThread>,
    pub(super) jetstream: Context,
}

impl Broker {
    pub(super) fn new(url: &Url, auth: Option<&Auth>, tls: &Tls, guard: Guard) -> Result<Self> {
        if !matches!(url.scheme.as_str(), "nats" | "tls") || !matches!(url.rest.as_str(), "" | "/") {
            return Err(url.invalid("is not a NATS server", "write nats://HOST:PORT or tls://HOST:PORT, with no path"));
        }
        let host = url.checked_host(DEFAULT_PORT, guard)?;
        let options = sign_in(url, auth)?
            .name("sealpost")
            // Only addresses that the guard has seen are dialled.
            .ignore_discovered_servers()
            .tls_server_name(url.host())
            .tls_client_config(Arc::unwrap_or_clone(tls::client_config(tls, "tls.ca", None)?));
        Ok(Self {
            host,
            options: if url.scheme == "tls" || tls.is_set() {
                options.require_tls(true)
            } else {
                options.tls_optional()
            },
            connection: Mutex::new(None),
            client_thread: Mutex::new(ThreadState::Unused),
        })
    }

    pub(super) fn connection(&self, deadline: Instant) -> Result<BrokerConnection, StageError> {
        let mut current =
            self.connection.try_lock_until(deadline).ok_or_else(|| Stage::Connection.failed("timed out"))?;
        if let Some(connection) = current.as_ref().filter(|connection| !connection.client_thread.has_ended()) {
            return Ok(connection.clone());
        }
        Ok(current.insert(self.connect(deadline)?).clone())
    }

    /// Ends the work in flight, and refuses any more.
    pub(super) fn close(&self) {
        if let ThreadState::Latest(client_thread) =
            std::mem::replace(&mut *self.client_thread.lock(), ThreadState::Closed)
        {
            client_thread.end();
        }
    }

    fn connect(&self, deadline: Instant) -> Result<BrokerConnection, StageError> {
        let servers: Vec<_> =
            self.host.addresses(deadline)?.iter().map(|address| format!("nats://{address}")).collect();
        let client_thread = self.start_thread()?;
        let listener = client_thread.listener();
        let time_each = deadline.saturating_duration_since(Instant::now()) / servers.len().max(1) as u32;
        let options = (self.options.clone().connection_timeout(time_each)).event_callback(move |event| {
            listener(event);
            future::ready(())
        });
        // Each caller keeps its own deadline.
        let jetstream = ContextBuilder::new().timeout(limits::REQUEST_TIME);
        let connect = async move { options.connect(servers).await.map(|client| jetstream.build(client)) };
        let connected = client_thread.run(Stage::Connection, deadline, connect);
        let jetstream = connected
            .and_then(|result| result.map_err(|error| self.explain(&error)))
            .inspect_err(|_| client_thread.end())?;
        Ok(BrokerConnection { client_thread, jetstream })
    }

    fn start_thread(&self) -> Result<Arc<ClientThread>, StageError> {
        let mut state = self.client_thread.lock();
        if matches!(*state, ThreadState::Closed) {
            return Err(Stage::Connection.failed("stopping"));
        }
        let client_thread =
            Arc::new(ClientThread::start().map_err(|error| Stage::Connection.failed(error.to_string()))?);
        *state = ThreadState::Latest(Arc::clone(&client_thread));
        Ok(client_thread)
    }

    fn explain(&self, error: &ConnectError) -> StageError {
        let tls_error = error.source().and_then(|source| tls::error_in(source.downcast_ref()?));
        let (stage, cause) = match (tls_error, error.kind()) {
            (Some(error), _) => (Stage::Tls, tls::explain(error)),
            (None, ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation) => {
                (Stage::Connection, "the broker refused the credentials; check auth".to_owned())
            }
            (None, ConnectErrorKind::Tls) => (Stage::Tls, excerpt(error.to_string().as_bytes())),
            (None, _) => (Stage::Connection, excerpt(error.to_string().as_bytes())),
        };
        stage.failed(format!("{}: {cause}", self.host.label()))
    }
}

fn sign_in(url: &Url, auth: Option<&Auth>) -> Result<ConnectOptions> {
    Ok(match (auth, url.login_with(auth)?) {
        // As in every NATS client, a lone name in the URL is a token.
        (None, Some(login)) if login.password.expose_secret().is_empty() => {
            ConnectOptions::with_token(login.user.expose_secret().into())
        }
        (_, Some(it)) => {
            ConnectOptions::with_user_and_password(it.user.expose_secret().into(), it.password.expose_secret().into())
        }
        (None | Some(Auth::Basic { .. }), None) => ConnectOptions::new(),
        (Some(Auth::Bearer(token)), _) => ConnectOptions::with_token(token.0.resolve()?.expose_secret().into()),
        (Some(Auth::NatsCredentials(text)), _) => with_credentials(text.0.resolve()?.expose_secret())?,
        (Some(Auth::Oauth2(_)), _) => {
            return Err(Error::invalid("auth.oauth2 does not work with NATS", "use basic, bearer or nats_credentials"));
        }
    })
}

fn with_credentials(text: &str) -> Result<ConnectOptions> {
    if text.starts_with("SU") && text.chars().all(|c| c.is_ascii_alphanumeric()) {
        return Ok(ConnectOptions::with_nkey(text.to_owned()));
    }
    // The client's parser needs the newline that was trimmed from the end.
    ConnectOptions::with_credentials(&format!("{text}\n")).map_err(|_| {
        Error::invalid(
            "auth.nats_credentials is neither a .creds file nor a user's NKey seed",
            "give it as \"file:PATH\"",
        )
    })
}
