//! The commands, run as a person runs them.

use serde_json::json;

use crate::binary::Folder;
use crate::support::{Answer, Receiver, wait_until};

fn erp(receiver: &Receiver) -> String {
    format!("[endpoints.erp]\nurl = \"{}\"\nsecret = \"env:SECRET\"\n", receiver.url("/hooks"))
}

fn emit(shop: &Folder, order: &str) -> String {
    shop.run(&["emit", "order.created", "{\"sku\": \"MUG\"}", "--aggregate", order]).ok().trim().to_owned()
}

fn run(shop: &Folder, line: &str) -> crate::binary::Ran {
    shop.run(&line.split(' ').collect::<Vec<_>>())
}

fn backlog(shop: &Folder) -> i64 {
    shop.query("SELECT count(*) FROM sealpost_outbox WHERE dispatched_at IS NULL")
}

#[test]
fn the_list_shows_a_receivers_control_characters_as_text() {
    let receiver = Receiver::start(|_| Answer::status(422).body("no \u{202e}such\u{1b}[2J SKU"));
    let shop = Folder::with(&erp(&receiver));
    let (id, _serve) = (emit(&shop, "order/1"), shop.serve());
    wait_until("it is quarantined", || run(&shop, "quarantine list --json").json()[0]["id"] == id);
    let listed = run(&shop, "quarantine list").ok();
    assert!(listed.contains("422") && listed.contains("SKU") && !listed.contains(['\u{1b}', '\u{202e}']), "{listed}");
    assert_eq!(run(&shop, "quarantine list --by-cause --json").json()[0]["count"], 1);

    receiver.answer(|_| 200);
    assert_eq!(run(&shop, &format!("quarantine retry {id}")).ok(), "retrying 1 event\n");
    wait_until("it is delivered", || backlog(&shop) == 0);
    run(&shop, &format!("quarantine retry {id}")).fails(1, "nothing to retry");
}

#[test]
fn nothing_is_skipped_without_a_target_and_a_yes() {
    let shop = Folder::with(&erp(&Receiver::ok()));
    let id = emit(&shop, "order/1");
    let audited = run(&shop, "audit --json").json();
    run(&shop, "quarantine skip --yes").fails(2, "say what to skip");
    run(&shop, "quarantine skip --since 1h --until 2h --yes").fails(2, "range is empty");
    run(&shop, "quarantine skip nope --yes").fails(1, "no event");
    run(&shop, &format!("quarantine skip {id}")).fails(2, "skip 1 event");
    assert_eq!(run(&shop, &format!("quarantine skip {id} --dry-run --json")).json()["count"], 1);
    assert_eq!((backlog(&shop), run(&shop, "audit --json").json()), (1, audited));

    shop.run(&["quarantine", "skip", &id, "--yes", "--reason", "a test\n2026 root erase"]).ok();
    assert_eq!(backlog(&shop), 0);
    let story = run(&shop, &format!("audit {id} --actor tester --action skip --since 1h")).ok();
    assert!(story.lines().count() == 2 && story.contains("(order/1) at erp"), "{story}");
    assert_eq!(run(&shop, "audit --actor ann --json").json(), json!([]));
}

#[test]
fn an_amendment_is_read_from_a_file_as_windows_saves_it() {
    let shop = Folder::with(&erp(&Receiver::ok()));
    let id = emit(&shop, "order/1");
    shop.write("broken.json", "{\n\"sku\": MUG}");
    run(&shop, &format!("quarantine amend {id} --file broken.json --yes")).fails(2, "line 2");
    shop.write("order.json", "\u{feff}{\"sku\": \"MUG-2\"}\r\n");
    run(&shop, &format!("quarantine amend {id} --file order.json --yes")).ok();
    shop.write("patch.json", "\u{feff}{\"count\": 2}\r\n");
    run(&shop, "quarantine amend --aggregate order/1 --pending --patch @patch.json --yes").ok();
    let waiting: String = shop.query("SELECT group_concat(payload) FROM sealpost_outbox WHERE dispatched_at IS NULL");
    assert_eq!(waiting, r#"{"sku":"MUG-2","count":2}"#);
}

#[test]
fn a_replay_without_an_endpoint_a_bound_or_a_reason_exits_2() {
    let shop = Folder::with(&erp(&Receiver::ok()));
    run(&shop, "replay --since 1h --reason lost --yes").fails(2, "needs an endpoint");
    run(&shop, "replay --endpoint erp --reason lost --yes").fails(2, "needs a bound");
    run(&shop, "replay --endpoint erp --until now --reason lost --yes").fails(2, "needs a bound");
    run(&shop, "replay --endpoint erp --since 1h --yes").fails(2, "needs a reason");
    run(&shop, "replay --endpoint erp --since 10:00 --reason lost --yes").fails(2, "not a time");
    assert_eq!(run(&shop, "replay list --json").json(), json!([]));
}

#[test]
fn a_replay_is_counted_first_and_another_process_can_cancel_it() {
    let shop = Folder::with("");
    let ids = [emit(&shop, "order/1"), emit(&shop, "order/2")];
    shop.configure(&erp(&Receiver::ok()));
    run(&shop, "init").ok();
    let replay = format!("replay --endpoint erp --id {} --reason backfill", ids.join(","));
    run(&shop, &replay).fails(2, "send 2 events to erp");
    assert_eq!(run(&shop, &format!("{replay} --dry-run --json")).json()["events"], 2);

    let waiting = shop.start(&format!("{replay} --yes --wait").split(' ').collect::<Vec<_>>());
    wait_until("it is queued", || run(&shop, "replay list --json").json()[0]["pending"] == 2);
    run(&shop, "replay cancel 1").ok();
    let ended = waiting.wait();
    assert!(
        ended.code == Some(1) && ended.stdout.contains("is cancelled: 0 of 2 delivered, 2 called off"),
        "{ended:?}"
    );
}

#[test]
fn a_replay_whose_command_is_killed_is_resumed_with_each_event_once() {
    let shop = Folder::with("");
    let many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
                INSERT INTO sealpost_outbox (type, payload) SELECT 'order.created', i FROM n";
    shop.connect().execute(many, []).unwrap();
    shop.configure(&erp(&Receiver::ok()));
    run(&shop, "init").ok();
    let replay = shop.start(&["replay", "--endpoint", "erp", "--since", "1h", "--reason", "backfill", "--yes"]);
    wait_until("it has begun", || shop.query("SELECT count(*) FROM sealpost_replays"));
    drop(replay);
    let resumed = run(&shop, "replay resume 1 --json").json();
    assert_eq!((&resumed["state"], &resumed["pending"]), (&json!("sending"), &json!(10_000)));
}

#[test]
fn a_message_is_skipped_and_retried_by_id() {
    let shop = Folder::with(
        "[server]\nlisten = \"127.0.0.1:0\"\n[sources.pay]\nprovider = \"standard\"\nsecret = \"env:SECRET\"",
    );
    let mut serve = shop.serve();
    let url = serve.url("receiving webhooks") + "/hooks/pay";
    shop.write("paid.json", "{\"type\": \"paid\"}");
    run(&shop, &format!("inbox send pay paid.json --id m1 --to {url}")).ok();
    let status = || shop.query::<String>("SELECT status FROM sealpost_inbox");
    run(&shop, "inbox skip m1 --yes").ok();
    assert_eq!(status(), "skipped");
    run(&shop, "inbox retry m1 --source pay").ok();
    assert_eq!(status(), "pending");

    shop.write("export.csv", "id\nm1\nm2\n");
    let found = run(&shop, "reconcile --export export.csv --source pay");
    assert!(found.code == Some(1) && found.stdout.ends_with("\n  m2\n"), "{found:?}");

    shop.write("export.csv", "id\n");
    let empty = run(&shop, "reconcile --export export.csv --source pay");
    assert!(empty.stderr.contains("export.csv is empty"), "{empty:?}");
    assert!(empty.ok().contains("there was nothing to look at"));
}

#[test]
fn reconcile_exits_1_on_findings_and_2_on_a_wrong_check() {
    let shop = Folder::with("");
    run(&shop, "reconcile").fails(2, "no checks");
    for (keys, cause) in [
        ("kind = \"query\"", "needs the key rows"),
        ("kind = \"query\"\nrows = \"SELECT 1\"\nwithin = \"1h\"", "within is not a setting"),
        ("kind = \"query\"\nrow = \"SELECT 1\"", "line 4"),
        ("kind = \"query\"\nrows = \"SELECT id FROM ordres\"", "no such table: ordres"),
    ] {
        shop.configure(&format!("[checks.odd]\n{keys}"));
        run(&shop, "reconcile").fails(2, cause);
    }
    shop.configure("[checks.odd]\nkind = \"query\"\nrows = \"SELECT 7\"\n[checks.even]\nkind = \"query\"\nrows = \"SELECT 8\"\nignore = [8]");
    run(&shop, "reconcile od").fails(2, "no check \"od\"");
    run(&shop, "reconcile even").ok();
    assert_eq!(run(&shop, "reconcile").code, Some(1));
    assert!(run(&shop, "reconcile --last").stdout.ends_with("\n  7\n"));
    run(&shop, "reconcile --forget odd").ok();
    run(&shop, "reconcile --last").ok();
}
