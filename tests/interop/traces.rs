//! Spans, as a collector gets them.

use serde_json::{Value, json};

use crate::binary::{Folder, Running, STRIPE, erp};
use crate::support::{Answer, Receiver, SECRET, wait_until};
use crate::tools::{ask, python};

fn serve(folder: &Folder, collector: &Receiver, variables: &[(&str, &str)]) -> Running {
    let mut command = folder.command(&["serve"]);
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url("")).envs(variables.iter().copied());
    let mut serve = Running::start(&mut command);
    serve.wait_for_log("ready");
    serve
}

fn spans(collector: &Receiver) -> Vec<Value> {
    let bodies = Vec::from_iter(collector.requests().iter().map(|request| hex::encode(&request.body)));
    serde_json::from_value(ask(python("tests/interop/spans.py"), &json!(bodies))).unwrap()
}

/// Each span's name and its parent's, once there are so many.
fn tree(collector: &Receiver, count: usize) -> Vec<String> {
    wait_until("the spans have come", || spans(collector).len() >= count);
    let spans = spans(collector);
    let line = |span: &Value| {
        let parent = spans.iter().find(|it| it["id"] == span["parent"]).map_or(&span["parent"], |it| &it["name"]);
        let failed = if span["failed"] == true { " failed" } else { "" };
        format!("{}{failed} < {}", span["name"].as_str().unwrap(), parent.as_str().unwrap())
    };
    let mut lines = Vec::from_iter(spans.iter().map(line));
    lines.sort();
    lines
}

/// Handles the one message that comes, in Python, and emits.
fn ship(folder: &Folder) {
    wait_until("a message has come", || folder.query::<i64>("SELECT count(*) FROM sealpost_inbox") > 0);
    let program = "import sqlite3, sealpost_outbox as s; db = sqlite3.connect('shop.db', timeout=30)
s.consume(db, '*', lambda _: s.emit(db, 'order.shipped', 'Kestrel'), until_idle=True)";
    let mut handler = folder.program(crate::tools::installed("python/bin/python"));
    Running::start(handler.env("PYTHONPATH", crate::tools::repository("clients/python")).args(["-c", program]))
        .wait()
        .ok();
}

#[test]
fn one_trace_goes_from_a_commit_on_a_box_to_a_handlers_emit_at_the_hub() {
    let (collector, warehouse) = (Receiver::ok(), Receiver::script([Answer::status(500).body("Kestrel"), 200.into()]));
    let shipping = erp(&warehouse.url("/in?key=Kestrel")) + "retry = ['10ms']\n";
    let (hub, till) = (Folder::with(&format!("{shipping}{STRIPE}")), Folder::with(""));
    let mut at_hub = serve(&hub, &collector, &[("OTEL_SERVICE_NAME", "hub"), ("OTEL_EXPORTER_OTLP_HEADERS", "key=k")]);
    let invitation = hub.run(&["peer", "invite", "till", "--url", &at_hub.url("receiving webhooks"), "--json"]).json();
    till.run(&["peer", "join", invitation["code"].as_str().unwrap(), "--as", "hq", "--send", "*"]).ok();
    let _on_till = serve(&till, &collector, &[]);
    let id = till.run(&["emit", "order.paid", r#"{"name":"Kestrel"}"#, "--correlation-id", "cart-7"]).ok();
    ship(&hub);

    assert_eq!(
        tree(&collector, 7),
        [
            "hub: commit order.shipped < sealpost: commit order.paid",
            "hub: handle till < hub: receive till",
            "hub: receive till < sealpost: commit order.paid",
            "hub: send erp < hub: commit order.shipped",
            "hub: send erp failed < hub: commit order.shipped",
            "sealpost: commit order.paid < ",
            "sealpost: send hq < sealpost: commit order.paid",
        ]
    );
    let trace = till.run(&["explain", id.trim(), "--json"]).json()["events"][0]["trace_id"].clone();
    assert!(spans(&collector).iter().all(|span| span["trace"] == trace));
    let (trace, shipped) = (trace.as_str().unwrap(), &warehouse.requests()[1]);
    assert!(hub.run(&["explain", id.trim()]).ok().contains(&format!("trace {trace}")));
    assert!(shipped.header("traceparent").unwrap().contains(trace) && shipped.json()["correlation_id"] == "cart-7");
    assert!(collector.requests().iter().any(|request| request.header("key") == Some("k")));
    for request in collector.requests() {
        let sent = String::from_utf8_lossy(&request.body);
        assert!(request.path == "/v1/traces" && !sent.contains("Kestrel") && !sent.contains(SECRET));
    }
}

#[test]
fn a_webhook_with_no_trace_starts_one() {
    let (collector, shop) = (Receiver::ok(), Folder::with(STRIPE));
    let mut running = serve(&shop, &collector, &[]);
    let to = running.url("receiving webhooks") + "/hooks/stripe";
    shop.pipe(br#"{"id": "evt_1", "type": "paid"}"#, &["inbox", "send", "stripe", "-", "--to", &to]).ok();
    ship(&shop);
    assert_eq!(
        tree(&collector, 3),
        [
            "sealpost: commit order.shipped < sealpost: receive stripe",
            "sealpost: handle stripe < sealpost: receive stripe",
            "sealpost: receive stripe < ",
        ]
    );
}

#[test]
fn of_two_serves_one_exports_each_commit_and_the_other_takes_over() {
    let (first, second, shop) = (Receiver::ok(), Receiver::ok(), Folder::with(""));
    let follower = serve(&shop, &first, &[]);
    shop.run(&["emit", "one", "{}"]).ok();
    assert_eq!(tree(&first, 1).len(), 1);
    let standby = serve(&shop, &second, &[]);
    shop.run(&["emit", "two", "{}"]).ok();
    // A `serve` that stops sends its last spans.
    standby.stop("TERM").ok();
    assert_eq!((tree(&first, 2).len(), second.requests().len()), (2, 0));

    let standby = serve(&shop, &second, &[]);
    follower.stop("TERM").ok();
    wait_until("the other exports", || {
        shop.run(&["emit", "three", "{}"]).ok();
        !second.requests().is_empty()
    });
    assert!(tree(&second, 1).iter().all(|span| span.starts_with("sealpost: commit three")));
    standby.stop("TERM").ok();
}

#[test]
fn the_sampler_follows_a_callers_choice() {
    let (collector, shop) = (Receiver::ok(), Folder::with(""));
    let running = serve(&shop, &collector, &[("OTEL_TRACES_SAMPLER", "parentbased_always_off")]);
    shop.run(&["emit", "own", "{}"]).ok();
    for (event_type, flags) in [("unsampled", "00"), ("sampled", "01")] {
        let parent = format!("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-{flags}");
        shop.run(&["emit", event_type, "{}", "--traceparent", &parent]).ok();
    }
    assert_eq!(tree(&collector, 1), ["sealpost: commit sampled < b7ad6b7169203331"]);
    running.stop("TERM").ok();
}

#[test]
fn a_collector_that_hangs_or_cannot_be_used_holds_no_event() {
    let collector = Receiver::start(|_| Answer::Stall);
    for (protocol, log) in [("http/protobuf", "spans were not exported"), ("grpc", "only as http/protobuf")] {
        let application = Receiver::ok();
        let shop = Folder::with(&erp(&application.url("/in")));
        let variables = [("OTEL_EXPORTER_OTLP_PROTOCOL", protocol), ("OTEL_EXPORTER_OTLP_TIMEOUT", "600000")];
        let running = serve(&shop, &collector, &variables);
        shop.run(&["emit", "first", "{}"]).ok();
        collector.wait_for(1);
        shop.run(&["emit", "second", "{}"]).ok();
        application.wait_for(2);
        let ran = running.stop("TERM");
        assert!(ran.code == Some(0) && ran.stderr.contains(log), "{ran:#?}");
    }
}
