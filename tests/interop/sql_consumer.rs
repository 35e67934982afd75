//! The example consumer, on the system's own, older SQLite.

use sealpost::testing::Harness;
use sealpost::{Inbox, Order, SampleRequest, Source};
use serde_json::{Value, json};

use crate::binary::Running;
use crate::tools::python;

#[test]
fn racing_python_consumers_record_each_payment_once_and_in_order() {
    for order in [Order::Arrival, Order::Latest, Order::Strict] {
        let stripe = Source::stripe("stripe", "whsec_test").sequence_at("body.created").order(order).retry([]);
        let mut shop = Harness::new().unwrap();
        shop.use_inbox(Inbox::builder(shop.store()).source(stripe.clone())).unwrap();
        let send = |payment: u32, step: u32, amount: Value| {
            let event = json!({
                "id": format!("evt_{payment}_{step}"), "type": "payment_intent.succeeded", "created": step,
                "data": { "object": { "id": payment, "amount": amount } },
            });
            assert_eq!(shop.receive(SampleRequest::new(&stripe, event.to_string())).unwrap().status(), 200);
        };
        send(0, 1, Value::Null);
        (1..=3).for_each(|step| (1..=30).for_each(|payment| send(payment, step, json!(step))));

        let consumers = [(); 3].map(|()| Running::start(python("examples/consumer.py").arg(shop.store().path())));
        consumers.into_iter().for_each(|consumer| drop(consumer.wait().ok()));

        let summary = "SELECT
            (SELECT count(*) FROM (SELECT group_concat(cents ORDER BY rowid) AS steps FROM payments GROUP BY id)
             WHERE steps = '1,2,3'),
            (SELECT group_concat(id || ' ' || status) FROM sealpost_inbox WHERE status <> 'done')";
        let found: (u32, String) =
            shop.store().read(|db| Ok(db.query_row(summary, [], |row| row.try_into())?)).unwrap();
        assert_eq!(found, (30, "evt_0_1 quarantined".into()), "{order:?}");
    }
}
