//! A box's quarantine, seen and repaired from its hub.

use std::collections::BTreeSet;

use sealpost::ops::{AuditFilter, PeerQuarantined, PeerSelection, Repair, Selection};
use sealpost::{Endpoint, Event, Role, Store};

use crate::helpers::{Hq, Till, boot, image, peer_alerts, price, route, visit};
use crate::support::{column, operator};

/// Its filter fails on an event with no `total`, so each is quarantined again at a retry.
fn printer() -> Endpoint {
    Endpoint::custom("printer").types(["slip.*"]).when("data.total > 0")
}

/// A till with a slip in quarantine.
fn stuck() -> (Hq, Till) {
    let mut hq = Hq::new();
    let code = hq.group(Endpoint::peer("north").types(["price.*"]), 1);
    let mut till = hq.member(&code);
    till.store.add_endpoint(printer()).unwrap();
    till.emit([Event::from_json("slip.<b>", r#"{"name":"Kestrel"}"#)]);
    till.sync(&mut hq);
    (hq, till)
}

fn listed(hq: &Hq) -> Vec<PeerQuarantined> {
    hq.store.peer_quarantine("north-1", &PeerSelection::default()).unwrap()
}

fn ask(hq: &Hq, repair: &Repair) -> sealpost::Result<u64> {
    Ok(hq.store.repair_peer("north-1", &PeerSelection::default(), repair, &operator().because("mended"))?.count)
}

fn repairs(store: &Store) -> Vec<String> {
    let entries = store.audit_log(&AuditFilter::default()).unwrap().into_iter().rev();
    let repairs = entries.filter(|it| ["retry", "skip", "refuse"].iter().any(|verb| it.action.ends_with(verb)));
    repairs.map(|it| format!("{} by {}", it.action, it.actor)).collect()
}

#[test]
fn the_hub_sees_ids_and_causes_and_no_payload_and_both_sides_audit_a_repair() {
    let (mut hq, mut till) = stuck();
    hq.emit([price(1)]);
    till.sync(&mut hq);
    let fail = "UPDATE sealpost_inbox SET status = 'quarantined', reason = 'no price for Kestrel'";
    till.store.write(|tx| Ok(tx.execute(fail, [])?)).unwrap();
    till.sync(&mut hq);
    let mut seen =
        Vec::from_iter(listed(&hq).into_iter().map(|it| format!("{} at {}: {}", it.event_type, it.at, it.cause)));
    seen.sort_by_key(|it| it.starts_with("price"));
    assert!(seen[0].starts_with("slip.<b> at printer: ") && seen[0].contains("total"), "{seen:?}");
    assert_eq!(seen[1], "price.changed at hq: its handler failed; the error is on the box");
    assert!(!String::from_utf8_lossy(&image(&hq)).contains("Kestrel"));
    assert_eq!(
        (peer_alerts(&hq.store), hq.store.peer("north-1").unwrap().state.to_string()),
        (vec!["peer_quarantine".into()], "stuck".into())
    );

    let again = Repair::retry().again(true);
    for refusal in [ask(&hq, &again).err(), till.store.repair(&Selection::default(), &again, &operator()).err()] {
        assert!(refusal.unwrap().to_string().contains("`again` is only for"));
    }
    till.store.add_endpoint(printer().when("true")).unwrap();
    assert_eq!(ask(&hq, &Repair::retry()).unwrap(), 2);
    assert!(ask(&hq, &Repair::skip()).unwrap_err().to_string().contains("has been asked to retry"));
    till.sync(&mut hq);
    assert!(listed(&hq).is_empty() && peer_alerts(&hq.store).is_empty());
    assert_eq!(repairs(&hq.store), ["peer retry by operator", "peer retry by operator"]);
    assert_eq!(
        BTreeSet::from_iter(repairs(&till.store)),
        ["retry by operator at hq", "inbox retry by operator at hq"].map(String::from).into()
    );
}

#[test]
fn a_repair_that_comes_again_is_made_once() {
    let (mut hq, mut till) = stuck();
    ask(&hq, &Repair::retry()).unwrap();
    for _ in 0..3 {
        // Only the poll gets through, and each of its replies to a repair is lost.
        till.clock.advance(crate::support::SECOND);
        let request = till.poller.call().unwrap().unwrap();
        till.poller.finish(Some(hq.hub.respond(&request))).unwrap();
        till.poller.call().unwrap();
        till.poller.finish(None).unwrap();
    }
    till.sync(&mut hq);
    assert_eq!((repairs(&till.store).len(), repairs(&hq.store).len()), (1, 1));
    assert!(matches!(&listed(&hq)[..], [again] if again.asked.is_none()));
}

#[test]
fn a_repair_does_nothing_once_the_state_has_changed_or_either_side_is_restored() {
    let restored = |shop: &crate::support::FileShop| {
        shop.store.backup(shop.path("backup.db")).unwrap();
        boot(shop.clock.now(), |path| drop(Store::restore(path, shop.path("backup.db"), &operator()).unwrap()))
    };
    for case in ["changed", "box", "hub"] {
        let (mut hq, mut till) = stuck();
        ask(&hq, &Repair::skip()).unwrap();
        match case {
            "changed" => drop(till.store.repair(&Selection::default(), &Repair::retry(), &operator()).unwrap()),
            "box" => till = Till::on(restored(&till)),
            _ => hq = Hq::on(restored(&hq)),
        }
        // The poll comes first, so the repair arrives before the hub hears of any change.
        for _ in 0..3 {
            let request = till.poller.call().unwrap().unwrap();
            till.poller.finish(Some(hq.hub.respond(&request))).unwrap();
        }
        till.sync(&mut hq);
        assert_eq!(column::<String>(&till.store, "SELECT state FROM sealpost_outcomes"), ["quarantined"], "{case}");
        assert_eq!(repairs(&hq.store).last().unwrap().starts_with("refuse"), case != "hub", "{case}");
        assert!(matches!(&listed(&hq)[..], [again] if again.asked.is_none()), "{case}");
    }
}

#[test]
fn a_box_obeys_only_retry_and_skip_and_only_if_it_is_managed() {
    let (mut hq, mut till) = stuck();
    assert!(ask(&hq, &Repair::patch("{}")).unwrap_err().to_string().contains("only retry and skip"));
    ask(&hq, &Repair::skip()).unwrap();
    till.store.add_endpoint(till.store.endpoint("hq").unwrap().managed(false)).unwrap();
    till.sync(&mut hq);
    assert!(repairs(&till.store).is_empty() && listed(&hq)[0].refusal.as_ref().unwrap().contains("takes no repairs"));
    assert!(ask(&hq, &Repair::skip()).unwrap_err().to_string().contains("--managed"));
}

#[test]
fn a_long_quarantine_is_listed_and_repaired_a_part_at_a_time() {
    let (mut hq, mut till) = stuck();
    till.emit((0..119).map(|_| Event::from_json("slip.printed", "{}")));
    route(&till.store);
    for (left, part) in [(120, 50), (70, 50), (20, 20), (0, 0)] {
        till.sync(&mut hq);
        assert_eq!(hq.store.peer("north-1").unwrap().quarantined_there(), left);
        assert_eq!(ask(&hq, &Repair::skip()).unwrap(), part);
    }
}

#[test]
fn an_operator_repairs_it_in_the_dashboard_where_it_stays_text() {
    let (mut hq, mut till) = stuck();
    let (link, page) = (format!("/peer-skip?peer=north-1&mark={}", listed(&hq)[0].mark), |role| {
        visit(&hq.store, role, "GET", "/peers", "").1
    });
    assert!(page(Role::Operator).contains("peer-skip") && !page(Role::Viewer).contains("peer-skip"));
    for html in [page(Role::Viewer), visit(&hq.store, Role::Operator, "GET", &link, "").1] {
        assert!(html.contains("slip.&#60;b&#62;") && !html.contains("slip.<b>"), "{html}");
    }
    for link in [&link, &link.replace("skip", "retry")] {
        assert_eq!(visit(&hq.store, Role::Viewer, "POST", link, "").0, 403);
    }
    assert_eq!(visit(&hq.store, Role::Operator, "POST", "/peer-skip?peer=north-1", "").0, 400);
    assert!(visit(&hq.store, Role::Operator, "POST", &link, "").1.contains("is asked to skip"));
    till.sync(&mut hq);
    assert_eq!(column::<String>(&till.store, "SELECT state FROM sealpost_outcomes"), ["skipped"]);
    assert!(visit(&hq.store, Role::Operator, "POST", &link, "").1.contains("Nothing was changed"));
}
