//! Listing, retrying and skipping.

use sealpost::ops::{AuditFilter, Repair, Selection, TimeRange};
use sealpost::{Endpoint, Event, OnQuarantine, Outcome};
use serde_json::json;

use crate::helpers::{RepairShop, ann, erp, event, refused, renamed};
use crate::support::HOUR;

fn stuck() -> RepairShop {
    let mut shop = RepairShop::new([erp()]);
    shop.refuse("erp", "a1 b1");
    shop.commit("a1 a2 a3 b1 c1");
    assert_eq!(shop.sent("erp"), "a1 b1 c1");
    shop
}

fn with(change: impl FnOnce(&mut Selection)) -> Selection {
    let mut selection = Selection::default();
    change(&mut selection);
    selection
}

#[test]
fn the_list_says_why_and_how_many_wait_behind() {
    let shop = stuck();
    let listed = shop.store.quarantined(&Selection::default(), 0, 10).unwrap();
    let shown: Vec<_> =
        listed.iter().map(|one| (one.id.clone(), one.holds, one.response.as_deref().unwrap())).collect();
    assert_eq!(shown, [(shop.id("a1"), 2, "Unknown SKU in a1"), (shop.id("b1"), 0, "Unknown SKU in b1")]);
    assert_eq!(shop.store.quarantined(&Selection::default(), 1, 1).unwrap()[0].id, shop.id("b1"));
}

#[test]
fn a_group_selects_its_own_members_and_no_others() {
    let mut shop = stuck();
    shop.harness.transport("erp").answer(|_| Outcome::Rejected("refused: it answered 422 twice".into()));
    shop.commit("d1");
    shop.sent("erp");
    let groups = shop.store.quarantine_groups(&Selection::default()).unwrap();
    assert_eq!(groups.iter().map(|group| group.count).collect::<Vec<_>>(), [2, 1]);

    shop.refuse("erp", "");
    let group = with(|selection| selection.cause = Some(groups[0].cause.clone()));
    assert_eq!(shop.store.repair(&group, &Repair::retry(), &ann()).unwrap().count, 2);
    assert_eq!(shop.sent("erp"), "a1 a2 a3 b1");
}

/// A long repair may commit after any of them, and a relay then sends what is open.
#[test]
fn those_that_hold_nothing_back_are_reopened_oldest_first() {
    for (policy, skips) in [(OnQuarantine::Hold, true), (OnQuarantine::Skip, false)] {
        let mut shop = RepairShop::new([erp().on_quarantine(policy)]);
        shop.refuse("erp", "a1 a2 a3");
        shop.commit("a1 a2 a3");
        shop.sent("erp");
        if skips {
            shop.repair("a1 a2 a3", &Repair::skip()).unwrap();
        }
        shop.repair("a1 a2 a3", &Repair::retry()).unwrap();
        let retry = shop.audit_entries().find(|entry| entry.action == "retry").unwrap();
        assert!(["a1", "a2", "a3"].map(|name| retry.subject.find(&shop.id(name)).unwrap()).is_sorted());
    }
}

#[test]
fn each_filter_narrows() {
    let shop = stuck();
    let later = TimeRange::new(Some(shop.harness.clock().now() + HOUR), None).unwrap();
    for (selection, count) in [
        (with(|s| s.endpoint = Some("erp".into())), 2),
        (with(|s| s.event_type = Some("order.*".into())), 2),
        (with(|s| s.event_type = Some("refund.*".into())), 0),
        (with(|s| s.aggregate = Some(("order".into(), "b".into()))), 1),
        (with(|s| s.cause_contains = Some("sku in A1".into())), 1),
        (with(|s| s.cause_contains = Some("422".into())), 2),
        (with(|s| s.time = later), 0),
        (with(|s| s.also_pending = true), 4),
    ] {
        assert_eq!(shop.store.plan_repair(&selection, &Repair::skip()).unwrap().count, count, "{selection:?}");
    }
    assert!(shop.audited().is_empty());
}

#[test]
fn a_skip_releases_the_order_and_a_retry_brings_the_event_back() {
    let mut shop = stuck();
    shop.repair("a1", &Repair::skip()).unwrap();
    assert_eq!(shop.sent("erp"), "a2 a3");
    shop.refuse("erp", "");
    shop.store.repair(&with(|selection| selection.also_skipped = true), &Repair::retry(), &ann()).unwrap();
    assert_eq!(shop.sent("erp"), "a1 b1");
    assert_eq!(shop.audited(), ["skip", "retry"]);
}

#[test]
fn an_event_that_is_not_routed_yet_can_be_skipped() {
    let mut shop = RepairShop::new([erp()]);
    shop.commit("a1 a2 a3");
    assert_eq!(shop.repair("a2", &Repair::skip()).unwrap().count, 1);
    assert_eq!(shop.sent("erp"), "a1 a3");
}

#[test]
fn skipping_twice_spares_the_endpoint_that_was_only_slow() {
    let mut shop = RepairShop::new([erp(), Endpoint::custom("mail")]);
    shop.store.pause_endpoint("mail", &ann()).unwrap();
    shop.refuse("erp", "a1");
    shop.commit("a1");
    shop.sent("erp");
    assert_eq!(shop.repair("a1", &Repair::skip()).unwrap().count, 1);
    refused(shop.repair("a1", &Repair::skip()), "--endpoint");
    shop.store.resume_endpoint("mail", &ann()).unwrap();
    assert_eq!(shop.sent("mail"), "a1");
}

#[test]
fn a_repeated_key_acts_once_though_the_event_is_quarantined_again() {
    let mut shop = stuck();
    let press = Repair::retry().key("form-1");
    assert_eq!(shop.repair("a1", &press).unwrap().count, 1);
    assert_eq!(shop.sent("erp"), "a1");
    assert_eq!(shop.repair("a1", &press).unwrap().count, 0);
    assert_eq!(shop.sent("erp"), "");
    assert_eq!(shop.audited(), ["retry"]);
}

#[test]
fn an_unknown_name_changes_nothing() {
    let mut shop = stuck();
    let mut selection = shop.by_id("a1");
    selection.ids.push("nope".into());
    refused(shop.store.repair(&selection, &Repair::skip(), &ann()), "no event \"nope\"");
    refused(shop.store.repair(&with(|s| s.endpoint = Some("epr".into())), &Repair::skip(), &ann()), "no endpoint");
    assert_eq!(shop.repair("c1", &Repair::skip()).unwrap().unchanged, [shop.id("c1")]);
    assert_eq!(shop.sent("erp"), "");
    assert!(shop.audited().is_empty());
}

#[test]
fn an_unknown_outcome_needs_consent_even_after_a_skip() {
    let mut shop = RepairShop::with_unknown_outcome();
    assert!(shop.store.quarantine_groups(&Selection::default()).unwrap()[0].outcome_unknown);
    for _ in 0..2 {
        refused(shop.repair("a1", &Repair::retry()), "--outcome-unknown");
        refused(shop.repair("a1", &renamed("a1'")), "--outcome-unknown");
        shop.repair("a1", &Repair::skip()).unwrap();
        // Nor does forgetting the window help.
        shop.store.add_endpoint(erp()).unwrap();
    }
    shop.store.add_endpoint(erp().idempotency_window(HOUR)).unwrap();
    shop.repair("a1", &Repair::retry().even_if_outcome_unknown(true)).unwrap();
    assert_eq!(shop.sent("erp"), "a1");
}

#[test]
fn a_filter_repairs_what_it_can_and_reports_the_rest() {
    let mut shop = RepairShop::with_unknown_outcome();
    shop.refuse("erp", "b1");
    shop.commit("b1");
    shop.sent("erp");
    refused(shop.repair("a1 b1", &Repair::retry()), "outcome unknown");
    let report = shop.store.repair(&Selection::default(), &Repair::retry(), &ann()).unwrap();
    assert_eq!((report.count, report.left_out[0].count, &report.left_out[0].example), (1, 1, &shop.id("a1")));
    assert_eq!(shop.sent("erp"), "b1");
}

#[test]
fn what_a_shadow_quarantined_is_not_sent_while_it_is_a_shadow() {
    let endpoint = Endpoint::unsigned("erp", "http://127.0.0.1:1/{data.missing}");
    let mut shop = RepairShop::new([endpoint.clone().shadow(true)]);
    shop.commit("a1");
    refused(shop.repair("a1", &Repair::retry()), "is a shadow");
    refused(shop.repair("a1", &renamed("a1'")), "is a shadow");
    assert_eq!(shop.sent("erp"), "");
    shop.store.add_endpoint(endpoint).unwrap();
    shop.repair("a1", &Repair::retry()).unwrap();
    assert_eq!(shop.sent("erp"), "a1");
}

#[test]
fn a_captured_row_is_retried_only_once_the_rules_allow_it() {
    let mut shop = RepairShop::new([erp()]);
    shop.emit_named("a1", Event::new("user.created", json!({ "name": "a1", "pin": 1 })));
    shop.execute("UPDATE sealpost_events SET flaw = 'it has a denied field'");
    shop.store.set_denied_fields(["pin"]).unwrap();
    refused(shop.repair("a1", &Repair::retry()), "deny-list");
    shop.store.set_denied_fields(["password"]).unwrap();
    shop.repair("a1", &Repair::retry()).unwrap();
    assert_eq!(shop.sent("erp"), "a1");
}

#[test]
fn an_event_for_a_missing_endpoint_is_retried_once_that_exists() {
    let mut shop = RepairShop::new([]);
    shop.emit_named("a1", event("a1").only_to("erp"));
    refused(shop.repair("a1", &Repair::retry()), "add the endpoint");
    shop.store.add_endpoint(erp()).unwrap();
    shop.repair("a1", &Repair::retry()).unwrap();
    assert_eq!(shop.sent("erp"), "a1");
}

#[test]
fn a_large_repair_is_one_entry_of_the_audit_log() {
    let shop = RepairShop::new([erp()]);
    shop.store.write(|tx| (0..3000).try_for_each(|_| tx.emit(event("a1")).map(drop))).unwrap();
    let all = with(|selection| selection.also_pending = true);
    assert_eq!(shop.store.repair(&all, &Repair::skip(), &ann()).unwrap().count, 3000);

    let [entry] = &shop.store.audit_log(&AuditFilter::default()).unwrap()[..] else { panic!("one entry") };
    assert_eq!((&*entry.actor, entry.reason.as_deref()), ("ann", Some("a test")));
    assert!(entry.subject.starts_with("3000 in all") && entry.subject.len() < 2000, "{}", entry.subject);
    assert_eq!(shop.number("SELECT count(*) FROM sealpost_outbox WHERE dispatched_at IS NULL"), 0);
}

#[test]
fn a_long_reason_is_kept_whole_once_and_not_with_each_event() {
    let shop = stuck();
    let wordy = sealpost::Actor::new("ann").because("ü".repeat(50_000));
    shop.store.repair(&Selection::default(), &Repair::skip(), &wordy).unwrap();
    assert_eq!(shop.number("SELECT length(reason) FROM sealpost_audit"), 50_000);
    assert!(shop.number("SELECT max(length(reason)) FROM sealpost_deliveries WHERE state = 'skipped'") < 300);
}
