//! Accepts connections and gives each a thread.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use super::connections::{Connections, Permit};
use super::socket::{TimedSocket, Timeouts};
use crate::{Result, threads};

/// Serves one connection, in the clear or under TLS.
pub(super) type Serve = dyn Fn(&mut TimedSocket, SocketAddr) -> io::Result<()> + Send + Sync;

const WAKE_TIMEOUT: Duration = Duration::from_millis(500);

/// How long a shutdown waits for [`run`] to return. It never does if the system refuses the connection that wakes it.
pub(super) const END_TIME: Duration = Duration::from_secs(5);

/// Returns once [`stop`] has been called.
pub(super) fn run(
    listener: &TcpListener,
    connections: &Arc<Connections>,
    serve: &Arc<Serve>,
    timeouts: Timeouts,
) -> Result<()> {
    let mut failing = false;
    while !connections.is_closed() {
        let started = listener.accept().and_then(|(stream, peer)| match connections.admit(stream) {
            Some(permit) => spawn(permit, peer, Arc::clone(serve), timeouts),
            None => Ok(()),
        });
        match started {
            Ok(()) => failing = false,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                if !failing {
                    tracing::warn!(%error, "cannot take a connection; closing the slowest to make room");
                }
                failing = true;
                // Out of descriptors or threads, so the server is full before its own cap.
                connections.evict_and_wait();
            }
        }
    }
    Ok(())
}

fn spawn(permit: Permit, peer: SocketAddr, serve: Arc<Serve>, timeouts: Timeouts) -> io::Result<()> {
    let work = move || {
        let mut socket = TimedSocket::new(permit, timeouts);
        if let Err(error) = serve(&mut socket, peer) {
            tracing::debug!(%peer, %error, "connection ended");
        }
        // Before the permit is dropped, so that what the handler owns is released when `shutdown` returns.
        drop(serve);
    };
    threads::detach("http", work)
}

/// A blocked `accept` can only be ended portably by a connection.
pub(super) fn stop(connections: &Connections, mut address: SocketAddr) {
    connections.close();
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    TcpStream::connect_timeout(&address, WAKE_TIMEOUT).ok();
}
