//! Tries to break the promises of `docs/guarantees.md`.
//!
//! Every harness runs the same two programs: a `shop` that sends, and a `warehouse` that receives. All that they and
//! their peers are told goes into a `journal`, and the one checker in `check` compares that with the files.
//!
//! They step the relay and the inbox by hand, through `sealpost::internals`. Kill points and planted bugs go by the
//! names that `kill_point!` and `planted_bug!` give them in `src/`.

mod check;
mod disk;
mod faults;
mod journal;
mod kills;
#[allow(dead_code, reason = "the loads need only the sizes of batches")]
#[path = "../../src/basics/limits.rs"]
mod limits;
mod load;
mod long;
mod loopback;
mod network;
mod old_files;
mod payload;
mod power_cuts;
mod shop;
mod sim;
mod simulation;
mod upkeep;
mod warehouse;

use std::fs;
use std::path::Path;

use tempfile::TempDir;

/// In memory where that can be had: no harness relies on a real sync, and together they make millions.
fn scratch() -> TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

fn copy_files(from: &Path, to: &Path) {
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}
