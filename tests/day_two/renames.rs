//! `endpoint rename`.

use std::time::Duration;

use sealpost::ops::{AlertRules, Erasure, Replay};
use sealpost::{Endpoint, Event, Relay, Store};

use crate::binary::{Folder, erp};
use crate::helpers::{at_every_step, count, emit};
use crate::support::{PATIENCE, Received, Receiver, column, commit, operator, wait_until};

fn ids(requests: &[Received]) -> Vec<String> {
    requests.iter().map(|request| request.id().to_owned()).collect()
}

/// `erp` has left the config with one event, and `books` has come and shares a second with it.
fn renamed_in_the_config(url: &str) -> (Folder, [String; 2]) {
    let shop = Folder::with(&erp(url));
    let first = emit(&shop, "order.created", "1");
    shop.configure(&erp(url).replace("erp", "books"));
    shop.run(&["init"]).ok();
    let second = emit(&shop, "order.paid", "1");
    (shop, [first, second])
}

#[test]
fn a_new_name_that_exists_takes_what_it_has_not_got_in_order() {
    let receiver = Receiver::ok();
    let (shop, events) = renamed_in_the_config(&receiver.url("/"));
    assert_eq!(shop.run(&["endpoint", "rename", "erp", "books", "--json"]).json()["merged"], true);
    assert_eq!(count(&shop, "sealpost_deliveries WHERE due_at IS NOT NULL"), 1);
    let _serve = shop.serve();
    wait_until("nothing waits", || count(&shop, "sealpost_outcomes WHERE state = 'pending'") == 0);
    assert_eq!(ids(&receiver.requests()), events);
    let status = shop.run(&["status", "--json"]).json();
    assert_eq!((status["endpoints"].as_array().unwrap().len(), &status["alerts"]), (1, &serde_json::json!([])));
}

#[test]
fn a_killed_rename_has_changed_nothing() {
    let args = ["endpoint", "rename", "erp", "books"];
    at_every_step(
        || renamed_in_the_config("http://127.0.0.1:9/never-called").0,
        "Rename",
        &args,
        |shop| {
            let waiting =
                |name: &str| count(shop, &format!("sealpost_outcomes WHERE state = 'pending' AND endpoint = '{name}'"));
            assert_eq!([waiting("erp"), waiting("books")], [2, 1]);
            shop.run(&args).ok();
            assert_eq!([waiting("erp"), waiting("books")], [0, 2]);
        },
    );
}

#[test]
fn a_config_with_the_old_name_a_peer_and_a_bad_name_are_refused() {
    let shop = Folder::with(&erp("http://127.0.0.1:9/never-called"));
    shop.run(&["peer", "invite", "till", "--url", "http://127.0.0.1:9"]).ok();
    shop.run(&["endpoint", "rename", "erp", "books"]).fails(2, "still names erp");
    shop.configure("");
    shop.run(&["endpoint", "rename", "till", "kiosk"]).fails(2, "a peer cannot be renamed");
    shop.run(&["endpoint", "rename", "erp", "till"]).fails(2, "a peer cannot be renamed");
    shop.run(&["endpoint", "rename", "erp", "my books"]).fails(2, "my books");
    shop.run(&["endpoint", "rename", "erp", "erp"]).fails(2, "that name already");
    shop.run(&["endpoint", "rename", "crm", "books"]).fails(1, "there is no endpoint");
}

#[test]
fn an_event_keeps_its_own_idempotency_key_under_a_running_relay() {
    for new_exists in [false, true] {
        let (folder, receiver) = (Folder::empty(), Receiver::start(|_| 503));
        let store = Store::open(folder.path("shop.db")).unwrap();
        let named = |name: &str| Endpoint::unsigned(name, receiver.url("/")).own_idempotency_key(true);
        store.add_endpoint(named("pay")).unwrap();
        let relay = Relay::start(&store).unwrap();
        let first = commit(&store, [Event::new("refund.asked", 1)]);
        receiver.wait_for(1);
        store.pause_endpoint("pay", &operator()).unwrap();
        if new_exists {
            store.add_endpoint(named("stripe")).unwrap();
        }
        assert_eq!(store.rename_endpoint("pay", "stripe", &operator()).unwrap(), new_exists);
        store.rename_endpoint("stripe", "psp", &operator()).unwrap();
        receiver.answer(|_| 200);
        store.resume_endpoint("psp", &operator()).unwrap();
        relay.drain(PATIENCE).unwrap();
        store.replay(&Replay::to("psp").ids(&first), &operator().because("lost there")).unwrap();
        relay.drain(PATIENCE).unwrap();

        let requests = receiver.requests();
        assert!(requests.len() >= 3);
        assert!(requests.iter().all(|it| it.header("idempotency-key") == requests[0].header("idempotency-key")));
        assert_eq!(
            column::<String>(&store, "SELECT endpoint || ' ' || state FROM sealpost_outcomes"),
            ["psp delivered"]
        );
    }
}

#[test]
fn its_messages_its_own_events_and_the_alert_rules_follow() {
    let folder = Folder::empty();
    let store = Store::open(folder.path("shop.db")).unwrap();
    store.add_endpoint(Endpoint::local("jobs").types(["order.*"])).unwrap();
    store.set_alert_rules(&AlertRules::default().endpoint("jobs").silence("jobs", Duration::from_secs(60))).unwrap();
    let relay = Relay::start(&store).unwrap();
    let first = commit(&store, [Event::new("order.paid", 1).aggregate("order", 1)]);
    relay.drain(PATIENCE).unwrap();
    store.pause_all(&operator()).unwrap();
    commit(&store, [Event::new("order.sent", 2).aggregate("order", 1), Event::new("note", 3).only_to("jobs")]);
    store.rename_endpoint("jobs", "tasks", &operator()).unwrap();
    store.resume_all(&operator()).unwrap();
    relay.drain(PATIENCE).unwrap();

    let inbox =
        column::<String>(&store, "SELECT source || ' ' || type || ' ' || status FROM sealpost_inbox ORDER BY type");
    assert_eq!(inbox, ["tasks note pending", "tasks order.paid pending", "tasks order.sent waiting"]);
    assert!(!column::<String>(&store, "SELECT settings FROM sealpost_alert_rules")[0].contains("jobs"));
    assert_eq!(column::<String>(&store, "SELECT only_to FROM sealpost_outbox WHERE type = 'note'"), ["tasks"]);
    assert_eq!(store.erase(&Erasure::new().event(&first[0]).cancel_backlog(true), &operator()).unwrap().messages, 1);
}

#[test]
fn a_new_name_that_exists_takes_a_persons_pause_and_no_personal_data_that_was_withheld() {
    let (old, args) = (erp("http://127.0.0.1:9/never-called"), ["endpoint", "rename", "erp", "books"]);
    let shop = Folder::with(&format!("{old}personal_data = false\n"));
    shop.run(&["endpoint", "pause", "erp", "--reason", "stocktaking"]).ok();
    shop.configure(&old.replace("erp", "books"));
    shop.run(&["init"]).ok();
    shop.run(&args).fails(2, "erp takes no personal data");
    shop.configure(&(old.replace("erp", "books") + "personal_data = false\n"));
    shop.run(&["init"]).ok();
    shop.run(&args).ok();
    assert!(shop.run(&["status"]).ok().contains("books is paused (stocktaking)"));
}
