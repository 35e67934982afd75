//! Delayed orders, against the clock and against what a cancel said.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use super::{Findings, Rule};
use crate::journal::Fact;

/// Times are in milliseconds since 1970.
struct Timer {
    set_at: u64,
    due_at: u64,
    /// The earliest and the latest that the clock has shown since.
    earliest: u64,
    latest: u64,
    has_been_due: bool,
    /// Whether a cancel can lose only to a relay that has released it.
    is_waiting: bool,
}

impl Timer {
    /// While the clock is behind the time at which the timer was set, the rest of its wait counts from the step back.
    fn see(&mut self, now: u64) {
        (self.earliest, self.latest) = (self.earliest.min(now), self.latest.max(now));
        let rest = self.due_at.saturating_sub(self.latest);
        self.has_been_due |= rest == 0 || (self.earliest + rest..self.set_at).contains(&now);
    }
}

/// An order that was offered before the journal's first reading of the clock may go at any time.
pub fn check(history: &[Fact], delay: Duration, findings: &mut Findings) {
    let (mut timers, mut now) = (BTreeMap::<u64, Timer>::new(), None);
    let (mut sent, mut cancelled, mut must_win) = (BTreeSet::new(), BTreeSet::new(), false);
    for fact in history {
        match (fact, now) {
            (Fact::Clock(time), _) => {
                now = Some(*time);
                timers.values_mut().for_each(|timer| timer.see(*time));
            }
            (Fact::Offered(order), Some(set_at)) if order.is_delayed => {
                let due_at = set_at + delay.as_millis() as u64;
                let timer =
                    Timer { set_at, due_at, earliest: set_at, latest: set_at, has_been_due: false, is_waiting: true };
                timers.insert(order.number, timer);
            }
            (Fact::Sent { leg, .. }, _) => {
                sent.insert(leg.0);
                if timers.get(&leg.0).is_some_and(|timer| !timer.has_been_due) {
                    findings.add(Rule::OnTime, format!("{leg:?} was sent before its time"));
                }
            }
            // A correction is a timer for the rest of the wait, and is set now.
            (Fact::Amended(leg), Some(now)) => {
                timers.entry(leg.0).and_modify(|timer| timer.set_at = timer.set_at.max(now));
            }
            (Fact::Cancelling(order), _) => {
                must_win = timers.get_mut(order).is_some_and(|it| mem::take(&mut it.is_waiting) && !it.has_been_due);
            }
            (Fact::Cancelled { order, won }, _) => {
                cancelled.extend(won.then_some(*order));
                if must_win && !won {
                    findings.add(Rule::OnTime, format!("the cancel of order {order} lost before its time"));
                }
            }
            // It may take an event that nobody wants, or that is skipped or erased.
            (Fact::Pruning { .. }, _) => timers.values_mut().for_each(|timer| timer.is_waiting = false),
            _ => {}
        }
    }
    for order in sent.intersection(&cancelled) {
        findings.add(Rule::Cancelled, format!("order {order} was sent, and its cancel said that it had won"));
    }
}
