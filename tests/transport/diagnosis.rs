use std::time::Duration;

use sealpost::{BodyFormat, Endpoint, Stage};
use serde_json::json;

use crate::support::{Answer, Receiver, SECRET};
use crate::{assert_accepted, assert_fails, erp};

#[test]
fn a_test_sends_one_signed_event() {
    let receiver = Receiver::ok();
    let diagnosis = erp(&receiver).test();
    assert_eq!((diagnosis.failed, diagnosis.http_status), (None, Some(200)));
    let [request] = &receiver.requests()[..] else { panic!("not one request") };
    assert_eq!((&request.json()["type"], &request.json()["id"]), (&json!("sealpost.test"), &json!(request.id())));
    assert!(request.header("webhook-signature").unwrap().starts_with("v1,"));
}

#[test]
fn a_test_fills_the_fields_of_the_url_in_every_format() {
    let receiver = Receiver::ok();
    for format in [BodyFormat::Envelope, BodyFormat::Payload, BodyFormat::Form] {
        assert_accepted(&Endpoint::unsigned("api", receiver.url("/{aggregate.id}/{data.a.b}")).body(format));
        assert_eq!(receiver.requests().pop().unwrap().path, "/test/test");
    }
}

#[test]
fn a_closed_port_is_named_and_credentials_are_not() {
    let receiver = Receiver::ok();
    receiver.go_down();
    let endpoint = Endpoint::new("erp", format!("http://ann:hunter2@{}/?key=hunter2", receiver.address()), SECRET);
    assert_fails(&endpoint, Stage::Connection, &format!("{}: Connection refused", receiver.address()));
}

#[test]
fn a_name_is_looked_up_and_its_addresses_are_guarded() {
    let receiver = Receiver::ok();
    let endpoint = Endpoint::new("erp", format!("http://localhost:{}", receiver.address().port()), SECRET);
    assert_fails(&endpoint.clone().public_only(true), Stage::Dns, "is not a public address");
    assert_eq!(receiver.connections(), 0);
    assert_accepted(&endpoint);
}

#[test]
fn a_refusal_shows_its_status_and_a_printable_excerpt() {
    let receiver = Receiver::script([Answer::status(401).body("bad\x1b[2Jsignature")]);
    let report = serde_json::to_value(erp(&receiver).test()).unwrap();
    assert_eq!((&report["failed"], &report["http_status"]), (&json!("status"), &json!(401)));
    assert!(report["detail"].as_str().unwrap().starts_with("401 \"bad [2Jsignature\"; check the secret"), "{report}");
}

#[test]
fn an_answer_that_never_ends_or_makes_no_sense_is_cut_off() {
    let drip = |start, again: &str| Answer::Endless { start, again: again.into(), pause: Duration::from_millis(20) };
    for answer in [Answer::Stall, drip("HTTP/1.1 200 OK\r\nx: ", "x"), drip("", "HTTP/1.1 102 Wait\r\n\r\n")] {
        let receiver = Receiver::script([answer]);
        assert_fails(&erp(&receiver).timeout(Duration::from_millis(500)), Stage::Answer, "no answer within 500ms");
    }
    for (answer, cause) in [
        (Answer::HangUp, "closed before an answer"),
        (Answer::Raw(b"HTTP/1.1 200 OK\r\nx".into()), "closed before an answer"),
        (Answer::Raw(b"220 mail ready\r\n".into()), "not valid HTTP"),
        (Answer::Raw(b"HTTP/1.1 200 OK\r\ncontent-length: -1\r\n\r\n".into()), "not valid HTTP"),
        (Answer::status(200).header("x", &"x".repeat(33_000)), "headers are over"),
    ] {
        assert_fails(&erp(&Receiver::script([answer])), Stage::Answer, cause);
    }
}

#[test]
fn a_2xx_counts_whatever_follows_it() {
    let endless =
        |start, again: &[u8], ms| Answer::Endless { start, again: again.into(), pause: Duration::from_millis(ms) };
    for answer in [
        endless("HTTP/1.1 200 OK\r\n\r\n", &[0; 65_536], 0),
        endless("HTTP/1.1 200 OK\r\ncontent-length: 999999999999\r\n\r\n", b"x", 20),
        endless("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n", &[b'0'; 65_536], 0),
        endless("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n0\r\n", b"x: y\r\n", 0),
        Answer::Raw(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nnonsense\r\n".into()),
        Answer::Raw(b"HTTP/1.0 200 OK\r\ncontent-length: 10\r\n\r\nshort".into()),
        Answer::status(200).header("x", &"x".repeat(32_000)),
    ] {
        assert_accepted(&erp(&Receiver::script([answer])).timeout(Duration::from_secs(2)));
    }
}

#[test]
fn a_test_shows_what_each_rule_gave() {
    let api = Receiver::start(|_| Answer::status(200).body(r#"{"userErrors":["no such SKU"]}"#));
    let endpoint = erp(&api).retry_when("response.json.busy").quarantine_when("response.json.userErrors");
    let diagnosis = endpoint.success_when("response.json.ok").test();
    assert_eq!(diagnosis.failed, Some(Stage::Status));
    let given = Vec::from_iter(diagnosis.rules.iter().map(|(setting, given)| format!("{setting}: {given}")));
    assert_eq!(
        given,
        ["retry_when: false, since a field is missing", "quarantine_when: true", "success_when: not asked"]
    );
}
