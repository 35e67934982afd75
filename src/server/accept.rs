//! Accepts connections and gives each a thread.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::{io, thread};

use super::conversation::{Service, converse};
use super::crowd::{Crowd, Seat};
use super::socket::{Socket, Timeouts};
use crate::limits::server::PATIENCE;

/// Returns once the crowd is closed and [`wake`] has been called.
pub(super) fn run(listener: &TcpListener, crowd: &Arc<Crowd>, service: &Arc<Service>, timeouts: Timeouts) {
    let mut failing = false;
    while !crowd.is_closed() {
        let started = listener.accept().and_then(|(stream, peer)| match crowd.admit(stream) {
            Some(seat) => spawn(seat, peer, Arc::clone(service), timeouts),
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
                crowd.make_room();
            }
        }
    }
}

fn spawn(seat: Seat, peer: SocketAddr, service: Arc<Service>, timeouts: Timeouts) -> io::Result<()> {
    let work = move || {
        let mut socket = Socket::new(seat, timeouts);
        if let Err(error) = converse(&mut socket, peer, &service) {
            tracing::debug!(%peer, %error, "connection ended");
        }
        // Before the seat is given up, so that what the handler owns is released when `shutdown` returns.
        drop(service);
    };
    thread::Builder::new().name("sealpost-http".into()).spawn(work).map(drop)
}

/// A blocked `accept` can only be ended portably by a connection.
pub(super) fn wake(mut address: SocketAddr) -> io::Result<()> {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    TcpStream::connect_timeout(&address, PATIENCE).map(drop)
}
