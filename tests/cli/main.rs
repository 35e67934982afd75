//! The `sealpost` binary, run as a user runs it.
#![cfg(unix)]

#[path = "../support/binary.rs"]
mod binary;

mod config;
mod emit;
mod init;
mod listen;
mod manual;
