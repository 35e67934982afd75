//! A thread-based HTTP/1.1 server. `framing` parses requests, `service` answers them, `socket` keeps the deadlines,
//! and `connections` decides which connection to close when the server is full. `tls` makes it HTTPS.

mod accept;
mod connections;
pub(crate) mod framing;
mod service;
mod socket;
#[cfg(feature = "https")]
pub(crate) mod tls;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use http::request::Parts;
use http::{Request, Response};

use crate::text::{counted, plural};
use crate::threads::Threads;
use crate::{Error, Receiver, Result, limits};
use accept::Serve;
use connections::Connections;
use service::{BodyLimit, RequestHandler, Service, serve_connection};
use socket::Timeouts;

/// A running HTTP server, with a thread for each connection. Dropping it stops it without blocking.
///
/// Needs the `server` feature. It speaks plain HTTP, unless given `ServerBuilder::tls` of the `https` feature.
///
/// ```
/// use sealpost::{Server, http::Response};
///
/// let server = Server::bind("127.0.0.1:0")?.start(|request| Response::new(request.into_body()))?;
/// println!("echoing at http://{}", server.address());
/// server.shutdown(std::time::Duration::from_secs(5))?;
/// # Ok::<(), sealpost::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "the server stops when this is dropped"]
pub struct Server {
    address: SocketAddr,
    connections: Arc<Connections>,
    acceptor: Threads,
    /// Keeps the certificate current, if there is one.
    refresher: Option<Threads>,
}

impl Server {
    /// Takes a port, such as `"127.0.0.1:8787"`. With port 0 the system picks one. Clients wait until
    /// [`start`](ServerBuilder::start).
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the port is taken or not allowed, or the address is not this machine's. [`Error::Invalid`] if
    /// `address` cannot be read or resolved.
    pub fn bind(address: impl ToSocketAddrs + fmt::Display) -> Result<ServerBuilder> {
        let explain = |error| cannot_listen(&address, error);
        let listener = TcpListener::bind(&address).map_err(explain)?;
        Ok(ServerBuilder {
            address: listener.local_addr().map_err(explain)?,
            listener,
            body_limit: Box::new(|_| limits::server::BODY_BYTES),
            connections: Connections::new(),
            timeouts: Timeouts::default(),
            #[cfg(feature = "https")]
            tls: None,
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Takes no more requests, and waits for those under way to be answered.
    ///
    /// # Errors
    ///
    /// [`Error::Timeout`] if connections were still open after `timeout`. They are cut off.
    pub fn shutdown(mut self, timeout: Duration) -> Result<()> {
        let started = Instant::now();
        // The port is free once the acceptor has ended, so it is waited for even if `timeout` is zero.
        self.acceptor.join(accept::END_TIME);
        let cut = self.connections.drain(timeout);
        if let Some(refresher) = &mut self.refresher {
            refresher.join(timeout.saturating_sub(started.elapsed()));
        }
        match cut {
            0 => Ok(()),
            cut => Err(Error::timeout(
                format!(
                    "{} to {} {} cut off at shutdown",
                    counted(cut as u64, "request"),
                    self.address,
                    plural(cut as u64, "was|were")
                ),
                "their senders got no answer, so they will send them again",
            )),
        }
    }
}

fn cannot_listen(address: &impl fmt::Display, error: io::Error) -> Error {
    let what = format!("cannot listen on {address}");
    let advice = match error.kind() {
        io::ErrorKind::AddrInUse => "the port is in use\n  stop the program that has it, or choose another port",
        io::ErrorKind::PermissionDenied => {
            "permission denied\n  choose a port above 1023, or give the program CAP_NET_BIND_SERVICE"
        }
        io::ErrorKind::AddrNotAvailable => {
            "this machine has no such address\n  use 127.0.0.1 for this machine alone, or 0.0.0.0 for all its networks"
        }
        _ => return Error::invalid(format!("{what}: {error}"), "write an address and a port, such as 127.0.0.1:8787"),
    };
    Error::io(what, io::Error::new(error.kind(), advice))
}

/// A port that is taken but not yet served, and the server's settings. From [`Server::bind`].
///
/// Needs the `server` feature.
#[must_use = "nothing is served until `start`"]
pub struct ServerBuilder {
    listener: TcpListener,
    address: SocketAddr,
    body_limit: BodyLimit,
    connections: Connections,
    timeouts: Timeouts,
    #[cfg(feature = "https")]
    tls: Option<tls::Refresher>,
}

impl ServerBuilder {
    /// Where the server will listen.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Speaks HTTPS, and nothing else. Each request's URI then starts with `https://`. Needs the `https` feature.
    ///
    /// `store` keeps the keys that sealpost makes, and shows the certificate in its status, metrics and alerts.
    ///
    /// # Errors
    ///
    /// Those of [`Tls::check`](crate::Tls::check). Also if the store cannot be read or written.
    #[cfg(feature = "https")]
    pub fn tls(mut self, store: &crate::Store, tls: tls::Tls) -> Result<Self> {
        self.tls = Some(tls::Refresher::new(store, &tls, self.address)?);
        Ok(self)
    }

    /// The largest body, in bytes, for a request with this head. A larger one gets 413. Default: 1 MiB.
    pub fn body_limit(mut self, limit: impl Fn(&Parts) -> usize + Send + Sync + 'static) -> Self {
        self.body_limit = Box::new(limit);
        self
    }

    /// Connections open at once. To admit another, the one that has kept us waiting longest is closed. Default: 512.
    pub fn max_connections(mut self, count: usize) -> Self {
        self.connections.max_connections = count;
        self
    }

    /// Raises that limit by a number that may change while the server runs.
    #[cfg(feature = "link")]
    pub(crate) fn extra_connections(mut self, count: Arc<std::sync::atomic::AtomicUsize>) -> Self {
        self.connections.extra_connections = count;
        self
    }

    /// Memory for all request bodies together, beyond 64 KiB each. To make room, the oldest upload is cut off.
    /// Default: 64 MiB.
    pub fn max_buffered_bytes(mut self, bytes: usize) -> Self {
        self.connections.max_buffered_bytes = bytes;
        self
    }

    /// How long a request's head may take to arrive, and so may a TLS handshake. Default: 10 s.
    pub fn head_timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.head = timeout;
        self
    }

    /// How far a request's body, or a response, may fall behind a rate of 1,000 bytes a second. Default: 60 s.
    pub fn body_timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.body = timeout;
        self
    }

    /// How long a connection may sit between requests. Default: 75 s.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.idle = timeout;
        self
    }

    /// Serves an inbox at `POST /hooks/<source>`, with each source's own size limit.
    ///
    /// # Errors
    ///
    /// As for [`start`](Self::start).
    pub fn start_hooks(self, receiver: Receiver) -> Result<Server> {
        let sources = receiver.clone();
        // A small body for an unknown source is read, so that the answer names the real mistake: 404, not 413.
        self.body_limit(move |head| sources.body_limit(&head.uri).unwrap_or(limits::server::BODY_BYTES))
            .start(move |request| receiver.route(&request))
    }

    /// Answers each request with `handler`, on its connection's thread.
    ///
    /// The request's extensions hold the peer's [`SocketAddr`]. The server sets `Content-Length` and `Connection`,
    /// and leaves out the body for `HEAD`. A panic in the handler is answered with 500.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if `max_connections` or a time-out is zero. [`Error::Io`] if no thread can be started.
    pub fn start(
        self,
        handler: impl Fn(Request<Vec<u8>>) -> Response<Vec<u8>> + Send + Sync + 'static,
    ) -> Result<Server> {
        let Self { listener, address, body_limit, connections, timeouts, .. } = self;
        if connections.max_connections == 0 || timeouts.shortest().is_zero() {
            return Err(Error::invalid(
                format!("the server on {address} could take no request"),
                "set max_connections and each time-out above zero",
            ));
        }
        #[cfg(feature = "https")]
        let (serve, refresher) = match self.tls {
            Some(tls) => (over_tls(tls.acceptor(), address, Box::new(handler), body_limit), Some(tls.start()?)),
            None => (in_the_clear(Box::new(handler), body_limit), None),
        };
        #[cfg(not(feature = "https"))]
        let (serve, refresher) = (in_the_clear(Box::new(handler), body_limit), None);
        let connections = Arc::new(connections);
        let (to_close, to_fill) = (Arc::clone(&connections), Arc::clone(&connections));
        let acceptor = Threads::new("server").on_stop(move || accept::stop(&to_close, address));
        acceptor.spawn("accept", move |_| accept::run(&listener, &to_fill, &serve, timeouts))?;
        Ok(Server { address, connections, acceptor, refresher })
    }
}

fn in_the_clear(handler: RequestHandler, body_limit: BodyLimit) -> Arc<Serve> {
    let service = Service::new(handler, body_limit);
    Arc::new(move |socket, peer| serve_connection(socket, peer, &service))
}

#[cfg(feature = "https")]
fn over_tls(tls: tls::Acceptor, address: SocketAddr, handler: RequestHandler, body_limit: BodyLimit) -> Arc<Serve> {
    let service = Service::new(Box::new(move |request| handler(tls::with_https_uri(request, address))), body_limit);
    Arc::new(move |socket, peer| tls.serve(socket, peer, &service))
}

crate::secret::debug_fields!(ServerBuilder: address);
