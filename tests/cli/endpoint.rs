use crate::binary::{Folder, erp};
use crate::support::{Receiver, wait_until};

#[test]
fn changes_reach_a_running_relay() {
    let receiver = Receiver::ok();
    let folder = Folder::with("");
    let _serve = folder.serve();
    let add = |path: &str| {
        let settings = "--secret env:SECRET --types order.*,refund.* --set timeout=30s --set headers.X-Shop=north";
        folder.run(
            &[&["endpoint", "add", "erp", &receiver.url(path)][..], &settings.split(' ').collect::<Vec<_>>()].concat(),
        )
    };
    assert_eq!(add("/old").ok(), "added erp\n");
    folder.run(&["emit", "user.created", "{}"]).ok();
    let first = folder.run(&["emit", "refund.created", "{}"]).ok();
    let request = &receiver.wait_for(1)[0];
    assert_eq!((request.id(), request.header("x-shop")), (first.trim(), Some("north")));

    folder.run(&["endpoint", "pause", "erp", "--reason", "moving house"]).ok();
    folder.run(&["emit", "order.created", "{}"]).ok();
    let listed = || folder.run(&["endpoint", "list", "--json"]).json()[0].take();
    wait_until("only the second is pending", || listed()["pending"] == 1);
    assert_eq!(listed()["state"], "paused");
    assert_eq!(add("/new").ok(), "updated erp\n");
    assert_eq!(folder.run(&["endpoint", "resume", "erp", "--json"]).json()["changed"], true);
    assert_eq!(receiver.wait_for(2)[1].path, "/new");
    let pause: String = folder.query("SELECT actor || ': ' || reason FROM sealpost_audit WHERE action = 'pause'");
    assert_eq!(pause, "tester: moving house");
}

#[test]
fn a_new_secret_is_shown_once_and_never_replaced_by_accident() {
    let folder = Folder::with("");
    let add = ["endpoint", "add", "erp", "http://ann:hunter2@127.0.0.1:9/hooks?key=hunter2", "--json"];
    assert!(folder.run(&add).json()["secret"].as_str().unwrap().starts_with("whsec_"));
    folder.run(&add).fails(2, "would not know a new secret");
    for list in [folder.run(&["endpoint", "list"]).ok(), folder.run(&["endpoint", "list", "--json"]).ok()] {
        assert!(
            list.contains("http://127.0.0.1:9/hooks") && !list.contains("hunter2") && !list.contains("whsec_"),
            "{list}"
        );
    }
    assert_ne!(folder.run(&["endpoint", "secret"]).ok(), folder.run(&["endpoint", "secret"]).ok());
}

#[test]
fn a_bad_setting_adds_nothing() {
    let folder = Folder::with("");
    for (setting, cause) in
        [("colour=red", "unknown key `colour`"), ("concurrency=0", "concurrency"), ("timeout=5", "duration")]
    {
        folder.run(&["endpoint", "add", "erp", "http://127.0.0.1:9", "--set", setting]).fails(2, cause);
    }
    folder.run(&["endpoint", "pause", "erp"]).fails(1, "erp");
}

#[test]
fn removing_an_endpoint_with_a_backlog_needs_the_flag() {
    let folder = Folder::with(&erp("http://127.0.0.1:9"));
    folder.run(&["emit", "order.created", "{}"]).ok();
    folder.run(&["endpoint", "remove", "erp"]).fails(2, "--cancel-backlog");
    folder.run(&["endpoint", "remove", "erp", "--cancel-backlog"]).fails(2, "undelivered event");
    folder.run(&["endpoint", "remove", "erp", "--cancel-backlog", "--dry-run"]).ok();
    let removed = folder.run(&["endpoint", "remove", "erp", "--cancel-backlog", "--yes", "--reason", "sold", "--json"]);
    assert!(removed.stderr.contains("sealpost.toml also has erp"), "{removed:?}");
    assert_eq!(removed.json()["cancelled"], 1);
    let delivery: String = folder.query("SELECT state || ': ' || reason FROM sealpost_deliveries");
    assert_eq!(delivery, "cancelled: tester removed the endpoint: sold");
}

#[test]
fn test_says_which_step_failed() {
    let receiver = Receiver::script([200, 401]);
    let folder = Folder::empty();
    folder.configure(&erp(&receiver.url("/hooks")));
    let test = || folder.run(&["endpoint", "test", "erp"]);
    assert!(test().ok().starts_with("erp: accepted with 200"));
    let refused = test();
    assert!(refused.code == Some(1) && refused.stdout.contains("status failed"), "{refused:?}");
    receiver.go_down();
    assert!(test().stdout.contains("connection failed"));
}
