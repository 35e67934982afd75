//! Breaches, and the fields that an endpoint is to go without.

use std::time::SystemTime;

use sealpost::ops::{Repair, Replay, Reveal};
use sealpost::{Contract, Endpoint, Event, OnBreach};
use serde_json::{Value, json};

use super::NOTHING;
use crate::destinations::{Kind, NAME};
use crate::shop::{Shop, order, order_with};
use crate::support::{FileShop, operator};

/// An order with no total breaks it.
pub fn paid() -> Contract {
    let guests = json!({ "items": { "properties": { "name": {} } } });
    let properties = json!({ "total": { "type": "integer" }, "email": {}, "guests": guests });
    Contract::new("order.paid", "checkout")
        .schema(1, json!({ "required": ["total"], "properties": properties }))
        .personal(["data.email", "data.guests[].name"])
}

pub fn with_personal_fields(n: i64) -> Event {
    order_with(n, json!({ "total": 1, "email": "secret", "guests": [{ "name": "secret", "age": 7 }] }))
}

pub fn without_them(n: i64) -> Value {
    json!({ "n": n, "total": 1, "guests": [{ "age": 7 }] })
}

fn breach(shop: &Shop, id: &str) -> Option<String> {
    shop.store.explain(id, Reveal::Nothing).unwrap().events.remove(0).breach
}

/// It is sent, and counted once for all its endpoints.
pub fn breach_that_alerts(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.store.add_contract(&paid()).unwrap();
    let mut ids = shop.send([order(11), with_personal_fields(12)]);
    shop.add(Endpoint::custom("erp"));
    ids.extend(shop.send([order(13)]));
    assert_eq!((shop.numbers(), &shop.data()[1]["email"]), (vec![11, 12, 13], &json!("secret")));
    assert_eq!(breach(&shop, &ids[0]).as_deref(), Some("data.total is required, and missing"));
    assert_eq!((breach(&shop, &ids[1]), shop.store.catalogue().unwrap()[0].breaches), (None, 2));
}

/// An amendment or a retry is judged again.
pub fn breach_that_quarantines(kind: Kind) {
    let (mut shop, strict) = (Shop::with(kind), paid().on_breach(OnBreach::Quarantine));
    shop.store.add_contract(&strict).unwrap();
    let ids = shop.send([order(11), order(21).version(2), with_personal_fields(12), with_personal_fields(31)]);
    assert_eq!((shop.numbers(), &*shop.states()), (vec![31], "quarantined quarantined pending delivered"));
    assert_eq!(shop.store.catalogue().unwrap()[0].breaches, 1);

    shop.repair(&ids[1..2], Repair::retry());
    assert!(shop.refusal(&ids[..1], Repair::patch(r#"{"total":"1"}"#)).contains("data.total breaks"));
    assert_eq!(shop.numbers(), [31]);
    shop.repair(&ids[..1], Repair::patch(r#"{"total":1}"#));
    assert_eq!(shop.numbers(), [11, 12, 31]);

    shop.store.add_contract(&strict.schema(2, json!({}))).unwrap();
    shop.repair(&ids[1..2], Repair::retry());
    assert_eq!((shop.numbers(), breach(&shop, &ids[1])), (vec![11, 12, 21, 31], None));
}

/// A breach may be a personal field under another name, so it stays from such an endpoint, and from no other.
pub fn withheld_fields(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure(|it| it.personal_data(false));
    shop.add(Endpoint::custom("erp"));
    shop.store.add_contract(&paid()).unwrap();
    shop.send([with_personal_fields(11), order_with(21, json!({ "e_mail": "secret" }))]);
    assert_eq!((shop.data(), &*shop.states()), (vec![without_them(11)], "delivered quarantined"));
    assert!(!shop.bodies()[0].contains("secret"));
    let whole = shop.erp.attempts().into_iter().filter(|sent| String::from_utf8_lossy(&sent.body).contains("secret"));
    assert_eq!(whole.count(), 2);
}

pub fn withheld_from_filter_and_template(kind: Kind) {
    let mut shop = Shop::with(kind);
    let text = "{{ data.email | default('nobody') }} {{ data.guests | tojson }}";
    shop.configure_with_template(text, |it| it.personal_data(false).when("data.email is not defined"));
    shop.store.add_contract(&paid()).unwrap();
    shop.send([with_personal_fields(11)]);
    assert_eq!(shop.bodies(), [r#"nobody [{"age":7}]"#]);
}

pub fn withheld_from_backlog_correction_and_replay(kind: Kind) {
    let file = FileShop::at(SystemTime::now());
    let earlier = file.emit([with_personal_fields(13)]);
    let mut shop = Shop::on(file, kind);
    shop.store.add_contract(&paid()).unwrap();
    shop.run();
    shop.destination.set_down(true);
    let ids = shop.send([11, 12].map(with_personal_fields));
    shop.repair(&ids[1..], Repair::patch(r#"{"email":"another secret"}"#));
    shop.configure(|it| it.personal_data(false));
    shop.destination.set_down(false);
    shop.pass_until("delivered amended delivered");
    shop.store.replay(&Replay::to(NAME).ids(earlier), &operator()).unwrap();
    shop.run();
    assert_eq!(shop.data(), [11, 12, 13].map(without_them));
    assert!(shop.bodies().iter().zip(11..).all(|(body, n)| body.contains(&without_them(n).to_string())));
}

/// sealpost's own alerts need no contract.
pub fn withheld_unless_a_schema_says_what_is_personal(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure(|it| it.personal_data(false));
    shop.add(Endpoint::custom("erp"));
    let no_contract = shop.send([with_personal_fields(11)]);
    assert!(shop.cause(&no_contract[0]).contains("no contract"));
    shop.store.add_contract(&paid()).unwrap();
    let no_schema = shop.send([with_personal_fields(21).version(2)]);
    assert!(shop.cause(&no_schema[0]).contains("what version 2 holds"));
    assert_eq!(shop.numbers(), NOTHING);
    assert_eq!(shop.erp.attempts().len(), 2);

    shop.repair(&no_contract, Repair::retry());
    shop.send([Event::new("sealpost.alert.fired", json!({})).only_to(NAME)]);
    assert_eq!(shop.data(), [without_them(11), json!({})]);
}
