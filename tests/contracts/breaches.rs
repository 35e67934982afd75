//! What becomes of an event that breaks its contract.

use sealpost::ops::Reveal;
use sealpost::{Contract, Endpoint, Event, OnBreach};
use serde_json::{Value, json};

use crate::support::{DAY, Shop, operator};
use crate::{bodies, paid};

fn shop_with(contract: Contract) -> Shop {
    let shop = Shop::with_endpoints([Endpoint::custom("erp")]);
    shop.store.add_contract(&contract).unwrap();
    shop
}

fn order(payload: Value) -> Event {
    Event::new("order.paid", payload)
}

fn breach(shop: &Shop, id: &str) -> Option<String> {
    shop.store.explain(id, Reveal::Nothing).unwrap().events.remove(0).breach
}

#[test]
fn a_breach_names_the_field_and_the_rule_and_never_a_value() {
    let mut shop = shop_with(paid());
    for (event, rule) in [
        (order(json!({ "total": "secret" })), Some(r#"data.total breaks "type": "integer""#)),
        (order(json!({ "amount": 1 })), Some("data.total is required, and missing")),
        (order(json!({ "total": 1, "guests": [{}, { "age": -7 }] })), Some(r#"data.guests[].age breaks "minimum": 0"#)),
        (order(json!({ "total": 1, "points": { "secret": "" } })), Some(r#"data.points.* breaks "type": "integer""#)),
        (order(json!({ "total": 1 })).version(2), Some("version 2 has no schema")),
        (order(json!({ "total": 1 })), None),
        (Event::new("order.other", "anything"), None),
    ] {
        let id = shop.send([event]).remove(0);
        assert_eq!(breach(&shop, &id).as_deref(), rule);
    }
    assert_eq!((bodies(&mut shop, "erp").len(), shop.breaches().unwrap().len()), (7, 5));
}

#[test]
fn a_breach_is_counted_once_and_alerts_its_owner_for_a_day() {
    let mut shop = shop_with(paid());
    shop.store.add_endpoint(Endpoint::custom("books")).unwrap();
    shop.send([order(json!({}))]);
    let metrics = shop.store.metrics().unwrap();
    assert!(metrics.contains(r#"sealpost_contract_breaches_total{type="order.paid",owner="checkout"} 1"#), "{metrics}");
    let alerts = shop.store.status().unwrap().alerts;
    assert!(alerts.len() == 1 && alerts[0].message.contains("checkout owns: data.total"), "{alerts:?}");
    let entry = shop.store.catalogue().unwrap().remove(0);
    assert_eq!((entry.breaches, entry.events_last_day, entry.recipients.len()), (1, 1, 2));
    shop.pass(2 * DAY);
    assert!(shop.store.status().unwrap().alerts.is_empty());
    assert_eq!(shop.store.catalogue().unwrap()[0].events_last_day, 0);
}

#[test]
fn breaches_and_costly_payloads_hold_up_no_other_event() {
    let branches: Vec<_> = (0..500).map(|n| json!({ "pattern": format!("^(a+)+{n}?$") })).collect();
    let contract = Contract::new("order.paid", "checkout").schema(1, json!({ "anyOf": branches }));
    let mut shop = shop_with(contract.on_breach(OnBreach::Quarantine));
    let texts = ["a".repeat(100_000)].into_iter().chain(vec!["a".repeat(40) + "!"; 20]).chain(["a0".to_owned()]);
    let ids = shop.send(texts.map(|text| order(text.into())));
    assert!(breach(&shop, &ids[0]).unwrap().contains("too costly"));
    assert_eq!(breach(&shop, &ids[20]).unwrap(), r#"data breaks "anyOf""#);
    assert_eq!(bodies(&mut shop, "erp").len(), 1);
}

#[test]
#[should_panic(expected = "data.total is required")]
fn a_breach_fails_the_test_that_emitted_it() {
    let shop = shop_with(paid());
    shop.emit([order(json!({ "total": 1 }))]);
    shop.assert_no_breaches();
    shop.emit([order(json!({}))]);
    shop.assert_no_breaches();
}

#[test]
fn a_name_that_fits_no_pattern_is_not_quoted() {
    let schema = json!({ "patternProperties": { "^[a-z]+$": {} }, "additionalProperties": false });
    let mut shop = shop_with(Contract::new("order.paid", "checkout").schema(1, schema));
    let id = shop.send([order(json!({ "Secret": 1 }))]).remove(0);
    assert_eq!(breach(&shop, &id).unwrap(), "data.* is not in the schema, which allows no other fields");
}

#[test]
fn a_breach_with_too_many_errors_to_collect_is_not_located() {
    let required: Vec<_> = (0..30).map(|n| format!("field{n}")).collect();
    let schema = json!({ "anyOf": [{ "type": "null" }, { "items": { "required": required } }] });
    let mut shop = shop_with(Contract::new("order.paid", "checkout").schema(1, schema));
    let ids = shop.send([10, 100_000].map(|lines| order(vec![json!({}); lines].into())));
    assert_eq!(breach(&shop, &ids[0]).unwrap(), r#"data breaks "anyOf""#);
    assert!(breach(&shop, &ids[1]).unwrap().contains("too large to say where"));
}

#[test]
fn a_replay_under_a_corrected_contract_clears_the_breach() {
    let mut shop = shop_with(paid());
    let id = shop.send([order(json!({})).version(2).aggregate("order", 1)]).remove(0);
    assert!(breach(&shop, &id).is_some());
    shop.store.add_contract(&paid().schema(2, json!({}))).unwrap();
    shop.store.replay(&sealpost::ops::Replay::to("erp").aggregate("order", 1), &operator()).unwrap();
    shop.run();
    assert_eq!(breach(&shop, &id), None);
}
