//! Peers: a box calls a hub, and events go both ways. `docs/development/peer-protocol.md` describes the exchange.
//!
//! `frame`, `batch`, `exchange`, `denial` and `code` are the formats. `order`, `outgoing`, `incoming` and `contact` are
//! what either side does with its file. `report` is what a box tells of itself, and `terms` what its hub asks of it.
//! `hub_side`, `box_side`, `admit`, `joining` and `self_join` make and read requests and answers, with no socket or
//! thread: those are in `hub`, `dialer` and `handle`.

mod admit;
mod allowance;
mod batch;
mod box_side;
mod code;
mod contact;
mod denial;
mod diagnosis;
mod dialer;
mod exchange;
mod frame;
mod handle;
mod hub;
mod hub_side;
mod incoming;
mod invite;
mod joining;
mod order;
mod outgoing;
mod report;
mod self_join;
#[cfg(feature = "_proofs")]
pub(crate) mod stepped;
mod terms;

pub use self::handle::Link;
pub use self::hub::Hub;
pub use self::invite::{Invitation, Invite};
