//! Input as people type it gives the clean result, or a message that names the cause.

use std::time::Duration;

use sealpost::ops::Retention;
use serde_json::json;

use crate::binary::{Folder, Running, SECRET};

#[test]
fn a_secret_with_a_trailing_newline_and_a_provider_in_capitals_verify_what_the_clean_ones_sign() {
    let source = |name: &str, provider: &str, secret: &str| {
        format!("[sources.{name}]\nprovider = \"{provider}\"\nsecret = \"{secret}\"\n")
    };
    let sources = [
        source("file", "STRIPE", "file:my keys/stripe key"),
        source("variable", "Stripe", "env:PASTED"),
        source("literal", " stripe ", &format!("{SECRET}\\n")),
    ];
    let folder = Folder::empty();
    folder.configure(&format!("[server]\nlisten = \"127.0.0.1:0\"\n{}", sources.concat()));
    folder.write("my keys/stripe key", format!("{SECRET}\r\n"));
    folder.write("my event.json", r#"{"id": "evt_1", "type": "a"}"#);
    let mut serve = Running::start(folder.command(&["serve"]).env("PASTED", format!("{SECRET}\n")));
    let url = serve.url("receiving webhooks");
    for name in ["file", "variable", "literal"] {
        let to = format!("{url}/hooks/{name}");
        folder.run(&["inbox", "send", "STRIPE", "my event.json", "--secret", SECRET, "--to", &to]).ok();
    }
    assert_eq!(folder.query::<i64>("SELECT count(*) FROM sealpost_inbox"), 3);
}

#[test]
fn a_duration_means_the_same_in_the_config_and_in_a_flag() {
    for (text, seconds) in [("5m", 300), ("5 min", 300), ("1h30m", 5400), ("1h 30M", 5400)] {
        let folder = Folder::with(&format!("[retention]\npayloads = \"{text}\""));
        let stored = sealpost::Store::open(folder.path("shop.db")).unwrap().retention().unwrap();
        assert_eq!(json!(stored), json!(Retention::default().payloads(Duration::from_secs(seconds))), "{text}");
        folder.run(&["emit", "a", "{}", "--delay", text]).ok();
        assert_eq!(folder.query::<f64>("SELECT delay_seconds FROM sealpost_outbox"), seconds as f64, "{text}");
        assert!(folder.run(&["events", "--since", text]).ok().contains("pending"));
        assert_eq!(folder.run(&["events", "--until", text]).ok(), "nothing matches\n");
    }
}

#[test]
fn a_payload_file_that_is_nearly_json_is_told_its_slip() {
    let folder = Folder::with(&crate::binary::erp("http://127.0.0.1:9/"));
    let id = folder.run(&["emit", "a", "{}"]).ok();
    for (text, cause) in [
        ("```json\n{}\n```", "backticks"),
        ("{\r\n  \"é\": 1 // checked\r\n}", "line 2 column 11 (JSON has no comments)"),
        ("{\"total\": NaN}", "no NaN"),
        ("{\"total\": -Infinity}", "or Infinity"),
        ("{'id': 1}", "double quotes"),
        ("{“id”: 1}", "double quotes"),
        ("{\"id\":\u{a0}1}", "no-break space"),
        ("{\"id\": 1,\n}", "comma after the last"),
        ("{\"é", "EOF"),
    ] {
        folder.write("order.json", text);
        folder.run(&["emit", "a", "--file", "order.json"]).fails(1, cause);
        folder.run(&["quarantine", "amend", id.trim(), "--yes", "--file", "order.json"]).fails(2, cause);
        folder.run(&["quarantine", "amend", id.trim(), "--yes", "--patch", "@order.json"]).fails(2, cause);
    }
}
