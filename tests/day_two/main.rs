//! Copies, moves, restores and renames of a shop that is in use.
#![cfg(unix)]

#[path = "../support/binary.rs"]
mod binary;
#[cfg(feature = "nats")]
#[path = "../support/broker.rs"]
mod broker;
#[path = "../support/mod.rs"]
mod support;

mod configs;
mod copies;
mod helpers;
mod moves;
mod renames;
mod restores;
#[cfg(feature = "nats")]
mod streams;
mod tokens;
