//! Adding an endpoint connects to nothing, so no host named here is contacted.

use std::time::Duration;

use sealpost::{BodyFormat, Endpoint, OAuth2, OnQuarantine, Store};
use serde_json::{Value, json};

use crate::support::SECRET;

const URL: &str = "https://erp.test/hooks";

fn erp() -> Endpoint {
    at(URL)
}

fn at(url: &str) -> Endpoint {
    Endpoint::new("erp", url, SECRET)
}

fn configured(table: Value) -> Endpoint {
    serde_json::from_value::<Endpoint>(table).unwrap().named("erp")
}

#[track_caller]
fn assert_refused(cases: impl IntoIterator<Item = (Endpoint, &'static str)>) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path().join("shop.db")).unwrap();
    for (endpoint, cause) in cases {
        let message = store.add_endpoint(endpoint).expect_err(cause).to_string();
        assert!(message.starts_with("endpoint \"erp\": ") && message.contains(cause), "no {cause:?} in: {message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
    assert!(store.endpoints().unwrap().is_empty());
}

#[test]
fn the_config_and_the_builder_say_the_same() {
    let table = json!({
        "url": URL, "secret": [SECRET, SECRET], "types": ["order.*"], "retry": ["5s"], "timeout": "1 min",
        "concurrency": 2, "rate_limit": "600/min", "success_codes": [302], "quarantine_codes": [400],
        "on_quarantine": "skip", "body": "form", "method": "PUT", "headers": { "X-Key": "env:KEY" },
        "quote_idempotency_key": true, "reply": true, "idempotency_window": "1m", "shadow": true, "impact": "{count}",
        "auth": { "oauth2": { "token_url": "env:A", "client_id": "env:B", "client_secret": "file:c", "scope": "s" } },
        "tls": { "ca": "ca.pem", "certificate": "a.pem", "key": "b.pem" }, "proxy": "env:PROXY",
        "public_only": true, "allow_link_local": true, "subject": "a.b", "success_when": "response.json.ok",
    });
    let minute = Duration::from_secs(60);
    let built = erp().secrets([SECRET, SECRET]).types(["order.*"]).retry([Duration::from_secs(5)]).timeout(minute);
    let built = built.concurrency(2).rate_limit(600, minute).success_codes([302]).quarantine_codes([400]);
    let built = built.on_quarantine(OnQuarantine::Skip).body(BodyFormat::Form).method("PUT").header("X-Key", "env:KEY");
    let built = built.quote_idempotency_key(true).reply(true).idempotency_window(minute).shadow(true).impact("{count}");
    let built = built.oauth2(OAuth2::new("env:A", "env:B", "file:/etc/shop/c").scope("s")).proxy("env:PROXY");
    let built = built.ca("/etc/shop/ca.pem").client_certificate("/etc/shop/a.pem", "/etc/shop/b.pem");
    let built = built.public_only(true).allow_link_local(true).subject("a.b").success_when("response.json.ok");
    assert_eq!(format!("{:?}", configured(table).relative_to("/etc/shop")), format!("{built:?}"));
}

#[test]
fn a_config_with_a_misspelt_or_missing_key_names_it() {
    for (table, cause) in [
        (json!({ "url": URL, "timout": "1s" }), "unknown field `timout`"),
        (json!({ "url": URL, "tls": { "cert": "a.pem" } }), "unknown field `cert`"),
        (json!({ "url": URL, "auth": { "basic": { "username": "a" } } }), "unknown field `username`"),
        (json!({ "url": URL, "auth": { "bearer": "a", "basic": { "user": "b" } } }), "exactly one way"),
        (json!({ "url": URL, "rate_limit": 10 }), "\"10/s\""),
        (json!({ "secret": SECRET }), "missing field `url`"),
    ] {
        let message = serde_json::from_value::<Endpoint>(table).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_pace_that_cannot_work_is_refused() {
    assert_refused([
        (erp().concurrency(0), "concurrency is 0"),
        (erp().concurrency(1025), "concurrency is 1025"),
        (erp().timeout(Duration::ZERO), "timeout is 0s"),
        (erp().timeout(Duration::MAX), "timeout is"),
        (erp().retry([Duration::MAX]), "a wait in retry"),
        (erp().retry([Duration::ZERO; 1001]), "retry has 1001 waits"),
        (erp().rate_limit(0, Duration::from_secs(1)), "rate_limit allows nothing"),
        (erp().rate_limit(1, Duration::ZERO), "rate_limit is 0s"),
        (erp().idempotency_window(Duration::MAX), "idempotency_window is"),
        (erp().success_codes([99]), "success_codes: 99"),
        (erp().success_codes([422]), "holds 422, which also means success"),
        (erp().types(["a, b"]), "not a type pattern"),
        (erp().impact("{cuont} orders"), "impact"),
    ]);
}

#[test]
fn a_url_that_cannot_work_is_refused_without_its_credentials() {
    assert_refused([
        (at(" "), "url is empty"),
        (at("ann:hunter2@erp.test/hooks"), "url \"erp.test/hooks\" has no scheme"),
        (at("ftp://erp.test/?key=hunter2"), "unknown scheme"),
        (at("https://erp.test:99999"), "no valid host and port"),
        (at("https://ann:hunter2/x@erp.test"), "no valid host and port"),
        (at("https://bücher.test"), "write the host in ASCII"),
        (at("https://erp.test/#hunter2"), "'#'"),
        (at("https://{aggregate.id}.erp.test/"), "field in its host"),
        (at("https://erp.test/{aggregate}"), "unknown field {aggregate}"),
        (at("https://erp.test/{data.}"), "unknown field {data.}"),
        (at("https://erp.test/{id"), "unmatched brace"),
        (at(&format!("{URL}/{}", "x".repeat(8000))), "too long"),
        (at("env:SEALPOST_NEVER_SET"), "is not set"),
        (at("http://169.254.7.7/"), "allow_link_local"),
        (at("http://[::1]/").public_only(true), "not a public address"),
        (at("env:HOME").public_only(true), "url is a reference"),
        (erp().oauth2(OAuth2::new("http://[fe80::7]/", "id", "hunter2")), "token_url"),
    ]);
}

#[test]
fn credentials_and_headers_that_cannot_work_are_refused() {
    assert_refused([
        (configured(json!({ "url": URL })), "set unsigned = true"),
        (configured(json!({ "url": URL, "secret": SECRET, "unsigned": true })), "has a secret and is unsigned"),
        (erp().secrets(["hunter2!"]), "not a Standard Webhooks secret"),
        (erp().secrets(["env:SEALPOST_NEVER_SET"]), "\"env:SEALPOST_NEVER_SET\" is not set"),
        (erp().method("FETCH"), "method \"FETCH\""),
        (erp().header("X-Key: hunter2", "x"), "header \"X-Key\" has no valid name"),
        (erp().header("X-Key", "hunter2\r\nX-Other: 1"), "header \"X-Key\" cannot be sent"),
        (erp().header("Content-Length", "1"), "one that sealpost manages"),
        (erp().header("X-Key", "1").header("x-key", "2"), "given twice"),
        (erp().header("Authorization", "hunter2").bearer_auth("hunter2"), "keep one of them"),
        (erp().basic_auth("ann:hunter2", ""), "holds a colon"),
        (erp().proxy("socks5://ann:hunter2@proxy.test"), "not an http:// or https:// proxy"),
    ]);
}

#[test]
fn a_setting_that_would_do_nothing_is_refused() {
    assert_refused([
        (erp().proxy("proxy.test:3128").public_only(true), "cannot be kept through a proxy"),
        (at("http://erp.test").ca("ca.pem"), "tls has no effect"),
        (erp().subject("orders"), "subject has no effect"),
        (erp().nats_credentials("hunter2"), "needs a nats:// URL"),
        (Endpoint::custom("erp").public_only(true), "public_only has no effect"),
    ]);
}

#[cfg(not(feature = "nats"))]
#[test]
fn a_nats_url_names_the_missing_feature() {
    assert_refused([(at("nats://broker.test"), "needs the `nats` feature")]);
    let folder = tempfile::tempdir().unwrap();
    let source = sealpost::Source::nats("orders", sealpost::NatsStream::new("nats://broker.test", "EVENTS"));
    let inbox = sealpost::Inbox::builder(&Store::open(folder.path().join("shop.db")).unwrap()).source(source).start();
    assert!(inbox.unwrap_err().to_string().contains("source \"orders\": NATS needs the `nats` feature"));
}

#[cfg(feature = "nats")]
#[test]
fn nats_settings_that_cannot_work_are_refused() {
    let nats = || at("nats://broker.test");
    assert_refused([
        (at("nats://hunter2@broker.test/orders"), "with no path"),
        (nats().subject("orders.*"), "cannot be published to"),
        (nats().subject("orders..{id}"), "cannot be published to"),
        (nats().subject("orders.{kind}"), "unknown field {kind}"),
        (nats().reply(true), "reply has no effect"),
        (nats().header("Nats-Rollup", "all"), "starts with Nats-"),
        (nats().nats_credentials("hunter2"), "neither a .creds file"),
    ]);
}

#[test]
fn each_kind_takes_only_its_own_keys() {
    let mail = json!({ "from": "a@a.test", "to": "b@a.test", "subject": "Hi", "text": "Hello" });
    let mut kinds = vec![
        ("an HTTP endpoint", json!({ "url": URL, "unsigned": true })),
        ("a local endpoint", json!({ "local": true })),
        ("a peer", json!({ "peer": true })),
    ];
    kinds.extend(cfg!(unix).then(|| ("a command", json!({ "command": ["true"] }))));
    kinds.extend(cfg!(feature = "mail").then(|| ("a mail endpoint", json!({ "url": "smtp://a.test", "mail": mail }))));
    kinds.extend(cfg!(feature = "nats").then(|| ("a NATS endpoint", json!({ "url": "nats://broker.test" }))));
    for (key, value, takers) in [
        ("method", json!("PUT"), "HTTP"),
        ("success_codes", json!([302]), "HTTP"),
        ("subject", json!("orders"), "NATS"),
        ("headers", json!({ "X-Key": "1" }), "HTTP NATS"),
        ("proxy", json!("none"), "HTTP peer"),
        ("reply", json!(true), "HTTP command"),
        ("public_only", json!(true), "HTTP NATS mail"),
        ("idempotency_window", json!("0s"), "HTTP NATS mail command"),
        ("body", json!("payload"), "HTTP NATS command local peer"),
        ("batch", json!({ "max": 10 }), "HTTP command"),
        ("timeout", json!("1s"), "HTTP NATS mail command local"),
        ("reply", json!(false), "HTTP NATS mail command local peer"),
    ] {
        for (kind, mut table) in kinds.clone() {
            table[key] = value.clone();
            let refusal = configured(table).check().err().map(|error| error.to_string());
            let is_taken = takers.split(' ').any(|taker| kind.contains(taker));
            let is_misplaced = (key, kind) == ("headers", "a mail endpoint");
            let hint = if is_misplaced { "write it as mail.headers" } else { "remove the setting" };
            let expected = format!("endpoint \"erp\": {key} has no effect on {kind}\n  {hint}");
            assert_eq!(refusal, (!is_taken).then_some(expected), "{key} on {kind}");
        }
    }
}

#[cfg(feature = "nats")]
#[test]
fn a_url_behind_a_reference_has_the_kind_of_its_scheme() {
    let folder = tempfile::tempdir().unwrap();
    let behind = |name: &str, url: &str| {
        std::fs::write(folder.path().join(name), url).unwrap();
        at(&format!("file:{name}")).relative_to(folder.path())
    };
    let (http, nats) = (behind("http", URL), behind("nats", "nats://broker.test"));
    for endpoint in [http.clone().method("PUT"), nats.clone(), nats.clone().subject("orders")] {
        endpoint.check().unwrap();
    }
    assert_refused([
        (http.subject("orders"), "subject has no effect on an HTTP endpoint"),
        (nats.method("PUT"), "method has no effect on a NATS endpoint"),
    ]);
}
