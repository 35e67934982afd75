//! The shop's file, against what its callers and receivers were told.

use std::collections::{BTreeMap, BTreeSet};

use super::files::{Delivery, Shop};
use super::{Findings, Rule, Stage};
use crate::journal::{Answer, DeliveryId, Fact};
use crate::payload;
use crate::shop::Order;

/// What the journal says of each order and delivery, whenever it happened.
#[derive(Default)]
pub struct Summary<'a> {
    pub offered: BTreeMap<u64, &'a Order>,
    pub amended: BTreeSet<&'a DeliveryId>,
    pub retried: BTreeSet<&'a DeliveryId>,
    pub waived: BTreeSet<&'a DeliveryId>,
    pub withholds: BTreeSet<&'a String>,
    has_contracts: bool,
    /// By order: its cancels that have won, or whose result nobody heard.
    cancels: BTreeMap<u64, i32>,
    saved: BTreeSet<u64>,
    refused: BTreeSet<u64>,
    arrived: BTreeSet<&'a DeliveryId>,
    blamed: BTreeSet<&'a DeliveryId>,
    has_pruned: bool,
}

impl<'a> Summary<'a> {
    pub fn from(history: &'a [Fact]) -> Self {
        let mut told = Self::default();
        let lost_power = history.contains(&Fact::PowerCut);
        for fact in history {
            match fact {
                Fact::Offered(order) => _ = told.offered.insert(order.number, order),
                Fact::Saved(number) => _ = told.saved.insert(*number),
                Fact::SavedUnsynced(number) if !lost_power => _ = told.saved.insert(*number),
                Fact::Refused(number) => _ = told.refused.insert(*number),
                Fact::Answered { leg, answer, .. } => {
                    told.arrived.extend(matches!(answer, Answer::Accepted | Answer::Lost).then_some(leg));
                    told.blamed.extend(matches!(answer, Answer::Blamed | Answer::Lost).then_some(leg));
                }
                Fact::Waived(leg) => _ = told.waived.insert(leg),
                Fact::Retried(leg) => _ = told.retried.insert(leg),
                Fact::Amended(leg) => _ = told.amended.insert(leg),
                Fact::Contracts => told.has_contracts = true,
                Fact::Withholds(endpoint) => _ = told.withholds.insert(endpoint),
                Fact::Cancelling(order) => *told.cancels.entry(*order).or_default() += 1,
                Fact::Cancelled { order, won: false } => *told.cancels.entry(*order).or_default() -= 1,
                Fact::Pruning { .. } => told.has_pruned = true,
                _ => {}
            }
        }
        told
    }

    /// Whether its contract keeps the order from the endpoint, until a person mends it.
    pub fn is_barred(&self, (number, endpoint): &DeliveryId) -> bool {
        let is_strict = self.offered.get(number).is_some_and(|order| order.event_type == payload::STRICT_TYPE);
        self.has_contracts && payload::breaks_contract(*number) && (is_strict || self.withholds.contains(endpoint))
    }

    fn is_called_off(&self, leg: &DeliveryId) -> bool {
        self.waived.contains(leg) || self.cancels.get(&leg.0).is_some_and(|count| *count > 0)
    }
}

pub fn check_orders(shop: &Shop, told: &Summary<'_>, findings: &mut Findings) {
    let committed: BTreeSet<_> = shop.orders.iter().map(|(number, _)| *number).collect();
    for number in told.saved.difference(&committed) {
        findings.add(Rule::Durable, format!("order {number} was acknowledged, and is gone"));
    }
    for number in told.refused.intersection(&committed) {
        findings.add(Rule::Atomic, format!("order {number} is there, though its caller was told nothing was saved"));
    }
    for number in shop.events.keys().filter(|number| !committed.contains(number)) {
        findings.add(Rule::Atomic, format!("order {number} has an event and no row"));
    }
    for (number, id) in &shop.orders {
        match shop.events.get(number).map(Vec::as_slice) {
            Some([event]) if event.id == *id => {}
            None if told.has_pruned => {}
            _ => findings.add(Rule::Atomic, format!("order {number} lacks its one event, {id}")),
        }
    }
}

pub fn check_deliveries(shop: &Shop, told: &Summary<'_>, stage: Stage, findings: &mut Findings) {
    for order in shop.orders.iter().map(|(number, _)| told.offered[number]) {
        let is_unrouted = shop.events.get(&order.number).is_some_and(|events| !events[0].is_routed);
        if is_unrouted && stage == Stage::Finished {
            findings.add(Rule::Finishes, format!("order {} was never routed", order.number));
        }
        for leg in order.endpoints.iter().map(|endpoint| (order.number, endpoint.clone())) {
            let is_open = shop.deliveries(&leg).any(Delivery::is_open);
            if !(is_unrouted || is_open || told.arrived.contains(&leg) || told.is_called_off(&leg)) {
                findings.add(Rule::AtLeastOnce, format!("{leg:?} never arrived, and is no longer on its way"));
            }
        }
    }
    for (leg, deliveries) in &shop.deliveries {
        for delivery in deliveries {
            let is_at_fault = told.blamed.contains(leg) || told.is_barred(leg);
            if delivery.state == "quarantined" && !is_rightly_quarantined(delivery, is_at_fault) {
                findings.add(Rule::AtLeastOnce, format!("{leg:?} is quarantined for {:?}", delivery.reason));
            }
            if stage == Stage::Finished && delivery.state == "pending" && !delivery.is_held {
                findings.add(Rule::Finishes, format!("{leg:?} is still pending"));
            }
        }
    }
}

fn is_rightly_quarantined(delivery: &Delivery, is_at_fault: bool) -> bool {
    delivery.reason.as_ref().is_some_and(|reason| is_at_fault || reason.starts_with("outcome unknown"))
}
