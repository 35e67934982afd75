//! The one checker. It compares the journal with the two files, and reads those with SQL of its own.

mod bodies;
mod copies;
mod explained;
mod files;
mod inbox;
#[cfg(feature = "link")]
pub mod link;
mod outbox;
mod replays;
mod timers;
mod wire;

use std::fmt;

use sealpost::Store;

use self::files::{Shop, Warehouse};
use super::journal::Fact;
use super::shop;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// The files pass `integrity_check`.
    Intact,
    /// An event exists exactly when its order does, and neither does after a refusal.
    Atomic,
    /// Nothing acknowledged is lost.
    Durable,
    /// Nothing arrived that was not committed.
    NoPhantom,
    /// Each event has arrived, was called off by a person, or is still on its way. No outage quarantines it.
    AtLeastOnce,
    /// Every attempt has the same bytes.
    SameBytes,
    /// A breach reaches nobody if its contract quarantines it, and never an endpoint that takes no personal data.
    NoBreach,
    /// No personal field reaches an endpoint that takes none.
    Withheld,
    /// An event whose cancel won is never sent. One whose cancel lost is owed as any other.
    Cancelled,
    /// A timer is neither sent nor beyond a cancel before its time.
    OnTime,
    /// First deliveries, and effects, are in order.
    Ordered,
    /// Only the holder of a lease writes outcomes, and nothing is sent twice without a cause.
    OneHolder,
    /// Each effect happened once, together with its event and its "done" mark.
    EffectOnce,
    /// Once faults stop, everything is delivered and handled, or set aside with a reason.
    Finishes,
    /// `explain` says where each unfinished delivery is, and what holds it.
    Visible,
    /// Bad events do not hold up the good ones of other aggregates.
    Unhindered,
    /// An endpoint that fails for every event gets few requests.
    Gentle,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Midway,
    /// Faults have stopped, and days have passed.
    Finished,
}

/// The rules that were broken, and the history that led there.
#[derive(Default)]
pub struct Findings {
    broken: Vec<(Rule, String)>,
    history: Vec<Fact>,
}

pub type Verdict<T = ()> = Result<T, Findings>;

pub fn check(store: &Store, warehouse: &Store, history: Vec<Fact>, stage: Stage) -> Verdict {
    let mut findings = Findings::default();
    match (store.read(Shop::read), warehouse.read(Warehouse::read)) {
        (Ok(shop), Ok(warehouse)) => {
            let told = outbox::Summary::from(&history);
            outbox::check_orders(&shop, &told, &mut findings);
            outbox::check_deliveries(&shop, &told, stage, &mut findings);
            wire::check(&shop, &told, &history, &mut findings);
            bodies::check_contents(&told, &history, &mut findings);
            bodies::check_bytes(&history, &mut findings);
            timers::check(&history, shop::DELAY, &mut findings);
            inbox::check(&warehouse, &history, stage, &mut findings);
            explained::check(store, &shop, &mut findings);
            if stage == Stage::Finished {
                replays::check(&shop, &told, &history, &mut findings);
            }
            // A disk image has only what SQLite wrote, and under the names that SQLite knew.
            if !history.contains(&Fact::PowerCut) {
                copies::check_archive(shop::folder(store), &shop, &history, &mut findings);
                copies::check_backups(shop::folder(store), &told, &history, &mut findings);
            }
        }
        (Err(error), _) | (_, Err(error)) => findings.add(Rule::Intact, error.to_string()),
    }
    findings.verdict(history)
}

impl Findings {
    pub fn has(&self, rule: Rule) -> bool {
        self.broken.iter().any(|(broken, _)| *broken == rule)
    }

    /// A file that cannot even be opened.
    pub fn unopened(error: &sealpost::Error, history: Vec<Fact>) -> Self {
        Self::of(Rule::Intact, error.to_string(), history)
    }

    pub fn of(rule: Rule, detail: String, history: Vec<Fact>) -> Self {
        Self { broken: vec![(rule, detail)], history }
    }

    fn add(&mut self, rule: Rule, detail: String) {
        self.broken.push((rule, detail));
    }

    fn verdict(self, history: Vec<Fact>) -> Verdict {
        if self.broken.is_empty() { Ok(()) } else { Err(Self { history, ..self }) }
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.history.iter().try_for_each(|fact| writeln!(f, "  {fact:?}"))?;
        self.broken.iter().take(10).try_for_each(|(rule, detail)| writeln!(f, "BROKEN {rule:?}: {detail}"))
    }
}

/// Fails the test with the history, the broken rules and `case`, which says how to run it again.
#[track_caller]
pub fn assert_holds<T>(verdict: Verdict<T>, case: impl fmt::Display) -> T {
    verdict.unwrap_or_else(|findings| panic!("\n{findings}in {case}"))
}
