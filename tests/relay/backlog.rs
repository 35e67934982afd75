//! What only the relay and the chores do for a backlog's rules. `tests/kinds` has what every kind does.

use sealpost::internals::SteppedRelay;
use sealpost::ops::{Check, Repair, Retention, Reveal, Time};
use sealpost::testing::RecordingTransport;
use sealpost::{Chores, Endpoint, Event, Transport};
use serde_json::json;

use crate::about;
use crate::helpers::{RelayShop, erp, status, timed_out, unreachable};
use crate::support::{DAY, FileShop, HOUR, MINUTE, SECOND, column, operator, selecting};

fn states(store: &sealpost::Store) -> String {
    column::<String>(store, "SELECT state FROM sealpost_deliveries ORDER BY event, endpoint").join(" ")
}

fn reading(n: u32) -> Event {
    Event::new("reading.taken", n)
}

fn alarm(n: u32) -> Event {
    Event::new("alarm.raised", n)
}

fn with_chores(endpoint: Endpoint) -> RelayShop {
    let mut shop = RelayShop::with(endpoint);
    let chores = Chores::builder(&shop.store);
    shop.use_chores(chores).unwrap();
    shop
}

#[test]
fn one_in_flight_is_not_superseded_and_the_newest_follows_it() {
    let (shop, transport) = (FileShop::at(std::time::SystemTime::now()), RecordingTransport::default());
    shop.store.add_endpoint(erp().latest_only(["*"])).unwrap();
    let own = std::sync::Arc::new(transport.clone()) as std::sync::Arc<dyn Transport>;
    let mut relay = SteppedRelay::new(shop.store.clone(), [("erp".to_owned(), own)]);
    shop.emit([about(1)]);
    while relay.step().unwrap() {}
    let request = relay.start_requests().remove(0);
    shop.emit([about(1), about(1)]);
    relay.step().unwrap();
    assert_eq!((&*states(&shop.store), relay.start_requests().len()), ("pending superseded pending", 0));
    relay.finish(relay.send(request));
    relay.step().unwrap();
    assert_eq!((&*states(&shop.store), relay.start_requests().len()), ("delivered superseded pending", 1));
}

#[test]
fn a_newer_one_waits_for_no_retry_but_does_for_an_unanswered_request_or_a_quarantine() {
    let after = |failure: fn() -> sealpost::Outcome| {
        let mut shop = RelayShop::with(erp().latest_only(["*"]).retry([HOUR]));
        shop.erp.answer(move |sent| if sent.sequence == Some(1) { failure() } else { status(200) });
        let id = shop.send([about(1)]).remove(0);
        shop.send([about(1), about(1)]);
        (states(&shop.store), shop.store.explain(&id, Reveal::Nothing).unwrap().events[0].deliveries[0].summary.clone())
    };
    let (states, summary) = after(|| status(500));
    assert!(states == "superseded superseded delivered" && summary.contains("`latest_only`"), "{states}: {summary}");
    assert_eq!(after(timed_out).0, "pending superseded pending");
    assert_eq!(after(|| status(422)).0, "quarantined superseded pending");
}

#[test]
fn what_is_outdated_uses_no_turn_of_the_rate_limit() {
    let mut shop = RelayShop::with(erp());
    shop.store.pause_all(&operator()).unwrap();
    shop.send((0..3000).map(|n| about(n % 3)));
    shop.store.add_endpoint(erp().latest_only(["*"]).rate_limit(1, SECOND)).unwrap();
    shop.store.resume_all(&operator()).unwrap();
    shop.run();
    shop.pass_in_steps(2 * SECOND, SECOND);
    assert_eq!((shop.requests(), shop.count("superseded"), shop.count("pending")), (3, 2997, 0));
}

#[test]
fn aggregates_that_change_faster_than_the_queue_moves_all_get_their_turn() {
    for first in ["*", "other"] {
        let mut shop = RelayShop::with(erp().latest_only(["*"]).first([first]).rate_limit(1, SECOND));
        for round in 0..30 {
            shop.send((0..10).map(|n| Event::new(["a", "b"][round % 2], n).aggregate("product", n)));
            shop.pass(SECOND);
        }
        let sent = "SELECT count(DISTINCT aggregate) FROM sealpost_deliveries WHERE state = 'delivered'";
        assert_eq!(shop.number(sent), 10, "{first}");
    }
}

#[test]
fn a_busy_aggregate_is_not_passed_over_for_quiet_ones() {
    for endpoint in [erp(), erp().batch(sealpost::Batch::new(2))] {
        let mut shop = RelayShop::with(endpoint.latest_only(["*"]).rate_limit(1, SECOND));
        shop.send((1..9).map(about));
        for n in 0..40 {
            shop.send([about(0), about(100 + n), about(200 + n)]);
            shop.pass(SECOND);
        }
        let sent = "SELECT count(*) FROM sealpost_outcomes WHERE state = 'delivered' AND aggregate_id = '0'";
        assert!(shop.number(sent) >= 2);
    }
}

#[test]
fn updates_do_not_put_off_their_batch_for_ever() {
    let mut shop = RelayShop::with(erp().latest_only(["*"]).batch(sealpost::Batch::new(9).wait(3 * SECOND)));
    for _ in 0..13 {
        shop.send([about(1)]);
        shop.pass(SECOND);
    }
    assert_eq!(shop.requests(), 4);
}

#[test]
fn one_that_expires_with_a_request_unanswered_says_so() {
    let mut shop = RelayShop::with(erp().expire_after("*", HOUR));
    shop.erp.answer(|_| timed_out());
    let id = shop.send([about(1)]).remove(0);
    shop.pass(2 * HOUR);
    let summary = shop.store.explain(&id, Reveal::Nothing).unwrap().events[0].deliveries[0].summary.clone();
    assert!(states(&shop.store) == "expired" && summary.contains("may have arrived"), "{summary}");
}

#[test]
fn in_an_outage_what_has_expired_is_ended_and_pruned_unless_another_endpoint_took_it() {
    let mut shop = with_chores(erp().expire_after("reading.*", DAY));
    shop.store.add_endpoint(Endpoint::custom("log").when("data == 0")).unwrap();
    shop.erp.answer(|_| unreachable());
    let ids = shop.send((0..2000).map(reading).chain([alarm(1)]));
    shop.pass_in_steps(23 * HOUR, HOUR);
    assert_eq!(shop.count("expired"), 0);
    shop.pass_in_steps(4 * HOUR, HOUR);
    assert_eq!(shop.number("SELECT count(*) FROM sealpost_events WHERE type NOT LIKE 'sealpost.%'"), 2);
    let status = shop.store.status().unwrap().outbox;
    assert_eq!((status.expired, status.backlog.pending), (2000, 1));
    let explained = shop.store.explain(&ids[0], Reveal::Nothing).unwrap().events.remove(0);
    assert!(
        explained.deliveries[0].summary.contains("it was due for 24h, which is its `expire_after`"),
        "{explained:?}"
    );
    assert_eq!(shop.number("SELECT count(events_pruned_until) FROM sealpost_state"), 0);
}

#[test]
fn a_row_whose_event_expired_and_was_pruned_is_not_reported_as_having_none() {
    let mut shop = with_chores(erp().expire_after("*", HOUR));
    shop.erp.answer(|_| unreachable());
    shop.send([reading(1).aggregate("meter", 1)]);
    shop.pass_in_steps(4 * HOUR, HOUR);
    assert_eq!(shop.number("SELECT count(*) FROM sealpost_events WHERE type = 'reading.taken'"), 0);
    let rows = format!("SELECT column1, '{}' FROM (VALUES (1), (2))", Time::from(shop.clock().now() - 3 * HOUR));
    let report = shop.store.reconcile(&[Check::missing_event("meters", rows, "meter", "reading.*")]).unwrap().remove(0);
    assert_eq!(report.findings.iter().map(|it| &it.id).collect::<Vec<_>>(), ["2"]);
}

#[test]
fn a_prune_deletes_only_the_expired_that_it_counted() {
    let mut shop = RelayShop::with(erp().expire_after("*", HOUR));
    let expire = |shop: &mut RelayShop| {
        shop.emit([reading(1)]);
        shop.pass(HOUR);
    };
    expire(&mut shop);
    let retention = Retention::default().payloads(SECOND).trust_clock();
    shop.pass(MINUTE);
    let plan = shop.store.plan_prune(&retention).unwrap();
    expire(&mut shop);
    assert_eq!((plan.events, shop.store.prune(&retention.as_planned(&plan)).unwrap().events), (1, 1));
}

#[test]
fn time_counts_across_restarts_of_the_machine_but_not_while_it_is_off() {
    let run = |shop: &FileShop, time| {
        let down = RecordingTransport::default();
        down.answer(|_| unreachable());
        let mut relay = SteppedRelay::new(shop.store.clone(), [("erp".to_owned(), std::sync::Arc::new(down) as _)]);
        for wait in [SECOND, time] {
            shop.clock.advance(wait);
            // Routing saves the count, as the chores do each minute.
            shop.emit([reading(0)]);
            (0..3).for_each(|_| _ = relay.step().unwrap());
        }
        relay.stop();
        relay.step_and_release().unwrap();
    };
    let mut shop = FileShop::at(std::time::SystemTime::now());
    shop.store.add_endpoint(erp().expire_after("*", DAY)).unwrap();
    for (hours, expected) in [(10, "pending"), (10, "pending"), (10, "expired")] {
        run(&shop, hours * HOUR);
        shop = shop.switch_off_for(30 * DAY);
        run(&shop, SECOND);
        assert!(states(&shop.store).starts_with(expected), "{}", states(&shop.store));
    }
}

#[test]
fn a_quarantined_one_never_expires_and_its_retry_starts_the_time_again() {
    let mut shop = with_chores(erp().expire_after("*", DAY));
    shop.erp.answer(|_| status(422));
    let ids = shop.send([about(1)]);
    shop.pass(2 * DAY);
    shop.erp.answer(|_| unreachable());
    shop.store.repair(&selecting(ids), &Repair::retry(), &operator()).unwrap();
    shop.pass(23 * HOUR);
    assert_eq!(shop.count("pending"), 1);
    shop.pass(HOUR);
    assert_eq!(shop.store.status().unwrap().outbox.expired, 1);
}

#[test]
fn the_time_before_an_event_was_due_never_counts_for_a_later_rule_or_after_a_merge() {
    let mut shop = with_chores(erp().types(["reading.*"]).expire_after("other.*", DAY));
    shop.store.add_endpoint(Endpoint::custom("old").types(["alarm.*"])).unwrap();
    shop.transport("old").answer(|_| unreachable());
    shop.erp.answer(|_| unreachable());
    shop.pass(10 * DAY);
    shop.send([reading(1), alarm(1)]);
    // A clock that jumps ahead would agree that they are old.
    shop.clock().set(shop.clock().now() + 2 * DAY);
    shop.store.rename_endpoint("old", "erp", &operator()).unwrap();
    shop.store.add_endpoint(erp().expire_after("*", DAY)).unwrap();
    shop.pass(23 * HOUR);
    assert_eq!(states(&shop.store), "pending pending");
    shop.pass(HOUR);
    assert_eq!(shop.store.status().unwrap().outbox.expired, 2);
}

#[test]
fn an_alarm_passes_a_queue_that_is_full_and_a_flood_of_them_starves_nothing() {
    let mut shop = RelayShop::with(erp().first(["alarm.*"]).rate_limit(1, SECOND));
    let types = |shop: &RelayShop| String::from_iter(shop.erp.attempts().iter().map(|sent| &sent.event_type[..1]));
    shop.send((0..500).map(reading));
    shop.send((0..500).map(alarm));
    shop.pass_in_steps(8 * SECOND, SECOND);
    assert_eq!(types(&shop), "raaaraaar");
}

#[test]
fn an_alarm_that_was_tried_in_an_outage_is_first_when_it_ends() {
    let mut shop = RelayShop::with(erp().first(["alarm.*"]).concurrency(1));
    shop.erp.answer(|_| unreachable());
    shop.send((0..500).map(reading));
    shop.pass_in_steps(HOUR, MINUTE);
    shop.send([alarm(1)]);
    shop.pass_in_steps(HOUR, MINUTE);
    let before = shop.requests();
    shop.erp.answer(|_| status(200));
    shop.pass(MINUTE);
    assert!(shop.erp.attempts()[before..].iter().position(|sent| sent.event_type == "alarm.raised") < Some(2));
    assert_eq!(shop.count("delivered"), 501);
}

#[test]
fn a_rule_that_cannot_work_is_refused_by_its_name() {
    for (mut settings, cause) in [
        (json!({ "latest_only": ["a, b"] }), "latest_only: \"a, b\" is not a type pattern"),
        (json!({ "first": [""] }), "first: \"\" is not a type pattern"),
        (json!({ "expire_after": { "a ": "1d" } }), "expire_after: \"a \" is not a type pattern"),
        (json!({ "expire_after": { "a": "0s" } }), "a time in expire_after is 0s"),
    ] {
        settings["local"] = true.into();
        let error = serde_json::from_value::<Endpoint>(settings).unwrap().named("a").check().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
