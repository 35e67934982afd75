use crate::binary::{Folder, STRIPE, erp};
use crate::support::Receiver;

const EVENT: &str = r#"{"id": "evt_1", "type": "payment_intent.succeeded"}"#;

#[test]
fn inbox_send_finds_the_configs_server_and_a_repeat_adds_no_row() {
    let folder = Folder::with(STRIPE);
    let mut serve = folder.serve();
    let address = serve.url("receiving webhooks").replace("http://", "");
    folder.configure(&STRIPE.replace("127.0.0.1:0", &address));
    folder.write("event.json", EVENT);
    for _ in 0..2 {
        assert_eq!(folder.run(&["inbox", "send", "stripe", "event.json", "--json"]).json()["http_status"], 200);
    }
    let rows: String =
        folder.query("SELECT group_concat(concat_ws(' ', id, status, duplicates, body)) FROM sealpost_inbox");
    assert_eq!(rows, format!("evt_1 pending 1 {EVENT}"));

    folder.run(&["inbox", "send", "paypal", "event.json"]).fails(2, "no source \"paypal\"");
    serve.stop("TERM").ok();
    folder.run(&["inbox", "send", "stripe", "event.json"]).fails(1, "cannot post");
}

#[test]
fn each_source_has_its_own_size_limit_and_refusals_are_logged() {
    let roomy = "[sources.roomy]\nprovider = \"stripe\"\nsecret = \"env:SECRET\"\n";
    let folder = Folder::with(&format!("{STRIPE}max_bytes = 100\n{roomy}"));
    let mut serve = folder.serve();
    let url = serve.url("receiving webhooks");
    folder.write("event.json", format!("{EVENT}{}", " ".repeat(1_500_000)));
    folder.write("small.json", EVENT);
    let status = |file: &str, source: &str, secret: &str| {
        let to = format!("{url}/hooks/{source}");
        folder.run(&["inbox", "send", "stripe", file, "--secret", secret, "--to", &to]).stdout[..3].to_owned()
    };
    assert_eq!(status("event.json", "stripe", "env:SECRET"), "413");
    assert!(serve.wait_for_log("over the size limit").contains("/hooks/stripe"));
    assert_eq!(status("small.json", "stripe", "wrong"), "401");
    assert_eq!(status("small.json", "paypal", "env:SECRET"), "404");
    assert_eq!(folder.query::<i64>("SELECT count(*) FROM sealpost_inbox"), 0);
    assert_eq!(status("event.json", "roomy", "env:SECRET"), "200");
}

#[test]
fn a_source_forwards_to_an_endpoint_of_the_same_config() {
    let application = Receiver::ok();
    let folder = Folder::with(&format!("{}types = []\n{STRIPE}forward = \"erp\"", erp(&application.url("/stripe"))));
    let mut serve = folder.serve();
    let to = serve.url("receiving webhooks") + "/hooks/stripe";
    folder.pipe(EVENT.as_bytes(), &["inbox", "send", "stripe", "-", "--to", &to]).ok();
    assert_eq!(application.wait_for(1)[0].text(), EVENT);
}

#[test]
fn paypal_and_lists_of_events_work_from_the_config() {
    let folder = Folder::empty();
    folder.write("keys/test.pem", include_str!("../support/paypal-throwaway.pem"));
    folder.configure(&format!(
        "{STRIPE}[sources.paypal]\nprovider = 'paypal'\nwebhook_id = 'WH1'\ncertificate = 'file:keys/test.pem'\n\
         [sources.lemon]\nprovider = 'lemonsqueezy'\nsecret = 'key'\n\
         [sources.till]\nprovider = 'token'\nsecret = 'key'\neach = 'body.events'"
    ));
    folder.write("event.json", r#"{"id":"WH-1","events":[{"id":1},{"id":2}]}"#);
    let mut serve = folder.serve();
    let url = serve.url("receiving webhooks");
    for (source, answer) in [("paypal", "stored"), ("lemon", "stored"), ("till", "2 stored")] {
        let to = format!("{url}/hooks/{source}");
        assert_eq!(
            folder.run(&["inbox", "send", source, "event.json", "--to", &to, "--json"]).json()["answer"],
            answer
        );
    }
}

#[test]
fn a_message_that_is_done_is_handled_again_only_when_that_is_confirmed() {
    let folder = Folder::with(&format!("{STRIPE}order = \"latest\""));
    let (mut serve, db) = (folder.serve(), folder.connect());
    let to = serve.url("receiving webhooks") + "/hooks/stripe";
    let handle = || db.execute("UPDATE sealpost_inbox SET status = 'done' WHERE status = 'pending'", []).unwrap();
    for n in [1, 2] {
        let event =
            format!(r#"{{"id":"evt_{n}","type":"paid","created":{n},"data":{{"object":{{"object":"o","id":"1"}}}}}}"#);
        folder.pipe(event.as_bytes(), &["inbox", "send", "stripe", "-", "--to", &to]).ok();
        handle();
    }
    let statuses =
        || folder.query::<String>("SELECT group_concat(status ORDER BY sequence) FROM sealpost_inbox WHERE sequence");
    folder.run(&["inbox", "retry", "evt_1"]).fails(1, "nothing to retry");
    assert!(folder.run(&["inbox", "retry", "evt_1", "--again"]).fails(2, "--yes").contains("a second time"));
    assert_eq!(folder.run(&["inbox", "retry", "--all", "--again", "--yes"]).code, Some(2));
    assert_eq!(statuses(), "done,done");

    folder.run(&["inbox", "retry", "evt_1", "--again", "--yes"]).ok();
    assert_eq!(statuses(), "pending,done");
    handle();
    assert_eq!(statuses(), "done,done");
    assert!(folder.run(&["audit"]).ok().contains("inbox retry again"));
}
