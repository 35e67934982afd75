//! The HTTP server, over real loopback sockets.

mod client;
mod crowding;
mod lifecycle;
mod limits;
mod protocol;
