//! Peers. `helpers` steps the exchange between real files by hand; `sockets` and `commands` run it for real.
#![cfg(unix)]

#[path = "../support/binary.rs"]
mod binary;
#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod commands;
mod costs;
mod exchange;
mod fleet;
mod groups;
mod helpers;
mod joining;
mod mirrors;
mod old_files;
mod old_fleet;
mod other_box;
mod repairs;
mod replays;
mod restarts;
mod rewinds;
mod slow;
mod sockets;
mod timers;
