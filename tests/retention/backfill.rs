//! Snapshots of the rows that a captured table had before.

use std::sync::Arc;

use parking_lot::Mutex;
use sealpost::ops::{Backfill, Capture};
use sealpost::testing::RecordingTransport;
use sealpost::{Endpoint, Outcome, Relay, Store};
use serde_json::Value;

use crate::support::{HOUR, PATIENCE, Shop, operator, value, wait_until};

const ORDERS: &str = "(id INTEGER PRIMARY KEY, total)";
const SNAPSHOTS: &str = "SELECT count(*) || ' of ' || count(DISTINCT aggregate_id) FROM sealpost_outbox
                         WHERE type = 'order.snapshot'";

/// `id` is an expression of the row's number `i`.
fn table(shape: &str, id: &str, rows: u32) -> String {
    format!(
        "CREATE TABLE orders {shape};
         WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
         INSERT INTO orders (id, total) SELECT {id}, i FROM n"
    )
}

fn capture(store: &Store, table: &str) {
    store.write(|tx| Ok(tx.execute_batch(table)?)).unwrap();
    store.add_capture(&Capture::new("orders", ["total"]).key(["id"]).named("order"), &operator()).unwrap();
}

fn shop(table: &str) -> Shop {
    let shop = Shop::with_endpoints([Endpoint::custom("erp").types(["order.*"]), Endpoint::custom("crm")]);
    capture(&shop.store, table);
    shop
}

/// Each attempt's type, total and sequence.
fn sent(shop: &mut Shop, endpoint: &str) -> Vec<String> {
    let attempts = shop.harness.transport(endpoint).attempts().into_iter();
    let total = |body: &[u8]| serde_json::from_slice::<Value>(body).unwrap()["data"]["total"].clone();
    attempts.map(|it| format!("{} {} {:?}", it.event_type, total(&it.body), it.sequence)).collect()
}

#[test]
fn a_snapshot_for_one_endpoint_holds_newer_changes_there_and_leaves_no_gap_elsewhere() {
    let mut shop = shop(&table(ORDERS, "i", 1));
    shop.execute("UPDATE orders SET total = 2");
    shop.run();
    shop.harness.transport("crm").answer(|_| crate::support::response(503, ""));
    shop.store.backfill(&Backfill::of("orders").to("crm"), &operator(), |_| true).unwrap();
    shop.execute("UPDATE orders SET total = 3");
    shop.run();
    shop.harness.transport("crm").answer(|_| Outcome::Delivered);
    shop.pass(HOUR);
    let (first, snapshot, second) = ("order.updated 2 Some(1)", "order.snapshot 2 None", "order.updated 3 Some(2)");
    assert_eq!(sent(&mut shop, "crm"), [first, snapshot, snapshot, second]);
    assert_eq!(sent(&mut shop, "erp"), [first, second]);
}

#[test]
fn rows_that_change_between_slices_are_shown_as_they_then_are() {
    let mut shop = shop(&table(ORDERS, "i", 600));
    let plan = shop.store.plan_backfill(&Backfill::of("Orders")).unwrap();
    assert_eq!((plan.remaining, plan.endpoints.len(), shop.text(SNAPSHOTS)), (600, 2, "0 of 0".to_owned()));
    let stopped = shop.store.backfill(&Backfill::of("orders"), &operator(), |emitted| emitted == 0).unwrap();
    assert!(stopped.remaining > 2 && stopped.emitted + stopped.remaining == 600, "{stopped:?}");
    shop.execute("UPDATE orders SET total = -id WHERE id IN (1, 600); DELETE FROM orders WHERE id = 599");
    assert_eq!(shop.store.backfill(&Backfill::of("orders"), &operator(), |_| true).unwrap().emitted, 599);
    shop.run();
    let sent = sent(&mut shop, "erp");
    let about = |total: &str| -> Vec<_> {
        sent.iter().filter(|line| line.replace('-', "").contains(total)).map(String::as_str).collect()
    };
    assert_eq!(about(" 1 "), ["order.snapshot 1 Some(1)", "order.updated -1 Some(2)"]);
    assert_eq!(about(" 600 "), ["order.updated -600 Some(1)", "order.snapshot -600 Some(2)"]);
    assert_eq!(about(" 599 "), ["order.deleted 599 Some(1)"]);
    assert_eq!(shop.audit_entries().filter(|entry| entry.action == "backfill").count(), 2);
}

#[test]
fn every_shape_of_table_is_walked_once() {
    let mixed = "CASE i % 4 WHEN 0 THEN i WHEN 1 THEN i + 0.1 WHEN 2 THEN 'k' || i ELSE CAST(x'00ff' || i AS BLOB) END";
    for (shape, id) in [
        ("(id, total)", "i"),
        ("(id, total, code TEXT PRIMARY KEY)", "i"),
        ("(id TEXT NOT NULL PRIMARY KEY COLLATE NOCASE, total)", "iif(i % 2, 'a', 'A') || i"),
        ("(id PRIMARY KEY, total) WITHOUT ROWID", mixed),
        ("(id, total, \"the shop\" DEFAULT 'a', PRIMARY KEY (\"the shop\", id)) WITHOUT ROWID", "-i"),
        (
            "(id TEXT NOT NULL COLLATE NOCASE, total, PRIMARY KEY (id COLLATE BINARY))",
            "iif(i % 2, 'a', 'A') || (i / 2)",
        ),
        ("(id TEXT, total, PRIMARY KEY (id COLLATE NOCASE)) WITHOUT ROWID", "iif(i % 2, 'a', 'B') || i"),
        ("(id NOT NULL, total, shop NOT NULL DEFAULT 1, PRIMARY KEY (shop, id DESC))", "i"),
        ("(id, total, code INTEGER PRIMARY KEY DESC)", "i"),
    ] {
        let shop = shop(&table(shape, id, 600));
        shop.store.backfill(&Backfill::of("orders"), &operator(), |_| true).unwrap();
        assert_eq!(shop.text(SNAPSHOTS), "600 of 600", "{shape}");
    }
}

#[test]
fn it_begins_anew_when_asked_or_when_its_place_may_no_longer_hold() {
    let (shop, all) = (shop(&table("(id, total)", "i", 600)), Backfill::of("orders"));
    let stop_early = || shop.store.backfill(&all, &operator(), |emitted| emitted == 0).unwrap().remaining;
    let remaining = |backfill: &Backfill| shop.store.plan_backfill(backfill).unwrap().remaining;
    assert_eq!(stop_early(), remaining(&all));
    assert_eq!([remaining(&all.clone().restart()), remaining(&all.clone().to("crm"))], [600; 2]);
    sealpost::rusqlite::Connection::open(shop.store.path()).unwrap().execute_batch("VACUUM").unwrap();
    assert_eq!(remaining(&all), 600);
    assert!(stop_early() < 600);
    shop.store.add_endpoint(Endpoint::custom("search")).unwrap();
    assert_eq!(remaining(&all), 600);
    assert!(stop_early() < 600);
    shop.store.remove_endpoint("search", true, &operator()).unwrap();
    shop.store.add_endpoint(Endpoint::custom("search")).unwrap();
    assert_eq!(remaining(&all), 600);
    assert!(stop_early() < 600);
    shop.store.add_capture(&Capture::new("orders", ["id", "total"]).key(["id"]), &operator()).unwrap();
    assert_eq!(remaining(&all), 600);
}

#[test]
fn it_stops_when_the_rows_may_have_moved_under_it() {
    let shop = shop(&table("(id, total)", "i", 600));
    let change_schema = |emitted| {
        shop.execute(&format!("CREATE TABLE staging_{emitted} (x)"));
        true
    };
    let error = shop.store.backfill(&Backfill::of("orders"), &operator(), change_schema).unwrap_err().to_string();
    assert!(error.contains("changed meanwhile") && error.contains("start it again"), "{error}");
}

#[test]
fn a_snapshot_for_a_local_endpoint_holds_newer_changes_in_the_inbox() {
    let mut shop = shop(&table(ORDERS, "i", 1));
    shop.store.add_endpoint(Endpoint::local("search")).unwrap();
    shop.store.backfill(&Backfill::of("orders").to("search"), &operator(), |_| true).unwrap();
    shop.execute("UPDATE orders SET total = 2");
    shop.run();
    let states = "SELECT group_concat(type || ' ' || status, ', ' ORDER BY position) FROM sealpost_inbox";
    assert_eq!(shop.text(states), "order.snapshot pending, order.updated waiting");
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    let shop = Shop::with_endpoints([Endpoint::custom("erp").types(["order.created"])]);
    capture(&shop.store, &table(ORDERS, "i", 3));
    let refusal = |backfill: Backfill| shop.store.backfill(&backfill, &operator(), |_| true).unwrap_err().to_string();
    assert!(refusal(Backfill::of("carts")).contains("is not captured"));
    assert!(refusal(Backfill::of("orders")).contains("no endpoint takes \"order.snapshot\""));
    assert!(refusal(Backfill::of("orders").to("crm")).contains("there is no endpoint \"crm\""));
    shop.store.add_endpoint(Endpoint::custom("stats").types(["none"]).personal_data(false)).unwrap();
    assert!(refusal(Backfill::of("orders").to("stats")).contains("\"order.snapshot\" has no contract"));
    shop.store.suspend_capture("orders", &operator()).unwrap();
    assert!(refusal(Backfill::of("orders").to("erp")).contains("capture resume orders"));
    shop.store.resume_capture("orders", &operator()).unwrap();
    shop.execute("ALTER TABLE orders RENAME total TO sum");
    assert!(refusal(Backfill::of("orders").to("erp")).contains("\"total\" is gone or was renamed"));
    assert_eq!(shop.text(SNAPSHOTS), "0 of 0");
}

#[test]
fn it_waits_for_a_relay_that_is_behind() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::builder(folder.path().join("shop.db")).relaxed_durability().open().unwrap();
    store.add_endpoint(Endpoint::custom("erp")).unwrap();
    capture(&store, &table(ORDERS, "i", 2000));
    let (transport, gate) = (RecordingTransport::default(), Arc::new(Mutex::new(())));
    let (passing, mut closed) = (Arc::clone(&gate), Some(gate.lock()));
    transport.answer(move |_| {
        drop(passing.lock());
        Outcome::Delivered
    });
    let relay = Relay::builder(&store).transport("erp", transport.clone()).start().unwrap();
    let (mut before, mut waited_at) = (None, None);
    let open_once_it_waits = |emitted: u64| {
        if closed.is_some() && emitted > 0 {
            wait_until("the relay is at work", || {
                !transport.attempts().is_empty() && store.status().unwrap().unrouted == 0
            });
            if before.replace(emitted) == Some(emitted) {
                (waited_at, closed) = (Some(emitted), None);
            }
        }
        true
    };
    store.backfill(&Backfill::of("orders"), &operator(), open_once_it_waits).unwrap();
    drop(closed);
    assert!(waited_at.is_some_and(|emitted| emitted < 1100), "{waited_at:?}");
    relay.drain(PATIENCE).unwrap();
    assert_eq!(value::<String>(&store, SNAPSHOTS), "2000 of 2000");
}

#[cfg(all(feature = "cli", unix))]
#[test]
fn the_command_has_a_dry_run_and_goes_on_after_a_kill() {
    use crate::binary::{Folder, erp};

    let folder = Folder::with(&erp("http://127.0.0.1:9/never-called"));
    folder.connect().execute_batch(&table(ORDERS, "i", 1500)).unwrap();
    folder.run(&["capture", "add", "orders", "--columns", "total", "--as", "order"]).ok();
    folder.run(&["capture", "backfill", "orders"]).fails(2, "--yes");
    assert_eq!(folder.run(&["capture", "backfill", "orders", "--dry-run", "--json"]).json()["remaining"], 1500);
    assert_eq!(folder.query::<String>(SNAPSHOTS), "0 of 0");

    let args = ["capture", "backfill", "orders", "--to", "erp", "--yes"];
    assert!(!folder.command(&args).env("SEALPOST_KILL_AT", "Backfill:2").output().unwrap().status.success());
    assert!((1..1500).contains(&folder.query::<i64>("SELECT count(*) FROM sealpost_outbox")));
    assert!(folder.run(&args).ok().contains("1500 order.snapshot events"));
    assert_eq!(folder.query::<String>(SNAPSHOTS), "1500 of 1500");
}
