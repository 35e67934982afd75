//! The requests that receivers saw, in the order in which they saw them.

use std::collections::{BTreeMap, BTreeSet};

use super::files::Shop;
use super::outbox::Summary;
use super::{Findings, Rule};
use crate::journal::{Answer, DeliveryId, Fact};
use crate::shop::Order;

struct Wire<'a> {
    shop: &'a Shop,
    told: &'a Summary<'a>,
    /// The committed orders that have a place in each aggregate, in commit order.
    lanes: BTreeMap<u64, Vec<&'a Order>>,
    ids: BTreeMap<u64, &'a String>,
    /// By endpoint and event id.
    acknowledged: BTreeSet<(&'a String, &'a String)>,
    sent: BTreeSet<&'a DeliveryId>,
    /// Accepted, or called off by a person.
    over: BTreeSet<&'a DeliveryId>,
    lenient: BTreeSet<&'a String>,
    was_upset: bool,
}

pub fn check(shop: &Shop, told: &Summary<'_>, history: &[Fact], findings: &mut Findings) {
    let mut wire = Wire::new(shop, told);
    for fact in history {
        match fact {
            Fact::Sent { leg, id, sequence, .. } => {
                wire.check_identity(leg, id, findings);
                wire.check_order(leg, *sequence, findings);
                wire.sent.insert(leg);
            }
            Fact::Answered { leg, id, answer: Answer::Accepted } => {
                wire.over.insert(leg);
                wire.acknowledged.insert((&leg.1, id));
            }
            Fact::Waived(leg) => _ = wire.over.insert(leg),
            Fact::Lenient(endpoint) => _ = wire.lenient.insert(endpoint),
            Fact::Upset(_) | Fact::PowerCut | Fact::Replaying(_) | Fact::Retried(_) => wire.was_upset = true,
            Fact::Settled { endpoint, by, holder } if by != holder => {
                findings
                    .add(Rule::OneHolder, format!("relay {by} wrote outcomes for {endpoint}, which {holder} holds"));
            }
            _ => {}
        }
    }
}

impl<'a> Wire<'a> {
    fn new(shop: &'a Shop, told: &'a Summary<'a>) -> Self {
        let mut lanes = BTreeMap::<_, Vec<_>>::new();
        for order in shop.orders.iter().map(|(number, _)| told.offered[number]) {
            order.lane().into_iter().for_each(|lane| lanes.entry(lane).or_default().push(order));
        }
        let ids = shop.orders.iter().map(|(number, id)| (*number, id)).collect();
        let (acknowledged, sent, over, lenient) = Default::default();
        Self { shop, told, lanes, ids, acknowledged, sent, over, lenient, was_upset: false }
    }

    fn check_identity(&self, leg: &'a DeliveryId, id: &'a String, findings: &mut Findings) {
        if !self.ids.get(&leg.0).is_some_and(|committed| *committed == id || self.told.amended.contains(leg)) {
            findings.add(Rule::NoPhantom, format!("{leg:?} was sent as {id}, which is not committed"));
        }
        if !self.was_upset && self.acknowledged.contains(&(&leg.1, id)) {
            findings.add(Rule::OneHolder, format!("{leg:?} was sent again for no reason"));
        }
    }

    fn check_order(&self, leg: &DeliveryId, sequence: Option<u64>, findings: &mut Findings) {
        let (number, endpoint) = leg;
        let Some(order) = self.told.offered.get(number).filter(|_| self.ids.contains_key(number)) else { return };
        let lane = order.lane().map_or(&[][..], |lane| &self.lanes[&lane]);
        let place = lane.iter().position(|order| order.number == *number);
        if sequence != place.map(|place| place as u64 + 1) {
            findings.add(Rule::Ordered, format!("{leg:?} was sent with sequence {sequence:?}, from place {place:?}"));
        }
        // Repeats, replays and what a person brings back may come at any time.
        if self.sent.contains(leg) || self.over.contains(leg) || !order.endpoints.contains(endpoint) {
            return;
        }
        for earlier in lane[..place.unwrap_or(0)].iter().filter(|earlier| earlier.endpoints.contains(endpoint)) {
            let earlier = (earlier.number, endpoint.clone());
            // After a crash, an idempotency window can quarantine what never left.
            let may_be_quarantined = self.sent.contains(&earlier) || self.was_upset || self.told.is_barred(&earlier);
            let may_be_passed = self.lenient.contains(endpoint) && may_be_quarantined;
            if !self.over.contains(&earlier) && !may_be_passed {
                findings.add(Rule::Ordered, format!("{leg:?} was first sent before {earlier:?} was accepted"));
            } else if self.is_still_pending(&earlier) {
                findings.add(Rule::Ordered, format!("{leg:?} was sent, and the outcome of {earlier:?} is not on disk"));
            }
        }
    }

    fn is_still_pending(&self, leg: &DeliveryId) -> bool {
        !self.told.retried.contains(leg)
            && self.shop.deliveries(leg).any(|it| it.state == "pending" && it.replay.is_none() && !it.is_correction)
    }
}
