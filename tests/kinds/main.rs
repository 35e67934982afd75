//! The kinds of endpoint. `table` runs the same scenarios against every kind. The other tests are of what only
//! commands or local endpoints do, of cancelling, and of the SQL views. What only mail or NATS does is in `tests/interop`.
#![cfg(unix)]

#[path = "../support/binary.rs"]
mod binary;
#[cfg(feature = "nats")]
#[path = "../support/broker.rs"]
mod broker;
#[path = "../support/mod.rs"]
mod support;

mod cancel;
mod commands;
mod destinations;
mod local;
mod scenarios;
mod shop;
mod table;
mod views;
