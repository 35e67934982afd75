//! Quarantine, what a person does about it, and replays.

use std::time::SystemTime;

use sealpost::OnQuarantine;
use sealpost::ops::{Repair, Replay};
use serde_json::json;

use super::NOTHING;
use crate::destinations::{Kind, NAME, STRICT_BYTES};
use crate::shop::{Shop, order, order_with};
use crate::support::{DAY, FileShop, HOUR, operator};

pub fn refusal(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.destination.set_strict(true);
    // Random, so that a link cannot compress it.
    let mut random = fastrand::Rng::with_seed(1);
    let photo = String::from_iter((0..2 * STRICT_BYTES).map(|_| random.alphanumeric()));
    let ids = shop.send([order(11), order_with(12, json!({ "photo": photo })), order(13), order(21)]);
    shop.pass(DAY);
    assert_eq!((shop.numbers(), &*shop.states()), (vec![11, 21], "delivered quarantined pending delivered"));

    shop.destination.set_strict(false);
    shop.repair(&ids[1..2], Repair::retry());
    assert_eq!(shop.numbers(), [11, 12, 13, 21]);
}

/// It cannot render an order with no name.
const NAMED: &str = r#"{"n": {{ data.n }}, "name": "{{ data.name }}"}"#;

fn named(n: i64) -> sealpost::Event {
    order_with(n, json!({ "name": "Ann" }))
}

pub fn quarantine_and_repair(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure_with_template(NAMED, |it| it);
    let stuck = shop.send([11, 21, 31].map(order));
    shop.send([12, 22, 32, 41].map(named));
    shop.pass(DAY);
    assert_eq!(shop.numbers(), [41]);
    assert_eq!(shop.states(), "quarantined quarantined quarantined pending pending pending delivered");

    shop.repair(&stuck[..1], Repair::skip());
    assert_eq!(shop.numbers(), [12, 41]);
    let correction = shop.repair(&stuck[1..2], Repair::patch(r#"{"name":"Bo"}"#)).corrections.remove(0);
    assert_eq!(shop.numbers(), [12, 21, 22, 41]);
    assert!(shop.ids().contains(&correction.id) && !shop.ids().contains(&stuck[1]));

    // The one that was skipped has lost its place.
    shop.configure(|it| it);
    shop.repair(&[stuck[0].clone(), stuck[2].clone()], Repair::retry());
    assert_eq!(shop.numbers(), [12, 11, 21, 22, 31, 32, 41]);
}

pub fn quarantine_that_lets_others_pass(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure_with_template(NAMED, |it| it.on_quarantine(OnQuarantine::Skip));
    shop.send([order(11), named(12), order(13), order(14), named(15)]);
    assert_eq!(shop.numbers(), [12, 15]);
    assert_eq!(shop.states(), "quarantined delivered quarantined quarantined delivered");
}

/// It fills in an endpoint that was added after the events.
pub fn replay(kind: Kind) {
    let file = FileShop::at(SystemTime::now());
    let ids = file.emit([11, 12, 13, 21].map(order));
    let mut shop = Shop::on(file, kind);
    shop.run();
    assert_eq!(shop.numbers(), NOTHING);

    let number = shop.store.replay(&Replay::to(NAME).aggregate("order", 1), &operator()).unwrap().number;
    shop.run();
    assert_eq!((shop.numbers(), &*shop.ids()), (vec![11, 12, 13], &ids[..3]));
    assert_eq!(shop.store.replay_progress(number).unwrap().delivered, 3);
}

/// The same ids and bytes come again, so an inbox takes them for repeats.
pub fn replay_of_what_has_arrived(kind: Kind) {
    let mut shop = Shop::with(kind);
    let ids = shop.send([order(11), order(12), order(21).delay(HOUR)]);
    shop.pass(HOUR);
    shop.store.replay(&Replay::to(NAME).ids(ids), &operator()).unwrap();
    shop.run();
    assert_eq!(shop.numbers(), [11, 12, 11, 12, 21, 21]);
    let arrivals = shop.destination.arrivals();
    let (first, again) = arrivals.split_at(3);
    assert!(again.iter().all(|it| first.iter().any(|first| (&first.id, &first.body) == (&it.id, &it.body))));
}
