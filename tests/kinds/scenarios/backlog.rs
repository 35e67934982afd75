//! A backlog's rules, and batches.

use std::time::Duration;

use sealpost::ops::{Repair, Replay, Retention};
use sealpost::{Batch, Event};
use serde_json::json;

use super::NOTHING;
use crate::destinations::{Kind, NAME, STRICT_BYTES};
use crate::shop::{Shop, order, order_with};
use crate::support::{DAY, HOUR, MINUTE, SECOND, operator};

fn typed(event_type: &str, n: i64) -> Event {
    Event::new(format!("order.{event_type}"), json!({ "n": n })).aggregate("order", n / 10)
}

fn while_paused(shop: &mut Shop, work: impl FnOnce(&mut Shop)) {
    shop.store.pause_endpoint(NAME, &operator()).unwrap();
    work(shop);
    shop.store.resume_endpoint(NAME, &operator()).unwrap();
    shop.run();
}

/// The newest goes in its own place. A timer or a filtered event supersedes nothing, and a replay sends them all.
pub fn latest_only(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure(|it| it.latest_only(["order.stock*"]).when("data.n != 16"));
    let stock = |n| typed("stock", n);
    let events = [
        stock(11),
        order(12),
        stock(13),
        typed("stocktake", 14),
        stock(15),
        stock(16),
        stock(17).delay(HOUR),
        stock(21),
    ];
    let ids = shop.send(events);
    assert_eq!(shop.numbers(), [12, 14, 15, 21]);
    assert_eq!(shop.states(), "superseded delivered superseded delivered delivered filtered pending delivered");
    assert_eq!(shop.store.status().unwrap().outbox.superseded, 2);

    shop.store.replay(&Replay::to(NAME).ids([&ids[0], &ids[2]]), &operator()).unwrap();
    shop.run();
    assert!(shop.states().starts_with("superseded delivered delivered superseded delivered"), "{}", shop.states());
}

pub fn latest_only_for_a_backlog_from_before(kind: Kind) {
    let mut shop = Shop::with(kind);
    while_paused(&mut shop, |shop| {
        shop.send((0..10).flat_map(|step| [order(10 + step), order(20 + step)]));
        shop.configure(|it| it.latest_only(["*"]));
    });
    assert_eq!(shop.numbers(), [19, 29]);
}

/// Neither a pause nor a wrong clock counts, and a timer counts from when it is due.
pub fn expiry(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure(|it| it.expire_after("order.*", HOUR).expire_after("order.kept", 3 * HOUR));
    while_paused(&mut shop, |shop| {
        shop.send([order(11)]);
        shop.pass(DAY);
    });
    shop.emit([order(21)]);
    shop.clock.set(shop.clock.now() + 365 * DAY);
    shop.run();
    assert_eq!(shop.numbers(), [11, 21]);

    // Nothing runs meanwhile, so these are routed late.
    let ids = shop.emit([order(31), typed("kept", 32), order(41).delay(MINUTE + SECOND), order(51).delay(MINUTE)]);
    shop.pass(HOUR + MINUTE);
    assert_eq!(shop.states(), "delivered delivered expired delivered delivered expired");
    assert_eq!(shop.store.status().unwrap().outbox.expired, 2);
    shop.store.replay(&Replay::to(NAME).ids([&ids[3]]), &operator()).unwrap();
    shop.run();
    assert_eq!(shop.numbers(), [11, 21, 32, 41, 51]);
    assert_eq!(shop.store.prune(&Retention::default().payloads(3650 * DAY).keys(3650 * DAY)).unwrap().events, 1);
}

pub fn expiry_in_an_outage(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure(|it| it.expire_after("order.paid", DAY));
    shop.destination.set_down(true);
    shop.send([order(11), order(12), typed("kept", 13), order(21)]);
    shop.pass(23 * HOUR);
    shop.send([order(22)]);
    shop.pass(2 * HOUR);
    shop.destination.set_down(false);
    shop.pass_until("expired expired delivered expired delivered");
    assert_eq!(shop.numbers(), [13, 22]);
}

pub fn first(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure(|it| if it.is_peer() { it } else { it.concurrency(1) }.first(["order.alarm"]));
    while_paused(&mut shop, |shop| {
        shop.send((1..=8).map(|n| order(10 * n)).chain([typed("alarm", 81), typed("alarm", 90)]));
    });
    let numbers = Vec::from_iter(shop.data().iter().map(|data| data["n"].as_i64().unwrap()));
    assert_eq!((numbers[0], &numbers[8..]), (90, &[80, 81][..]), "{numbers:?}");
}

/// One request has many of an aggregate, and a bad event holds only its own.
pub fn batch(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure_with_template("{{ data.n }}{{ data.pad | default('') }}", |it| {
        it.batch(Batch::new(4).wait(MINUTE).lines())
    });
    shop.send([11, 21, 12].map(order));
    shop.pass(MINUTE - Duration::from_millis(1));
    assert_eq!(shop.numbers(), NOTHING);
    shop.send([13, 14].map(order));
    shop.pass(MINUTE);
    let lines = |shop: &Shop| Vec::from_iter(shop.bodies().iter().map(|body| body.trim_end().replace('\n', " ")));
    assert_eq!(lines(&shop), ["11 21 12 13", "14"]);

    shop.destination.set_strict(true);
    let ids = shop.send([order(15), order_with(22, json!({ "pad": "0".repeat(STRICT_BYTES) })), order(23), order(16)]);
    assert!(shop.states().ends_with("delivered quarantined pending delivered"), "{}", shop.states());
    shop.repair(&ids[1..2], Repair::skip());
    assert_eq!(lines(&shop)[2..], ["15 16", "23"]);
}
