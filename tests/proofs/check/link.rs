//! What one side of a link has committed, against what has taken effect at the other.

use std::collections::{BTreeMap, BTreeSet};

use sealpost::Store;

use super::outbox::Summary;
use super::{Findings, Rule, Stage, Verdict, bodies, timers};
use crate::journal::Fact;
use crate::sim::link::DELAY;

/// One side, as it stands. Events are numbered in the order of their commits, across all sides and all rewinds.
pub struct Side<'a> {
    pub name: &'a str,
    pub store: &'a Store,
    /// With those that its file has since lost.
    pub ever_committed: &'a BTreeSet<i64>,
    pub has_gone_back: bool,
    /// Its orders, cancels and clock, and what its peers' inboxes have got from it.
    pub facts: &'a [Fact],
}

pub fn check(hub: &Side<'_>, tills: &[Side<'_>], history: Vec<Fact>, stage: Stage) -> Verdict {
    let mut findings = Findings::default();
    for till in tills {
        check_direction(hub, till, stage, &mut findings);
        check_direction(till, hub, stage, &mut findings);
    }
    for side in tills.iter().chain([hub]) {
        bodies::check_contents(&Summary::from(side.facts), side.facts, &mut findings);
        // Going back undoes cancels and changes of template.
        if !side.has_gone_back {
            bodies::check_bytes(side.facts, &mut findings);
            timers::check(side.facts, DELAY, &mut findings);
        }
    }
    findings.verdict(history)
}

fn check_direction(from: &Side<'_>, to: &Side<'_>, stage: Stage, findings: &mut Findings) {
    let mut add = |rule, detail: String| findings.add(rule, format!("from {} to {}: {detail}", from.name, to.name));
    let (mut handled, mut latest) = (BTreeSet::new(), BTreeMap::new());
    let effects = format!("SELECT number, aggregate FROM effects WHERE source = '{}' ORDER BY rowid", from.name);
    for (number, aggregate) in rows(to.store, &effects) {
        if !from.ever_committed.contains(&number) {
            add(Rule::NoPhantom, format!("{number} was never committed there"));
        } else if !handled.insert(number) {
            add(Rule::EffectOnce, format!("{number} took effect twice"));
        } else if let Some(before) = latest.insert(aggregate, number).filter(|before| *before > number) {
            add(Rule::Ordered, format!("{number} took effect after {before}"));
        }
    }
    if !from.has_gone_back && to.store.peer(from.name).unwrap().rewound_at.is_some() {
        add(Rule::Visible, "it is said to have gone back in time, and has not".to_owned());
    }
    if stage == Stage::Finished {
        let committed = rows(from.store, "SELECT number, aggregate FROM committed");
        for (number, _) in committed.iter().filter(|(number, _)| !handled.contains(number)) {
            add(Rule::AtLeastOnce, format!("{number} never took effect"));
        }
        let backlog = from.store.peer(to.name).unwrap().outgoing;
        if backlog.pending + backlog.quarantined > 0 {
            add(Rule::Finishes, format!("{backlog:?}"));
        }
    }
}

fn rows(store: &Store, sql: &str) -> Vec<(i64, i64)> {
    store.read(|file| Ok(file.prepare(sql)?.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)).unwrap()
}
