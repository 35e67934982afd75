//! A value has one spelling, whichever way it comes in. `tests/interop` tries the same through real drivers.

use sealpost::ops::{Capture, Check};
use sealpost::rusqlite::types::Value;
use sealpost::rusqlite::{Connection, StatementStatus};
use sealpost::{Actor, Event, Store};

use crate::{number, shop};

fn captured(columns: &str) -> (tempfile::TempDir, Store, Connection) {
    let (folder, store) = shop();
    let app = Connection::open(store.path()).unwrap();
    app.execute_batch(&format!("CREATE TABLE things ({columns}); PRAGMA synchronous = OFF")).unwrap();
    store.add_capture(&Capture::new("things", ["amount"]).named("thing"), &Actor::new("test")).unwrap();
    (folder, store, app)
}

fn newest(app: &Connection, column: &str) -> String {
    let sql = format!("SELECT {column} FROM sealpost_events ORDER BY position DESC");
    app.query_row(&sql, [], |row| row.get(0)).unwrap()
}

#[test]
fn a_capture_an_emit_and_a_check_spell_a_key_alike() {
    let (_folder, store, app) = captured("id PRIMARY KEY, amount");
    let emit = "INSERT INTO sealpost_outbox (type, aggregate_type, aggregate_id, payload) VALUES ('x', 'thing', ?1, 1)";
    for (key, spelt) in [
        (Value::Real(42.0), "42"),
        (Value::Real(-9_007_199_254_740_991.0), "-9007199254740991"),
        (Value::Integer(i64::MIN), "-9223372036854775808"),
        (Value::Real(19.99), "19.99"),
        (Value::Text("7.0".into()), "7.0"),
        (Value::Blob(vec![0x41, 0, 0x42]), "410042"),
        (Value::Blob(vec![0xca, 0xfe]), "cafe"),
        (Value::Blob(b"A-17".into()), "A-17"),
        (Value::Blob("Größe-注文-🛒".into()), "Größe-注文-🛒"),
        // A character that is cut short, one that is too long, a surrogate, a stray byte and a control character.
        (Value::Blob(vec![0x41, 0xe4, 0xb8]), "41e4b8"),
        (Value::Blob(vec![0xe0, 0x83, 0xa9]), "e083a9"),
        (Value::Blob(vec![0xed, 0xa0, 0x80]), "eda080"),
        (Value::Blob(vec![0x41, 0xa9]), "41a9"),
        (Value::Blob(vec![0xc2, 0x85]), "c285"),
    ] {
        app.execute("INSERT INTO things (id) VALUES (?1)", [&key]).unwrap();
        assert_eq!(newest(&app, "aggregate_id"), spelt);
        app.execute(emit, [&key]).unwrap();
        assert_eq!(newest(&app, "aggregate_id"), spelt);
    }
    let check = Check::missing_event("things", "SELECT id, NULL FROM things", "thing", "thing.created");
    let report = store.run_check(&check).unwrap();
    assert_eq!((report.examined, report.found), (14, 0));
}

#[test]
fn a_whole_double_in_a_key_of_several_columns_is_that_number() {
    let (_folder, _store, app) = captured("a REAL, b REAL, amount, PRIMARY KEY (a, b)");
    app.execute("INSERT INTO things VALUES (42, 1.5, 9e999)", []).unwrap();
    assert_eq!(newest(&app, "aggregate_id"), "[42,1.5]");
}

#[test]
fn a_captured_double_reads_back_the_same() {
    let (_folder, _store, app) = captured("id INTEGER PRIMARY KEY, amount REAL");
    let spread = (1..2000_u64).map(|n| f64::from_bits(n.wrapping_mul(0x9e37_79b9_7f4a_7c15))).filter(|x| x.is_finite());
    for double in [1_766_779_200.123_456, 0.1 + 0.2, f64::MAX, 5e-324, 42.0].into_iter().chain(spread).chain([19.99]) {
        app.prepare_cached("INSERT INTO things (amount) VALUES (?1)").unwrap().execute([double]).unwrap();
        assert_eq!(newest(&app, "payload -> 'amount'").parse(), Ok(double));
    }
    assert_eq!(newest(&app, "payload"), r#"{"amount":19.99}"#);
}

#[test]
fn a_denied_field_is_named_by_the_check_that_the_error_points_to() {
    let (_folder, store) = shop();
    let payload = r#"{"card":{"CVC":1}}"#;
    let emit = "INSERT INTO sealpost_outbox (type, payload) VALUES ('x', ?1)";
    let error = Connection::open(store.path()).unwrap().execute(emit, [payload]).unwrap_err();
    assert!(error.to_string().contains("sealpost emit --dry-run"), "{error}");
    assert!(store.check_event(&Event::from_json("x", payload)).unwrap_err().to_string().contains("\"CVC\""));
    store.check_event(&Event::from_json("x", "{}")).unwrap();
    assert_eq!(number(&store, "SELECT count(*) FROM sealpost_outbox"), 0);
}

#[test]
fn the_documented_poll_reads_no_retry_that_is_not_due() {
    let steps = |retries: u32| {
        let (_folder, store) = shop();
        let app = Connection::open(store.path()).unwrap();
        app.execute_batch(&format!(
            "INSERT INTO sealpost_sources (name, provider, ordering, retry, longest_wait, gap_wait)
             VALUES ('stripe', 'stripe', 'arrival', '[3600000]', 3600000, 1);
             WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {retries})
             INSERT INTO sealpost_messages (source, id, type, status, received_at, due_at)
             SELECT 'stripe', i, 'paid', 'retrying', 0, (unixepoch() + 1800) * 1000 FROM n"
        ))
        .unwrap();
        let poll = "SELECT id, type, body FROM sealpost_inbox WHERE source = ?1 AND status = ?2 LIMIT 1";
        let mut poll = app.prepare(poll).unwrap();
        assert!(!poll.exists(["stripe", "pending"]).unwrap());
        poll.get_status(StatementStatus::VmStep)
    };
    assert_eq!(steps(2000), steps(1));
}
