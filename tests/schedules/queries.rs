//! A schedule's rows, and what happens while its query fails.

use serde_json::json;

use crate::support::{DAY, HOUR, MINUTE};
use crate::{london, restart, shop_at, windows};

const ORDERS: &str = "CREATE TABLE orders (id, created_at);
    INSERT INTO orders VALUES (1, datetime('2027-01-03 23:29:59')), (2, datetime('2027-01-03 23:30')),
        (3, '2027-01-04 23:29:59.900'), (4, datetime('2027-01-04 23:30'))";
const SUMMARY: &str = "SELECT id, 1.5 AS total, NULL AS note, 'é\"' AS name FROM orders
    WHERE created_at >= :since AND created_at < :due_at";

#[test]
fn the_preview_and_the_event_have_the_rows_of_the_window() {
    let schedule = london("30 23 * * *").query(SUMMARY);
    let mut shop = shop_at("2027-01-04T23:00", &schedule);
    shop.execute(ORDERS);
    let preview = shop.store.preview_schedule(&schedule).unwrap();
    shop.assert_emitted("*", 0);
    shop.pass(HOUR);
    let rows = [2, 3].map(|id| json!({ "id": id, "total": 1.5, "note": null, "name": "é\"" }));
    let data = json!({ "since": "2027-01-03T23:30:00.000Z", "due_at": "2027-01-04T23:30:00.000Z", "rows": rows });
    assert_eq!(json!(preview), json!({ "type": "day.closed", "data": data }));
    assert_eq!(shop.text("SELECT payload FROM sealpost_outbox"), preview.data.get());
}

#[test]
fn while_it_fails_an_alert_is_open_and_then_nothing_is_left_out() {
    let schedule = london("30 23 * * *").query(SUMMARY);
    let mut shop = shop_at("2027-01-04T23:00", &schedule);
    let open =
        |shop: &crate::Shop| Vec::from_iter(shop.store.status().unwrap().alerts.into_iter().map(|it| it.message));
    shop.pass(HOUR);
    shop.pass(DAY);
    assert!(open(&shop)[0].contains("schedule summary emits nothing: its SQL fails: no such table: orders"));
    assert_eq!((windows(&shop).len(), &*shop.store.alerts().unwrap()[0].kind), (0, "schedule_failed"));
    shop.execute(ORDERS);
    shop.pass(MINUTE);
    assert_eq!((windows(&shop), open(&shop)), (vec!["03 23:30 to 05 23:30".to_owned()], vec![]));

    shop.execute("DROP TABLE orders");
    shop.pass(DAY);
    assert_eq!(open(&shop).len(), 1);
    restart(&mut shop, &london("0 0 1 1 *").named("other"));
    assert_eq!(open(&shop), [""; 0]);
}

#[test]
fn a_query_that_cannot_give_a_payload_emits_nothing() {
    for (query, cause) in [
        ("DELETE FROM sealpost_events RETURNING 1", "query is not a SELECT"),
        ("SELECT 1; SELECT 2", "its SQL fails"),
        ("SELECT :until", "the parameter :until"),
        ("SELECT 1 AS a, 2 AS a", "two columns of one name"),
        ("SELECT x'00' AS a", "holds bytes"),
        ("SELECT 'hunter2' AS password", "deny-list"),
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n", "over the payload limit"),
    ] {
        let schedule = london("30 23 * * *").query(query);
        let mut shop = shop_at("2027-01-04T23:00", &schedule);
        assert!(shop.store.preview_schedule(&schedule).unwrap_err().to_string().contains(cause), "{query}");
        shop.pass(HOUR);
        let error = shop.store.schedule_status(&schedule).unwrap().error.unwrap();
        assert!(error.contains(cause) && !error.contains("hunter2") && windows(&shop).is_empty(), "{error}");
    }
}
