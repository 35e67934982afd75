//! What a link carries, and that a peer works as any other endpoint and source does.

use std::time::Duration;

use sealpost::Event;
use sealpost::http::Response;
use sealpost::ops::{PeerState, Repair};
use serde_json::json;

use crate::helpers::{Hq, consume, numbers, peer_alerts, price, route, sale};
use crate::support::{HOUR, MINUTE, column, number, operator, selecting, value};

const OPEN: &str = "SELECT count(*) FROM sealpost_outcomes WHERE state <> 'delivered' AND endpoint IS NOT NULL";

#[test]
fn events_go_both_ways_in_order_with_their_envelopes() {
    let mut hq = Hq::new();
    let (mut till, mut other) = (hq.till("till-1"), hq.till("till-2"));
    let trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    let ids = till.emit([sale(1).correlation_id("r\"1").traceparent(trace).version(2), sale(2), price(99)]);
    hq.emit([price(1), price(2), Event::new("note", json!({ "n": 3 })).only_to("till-2")]);
    till.sync(&mut hq);
    other.sync(&mut hq);

    assert_eq!((numbers(&till.store, "hq"), numbers(&other.store, "hq")), (vec![1, 2], vec![1, 2, 3]));
    let body: String = value(&hq.store, "SELECT body FROM sealpost_inbox WHERE source = 'till-1' AND sequence = 1");
    let (body, origin): (serde_json::Value, String) =
        (serde_json::from_str(&body).unwrap(), value(&hq.store, "SELECT origin FROM sealpost_inbox"));
    let envelope = json!({
        "id": ids[0], "type": "sale.made", "version": 2, "timestamp": "2027-01-15T08:00:00.000Z", "origin": origin,
        "aggregate": { "type": "drawer", "id": "1" }, "sequence": 1, "correlation_id": "r\"1", "data": { "n": 1 },
    });
    assert_eq!(body, envelope);
    assert_eq!(value::<String>(&hq.store, "SELECT headers ->> 'traceparent' FROM sealpost_inbox"), trace);
    assert_eq!(consume(&hq.store), [1, 2]);
    assert_eq!([number(&hq.store, OPEN), number(&till.store, OPEN)], [0, 0]);
    assert!(peer_alerts(&hq.store).is_empty() && peer_alerts(&till.store).is_empty());
}

#[test]
fn a_backlog_of_one_aggregate_takes_few_requests_and_few_bytes() {
    let (mut hq, mut random) = (Hq::new(), fastrand::Rng::with_seed(1));
    let mut till = hq.till("till-1");
    for _ in 0..30 {
        let emit = |tx: &sealpost::Tx<'_>| {
            (0..100).try_for_each(|_| {
                till.clock.advance(Duration::from_millis(random.u64(..90_000)));
                let payload =
                    format!(r#"{{"sku":"A-{}","total":{},"n":1}}"#, random.u32(1000..9999), random.u32(100..999));
                tx.emit(Event::from_json("sale.made", payload).aggregate("drawer", 1)).map(drop)
            })
        };
        till.store.write(emit).unwrap();
    }
    let (mut bytes, mut batches) = (0, 0);
    till.sync_over(&mut hq, 6, |hub, request| {
        let answer = hub.respond(request);
        bytes += request.len() + answer.body().len();
        batches += usize::from(request.len() > 1000);
        Some(answer)
    });
    let sequences: Vec<i64> = column(&hq.store, "SELECT sequence FROM sealpost_inbox ORDER BY position");
    assert_eq!((sequences, batches), (Vec::from_iter(1..=3000), 3));
    println!("{} bytes a sale", bytes / 3000);
    assert!(bytes / 3000 < 45, "{} bytes a sale", bytes / 3000);
}

#[test]
fn an_idle_link_writes_nothing_on_the_box() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    till.sync(&mut hq);
    let watcher = sealpost::rusqlite::Connection::open(till.store.path()).unwrap();
    let version = || watcher.query_row("PRAGMA data_version", [], |row| row.get::<_, i64>(0)).unwrap();
    let (before, mut sizes) = (version(), Vec::new());
    for _ in 0..12 {
        till.clock.advance(MINUTE);
        till.round(&mut hq, |hub, request| {
            let answer = hub.respond(request);
            sizes.push(request.len() + answer.body().len());
            Some(answer)
        });
    }
    assert_eq!((version(), sizes.len()), (before, 12));
    assert!(sizes.iter().all(|bytes| *bytes < 450), "{sizes:?}");
}

#[test]
fn lost_requests_and_answers_lose_and_double_nothing() {
    for seed in 0..5 {
        let (mut hq, mut random) = (Hq::new(), fastrand::Rng::with_seed(seed));
        let mut till = hq.till("till-1");
        for step in 0..25 {
            till.emit([sale(step)]);
            hq.emit([price(step)]);
            till.sync_over(&mut hq, 1, |hub, request| {
                random.bool().then(|| hub.respond(request)).filter(|_| random.bool())
            });
        }
        till.sync_over(&mut hq, 12, |hub, request| Some(hub.respond(request)));
        let all = Vec::from_iter(0..25);
        assert_eq!((consume(&hq.store), consume(&till.store)), (all.clone(), all), "seed {seed}");
        assert_eq!([number(&hq.store, OPEN), number(&till.store, OPEN)], [0, 0]);
        assert!(peer_alerts(&hq.store).is_empty() && peer_alerts(&till.store).is_empty());
    }
}

#[test]
fn batches_shrink_until_they_get_through() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    till.emit((0..150).map(sale));
    hq.emit((0..150).map(price));
    till.sync_over(&mut hq, 60, |hub, request| {
        (request.len() < 900).then(|| hub.respond(request)).filter(|answer| answer.body().len() < 900)
    });
    assert_eq!(
        (numbers(&hq.store, "till-1"), numbers(&till.store, "hq")),
        (Vec::from_iter(0..150), Vec::from_iter(0..150))
    );
}

#[test]
fn an_event_that_a_proxy_refuses_is_quarantined_alone_and_holds_its_aggregate() {
    let (mut hq, mut random) = (Hq::new(), fastrand::Rng::with_seed(1));
    let mut till = hq.till("till-1");
    let photo = String::from_iter((0..9000).map(|_| random.alphanumeric()));
    let large = Event::new("sale.made", json!({ "n": 2, "photo": photo })).aggregate("drawer", 1);
    let ids = till.emit([sale(1), large, sale(3), sale(4).aggregate("drawer", 2)]);
    till.sync_over(&mut hq, 10, |hub, request| match request.len() {
        0..5000 => Some(hub.respond(request)),
        _ => Response::builder().status(413).body(b"<h1>Too large</h1>".to_vec()).ok(),
    });
    assert_eq!(numbers(&hq.store, "till-1"), [1, 4]);
    let reason: String = value(&till.store, "SELECT reason FROM sealpost_outcomes WHERE state = 'quarantined'");
    assert!(reason.contains("raise the proxy's limit"), "{reason}");
    assert_eq!(hq.store.peer("till-1").unwrap().reported.map(|it| (it.pending, it.quarantined)), Some((1, 1)));

    till.store.repair(&selecting(vec![ids[1].clone()]), &Repair::retry(), &operator()).unwrap();
    till.sync(&mut hq);
    assert_eq!(numbers(&hq.store, "till-1"), [1, 4, 2, 3]);
}

#[test]
fn an_event_that_is_skipped_while_its_batch_waits_is_not_sent_or_counted_as_delivered() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    till.sync(&mut hq);
    let ids = till.emit((1..=3).map(sale));
    till.sync_over(&mut hq, 1, |_, _| None);
    till.store.repair(&selecting(vec![ids[1].clone()]), &Repair::skip(), &operator()).unwrap();
    till.sync(&mut hq);
    assert_eq!(numbers(&hq.store, "till-1"), [1, 3]);
    till.store.repair(&selecting(vec![ids[1].clone()]), &Repair::retry(), &operator()).unwrap();
    till.sync(&mut hq);
    assert_eq!(numbers(&hq.store, "till-1"), [1, 3, 2]);
}

#[test]
fn a_paused_peer_is_sent_nothing_and_is_still_heard() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    hq.store.pause_endpoint("till-1", &operator()).unwrap();
    hq.emit([price(1)]);
    till.emit([sale(1)]);
    till.sync(&mut hq);
    assert_eq!((numbers(&till.store, "hq"), numbers(&hq.store, "till-1")), (vec![], vec![1]));
    hq.store.resume_endpoint("till-1", &operator()).unwrap();
    till.sync(&mut hq);
    assert_eq!(numbers(&till.store, "hq"), [1]);
}

#[test]
fn a_silent_till_is_reported_during_the_pause_of_all_sending() {
    let mut hq = Hq::new();
    hq.till("till-1").sync(&mut hq);
    hq.store.pause_all(&operator()).unwrap();
    hq.clock.advance(2 * HOUR);
    assert_eq!(crate::helpers::peer_alerts(&hq.store), ["peer_silent"]);
}

#[test]
fn the_list_has_the_worst_first_and_what_each_box_reports() {
    let mut hq = Hq::new();
    let (mut gone, mut behind, mut fine) = (hq.till("z-gone"), hq.till("y-behind"), hq.till("a-fine"));
    hq.code("b-invited");
    gone.sync(&mut hq);
    let id = hq.emit([price(1)]).remove(0);
    behind.store.pause_endpoint("hq", &operator()).unwrap();
    behind.emit([sale(1), sale(2)]);
    [&hq.clock, &fine.clock].iter().for_each(|clock| clock.advance(HOUR));
    behind.clock.advance(10 * MINUTE);
    behind.sync(&mut hq);
    fine.sync(&mut hq);
    route(&hq.store);

    let peers = hq.store.peers().unwrap();
    let order: Vec<_> = peers.iter().map(|peer| (peer.name.as_str(), peer.state, peer.outgoing.pending)).collect();
    use PeerState::{Invited, Ok, Silent};
    assert_eq!(order, [("z-gone", Silent, 1), ("b-invited", Invited, 1), ("y-behind", Ok, 0), ("a-fine", Ok, 0)]);
    let (report, clock_error) = (peers[2].reported.unwrap(), peers[2].clock_error_seconds.unwrap());
    assert!(report.pending == 2 && report.oldest_pending_seconds >= 600.0, "{report:?}");
    assert_eq!((clock_error, peers[2].release.as_deref()), (-3008.0, Some(env!("CARGO_PKG_VERSION"))));
    let explained = serde_json::to_string(&hq.store.explain(&id, Default::default()).unwrap()).unwrap();
    assert!(explained.contains("waiting for an exchange") && !explained.contains("no relay"), "{explained}");
}
