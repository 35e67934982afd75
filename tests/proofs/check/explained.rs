//! What `explain` says of each delivery that is not finished, against what the file holds.

use sealpost::Store;
use sealpost::ops::Reveal;

use super::files::Shop;
use super::{Findings, Rule};

pub fn check(store: &Store, shop: &Shop, findings: &mut Findings) {
    let open = shop.deliveries.iter().flat_map(|(leg, all)| all.iter().map(move |delivery| (leg, delivery)));
    for (leg, delivery) in open.filter(|(_, delivery)| delivery.is_open()) {
        let explained = store.explain(&delivery.id, Reveal::default());
        let mut reports = explained.iter().flat_map(|it| &it.events).flat_map(|event| &event.deliveries);
        let report = reports.find(|report| report.endpoint == leg.1 && report.replay == delivery.replay);
        let is_stuck = delivery.is_held || delivery.state == "quarantined";
        let is_true = report.is_some_and(|report| {
            // At a shadow no retry would be taken, so the way out is in the summary.
            let has_way_out = report.next.is_some() || report.summary.contains("turn shadow off");
            report.state.as_str() == delivery.state
                && (delivery.state != "pending" || report.held_by.is_some() == delivery.is_behind_another)
                && (!is_stuck || has_way_out || report.held_by.is_some())
        });
        if !is_true {
            findings.add(Rule::Visible, format!("{leg:?} is {}, and is explained as {report:?}", delivery.state));
        }
    }
}
