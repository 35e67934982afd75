//! Replays to a peer, which handles what it gets in the order of arrival, and keeps what it has had.

use sealpost::ops::Replay;
use sealpost::{Endpoint, Event};
use serde_json::json;

use crate::helpers::{Hq, consume, numbers, price};
use crate::support::{number, operator};

fn tea() -> Replay {
    Replay::to("till-1").aggregate("sku", "tea")
}

fn warnings(hq: &Hq) -> Vec<String> {
    hq.store.plan_replay(&tea()).unwrap().warnings
}

#[test]
fn replayed_events_go_ahead_of_newer_ones_of_their_aggregate_and_hold_no_others() {
    for is_queued in [true, false] {
        let mut hq = Hq::new();
        hq.emit([price(1), price(2)]);
        let mut till = hq.till("till-1");
        hq.emit([Event::new("price.changed", json!({ "n": 50 })).aggregate("sku", "jam"), price(3)]);
        assert_eq!(warnings(&hq), [""; 0]);
        let replay = hq.store.start_replay(&tea(), &operator()).unwrap();
        if is_queued {
            hq.store.continue_replay(replay.number, |_| true).unwrap();
        }
        till.sync(&mut hq);
        assert_eq!(numbers(&till.store, "hq"), [50, 1, 2, 3], "queued: {is_queued}");
    }
}

#[test]
fn a_replay_of_several_batches_is_not_overtaken_either() {
    let mut hq = Hq::new();
    hq.emit((1..=2100).map(price));
    let mut till = hq.till("till-1");
    hq.emit([price(2101)]);
    hq.store.start_replay(&tea(), &operator()).unwrap();
    till.sync_over(&mut hq, 20, |hub, request| Some(hub.respond(request)));
    assert!(numbers(&till.store, "hq").into_iter().eq(1..=2101));
}

#[test]
fn the_plan_says_when_a_newer_event_has_gone_already() {
    let mut hq = Hq::new();
    hq.emit([price(1), price(2)]);
    let mut till = hq.till("till-1");
    till.sync(&mut hq);
    hq.emit([price(3)]);
    // It has left, though the hub cannot tell whether it arrived.
    till.sync_over(&mut hq, 1, |hub, request| Some(hub.respond(request)).filter(|_| false));
    for _ in 0..2 {
        let said = warnings(&hq).concat();
        assert!(said.contains("2 events") && said.contains("after a newer one"), "{said}");
        till.sync(&mut hq);
    }
    hq.store.replay(&tea(), &operator()).unwrap();
    till.sync(&mut hq);
    // The till would drop all three as repeats.
    assert_eq!((consume(&till.store), warnings(&hq)), (vec![3, 1, 2], vec![]));
}

#[test]
fn the_plan_says_that_the_peer_will_quarantine_what_a_new_template_changes() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    hq.emit([price(1), price(2), price(3)]);
    till.sync(&mut hq);
    assert_eq!(warnings(&hq), [""; 0]);
    let shape = json!({ "data": { "cents": "{{ data.n }}" } });
    hq.store.add_endpoint(Endpoint::peer("till-1").types(["price.*"]).template(shape)).unwrap();
    let said = warnings(&hq).concat();
    assert!(said.contains("3 events") && said.contains("quarantine"), "{said}");
    hq.store.replay(&tea(), &operator()).unwrap();
    till.sync(&mut hq);
    assert_eq!(number(&till.store, "SELECT count(*) FROM sealpost_inbox WHERE status = 'quarantined'"), 3);
}
