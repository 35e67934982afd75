//! Runs one short history again and again, and makes another call to the disk fail each time.

use std::ops::Range;
use std::sync::Arc;

use super::check::{Stage, Verdict, insist};
use super::disk::{Disk, Fault};
use super::journal::Journal;
use super::power_cuts::Recording;
use super::sim::{self, Sim};

/// One failed call; a stretch of them; a disk that stays full for a while.
const FAULTS: [(Fault, usize); 3] = [(Fault::IoError, 1), (Fault::IoError, 12), (Fault::Full, 40)];

/// The program lives through the fault and must finish with no restart. Returns how many calls were made until then.
fn history(seed: u64, fault: Option<(Range<usize>, Fault)>) -> Verdict<(usize, Recording)> {
    let (folder, journal) = (super::scratch(), Journal::default());
    let disk = Disk::watch(folder.path(), &journal);
    disk.tape().fault = fault;
    let start = || {
        let mut sim = Sim::open(folder.path(), seed, &journal, sim::dawn())?;
        sim.set_up().map(|()| sim)
    };
    let mut sim = (0..100).find_map(|_| start().ok()).expect("the files never open again");
    sim.disk = Some(Arc::clone(&disk));
    sim.live(50);
    sim.run_until_idle();

    let calls = disk.tape().calls;
    disk.tape().fault = None;
    sim.check(Stage::Midway)?;
    sim.finish()?;
    let ended_at = sim.clock.now();
    drop(sim);
    Ok((calls, Recording { seed, disk, history: journal.facts(), ended_at }))
}

/// How many calls the history makes when none fails.
pub fn calls(seed: u64) -> usize {
    insist(history(seed, None), seed).0
}

/// Tries each kind of fault from this call on, each followed by a power cut. Returns how many of them struck.
pub fn run(seed: u64, call: usize) -> usize {
    let strikes = |&(fault, length): &(Fault, usize)| {
        let case = format!("history {seed} with {fault:?} for {length} calls from call {call}");
        let (_, recording) = insist(history(seed, Some((call..call + length, fault))), &case);
        let Some(step) = recording.disk.tape().failed_at else { return false };
        recording.cut(step..step + 1, 1, |verdict, _| insist(verdict, format!("{case}, then a power cut")));
        true
    };
    FAULTS.iter().filter(|fault| strikes(fault)).count()
}

#[test]
fn a_failing_or_full_disk_loses_nothing_and_needs_no_restart() {
    let calls = calls(0);
    let struck: usize = (0..calls).step_by(calls / 16).map(|call| run(0, call)).sum();
    assert!(struck >= 40, "only {struck} faults struck");
}
