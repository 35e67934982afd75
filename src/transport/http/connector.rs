//! Opens connections for ureq. Whatever fails here failed before the request left.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

use http::Uri;
use rustls::ClientConfig;
use ureq::Error;
use ureq::config::Config;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{ConnectProxyConnector, ConnectionDetails, Connector, NextTimeout, Transport};

use super::socket::{ClientSocket, OUTPUT_BYTES, deadline};
use super::tls::TlsStream;
use crate::transport::dial::Dialer;
use crate::transport::{Stage, StageError, tls};

thread_local! {
    /// ureq does not say whether a request used a pooled connection, but it connects on the caller's thread.
    static DIALED: Cell<bool> = const { Cell::new(false) };
}

/// Runs a request, and says whether it needed a new connection.
pub(super) fn with_dial_flag<T>(request: impl FnOnce() -> T) -> (T, bool) {
    DIALED.set(false);
    (request(), DIALED.get())
}

/// ureq resolves before it looks in its pool. This does nothing, and leaves the lookup to [`HttpConnector`].
#[derive(Debug)]
pub(super) struct ResolveWhenDialing;

impl Resolver for ResolveWhenDialing {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        Ok(self.empty())
    }
}

/// Its clones share their lookups and TLS sessions.
#[derive(Clone, Debug)]
pub(super) struct HttpConnector {
    /// For the proxy, if there is one.
    pub(super) dialer: Arc<Dialer>,
    /// Set if the URL or its proxy needs it.
    pub(super) tls: Option<Arc<ClientConfig>>,
}

impl Connector for HttpConnector {
    type Out = Box<dyn Transport>;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<Self::Out>, Error> {
        DIALED.set(true);
        let deadline = deadline(details.timeout);
        // With a proxy, this calls back here for the connection to the proxy itself.
        let tunnel = ConnectProxyConnector::default().connect(details, None::<()>);
        let link: Self::Out = match tunnel.map_err(|error| wrap(proxy_failure(&error)))? {
            Some(tunnel) => Box::new(tunnel),
            None => {
                // Under TLS, the buffer that must hold a whole head is the one above this.
                let input_bytes = if details.needs_tls() { OUTPUT_BYTES } else { details.config.input_buffer_size() };
                Box::new(ClientSocket::new(self.dialer.connect(deadline).map_err(wrap)?, input_bytes))
            }
        };
        let Some(config) = self.tls.as_ref().filter(|_| details.needs_tls()) else { return Ok(Some(link)) };
        let left = NextTimeout { after: deadline.saturating_duration_since(Instant::now()).into(), ..details.timeout };
        let secured = TlsStream::start(config, link, details, left);
        Ok(Some(Box::new(secured.map_err(|error| wrap(Stage::Tls.failed(cause(&error))))?)))
    }
}

fn proxy_failure(error: &Error) -> StageError {
    let failure = failure_in(error).unwrap_or_else(|| Stage::Connection.failed(cause(error)));
    StageError { reason: format!("through the proxy: {}", failure.reason), ..failure }
}

fn cause(error: &Error) -> String {
    match error {
        Error::Io(error) => tls::error_in(error).map_or_else(|| error.to_string(), tls::explain),
        Error::Timeout(_) => "timed out".to_owned(),
        Error::ConnectProxyFailed(reason) => reason.clone(),
        Error::Tls(reason) => (*reason).to_owned(),
        _ => "the other side speaks another protocol".to_owned(),
    }
}

fn wrap(failure: StageError) -> Error {
    Error::Other(Box::new(failure))
}

pub(super) fn failure_in(error: &Error) -> Option<StageError> {
    if let Error::Other(error) = error { error.downcast_ref().cloned() } else { None }
}
