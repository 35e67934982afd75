//! The commands, run as a person or cron would.

use crate::binary::Folder;

/// A shop with one event that is routed and that no endpoint wants.
fn with_a_finished_event(sections: &str) -> Folder {
    let folder = Folder::with(sections);
    folder.run(&["emit", "order.created", r#"{"name":"Kestrel Quill"}"#, "--aggregate", "order/42"]).ok();
    let store = sealpost::Store::open(folder.path("shop.db")).unwrap();
    store.add_endpoint(sealpost::Endpoint::custom("erp").types(["none"])).unwrap();
    folder
}

fn events(folder: &Folder) -> i64 {
    folder.query("SELECT count(*) FROM sealpost_outbox")
}

#[test]
fn a_plain_prune_follows_the_config_without_asking() {
    let folder = with_a_finished_event("");
    assert_eq!(folder.run(&["prune", "--json"]).json()["events"], 0);
    folder.configure("[retention]\npayloads = \"1ms\"\narchive = \"old\"");
    assert_eq!(folder.run(&["prune", "--json", "--dry-run"]).json()["events"], 1);
    assert!(folder.run(&["prune"]).ok().contains("pruned 1 events"));
    assert_eq!((events(&folder), folder.path("old").read_dir().unwrap().count()), (0, 1));
}

#[test]
fn a_short_retention_by_hand_asks_first() {
    let folder = with_a_finished_event("");
    folder.run(&["prune", "--older-than", "1ms"]).fails(2, "delete 1 events");
    assert_eq!(events(&folder), 1);
    folder.run(&["prune", "--older-than", "1ms", "--yes"]).ok();
    assert_eq!(events(&folder), 0);
}

#[test]
fn a_config_with_keys_shorter_than_payloads_is_refused() {
    let folder = Folder::empty();
    folder.configure("[retention]\nkeys = \"7d\"");
    folder.run(&["init"]).fails(2, "less time than payloads");
}

#[test]
fn restore_refuses_a_file_that_another_process_has_open_then_prints_the_window() {
    let folder = with_a_finished_event("");
    let taken_at = folder.run(&["backup", "copy.db", "--json"]).json()["taken_at"].clone();
    folder.run(&["emit", "order.paid", "{}"]).ok();
    let other = folder.connect();
    other.execute_batch("SELECT * FROM sealpost_version").unwrap();
    folder.run(&["restore", "copy.db", "--yes"]).fails(1, "is in use");
    drop(other);

    folder.run(&["restore", "copy.db", "--dry-run"]).ok();
    assert_eq!(events(&folder), 2);
    let said = folder.run(&["restore", "copy.db", "--yes"]).ok();
    assert!(said.contains(&format!("resend webhooks from {}", taken_at.as_str().unwrap())), "{said}");
    assert_eq!(events(&folder), 1);
}

#[test]
fn the_schema_needs_no_config_and_runs_as_one_script() {
    let folder = Folder::empty();
    folder.connect().execute_batch(&folder.run(&["schema"]).ok()).unwrap();
    folder.run(&["emit", "a.b", "{}", "--db", "shop.db"]).ok();
    assert_eq!(folder.run(&["schema", "--json"]).json(), serde_json::json!(sealpost::ops::schema()));
}
