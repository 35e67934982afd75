//! Events that most of many filters turn down.

use std::fs;
use std::sync::{Arc, Mutex};

use sealpost::ops::{EventSearch, EventState, Replay, Retention, Reveal};
use sealpost::rusqlite::trace::{TraceEvent, TraceEventCodes};
use sealpost::rusqlite::{Connection, MAIN_DB};
use sealpost::testing::Harness;
use sealpost::{Endpoint, Event, Store};
use serde_json::{Value, json};

use crate::support::{DAY, Shop, column, operator};

fn till(number: u32) -> Endpoint {
    Endpoint::custom(format!("till-{number}")).when(format!("data.till == {number}"))
}

fn price(till: u32) -> Event {
    Event::new("price.changed", json!({ "till": till })).aggregate("price", till)
}

/// 300 tills, of which the first and one in the middle have got a price each.
fn fleet() -> (Shop, Vec<String>) {
    let mut shop = Shop::with_endpoints((0..300).map(till));
    let ids = shop.send([price(0), price(200)]);
    (shop, ids)
}

/// Of each event, in the order of the log.
fn states_at(shop: &Shop, endpoint: &str) -> Vec<String> {
    column(
        &shop.store,
        &format!("SELECT state FROM sealpost_outcomes WHERE endpoint = '{endpoint}' ORDER BY aggregate_id"),
    )
}

fn found(shop: &Shop, endpoint: &str, state: Option<EventState>) -> Vec<String> {
    let mut search = EventSearch::default();
    (search.endpoint, search.state) = (Some(endpoint.to_owned()), state);
    shop.store.events(&search).unwrap().items.into_iter().rev().map(|event| event.id).collect()
}

#[test]
fn they_share_a_few_rows_and_each_still_has_its_outcome() {
    let (shop, ids) = fleet();
    assert_eq!(shop.number("SELECT count(*) FROM sealpost_deliveries"), 8);
    let filtered = "SELECT count(DISTINCT event_id || endpoint) FROM sealpost_outcomes
                    WHERE state = 'filtered' AND attempts = 0 AND finished_at IS NOT NULL AND reason IS NULL";
    assert_eq!((shop.number(filtered), shop.number("SELECT count(*) FROM sealpost_outcomes")), (598, 600));
    assert_eq!(states_at(&shop, "till-200"), ["filtered", "delivered"]);
    assert_eq!(found(&shop, "till-200", None), ids);
    assert_eq!(found(&shop, "till-200", Some(EventState::Filtered)), ids[..1]);

    let event = &shop.store.explain(&ids[1], Reveal::Nothing).unwrap().events[0];
    let states = event.deliveries.iter().map(|it| (it.endpoint.clone(), it.state == EventState::Filtered));
    assert!(states.eq((0..300).map(|number| (format!("till-{number}"), number != 200))));
    let (listed, rest) = event.deliveries_in_brief();
    assert_eq!((listed.len(), event.state), (1, EventState::Delivered));
    assert!(rest.unwrap().starts_with("filtered at till-0, till-1, till-2 and 296 more"));
}

#[test]
fn a_replay_judges_one_again_and_pruning_archives_them_all() {
    let (mut shop, _) = fleet();
    shop.store.add_endpoint(Endpoint::custom("till-7")).unwrap();
    shop.store.replay(&Replay::to("till-7").aggregate("price", 200), &operator()).unwrap();
    shop.pass(40 * DAY);
    assert_eq!(shop.harness.transport("till-7").attempts().len(), 1);

    shop.pass_without_running(40 * DAY);
    let folder = tempfile::tempdir().unwrap();
    shop.store.prune(&Retention::default().trust_clock().archive(folder.path())).unwrap();
    let archive = fs::read_to_string(fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path()).unwrap();
    let count = |line| serde_json::from_str::<Value>(line).unwrap()["deliveries"].as_array().unwrap().len();
    assert_eq!(archive.lines().map(count).collect::<Vec<_>>(), [300, 301]);
    assert_eq!(shop.number("SELECT count(*) FROM sealpost_deliveries"), 0);
}

#[test]
fn a_rename_takes_them_along() {
    let (mut shop, _) = fleet();
    shop.store.rename_endpoint("till-0", "harbour", &operator()).unwrap();
    shop.store.add_endpoint(Endpoint::custom("station").when("false")).unwrap();
    shop.send([price(999)]);
    shop.store.rename_endpoint("till-200", "station", &operator()).unwrap();
    assert_eq!(states_at(&shop, "harbour"), ["delivered", "filtered", "filtered"]);
    assert_eq!(states_at(&shop, "station"), ["filtered", "delivered", "filtered"]);
    assert_eq!(shop.number("SELECT count(*) FROM sealpost_outcomes"), 901);
}

#[test]
fn an_event_that_waits_under_the_old_name_goes_even_if_the_new_one_turned_it_down() {
    let mut shop = Shop::with_endpoints([till(1), till(2), till(3)]);
    shop.emit([price(1)]);
    shop.store.rename_endpoint("till-1", "till-2", &operator()).unwrap();
    shop.run();
    assert_eq!([states_at(&shop, "till-2"), states_at(&shop, "till-3")], [["delivered"], ["filtered"]]);
}

type Hook = Arc<Mutex<Option<Box<dyn FnOnce(bool) + Send>>>>;

/// The hook is called when a payload is first read, with whether that is outside the write lock.
fn shop_with_hook() -> (Shop, Hook) {
    let hook = Hook::default();
    let shared = Arc::clone(&hook);
    let watch = move |connection: &mut Connection| {
        let (hook, is_reader) = (Arc::clone(&shared), connection.is_readonly(MAIN_DB)?);
        let note = move |event: TraceEvent<'_>| {
            if matches!(event, TraceEvent::Profile(statement, _) if statement.sql().contains("e.payload, e.source")) {
                hook.lock().unwrap().take().into_iter().for_each(|hook| hook(is_reader));
            }
        };
        connection.trace_v2(TraceEventCodes::SQLITE_TRACE_PROFILE, Some(note))
    };
    (Shop::on(Harness::with_store(|store| store.on_connect(watch)).unwrap()), hook)
}

#[test]
fn filters_hold_no_lock_and_what_others_do_meanwhile_stands() {
    let (mut shop, hook) = shop_with_hook();
    shop.store.add_endpoint(Endpoint::custom("erp").when("sequence == 2 and origin and not correction")).unwrap();
    let other = Store::builder(shop.store.path()).clock(shop.harness.clock()).open().unwrap();
    *hook.lock().unwrap() = Some(Box::new(move |is_outside_the_lock| {
        assert!(is_outside_the_lock);
        // This routes the log by itself, and then the filter changes.
        other.add_endpoint(Endpoint::custom("erp").when("sequence == 4")).unwrap();
        other.write(|tx| (0..2).try_for_each(|_| tx.emit(price(1)).map(drop))).unwrap();
    }));
    shop.send([price(1), price(1)]);
    let states: Vec<String> = column(&shop.store, "SELECT state FROM sealpost_deliveries ORDER BY event");
    assert_eq!(states, ["filtered", "delivered", "filtered", "delivered"]);
}
