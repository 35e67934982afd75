//! Filtered and templated deliveries, from routing to repair.

use std::time::Duration;

use sealpost::ops::{AlertRules, Repair, Replay, Retention};
use sealpost::testing::RecordingTransport;
use sealpost::{Chores, Endpoint, Event, Inbox, Outcome, SampleRequest, Source};
use serde_json::{Value, json};

use crate::support::{Shop, operator, selecting};

const HOUR: Duration = Duration::from_secs(3600);

fn chat() -> Endpoint {
    Endpoint::custom("chat")
}

fn shop_with(endpoint: Endpoint) -> (Shop, RecordingTransport) {
    let mut shop = Shop::with_endpoints([endpoint]);
    let transport = shop.harness.transport("chat");
    (shop, transport)
}

fn order(id: u32, payload: Value) -> Event {
    Event::new("order.paid", payload).aggregate("order", id)
}

fn bodies(transport: &RecordingTransport) -> Vec<String> {
    transport.attempts().into_iter().map(|sent| String::from_utf8(sent.body).unwrap()).collect()
}

#[test]
fn a_changed_body_needs_consent_where_the_receiver_may_have_acted() {
    let payments = |template| chat().idempotency_window(24 * HOUR).template(template);
    let (mut shop, sent) = shop_with(payments("old"));
    sent.answer(|_| Outcome::Unknown("timed out".into()));
    let selection = selecting(shop.send([order(1, json!(1))]));
    shop.store.repair(&selection, &Repair::skip(), &operator()).unwrap();
    sent.answer(|_| Outcome::Delivered);

    shop.store.add_endpoint(payments("{{ 'old' }}")).unwrap();
    assert_eq!(shop.store.plan_repair(&selection, &Repair::retry()).unwrap().count, 1);
    shop.store.add_endpoint(payments("new")).unwrap();
    let refusal = shop.store.repair(&selection, &Repair::retry(), &operator()).unwrap_err();
    assert!(refusal.to_string().contains("--outcome-unknown"), "{refusal}");
    shop.store.repair(&selection, &Repair::retry().even_if_outcome_unknown(true), &operator()).unwrap();
    shop.run();

    let replay = Replay::to("chat").aggregate("order", 1);
    assert_eq!(shop.store.plan_replay(&replay).unwrap().events, 1);
    shop.store.add_endpoint(payments("newer")).unwrap();
    assert!(shop.store.replay(&replay, &operator()).unwrap_err().to_string().contains("--outcome-unknown"));
    shop.store.replay(&replay.past_idempotency_window(true), &operator()).unwrap();
    shop.run();
    assert_eq!(bodies(&sent), ["old", "new", "newer"]);
}

#[test]
fn a_forwarded_message_has_its_body_as_data() {
    let (mut shop, sent) = shop_with(
        chat().types([""; 0]).when("data.ref == 'main'").template(json!({ "text": "{{ type }} by {{ data.by }}" })),
    );
    let github = Source::github("github", "key").forward("chat");
    shop.harness.use_inbox(Inbox::builder(&shop.store).source(github.clone())).unwrap();
    for (id, content_type, body) in [
        ("1", "application/json", r#"{"ref":"main","by":"ann"}"#),
        ("2", "application/json", r#"{"ref":"draft"}"#),
        ("3", "application/x-www-form-urlencoded", "payload=%7B%22ref%22:%22main%22,%22by%22:%22bo%22%7D"),
    ] {
        let request = SampleRequest::new(&github, body).id(id).event_type("push").header("content-type", content_type);
        assert_eq!(shop.harness.receive(request).unwrap().status(), 200);
        shop.run();
    }
    assert_eq!(bodies(&sent), [r#"{"text":"push by ann"}"#, r#"{"text":"push by bo"}"#]);
    assert!(sent.attempts().iter().all(|sent| sent.content_type == "application/json"));
}

#[test]
fn a_filter_that_runs_out_of_work_holds_up_no_other_endpoint() {
    let (mut shop, _) = shop_with(chat().when("range(99999) | map('string') | list"));
    shop.store.add_endpoint(Endpoint::custom("erp")).unwrap();
    let erp = shop.harness.transport("erp");
    shop.send((0..10).map(|id| order(id, json!(1))));
    assert_eq!(erp.attempts().len(), 10);
    assert_eq!(shop.number("SELECT count(*) FROM sealpost_deliveries WHERE reason LIKE 'when: %limit of work%'"), 10);
}

#[test]
fn routing_commits_between_slow_filters() {
    let commits = |endpoint| {
        let (mut shop, _) = shop_with(endpoint);
        let count = "CREATE TABLE commits (routed);
                     CREATE TRIGGER count_commits AFTER UPDATE OF routed ON sealpost_state
                     BEGIN INSERT INTO commits VALUES (NEW.routed); END";
        shop.store.write(|tx| Ok(tx.execute_batch(count)?)).unwrap();
        shop.send((0..40).map(|id| order(id, json!(1))));
        assert_eq!(shop.number("SELECT count(*) FROM sealpost_deliveries"), 40);
        shop.number("SELECT count(*) FROM commits")
    };
    assert_eq!(commits(chat()), 1);
    // Four million steps, which no machine takes in the time that one transaction has.
    assert!(commits(chat().when("range(99999) | map('string') | list")) > 1);
}

#[test]
fn a_template_is_pruned_with_the_last_delivery_that_has_it() {
    let (mut shop, sent) = shop_with(chat().template("first"));
    shop.send([order(1, json!(1))]);
    shop.store.add_endpoint(chat().template("second")).unwrap();
    shop.send([order(2, json!(1)).delay(2000 * HOUR)]);
    shop.store.add_endpoint(chat().template("third")).unwrap();
    shop.send([order(3, json!(1))]);
    shop.pass(1000 * HOUR);
    assert_eq!(shop.store.prune(&Retention::default().trust_clock()).unwrap().events, 2);
    assert_eq!(shop.number("SELECT count(*) FROM sealpost_templates"), 1);
    shop.send([order(4, json!(1))]);
    shop.pass(1000 * HOUR);
    assert_eq!(bodies(&sent), ["first", "third", "third", "second"]);
}

#[test]
fn alerts_go_to_each_endpoint_in_its_own_shape() {
    let (mut shop, chat) = shop_with(chat().types(["order.*"]).template(json!({ "content": "{{ data.text }}" })));
    let phone = Endpoint::custom("phone").types(["sealpost.alert.*"]).when("type == 'sealpost.alert.fired'");
    shop.store.add_endpoint(phone.template("{{ data.kind }}: {{ data.subject }}")).unwrap();
    let phone = shop.harness.transport("phone");
    shop.store.set_alert_rules(&AlertRules::default().endpoints(["chat", "phone", "phone"])).unwrap();
    shop.harness.use_chores(Chores::builder(&shop.store)).unwrap();
    let lost = shop.send([Event::new("label.wanted", 1).only_to("printer")]);
    shop.pass(Duration::from_secs(120));
    shop.store.repair(&selecting(lost), &Repair::skip(), &operator()).unwrap();
    shop.pass(Duration::from_secs(120));
    assert_eq!(bodies(&phone), ["quarantine: endpoint printer"]);
    assert_eq!(bodies(&chat).iter().filter(|body| body.starts_with(r#"{"content":""#)).count(), 2);
}
