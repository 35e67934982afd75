//! Order, outages and pauses.

use sealpost::Event;
use serde_json::{Value, json};

use super::NOTHING;
use crate::destinations::{Kind, NAME};
use crate::shop::{self, Shop};
use crate::support::{DAY, operator, value};

pub fn order(kind: Kind) {
    let mut shop = Shop::with(kind);
    let step = |step: i64| [10, 20, 30].map(|order| shop::order(order + step));
    let mut ids = shop.send((0..7).flat_map(step));
    shop.emit([Event::new("page.seen", json!({ "n": 0 }))]);
    ids.extend(shop.send((7..10).flat_map(step).chain([Event::new("order.listed", json!({ "n": 40 }))])));

    assert_eq!(shop.numbers(), Vec::from_iter(10..=40));
    assert!(ids.iter().all(|id| shop.ids().contains(id)));
    assert_eq!(shop.states(), ["delivered"; 31].join(" "));
}

pub fn envelope(kind: Kind) {
    let mut shop = Shop::with(kind);
    let ids = shop.send([shop::order(11), shop::order(12).version(2).correlation_id("r\"1")]);
    let body: Value = serde_json::from_str(&shop.bodies()[1]).unwrap();
    let origin: String = value(&shop.store, "SELECT id FROM sealpost_origin_ids");
    let envelope = json!({
        "id": ids[1], "type": "order.paid", "version": 2, "origin": origin, "correlation_id": "r\"1",
        "timestamp": format!("{:.3}", jiff::Timestamp::try_from(shop.clock.now()).unwrap()),
        "aggregate": { "type": "order", "id": "1" }, "sequence": 2, "data": { "n": 12 },
    });
    assert_eq!((shop.ids(), body), (ids, envelope));
}

/// It outlasts any retry schedule.
pub fn outage(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.send([shop::order(11)]);
    shop.destination.set_down(true);
    shop.send([12, 13, 21].map(shop::order));
    (0..15).for_each(|_| shop.pass(DAY));
    shop.send([shop::order(22)]);
    assert_eq!(shop.states(), "delivered pending pending pending pending");
    shop.destination.set_down(false);
    shop.pass_until(&["delivered"; 5].join(" "));
    assert_eq!(shop.numbers(), [11, 12, 13, 21, 22]);
}

pub fn pause(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.send([shop::order(11)]);
    shop.store.pause_endpoint(NAME, &operator()).unwrap();
    shop.send([12, 13].map(shop::order));
    shop.pass(DAY);
    assert_eq!(shop.numbers(), [11]);
    shop.store.resume_endpoint(NAME, &operator()).unwrap();
    shop.run();
    assert_eq!(shop.numbers(), [11, 12, 13]);
}

/// It also holds what has been tried already. Only alerts pass.
pub fn pause_of_all_sending(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.run();
    shop.destination.set_down(true);
    shop.send([11, 12].map(shop::order));
    shop.store.pause_all(&operator()).unwrap();
    shop.destination.set_down(false);
    shop.send([shop::order(13)]);
    shop.pass(DAY);
    assert_eq!(shop.numbers(), NOTHING);

    shop.emit([Event::new("sealpost.alert.fired", json!({ "n": 10 })).only_to(NAME)]);
    shop.pass_until("pending pending pending delivered");
    assert_eq!(shop.numbers(), [10]);
    shop.store.resume_all(&operator()).unwrap();
    shop.pass_until("delivered delivered delivered delivered");
    assert_eq!(shop.numbers(), [10, 11, 12, 13]);
}
