//! The commands that only look, and the scheduled work of `serve`.

use serde_json::{Value, json};

use crate::binary::{Folder, STRIPE, erp};
use crate::support::{Answer, Receiver, wait_until};

/// It would clear the screen, start a line, and reverse what follows.
const CONTROL_CODES: &str = "\u{1b}[2J\r\n\u{9b}\u{202e}";

fn emit(shop: &Folder, event_type: &str, aggregate: &str) -> String {
    shop.run(&["emit", event_type, r#"{"sku": "MUG"}"#, "--aggregate", aggregate]).ok().trim().to_owned()
}

fn status(shop: &Folder) -> Value {
    shop.run(&["status", "--json"]).json()
}

#[test]
fn status_events_and_explain_tell_of_a_stuck_order_beside_serve() {
    let receiver = Receiver::start(|_| Answer::status(422).body("unknown article"));
    let shop = Folder::with(&erp(&receiver.url("/")));
    let (created, paid) = (emit(&shop, "order.created", "order/42"), emit(&shop, "order.paid", "order/42"));
    let _serve = shop.serve();
    wait_until("it is quarantined", || status(&shop)["outbox"]["quarantined"] == 1);

    let figures = status(&shop);
    assert!(figures["outbox"]["pending"] == 1 && figures["outbox"]["oldest_pending_seconds"].as_f64() > Some(0.0));
    assert_eq!([&figures["inbox"]["pending"], &figures["inbox"]["duplicates"]], [0, 0]);
    let shown = shop.run(&["status"]).ok();
    assert!(shown.starts_with("ALERT  erp has 1 event in quarantine") && shown.contains("order/42"), "{shown}");

    let found = shop.run(&["events", "--state", "PENDING", "--type", "order.*", "--since", "1 hour"]).ok();
    assert!(found.contains(&paid) && !found.contains(&created) && !found.contains("MUG"), "{found}");
    assert!(shop.run(&["events", "--payload"]).ok().contains("MUG"));

    let explained = shop.run(&["explain", &paid]).ok();
    assert!(explained.contains("422 \"unknown article\"") && !explained.contains("MUG"), "{explained}");
    assert!(shop.run(&["explain", "order/42", "--payload"]).ok().contains("MUG"));

    receiver.answer(|_| 200);
    let next = explained.split_once("next: sealpost ").unwrap().1.split_once('#').unwrap().0;
    shop.run(&next.split_whitespace().collect::<Vec<_>>()).ok();
    wait_until("the advice has helped", || status(&shop)["outbox"]["delivered"] == 2);
}

#[test]
fn a_wrong_question_names_its_cause() {
    let shop = Folder::with("");
    for (line, code, cause) in [
        ("explain order/42", 1, "no event, message or aggregate \"order/42\""),
        ("inbox show evt_1", 1, "\"evt_1\""),
        ("events --state stuck", 2, "not a state"),
        ("events --endpoint erp", 1, "erp"),
        ("events --since 1h --until 2h", 2, "range is empty"),
        ("events --since 03/04/2026", 2, "not a time"),
        ("events --limit 1001", 2, "1 to 1000"),
        ("inbox list --source stripe", 1, "no source"),
        ("tail --aggregate 42", 2, "such as order/42"),
    ] {
        shop.run(&line.split(' ').collect::<Vec<_>>()).fails(code, cause);
    }
}

#[test]
fn tail_shows_the_latest_and_then_each_new_event_once_in_order() {
    let shop = Folder::with("");
    let insert = |from: u32, to: u32| {
        let sql = "WITH RECURSIVE n (i) AS (SELECT ?1 UNION ALL SELECT i + 1 FROM n WHERE i < ?2)
                   INSERT INTO sealpost_outbox (type, payload) SELECT iif(i % 2, 'odd', 'even'), i FROM n";
        shop.connect().execute(sql, [from, to]).unwrap();
    };
    insert(1, 9);
    let mut tail = shop.start(&["tail", "-n", "2", "--type", "even", "--payload", "--json"]);
    tail.wait_for_log("following");
    let _serve = shop.serve();
    insert(10, 2500);
    tail.wait_for_output("\"payload\":2500");
    let payload = |line| serde_json::from_str::<Value>(line).unwrap()["payload"].as_u64().unwrap();
    assert!(tail.stop("INT").ok().lines().map(payload).eq((6..=2500).step_by(2)));
}

#[test]
fn received_messages_are_followed_listed_and_shown() {
    let shop = Folder::with(STRIPE);
    let mut serve = shop.serve();
    let mut tail = shop.start(&["tail", "--inbox"]);
    tail.wait_for_log("following");
    let to = serve.url("receiving webhooks") + "/hooks/stripe";
    for _ in 0..2 {
        let body = br#"{"id": "evt_1", "type": "charge.succeeded", "note": "MUG"}"#;
        shop.pipe(body, &["inbox", "send", "stripe", "-", "--to", &to]).ok();
    }
    assert!(tail.wait_for_output("evt_1").contains("charge.succeeded"));
    assert_eq!(shop.run(&["inbox", "list", "--status", "pending", "--json"]).json()["items"][0]["id"], "evt_1");
    let shown = shop.run(&["inbox", "show", "evt_1"]).ok();
    assert!(shown.contains("duplicates dropped: 1") && !shown.contains("MUG"), "{shown}");
    assert!(shop.run(&["inbox", "show", "evt_1", "--source", "stripe", "--payload"]).ok().contains("MUG"));
}

#[test]
fn no_command_lets_users_text_steer_the_terminal() {
    let receiver = Receiver::start(|_| Answer::status(422).body(format!("marked{CONTROL_CODES}")));
    let checks = "[checks.odd]\nkind = \"query\"\nrows = \"SELECT note FROM notes\"\n";
    let shop = Folder::with(&format!("{}{STRIPE}{checks}", erp(&receiver.url("/"))));
    let text = format!("marked{CONTROL_CODES}");
    shop.connect().execute("CREATE TABLE notes AS SELECT ?1 AS note", [&text]).unwrap();
    let mut serve = shop.serve();
    let payload = "{\r\n\"note\": \"marked\u{9b}\u{202e}\"}";
    let id = shop.run(&["emit", "marked\u{202e}", payload, "--aggregate", "marked\u{202e}/\u{2028}"]).ok();
    let to = serve.url("receiving webhooks") + "/hooks/stripe";
    shop.pipe(text.as_bytes(), &["inbox", "send", "stripe", "-", "--to", &to]).ok();
    wait_until("it is quarantined", || status(&shop)["outbox"]["quarantined"] == 1);
    shop.run(&["endpoint", "pause", "erp", "--reason", &text]).ok();

    let mut tail = shop.start(&["tail", "--payload"]);
    tail.wait_for_log("following");
    let mut runs = vec![tail.stop("TERM")];
    for args in [
        &["status"][..],
        &["status", "--metrics"],
        &["events", "--payload"],
        &["explain", id.trim(), "--payload"],
        &["explain", &text],
        &["inbox", "list", "--payload"],
        &["quarantine", "list"],
        &["reconcile"],
        &["audit"],
    ] {
        runs.extend([shop.run(args), shop.run(&[args, &["--json"]].concat())]);
    }
    for ran in runs {
        let shown = format!("{}{}", ran.stdout, ran.stderr);
        assert!(
            shown.contains("marked") && !shown.contains(['\u{1b}', '\r', '\u{9b}', '\u{202e}', '\u{2028}']),
            "{ran:?}"
        );
    }
}

#[test]
fn init_stores_the_alert_rules_and_refuses_wrong_ones() {
    let endpoint = erp("http://127.0.0.1:9/");
    let shop = Folder::with(&format!("{endpoint}[alerts]\nbacklog = 1"));
    emit(&shop, "order.created", "order/1");
    shop.connect().execute("UPDATE sealpost_events SET created_at = created_at - 120000", []).unwrap();
    assert_eq!(status(&shop)["alerts"][0]["kind"], "backlog");
    for (section, cause) in [
        ("[alerts]\nendpoint = \"pager\"", "alerts: "),
        ("[alerts]\nsilence.stripe = \"1d\"", "not a source"),
        ("[alerts]\noldest_age = 15", "line 6: oldest_age"),
        ("[checks.\"late ones\"]\nkind = \"late_delivery\"\nwithin = \"1h\"", "check name"),
    ] {
        shop.configure(&format!("{endpoint}{section}"));
        shop.run(&["init"]).fails(2, cause);
    }
}

#[test]
fn serve_prunes_runs_checks_finishes_replays_mends_captures_and_sends_alerts() {
    let receiver = Receiver::ok();
    let endpoint = erp(&receiver.url("/"));
    let shop = Folder::with(&endpoint);
    let replayed = emit(&shop, "order.created", "order/1");
    emit(&shop, "order.created", "order/2");
    let serve = shop.serve();
    wait_until("both are delivered", || status(&shop)["outbox"]["delivered"] == 2);
    serve.stop("TERM").ok();

    let orders = "CREATE TABLE orders (id INTEGER PRIMARY KEY)";
    shop.connect().execute_batch(orders).unwrap();
    shop.run(&["capture", "add", "orders", "--columns", "id"]).ok();
    shop.connect().execute_batch(&format!("DROP TABLE orders; {orders}")).unwrap();
    let replay = sealpost::ops::Replay::to("erp").ids([&replayed]);
    sealpost::Store::open(shop.path("shop.db")).unwrap().start_replay(&replay, &crate::support::operator()).unwrap();
    let sections = "types = [\"*\"]\n[retention]\npayloads = \"0s\"\n[alerts]\nendpoint = \"erp\"\n";
    shop.configure(&format!("{endpoint}{sections}[checks.odd]\nkind = \"query\"\nrows = \"SELECT 7\""));

    let mut serve = shop.serve();
    for words in ["pruned", "alert: check odd finds", "they are back"] {
        serve.wait_for_log(words);
    }
    let later = receiver.wait_for(5).split_off(2);
    assert!(later.iter().any(|request| request.id() == replayed));
    for kind in ["capture", "reconciliation"] {
        assert!(later.iter().any(|request| request.json()["data"]["kind"] == kind), "{kind}");
    }
    shop.run(&["explain", "order/2"]).fails(1, "pruned");
    let alerts = shop.run(&["alerts", "--json"]).json();
    assert_eq!(json!([alerts[0]["resolved_at"], alerts[1]["resolved_at"]]), json!([null, null]));
    assert!(shop.run(&["alerts"]).ok().contains("open  "));

    shop.configure(&endpoint);
    assert!(shop.run(&["init"]).stderr.contains("sealpost reconcile --forget odd"));
}

#[test]
fn a_search_in_json_gives_the_cursor_of_its_next_page() {
    let shop = Folder::with("");
    for event_type in ["first", "second"] {
        shop.run(&["emit", event_type, "{}"]).ok();
    }
    let cursor = shop.run(&["events", "--limit", "1", "--json"]).json()["next_cursor"].to_string();
    let page = shop.run(&["events", "--before", &cursor, "--json"]).json();
    assert_eq!(page["items"][0]["type"], "first");
    assert!(page["next_cursor"].is_null());
}
