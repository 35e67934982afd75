//! When a delivery leaves, and how many at once: the schedule, leases and senders.

mod admission;
mod batch;
mod breaker;
mod clock_step;
mod configured;
mod driver;
pub(crate) mod endpoint_worker;
pub(crate) mod endpoints;
pub(crate) mod engine;
mod fetch;
mod gather;
mod handle;
pub(crate) mod job;
mod lease;
mod pool;
mod read_ahead;
pub(crate) mod role;
mod schedule;
pub(crate) mod sender;

pub use self::handle::{Relay, RelayBuilder};
