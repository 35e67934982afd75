use serde_json::{Value, json};

use crate::binary::{Folder, Ran};

fn send(folder: &Folder, url: &str, secret: &str, body: &str) -> Ran {
    folder.pipe(body.as_bytes(), &["inbox", "send", "standard", "-", "--id", "m1", "--secret", secret, "--to", url])
}

#[test]
fn listen_prints_what_verifies_and_refuses_the_rest() {
    let folder = Folder::empty();
    let mut listen = folder.start(&["listen", "0", "--secret", "env:SECRET", "--count", "1"]);
    let url = listen.url("listening on");
    let body = r#"{"type":"order.paid","aggregate":{"type":"order","id":"42"},"sequence":2,"data":{"total":1.10}}"#;

    let refused = send(&folder, &url, &sealpost::Secret::generate().unwrap(), body);
    assert!(refused.code == Some(1) && refused.stdout.starts_with("401"), "{refused:?}");
    listen.wait_for_log("a wrong secret");

    assert!(send(&folder, &url, "env:SECRET", body).ok().starts_with("200"));
    assert_eq!(listen.wait().ok(), "order.paid  m1  order/42 #2  {\"total\":1.10}\n");
}

#[test]
fn a_senders_text_cannot_steer_the_terminal() {
    let folder = Folder::empty();
    let body = "{\"type\":\"a\u{202e}\",\r\n\"data\":{\"note\":\n\"\u{9b}2J\u{7f}\"}}";
    let printed = |format: &[&str], body| {
        let mut listen = folder.start(&[&["listen", "0", "--secret", "env:SECRET", "-n", "1"], format].concat());
        send(&folder, &listen.url("listening on"), "env:SECRET", body).ok();
        let line = listen.wait().ok();
        assert!(line.trim_end().chars().all(|c| matches!(c, ' '..='~')), "{line:?}");
        line
    };
    assert!(printed(&[], body).contains(r"\u{9b}2J"));
    assert!(printed(&[], "\u{1b}]0;title\u{7}").contains(r"\u{1b}]0;title"));
    let line: Value = serde_json::from_str(&printed(&["--json"], body)).unwrap();
    assert_eq!(line["body"]["data"], json!({ "note": "\u{9b}2J\u{7f}" }));
}
