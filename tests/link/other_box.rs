//! A box written from `docs/development/peer-protocol.md` alone, which then does what sealpost's own never would.

use std::io::{Read, Write};

use base64::Engine;
use flate2::Compression;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::helpers::{Hq, numbers, price, route};
use crate::support::{column, value};

struct OtherBox {
    key: Vec<u8>,
    challenge: Value,
    count: i64,
}

fn mac(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    Hmac::<sha2::Sha256>::new_from_slice(key).unwrap().chain_update(parts.concat()).finalize().into_bytes().to_vec()
}

/// The answer's content, or the word of a refusal.
fn post(hq: &mut Hq, key: &[u8], content: &[u8]) -> Result<Vec<u8>, String> {
    let signed = [&[1], &mac(key, &[b"id"])[..8], content].concat();
    let signature = mac(key, &[b"request", &signed]);
    let answer = hq.hub.respond(&[&signed[..], &signature].concat());
    if answer.status() != 200 {
        return Err(String::from_utf8_lossy(answer.body()).trim().to_owned());
    }
    let (content, theirs) = answer.body().split_at(answer.body().len() - 32);
    assert_eq!(theirs, mac(key, &[b"answer", &signature, content]));
    Ok(content.to_vec())
}

impl OtherBox {
    fn join(hq: &mut Hq, name: &str) -> Self {
        let code =
            base64::engine::general_purpose::URL_SAFE_NO_PAD.decode(&hq.code(name)["sealpost1_".len()..]).unwrap();
        assert_eq!(&code[16..code.len() - 4], b"\0https://hq.example");
        assert_eq!(post(hq, &code[..16], &[7; 16]).unwrap(), name.as_bytes());
        let mut joined = Self { key: mac(&code[..16], &[b"key", &[7; 16]]), challenge: json!(0), count: 0 };
        joined.challenge = joined.exchange(hq, json!({}), "").unwrap()[0]["challenge"].clone();
        joined
    }

    /// The answer's lines: its head, and if it has a batch, the columns and the first body.
    fn exchange(&mut self, hq: &mut Hq, mut head: Value, batch: &str) -> Result<Vec<Value>, String> {
        self.count += 1;
        (head["challenges"], head["caller"], head["count"]) = (json!([self.challenge]), json!(1), json!(self.count));
        let mut content = flate2::write::DeflateEncoder::new(Vec::new(), Compression::fast());
        content.write_all(format!("{head}\n{batch}").as_bytes()).unwrap();
        let (answer, mut plain) = (post(hq, &self.key, &content.finish().unwrap())?, String::new());
        flate2::read::DeflateDecoder::new(&answer[..]).read_to_string(&mut plain).unwrap();
        Ok(plain.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
    }
}

/// Sales with these ids and data, as the first entries of run 5.
fn columns(sales: &[(&str, &str)]) -> Value {
    let each = |value: Value| vec![value; sales.len()];
    let (ids, sizes): (Vec<_>, Vec<_>) = sales.iter().map(|(id, data)| (*id, data.len())).unzip();
    json!({
        "after": [0, 0], "through": [5, sales.len()], "id": ids, "size": sizes, "type": each(json!("sale.made")),
        "version": each(json!(1)), "time": each(json!(1000)), "origin": each(json!("mine")), "ordered": each(json!(false)),
        "aggregate_type": each(Value::Null), "aggregate_id": each(Value::Null), "sequence": each(Value::Null),
        "correlation_id": each(Value::Null), "content_type": each(Value::Null),
        "headers": each(json!({ "sealpost-source": "stripe" })),
    })
}

fn batch(sales: &[(&str, &str)]) -> String {
    format!("{}\n{}", columns(sales), String::from_iter(sales.iter().map(|(_, data)| *data)))
}

#[test]
fn it_sends_a_sale_and_acknowledges_a_price_and_gets_no_other_peers_events() {
    let mut hq = Hq::new();
    let (mut other, _) = (OtherBox::join(&mut hq, "other"), hq.till("till-1"));
    hq.emit([price(1), price(2).only_to("till-1")]);
    route(&hq.store);
    let answer =
        other.exchange(&mut hq, json!({ "want": 9999, "newer_field": 1 }), &batch(&[("s1", r#"{"n":4}"#)])).unwrap();
    assert_eq!(
        (&answer[0]["stored"], &answer[1]["type"], &answer[2]),
        (&json!(true), &json!(["price.changed"]), &json!({ "n": 1 }))
    );
    assert_eq!(numbers(&hq.store, "other"), [4]);
    assert_eq!(value::<Option<String>>(&hq.store, "SELECT headers FROM sealpost_inbox"), None);

    let answer =
        other.exchange(&mut hq, json!({ "want": 9999, "state": { "have": [answer[1]["through"]] } }), "").unwrap();
    assert_eq!((answer.len(), &answer[0]["state"]["have"]), (1, &json!([[5, 1]])));
    let states: Vec<String> = column(&hq.store, "SELECT endpoint || ' ' || state FROM sealpost_outcomes ORDER BY 1");
    assert_eq!(states, ["other delivered", "till-1 pending", "till-1 pending"]);
}

#[test]
fn an_event_that_cannot_be_read_is_quarantined_alone() {
    let mut hq = Hq::new();
    let mut other = OtherBox::join(&mut hq, "other");
    let (deep, long) = ("[".repeat(200) + &"]".repeat(200), "é".repeat(300));
    let sales = [("a", "1"), ("b", "{oops"), ("c", &deep), ("d\n\u{1b}", "1"), (&long, "1"), ("", "1"), ("e", "1")];
    assert_eq!(other.exchange(&mut hq, json!({}), &batch(&sales)).unwrap()[0]["stored"], true);
    let handled: Vec<String> = column(&hq.store, "SELECT id FROM sealpost_inbox WHERE status = 'pending' ORDER BY 1");
    assert_eq!((handled, hq.store.status().unwrap().inbox.quarantined), (vec!["a".to_owned(), "e".to_owned()], 5));

    // The same id, time and type, and another body.
    other.exchange(&mut hq, json!({}), &batch(&[("a", "2")])).unwrap();
    assert_eq!(hq.store.status().unwrap().inbox.quarantined, 6);
}

#[test]
fn a_batch_that_is_too_large_or_does_not_add_up_stores_nothing() {
    let mut hq = Hq::new();
    let mut other = OtherBox::join(&mut hq, "other");
    let changed = |column: &str, value: Value| {
        let mut columns = columns(&[("a", "1")]);
        columns[column] = value;
        format!("{columns}\n1")
    };
    for (batch, word) in [
        (batch(&[("a", &"1".repeat(11 << 20))]), "too_large"),
        (changed("origin", json!(["o".repeat(2 << 20)])), "too_large"),
        (batch(&[("a", "1"); 1001]), "damaged"),
        (changed("size", json!([2])), "damaged"),
        (changed("size", json!([0])), "damaged"),
        (changed("time", json!([])), "damaged"),
    ] {
        assert_eq!(other.exchange(&mut hq, json!({}), &batch), Err(word.to_owned()));
    }
    let after_a_gap = other.exchange(&mut hq, json!({}), &changed("after", json!([5, 9]))).unwrap();
    assert!(after_a_gap[0]["stored"] == false && numbers(&hq.store, "other").is_empty());
}

#[test]
fn what_it_reports_is_bounded_and_has_no_control_character() {
    let mut hq = Hq::new();
    let mut other = OtherBox::join(&mut hq, "other");
    let text = format!("\u{1b}[2J{}", "é".repeat(2000));
    let long = json!({ "mark": -1, "id": text, "type": text, "at": text, "cause": text, "since": i64::MIN });
    let items =
        Vec::from_iter([long].into_iter().chain((0..300).map(|mark| json!({ "mark": mark, "since": i64::MAX }))));
    let report = json!({ "host": text, "untaken": text, "quarantined": 301 });
    other.exchange(&mut hq, json!({ "report": report, "quarantine": items }), "").unwrap();
    let listed = hq.store.peer_quarantine("other", &Default::default()).unwrap();
    let kept = json!([listed[0], hq.store.peer("other").unwrap().host, hq.store.status().unwrap().alerts]).to_string();
    assert!(listed.len() == 100 && kept.len() < 3000 && !kept.contains("u001b"), "{kept}");
    assert_eq!(
        other.exchange(&mut hq, json!({ "report": { "host": "h".repeat(70_000) } }), ""),
        Err("too_large".into())
    );
}

#[test]
fn data_that_ends_its_envelope_cannot_bring_in_a_type_that_is_not_accepted() {
    let mut hq = Hq::new();
    let mut other = OtherBox::join(&mut hq, "other");
    hq.store.add_endpoint(hq.store.endpoint("other").unwrap().accept(["sale.*"])).unwrap();
    other.exchange(&mut hq, json!({}), &batch(&[("a", "1"), ("b", r#"1,"type":"refund.made""#)])).unwrap();
    let statuses: Vec<String> = column(&hq.store, "SELECT status FROM sealpost_inbox ORDER BY id");
    assert_eq!(statuses, ["pending", "quarantined"]);
}
