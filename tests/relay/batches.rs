//! Many events in one request.

use std::collections::BTreeSet;

use sealpost::ops::{Erasure, Repair, Selection};
use sealpost::{Batch, BodyFormat, Delivery, Endpoint, Event, Outcome};
use serde_json::{Value, json};

use crate::helpers::{RelayShop, erp, status, timed_out, unreachable};
use crate::support::{DAY, HOUR, MINUTE, SECOND, operator, response, selecting};

fn batched(max: usize) -> Endpoint {
    erp().body(BodyFormat::Payload).batch(Batch::new(max))
}

/// The hundreds of `n` are the order that it is about.
fn event(n: i64) -> Event {
    Event::new("order.changed", n).aggregate("order", n / 100)
}

fn numbers(sent: &Delivery) -> Vec<i64> {
    serde_json::from_slice(&sent.body).unwrap()
}

fn requests(shop: &RelayShop) -> Vec<Vec<i64>> {
    shop.erp.attempts().iter().map(numbers).collect()
}

fn refuse(shop: &RelayShop, bad: i64, code: u16) {
    shop.erp.answer(move |sent| status(if numbers(sent).contains(&bad) { code } else { 200 }));
}

#[test]
fn each_framing_holds_the_bodies_in_order() {
    for (batch, content_type, expected) in [
        (Batch::new(9), "application/json", "[{\n\"a\": 1},\"b\\n\"]"),
        (Batch::new(9).field("a\"b"), "application/json", "{\"a\\\"b\":[{\n\"a\": 1},\"b\\n\"]}"),
        (Batch::new(9).lines(), "application/x-ndjson", "{ \"a\": 1}\n\"b\\n\"\n"),
    ] {
        let mut shop = RelayShop::with(batched(9).batch(batch));
        shop.send([Event::from_json("a", "{\n\"a\": 1}\n"), Event::new("a", "b\n")]);
        let [sent] = &shop.erp.attempts()[..] else { panic!("not one request") };
        assert_eq!((&*sent.content_type, std::str::from_utf8(&sent.body).unwrap()), (content_type, expected));
    }
}

#[test]
fn text_that_would_break_the_frame_is_quarantined_alone() {
    for (batch, expected) in [(Batch::new(9), "[1,4]"), (Batch::new(9).lines(), "1\n4\n")] {
        let mut shop = RelayShop::with(erp().template("{{ data }}").batch(batch));
        let about = |order, text| Event::new("a", text).aggregate("order", order);
        shop.send([about(1, "2,\n3"), about(2, "1"), about(1, "5"), about(3, ""), about(2, "4")]);
        assert_eq!(Vec::from_iter(shop.erp.attempts().into_iter().map(|sent| sent.body)), [expected.as_bytes()]);
        assert_eq!(["quarantined", "pending"].map(|state| shop.count(state)), [2, 1]);
    }
}

#[test]
fn it_keeps_within_its_bytes_and_a_larger_event_goes_alone() {
    let mut shop = RelayShop::with(erp().template("{{ data }}00").batch(Batch::new(9).max_bytes(13).wait(HOUR)));
    shop.send(
        [101, 102, 103]
            .map(event)
            .into_iter()
            .chain([Event::new("a", 10_i64.pow(15)).aggregate("order", 1), event(104)]),
    );
    shop.pass(HOUR);
    assert_eq!(requests(&shop), [vec![10100, 10200], vec![10300], vec![10_i64.pow(17)], vec![10400]]);
}

#[test]
fn an_aggregate_is_in_one_batch_at_a_time_and_the_rate_limit_counts_requests() {
    let mut shop = RelayShop::with(batched(3).rate_limit(1, SECOND));
    shop.send((100..108).map(event));
    assert_eq!(requests(&shop), [[100, 101, 102]]);
    shop.pass_in_steps(2 * SECOND, SECOND);
    assert_eq!(requests(&shop).concat(), Vec::from_iter(100..108));
}

#[test]
fn after_an_unknown_outcome_the_same_bytes_go_again_whatever_has_changed() {
    let mut shop = RelayShop::with(batched(9));
    shop.erp.answer(|_| timed_out());
    shop.send([101, 201, 102].map(event));
    shop.store.add_endpoint(erp().body(BodyFormat::Payload).latest_only(["*"]).expire_after("*", SECOND)).unwrap();
    shop.erp.answer(|_| unreachable());
    shop.pass(HOUR);
    shop.send([103].map(event));
    shop.erp.answer(|_| status(200));
    shop.pass(HOUR);
    let sent = BTreeSet::from_iter(shop.erp.attempts().into_iter().map(|sent| (sent.id, sent.body)));
    assert_eq!((sent.len(), requests(&shop).pop().unwrap(), shop.count("delivered")), (1, vec![101, 201, 102], 3));
    assert_eq!(shop.number("SELECT count(*) FROM sealpost_batches"), 0);
}

#[test]
fn one_that_never_arrived_is_no_batch_so_the_rules_reach_its_events() {
    let mut shop = RelayShop::with(batched(9).latest_only(["*"]));
    shop.erp.answer(|_| unreachable());
    shop.send([101, 201].map(event));
    shop.send([102].map(event));
    shop.erp.answer(|_| status(200));
    shop.pass(MINUTE);
    assert_eq!((shop.count("superseded"), shop.count("delivered")), (1, 2));
}

#[test]
fn one_bad_event_in_500_costs_about_20_requests_and_holds_only_its_aggregate() {
    // One event an aggregate, five, and all of one.
    for (step, code, held) in [(100, 422, 0), (20, 413, 3), (20, 400, 3), (0, 422, 178)] {
        let mut shop = RelayShop::with(batched(500));
        let about = |n: i64| Event::new("a", n).aggregate("order", n * step / 100);
        refuse(&shop, 321, code);
        shop.send((0..500).map(about));
        assert!(shop.requests() <= 21, "{}", shop.requests());
        assert_eq!((shop.count("delivered"), shop.count("quarantined")), (499 - held, i64::from(code != 400)));
        assert!(!shop.is_away());
        let before = shop.requests();

        shop.erp.answer(|_| status(200));
        shop.store.repair(&Selection::default(), &Repair::retry(), &operator()).ok();
        shop.pass(MINUTE);
        assert_eq!(shop.count("delivered"), 500);
        let is_accepted = |(place, sent): &(usize, Vec<i64>)| *place >= before || !sent.contains(&321);
        let accepted =
            Vec::from_iter(requests(&shop).into_iter().enumerate().filter(is_accepted).flat_map(|(_, sent)| sent));
        assert!(accepted.len() == 500 && (step > 0 || accepted.is_sorted()), "{accepted:?}");
    }
}

#[test]
fn a_receiver_that_refuses_everything_is_not_flooded() {
    let mut shop = RelayShop::with(batched(16));
    shop.erp.answer(|_| status(400));
    shop.send((0..5000).map(|n| event(100 * n)));
    shop.pass_in_steps(MINUTE, SECOND);
    assert!(shop.requests() < 1200 && shop.is_away(), "{}", shop.requests());
    shop.erp.answer(|_| status(200));
    shop.pass_in_steps(10 * MINUTE, MINUTE);
    assert_eq!(shop.count("delivered"), 5000);
}

#[test]
fn one_that_may_have_arrived_is_halved_only_after_a_persons_retry() {
    let mut shop = RelayShop::with(batched(9));
    shop.erp.answer(|_| timed_out());
    shop.send([101, 201].map(event));
    refuse(&shop, 201, 422);
    shop.pass(MINUTE);
    assert_eq!(shop.number("SELECT count(*) FROM sealpost_deliveries WHERE cause = 'outcome-unknown'"), 2);
    shop.store.repair(&Selection::default(), &Repair::retry().even_if_outcome_unknown(true), &operator()).unwrap();
    shop.run();
    assert_eq!(requests(&shop)[2..], [vec![101, 201], vec![101], vec![201]]);
}

#[test]
fn a_no_inside_a_2xx_makes_all_unknown_and_throttling_sends_the_same_again() {
    let after = |body: &'static str| {
        let rules = batched(9).retry_when("response.json.busy").quarantine_when("response.json.bad");
        let mut shop = RelayShop::with(rules.success_when("response.json.ok"));
        shop.erp.answer(move |_| response(200, body));
        shop.send([101, 201].map(event));
        shop.erp.answer(|_| response(200, r#"{"ok":true}"#));
        shop.emit([event(301)]);
        shop.pass(DAY);
        (shop.number("SELECT count(*) FROM sealpost_deliveries WHERE cause = 'outcome-unknown'"), requests(&shop))
    };
    for body in [r#"{"bad":true}"#, r#"{"ok":false}"#, "<h1>"] {
        assert_eq!(after(body), (2, vec![vec![101, 201], vec![301]]), "{body}");
    }
    assert_eq!(after(r#"{"busy":true}"#), (0, vec![vec![101, 201], vec![101, 201], vec![301]]));
}

#[test]
fn a_skip_an_amendment_or_an_erasure_breaks_it_up_with_a_warning() {
    let broken_by = |change: fn(&RelayShop, String) -> Vec<String>| {
        let mut shop = RelayShop::with(batched(9));
        shop.erp.answer(|_| timed_out());
        let ids = shop.send([101, 201, 102, 103].map(event));
        assert!(change(&shop, ids[2].clone()).iter().any(|warning| warning.contains("under a new key")));
        shop.erp.answer(|_| Outcome::Delivered);
        shop.pass(MINUTE);
        assert_ne!(shop.erp.attempts()[0].id, shop.erp.attempts()[1].id);
        requests(&shop)[1..].concat()
    };
    fn repair(shop: &RelayShop, id: String, repair: Repair) -> Vec<String> {
        shop.store.repair(&selecting(vec![id]), &repair, &operator()).unwrap().warnings
    }
    assert_eq!(broken_by(|shop, id| repair(shop, id, Repair::skip())), [101, 201, 103]);
    assert_eq!(broken_by(|shop, id| repair(shop, id, Repair::amend("199"))), [101, 201, 199, 103]);
    let erased = broken_by(|shop, id| {
        shop.store.erase(&Erasure::new().event(id).cancel_backlog(true), &operator()).unwrap().warnings
    });
    assert_eq!(erased, [101, 201, 103]);
}

#[test]
fn an_event_that_may_have_arrived_keeps_its_own_key_when_batches_are_turned_on() {
    let mut shop = RelayShop::with(erp().body(BodyFormat::Payload));
    shop.erp.answer(|_| timed_out());
    let id = shop.send([event(101)]).remove(0);
    shop.store.add_endpoint(batched(9)).unwrap();
    shop.erp.answer(|_| status(200));
    shop.emit([102, 103].map(event));
    shop.pass(HOUR);
    let sent = Vec::from_iter(shop.erp.attempts().into_iter().map(|it| (it.id == id, it.body)));
    assert_eq!(sent, [(true, b"101".to_vec()), (true, b"101".to_vec()), (false, b"[102,103]".to_vec())]);
}

#[test]
fn an_answer_that_may_quote_another_event_is_not_kept_and_a_search_fails_no_good_event() {
    let mut shop = RelayShop::with(batched(9));
    shop.erp.answer(|sent| if numbers(sent).contains(&201) { response(422, "201 is bad") } else { status(200) });
    shop.send([101, 201, 301, 401].map(event));
    let quoting =
        "SELECT group_concat(event) + 0 FROM sealpost_attempts WHERE excerpt LIKE '%is bad%' HAVING count(*) = 1";
    assert_eq!((shop.number(quoting), shop.number("SELECT sum(failures) FROM sealpost_flows")), (2, 1));
}

#[test]
fn events_that_are_skipped_and_retried_form_new_batches() {
    let mut shop = RelayShop::with(batched(9));
    refuse(&shop, 201, 500);
    let selection = selecting(shop.send([101, 201].map(event)));
    shop.store.repair(&selection, &Repair::skip(), &operator()).unwrap();
    shop.store.add_endpoint(batched(1)).unwrap();
    shop.store.repair(&selection, &Repair::retry(), &operator()).unwrap();
    shop.pass(MINUTE);
    assert_eq!((shop.count("delivered"), &requests(&shop)[0]), (1, &vec![101, 201]));
}

#[test]
fn a_wait_in_which_an_event_would_expire_is_refused() {
    let shop = RelayShop::with(erp());
    let error = shop.store.add_endpoint(erp().batch(Batch::new(9).wait(MINUTE)).expire_after("*", MINUTE)).unwrap_err();
    assert!(error.to_string().contains("batch.wait"), "{error}");
}

#[test]
fn a_window_of_zero_sends_no_batch_twice() {
    let mut shop = RelayShop::with(batched(9).idempotency_window(std::time::Duration::ZERO));
    shop.erp.answer(|_| timed_out());
    shop.send([101, 102, 201].map(event));
    shop.pass(DAY);
    assert_eq!((shop.requests(), shop.count("quarantined")), (1, 3));
}

#[test]
fn a_preview_shows_the_frame_and_what_needs_one_event_a_request_is_refused() {
    let api = |mut settings: Value| {
        for (key, value) in
            [("url", json!("https://a.test/")), ("unsigned", json!(true)), ("batch", json!({ "field": "batch" }))]
        {
            settings.as_object_mut().unwrap().entry(key).or_insert(value);
        }
        serde_json::from_value::<Endpoint>(settings).unwrap().named("api")
    };
    assert_eq!(api(json!({ "body": "payload" })).preview("7").unwrap().body.unwrap(), r#"{"batch":[7]}"#);
    for (settings, cause) in [
        (json!({ "url": "https://a.test/{data.id}" }), "the URL has a field"),
        (json!({ "method": "get" }), "GET"),
        (json!({ "reply": true }), "reply is set beside batch"),
        (json!({ "body": "form" }), "form"),
        (json!({ "batch": { "max": 0 } }), "batch.max is 0"),
        (json!({ "batch": { "max": 5001 } }), "batch.max is 5001"),
        (json!({ "batch": { "max_bytes": 0 } }), "batch.max_bytes is 0"),
        (json!({ "batch": { "wait": "2h" } }), "batch.wait is 2h"),
        (json!({ "batch": { "field": "a", "lines": true } }), "beside batch.lines"),
    ] {
        let error = api(settings).check().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
