//! What was in the bodies that receivers saw.

use std::collections::{BTreeMap, BTreeSet};

use super::outbox::Summary;
use super::{Findings, Rule};
use crate::journal::{DeliveryId, Fact};

/// No breach and no personal field has reached an endpoint that is to go without it.
pub fn check_contents(told: &Summary<'_>, history: &[Fact], findings: &mut Findings) {
    for fact in history {
        let Fact::Carried { leg, breach, personal, .. } = fact else { continue };
        if *breach && told.is_barred(leg) {
            findings.add(Rule::NoBreach, format!("{leg:?} was sent, and breaks its contract"));
        }
        if *personal && told.withholds.contains(&leg.1) {
            findings.add(Rule::Withheld, format!("{leg:?} was sent with its personal field"));
        }
    }
}

/// A delivery keeps the template that its endpoint had at the commit, and one template always gives it the same bytes.
/// Each repair or replay that a person asks for may bring in one more template.
pub fn check_bytes(history: &[Fact], findings: &mut Findings) {
    let (mut current, mut digests) = (BTreeMap::new(), BTreeMap::new());
    let mut templates = BTreeMap::<DeliveryId, BTreeSet<_>>::new();
    let (mut repairs, mut replays) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, usize>::new());
    let mut carried = None;
    for fact in history {
        match fact {
            Fact::Templated { endpoint, template } => _ = current.insert(endpoint, *template),
            Fact::Offered(order) => templates
                .extend(current.iter().map(|(endpoint, it)| ((order.number, endpoint.to_string()), [*it].into()))),
            Fact::Retried(leg) | Fact::Amended(leg) => *repairs.entry(leg).or_default() += 1,
            Fact::Replaying(endpoint) => *replays.entry(endpoint).or_default() += 1,
            Fact::Carried { template, .. } => carried = *template,
            Fact::Sent { leg, id, digest, .. } => {
                let template = carried.take();
                if digests.insert((&leg.1, id, template), digest).is_some_and(|earlier| earlier != digest) {
                    findings.add(Rule::SameBytes, format!("{leg:?} was sent with two different bodies"));
                }
                let taken = templates.entry(leg.clone()).or_default();
                taken.insert(template);
                if taken.len() > 1 + repairs.get(leg).unwrap_or(&0) + replays.get(&leg.1).unwrap_or(&0) {
                    findings.add(Rule::SameBytes, format!("{leg:?} took another template, and nobody asked for it"));
                }
            }
            _ => {}
        }
    }
}
