use sealpost::ops::{EventReport, EventState, Explanation, Repair, Reveal, Selection};
use sealpost::{Endpoint, Error, Event, Store};

use crate::helpers::{CUSTOMER, created, erp, order, poison};
use crate::support::{HOUR, MINUTE, SECOND, Shop, operator};

fn explain(shop: &Shop, subject: &str) -> Explanation {
    shop.store.explain(subject, Reveal::Answers).unwrap()
}

/// Asserts what the event's summary holds, and the command that it names.
#[track_caller]
fn says(shop: &Shop, id: &str, words: &str, next: Option<&str>) -> EventReport {
    let event = explain(shop, id).events.remove(0);
    assert!(event.summary.contains(words) && event.next.as_deref() == next, "{event:#?}");
    event
}

#[test]
fn a_held_event_names_the_one_that_holds_it_and_the_command_for_that_one() {
    let mut shop = Shop::with([erp(), Endpoint::custom("mail")]);
    shop.refuse_poison("erp");
    let ids = shop.send([poison(42), order("order.paid", 42)]);
    shop.pass(14 * MINUTE);

    let retry = format!("sealpost quarantine retry --endpoint erp {}", ids[0]);
    let waiting = format!("erp: waiting for order.created {} (#1), quarantined 14 min ago", ids[0]);
    let paid = says(&shop, &ids[1], &waiting, Some(&retry));
    assert!(paid.summary.ends_with(&format!("422 \"sorry, {CUSTOMER}\"")), "{}", paid.summary);
    let states: Vec<_> = paid.deliveries.iter().map(|at| (at.state, at.held_by.as_ref())).collect();
    assert_eq!(states, [(EventState::Pending, Some(&ids[0])), (EventState::Delivered, None)]);
}

#[test]
fn each_thing_that_can_hold_an_event_is_named() {
    let mut shop = Shop::new();
    let id = &shop.emit([created(1)])[0];
    shop.pass_without_running(MINUTE);
    says(&shop, id, "no relay is running", Some("sealpost serve"));

    shop.answer("erp", 500);
    shop.pass(SECOND);
    says(&shop, id, "failed 1 time, last 0 ms ago: 500", Some("sealpost endpoint test erp"));
    shop.pass_without_running(MINUTE);
    says(&shop, id, "no relay is running for its endpoint", Some("sealpost serve"));

    shop.answer("erp", 503);
    shop.send((2..10).map(created));
    says(&shop, id, "its endpoint has been away for 0 ms: it answered 503", Some("sealpost endpoint test erp"));

    shop.store.pause_endpoint("erp", &operator()).unwrap();
    shop.pass(5 * MINUTE);
    says(&shop, id, "paused 5 min ago", Some("sealpost endpoint resume erp"));

    let delayed = &shop.send([created(1).delay(3 * HOUR)])[0];
    says(&shop, delayed, "delayed: due in 3 h", None);
}

#[test]
fn the_retry_that_is_advised_is_one_that_the_repair_takes() {
    let mut shop = Shop::with([erp().idempotency_window(HOUR).retry([])]);
    shop.answer("erp", 500);
    let id = &shop.send([created(1)])[0];
    says(&shop, id, "out of retries", Some(&format!("sealpost quarantine retry --endpoint erp {id}")));

    shop.pass(HOUR);
    let with_consent = format!("sealpost quarantine retry --outcome-unknown --endpoint erp {id}");
    says(&shop, id, "ask the receiver", Some(&with_consent));

    shop.store.add_endpoint(erp().shadow(true)).unwrap();
    says(&shop, id, "turn shadow off first", None);
}

#[test]
fn after_a_restore_the_advice_is_to_ask_the_receiver() {
    let mut shop = Shop::with([erp().idempotency_window(HOUR)]);
    shop.refuse_poison("erp");
    let id = &shop.send([poison(1)])[0];
    let folder = tempfile::tempdir().unwrap();
    let backup = shop.store.backup(folder.path().join("copy.db")).unwrap();
    Store::restore(folder.path().join("shop.db"), backup.path, &operator()).unwrap();

    shop.pass_without_running(2 * HOUR);
    let store = Store::builder(folder.path().join("shop.db")).clock(shop.harness.clock()).open().unwrap();
    assert!(store.plan_repair(&Selection::default(), &Repair::retry()).is_err());
    let next = store.explain(id, Reveal::Nothing).unwrap().events.remove(0).next.unwrap();
    assert_eq!(next, format!("sealpost quarantine retry --outcome-unknown --endpoint erp {id}"));
}

#[test]
fn each_way_that_an_event_can_end_is_told() {
    let mut shop = Shop::new();
    shop.refuse_poison("erp");
    let ids = shop.send([created(1), poison(2), poison(3), Event::new("stock.low", 1)]);
    shop.repair(&ids[1], &Repair::skip());
    shop.repair(&ids[2], &Repair::amend("{}"));
    shop.pass(3 * HOUR);
    says(&shop, &ids[0], "delivered 3 h ago (200 in 0 ms)", None);
    says(&shop, &ids[1], "skipped 3 h ago: operator", None);
    let correction = &explain(&shop, "order/3").events[1];
    says(&shop, &ids[2], &format!("replaced it with {}", correction.id), None);
    let replay = format!("sealpost replay --id={} --endpoint NAME --reason TEXT", ids[3]);
    says(&shop, &ids[3], "no endpoint took its type", Some(&replay));
}

#[test]
fn an_unrouted_event_is_found_far_down_the_log_whatever_the_clock_did() {
    let shop = Shop::new();
    let first = shop.emit((0..6000).map(created)).remove(0);
    shop.harness.clock().set(shop.harness.clock().now() - 100 * HOUR);
    let last = shop.emit((0..6000).map(created)).remove(5999);
    for id in [first, last] {
        assert_eq!(explain(&shop, &id).events[0].id, id);
    }
}

#[test]
fn a_message_is_found_by_its_id_and_says_what_holds_it() {
    let mut shop = Shop::new();
    for (id, event_type, order) in [("a", "bad", 1), ("b", "paid", 1), ("c", "flaky", 2), ("d", "paid", 3)] {
        shop.receive(id, event_type, order);
    }
    shop.pass(SECOND);
    for (subject, words, next) in [
        ("a", "quarantined 0 ms ago: no account", Some("sealpost inbox retry --source pay a")),
        ("pay/b", "waiting for bad a, quarantined", Some("sealpost inbox retry --source pay a")),
        ("c", "the ledger is locked; next try in 1 s", Some("sealpost inbox retry --source pay c")),
        (" \"d\"\n", "handled 0 ms ago", None),
    ] {
        let message = explain(&shop, subject).messages.remove(0);
        assert!(message.summary.contains(words) && message.next.as_deref() == next, "{message:#?}");
    }
}

#[test]
fn a_senders_id_stays_one_word_in_the_advice() {
    let mut shop = Shop::new();
    shop.receive("-x'; echo $HOME", "bad", 1);
    shop.pass(SECOND);
    let next = explain(&shop, "order/1").messages.remove(0).next.unwrap();
    assert_eq!(next, r"sealpost inbox retry --source pay -- '-x'\''; echo $HOME'");
}

#[test]
fn an_aggregate_shows_its_latest_100_events_and_its_messages() {
    let mut shop = Shop::new();
    shop.receive("a", "paid", 42);
    let mut ids = shop.send((0..100).map(|_| created(42)));
    shop.send([created(43), created("a/b:c")]);
    let whole = explain(&shop, "order/42");
    assert_eq!((whole.events.len(), whole.messages.len(), whole.has_more), (100, 1, false));

    ids.extend(shop.emit([created(42)]));
    let cut = explain(&shop, "order:42");
    assert!(cut.has_more && cut.events.iter().map(|event| &event.id).eq(&ids[1..]));
    assert_eq!(explain(&shop, "order/a/b:c").events.len(), 1);
}

#[test]
fn what_the_file_does_not_have_is_not_found() {
    let mut shop = Shop::new();
    let id = shop.send([created(1)]).remove(0);
    for subject in ["", "/", "order/2", "pay/1", "%", &id[..8], &"/".repeat(100_000), "\u{1b}[2J"] {
        let error = shop.store.explain(subject, Reveal::Answers).unwrap_err();
        assert!(matches!(error, Error::NotFound { .. }) && error.to_string().len() < 600, "{error}");
    }
}
