use sealpost::rusqlite::Connection;
use sealpost::{Endpoint, Outcome};

use crate::support::{Shop, column};

fn outcomes(shop: &Shop, of: &str) -> Vec<String> {
    let line = "concat_ws(' ', endpoint, state, reason)";
    column(&shop.store, &format!("SELECT {line} FROM sealpost_outcomes WHERE {of} ORDER BY endpoint"))
}

#[test]
fn outcomes_follow_an_event_from_its_commit() {
    let mut shop = Shop::with_endpoints(["crm", "erp"].map(|name| Endpoint::custom(name).types(["order.*"])));
    shop.transport("crm").answer(|_| Outcome::Rejected("no such customer".into()));
    shop.execute(
        "INSERT INTO sealpost_outbox (id, type, aggregate_type, aggregate_id, payload)
         VALUES ('paid', 'order.paid', 'order', 42, '{}'), ('other', 'page.seen', NULL, NULL, '{}')",
    );
    assert_eq!(outcomes(&shop, "event_id = 'paid'"), ["pending"]);
    shop.run();
    for of in ["event_id = 'paid'", "aggregate_type = 'order' AND aggregate_id = '42'"] {
        assert_eq!(outcomes(&shop, of), ["crm quarantined no such customer", "erp delivered"]);
    }
    assert_eq!(outcomes(&shop, "event_id = 'other'"), ["unwanted"]);
}

#[test]
fn a_page_can_ask_without_reading_the_whole_log() {
    let shop = Shop::with_endpoints([]);
    for query in [
        "sealpost_outcomes WHERE event_id = 'a'",
        "sealpost_outcomes WHERE aggregate_type = 'order' AND aggregate_id = '42'",
        "sealpost_cancel WHERE key = 'a'",
        "sealpost_event_keys WHERE key = 'a'",
    ] {
        let steps = |file: &Connection| {
            let mut plan = file.prepare(&format!("EXPLAIN QUERY PLAN SELECT * FROM {query}"))?;
            Ok(plan.query_map([], |row| row.get(3))?.collect::<Result<Vec<String>, _>>()?)
        };
        let steps = shop.store.read(steps).unwrap();
        // `listed` is the endpoints of one row.
        let is_scan = |step: &String| {
            step.starts_with("SCAN") && !["sealpost_", "listed"].iter().any(|it| step[5..].starts_with(it))
        };
        assert!(!steps.iter().any(is_scan), "{query}: {steps:#?}");
    }
}

#[test]
fn only_to_aims_an_event_from_sql() {
    let mut shop = Shop::with_endpoints([Endpoint::custom("erp"), Endpoint::custom("printer").types(["parcel.*"])]);
    let insert =
        |to: &str| format!("INSERT INTO sealpost_outbox (type, payload, only_to) VALUES ('label', '{{}}', {to})");
    shop.execute(&insert("'printer'"));
    shop.run();
    assert_eq!(outcomes(&shop, "1"), ["printer delivered"]);
    assert_eq!(shop.text("SELECT only_to FROM sealpost_outbox"), "printer");
    for to in ["''", "'erp, printer'"] {
        let refusal = shop.store.write(|tx| Ok(tx.execute_batch(&insert(to))?)).unwrap_err().to_string();
        assert!(refusal.contains("only_to is not the name of an endpoint"), "{refusal}");
    }
}

#[test]
fn a_key_is_the_same_key_as_a_double_an_integer_or_text() {
    let shop = Shop::with_endpoints([]);
    shop.execute("INSERT INTO sealpost_outbox (id, type, payload, key, delay_seconds) VALUES ('t', 'a', '{}', 7, 60)");
    assert_eq!(shop.text("SELECT event_id FROM sealpost_event_keys WHERE key = '7'"), "t");
    shop.execute("INSERT INTO sealpost_cancel (key) VALUES (NULL), (7.0), ('7')");
    assert_eq!(outcomes(&shop, "1"), ["cancelled called off by its key"]);
    assert_eq!(shop.number("SELECT count(*) FROM sealpost_event_keys"), 0);
}
