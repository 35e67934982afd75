//! A restore keeps what a person decided.

use std::fs;

use serde_json::{Value, json};

use crate::binary::{Folder, erp};
use crate::helpers::{SERVER, at_every_step, count, emit, join, role, serve_hub, served};
use crate::support::{Receiver, wait_until};

const NOWHERE: &str = "http://127.0.0.1:9/never-called";
const RESTORE: [&str; 4] = ["restore", "backup.db", "--yes", "--json"];

fn outcomes(shop: &Folder) -> String {
    shop.query("SELECT group_concat(type || ' ' || endpoint || ' ' || state, ', ' ORDER BY type, endpoint) FROM sealpost_outcomes")
}

fn peers(hub: &Folder) -> Vec<String> {
    let mut names = Vec::from_iter(
        hub.run(&["peer", "list", "--json"]).json().as_array().unwrap().iter().map(|peer| peer["name"].to_string()),
    );
    names.sort();
    names
}

/// A shop with `backup.db`, and one of each decision since.
fn shop_with_decisions() -> Folder {
    let shop = Folder::with("");
    for name in ["crm", "erp"] {
        shop.run(&["endpoint", "add", name, NOWHERE, "--secret", "env:SECRET"]).ok();
    }
    shop.run(&["emit", "erased", r#"{"name":"Kestrel Quill"}"#, "--aggregate", "customer/eu/7"]).ok();
    let skipped = emit(&shop, "skipped", "1");
    emit(&shop, "waiting", "2");
    for key in ["cancelled", "restarted"] {
        shop.run(&["emit", key, "{}", "--key", key, "--delay", "1h"]).ok();
    }
    shop.run(&["backup", "backup.db"]).ok();
    shop.run(&["endpoint", "remove", "crm", "--cancel-backlog", "--yes"]).ok();
    shop.run(&["quarantine", "skip", &skipped, "--yes"]).ok();
    shop.run(&["endpoint", "rename", "erp", "books"]).ok();
    shop.run(&["endpoint", "pause", "books"]).ok();
    shop.run(&["erase", "customer/eu/7", "--cancel-backlog", "--yes"]).ok();
    shop.run(&["cancel", "cancelled"]).ok();
    shop.run(&["emit", "restarted", "{}", "--key", "restarted", "--delay", "2h", "--restart"]).ok();
    shop
}

fn assert_decisions_are_kept(shop: &Folder) {
    let at_books =
        outcomes(shop).split(", ").filter(|it| !it.ends_with("crm cancelled")).collect::<Vec<_>>().join(", ");
    let expected = "cancelled books cancelled, erased books cancelled, restarted books pending, skipped books skipped, \
                    waiting books pending";
    assert_eq!(at_books, expected);
    assert!(!String::from_utf8_lossy(&fs::read(shop.path("shop.db")).unwrap()).contains("Kestrel"));
    let endpoints = shop.run(&["endpoint", "list", "--json"]).json();
    assert_eq!((endpoints.as_array().unwrap().len(), &endpoints[0]["state"]), (1, &json!("paused")));
    assert_eq!(count(shop, "sealpost_audit WHERE action IN ('remove', 'skip', 'rename', 'erase')"), 4);
}

#[test]
fn removals_renames_skips_cancels_and_erasures_are_kept_through_two_restores() {
    let shop = shop_with_decisions();
    assert_eq!(shop.run(&RESTORE).json()["keeps_decisions"], true);
    assert_decisions_are_kept(&shop);
    shop.run(&RESTORE).ok();
    assert_decisions_are_kept(&shop);
}

#[test]
fn a_killed_restore_loses_no_decision() {
    let original = shop_with_decisions();
    let shop = || {
        let shop = Folder::empty();
        for name in ["sealpost.toml", "shop.db", "backup.db"] {
            fs::copy(original.path(name), shop.path(name)).unwrap();
        }
        shop
    };
    at_every_step(shop, "Restore", &RESTORE, |shop| {
        shop.run(&RESTORE).ok();
        assert_decisions_are_kept(shop);
    });
}

#[test]
fn a_stolen_till_stays_out_and_one_that_joined_since_sends_its_sales_again() {
    let hub = Folder::with(SERVER);
    let (serve, url) = serve_hub(&hub);
    let [stolen, rekeyed, newer] = [(); 3].map(|()| Folder::with(""));
    join(&hub, &url, "stolen", &stolen);
    join(&hub, &url, "rekeyed", &rekeyed);
    let code = hub.run(&["peer", "invite", "newer", "--url", &url]).ok();
    hub.run(&["backup", "backup.db"]).ok();
    hub.run(&["peer", "remove", "stolen"]).ok();
    hub.run(&["peer", "rekey", "rekeyed", "--url", &url]).ok();
    newer.run(&["peer", "join", &code, "--as", "hq", "--send", "sale.*"]).ok();
    let newest = Folder::with("");
    join(&hub, &url, "newest", &newest);
    hub.run(&["peer", "set", "newest", "--personal-data", "false"]).ok();
    let tills = [&stolen, &rekeyed, &newer, &newest];
    let _serves = tills.map(|till| (emit(till, "sale.made", "1"), till.serve()));
    wait_until("two sales arrive", || count(&hub, "sealpost_inbox") == 2);
    hub.connect().execute("UPDATE sealpost_inbox SET status = 'done' WHERE source = 'newest'", []).unwrap();
    serve.stop("TERM").ok();

    let restored = hub.run(&RESTORE).json();
    assert_eq!(restored["peers"], json!(["newer", "newest", "rekeyed"]));
    assert_eq!(
        (&restored["handled_again"][0]["source"], &restored["handled_again"][1]),
        (&json!("newest"), &Value::Null)
    );
    let _serve = hub.serve();
    wait_until("they arrive again", || count(&hub, "sealpost_inbox WHERE source LIKE 'newe%'") == 2);
    for till in [&stolen, &rekeyed] {
        assert!(till.run(&["endpoint", "test", "hq"]).stdout.contains("does not know this box's key"));
    }
    Folder::with("").run(&["peer", "join", &code]).fails(2, "has been used");
    assert_eq!(count(&hub, "sealpost_inbox"), 2);
    assert_eq!(count(&hub, "sealpost_endpoints WHERE name = 'newest' AND NOT settings ->> 'personal_data'"), 1);
}

#[test]
fn it_names_the_messages_that_are_handled_again_and_keeps_a_skipped_one_skipped() {
    let shop = Folder::with("[endpoints.jobs]\nlocal = true\n");
    let serve = shop.serve();
    let [handled, skipped, _waiting] = ["1", "2", "3"].map(|order| emit(&shop, "order.paid", order));
    wait_until("all are in the inbox", || count(&shop, "sealpost_inbox") == 3);
    serve.stop("TERM").ok();
    shop.run(&["backup", "backup.db"]).ok();
    shop.connect().execute("UPDATE sealpost_inbox SET status = 'done' WHERE id = ?1", [&handled]).unwrap();
    shop.run(&["inbox", "skip", &skipped, "--yes"]).ok();

    let said = shop.run(&["restore", "backup.db", "--dry-run"]).ok();
    assert!(said.contains(&format!("handled again at the next start: 1 (jobs/{handled})")), "{said}");
    let again = json!([{ "source": "jobs", "id": handled, "is_in_backup": true }]);
    assert_eq!(shop.run(&RESTORE).json()["handled_again"], again);
    // Each is of another aggregate, so they arrive in any order.
    let statuses =
        "SELECT group_concat(i.status ORDER BY e.position) FROM sealpost_inbox i JOIN sealpost_events e USING (id)";
    assert_eq!(shop.query::<String>(statuses), "pending,skipped,pending");
}

#[test]
fn nothing_is_taken_from_a_file_that_is_damaged_older_or_of_another_shop() {
    let invite = |shop: &Folder, name: &str| shop.run(&["peer", "invite", name, "--url", "http://127.0.0.1:9"]).ok();
    let (shop, other) = (served(&erp(NOWHERE)), served(""));
    invite(&shop, "gone");
    shop.run(&["backup", "older.db"]).ok();
    shop.run(&["peer", "remove", "gone"]).ok();
    invite(&shop, "till");
    shop.run(&["backup", "backup.db"]).ok();
    shop.run(&["peer", "remove", "till"]).ok();
    for name in ["a", "b", "c", "d", "stranger"] {
        invite(&other, name);
    }
    let mut in_one_table = fs::read(shop.path("shop.db")).unwrap();
    let page: usize = shop.query("SELECT rootpage FROM sqlite_master WHERE name = 'sealpost_peers'");
    in_one_table[(page - 1) * 4096..][..8].fill(0xff);
    let [older, stranger] = [shop.path("older.db"), other.path("shop.db")].map(|path| fs::read(path).unwrap());

    for (what, replaced) in [("older", older), ("in part", in_one_table), ("whole", vec![7; 8192]), ("other", stranger)]
    {
        shop.write("shop.db", replaced);
        let restored = shop.run(&RESTORE).json();
        assert_eq!((&restored["keeps_decisions"], &restored["peers"]), (&json!(false), &json!(["till"])), "{what}");
        assert_eq!((peers(&shop), role(&shop)), (vec!["\"till\"".to_owned()], "live".to_owned()), "{what}");
    }
}

#[test]
fn decisions_are_taken_from_a_file_of_an_older_format_which_stays_as_it_is() {
    let shop = Folder::empty();
    shop.configure("");
    for name in ["shop.db", "backup.db"] {
        fs::copy("tests/proofs/old_files/format-2/shop.db", shop.path(name)).unwrap();
    }
    let skip =
        "UPDATE sealpost_deliveries SET state = 'skipped', due_at = NULL WHERE state IN ('pending', 'quarantined')
                AND NOT is_delayed";
    assert!(shop.connect().execute(skip, []).unwrap() > 0);
    let skipped = count(&shop, "sealpost_deliveries WHERE state = 'skipped'");
    let restored = shop.run(&RESTORE).json();
    assert_eq!(count(&shop, "sealpost_deliveries WHERE state = 'skipped'"), skipped);
    shop.run(&["status", "--db", restored["replaced"].as_str().unwrap()]).fails(1, "is in format 2");
    let files = fs::read_dir(shop.path("")).unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(files.filter(|name| name.to_string_lossy().contains(".partial")).count(), 0);
}

#[test]
fn the_wrong_backup_and_then_the_right_one_loses_no_skip_or_cancel() {
    let shop = Folder::with(&erp(NOWHERE));
    shop.run(&["backup", "wrong.db"]).ok();
    let skipped = emit(&shop, "skipped", "1");
    shop.run(&["emit", "cancelled", "{}", "--key", "cart", "--delay", "1h"]).ok();
    shop.run(&["backup", "backup.db"]).ok();
    shop.run(&["quarantine", "skip", &skipped, "--yes"]).ok();
    shop.run(&["cancel", "cart"]).ok();
    for backup in ["wrong.db", "wrong.db", "backup.db"] {
        shop.run(&["restore", backup, "--yes"]).ok();
    }
    assert_eq!(outcomes(&shop), "cancelled erp cancelled, skipped erp skipped");
}

#[test]
fn an_original_that_was_amended_since_is_not_sent() {
    let receiver = Receiver::ok();
    let shop = Folder::with(&erp(&receiver.url("/")));
    let amend = |id: &str| shop.run(&["quarantine", "amend", id, "--patch", r#"{"amount":50}"#, "--yes"]).ok();
    let arrived = emit(&shop, "arrived", "1");
    shop.run(&["backup", "first.db"]).ok();
    amend(&arrived);
    let serve = shop.serve();
    wait_until("the correction arrives", || count(&shop, "sealpost_deliveries WHERE state = 'delivered'") == 1);
    serve.stop("TERM").ok();
    shop.run(&["restore", "first.db", "--yes"]).ok();

    let waited = emit(&shop, "waited", "2");
    shop.run(&["backup", "backup.db"]).ok();
    amend(&waited);
    for _ in 0..2 {
        shop.run(&RESTORE).ok();
        assert_eq!(outcomes(&shop), "arrived erp skipped, waited erp quarantined");
    }
    assert!(shop.run(&["explain", &waited]).ok().contains("amend it again"));
}

#[test]
fn a_message_that_came_since_and_was_skipped_or_erased_is_known_when_its_till_sends_it_again() {
    let (hub, till) = (Folder::with(SERVER), Folder::with(""));
    let (serve, url) = serve_hub(&hub);
    join(&hub, &url, "till", &till);
    hub.run(&["backup", "backup.db"]).ok();
    let [skipped, erased, _] = ["1", "2", "3"].map(|order| emit(&till, "sale.made", order));
    let _till = till.serve();
    wait_until("all arrive", || count(&hub, "sealpost_inbox") == 3);
    serve.stop("TERM").ok();
    hub.connect().execute("UPDATE sealpost_inbox SET status = 'done' WHERE id = ?1", [&erased]).unwrap();
    hub.run(&["inbox", "skip", &skipped, "--yes"]).ok();
    hub.run(&["erase", "order/2", "--yes"]).ok();

    assert_eq!(hub.run(&RESTORE).json()["handled_again"], json!([]));
    let _serve = hub.serve();
    wait_until("the third arrives again", || count(&hub, "sealpost_inbox WHERE aggregate_id = '3'") == 1);
    let messages =
        "SELECT group_concat(status || iif(body IS NULL, ' erased', '') ORDER BY aggregate_id) FROM sealpost_inbox";
    assert_eq!(hub.query::<String>(messages), "skipped,skipped erased,pending");
}

#[test]
fn the_replaced_file_is_a_copy_unless_it_is_put_back() {
    let shop = served("");
    shop.run(&["backup", "backup.db"]).ok();
    let replaced = shop.run(&RESTORE).json()["replaced"].as_str().unwrap().to_owned();
    assert_eq!(shop.run(&["status", "--json", "--db", &replaced]).json()["role"], "copy");
    fs::rename(replaced, shop.path("shop.db")).unwrap();
    assert_eq!(role(&shop), "live");
}

#[test]
fn a_replaced_file_that_is_older_than_the_backup_is_a_copy_too() {
    let shop = served("");
    shop.run(&["backup", "older.db"]).ok();
    shop.run(&["endpoint", "add", "erp", NOWHERE, "--secret", "env:SECRET"]).ok();
    shop.run(&["backup", "backup.db"]).ok();
    shop.write("shop.db", fs::read(shop.path("older.db")).unwrap());
    let restored = shop.run(&RESTORE).json();
    assert_eq!((&restored["keeps_decisions"], &restored["role"]), (&json!(false), &json!("live")));
    assert_eq!(shop.run(&["status", "--json", "--db", restored["replaced"].as_str().unwrap()]).json()["role"], "copy");
}
