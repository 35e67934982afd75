//! Rust and the SQL trigger must accept and refuse the same events, for the same reasons.

use std::time::Duration;

use sealpost::rusqlite::Connection;
use sealpost::{Event, Store};

use crate::{orders_and_events, shop};

/// Emits one event both ways. `refusal` is a phrase of both messages, or `None` if both must accept it.
fn both(store: &Store, field: &str, value: &str, refusal: Option<&str>) {
    let plain = Event::from_json("a", "{}");
    let (event, columns, values) = match field {
        "type" => (Event::from_json(value, "{}"), "type, payload".to_owned(), "?1, '{}'"),
        "payload" => (Event::from_json("a", value), "type, payload".to_owned(), "'a', CAST(?1 AS BLOB)"),
        "aggregate_id" => (
            plain.aggregate("order", value),
            "type, payload, aggregate_type, aggregate_id".to_owned(),
            "'a', '{}', 'order', ?1",
        ),
        _ => {
            let event = match field {
                "correlation_id" => plain.correlation_id(value),
                "traceparent" => plain.traceparent(value),
                "key" => plain.key(value),
                "version" => plain.version(value.parse().unwrap()),
                _ => plain.delay(Duration::from_secs(value.parse().unwrap())),
            };
            (event, format!("type, payload, {field}"), "'a', '{}', ?1")
        }
    };
    let (orders_before, _) = orders_and_events(store);
    let from_rust = store.write(|tx| tx.emit(event)).map(drop).map_err(|error| error.to_string());

    let other = Connection::open(store.path()).unwrap();
    other.execute_batch("BEGIN IMMEDIATE; INSERT INTO orders DEFAULT VALUES").unwrap();
    let insert = format!("INSERT INTO sealpost_outbox ({columns}) VALUES ({values})");
    let from_sql = other.execute(&insert, [value]).map(drop).map_err(|error| error.to_string());
    // A careless program goes on to commit.
    assert_eq!(other.execute_batch("COMMIT").is_ok(), refusal.is_none(), "{field} {value:.40?}: {from_sql:?}");
    assert_eq!(orders_and_events(store).0, orders_before + i64::from(refusal.is_none()));

    for result in [from_rust, from_sql] {
        match refusal {
            None => assert_eq!(result, Ok(()), "{field} {value:.40?}"),
            Some(phrase) => assert!(result.as_ref().is_err_and(|m| m.contains(phrase)), "{value:.40?}: {result:?}"),
        }
    }
}

#[test]
fn labels() {
    let (_folder, store) = shop();
    for field in ["type", "aggregate_id", "correlation_id"] {
        both(&store, field, "größe/😀 - <b>", None);
        both(&store, field, &"x".repeat(255), None);
        both(&store, field, &"é".repeat(128), Some("over 255 bytes"));
        for text in ["a\r\nX-Evil: 1", "a\0b", "a\u{7f}", "a\u{85}", "\u{1b}[2J"] {
            both(&store, field, text, Some("control character"));
        }
    }
    for (field, empty) in [("type", ""), ("type", "  "), ("aggregate_id", ""), ("key", "")] {
        both(&store, field, empty, Some("empty"));
    }
    both(&store, "key", &"x".repeat(256), Some("over 255 bytes"));
}

#[test]
fn numbers_and_traces() {
    let (_folder, store) = shop();
    both(&store, "version", "4294967295", None);
    both(&store, "version", "0", Some("version"));
    both(&store, "delay_seconds", "315360000", None);
    both(&store, "delay_seconds", "315360001", Some("ten years"));
    let (trace, parent) = ("4b".repeat(16), "0f".repeat(8));
    both(&store, "traceparent", &format!("00-{trace}-{parent}-01"), None);
    for wrong in [
        format!("00-{}-{parent}-01", "0".repeat(32)),
        format!("00-{trace}-{}-01", "0".repeat(16)),
        format!("00-{}-{parent}-01", trace.to_uppercase()),
        format!("00-{trace}-{parent}-01\r\nX: 1"),
        format!("00-{trace}-{parent}--1"),
        String::new(),
    ] {
        both(&store, "traceparent", &wrong, None);
    }
    let kept = "SELECT count(*) FROM sealpost_outbox WHERE traceparent IS NOT NULL";
    assert_eq!(store.read(|file| Ok(file.query_row(kept, [], |row| row.get::<_, i64>(0))?)).unwrap(), 2);
}

#[test]
fn payloads() {
    let (_folder, store) = shop();
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let sized = |bytes: usize| format!("\"{}\"", "x".repeat(bytes - 2));
    for fine in ["null", " {\"a\": [1e400, \"😀\"]}\n", r#"{"note":"password"}"#, &nested(1000), &sized(1 << 20)] {
        both(&store, "payload", fine, None);
    }
    for wrong in ["", "{", "{a:1}", "[1,]", "NaN", "{} {}", "{}\0{", "\u{feff}{}"] {
        both(&store, "payload", wrong, Some("not JSON"));
    }
    both(&store, "payload", &nested(1001), Some("the payload is"));
    both(&store, "payload", &sized((1 << 20) + 1), Some("size limit"));
    for denied in [r#"{"password":1}"#, r#"[{"a":{"Card-Number":1}}]"#, r#"{"\u0061piKey" : 1}"#] {
        both(&store, "payload", denied, Some("deny-list"));
    }
}

#[test]
fn rules_set_in_the_file_bind_every_way() {
    let (_folder, store) = shop();
    store.set_payload_limit(20).unwrap();
    store.set_denied_fields(["tax_id"]).unwrap();
    both(&store, "payload", r#"{"password":1}"#, None);
    both(&store, "payload", r#"{"taxId":1}"#, Some("deny-list"));
    both(&store, "payload", &"1".repeat(21), Some("size limit"));
    assert!(store.set_payload_limit(0).is_err() && store.set_denied_fields(["a,b"]).is_err());
}

#[test]
fn an_event_as_an_insert_is_stored_as_emit_stores_it() {
    let plain = Event::new("a", [1]);
    let full = plain.clone().version(3).aggregate("order", 42).correlation_id("c").key("k").only_to("erp");
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    for event in [plain, full.restart().traceparent(trace).delay(Duration::from_millis(1500))] {
        let [emitted, inserted] = [false, true].map(|is_insert| {
            let (_folder, store) = shop();
            store.add_endpoint(sealpost::Endpoint::unsigned("erp", "http://127.0.0.1:9/")).unwrap();
            let other = Connection::open(store.path()).unwrap();
            let (sql, values) = event.to_insert().unwrap();
            if is_insert {
                other.execute(sql, sealpost::rusqlite::params_from_iter(values)).unwrap();
            } else {
                store.write(|tx| tx.emit(event.clone())).unwrap();
            }
            let row = "SELECT json_array(type, payload, version, aggregate_type, aggregate_id, correlation_id,
                traceparent, key, delay_seconds, only_to) FROM sealpost_outbox";
            other.query_row(row, [], |row| row.get::<_, String>(0)).unwrap()
        });
        assert_eq!(emitted, inserted);
    }
    let unwritable = std::collections::HashMap::from([((1, 2), 3)]);
    assert!(Event::new("a", unwritable).to_insert().is_err());
}

#[test]
fn a_time_is_kept_to_the_millisecond_or_refused() {
    let (_folder, store) = shop();
    let other = Connection::open(store.path()).unwrap();
    let stored = |at: &str, delay: Option<i64>| {
        let sql = "INSERT INTO sealpost_outbox (type, payload, send_at, delay_seconds) VALUES ('a', '{}', ?1, ?2)";
        other.execute(sql, (at, delay)).map_err(|error| error.to_string())?;
        let sql = "SELECT send_at, delay_seconds FROM sealpost_outbox WHERE id = (SELECT id FROM sealpost_events ORDER BY position DESC)";
        Ok::<(String, f64), String>(other.query_row(sql, [], |row| row.try_into()).unwrap())
    };
    let year = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).year() + 2;
    for time in
        ["T09:00:00.250+01:00", "T08:00:00.250Z", "T03:00:00.250000-05:00", " 08:00:00.250", " 09:00:00.25 +01:00"]
    {
        assert_eq!(
            stored(&format!("{year}-04-01{time}"), None).unwrap().0,
            format!("{year}-04-01T08:00:00.250Z"),
            "{time}"
        );
    }
    assert_eq!(stored("2001-01-01T00:00Z", None).unwrap().1, 0.001);
    for wrong in ["-04-01T09:00:00", "-04-01", "-02-30T09:00Z", "-04-01T25:00Z", "-04-01T09:00+0100", "0401"] {
        assert!(stored(&format!("{year}{wrong}"), None).unwrap_err().contains("send_at is no time"), "{wrong}");
    }
    for wrong in ["", "now", "1900000000", "2460000.5", "09:00", "2999-01-01T00:00Z"] {
        assert!(stored(wrong, None).is_err(), "{wrong}");
    }
    assert!(stored("2001-01-01T00:00Z", Some(5)).is_err());

    let at: jiff::Timestamp = format!("{year}-04-01T08:00:00.250Z").parse().unwrap();
    let event = Event::new("b", 1).at(std::time::SystemTime::try_from(at).unwrap());
    let (sql, values) = event.to_insert().unwrap();
    other.execute(sql, sealpost::rusqlite::params_from_iter(values)).unwrap();
    store.write(|tx| tx.emit(event.clone())).unwrap();
    let sql = "SELECT count(*) FROM sealpost_outbox WHERE type = 'b' AND send_at = ?1";
    assert_eq!(other.query_row(sql, [format!("{at:.3}")], |row| row.get::<_, i64>(0)).unwrap(), 2);
    assert!(store.check_event(&event.clone().delay(Duration::from_secs(1))).is_err());
    assert!(store.check_event(&event.at(std::time::SystemTime::now() + Duration::from_secs(3651 * 86_400))).is_err());
}
