//! An exchange costs what it carries. Work is counted in SQLite's steps and in judgements, never in time.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Barrier};
use std::thread;

use sealpost::http::Request;
use sealpost::{Contract, Endpoint, Event, Link, ManualClock, OnBreach, OnQuarantine, Store};
use serde_json::json;
use tracing_subscriber::layer::{Context, SubscriberExt};

use crate::helpers::{Hq, Till, numbers, route, sale, start};
use crate::support::{DAY, FileShop, column, number, wait_until};

/// A till, and the steps that SQLite has taken on its file.
fn counted_till(hq: &mut Hq) -> (Till, Arc<AtomicU64>) {
    let (folder, clock, steps) = (tempfile::tempdir().unwrap(), ManualClock::new(start()), Arc::<AtomicU64>::default());
    let counted = Arc::clone(&steps);
    let store = Store::builder(folder.path().join("shop.db")).relaxed_durability().clock(&clock);
    let store = store.on_connect(move |connection| {
        let counted = Arc::clone(&counted);
        connection.progress_handler(1, Some(move || counted.fetch_add(1, Ordering::Relaxed) == u64::MAX))
    });
    let (store, code) = (store.open().unwrap(), hq.code("till-1"));
    hq.join(&store, &code).unwrap();
    (Till::on(FileShop { store, clock, folder }), steps)
}

fn steps_to_sync(till: &mut Till, hq: &mut Hq, steps: &AtomicU64) -> u64 {
    route(&till.store);
    let before = steps.load(Ordering::Relaxed);
    till.sync(hq);
    steps.load(Ordering::Relaxed) - before
}

#[test]
fn breaches_that_are_passed_over_cost_no_more_for_being_of_one_aggregate() {
    let [few, many] = [50, 200].map(|count| {
        let mut hq = Hq::new();
        let (mut till, steps) = counted_till(&mut hq);
        let contract =
            Contract::new("sale.made", "tills").schema(1, json!({ "properties": { "n": { "minimum": 1 } } }));
        till.store.add_contract(&contract.on_breach(OnBreach::Quarantine)).unwrap();
        till.store.add_endpoint(Endpoint::peer("hq").types(["sale.*"]).on_quarantine(OnQuarantine::Skip)).unwrap();
        till.emit([sale(1)].into_iter().chain((0..count).map(|_| sale(0))).chain([sale(2)]));
        let steps = steps_to_sync(&mut till, &mut hq, &steps);
        assert_eq!(numbers(&hq.store, "till-1"), [1, 2]);
        assert_eq!(number(&till.store, "SELECT count(*) FROM sealpost_outcomes WHERE state = 'quarantined'"), count);
        steps
    });
    assert!(many < 5 * few, "{few} steps for 50, and {many} for 200");
}

#[test]
fn the_timers_of_other_endpoints_cost_an_exchange_nothing() {
    let [few, many] = [1, 2000].map(|count| {
        let mut hq = Hq::new();
        let (mut till, steps) = counted_till(&mut hq);
        till.store.add_endpoint(Endpoint::custom("reminders").types(["cart.*"])).unwrap();
        till.emit((0..count).map(|_| Event::new("cart.left", ()).delay(DAY)).chain([sale(1)]));
        steps_to_sync(&mut till, &mut hq, &steps)
    });
    assert!(many < few + 1000, "{few} steps beside one timer, and {many} beside 2,000");
}

/// Counts the judgements of one type, and holds the first between two meetings with the test.
struct Judgements(Arc<(AtomicU64, Barrier)>);

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Judgements {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |_: &tracing::field::Field, value: &dyn std::fmt::Debug| text += &format!("{value:?} "));
        let (count, meeting) = &*self.0;
        if text.contains("judging") && text.contains("price.listed") && count.fetch_add(1, Ordering::SeqCst) == 0 {
            meeting.wait();
        }
    }
}

#[test]
fn an_event_for_six_boxes_is_judged_once_while_a_seventh_is_served() {
    let judgements = Arc::new((AtomicU64::new(0), Barrier::new(2)));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Judgements(Arc::clone(&judgements))))
        .unwrap();
    let mut hq = Hq::new();
    hq.store.add_contract(&Contract::new("price.listed", "buyers").schema(1, json!({ "required": ["n"] }))).unwrap();
    let mut tills: Vec<_> = (1..=6).map(|number| hq.till(&format!("till-{number}"))).collect();
    hq.emit([Event::new("price.listed", json!({ "n": 1 }))]);
    let mut seventh = hq.till("till-7");
    seventh.emit([sale(1)]);
    hq.emit([Event::new("price.cut", json!({ "n": 2 })).only_to("till-7")]);
    [&hq.store, &seventh.store].into_iter().for_each(route);

    let link = Link::start(&hq.store).unwrap();
    let ask = |caller: &mut sealpost::internals::SteppedCaller| {
        let Some(request) = caller.call().unwrap() else { return };
        caller.finish(Some(link.hub().respond(&Request::post("/").body(request).unwrap()))).unwrap();
    };
    // The first request of each caller only fetches the hub's challenge.
    thread::scope(|scope| {
        for till in &mut tills {
            scope.spawn(|| (0..2).for_each(|_| ask(&mut till.poller)));
        }
        wait_until("the event is being judged", || judgements.0.load(Ordering::SeqCst) > 0);
        let served = scope.spawn(|| {
            (0..2).for_each(|_| ask(&mut seventh.sender));
            (0..2).for_each(|_| ask(&mut seventh.poller));
        });
        let waited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            wait_until("the seventh is served", || served.is_finished());
        }));
        judgements.1.wait();
        waited.unwrap();
    });
    assert_eq!((numbers(&hq.store, "till-7"), numbers(&seventh.store, "hq")), (vec![1], vec![2]));
    assert!(tills.iter().all(|till| numbers(&till.store, "hq") == [1]));
    assert_eq!(judgements.0.load(Ordering::SeqCst), 1);
}

#[test]
fn a_wide_pattern_is_paid_for_out_of_the_bound_on_work() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    let wide = "[ab]*a[ab]{2000}c";
    let schema = json!({ "properties": { "text": { "pattern": wide } }, "patternProperties": { wide: {} } });
    hq.store.add_contract(&Contract::new("price.noted", "buyers").schema(1, schema)).unwrap();
    let (short, long) = ("a".repeat(2001) + "c", "a".repeat(200_000) + "c");
    let payloads = [json!({ "text": short }), json!({ "text": long }), json!({ long: 1 })];
    hq.emit(payloads.map(|payload| Event::new("price.noted", payload)));
    till.sync(&mut hq);
    let too_costly = "SELECT event FROM sealpost_breaches WHERE rule LIKE '%too costly%' ORDER BY event";
    assert_eq!(column::<i64>(&hq.store, too_costly), [2, 3]);
    assert_eq!(number(&hq.store, "SELECT count(*) FROM sealpost_breaches"), 2);
}
