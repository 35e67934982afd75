//! Personal fields reach no endpoint that is to go without them, in any form.

use sealpost::ops::Reveal;
use sealpost::{BodyFormat, Contract, Endpoint, Event};
use serde_json::json;

use crate::support::{Shop, column};
use crate::{bodies, paid};

const ORDER: &str = r#"{"total":1,"email":"secret","guests":[{"name":"secret","age":7}]}"#;
const REST: &str = r#"{"total":1,"guests":[{"age":7}]}"#;

fn analytics() -> Endpoint {
    Endpoint::custom("analytics").types(["*"]).body(BodyFormat::Payload).personal_data(false)
}

fn shop_with(endpoints: impl IntoIterator<Item = Endpoint>) -> Shop {
    let shop = Shop::with_endpoints(endpoints);
    shop.store.add_contract(&paid()).unwrap();
    shop
}

fn order(payload: &str) -> Event {
    Event::from_json("order.paid", payload).aggregate("order", 1)
}

#[test]
fn every_other_byte_stays_as_it_was() {
    let mut shop = Shop::with_endpoints([analytics(), Endpoint::custom("erp").body(BodyFormat::Payload)]);
    let any_shape = json!({ "properties": { "email": {}, "guests": { "items": { "properties": { "name": {} } } } } });
    shop.store.add_contract(&paid().schema(1, any_shape)).unwrap();
    for (payload, rest) in [
        (ORDER, REST),
        (r#"{ "email" : "a,b" , "z": 1.10, "a": "\u00e9" }"#, r#"{ "z": 1.10, "a": "\u00e9" }"#),
        (r#"{"email":1,"\u0065mail":{"a":[]},"n":123456789012345678901,"email":3}"#, r#"{"n":123456789012345678901}"#),
        (r#"{"email":null}"#, "{}"),
        (r#"{"guests":[ [{"name":1}] , 2, {}],"x":{"email":1}}"#, r#"{"guests":[ [{}] , 2, {}],"x":{"email":1}}"#),
        (r#"[{"email":1,"a,b":2}]"#, r#"[{"a,b":2}]"#),
    ] {
        shop.send([order(payload)]);
        assert_eq!(bodies(&mut shop, "analytics").pop().unwrap(), rest);
        assert_eq!(bodies(&mut shop, "erp").pop().unwrap(), payload);
    }
}

#[test]
fn a_breach_may_be_a_personal_field_under_another_name_so_it_stays_from_such_an_endpoint() {
    let mut shop = Shop::with_endpoints([analytics(), Endpoint::custom("erp")]);
    let contract = Contract::new("order.paid", "checkout").schema(1, json!({ "required": ["email"] }));
    shop.store.add_contract(&contract.clone().personal(["data.email"])).unwrap();
    let id = shop.send([order(r#"{"e_mail":"secret"}"#)]).remove(0);
    assert_eq!((bodies(&mut shop, "analytics").len(), bodies(&mut shop, "erp").len()), (0, 1));
    let story = json!(shop.store.explain(&id, Reveal::Nothing).unwrap()).to_string();
    assert!(story.contains("takes no personal data") && story.contains("data.email is required"), "{story}");

    // With nothing personal in the type, nothing can get out.
    shop.store.add_contract(&contract.named("order.viewed")).unwrap();
    shop.send([Event::new("order.viewed", json!({}))]);
    assert_eq!(bodies(&mut shop, "analytics"), ["{}"]);
}

#[test]
fn no_format_template_filter_or_preview_sees_them() {
    let endpoints = [
        analytics().named("envelope").body(BodyFormat::Envelope),
        analytics().named("form").body(BodyFormat::Form),
        Endpoint::custom("template").personal_data(false).template("{{ data | tojson }}"),
        analytics().named("filter").when("data.email is not defined"),
    ];
    let first = Endpoint::custom("all").when("data.email is defined");
    let local = Endpoint::local("own").personal_data(false);
    let mut shop = shop_with([first, local].into_iter().chain(endpoints.clone()));
    let id = shop.send([order(ORDER)]).remove(0);
    for endpoint in &endpoints {
        let sent = bodies(&mut shop, endpoint.name()).remove(0);
        assert!(sent.contains("age") && !sent.contains("secret"), "{sent}");
        assert_eq!(shop.store.preview(endpoint, &id).unwrap().body, Some(sent));
    }
    assert!(bodies(&mut shop, "all")[0].contains(ORDER));
    assert!(shop.text("SELECT CAST(body AS TEXT) FROM sealpost_bodies").contains(REST));
}

#[test]
fn a_url_that_needs_one_is_quarantined_in_a_shadow_and_a_preview() {
    let endpoint = Endpoint::unsigned("crm", "https://crm.example/{data.email}").shadow(true);
    let private = endpoint.clone().named("private").personal_data(false);
    let mut shop = shop_with([endpoint, private.clone()]);
    let id = shop.send([order(ORDER)]).remove(0);
    let states: Vec<String> = column(&shop.store, "SELECT state FROM sealpost_deliveries ORDER BY endpoint");
    assert_eq!(states, ["shadowed", "quarantined"]);
    assert!(shop.store.preview(&private, &id).unwrap().quarantined);
}

#[cfg(feature = "dashboard")]
#[test]
fn the_dashboard_shows_them_to_an_admin_alone() {
    use sealpost::http::Request;
    use sealpost::{Dashboard, Role};

    let mut shop = shop_with([Endpoint::local("own"), analytics()]);
    let id = shop.send([order(ORDER), order("{}")]).remove(0);
    let token = |role: Role| format!("a-long-token-of-{role}");
    let builder = Dashboard::builder().token("ada", Role::Admin, token(Role::Admin));
    let dashboard = builder.token("olga", Role::Operator, token(Role::Operator)).build(&shop.store).unwrap();
    let get = |role, page: &str| {
        let request = Request::get(page).header("authorization", format!("Bearer {}", token(role)));
        String::from_utf8(dashboard.respond(&request.body(Vec::new()).unwrap()).into_body()).unwrap()
    };
    for page in [format!("/event?id={id}"), format!("/message?source=own&id={id}")] {
        let (masked, whole) = (get(Role::Operator, &page), get(Role::Admin, &page));
        assert!(!masked.contains("secret") && masked.matches("(personal)").count() == 2, "{masked}");
        assert_eq!(whole.matches("secret").count(), 2);
    }
    let catalogue = get(Role::Operator, "/contracts");
    for text in ["checkout", "data.guests[].name", "(no personal data)", "data.total is required"] {
        assert!(catalogue.contains(text), "{text}: {catalogue}");
    }
}

#[test]
fn a_forwarded_event_is_judged_and_stripped_inside_its_envelope() {
    use sealpost::{Inbox, OnBreach, SampleRequest, Source};

    let mut shop = Shop::with_endpoints([analytics()]);
    let second = json!({ "required": ["id"], "properties": { "id": {} } });
    let contract = paid().schema(2, second).personal(["data.email", "data.guests[].name", "data.id"]);
    shop.store.add_contract(&contract.on_breach(OnBreach::Quarantine)).unwrap();
    let source = Source::standard("till", "whsec_c2VjcmV0").forward("analytics");
    shop.harness.use_inbox(Inbox::builder(&shop.store).source(source.clone())).unwrap();
    let envelope = |version: u32, data: &str| {
        format!(r#"{{"id":"e","type":"order.paid","version":{version},"timestamp":"t","origin":"o","data":{data}}}"#)
    };
    let look_alike = envelope(1, &format!(r#"{REST},"email":"secret""#));
    for (id, body) in [("a", envelope(1, ORDER)), ("b", envelope(2, r#"{"id":"secret"}"#)), ("c", look_alike)] {
        shop.harness.receive(SampleRequest::new(&source, body).id(id)).unwrap();
        shop.run();
    }
    assert_eq!(bodies(&mut shop, "analytics"), [envelope(1, REST), envelope(2, "{}"), envelope(1, REST)]);
    assert_eq!(shop.store.infer_schema("order.paid", Some(2)).unwrap()["required"], json!(["id"]));
    shop.assert_no_breaches();
}

#[test]
fn a_template_that_fails_quotes_none_of_them() {
    let mut shop = shop_with([Endpoint::custom("crm").template("{{ data.points[data.email] }}")]);
    shop.send([order(r#"{"total":1,"email":"secret@example.com","points":{}}"#)]);
    assert!(shop.text("SELECT reason FROM sealpost_deliveries").ends_with("has no field data.points.*"));
}

#[cfg(feature = "cli")]
#[test]
fn the_commands_turn_them_back_on_only_when_told_to() {
    let folder = crate::binary::Folder::with("");
    let add = |more: &[&str]| {
        folder.run(&[&["endpoint", "add", "stats", "https://stats.example", "--unsigned"], more].concat()).ok();
        folder.run(&["endpoint", "list", "--json"]).json()[0]["personal_data"].clone()
    };
    assert_eq!(add(&["--set", "personal_data=false"]), false);
    assert_eq!(add(&["--types", "order.*"]), false);
    assert_eq!(add(&["--set", "personal_data=true"]), true);

    folder.run(&["peer", "invite", "till", "--url", "https://hq.example", "--personal-data", "false"]).ok();
    folder.run(&["peer", "set", "till", "--send", "price.*"]).ok();
    assert!(folder.run(&["endpoint", "list"]).ok().contains("(no personal data)"));
    folder.run(&["peer", "set", "till", "--personal-data", "true"]).ok();
    assert!(!folder.run(&["endpoint", "list"]).ok().contains("(no personal data)"));
}
