//! All that happens to an event between the log and the wire.

pub(crate) mod contract;
pub(crate) mod filter;
mod render;
pub(crate) mod route;
pub(crate) mod shape;
pub(crate) mod tally;
