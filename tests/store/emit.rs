use sealpost::rusqlite::Connection;
use sealpost::{Event, EventType};
use serde_json::json;

use crate::{created, number, orders_and_events, shop};

#[test]
fn an_emit_leaves_the_callers_last_insert_rowid() {
    let (_folder, store) = shop();
    let rowid = store.write(|tx| {
        tx.execute("INSERT INTO orders (id) VALUES (42)", [])?;
        tx.emit(created().key("first"))?;
        tx.execute("INSERT INTO sealpost_outbox (type, payload) VALUES ('order.paid', '{}')", [])?;
        Ok(tx.last_insert_rowid())
    });
    assert_eq!(rowid.unwrap(), 42);
}

#[test]
fn a_repeated_key_adds_nothing_whichever_way_it_comes() {
    let (_folder, store) = shop();
    let first = store.write(|tx| tx.emit(created().key("42"))).unwrap();
    assert_eq!(store.write(|tx| tx.emit(Event::new("other", 1).key("42"))).unwrap(), first);

    let other = Connection::open(store.path()).unwrap();
    let insert =
        "INSERT INTO sealpost_outbox (type, payload, key) VALUES ('a', '1', 42), ('b', '2', 43), ('c', '3', 43)";
    other.execute(insert, []).unwrap();
    let from_sql: String =
        other.query_row("SELECT id FROM sealpost_outbox WHERE type = 'b'", [], |r| r.get(0)).unwrap();
    assert_eq!(store.write(|tx| tx.emit(created().key("43"))).unwrap(), from_sql);
    assert_eq!(orders_and_events(&store), (0, 2));
}

#[test]
fn sql_makes_version_7_ids_and_takes_a_callers_own_once() {
    let (_folder, store) = shop();
    let other = Connection::open(store.path()).unwrap();
    let insert =
        |id: Option<&str>| other.execute("INSERT INTO sealpost_outbox (id, type, payload) VALUES (?1, 'a', '1')", [id]);
    insert(None).unwrap();
    let id: String = other.query_row("SELECT id FROM sealpost_outbox", [], |row| row.get(0)).unwrap();
    let id = uuid::Uuid::parse_str(&id).unwrap();
    assert_eq!((id.get_version_num(), id.get_variant()), (7, uuid::Variant::RFC4122));
    let made_at = id.get_timestamp().unwrap().to_unix().0 as i64;
    assert_eq!(made_at, number(&store, "SELECT created_at / 1000 FROM sealpost_events"));

    insert(Some("mine-1")).unwrap();
    assert!(insert(Some("mine-1")).unwrap_err().to_string().contains("has this id already"));
    assert!(insert(Some("a\r\nb")).unwrap_err().to_string().contains("id is not"));
}

#[test]
fn a_declared_type_is_emitted_with_its_name_and_version() {
    #[derive(serde::Serialize)]
    struct Paid {
        id: i64,
    }
    impl EventType for Paid {
        const TYPE: &str = "order.paid";
        const VERSION: u32 = 3;
    }
    let (_folder, store) = shop();
    store.write(|tx| tx.emit(Event::of(&Paid { id: 42 }).aggregate("order", 42))).unwrap();
    let query = "SELECT count(*) FROM sealpost_outbox
                 WHERE (type, version, aggregate_id, payload) = ('order.paid', 3, '42', '{\"id\":42}')
                   AND dispatched_at IS NULL";
    assert_eq!(number(&store, query), 1);
}

#[test]
fn on_the_applications_own_transaction_the_event_shares_the_orders_fate() {
    let (_folder, store) = shop();
    let mut own = Connection::open(store.path()).unwrap();
    for (event, commit, expected) in [(created(), false, 0), (Event::new("", 1), true, 0), (created(), true, 1)] {
        let tx = own.transaction().unwrap();
        tx.execute("INSERT INTO orders DEFAULT VALUES", []).unwrap();
        let emitted = sealpost::emit(&tx, event);
        if emitted.is_err() {
            tx.execute("INSERT INTO orders DEFAULT VALUES", []).unwrap();
        }
        if commit {
            assert_eq!(tx.commit().is_ok(), emitted.is_ok());
        } else {
            drop(tx);
        }
        assert_eq!(orders_and_events(&store), (expected, expected));
    }
}

#[test]
fn emitting_to_a_file_without_our_tables_says_how_to_add_them() {
    let mut plain = Connection::open_in_memory().unwrap();
    let error = sealpost::emit(&plain.transaction().unwrap(), created()).unwrap_err();
    assert!(error.to_string().contains("sealpost init"), "{error}");
}

#[test]
fn neither_debug_nor_a_refusal_shows_the_payload() {
    let (_folder, store) = shop();
    let event = Event::new("user.created", json!({ "password": "hunter2" }));
    assert!(!format!("{event:?}").contains("hunter2"));
    let error = store.write(|tx| tx.emit(event)).unwrap_err();
    assert!(error.to_string().contains("\"password\"") && !format!("{error:?}").contains("hunter2"));
}
