//! The long run. `tests/proofs/run` starts it.
#![cfg(unix)]

use std::panic::{self, AssertUnwindSafe};
use std::thread;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::{faults, kills, power_cuts, simulation};

/// Calls `run` for each of `cases` seeds, on every core, and reports the sum of what it returns as so many `units`. It goes on past
/// the first few failures, since a run takes long.
fn sweep(name: &'static str, cases: u64, units: &str, run: impl Fn(u64) -> usize + Sync) {
    let first = std::env::var("FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let style = ProgressStyle::with_template("{msg:12} {wide_bar} {pos}/{len}, {eta} left").unwrap();
    let (bar, started) = (ProgressBar::new(cases).with_style(style).with_message(name), Instant::now());
    let (seeds, total, failed) = (Mutex::new(first..first + cases), Mutex::new(0), Mutex::new(Vec::new()));
    let next_seed = || seeds.lock().next().filter(|_| failed.lock().len() < 20);
    let work = || {
        while let Some(seed) = next_seed() {
            match panic::catch_unwind(AssertUnwindSafe(|| run(seed))) {
                Ok(count) => *total.lock() += count,
                Err(_) => failed.lock().push(seed),
            }
            bar.inc(1);
        }
    };
    thread::scope(|scope| (0..thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work)));
    bar.finish_and_clear();
    let (total, failed) = (total.into_inner(), failed.into_inner());
    assert!(failed.is_empty(), "{name}: these failed: {failed:?}");
    eprintln!("{name}: {cases} passed, with {total} {units}, in {:.0?}", started.elapsed());
}

#[test]
#[ignore = "part of the long run"]
fn kills() {
    sweep("kill trials", 500, "kills", kills::run);
    sweep("backlogs", 100, "kills", kills::run_with_backlog);
    sweep("stalls", 3, "takeovers", |seed| {
        kills::stall(seed);
        1
    });
}

#[test]
#[ignore = "part of the long run"]
fn power_cuts() {
    sweep("recordings", 200, "disk images", |seed| {
        power_cuts::run(seed, 50);
        50
    });
    sweep("backlogs", 20, "disk images", |seed| {
        power_cuts::run_with_backlog(seed, 50);
        50
    });
}

#[test]
#[ignore = "part of the long run"]
fn disk_faults() {
    let calls = faults::calls(0);
    sweep("disk calls", calls.len() as u64, "faults", |call| faults::run(0, call as usize % calls.len(), &calls));
}

#[test]
#[ignore = "part of the long run"]
fn simulation() {
    sweep("seeds", 10_000, "requests", simulation::run);
}

#[test]
#[ignore = "part of the long run"]
fn rules() {
    sweep("rule seeds", 2000, "steps", simulation::backlog::run);
}

#[test]
#[ignore = "part of the long run"]
fn strain() {
    sweep("strain seeds", 500, "requests", simulation::run_under_strain);
}

#[test]
#[ignore = "part of the long run"]
#[cfg(feature = "link")]
fn link() {
    sweep("link seeds", 1000, "rewinds", simulation::link::run);
}

#[test]
#[ignore = "part of the long run"]
#[cfg(feature = "link")]
fn mirrors() {
    sweep("mirror seeds", 1000, "snapshots", simulation::mirror::run);
}
