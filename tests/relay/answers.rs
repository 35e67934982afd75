//! Receivers that say no inside a 2xx, and the rules that judge answers.

use sealpost::http::Response;
use sealpost::ops::Reveal;
use sealpost::{Endpoint, Outcome};
use serde_json::{Value, json};

use crate::about;
use crate::helpers::RelayShop;
use crate::support::{DAY, HOUR, MINUTE, SECRET, response};

const REFUSAL: &str = r#"{"ok":false,"error":"not_in_channel"}"#;

/// An unsigned endpoint with these settings, as a config spells them.
fn api(mut settings: Value) -> Endpoint {
    settings["url"] = "https://erp.test/".into();
    settings["unsigned"] = settings.get("secret").is_none().into();
    serde_json::from_value::<Endpoint>(settings).unwrap().named("erp")
}

/// The state after one answer, the attempts spent, and the reason.
fn result(settings: Value, status: u16, body: &[u8]) -> String {
    let mut shop = RelayShop::with(api(settings));
    let answer = Response::builder().status(status).header("X-Result", "stored").body(body.to_vec()).unwrap();
    shop.erp.answer(move |_| Outcome::Response(answer.clone()));
    shop.send([about(1)]);
    shop.text("SELECT concat_ws(' ', state, spent, reason) FROM sealpost_deliveries")
}

#[test]
fn an_unsigned_endpoints_no_inside_a_2xx_is_a_failure() {
    for body in [
        REFUSAL.as_bytes(),
        br#" {"success": false, "data": {"id": 7}}"#,
        br#"{"errors":[{"message":"Throttled"}],"extensions":{"cost":1}}"#,
        br#"{"data":null,"errors":"no such shop"}"#,
        b"\xef\xbb\xbf{\"ok\":false,\"error\":\"ung\xfcltig\"}",
    ] {
        assert_eq!(result(json!({}), 200, body), "pending 1", "{}", body.escape_ascii());
    }
    for body in [
        "",
        "ok",
        "{not JSON}",
        r#"[{"ok":false}]"#,
        r#"{"ok":true}"#,
        r#"{"order":{"success":false}}"#,
        r#"{"errors":[]}"#,
        r#"{"errors":null}"#,
        r#"{"errors":["one field is old"],"data":{"id":7}}"#,
    ] {
        assert_eq!(result(json!({}), 201, body.as_bytes()), "delivered 0", "{body}");
    }
    for settings in [json!({ "secret": SECRET }), json!({ "reply": true })] {
        assert_eq!(result(settings, 200, REFUSAL.as_bytes()), "delivered 0");
    }
}

#[test]
fn explain_shows_the_answer_and_the_reason_does_not_quote_it() {
    let mut shop = RelayShop::with(api(json!({ "retry": ["1m"], "idempotency_window": "0s" })));
    shop.erp.answer(|_| response(200, REFUSAL));
    let id = shop.send([about(1)]).remove(0);
    for _ in ["retrying", "quarantined"] {
        let explained = |reveal| shop.store.explain(&id, reveal).unwrap();
        assert!(explained(Reveal::Answers).events[0].deliveries[0].summary.contains("not_in_channel"));
        assert!(!json!(explained(Reveal::Nothing)).to_string().contains("not_in_channel"));
        shop.pass(HOUR);
    }
    assert_eq!(shop.text("SELECT reason FROM sealpost_deliveries"), "out of retries: it said no, with status 200");
}

#[test]
fn the_status_does_not_call_a_no_inside_a_200_just_200() {
    let mut shop = RelayShop::with(api(json!({ "retry": ["1m"] })));
    shop.erp.answer(|_| response(200, REFUSAL));
    shop.send([about(1)]);
    let summary = shop.store.status().unwrap().stuck.remove(0).summary;
    assert!(summary.contains("ago: it said no, with status 200; next try"), "{summary}");
}

#[test]
fn a_no_to_every_event_is_an_outage() {
    let mut shop = RelayShop::with(api(json!({ "retry": ["1m"] })));
    shop.erp.answer(|_| response(200, REFUSAL));
    shop.send((0..20).map(about));
    shop.pass_in_steps(DAY, HOUR);
    assert_eq!((shop.count("pending"), shop.is_away()), (20, true));
    shop.erp.answer(|_| response(200, r#"{"ok":true}"#));
    shop.pass(MINUTE);
    assert_eq!(shop.count("delivered"), 20);
}

#[test]
fn success_when_takes_the_place_of_that_rule() {
    for (rule, status, body, expected) in [
        ("response.status == 200", 200, REFUSAL, "delivered 0"),
        ("response.json.errors is not defined", 200, r#"{"data":{},"errors":[1]}"#, "pending 1"),
        ("response.json.errors is not defined", 200, r#"{"data":{}}"#, "delivered 0"),
        ("response.text == 'OK'", 200, "OK", "delivered 0"),
        ("response.text == 'OK'", 200, "ERR 7", "pending 1"),
        ("response.headers['X-RESULT'] == 'stored'", 204, "", "delivered 0"),
        ("true", 500, "", "pending 1"),
        ("response.json.ok", 503, "", "pending 0"),
    ] {
        assert_eq!(result(json!({ "success_when": rule }), status, body.as_bytes()), expected, "{rule}: {body}");
    }
    let signed = json!({ "success_when": "response.json.ok", "secret": SECRET, "success_codes": [302] });
    assert_eq!(result(signed, 302, REFUSAL.as_bytes()), "pending 1");
}

#[test]
fn an_answer_that_success_when_cannot_judge_is_an_unknown_outcome() {
    for (rule, body, cause) in [
        ("response.json.ok", r#"{"name":"Ann"}"#, "has no field response.json.ok"),
        ("response.json.errors is not defined", "<h1>Sign in, Ann</h1>", "is not JSON"),
        ("response.json.errors is not defined", "", "is not JSON"),
        ("response['errors'] is not defined", r#"{"errors":[1]}"#, "cannot read"),
    ] {
        let result = result(json!({ "success_when": rule }), 200, body.as_bytes());
        assert!(result.starts_with("quarantined 0 outcome unknown") && result.contains(cause), "{result}");
        assert!(!result.contains("Ann") && !result.contains("event"), "{result}");
    }
}

#[test]
fn a_success_when_that_cannot_work_is_refused() {
    for (rule, cause) in [
        ("", "success_when is empty"),
        ("response.json.ok ==", "success_when does not parse"),
        ("response.jsn.ok", "success_when has the unknown field `response.jsn`"),
        ("data.ok", "success_when has the unknown variable `data`"),
    ] {
        let error = api(json!({ "success_when": rule })).check().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let local: Endpoint = serde_json::from_value(json!({ "local": true, "success_when": "true" })).unwrap();
    assert!(local.named("timers").check().unwrap_err().to_string().contains("success_when has no effect"));
    assert!(api(json!({ "when": "response.status == 200" })).check().is_err());
}

fn shopify() -> Value {
    json!({
        "retry_when": "response.json.errors[0].extensions.code == 'THROTTLED'",
        "quarantine_when": "response.json.data.set.userErrors",
        "success_when": "response.json.errors is not defined",
    })
}

const THROTTLED: &str = r#"{"errors":[{"extensions":{"code":"THROTTLED"}}]}"#;
const USER_ERRORS: &str = r#"{"data":{"set":{"userErrors":[{"field":"sku"}]}}}"#;

#[test]
fn the_rules_are_asked_in_order_and_only_of_their_statuses() {
    let refused = |status| format!("quarantined 0 refused: its answer meets quarantine_when, with status {status}");
    for (status, body, expected) in [
        (200, THROTTLED, "pending 0"),
        (400, THROTTLED, "pending 0"),
        (422, THROTTLED, "pending 0"),
        (200, r#"{"errors":[{"extensions":{"code":"THROTTLED"}}],"data":{"set":{"userErrors":[1]}}}"#, "pending 0"),
        (200, USER_ERRORS, &refused(200)),
        (400, USER_ERRORS, &refused(400)),
        (429, USER_ERRORS, "pending 0"),
        (401, USER_ERRORS, "pending 0"),
        (500, USER_ERRORS, "pending 1"),
        (200, r#"{"data":{"set":{"userErrors":[]}}}"#, "delivered 0"),
        (200, r#"{"data":{"set":null}}"#, "delivered 0"),
        (200, r#"{"errors":[]}"#, "pending 1"),
        (200, r#"{"errors":"no such shop"}"#, "pending 1"),
        (200, r#"{"errors":[{"message":"no such field"}],"data":null}"#, "pending 1"),
        (404, "<h1>Not found</h1>", "pending 1"),
    ] {
        assert_eq!(result(shopify(), status, body.as_bytes()), expected, "{status} {body}");
    }
}

#[test]
fn a_missing_field_makes_only_its_own_alternative_false() {
    let rule = "response.json.set.errors or (response.json.a or response.json.b) or response.json.or == 'a or b'";
    for (body, expected) in
        [(r#"{"or":"a or b"}"#, "quarantined"), (r#"{"a":0,"b":1}"#, "quarantined"), ("{}", "delivered")]
    {
        let result = result(json!({ "quarantine_when": rule }), 200, body.as_bytes());
        assert!(result.starts_with(expected), "{body}: {result}");
    }
    for rule in ["not response.json.ok", "response.json.state != 'done'"] {
        assert_eq!(result(json!({ "retry_when": rule }), 200, b"{}"), "delivered 0", "{rule}");
    }
}

#[test]
fn an_answer_that_the_first_rules_cannot_read_is_no_success() {
    for setting in ["retry_when", "quarantine_when"] {
        let rules = json!({ setting: "response.json.errors", "secret": SECRET });
        for body in ["<h1>Sign in</h1>", &THROTTLED[..20]] {
            let result = result(rules.clone(), 200, body.as_bytes());
            assert!(result.starts_with(&format!("quarantined 0 outcome unknown: {setting}")), "{result}");
        }
        assert_eq!(result(rules, 204, b""), "delivered 0");
    }
    let rules = |success| json!({ "retry_when": "response.json.busy", "success_when": success });
    assert_eq!(result(rules("response.text == 'OK'"), 200, b"OK"), "delivered 0");
    let mut shop = RelayShop::with(api(rules("true")));
    shop.erp.answer(|_| Outcome::CutShort(Response::new(br#"{"busy":true"#.to_vec())));
    shop.send([about(1)]);
    assert_eq!(shop.text("SELECT cause FROM sealpost_deliveries"), "outcome-unknown");
}

#[test]
fn the_usual_refusals_count_beside_the_first_rules() {
    assert_eq!(
        result(json!({ "retry_when": "response.json.error == 'ratelimited'" }), 200, REFUSAL.as_bytes()),
        "pending 1"
    );
}

#[test]
fn throttling_spends_no_attempt_however_long_it_lasts() {
    let mut settings = shopify();
    (settings["retry"], settings["idempotency_window"]) = (json!([]), json!("0s"));
    let mut shop = RelayShop::with(api(settings));
    shop.bad_orders_get(|| response(200, THROTTLED));
    shop.send([about("bad"), about("bad")]);
    for _ in 0..24 {
        shop.pass(HOUR);
    }
    assert_eq!(shop.count("pending"), 2);
    shop.erp.answer(|_| response(200, "{}"));
    shop.pass(HOUR);
    assert_eq!(shop.count("delivered"), 2);
}

#[test]
fn a_rule_that_cannot_be_read_is_refused_by_its_name() {
    for setting in ["retry_when", "quarantine_when"] {
        for (rule, cause) in
            [("", "is empty"), ("response.json.a or", "does not parse at line 1"), ("data.a", "has the unknown")]
        {
            let error = api(json!({ setting: rule })).check().unwrap_err().to_string();
            assert!(error.contains(&format!("{setting} {cause}")), "{error}");
        }
        let local: Endpoint = serde_json::from_value(json!({ "local": true, setting: "true" })).unwrap();
        assert!(local.named("timers").check().unwrap_err().to_string().contains("has no effect"));
    }
}
