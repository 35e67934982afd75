//! The programs in `examples/`, run as `cargo test` has built them.
#![cfg(unix)]

#[path = "../support/binary.rs"]
mod binary;
#[path = "../support/mod.rs"]
mod support;

mod bad_network;
mod manual;
mod quickstart;
mod storefront;
mod tills;

use std::path::{Path, PathBuf};

fn example(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_sealpost")).with_file_name("examples").join(name);
    assert!(path.exists(), "run `cargo build --examples` first, or all of `cargo test`");
    path
}
