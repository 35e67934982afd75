//! All that happens to an event between the log and the wire, whether a relay or a link carries it.
//!
//! `plan` and `route` give it its deliveries, `prepare` says whether one may go and as what bytes, and `settle` writes
//! down what came of it.

#[cfg(feature = "traces")]
pub(crate) mod attempt_log;
pub(crate) mod backlog;
pub(crate) mod event;
pub(crate) mod local;
pub(crate) mod mirror;
pub(crate) mod plan;
pub(crate) mod prepare;
pub(crate) mod release;
pub(crate) mod render;
pub(crate) mod renew;
mod reply;
pub(crate) mod route;
pub(crate) mod settle;
pub(crate) mod tally;
