//! A hub and a till as format 2 wrote them, in the middle of trade. They have what the proofs' fixture lacks: peers,
//! a contract, a template, timers and the pause of all sending.

use std::fs;
use std::path::{Path, PathBuf};

use sealpost::{Contract, Endpoint, Event, OnBreach};
use serde_json::json;

use crate::helpers::{Hq, image, numbers, peer_alerts, price, reopen, sale, start};
use crate::support::{HOUR, MINUTE, column, operator};

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/link/format-2")
}

/// How the frozen files were made.
fn write(folder: &Path) {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    let shape = json!({ "data": { "n": "{{ data.n * 10 }}" } });
    hq.store.add_endpoint(Endpoint::peer("till-1").types(["price.*"]).template(shape)).unwrap();
    let schema = json!({ "required": ["n"], "properties": { "email": {} } });
    let contract = Contract::new("sale.made", "tills").schema(1, schema).personal(["data.email"]);
    till.store.add_contract(&contract.on_breach(OnBreach::Quarantine)).unwrap();
    till.store.add_endpoint(Endpoint::peer("hq").types(["sale.*"]).personal_data(false)).unwrap();
    hq.emit([price(1)]);
    till.emit([sale(1), Event::new("sale.made", json!({}))]);
    till.sync(&mut hq);

    // The hub has the second sale, and the till does not know it.
    hq.emit([price(2)]);
    till.emit([sale(2)]);
    till.sync_over(&mut hq, 1, |hub, request| Some(hub.respond(request)).filter(|_| false));
    till.emit([Event::new("sale.made", json!({ "n": 3, "email": "secret" })).aggregate("drawer", 1)]);
    till.emit([sale(4).key("kept").delay(HOUR), sale(5).key("called off").delay(HOUR)]);
    assert!(till.store.write(|tx| tx.cancel("called off")).unwrap());
    hq.store.pause_all(&operator()).unwrap();
    fs::write(folder.join("hub.db"), image(&hq)).unwrap();
    fs::write(folder.join("till.db"), image(&till)).unwrap();
}

fn open_and_finish(folder: &Path) {
    let now = start() + MINUTE;
    let (mut hq, mut till) = reopen(folder, now);
    till.sync(&mut hq);
    assert_eq!((numbers(&hq.store, "till-1"), numbers(&till.store, "hq")), (vec![1, 2, 3], vec![10]));

    assert!(hq.store.resume_all(&operator()).unwrap());
    [&hq.clock, &till.clock].iter().for_each(|clock| clock.advance(HOUR));
    till.sync(&mut hq);
    assert_eq!((numbers(&hq.store, "till-1"), numbers(&till.store, "hq")), (vec![1, 2, 3, 4], vec![10, 20]));
    assert!(column::<i64>(&hq.store, "SELECT 1 FROM sealpost_inbox WHERE body LIKE '%secret%'").is_empty());
    let unsent = "SELECT state FROM sealpost_outcomes WHERE state <> 'delivered' ORDER BY state";
    assert_eq!(column::<String>(&till.store, unsent), ["cancelled", "quarantined"]);
    assert_eq!(till.store.catalogue().unwrap()[0].breaches, 1);
    assert!(peer_alerts(&hq.store) == ["peer_quarantine"] && peer_alerts(&till.store).is_empty());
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
fn the_frozen_tills_keys_and_timer_go_on() {
    let now = start() + MINUTE;
    let (mut hq, mut till) = reopen(&fixture(), now);
    till.emit([sale(6).key("kept"), sale(7).key("called off")]);
    assert!(till.store.write(|tx| tx.cancel("kept")).unwrap());
    [&hq.clock, &till.clock].iter().for_each(|clock| clock.advance(HOUR));
    till.sync(&mut hq);
    assert_eq!(numbers(&hq.store, "till-1"), [1, 2, 3, 7]);
}
