//! Mirrored tables. `tests/proofs` has their simulation.

use sealpost::ops::{Capture, MessageSelection, Repair, Reveal, Selection};
use sealpost::{Contract, Endpoint, OnQuarantine, Store};
use serde_json::json;

use crate::helpers::{Hq, Till, execute, image, route};
use crate::support::{MINUTE, column, number, operator};

fn region(name: &str) -> Endpoint {
    Endpoint::peer(name).when(format!("data.region == '{name}'")).mirror(["Products"])
}

fn capture(hq: &Hq) {
    hq.store.add_capture(&Capture::new("products", ["id", "region", "cents"]).named("product"), &operator()).unwrap();
}

/// Products 1 and 2 are northern, and 3 is southern.
fn shop() -> Hq {
    let hq = Hq::new();
    execute(&hq, "CREATE TABLE products (id INTEGER PRIMARY KEY, region TEXT, cents INTEGER)");
    execute(&hq, "INSERT INTO products VALUES (1, 'north', 100), (2, 'north', 200), (3, 'south', 300)");
    hq
}

/// What has come since the last call, each as its verb and its row.
fn news(store: &Store) -> String {
    let sql = "SELECT concat_ws(' ', substr(type, 9), aggregate_id) FROM sealpost_inbox WHERE status <> 'done' ORDER BY position";
    let news = column::<String>(store, sql).join(", ");
    while number(store, "SELECT count(*) FROM sealpost_inbox WHERE status = 'pending'") > 0 {
        store
            .write(|tx| Ok(tx.execute("UPDATE sealpost_inbox SET status = 'done' WHERE status = 'pending'", [])?))
            .unwrap();
    }
    news
}

fn synced(till: &mut Till, hq: &mut Hq) -> String {
    till.sync(hq);
    news(&till.store)
}

const NORTH: &str = "snapshot_started, snapshot 1, snapshot 2, snapshot_finished";

#[test]
fn a_box_gets_its_rows_and_is_told_only_the_key_of_one_that_leaves() {
    let mut hq = shop();
    capture(&hq);
    let code = hq.group(region("north"), 1);
    let mut till = hq.member(&code);
    till.sync(&mut hq);
    assert_eq!(number(&till.store, "SELECT count(*) FROM sealpost_inbox WHERE status = 'pending'"), 1);
    assert_eq!(news(&till.store), NORTH);

    execute(&hq, "UPDATE products SET region = 'south', cents = 999 WHERE id = 1; UPDATE products SET cents = 5");
    execute(&hq, "DELETE FROM products WHERE id IN (1, 3); INSERT INTO products VALUES (4, 'north', 1)");
    assert_eq!(synced(&mut till, &mut hq), "deleted 1, updated 2, created 4");
    let sql = "SELECT id, body ->> '$.data' FROM sealpost_inbox WHERE type = 'product.deleted'";
    let (id, data): (String, String) =
        till.store.read(|file| Ok(file.query_row(sql, [], |row| row.try_into())?)).unwrap();
    assert_eq!(data, r#"{"id":1}"#);
    assert!(hq.store.explain(&id, Reveal::Nothing).unwrap().events[0].summary.contains("only its key"));
}

#[test]
fn a_key_of_several_columns_that_are_not_captured_is_in_the_deleted() {
    let mut hq = Hq::new();
    execute(&hq, "CREATE TABLE products (shop INT, sku TEXT, region, PRIMARY KEY (shop, sku)) WITHOUT ROWID");
    hq.store.add_capture(&Capture::new("products", ["region"]), &operator()).unwrap();
    let code = hq.group(region("north"), 1);
    let mut till = hq.member(&code);
    execute(&hq, "INSERT INTO products VALUES (7, 'tea', 'north'); UPDATE products SET region = 'south'");
    till.sync(&mut hq);
    let sql = "SELECT body ->> '$.data' FROM sealpost_inbox WHERE type = 'products.deleted'";
    assert_eq!(column::<String>(&till.store, sql), [r#"{"shop":7,"sku":"tea"}"#]);
}

#[test]
fn boxes_share_each_rows_snapshot_until_it_changes() {
    let mut hq = shop();
    capture(&hq);
    let (north, south) = (hq.group(region("north"), 3), hq.group(region("south"), 1));
    let stored = |hq: &Hq| number(&hq.store, "SELECT count(*) FROM sealpost_events WHERE type = 'product.snapshot'");
    for code in [&north, &north, &south] {
        hq.member(code).sync(&mut hq);
    }
    assert_eq!(stored(&hq), 3);
    execute(&hq, "UPDATE products SET cents = 7 WHERE id = 2");
    let mut late = hq.member(&north);
    late.sync(&mut hq);
    assert_eq!(
        column::<i64>(
            &late.store,
            "SELECT body ->> '$.data.cents' FROM sealpost_inbox WHERE aggregate_id ORDER BY position"
        ),
        [100, 7]
    );
    assert_eq!(stored(&hq), 4);
}

#[test]
fn a_new_group_filter_key_or_name_and_a_rewind_each_bring_a_snapshot() {
    let mut hq = shop();
    capture(&hq);
    let (code, _) = (hq.group(region("north"), 2), hq.group(region("south"), 1));
    let mut till = hq.member(&code);
    let before = image(&till);
    assert_eq!(synced(&mut till, &mut hq), NORTH);
    let mut till = Till::from_image(&before, hq.clock.now());
    assert_eq!(synced(&mut till, &mut hq), format!("{NORTH}, {NORTH}"));

    hq.store.set_peer_group("north-1", Some("south"), &operator()).unwrap();
    assert_eq!(synced(&mut till, &mut hq), "snapshot_started, snapshot 3, deleted 1, deleted 2, snapshot_finished");
    hq.store.add_group(region("south").when("data.cents < 150")).unwrap();
    assert_eq!(synced(&mut till, &mut hq), "snapshot_started, snapshot 1, deleted 3, snapshot_finished");

    // It has had these very events, and must not drop them as repeats.
    hq.join(&till.store, &code).unwrap();
    assert_eq!(synced(&mut Till::on(till.shop), &mut hq), NORTH);
}

#[test]
fn a_snapshot_that_would_lack_rows_waits_and_says_why() {
    let mut hq = shop();
    let code = hq.group(region("north").personal_data(false), 1);
    let mut till = hq.member(&code);
    let mut waits_for = |hq: &mut Hq, cause: &str| {
        hq.clock.advance(MINUTE);
        assert_eq!(synced(&mut till, hq), "");
        let alert = hq.store.status().unwrap().alerts.remove(0);
        assert!(alert.kind == "mirror_held" && alert.message.contains(cause), "{alert:?}");
    };
    waits_for(&mut hq, "is not captured");
    capture(&hq);
    waits_for(&mut hq, "has no contract");
    let contract = Contract::new("product.snapshot", "buying")
        .schema(1, json!({ "properties": { "cents": {} } }))
        .personal(["data.cents"]);
    hq.store.add_contract(&contract).unwrap();
    hq.store.suspend_capture("products", &operator()).unwrap();
    waits_for(&mut hq, "suspended");
    hq.store.resume_capture("products", &operator()).unwrap();
    assert_eq!(synced(&mut till, &mut hq), NORTH);
    assert_eq!(number(&till.store, "SELECT count(*) FROM sealpost_inbox WHERE body LIKE '%cents%'"), 0);
    assert!(hq.store.status().unwrap().troubles.is_empty());

    // With no contract for their type, the filter cannot be asked of these until there is one.
    execute(&hq, "UPDATE products SET region = 'south', cents = 1");
    route(&hq.store);
    hq.store.add_contract(&Contract::new("product.updated", "buying").schema(1, json!({}))).unwrap();
    assert_eq!(hq.store.repair(&Selection::default(), &Repair::retry(), &operator()).unwrap().count, 3);
    assert!(synced(&mut till, &mut hq).starts_with("deleted 1, deleted 2, snapshot_started"));
}

/// A till that has had its first snapshot.
fn mirroring() -> (Hq, Till) {
    let mut hq = shop();
    capture(&hq);
    let code = hq.group(region("north"), 1);
    let mut till = hq.member(&code);
    assert_eq!(synced(&mut till, &mut hq), NORTH);
    (hq, till)
}

#[test]
fn a_mistyped_filter_empties_no_table_and_gives_away_no_key() {
    for repair in [Repair::retry(), Repair::skip()] {
        let (mut hq, mut till) = mirroring();
        hq.store.add_group(region("north").when("data.regoin == 'north'")).unwrap();
        assert_eq!(synced(&mut till, &mut hq), "snapshot_started");
        assert!(hq.store.status().unwrap().alerts.iter().any(|alert| alert.kind == "mirror_held"));
        hq.store.add_group(region("north")).unwrap();
        assert_eq!(synced(&mut till, &mut hq), "snapshot_started");

        hq.store.repair(&Selection::default(), &repair, &operator()).unwrap();
        hq.clock.advance(MINUTE);
        let news = synced(&mut till, &mut hq);
        assert!(news.ends_with("snapshot 1, snapshot 2, snapshot_finished") && !news.contains('3'), "{news}");
        assert!(hq.store.status().unwrap().troubles.is_empty());
    }
}

#[test]
fn a_change_that_is_skipped_on_either_side_brings_a_snapshot() {
    let (mut hq, mut till) = mirroring();
    execute(&hq, "UPDATE products SET cents = 999 WHERE id = 1");
    route(&hq.store);
    let mut row = Selection::default();
    row.ids = column(&hq.store, "SELECT id FROM sealpost_outbox WHERE type = 'product.updated'");
    assert_eq!(hq.store.repair(&row, &Repair::skip(), &operator()).unwrap().count, 1);
    assert_eq!(synced(&mut till, &mut hq), NORTH);

    execute(&hq, "UPDATE products SET cents = 5 WHERE id = 1");
    till.sync(&mut hq);
    let mut pending = MessageSelection::default();
    pending.status = Some("pending".into());
    assert_eq!(till.store.repair_inbox(&pending, &Repair::skip(), &operator()).unwrap().count, 1);
    till.sync(&mut hq);
    hq.clock.advance(MINUTE);
    assert_eq!(synced(&mut till, &mut hq), format!("updated 1, {NORTH}"));
    hq.clock.advance(MINUTE);
    assert_eq!(synced(&mut till, &mut hq), "updated 1");
}

#[test]
fn a_mirror_that_cannot_work_is_refused() {
    let hq = Hq::new();
    for (group, cause) in [
        (region("north").template("{{ data.id }}"), "group \"north\": mirror is set beside template"),
        (region("north").on_quarantine(OnQuarantine::Skip), "every change in order"),
        (region("north").expire_after("*", MINUTE), "every change in order"),
        (region("north").mirror(["a,b"]), "comma"),
        (region("north").mirror(["t"; 9]), "over 8 tables"),
        (region("north").accept(["sale.*, refund.*"]), "not a type pattern"),
        (region("no rth"), "cannot be used"),
        (Endpoint::custom("north"), "is no peer"),
    ] {
        let error = hq.store.add_group(group).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(
        hq.store.add_endpoint(Endpoint::custom("erp").mirror(["t"])).unwrap_err().to_string().contains("no effect")
    );
}

#[test]
fn latest_only_never_leaves_a_box_with_only_the_delete() {
    let (mut hq, mut till) = mirroring();
    hq.store.add_group(region("north").latest_only(["*"])).unwrap();
    synced(&mut till, &mut hq);
    for change in ["region = 'north'", "cents = 1", "region = 'south'"] {
        execute(&hq, &format!("UPDATE products SET {change} WHERE id = 3"));
    }
    assert_eq!(synced(&mut till, &mut hq), "updated 3, deleted 3");
}
