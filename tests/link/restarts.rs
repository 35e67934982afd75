//! Each start of either side is a run of its log. The old ones are folded together, and a rewind is still told apart.

use sealpost::Store;
use sealpost::internals::SteppedHub;

use crate::helpers::{Hq, Till, boot, image, numbers, peer_alerts, price, sale};
use crate::support::number;

/// Starts both sides anew for each of `days`, on which one sale and one price cross.
fn trade(hq: &mut Hq, mut till: Till, days: std::ops::RangeInclusive<i64>) -> Till {
    for day in days {
        (till, hq.hub) = (Till::on(till.shop), SteppedHub::new(&hq.store));
        till.emit([sale(day)]);
        hq.emit([price(day)]);
        till.sync_over(hq, 3, |hub, request| Some(hub.respond(request)));
    }
    till
}

fn duplicates(store: &Store) -> i64 {
    number(store, "SELECT sum(duplicates) FROM sealpost_inbox")
}

fn hub_from(image: &[u8], hq: &Hq) -> Hq {
    Hq::on(boot(hq.clock.now(), |path| std::fs::write(path, image).unwrap()))
}

#[test]
fn restarts_leave_no_more_rows_and_an_image_from_before_them_catches_up() {
    let mut hq = Hq::new();
    let till = hq.till("till-1");
    let till = trade(&mut hq, till, 1..=2);
    let old = image(&till);
    let till = trade(&mut hq, till, 3..=40);
    let rows = |stores: [&Store; 2]| stores.map(|store| number(store, "SELECT count(*) FROM sealpost_peer_runs"));
    let before = rows([&hq.store, &till.store]);
    let till = trade(&mut hq, till, 41..=50);
    assert_eq!(rows([&hq.store, &till.store]), before);
    assert!(peer_alerts(&hq.store).is_empty() && peer_alerts(&till.store).is_empty());

    let mut till = Till::from_image(&old, hq.clock.now());
    till.emit([sale(51)]);
    till.sync_over(&mut hq, 60, |hub, request| Some(hub.respond(request)));
    assert_eq!((numbers(&till.store, "hq"), numbers(&hq.store, "till-1")), ((1..=50).collect(), (1..=51).collect()));
    assert_eq!([&hq.store, &till.store].map(duplicates), [0, 0]);
    assert_eq!((peer_alerts(&hq.store), peer_alerts(&till.store)), (vec!["peer_rewound".to_owned()], vec![]));
}

#[test]
fn a_hub_from_before_the_restarts_catches_up() {
    let mut hq = Hq::new();
    let till = hq.till("till-1");
    let till = trade(&mut hq, till, 1..=2);
    let old = image(&hq);
    let mut till = trade(&mut hq, till, 3..=40);

    let mut hq = hub_from(&old, &hq);
    hq.emit([price(41)]);
    till.sync_over(&mut hq, 50, |hub, request| Some(hub.respond(request)));
    assert_eq!((numbers(&till.store, "hq"), numbers(&hq.store, "till-1")), ((1..=41).collect(), (1..=40).collect()));
    assert_eq!([&hq.store, &till.store].map(duplicates), [0, 0]);
    assert_eq!((peer_alerts(&hq.store), peer_alerts(&till.store)), (vec![], vec!["peer_rewound".to_owned()]));
}

/// The reflashed till gives out low numbers again, like those of the runs that the hub's image has folded.
#[test]
fn what_a_hub_has_lost_is_not_taken_for_a_folded_run() {
    let mut hq = Hq::new();
    let till = hq.till("till-1");
    let empty = image(&till);
    trade(&mut hq, till, 1..=40);
    let backup = image(&hq);
    let mut till = Till::from_image(&empty, hq.clock.now());
    till.emit([sale(41)]);
    till.sync(&mut hq);
    assert_eq!(numbers(&hq.store, "till-1").last(), Some(&41));

    let mut hq = hub_from(&backup, &hq);
    till.sync(&mut hq);
    assert_eq!(numbers(&hq.store, "till-1"), Vec::from_iter(1..=41));
}
