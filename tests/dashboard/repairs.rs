//! What a repair may not do, and what its pages may not show.

use sealpost::ops::{MessageSelection, Repair, Selection};
use sealpost::{Contract, Endpoint, Error, Event, Mail, Role};
use serde_json::json;

use crate::helpers::{BAD, DashboardShop};
use crate::support::{SECOND, operator, response, selecting};

#[test]
fn a_group_patch_may_set_a_recipient_or_a_personal_field_only_where_all_share_it() {
    let mut shop = DashboardShop::bare();
    let mail = Mail::new("shop@example.com", "Thanks", "{{ data.sku }}").to("{{ data.buyer.email }}");
    shop.store.add_endpoint(Endpoint::mail("receipts", "smtp://127.0.0.1:9", mail)).unwrap();
    shop.harness.transport("receipts").answer(|_| response(422, ""));
    let schema = json!({ "properties": { "guests": { "items": { "properties": { "name": {} } } } } });
    shop.store.add_contract(&Contract::new("paid", "shop").schema(1, schema).personal(["data.guests[].name"])).unwrap();
    let mut refused = |order: u32, email: Option<&str>, name: &str| {
        let payload = json!({ "sku": "A", "buyer": { "email": email }, "guests": [{ "name": name }] });
        shop.send_one(Event::new("paid", payload).aggregate("order", order))
    };
    let [ann, bob, ann_again] =
        [refused(1, Some("ann@x"), "Ann"), refused(2, Some("bob@x"), "Bob"), refused(3, Some("ann@x"), "Ann")];
    let nobodies = [refused(4, None, "Cy"), refused(5, None, "Cy")];
    let placeholders = [refused(6, Some("n/a"), "Di"), refused(7, Some("n/a"), "Di")];
    let one_address = [refused(8, Some("none@x"), "Ed"), refused(9, Some("none@x"), "Flo")];
    let (email, guests) = (r#"{"buyer": {"email": "ann@example.com"}}"#, r#"{"guests": [{"name": "Ann"}]}"#);
    let plan = |ids: [&String; 2], patch| {
        shop.store.plan_repair(&selecting(ids.map(String::clone).into()), &Repair::patch(patch))
    };
    let strangers = [&nobodies, &placeholders, &one_address].map(|ids| (ids.each_ref(), email));
    for (ids, patch) in [([&ann, &bob], email), ([&ann, &bob], guests)].into_iter().chain(strangers) {
        assert!(plan(ids, patch).unwrap_err().to_string().contains("one customer could get"), "{patch}");
    }
    assert_eq!(
        [plan([&ann, &ann_again], email), plan([&ann, &bob], r#"{"sku": "B"}"#)].map(|it| it.unwrap().count),
        [2, 2]
    );
}

#[test]
fn an_operator_does_not_see_a_personal_field_in_a_receivers_answer() {
    let mut shop = DashboardShop::new();
    let contract = Contract::new("order.created", "shop").schema(1, json!({ "properties": { "email": {} } }));
    shop.store.add_contract(&contract.personal(["data.email"])).unwrap();
    shop.harness.transport("erp").answer(|_| response(422, "<kestrel@example.com>: no such mailbox"));
    let id =
        shop.send_one(Event::new("order.created", json!({ "email": "Kestrel@example.com" })).aggregate("order", 1));
    let held = shop.send_one(Event::new("order.paid", 2).aggregate("order", 1));
    let of_event = ["event?id=", "skip?id=", "skip?was=pending&id="].map(|page| format!("{page}{id}"));
    let others = [&format!("event?id={held}"), "aggregate?type=order&id=1", "events", "quarantine"].map(str::to_owned);
    for page in of_event.iter().chain(&others) {
        let [operator, admin] =
            [Role::Operator, Role::Admin].map(|role| shop.browser(role).get(page).html.to_lowercase());
        assert!(operator.contains("no such mailbox") && !operator.contains("kestrel"), "{page}: {operator}");
        assert!(admin.contains("kestrel"), "{page}");
    }
}

#[test]
fn a_plan_is_stale_once_its_event_or_message_was_quarantined_again() {
    let mut shop = DashboardShop::new();
    shop.order(1, BAD);
    shop.payment("p1", "payment.made", "1", "4711");
    let (events, messages) = (Selection::default(), MessageSelection::default());
    let plans =
        [shop.store.plan_repair(&events, &Repair::skip()), shop.store.plan_inbox_repair(&messages, &Repair::skip())];
    let [of_event, of_message] = plans.map(|plan| Repair::skip().as_planned(plan.unwrap().fingerprint));
    shop.store.repair(&events, &Repair::retry(), &operator()).unwrap();
    shop.store.repair_inbox(&messages, &Repair::retry(), &operator()).unwrap();
    shop.pass_without_running(SECOND);
    shop.run();
    assert_eq!(shop.store.status().map(|it| [it.outbox.backlog.quarantined, it.inbox.quarantined]).unwrap(), [1, 1]);
    assert!(matches!(shop.store.repair(&events, &of_event, &operator()), Err(Error::Changed)));
    assert!(matches!(shop.store.repair_inbox(&messages, &of_message, &operator()), Err(Error::Changed)));
}

#[test]
fn a_recipient_under_a_computed_key_is_not_patched_for_a_group() {
    let mut shop = DashboardShop::bare();
    let mail = Mail::new("shop@example.com", "Thanks", "Thanks").to("{{ data[data.by] }}");
    shop.store.add_endpoint(Endpoint::mail("receipts", "smtp://127.0.0.1:9", mail)).unwrap();
    shop.harness.transport("receipts").answer(|_| response(422, ""));
    shop.send(["ann@x", "bob@x"].map(|email| Event::new("paid", json!({ "by": "work", "work": email }))));
    let planned = shop.store.plan_repair(&Selection::default(), &Repair::patch(r#"{"work": "ann@example.com"}"#));
    assert!(planned.unwrap_err().to_string().contains("one customer could get"));
}

#[test]
fn a_personal_field_is_masked_however_the_answer_spells_it() {
    let mut shop = DashboardShop::new();
    let contract = Contract::new("order.created", "shop").schema(1, json!({ "properties": { "who": {} } }));
    shop.store.add_contract(&contract.personal(["data.who"])).unwrap();
    for (value, quoted) in [
        ("Jürgen O'Quill", r#"{"name": "J\u00fcrgen O'Quill"}"#),
        ("Jürgen O'Quill", "n=J%C3%BCrgen+O%27Quill"),
        ("Jürgen O'Quill", "JÜRGEN O&#x27;QUILL"),
        ("Иван", r#"{"name":"\u0418\u0432\u0430\u043d"}"#),
        ("山田", "顧客山田は無効"),
        ("Bob Quill <bob.quill@bäd.example>", "<bob.quill@xn--bd-via.example>"),
        ("zelda.quill@example.com", "zelda.qui"),
    ] {
        let answer = format!("refused {quoted}");
        shop.harness.transport("erp").answer(move |_| response(422, answer.clone()));
        let id = shop.send_one(Event::new("order.created", json!({ "who": value })));
        for page in [format!("event?id={id}"), "quarantine".to_owned()] {
            let text = shop.browser(Role::Operator).get(&page).text().to_lowercase();
            let leaked =
                ["rgen", "quill", "u0418", "山田", "zelda", "bob"].into_iter().find(|part| text.contains(part));
            assert!(leaked.is_none() && text.contains("(personal)"), "{quoted} on {page}: {text}");
        }
    }
}
