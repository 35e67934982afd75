//! Each provider's signature and labels.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sealpost::http::Request;
use sealpost::{Message, Order, Rejection, SampleRequest, SignatureEncoding, SignatureHash, Source, Verifier};
use serde_json::{Value, json};

use crate::helpers::InboxShop;

const BODY: &str = r#"{"id":"evt_1","n":1}"#;
const KEY: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
const PAYPAL_PEM: &str = include_str!("../support/paypal-throwaway.pem");

fn signing_sources(secret: &str) -> [Source; 11] {
    [
        Source::standard("s", secret),
        Source::stripe("s", secret),
        Source::shopify("s", secret),
        Source::github("s", secret),
        Source::woocommerce("s", secret),
        Source::square("s", secret, "https://example.com/hook"),
        Source::paddle("s", secret),
        Source::mollie("s", secret),
        Source::lemonsqueezy("s", secret),
        Source::paypal("s", secret).certificate(PAYPAL_PEM),
        Source::hmac("s", secret, "X-Signature"),
    ]
}

fn sample(source: &Source, body: impl Into<Vec<u8>>) -> SampleRequest {
    let topics = ["x-shopify-topic", "x-github-event", "x-wc-webhook-topic"];
    topics.iter().fold(SampleRequest::new(source, body), |request, &name| request.header(name, "order.updated"))
}

fn post(headers: &[(&str, &str)], body: &str) -> Request<Vec<u8>> {
    headers
        .iter()
        .fold(Request::post("/"), |request, &(name, value)| request.header(name, value))
        .body(body.into())
        .unwrap()
}

fn verify(source: &Source, request: &Request<Vec<u8>>) -> Result<Message, Rejection> {
    Verifier::new(source).unwrap().verify(request)
}

fn read(source: &Source, body: impl Into<Vec<u8>>) -> Message {
    verify(source, &sample(source, body).sign().unwrap()).unwrap()
}

/// Takes the vectors' signatures, which were made in 2023.
fn patient(source: Source) -> Source {
    source.tolerance(Duration::MAX)
}

#[test]
fn signatures_match_the_known_vectors() {
    let base64 = "gXivnghnvgseI1/KO9NVP2gWmjVUdhBUiF4qEki/CyQ=";
    for (source, header, expected) in [
        (patient(Source::standard("s", KEY)), "webhook-signature", "v1,e+ivtcVGS28ywk/WygR/sPu4wIIoN9/V/Af8xDtxvbg="),
        (
            patient(Source::stripe("s", "whsec_test")),
            "stripe-signature",
            "t=1700000000,v1=180efed470f69ea63d2145336828f968c61b2264f977a79fa77b058fec58b7b1",
        ),
        (
            Source::github("s", "test_secret"),
            "x-hub-signature-256",
            "sha256=8178af9e0867be0b1e235fca3bd3553f68169a3554761054885e2a1248bf0b24",
        ),
        (
            Source::lemonsqueezy("s", "test_secret"),
            "x-signature",
            "8178af9e0867be0b1e235fca3bd3553f68169a3554761054885e2a1248bf0b24",
        ),
        (Source::shopify("s", "test_secret"), "x-shopify-hmac-sha256", base64),
        (Source::woocommerce("s", "test_secret"), "x-wc-webhook-signature", base64),
        (
            patient(Source::paddle("s", "test_secret")),
            "paddle-signature",
            "ts=1700000000;h1=9d17732e65938e20799b124f1a7eebcbadf201eb520785afe3caf2c8c6e66ee3",
        ),
        (
            Source::square("s", "test_secret", "https://example.com/hook"),
            "x-square-hmacsha256-signature",
            "3WqYXtWhT4GjtRdWTeaHEVrT3JWZVfpNvdQFyFvDJS0=",
        ),
    ] {
        let time = UNIX_EPOCH + Duration::from_secs(1_700_000_000);
        let request = sample(&source, BODY).header("webhook-id", "msg_1").at(time).sign().unwrap();
        assert_eq!(request.headers()[header], expected);
        assert_eq!(verify(&source, &request).unwrap().body(), BODY.as_bytes());
    }
}

#[test]
fn any_changed_byte_is_refused() {
    for source in signing_sources(KEY) {
        let signed = sample(&source, BODY).sign().unwrap();
        for at in 0..BODY.len() {
            let mut request = signed.clone();
            request.body_mut()[at] ^= 1;
            assert_eq!(verify(&source, &request).unwrap_err(), Rejection::Signature, "{source:?}");
        }
    }
}

#[test]
fn an_old_secret_works_only_while_it_is_listed() {
    for (old, new) in signing_sources("whsec_b2xk").into_iter().zip(signing_sources(KEY)) {
        let request = sample(&old, BODY).sign().unwrap();
        assert_eq!(verify(&new, &request).unwrap_err(), Rejection::Signature);
        assert!(verify(&new.also_secret("whsec_b2xk"), &request).is_ok());
    }
}

#[test]
fn an_unsigned_request_is_told_which_header_it_lacks() {
    for source in signing_sources(KEY) {
        assert!(matches!(verify(&source, &post(&[], BODY)), Err(Rejection::MissingHeader { .. })), "{source:?}");
    }
}

#[test]
fn svix_headers_and_other_signature_versions_are_understood() {
    let signature = "v1a,AAAA v1,AAAA v1,e+ivtcVGS28ywk/WygR/sPu4wIIoN9/V/Af8xDtxvbg=";
    let request = post(&[("svix-id", "msg_1"), ("svix-timestamp", "1700000000"), ("svix-signature", signature)], BODY);
    assert_eq!(verify(&patient(Source::standard("s", KEY)), &request).unwrap().id(), "msg_1");
}

#[test]
fn stripe_takes_any_v1_item_and_no_other() {
    let source = patient(Source::stripe("s", "whsec_test"));
    let mac = "180efed470f69ea63d2145336828f968c61b2264f977a79fa77b058fec58b7b1";
    let with = |header: String| verify(&source, &post(&[("stripe-signature", &header)], BODY));
    assert!(with(format!("t=1700000000,v1=00,v0=11,v1={mac}")).is_ok());
    assert!(matches!(with(format!("t=1700000000,v0={mac}")), Err(Rejection::MalformedHeader { .. })));
    assert_eq!(with(format!("t=1700000001,v1={mac}")).unwrap_err(), Rejection::Signature);
    assert_eq!(with(format!("t=1700000000,v1={}", &mac[..2])).unwrap_err(), Rejection::Signature);
    assert_eq!(with("t=1700000000,v1=".into()).unwrap_err(), Rejection::Signature);
}

#[test]
fn mollie_may_repeat_its_header_during_a_rotation() {
    let (name, old) = ("x-mollie-signature", "sha256=00");
    let new = "sha256=8178af9e0867be0b1e235fca3bd3553f68169a3554761054885e2a1248bf0b24";
    let with = |headers: &[_]| verify(&Source::mollie("s", "test_secret"), &post(headers, BODY)).map(drop);
    assert_eq!(
        (with(&[(name, old), (name, new)]), with(&[(name, old), (name, old)])),
        (Ok(()), Err(Rejection::Signature))
    );
    let joined = post(&[(name, &format!("{old}, {new}"))], BODY);
    assert!(verify(&Source::mollie("s", "test_secret"), &joined).is_ok());
}

#[test]
fn paypals_signature_binds_its_headers_and_only_the_sources_certificate_counts() {
    let source = Source::paypal("s", "WH1").certificate(PAYPAL_PEM);
    let signed = sample(&source, BODY).sign().unwrap();
    assert_eq!(verify(&source, &signed).unwrap().header("paypal-transmission-sig"), None);
    for name in ["paypal-transmission-id", "paypal-transmission-time"] {
        let mut request = signed.clone();
        request.headers_mut().insert(name, 1.into());
        assert_eq!(verify(&source, &request).unwrap_err(), Rejection::Signature);
    }
    let other = rcgen::generate_simple_self_signed(["other".to_owned()]).unwrap().cert.pem();
    assert_eq!(verify(&source.certificate(other), &signed).unwrap_err(), Rejection::Signature);
    let unsignable = sample(&Source::paypal("s", "WH1"), BODY).sign().unwrap_err().to_string();
    assert!(unsignable.contains("openssl req"), "{unsignable}");
}

#[test]
fn a_time_in_the_future_is_skew_too() {
    let source = Source::paddle("s", KEY);
    let request = sample(&source, BODY).at(SystemTime::now() + Duration::from_secs(3600)).sign().unwrap();
    assert!(verify(&source, &request).unwrap_err().to_string().contains("s after this machine's time"));
}

#[test]
fn shopify_dedups_on_the_webhook_id_and_keeps_the_event_id() {
    let headers = [
        ("shopify-hmac-sha256", "gXivnghnvgseI1/KO9NVP2gWmjVUdhBUiF4qEki/CyQ="),
        ("shopify-webhook-id", "w1"),
        ("shopify-event-id", "e1"),
        ("shopify-topic", "orders/paid"),
    ];
    let message = verify(&Source::shopify("s", "test_secret"), &post(&headers, BODY)).unwrap();
    assert_eq!((message.id(), message.event_type()), ("w1", "orders/paid"));
    assert_eq!(message.aggregate(), Some(("orders", "evt_1")));
    assert_eq!((message.header("Shopify-Event-Id"), message.header("shopify-hmac-sha256")), (Some("e1"), None));
}

#[test]
fn a_github_form_is_verified_raw_and_read_decoded() {
    let source = Source::github("s", KEY);
    let form = "payload=%7B%22zen%22%3A%22keep+it+simple%22%7D";
    let request = sample(&source, form).header("content-type", "application/x-www-form-urlencoded").sign().unwrap();
    let message = verify(&source, &request).unwrap();
    assert_eq!((message.body(), message.flaw()), (form.as_bytes(), None));
    assert_eq!(message.json::<Value>().unwrap(), json!({ "zen": "keep it simple" }));
}

#[test]
fn woocommerce_orders_of_one_second_have_different_ids() {
    let source = Source::woocommerce("s", KEY);
    let id = |body| {
        let request = sample(&source, body).header("x-wc-webhook-delivery-id", "same").sign().unwrap();
        verify(&source, &request).unwrap().id().to_owned()
    };
    assert_ne!(id(r#"{"id":1}"#), id(r#"{"id":2}"#));
    assert_eq!(id(r#"{"id":1}"#), id(r#"{"id":1}"#));
}

/// Posts `{"id":7}` with each topic and delivery id, and returns the answers.
fn post_woocommerce(shop: &InboxShop, deliveries: &[(&str, &str)]) -> String {
    let post = |&(topic, delivery): &(&str, &str)| {
        let request = SampleRequest::new(&Source::woocommerce("s", KEY), r#"{"id":7}"#).event_type(topic).id(delivery);
        String::from_utf8(shop.receive(request).unwrap().into_body()).unwrap().trim().to_owned()
    };
    deliveries.iter().map(post).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_woocommerce_order_that_is_trashed_twice_gives_two_deletions() {
    let shop = InboxShop::new(Source::woocommerce("s", KEY));
    let deliveries = [("order.deleted", "1"), ("order.restored", "2"), ("order.deleted", "3"), ("order.deleted", "3")];
    assert_eq!(post_woocommerce(&shop, &deliveries), "stored stored stored duplicate");
}

#[test]
fn stripes_thin_and_full_events_share_one_order_in_whole_seconds() {
    let source = Source::stripe("s", KEY).order(Order::Latest);
    let mut shop = InboxShop::new(source.clone());
    let thin = |id, at| json!({ "id": id, "created": at, "related_object": { "type": "customer", "id": "cus_1" } });
    let full =
        |id, at| json!({ "id": id, "created": at, "data": { "object": { "object": "customer", "id": "cus_1" } } });
    for mut event in [
        thin("a", "2023-11-14T22:13:20.500Z"),
        full("b", 1_700_000_000),
        full("c", 1_700_000_001),
        thin("late", "2023-11-14T22:13:20.900Z"),
    ] {
        event["type"] = "order.updated".into();
        shop.receive(SampleRequest::new(&source, event.to_string())).unwrap();
        shop.run();
    }
    assert_eq!((shop.effects(), shop.statuses()), ("a b c".into(), "done done done stale".into()));
}

#[test]
fn woocommerce_decodes_entities_in_its_secret() {
    let request = sample(&Source::shopify("s", "a&b<'c"), BODY).sign().unwrap();
    let signature = request.headers()["x-shopify-hmac-sha256"].to_str().unwrap();
    let source = Source::woocommerce("s", "a&amp;b&lt;&#039;c");
    assert!(verify(&source, &post(&[("x-wc-webhook-signature", signature)], BODY)).is_ok());
}

#[test]
fn aggregates_and_sequences_are_found_where_each_provider_puts_them() {
    let second = 1_700_000_000_000_000;
    let [standard, stripe, shopify, _, woocommerce, square, paddle, mollie, lemonsqueezy, paypal, _] =
        signing_sources(KEY);
    for (source, body, aggregate, sequence) in [
        (standard, json!({ "aggregate": { "type": "order", "id": "42" }, "sequence": 3 }), ("order", "42"), 3),
        (
            stripe,
            json!({ "id": "e", "created": 7, "data": { "object": { "object": "charge", "id": "ch_1" } } }),
            ("charge", "ch_1"),
            7,
        ),
        (
            shopify,
            json!({ "id": u64::MAX, "updated_at": "2023-11-14T17:13:20-05:00" }),
            ("order", "18446744073709551615"),
            second,
        ),
        (woocommerce, json!({ "id": 7, "date_modified_gmt": "2023-11-14T22:13:20" }), ("order", "7"), second),
        (
            square,
            json!({ "event_id": "e", "created_at": "2023-11-14T22:13:20Z", "data": { "type": "payment", "id": "p" } }),
            ("payment", "p"),
            second,
        ),
        (
            paddle,
            json!({ "event_id": "e", "event_type": "transaction.paid", "occurred_at": "2023-11-14T22:13:20.000001Z", "data": { "id": "t" } }),
            ("transaction", "t"),
            second + 1,
        ),
        (
            mollie,
            json!({ "id": "e", "type": "payment-link.paid", "entityId": "pl_1", "createdAt": "2023-11-14T22:13:20.0Z" }),
            ("payment-link", "pl_1"),
            second,
        ),
        (
            lemonsqueezy,
            json!({ "data": { "type": "orders", "id": "1", "attributes": { "updated_at": "2023-11-14T22:13:20.000000Z" } } }),
            ("orders", "1"),
            second,
        ),
        (
            paypal,
            json!({ "id": "WH-1", "create_time": "2023-11-14T22:13:20Z", "resource_type": "capture", "resource": { "id": "C1" } }),
            ("capture", "C1"),
            second,
        ),
    ] {
        let message = read(&source, body.to_string());
        assert_eq!((message.aggregate(), message.sequence(), message.flaw()), (Some(aggregate), Some(sequence), None));
    }
}

#[test]
fn hmac_settings_can_describe_a_built_in_provider() {
    let described = Source::hmac("s", KEY, "Stripe-Signature")
        .separator(",")
        .prefix("v1=")
        .timestamp_at("item.t")
        .signed("{timestamp}.{body}");
    assert!(verify(&described, &sample(&Source::stripe("s", KEY), BODY).sign().unwrap()).is_ok());
}

#[test]
fn hmac_hashes_match_the_rfc_vectors() {
    // Test case 2 of RFC 2202 and of RFC 4231.
    let sha512 = "164b7a7bfcf819e2e395fbe73b56e0a387bd64222e831fd610270cd7ea250554\
                  9758bf75c05a994a6d034f65f8f0e6fdcaeab1a34d4a6b4b636e070a38bce737";
    for (hash, encoding, signature) in [
        (SignatureHash::Sha1, SignatureEncoding::Hex, "EFFCDF6AE5EB2FA2D27416D5F184DF9C259A7C79"),
        (SignatureHash::Sha1, SignatureEncoding::Base64, "7/zfauXrL6LSdBbV8YTfnCWafHk"),
        (SignatureHash::Sha512, SignatureEncoding::Hex, sha512),
    ] {
        let source = Source::hmac("s", "Jefe", "X-Sig").hash(hash).encoding(encoding).id_at("digest");
        let request = post(&[("x-sig", signature), ("content-type", "text/plain")], "what do ya want for nothing?");
        assert_eq!(verify(&source, &request).unwrap().flaw(), None);
    }
}

#[test]
fn hmac_labels_are_found_where_the_settings_say() {
    let source = Source::hmac("s", KEY, "X-Sig")
        .id_at("body.missing | body.events.1.id")
        .type_at("header.X-GitHub-Event")
        .version_at("body.v")
        .aggregate_at("parcel", "body.parcel");
    let message = read(&source, "\u{feff}{\"events\":[{},{\"id\":9}],\"v\":2,\"parcel\":\"p1\"}\r\n");
    assert_eq!((message.id(), message.event_type(), message.version()), ("9", "order.updated", 2));
    assert_eq!(message.aggregate(), Some(("parcel", "p1")));
}

#[test]
fn an_id_that_comes_again_with_another_type_is_quarantined_and_not_dropped() {
    let answers = |source: Source| {
        let shop = InboxShop::new(source.clone());
        let post = |event_type: &str| {
            let body = json!({ "id": 42, "type": event_type }).to_string();
            let answer = shop.receive(SampleRequest::new(&source, body).event_type(event_type)).unwrap();
            String::from_utf8(answer.into_body()).unwrap().trim().to_owned()
        };
        (["order.created", "order.paid", "order.paid", "order.created"].map(post).join(" "), shop)
    };
    let (said, mut shop) = answers(Source::hmac("s", KEY, "X-Sig"));
    assert_eq!(said, "stored quarantined duplicate duplicate");
    let id: String = shop.one("SELECT id FROM sealpost_inbox WHERE type = 'order.paid'");
    assert!(shop.get::<String>("reason", &id).contains("\"digest\""));
    shop.set_status(&id, "pending");
    assert_eq!(shop.effects(), format!("42 {id}"));

    // Whoever has seen a request could change that header.
    let (said, _) = answers(Source::hmac("s", KEY, "X-Sig").type_at("header.X-Type"));
    assert_eq!(said, "stored duplicate duplicate duplicate");
}

#[test]
fn a_token_comes_as_bearer_basic_auth_or_its_own_header() {
    let source = Source::token("s", "sesame").also_secret("till:open").keep_headers(["*"]);
    let with = |value| verify(&source, &post(&[("authorization", value)], BODY));
    // "any:sesame" and "till:open"
    for value in ["sesame", "Bearer sesame", "bearer  sesame", "Basic YW55OnNlc2FtZQ==", "Basic dGlsbDpvcGVu"] {
        assert_eq!(with(value).unwrap().header("authorization"), None);
    }
    // "x:open" and ":"
    for value in ["", "Bearer ", "Bearer sesam", "Basic eDpvcGVu", "Basic Og=="] {
        assert_eq!(with(value).unwrap_err(), Rejection::Token, "{value}");
    }
    let own = source.clone().header("X-Token");
    assert_eq!(verify(&own, &post(&[("x-token", "sesame")], BODY)).unwrap().header("x-token"), None);
    assert_eq!(read(&source, BODY).id(), "evt_1");
}

#[test]
fn a_signed_body_that_cannot_be_read_is_flagged_without_being_quoted() {
    let source = Source::stripe("s", KEY);
    let nested = |depth| format!(r#"{{"id":"a","x":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    for (body, flaw) in [
        ("card 4242".to_owned(), "not JSON"),
        (r#"{"card":4242}"#.to_owned(), "no usable id at body.id"),
        (r#"{"id":"4242\u001b[2J"}"#.to_owned(), "no usable id"),
        (nested(127), "more than 127 levels"),
        ("[".repeat(1_000_000), "more than 127 levels"),
    ] {
        let message = read(&source, body);
        assert!(message.flaw().unwrap().contains(flaw), "{:?}", message.flaw());
        assert!(!format!("{message:?} {:?}", message.flaw()).contains("4242"));
    }
    let deepest = read(&source, nested(126));
    assert!(deepest.flaw().is_none() && deepest.json::<Value>().is_ok());
}
