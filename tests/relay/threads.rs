//! Running relays and real sockets.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use crossbeam_channel::Sender;
use sealpost::rusqlite::Connection;
use sealpost::{Actor, Endpoint, Error, Event, ManualClock, Relay, Store};
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Received, Receiver, SECRET, wait_until};
use crate::{PATIENCE, about, commit, in_state, number};

fn erp(receiver: &Receiver) -> Endpoint {
    Endpoint::new("erp", receiver.url("/hooks"), SECRET).timeout(PATIENCE)
}

fn shop(endpoint: Endpoint) -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path().join("shop.db")).unwrap();
    store.add_endpoint(endpoint).unwrap();
    (folder, store)
}

/// A receiver that holds each request until it is sent a status. Once the sender is dropped it answers 200.
fn holding() -> (Receiver, Sender<u16>) {
    let (answer, answers) = crossbeam_channel::unbounded();
    (Receiver::start(move |_| answers.recv().unwrap_or(200)), answer)
}

fn assert_once_each_and_in_order(requests: &[Received], ids: &[String]) {
    assert_eq!(requests.len(), ids.len());
    assert_eq!(requests.iter().map(Received::id).collect::<BTreeSet<_>>(), ids.iter().map(String::as_str).collect());
    let mut last = HashMap::new();
    for envelope in requests.iter().map(Received::json) {
        let sequence = envelope["sequence"].as_i64().unwrap();
        assert_eq!(last.insert(envelope["aggregate"].to_string(), sequence).unwrap_or(0), sequence - 1);
    }
}

#[test]
fn an_event_arrives_as_a_signed_envelope() {
    let receiver = Receiver::ok();
    let (_folder, store) = shop(erp(&receiver));
    let relay = Relay::start(&store).unwrap();
    let trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    let event = Event::from_json("order.created", r#"{"total": 1.10}"#).aggregate("order", 42);
    let id = commit(&store, [event.version(2).correlation_id("cart-7").traceparent(trace)]).remove(0);
    relay.drain(PATIENCE).unwrap();

    let [request] = &receiver.requests()[..] else { panic!("one request") };
    let sent = request.json();
    let expected = json!({
        "id": id, "type": "order.created", "version": 2, "timestamp": sent["timestamp"], "origin": sent["origin"],
        "aggregate": { "type": "order", "id": "42" }, "sequence": 1, "correlation_id": "cart-7", "data": { "total": 1.1 },
    });
    assert_eq!(sent, expected);
    assert!(request.text().ends_with(r#""data":{"total": 1.10}}"#));
    assert_eq!(
        ["webhook-id", "idempotency-key", "traceparent"].map(|name| request.header(name).unwrap()),
        [&id, &id, trace]
    );
    assert!(request.header("webhook-signature").unwrap().starts_with("v1,"));
    assert_eq!(number(&store, "SELECT count(*) FROM sealpost_outbox WHERE dispatched_at >= created_at"), 1);
    relay.shutdown(PATIENCE).unwrap();
}

#[test]
fn of_eight_writers_that_roll_back_one_in_ten_exactly_the_committed_events_arrive() {
    let receiver = Receiver::ok();
    let (_folder, store) = shop(erp(&receiver));
    let relay = Relay::start(&store).unwrap();
    let write = |n: usize| {
        store.write(|tx| {
            let id = tx.emit(about(n % 7))?;
            tx.execute_batch(if n.is_multiple_of(10) { "not SQL" } else { "" })?;
            Ok(id)
        })
    };
    let ids: Vec<_> = thread::scope(|scope| {
        let writers: Vec<_> = (0..8).map(|_| scope.spawn(|| (0..100).flat_map(write).collect::<Vec<_>>())).collect();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    relay.drain(PATIENCE).unwrap();
    assert_eq!(ids.len(), 720);
    assert_once_each_and_in_order(&receiver.requests(), &ids);
}

#[test]
fn another_programs_commit_is_noticed() {
    let receiver = Receiver::ok();
    let (_folder, store) = shop(erp(&receiver));
    let _relay = Relay::start(&store).unwrap();
    let insert =
        "INSERT INTO sealpost_outbox (type, aggregate_type, aggregate_id, payload) VALUES ('a', 'order', 42, '1')";
    Connection::open(store.path()).unwrap().execute(insert, []).unwrap();
    receiver.wait_for(1);
    commit(&store, [about("42")]);
    assert_eq!(receiver.wait_for(2)[1].json()["sequence"], 2);
}

#[test]
fn two_relays_and_a_slow_receiver_make_one_request_an_event_within_the_concurrency() {
    let (receiver, answer) = holding();
    let (_folder, store) = shop(erp(&receiver).concurrency(4));
    let second = Store::open(store.path()).unwrap();
    let relays = [&store, &second].map(|store| Relay::start(store).unwrap());
    let mut ids = Vec::new();
    for round in 0..20 {
        ids.extend(commit([&store, &second][round % 2], (0..10).map(about)));
        receiver.wait_for(round + 4);
        assert_eq!(receiver.count(), round + 4);
        answer.send(200).unwrap();
    }
    drop(answer);
    relays[0].drain(PATIENCE).unwrap();
    assert_once_each_and_in_order(&receiver.requests(), &ids);
}

#[test]
fn a_hung_endpoint_holds_up_neither_commits_nor_another_endpoint() {
    let ((hung, _answer), healthy) = (holding(), Receiver::ok());
    let (_folder, store) = shop(erp(&hung));
    store.add_endpoint(erp(&healthy).named("mail")).unwrap();
    let relay = Relay::start(&store).unwrap();
    let ids: Vec<_> = (0..300).flat_map(|n| commit(&store, [about(n % 30)])).collect();
    assert_once_each_and_in_order(&healthy.wait_for(300), &ids);
    assert_eq!(hung.wait_for(8).len(), 8);
    let error = relay.drain(Duration::ZERO).unwrap_err();
    assert!(error.to_string().contains("endpoint \"erp\" has events waiting"), "{error}");
}

#[test]
fn a_relay_that_stalls_is_taken_over_and_fenced_out() {
    let (receiver, answer) = holding();
    let (_folder, store) = shop(erp(&receiver));
    let start = SystemTime::now();
    let (stalled_clock, clock) = (ManualClock::new(start), ManualClock::new(start));
    let open = |clock| Store::builder(store.path()).clock(clock).open().unwrap();
    let stalled = Relay::start(&open(&stalled_clock)).unwrap();
    let ids = commit(&store, [about(1)]);
    receiver.wait_for(1);

    receiver.answer(|_| 503);
    let _successor = Relay::start(&open(&clock)).unwrap();
    wait_until("the lease is taken over", || {
        clock.advance(Duration::from_millis(250));
        receiver.count() > 1
    });
    assert!(clock.now() >= start + Duration::from_secs(10));
    answer.send(422).unwrap();
    let _ = stalled.shutdown(PATIENCE);
    assert_eq!((in_state(&store, "pending"), in_state(&store, "quarantined")), (1, 0));
    assert!(receiver.requests().iter().all(|request| request.id() == ids[0]));
}

#[test]
fn shutdown_waits_for_requests_in_flight_and_leaves_the_rest_for_the_next_relay() {
    let (receiver, answer) = holding();
    let (_folder, store) = shop(erp(&receiver).concurrency(2));
    let ids = commit(&store, (0..50).map(|n| about(n % 5)));
    let relay = Relay::start(&store).unwrap();
    receiver.wait_for(2);
    thread::scope(|scope| {
        scope.spawn(|| relay.shutdown(PATIENCE).unwrap());
        drop(answer);
    });
    assert_eq!(in_state(&store, "delivered"), receiver.count() as i64);
    assert_eq!(number(&store, "SELECT count(lease_token) FROM sealpost_endpoints"), 0);
    Relay::start(&store).unwrap().drain(PATIENCE).unwrap();
    assert_once_each_and_in_order(&receiver.requests(), &ids);
}

#[test]
fn a_request_cut_off_by_shutdown_is_sent_again_with_the_same_bytes_and_no_blame() {
    let (receiver, _answer) = holding();
    let (_folder, store) = shop(erp(&receiver));
    commit(&store, [about(1)]);
    let relay = Relay::start(&store).unwrap();
    receiver.wait_for(1);
    assert!(matches!(relay.shutdown(Duration::ZERO), Err(Error::Timeout { .. })));
    receiver.answer(|_| 200);
    Relay::start(&store).unwrap().drain(PATIENCE).unwrap();
    let requests = receiver.requests();
    assert_eq!((requests.len(), &requests[0].body), (2, &requests[1].body));
    assert_eq!(number(&store, "SELECT count(*) FROM sealpost_attempts"), 0);
}

#[test]
fn a_drained_relay_holds_no_lease_and_writes_nothing() {
    let receiver = Receiver::ok();
    let (_folder, store) = shop(erp(&receiver));
    let clock = ManualClock::new(SystemTime::now());
    let relay = Relay::start(&Store::builder(store.path()).clock(&clock).open().unwrap()).unwrap();
    commit(&store, [about(1), about(2).delay(Duration::from_secs(86_400))]);
    relay.drain(PATIENCE).unwrap();
    assert_eq!((receiver.count(), number(&store, "SELECT count(lease_token) FROM sealpost_endpoints")), (1, 0));

    let watcher = Connection::open(store.path()).unwrap();
    let commits = || watcher.query_row("PRAGMA data_version", [], |row| row.get::<_, i64>(0)).unwrap();
    let before = commits();
    for _ in 0..20 {
        clock.advance(Duration::from_secs(3600));
        // Each drain makes the relay take a turn.
        relay.drain(PATIENCE).unwrap();
    }
    assert_eq!(commits(), before);
}

#[test]
fn a_full_disk_causes_no_resends_and_delivery_resumes_by_itself() {
    let (receiver, answer) = holding();
    let (_folder, store) = shop(erp(&receiver).concurrency(50));
    let ids = commit(&store, (0..100).map(|n| about(n % 50)));
    let relay = Relay::start(&store).unwrap();
    receiver.wait_for(50);
    // Each settlement now needs more pages than the file may have.
    let refusals = Arc::new(AtomicUsize::new(0));
    let fill = "CREATE TABLE ballast (bytes); CREATE TRIGGER hungry AFTER UPDATE ON sealpost_deliveries
                BEGIN INSERT INTO ballast VALUES (zeroblob(100000)); END; PRAGMA max_page_count = 1";
    store.write(|tx| Ok(tx.execute_batch(fill)?)).unwrap();
    drop(answer);
    wait_until("the relay has failed to settle for a while", || {
        assert!(relay.drain(Duration::from_millis(300)).is_err());
        refusals.fetch_add(1, SeqCst) == 3
    });
    assert_eq!((receiver.count(), in_state(&store, "delivered")), (50, 0));
    store.write(|tx| Ok(tx.execute_batch("PRAGMA max_page_count = 1000000; DROP TRIGGER hungry")?)).unwrap();
    relay.drain(PATIENCE).unwrap();
    assert_once_each_and_in_order(&receiver.requests(), &ids);
}

#[test]
fn changes_to_endpoints_reach_a_running_relay_of_another_store() {
    let (old, new) = (Receiver::ok(), Receiver::ok());
    let (_folder, store) = shop(erp(&old));
    let relay = Relay::start(&Store::open(store.path()).unwrap()).unwrap();
    commit(&store, [about(1)]);
    relay.drain(PATIENCE).unwrap();

    let owner = Actor::new("owner");
    assert!(store.pause_endpoint("erp", &owner).unwrap());
    commit(&store, [about(1)]);
    store.add_endpoint(erp(&new)).unwrap();
    assert!(relay.drain(Duration::from_millis(50)).unwrap_err().to_string().contains("is paused"));
    assert!(store.resume_endpoint("erp", &owner).unwrap());
    relay.drain(PATIENCE).unwrap();
    assert_eq!((old.count(), new.count()), (1, 1));
}

#[cfg(unix)]
#[test]
fn a_file_that_is_replaced_or_reset_stops_the_relay_with_a_clear_error() {
    let replace = |store: &Store| {
        fs::write(store.path().with_extension("new"), "").unwrap();
        fs::rename(store.path().with_extension("new"), store.path()).unwrap();
    };
    let reset =
        |store: &Store| store.write(|tx| Ok(tx.execute_batch("UPDATE sealpost_state SET routed = 0")?)).unwrap();
    for (harm, cause) in [(&replace as &dyn Fn(&Store), "was replaced"), (&reset, "was reset")] {
        let receiver = Receiver::ok();
        let (_folder, store) = shop(erp(&receiver));
        let relay = Relay::start(&store).unwrap();
        commit(&store, [about(1)]);
        relay.drain(PATIENCE).unwrap();
        harm(&store);
        wait_until("the relay stops", || relay.check().is_err());
        assert!(relay.shutdown(PATIENCE).unwrap_err().to_string().contains(cause));
        assert_eq!(receiver.count(), 1);
    }
}
