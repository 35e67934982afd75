//! Whole histories from a seed, and the same with a bug planted in the product.

use sealpost::internals::PLANTED;

use super::check::{Rule, Stage, Verdict, assert_holds};
use super::journal::{Fact, Journal};
use super::sim::{self, Sim};

/// In actions. Short histories try more mixes of trouble for their time, and long ones reach further.
const LENGTHS: [usize; 4] = [50, 100, 100, 250];

type History = fn(u64) -> Verdict<Vec<Fact>>;

fn history(seed: u64) -> Verdict<Vec<Fact>> {
    let folder = super::scratch();
    let mut sim = Sim::open(folder.path(), seed, &Journal::default(), sim::start_time()).unwrap();
    sim.set_up().unwrap();
    sim.run_actions(LENGTHS[seed as usize % LENGTHS.len()]);
    sim.check(Stage::Midway)?;
    sim.finish()?;
    Ok(sim.journal.facts())
}

fn strained_history(seed: u64) -> Verdict<Vec<Fact>> {
    let folder = super::scratch();
    let mut sim = Sim::open(folder.path(), seed, &Journal::default(), sim::start_time()).unwrap();
    sim.run_under_strain()?;
    Ok(sim.journal.facts())
}

/// Returns how many requests the history had.
pub fn run(seed: u64) -> usize {
    count_requests(history, seed, "histories_keep_every_promise")
}

pub fn run_under_strain(seed: u64) -> usize {
    count_requests(strained_history, seed, "bad_events_are_told_from_outages")
}

fn count_requests(history: History, seed: u64, test: &str) -> usize {
    let case = format!("seed {seed}; to see it again: SEED={seed} cargo test --test proofs {test}");
    let verdict = std::panic::catch_unwind(|| history(seed)).unwrap_or_else(|_| panic!("in {case}"));
    assert_holds(verdict, case).iter().filter(|fact| matches!(fact, Fact::Sent { .. })).count()
}

#[test]
fn bad_events_are_told_from_outages() {
    let seeds = std::env::var("SEED").map(|seed| seed.parse().unwrap()).map_or(0..=7, |seed| seed..=seed);
    seeds.for_each(|seed| _ = run_under_strain(seed));
}

#[test]
fn histories_keep_every_promise() {
    match std::env::var("SEED") {
        Ok(seed) => _ = run(seed.parse().unwrap()),
        // In 888 the clock falls back a second time while a relay holds a timer that is not due.
        Err(_) => {
            assert!((0..60).chain([888]).map(run).sum::<usize>() > 1500, "the histories are too quiet to show anything")
        }
    }
}

#[test]
fn a_seed_repeats_its_history_exactly() {
    for seed in 0..4 {
        assert_eq!(assert_holds(history(seed), seed), assert_holds(history(seed), seed));
    }
}

#[track_caller]
fn assert_caught(bug: &'static str, rule: Rule) {
    assert_caught_in(history, bug, rule);
}

#[track_caller]
fn assert_caught_in(history: History, bug: &'static str, rule: Rule) {
    PLANTED.set(Some(bug));
    let is_caught = (0..60).any(|seed| history(seed).is_err_and(|findings| findings.has(rule)));
    PLANTED.set(None);
    assert!(is_caught, "no history with {bug} broke {rule:?}");
}

#[test]
fn a_relay_that_is_not_fenced_is_caught() {
    assert_caught("NoFencing", Rule::OneHolder);
}

#[test]
fn settling_before_sending_is_caught() {
    assert_caught("SettleBeforeSending", Rule::AtLeastOnce);
}

#[test]
fn an_inbox_without_dedup_is_caught() {
    assert_caught("NoDedup", Rule::EffectOnce);
}

#[test]
fn a_lane_that_does_not_hold_is_caught() {
    assert_caught("NoHold", Rule::Ordered);
}

#[test]
fn keeping_a_failed_write_is_caught() {
    assert_caught("NoUndo", Rule::Atomic);
}

#[test]
fn a_body_that_changes_between_attempts_is_caught() {
    assert_caught("RestampEachAttempt", Rule::SameBytes);
}

#[test]
fn an_outage_that_quarantines_is_caught() {
    assert_caught("BlameEventForOutage", Rule::AtLeastOnce);
}

#[test]
fn bad_events_that_pose_as_an_outage_are_caught() {
    assert_caught_in(strained_history, "NoBudget", Rule::Unhindered);
}

#[test]
fn a_flood_of_requests_in_an_outage_is_caught() {
    assert_caught_in(strained_history, "EndlessBudget", Rule::Gentle);
}

#[test]
fn holding_an_old_success_against_an_event_is_caught() {
    assert_caught_in(strained_history, "SuspectsNeverCount", Rule::AtLeastOnce);
}

#[test]
fn pruning_the_undelivered_is_caught() {
    assert_caught("PruneUndelivered", Rule::AtLeastOnce);
}

#[test]
fn pruning_without_the_archive_is_caught() {
    assert_caught("SkipArchive", Rule::Durable);
}

#[test]
fn a_replay_that_sends_nothing_is_caught() {
    assert_caught("ReplayNothing", Rule::AtLeastOnce);
}

#[test]
fn an_explanation_that_hides_the_holder_is_caught() {
    assert_caught("HideTheHolder", Rule::Visible);
}

#[test]
fn an_incomplete_backup_is_caught() {
    assert_caught("IncompleteBackup", Rule::AtLeastOnce);
}

/// Bugs on the way out that the relay and the link share.
const BUGS_OF_BOTH: &[(&str, Rule)] = &[
    ("TodaysTemplate", Rule::SameBytes),
    #[cfg(feature = "contracts")]
    ("SendBreach", Rule::NoBreach),
    #[cfg(feature = "contracts")]
    ("NoWithholding", Rule::Withheld),
    ("NoRelease", Rule::Cancelled),
    ("CancelSaysLost", Rule::AtLeastOnce),
    ("TrustDueTime", Rule::OnTime),
];

#[test]
fn bugs_in_templates_contracts_cancels_and_timers_are_caught() {
    BUGS_OF_BOTH.iter().for_each(|&(bug, rule)| assert_caught(bug, rule));
}

pub mod backlog {
    use super::{Rule, assert_caught_in, assert_holds};
    use crate::sim::backlog::history;

    /// Returns how many things happened.
    pub fn run(seed: u64) -> usize {
        let case =
            format!("seed {seed}; to see it again: SEED={seed} cargo test --test proofs backlogs_keep_every_promise");
        assert_holds(history(seed), case).len()
    }

    #[test]
    fn backlogs_keep_every_promise() {
        let seeds = std::env::var("SEED").map(|seed| seed.parse().unwrap()).map_or(0..=23, |seed| seed..=seed);
        seeds.for_each(|seed| assert!(run(seed) > 100, "the history is too quiet to show anything"));
    }

    #[test]
    fn a_batch_that_is_formed_anew_after_an_unknown_outcome_is_caught() {
        assert_caught_in(history, "ForgetTheBatch", Rule::EffectOnce);
    }

    #[test]
    fn superseding_the_newest_is_caught() {
        assert_caught_in(history, "SupersedeTheNewest", Rule::AtLeastOnce);
    }

    #[test]
    fn expiring_by_a_wrong_clock_or_in_a_pause_is_caught() {
        assert_caught_in(history, "ExpireByTheClock", Rule::OnTime);
    }
}

#[cfg(feature = "link")]
pub mod link {
    use super::{BUGS_OF_BOTH, Fact, Rule, assert_caught_in, assert_holds};
    use crate::sim::link::history;

    /// Returns how often a side went back in time.
    pub fn run(seed: u64) -> usize {
        let case =
            format!("seed {seed}; to see it again: SEED={seed} cargo test --test proofs links_keep_every_promise");
        let facts = assert_holds(history(seed), case);
        facts.iter().filter(|fact| matches!(fact, Fact::Note(note) if note.contains("goes back"))).count()
    }

    #[test]
    fn links_keep_every_promise() {
        match std::env::var("SEED") {
            Ok(seed) => _ = run(seed.parse().unwrap()),
            // In 278 a hub goes back past a withdrawn entry, and then a box to just after that entry.
            Err(_) => assert!(
                (0..8).chain([278]).map(run).sum::<usize>() > 12,
                "the histories are too quiet to show anything"
            ),
        }
    }

    #[test]
    fn a_seed_repeats_its_history_exactly() {
        assert_eq!(assert_holds(history(1), 1), assert_holds(history(1), 1));
    }

    #[test]
    fn trusting_an_acknowledgement_that_the_peer_has_lost_is_caught() {
        assert_caught_in(history, "IgnoreRewind", Rule::AtLeastOnce);
    }

    #[test]
    fn taking_a_repeated_batch_for_a_new_one_is_caught() {
        assert_caught_in(history, "RepeatIsNew", Rule::EffectOnce);
    }

    #[test]
    fn bugs_in_templates_contracts_cancels_and_timers_are_caught() {
        BUGS_OF_BOTH.iter().for_each(|&(bug, rule)| assert_caught_in(history, bug, rule));
    }

    #[test]
    fn storing_a_batch_out_of_order_is_caught() {
        assert_caught_in(history, "ReverseBatch", Rule::Ordered);
    }
}

#[cfg(feature = "link")]
pub mod mirror {
    use super::{Fact, Rule, assert_caught_in, assert_holds};
    use crate::sim::mirror::history;

    /// Returns how many snapshots the tills handled.
    pub fn run(seed: u64) -> usize {
        let case = format!("seed {seed}; to see it again: SEED={seed} cargo test --test proofs mirrors_end_equal");
        let facts = assert_holds(history(seed), case);
        facts.iter().filter(|fact| matches!(fact, Fact::Note(note) if note.contains("snapshot_finished"))).count()
    }

    #[test]
    fn mirrors_end_equal_to_their_share_and_learn_of_no_other_row() {
        let seeds = std::env::var("SEED").map(|seed| seed.parse().unwrap()).map_or(0..=5, |seed| seed..=seed);
        seeds.for_each(|seed| assert!(run(seed) >= 3, "the history is too quiet to show anything"));
    }

    #[test]
    fn keeping_a_row_that_has_left_the_filter_is_caught() {
        assert_caught_in(history, "KeepWhatLeaves", Rule::AtLeastOnce);
    }

    #[test]
    fn a_deleted_for_a_row_that_the_box_never_had_is_caught() {
        assert_caught_in(history, "DeleteEverywhere", Rule::Withheld);
    }

    #[test]
    fn a_snapshot_that_misses_rows_is_caught() {
        assert_caught_in(history, "SnapshotSkipsRows", Rule::AtLeastOnce);
    }
}
