//! Ids and keys that format 1 spelt by a plain cast, such as `42.0`, and their twins in today's spelling.

use std::time::Duration;

use sealpost::ops::{Erasure, Repair, Retention, Selection};
use sealpost::testing::Harness;
use sealpost::{Endpoint, Event, Store};

use crate::files::File;
use crate::support::{column, operator};

fn emit(file: &File, id: &str, key: &str) {
    file.run(&format!(
        "INSERT INTO sealpost_outbox (type, aggregate_type, aggregate_id, key, payload)
         VALUES ('sold', 'sale', {id}, {key}, '{{}}')"
    ));
}

/// Stores what format 1 did, in a file of either format.
fn emit_as_format_1(file: &File, id: &str, key: &str) {
    emit(file, &format!("CAST({id} AS TEXT)"), &format!("CAST({key} AS TEXT)"));
}

/// Routes the log, and lists the sales.
fn sales(store: &Store) -> Vec<String> {
    store.add_endpoint(Endpoint::custom("routes-the-log")).unwrap();
    column(store, "SELECT aggregate_id || ' #' || sequence FROM sealpost_outbox WHERE aggregate_type = 'sale'")
}

#[test]
fn an_aggregates_sequence_goes_on_in_todays_spelling_and_a_key_is_still_a_repeat() {
    for file in File::with_rows_of_format_1(|file| {
        emit_as_format_1(file, "42.0", "7.0");
        emit_as_format_1(file, "42.0", "x'cafe'");
        emit_as_format_1(file, "CAST('größe' AS BLOB)", "'1.0e+15'");
    }) {
        let store = Store::open(&file.path).unwrap();
        ["7.0", "'7.0'", "x'cafe'", "1e15"].iter().for_each(|repeat| emit(&file, "1", repeat));
        ["42.0", "42", "CAST('größe' AS BLOB)", "'43.0'", "43.0"].iter().for_each(|id| emit(&file, id, "NULL"));
        assert_eq!(sales(&store), ["42.0 #1", "42.0 #2", "größe #1", "42 #3", "42 #4", "größe #2", "43.0 #1", "43 #1"]);
    }
}

#[test]
fn where_both_spellings_are_stored_each_keeps_what_it_has() {
    for file in File::with_rows_of_format_1(|file| {
        [("42.0", "7.0"), ("42.0", "NULL"), ("42", "7")].iter().for_each(|(id, key)| emit_as_format_1(file, id, key));
    }) {
        let holders = "SELECT count(DISTINCT event_id) FROM sealpost_keys WHERE key IN ('7', '7.0')";
        let store = Store::open(&file.path).unwrap();
        emit(&file, "42.0", "7.0");
        emit(&file, "42.0", "NULL");
        assert_eq!(sales(&store), ["42.0 #1", "42.0 #2", "42 #1", "42 #2"]);
        assert_eq!(file.number(holders), 2);
    }
}

#[test]
fn text_that_format_2_stored_gets_no_twin() {
    let file = File::format_2();
    emit(&file, "'42.0'", "'7.0'");
    let store = Store::open(&file.path).unwrap();
    emit(&file, "42.0", "7.0");
    assert_eq!(sales(&store), ["42.0 #1", "42 #1"]);
}

/// The fixture's order 5 has an event in quarantine at `erp`, and one behind it.
fn with_order_5_as_a_double() -> [File; 2] {
    File::with_rows_of_format_1(|file| {
        file.run("UPDATE sealpost_events SET aggregate_id = '5.0' WHERE aggregate_id = '5'");
        file.run("UPDATE sealpost_aggregates SET id = '5.0' WHERE id = '5'");
    })
}

const CHANGE_ORDER_5: &str = "INSERT INTO sealpost_outbox (type, aggregate_type, aggregate_id, payload)
                              VALUES ('order.changed', 'order', 5.0, '{}')";

#[test]
fn a_new_event_waits_behind_the_open_deliveries_of_the_old_spelling() {
    for file in with_order_5_as_a_double() {
        let mut shop = file.harness();
        let sent = |shop: &mut Harness| -> Vec<String> {
            shop.advance(Duration::from_secs(3600)).unwrap();
            let attempts = shop.transport("erp").attempts().into_iter();
            let ids = attempts.filter_map(|attempt| Some(attempt.aggregate?.1));
            ids.filter(|id| id.starts_with('5')).collect()
        };
        // Its replay would send the old ones once more.
        file.run("UPDATE sealpost_replays SET state = 'cancelled'");
        file.run(CHANGE_ORDER_5);
        assert_eq!(sent(&mut shop), [""; 0]);
        shop.store().repair(&Selection::default(), &Repair::retry(), &operator()).unwrap();
        assert_eq!(sent(&mut shop), ["5.0", "5.0", "5"]);
    }
}

#[test]
fn erasing_either_spelling_erases_both() {
    for id in ["5", "5.0"] {
        let [file, _] = with_order_5_as_a_double();
        let store = Store::open(&file.path).unwrap();
        file.run(CHANGE_ORDER_5);
        store.erase(&Erasure::new().aggregate("order", id).cancel_backlog(true), &operator()).unwrap();
        let payloads = "SELECT payload IS NULL FROM sealpost_outbox WHERE aggregate_id IN ('5', '5.0')";
        assert_eq!(column::<bool>(&store, payloads), [true; 3]);
    }
}

#[test]
fn a_local_endpoints_new_message_waits_behind_an_open_one_of_the_old_spelling() {
    let [_, file] = File::with_rows_of_format_1(|_| {});
    file.run(
        "INSERT INTO sealpost_aggregates VALUES ('sale', '42.0', 0, 1);
         INSERT INTO sealpost_endpoints (name, created_at) VALUES ('stock', 0);
         INSERT INTO sealpost_sources VALUES ('stock', 'local', 'arrival', '[]', 0, 0, 0, 0, NULL);
         INSERT INTO sealpost_messages (source, id, type, aggregate_type, aggregate_id, lane, status, received_at)
         SELECT 'stock', 'first', 'sold', 'sale', '42.0', concat_ws(char(10), 'stock', '', 'sale', '42.0'), 'pending', 0",
    );
    let mut shop = file.harness();
    shop.store().add_endpoint(Endpoint::local("stock").types(["sold"])).unwrap();
    emit(&file, "42.0", "NULL");
    shop.run_until_idle().unwrap();
    let messages = "SELECT aggregate_id || ' ' || status FROM sealpost_inbox WHERE source = 'stock' ORDER BY position";
    assert_eq!(column::<String>(shop.store(), messages), ["42.0 pending", "42 waiting"]);
}

#[test]
fn a_cancel_by_either_spelling_finds_the_timer_and_frees_both() {
    let timer = |file: &File, key: &str| {
        file.run(&format!(
            "INSERT INTO sealpost_outbox (type, key, delay_seconds, payload) VALUES ('remind', {key}, 3600, '{{}}')"
        ));
    };
    for (cancelled, again) in [("7.0", "'7.0'"), ("'7.0'", "7.0")] {
        for file in File::with_rows_of_format_1(|file| timer(file, "'7.0'")) {
            let store = Store::open(&file.path).unwrap();
            file.run(&format!("INSERT INTO sealpost_cancel (key) VALUES ({cancelled})"));
            timer(&file, again);
            let states = column::<String>(&store, "SELECT state FROM sealpost_outcomes WHERE type = 'remind'");
            assert_eq!(states, ["cancelled", "pending"], "cancelled by {cancelled}");
        }
    }
}

#[test]
fn a_twin_is_pruned_with_its_key() {
    let [file, _] = File::with_rows_of_format_1(|file| {
        file.run("UPDATE sealpost_keys SET key = '7.0' WHERE kind = 'emit'");
    });
    let shop = file.harness();
    let keys = || column::<String>(shop.store(), "SELECT key FROM sealpost_event_keys ORDER BY key");
    let prune_after = |days: u64| {
        shop.clock().advance(Duration::from_secs(days * 86_400));
        shop.store().prune(&Retention::default().trust_clock()).unwrap();
    };
    prune_after(80);
    assert_eq!(keys(), ["7", "7.0"]);
    prune_after(20);
    assert_eq!(keys(), [""; 0]);
    shop.store().write(|tx| tx.emit(Event::new("sold", ()).key("7"))).unwrap();
    assert_eq!(keys(), ["7"]);
}

#[test]
fn a_once_id_is_still_a_repeat() {
    let pairs = ["'s', 7.0", "'s', x'cafe'", "'s', 1766779200.123456", "1.0, 2.0", "'3.0', 4.0", "5.0, '6.0'"];
    let once =
        |file: &File, pair: &str| file.connect().execute(&format!("INSERT INTO sealpost_once (scope, id) {pair}"), []);
    for file in File::with_rows_of_format_1(|file| {
        for pair in pairs {
            once(file, &format!("SELECT CAST(column1 AS TEXT), CAST(column2 AS TEXT) FROM (VALUES ({pair}))")).unwrap();
        }
    }) {
        Store::open(&file.path).unwrap();
        for pair in pairs {
            assert!(
                once(&file, &format!("VALUES ({pair})")).is_err_and(|it| it.to_string().contains("seen before")),
                "{pair}"
            );
        }
    }
}

#[test]
fn in_a_new_file_a_double_is_no_repeat_of_such_text() {
    let shop = Harness::new().unwrap();
    let both = "INSERT INTO sealpost_once (scope, id) VALUES ('s', '7.0'), ('s', 7.0)";
    shop.store().write(|tx| Ok(tx.execute(both, [])?)).unwrap();
    assert_eq!(column::<String>(shop.store(), "SELECT id FROM sealpost_once ORDER BY id"), ["7", "7.0"]);
}

#[test]
fn a_captured_rows_sequence_goes_on_in_todays_spelling() {
    for (key, row, old, new) in [
        (r#"["a"]"#, "42.0, 0", "42.0", "42"),
        (r#"["a"]"#, "CAST('AB' AS BLOB), 0", "4142", "AB"),
        (r#"["a","b"]"#, r#"42.0, 'x"1.0'"#, r#"[42.0,"x\"1.0"]"#, r#"[42,"x\"1.0"]"#),
    ] {
        for file in File::with_rows_of_format_1(|file| {
            file.run(&format!(
                r#"CREATE TABLE sales (a, b, total); INSERT INTO sales VALUES ({row}, 1);
                   INSERT INTO sealpost_captures (table_name, name, key, columns) VALUES ('sales', 'sale', '{key}', '["total"]')"#
            ));
            // An integer that looks like the bytes of '43'.
            [old, "3433"].iter().for_each(|id| emit(file, &format!("'{id}'"), "NULL"));
        }) {
            let store = Store::open(&file.path).unwrap();
            file.run("UPDATE sales SET total = 2");
            emit(&file, "43", "NULL");
            assert_eq!(sales(&store), [&format!("{old} #1"), "3433 #1", &format!("{new} #2"), "43 #1"]);
        }
    }
}
