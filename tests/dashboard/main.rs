//! The dashboard, through its `http` types and through `serve`. A real browser drives it in `tests/interop`.

#[path = "../support/binary.rs"]
mod binary;
#[path = "../support/mod.rs"]
mod support;

mod client;
mod forms;
mod health;
mod helpers;
mod pages;
mod repairs;
mod roles;
mod serve;
mod sign_in;
mod text;
