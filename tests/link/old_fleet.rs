//! A hub and a till as format 3 wrote them, with what that format added: a group and its code, a mirror, a repair that
//! the till is yet to hear of, a batch whose answer was lost, a backlog's rules and a schedule.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sealpost::internals::{SteppedChores, SteppedRelay};
use sealpost::ops::{Capture, PeerSelection, Repair};
use sealpost::testing::RecordingTransport;
use sealpost::{Batch, Chores, Endpoint, Event, Outcome, Schedule, Transport};

use crate::helpers::{Hq, boot, execute, image, numbers, reopen, sale, start};
use crate::support::{HOUR, MINUTE, column, operator};

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/link/format-3")
}

/// Runs the hub's schedule and relay, and returns the key and body of each request to `stats`.
fn work(hq: &Hq, is_up: bool) -> Vec<String> {
    let hourly = Schedule::new("hourly", "0 * * * *", "UTC", "hour.closed");
    SteppedChores::new(Chores::builder(&hq.store).schedules([hourly])).unwrap().step();
    let stats = Arc::new(RecordingTransport::default());
    if !is_up {
        stats.answer(|_| Outcome::Unknown("timed out".to_owned()));
    }
    let mut relay = SteppedRelay::new(hq.store.clone(), [("stats".to_owned(), stats.clone() as Arc<dyn Transport>)]);
    loop {
        while relay.step().unwrap() {}
        let Some(request) = relay.start_requests().pop() else { break };
        relay.finish(relay.send(request));
    }
    relay.stop();
    relay.step_and_release().unwrap();
    stats.attempts().iter().map(|it| format!("{} {}", it.id, String::from_utf8_lossy(&it.body))).collect()
}

fn printer() -> Endpoint {
    Endpoint::custom("printer").types(["slip.*"])
}

fn reading(event_type: &str) -> Event {
    Event::new(event_type, ()).aggregate("shelf", 1)
}

fn write(folder: &Path) {
    let mut hq = Hq::new();
    execute(
        &hq,
        "CREATE TABLE products (id INTEGER PRIMARY KEY, region); INSERT INTO products VALUES (1, 'n'), (2, 'n')",
    );
    hq.store.add_capture(&Capture::new("products", ["id", "region"]).named("product"), &operator()).unwrap();
    let stats =
        Endpoint::custom("stats").types(["stock.*"]).concurrency(1).batch(Batch::new(9)).latest_only(["stock.counted"]);
    hq.store.add_endpoint(stats).unwrap();
    work(&hq, true);
    let code = hq.group(Endpoint::peer("north").when("data.region == 'n'").mirror(["products"]), 2);
    let mut till = hq.member(&code);
    till.store.add_endpoint(printer().when("data.total > 0")).unwrap();
    till.emit([sale(1), Event::from_json("slip.wanted", "{}")]);
    till.sync(&mut hq);

    till.store.add_endpoint(printer().when("false")).unwrap();
    hq.store.repair_peer("north-1", &PeerSelection::default(), &Repair::retry(), &operator()).unwrap();
    execute(&hq, "UPDATE products SET region = 's' WHERE id = 1");
    till.emit([sale(2)]);
    hq.emit([reading("stock.moved"), reading("stock.moved")]);
    fs::write(folder.join("batch.txt"), &work(&hq, false)[0]).unwrap();
    hq.emit([reading("stock.counted"), reading("stock.counted")]);
    fs::write(folder.join("join.code"), code).unwrap();
    fs::write(folder.join("hub.db"), image(&hq)).unwrap();
    fs::write(folder.join("till.db"), image(&till)).unwrap();
}

fn open_and_finish(folder: &Path) {
    let (now, text) = (start() + HOUR + MINUTE, |name| fs::read_to_string(folder.join(name)).unwrap());
    let (mut hq, mut till) = reopen(folder, now);
    let mut requests = work(&hq, true);
    hq.clock.advance(MINUTE);
    requests.extend(work(&hq, true));
    assert_eq!((requests.len(), &requests[0]), (2, &text("batch.txt")));
    let states = "SELECT state FROM sealpost_outcomes WHERE type = 'stock.counted' ORDER BY state";
    assert_eq!(column::<String>(&hq.store, states), ["delivered", "superseded"]);
    assert_eq!(column::<String>(&hq.store, "SELECT id FROM sealpost_outbox WHERE type = 'hour.closed'").len(), 1);

    let rows =
        "SELECT type || ' ' || aggregate_id FROM sealpost_inbox WHERE aggregate_id IN ('1', '2') ORDER BY position";
    till.sync(&mut hq);
    assert_eq!(numbers(&hq.store, "north-1"), [1, 2]);
    assert_eq!(column::<String>(&till.store, rows), ["product.snapshot 1", "product.snapshot 2", "product.deleted 1"]);
    assert_eq!(
        column::<String>(&till.store, "SELECT state FROM sealpost_outcomes WHERE type = 'slip.wanted'"),
        ["filtered"]
    );

    let mut second = hq.member(&text("join.code"));
    second.sync(&mut hq);
    assert_eq!(column::<String>(&second.store, rows), ["product.snapshot 2"]);
    let third = boot(now, |_| ());
    assert!(hq.join(&third.store, &text("join.code")).unwrap_err().to_string().contains("used"));
}

#[test]
fn files_written_now_go_on_where_they_stopped() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path());
    open_and_finish(folder.path());
}

#[test]
fn the_frozen_files_go_on_where_they_stopped() {
    open_and_finish(&fixture());
}

#[test]
#[ignore = "writes format 3's fixture"]
fn freeze() {
    assert_eq!(sealpost::internals::NEWEST_FORMAT, 3, "only format 3's code can write it");
    fs::create_dir_all(fixture()).unwrap();
    write(&fixture());
}
