//! Boxes that are reflashed or copied, and hubs that are restored.

use std::time::SystemTime;

use sealpost::{Store, rusqlite};

use crate::helpers::{Hq, Till, boot, consume, image, numbers, peer_alerts, price, route, sale};
use crate::support::{DAY, HOUR, column, number, operator, selecting, value};

/// As a program does that chooses its own ids.
fn sell_as(store: &Store, id: &str, n: i64) {
    let sql = "INSERT INTO sealpost_outbox (id, type, aggregate_type, aggregate_id, payload)
               VALUES (?1, 'sale.made', 'drawer', 1, json_object('n', ?2))";
    store.write(|tx| Ok(tx.execute(sql, rusqlite::params![id, n])?)).unwrap();
    // SQL reads the real clock, which must differ between two sales with one id.
    let emitted = SystemTime::now();
    crate::support::wait_until("the clock moves", || emitted.elapsed().is_ok_and(|time| time.as_millis() > 1));
}

fn restored(hq: &Hq, backup: &std::path::Path) -> Hq {
    Hq::on(boot(hq.clock.now(), |path| drop(Store::restore(path, backup, &operator()).unwrap())))
}

fn duplicates(store: &Store) -> i64 {
    number(store, "SELECT coalesce(sum(duplicates), 0) FROM sealpost_inbox")
}

#[test]
fn a_reflashed_till_has_all_its_offline_sales_counted_and_ends_at_the_newest_price() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    till.emit([sale(1)]);
    hq.emit([price(1)]);
    till.sync(&mut hq);
    till.emit([sale(2)]);
    let last_week = image(&till);
    // Each day's start is a run of its own, more than an exchange names.
    for day in 3..=8 {
        till = Till::on(till.shop.switch_off_for(DAY));
        hq = Hq::on(hq.shop.switch_off_for(DAY));
        till.emit([sale(day)]);
        hq.emit([price(day)]);
        till.sync(&mut hq);
    }
    assert_eq!(consume(&hq.store), Vec::from_iter(1..=8));
    assert!(peer_alerts(&hq.store).is_empty());

    let mut till = Till::from_image(&last_week, SystemTime::UNIX_EPOCH);
    till.emit([sale(101), sale(102)]);
    hq.emit([price(9)]);
    till.sync_over(&mut hq, 12, |hub, request| Some(hub.respond(request)));
    assert_eq!((consume(&hq.store), duplicates(&hq.store)), (vec![101, 102], 1));
    assert_eq!((consume(&till.store), duplicates(&till.store)), (vec![1, 3, 4, 5, 6, 7, 8, 9], 0));
    assert_eq!((peer_alerts(&hq.store), peer_alerts(&till.store)), (vec!["peer_rewound".to_owned()], vec![]));
    hq.clock.advance(2 * DAY);
    till.sync(&mut hq);
    assert!(peer_alerts(&hq.store).is_empty());
}

#[test]
fn a_known_id_on_another_event_is_kept_and_its_own_repeats_are_not() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    let empty = image(&till);
    sell_as(&till.store, "sale-1", 5);
    till.sync(&mut hq);

    let mut till = Till::from_image(&empty, hq.clock.now());
    sell_as(&till.store, "sale-1", 5);
    let with_the_second = image(&till);
    till.sync(&mut hq);
    Till::from_image(&with_the_second, hq.clock.now()).sync(&mut hq);
    let ids: Vec<String> = column(&hq.store, "SELECT id FROM sealpost_inbox ORDER BY position");
    assert!(ids.len() == 2 && ids[0] == "sale-1" && ids[1].starts_with("sale-1~"), "{ids:?}");
    assert_eq!((consume(&hq.store), duplicates(&hq.store)), (vec![5, 5], 1));
}

#[test]
fn what_an_old_image_sends_from_before_the_dedup_keys_is_quarantined() {
    let mut hq = Hq::new();
    let (mut till, mut away) = (hq.till("till-1"), hq.till("away"));
    till.emit([sale(1)]);
    away.emit([sale(7)]);
    let old = image(&till);
    till.sync(&mut hq);
    assert_eq!(consume(&hq.store), [1]);
    for _ in 0..30 {
        hq.clock.advance(5 * DAY);
        hq.store.prune(&Default::default()).unwrap();
    }
    assert_eq!(number(&hq.store, "SELECT count(*) FROM sealpost_inbox"), 0);

    let mut till = Till::from_image(&old, SystemTime::UNIX_EPOCH);
    till.emit([sale(2)]);
    till.clock.set(hq.clock.now());
    till.emit([sale(3)]);
    till.sync(&mut hq);
    assert_eq!(consume(&hq.store), [2, 3]);
    let reason: String = value(&hq.store, "SELECT reason FROM sealpost_inbox WHERE status = 'quarantined'");
    assert!(reason.contains("before the dedup keys"), "{reason}");
    // A till that was only away for so long has sent nothing twice.
    away.sync(&mut hq);
    assert_eq!(consume(&hq.store), [7]);
}

#[test]
fn a_reflashed_till_passes_over_what_retention_has_not_kept() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    let empty = image(&till);
    hq.emit([price(1)]);
    till.sync(&mut hq);
    for _ in 0..12 {
        hq.clock.advance(5 * DAY);
        hq.store.prune(&Default::default()).unwrap();
    }
    assert_eq!(number(&hq.store, "SELECT count(*) FROM sealpost_peer_log"), 0);

    let mut till = Till::from_image(&empty, hq.clock.now());
    hq.emit([price(2)]);
    till.sync(&mut hq);
    assert_eq!((consume(&till.store), peer_alerts(&hq.store)), (vec![2], vec!["peer_rewound".to_owned()]));
}

#[test]
fn a_restored_hub_gets_the_lost_sales_again_ahead_of_new_ones() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    till.emit([sale(1)]);
    hq.emit([price(1)]);
    till.sync(&mut hq);
    assert_eq!(consume(&hq.store), [1]);
    hq.emit([price(2)]);
    let backup = hq.path("yesterday.db");
    hq.store.backup(&backup).unwrap();
    till.emit([sale(2), sale(3)]);
    hq.emit([price(3)]);
    till.sync(&mut hq);

    assert_eq!(Store::plan_restore(hq.path("new.db"), &backup).unwrap().peers, ["till-1"]);
    let mut hq = restored(&hq, &backup);
    till.emit([sale(4)]);
    hq.emit([price(4)]);
    till.sync(&mut hq);
    assert_eq!((consume(&hq.store), duplicates(&hq.store)), (vec![2, 3, 4], 0));
    // The last has a new origin, and must still wait for those before it.
    assert_eq!(consume(&till.store), [1, 2, 3, 4]);
    assert_eq!((peer_alerts(&hq.store), peer_alerts(&till.store)), (vec![], vec!["peer_rewound".to_owned()]));
}

#[test]
fn a_restored_hub_is_noticed_by_a_till_with_nothing_new_to_send() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    let backup = hq.path("yesterday.db");
    hq.store.backup(&backup).unwrap();
    till.emit([sale(1)]);
    till.sync(&mut hq);
    let mut hq = restored(&hq, &backup);
    till.sync(&mut hq);
    assert_eq!(numbers(&hq.store, "till-1"), [1]);
}

#[test]
fn copies_of_a_box_both_send_and_receive_everything_until_they_are_parted() {
    let mut hq = Hq::new();
    let mut first = hq.till("till-1");
    first.emit([sale(0)]);
    first.sync(&mut hq);
    let mut second = Till::from_image(&image(&first), hq.clock.now());
    let mut backup = None;
    for step in 1..=3 {
        first.emit([sale(step)]);
        second.emit([sale(100 + step)]);
        hq.emit([price(step)]);
        first.sync(&mut hq);
        backup.get_or_insert_with(|| hq.store.backup(first.path("hub.db")).unwrap());
        second.sync(&mut hq);
    }
    assert_eq!(numbers(&hq.store, "till-1"), [0, 1, 101, 2, 102, 3, 103]);
    assert_eq!([numbers(&first.store, "hq"), numbers(&second.store, "hq")], [[1, 2, 3]; 2]);
    assert_eq!([&hq.store, &first.store, &second.store].map(duplicates), [0; 3]);
    assert_eq!(peer_alerts(&hq.store), ["peer_cloned"]);

    let mut hq = restored(&hq, &first.path("hub.db"));
    first.sync(&mut hq);
    second.sync(&mut hq);
    assert_eq!(numbers(&hq.store, "till-1"), [0, 1, 2, 3, 101, 102, 103]);

    let code = hq.code("till-2");
    second.emit([sale(104)]);
    route(&second.store);
    hq.join(&second.store, &code).unwrap();
    let mut second = Till::on(second.shop);
    for _ in 0..2 {
        first.sync(&mut hq);
        second.sync(&mut hq);
        hq.clock.advance(2 * HOUR);
    }
    // Or both would count as silent.
    first.sync(&mut hq);
    second.sync(&mut hq);
    assert_eq!((numbers(&hq.store, "till-2"), peer_alerts(&hq.store)), (vec![104], vec![]));
}

/// Sales and prices, lost exchanges, restarts, and either side put back to any earlier image, in a seeded order.
#[test]
fn whatever_either_file_holds_ends_up_at_the_other_once() {
    for seed in 0..12 {
        let (mut hq, mut random) = (Hq::new(), fastrand::Rng::with_seed(seed));
        let mut till = hq.till("till-1");
        let (mut hub_images, mut till_images) = (vec![image(&hq)], vec![image(&till)]);
        for step in 0..50 {
            let now = hq.clock.now();
            match random.u8(..12) {
                0..3 => drop(till.emit([sale(step)])),
                3..5 => drop(hq.emit([price(step)])),
                5 => hub_images.push(image(&hq)),
                6 => till_images.push(image(&till)),
                7 if random.bool() => till = Till::from_image(random.choice(&till_images).unwrap(), now),
                7 => hq = Hq::on(boot(now, |path| std::fs::write(path, random.choice(&hub_images).unwrap()).unwrap())),
                _ => {
                    till.sync_over(&mut hq, 3, |hub, request| Some(hub.respond(request)).filter(|_| random.u8(..4) > 0))
                }
            }
        }
        till.sync_over(&mut hq, 25, |hub, request| Some(hub.respond(request)));
        for (from, to, source) in [(&till.store, &hq.store, "till-1"), (&hq.store, &till.store, "hq")] {
            let held: Vec<i64> = column(from, "SELECT payload ->> 'n' FROM sealpost_outbox ORDER BY 1");
            let mut arrived = numbers(to, source);
            arrived.retain(|number| held.contains(number));
            assert_eq!(arrived, held, "seed {seed}, from {source}");
            assert_eq!(
                number(from, "SELECT count(*) FROM sealpost_outcomes WHERE state <> 'delivered'"),
                0,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_lost_event_that_may_no_longer_go_is_quarantined_until_it_can() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    let empty = image(&till);
    hq.emit([price(1)]);
    till.sync(&mut hq);
    let peer = hq.store.endpoint("till-1").unwrap();
    hq.store.add_endpoint(peer.clone().personal_data(false)).unwrap();
    let mut till = Till::from_image(&empty, hq.clock.now());
    till.sync(&mut hq);
    let reason: String = value(&hq.store, "SELECT reason FROM sealpost_deliveries WHERE state = 'quarantined'");
    assert!(reason.contains("the peer has lost it") && numbers(&till.store, "hq").is_empty(), "{reason}");

    hq.store.add_endpoint(peer.personal_data(true)).unwrap();
    let ids = column(&hq.store, "SELECT id FROM sealpost_outbox");
    hq.store.repair(&selecting(ids), &sealpost::ops::Repair::retry(), &operator()).unwrap();
    till.sync(&mut hq);
    assert_eq!(numbers(&till.store, "hq"), [1]);
}

#[test]
fn a_skip_warns_of_every_event_in_a_batch_that_has_had_no_answer() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    till.sync(&mut hq);
    let ids = till.emit([1, 2, 3].map(sale));
    till.sync_over(&mut hq, 1, |hub, request| Some(hub.respond(request)).filter(|_| false));
    let plan = till.store.plan_repair(&selecting(ids[2..].to_vec()), &sealpost::ops::Repair::skip()).unwrap();
    assert_eq!(numbers(&hq.store, "till-1"), [1, 2, 3]);
    assert!(plan.warnings[0].contains("may be in flight"), "{:?}", plan.warnings);
}
