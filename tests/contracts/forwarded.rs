//! A forwarded event keeps its message's version, and `data` means one thing in all that reads it.

use sealpost::ops::Repair;
use sealpost::{Contract, Endpoint, Inbox, OnBreach, SampleRequest, Source};
use serde_json::json;

use crate::bodies;
use crate::support::{Shop, column, operator, selecting};

fn forwarding_to(endpoint: Endpoint, bodies: &[&str]) -> Shop {
    let mut shop = Shop::with_endpoints([endpoint.named("app").types([""; 0])]);
    let schema = json!({ "required": ["total"], "properties": { "total": { "type": "integer" }, "email": {} } });
    let contract = Contract::new("order.paid", "checkout").schema(1, schema).personal(["data.email"]);
    shop.store.add_contract(&contract.on_breach(OnBreach::Quarantine)).unwrap();
    let source = Source::standard("till", "whsec_c2VjcmV0").forward("app");
    shop.harness.use_inbox(Inbox::builder(&shop.store).source(source.clone())).unwrap();
    for (id, body) in bodies.iter().enumerate() {
        shop.harness.receive(SampleRequest::new(&source, *body).id(id.to_string())).unwrap();
        shop.run();
    }
    shop
}

fn envelope(data: &str) -> String {
    format!(r#"{{"id":"e","type":"order.paid","version":1,"timestamp":"t","origin":"o","data":{data}}}"#)
}

fn states(shop: &Shop) -> Vec<String> {
    column(&shop.store, "SELECT state FROM sealpost_deliveries ORDER BY event")
}

#[test]
fn a_version_that_has_no_schema_is_not_sent_without_personal_data() {
    let body = r#"{"type":"order.paid","version":2,"total":1,"address":"secret"}"#;
    let shop = forwarding_to(Endpoint::custom("").personal_data(false), &[body]);
    assert_eq!(states(&shop), ["quarantined"]);
    assert_eq!(shop.number("SELECT version FROM sealpost_outbox"), 2);
}

#[test]
fn a_filter_and_a_template_look_inside_an_envelope_as_the_contract_does() {
    let endpoint = Endpoint::custom("").when("data.total > 10").template("{{ data.total }}");
    let bodies = [r#"{"total":5}"#, r#"{"total":50}"#, r#"{"total":50.5}"#].map(envelope);
    let mut shop = forwarding_to(endpoint, &bodies.each_ref().map(String::as_str));
    assert_eq!(states(&shop), ["filtered", "delivered", "quarantined"]);
    assert_eq!(shop.harness.transport("app").attempts()[0].body, b"50");
}

#[test]
fn so_does_a_url() {
    let endpoint = Endpoint::unsigned("app", "https://app.example/{data.total}/{data.lines[1].sku}/{data.lines.0.sku}");
    let shop = forwarding_to(endpoint.clone(), &[&envelope(r#"{"total":50,"lines":[{"sku":"a"},{"sku":"b"}]}"#)]);
    let preview = shop.store.preview(&endpoint, &shop.text("SELECT id FROM sealpost_outbox")).unwrap();
    assert_eq!(preview.url.as_deref(), Some("https://app.example/50/b/a"), "{preview:?}");
}

#[test]
fn a_filter_that_steps_through_the_envelope_fails_loudly() {
    let shop = forwarding_to(Endpoint::custom("").when("data.data.total > 10"), &[&envelope(r#"{"total":50}"#)]);
    assert!(shop.text("SELECT reason FROM sealpost_deliveries").contains("data.data"));
}

#[test]
fn a_correction_is_refused_unless_it_could_be_sent() {
    let mut shop = forwarding_to(Endpoint::custom("").when("data.total > 10"), &[&envelope(r#"{"total":50.5}"#)]);
    let id = shop.text("SELECT id FROM sealpost_outbox");
    let amend = |total: &str| {
        let whole = envelope(&format!(r#"{{"total":{total}}}"#));
        shop.store.repair(&selecting(vec![id.clone()]), &Repair::amend(whole), &operator())
    };
    for (total, why) in [("60.5", "breaks the contract"), ("5", "filtered")] {
        let refusal = amend(total).unwrap_err().to_string();
        assert!(refusal.contains(why), "{refusal}");
    }
    amend("60").unwrap();
    shop.run();
    assert_eq!(states(&shop), ["amended", "delivered"]);
}

#[test]
fn an_amendment_changes_the_data_and_keeps_what_is_around_it() {
    let mut shop = forwarding_to(Endpoint::custom(""), &[&envelope(r#"{"total":0.5}"#), &envelope(r#"{"total":1.5}"#)]);
    let ids: Vec<String> = column(&shop.store, "SELECT id FROM sealpost_events ORDER BY position");
    let amend = |id: &String, repair| shop.store.repair(&selecting(vec![id.clone()]), &repair, &operator());
    let refusal = amend(&ids[0], Repair::patch(r#"{"data":{"total":1}}"#)).unwrap_err().to_string();
    assert!(refusal.contains("no field `data`"), "{refusal}");
    amend(&ids[0], Repair::patch(r#"{"total":1}"#)).unwrap();
    amend(&ids[1], Repair::amend(r#"{"total":2}"#)).unwrap();
    shop.run();
    assert_eq!(bodies(&mut shop, "app"), [r#"{"total":1}"#, r#"{"total":2}"#].map(envelope));
}

#[test]
fn an_amended_form_is_still_a_form() {
    let mut shop =
        Shop::with_endpoints([Endpoint::custom("app").types([""; 0]).when("data.total is defined or 1 < none")]);
    let source = Source::standard("till", "whsec_c2VjcmV0").forward("app");
    let inbox = shop.harness.use_inbox(Inbox::builder(&shop.store).source(source.clone())).unwrap();
    let mut request = SampleRequest::new(&source, "sum=1").sign().unwrap();
    request.headers_mut().insert("content-type", "application/x-www-form-urlencoded".parse().unwrap());
    assert_eq!(inbox.route(&request).status(), 200);
    shop.run();
    let id = shop.text("SELECT id FROM sealpost_outbox");
    shop.store.repair(&selecting(vec![id]), &Repair::amend(r#"{"total":"1 2"}"#), &operator()).unwrap();
    shop.run();
    assert_eq!(bodies(&mut shop, "app"), ["total=1+2"]);
}

#[test]
fn a_providers_own_data_field_loses_the_personal_fields_too() {
    let body = r#"{"type":"order.paid","total":1,"email":"secret","data":{"email":"secret","n":1}}"#;
    let mut shop = forwarding_to(Endpoint::custom("").personal_data(false), &[body]);
    assert_eq!(bodies(&mut shop, "app"), [r#"{"type":"order.paid","total":1,"data":{"n":1}}"#]);
}
