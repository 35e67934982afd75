//! TLS over a [`TimedSocket`], whose deadlines and place among the connections thus cover the handshake too.

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;

use http::uri::{Authority, Scheme};
use http::{Request, StatusCode, Uri, header};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use rustls_acme::acme::ACME_TLS_ALPN_NAME;

use super::acme;
use super::certificate::Current;
use crate::clock::Clock;
use crate::inbox::throttle::Throttle;
use crate::server::framing::{Phase, Wire};
use crate::server::service::{Service, serve_connection};
use crate::server::socket::TimedSocket;
use crate::transport::tls::{PROVIDER, error_in};

/// The first byte that a TLS client sends.
const HANDSHAKE_RECORD: u8 = 22;

pub(crate) struct Acceptor {
    config: Arc<ServerConfig>,
    failures: Throttle<()>,
    clock: Clock,
}

impl Acceptor {
    pub(super) fn new(current: Arc<Current>) -> Self {
        let builder = ServerConfig::builder_with_provider(Arc::clone(&PROVIDER));
        let builder = builder.with_safe_default_protocol_versions().expect("ring supports the default versions");
        let mut config = builder.with_no_client_auth().with_cert_resolver(current);
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec(), ACME_TLS_ALPN_NAME.to_vec()];
        Self { config: Arc::new(config), failures: Throttle::default(), clock: Clock::system() }
    }

    pub(in crate::server) fn serve(
        &self,
        socket: &mut TimedSocket,
        peer: SocketAddr,
        service: &Service,
    ) -> io::Result<()> {
        let mut first = [0];
        socket.read_exact(&mut first)?;
        if first != [HANDSHAKE_RECORD] {
            let reason = "this port speaks HTTPS: start the URL with https://";
            return service.refuse(socket, peer, None, StatusCode::BAD_REQUEST, reason);
        }
        let mut tls = ServerConnection::new(Arc::clone(&self.config)).map_err(io::Error::other)?;
        tls.read_tls(&mut first.as_slice())?;
        while tls.is_handshaking() {
            tls.complete_io(socket).inspect_err(|error| self.log_failure(peer, error))?;
        }
        let is_challenge = tls.alpn_protocol() == Some(ACME_TLS_ALPN_NAME);
        let mut stream = TlsStream(StreamOwned::new(tls, socket));
        let served = if is_challenge { Ok(()) } else { serve_connection(&mut stream, peer, service) };
        // The peer may be gone, or the deadline past.
        stream.close().ok();
        served
    }

    /// This is the only sign that a sender does not accept our certificate.
    fn log_failure(&self, peer: SocketAddr, error: &io::Error) {
        if let Some(cause) = error_in(error)
            && let Some(repeats) = self.failures.admit((), &self.clock)
        {
            tracing::warn!(%peer, %cause, repeats, "a TLS handshake failed");
        }
    }
}

impl ResolvesServerCert for Current {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        if rustls_acme::is_tls_alpn_challenge(&hello) {
            return acme::answer_challenge(hello);
        }
        self.get().map(|certificate| certificate.key)
    }
}

/// Tells a handler that the request came over TLS.
pub(crate) fn with_https_uri(mut request: Request<Vec<u8>>, own: SocketAddr) -> Request<Vec<u8>> {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let mut parts = request.uri().clone().into_parts();
    parts.scheme = Some(Scheme::HTTPS);
    parts.authority = parts.authority.or(host).or_else(|| own.to_string().parse().ok());
    if let Ok(uri) = Uri::from_parts(parts) {
        *request.uri_mut() = uri;
    }
    request
}

struct TlsStream<'a>(StreamOwned<ServerConnection, &'a mut TimedSocket>);

impl TlsStream<'_> {
    fn close(&mut self) -> io::Result<()> {
        self.0.conn.send_close_notify();
        self.0.flush()
    }
}

impl Wire for TlsStream<'_> {
    fn enter(&mut self, phase: Phase) -> io::Result<()> {
        if phase == Phase::Linger {
            self.close()?;
        }
        self.0.sock.enter(phase)
    }

    fn reserve_memory(&mut self, body_bytes: usize) -> bool {
        self.0.sock.reserve_memory(body_bytes)
    }

    fn may_keep_alive(&self) -> bool {
        self.0.sock.may_keep_alive()
    }
}

impl Read for TlsStream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for TlsStream<'_> {
    /// Without the flush, rustls would keep a failure to send for the next call.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = self.0.write(bytes)?;
        self.0.flush().map(|()| taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
