//! Prometheus's own tool reads our metrics, and runs our alert rules on them.

use std::fs;

use sealpost::ops::AlertRules;
use sealpost::testing::Harness;
use sealpost::{Endpoint, Event, Inbox, Permanent, SampleRequest, Source};
use serde_json::{Value, json};

use crate::binary::{Folder, Running, SECRET};
use crate::tools::repository;

const MINUTE: std::time::Duration = std::time::Duration::from_secs(60);

/// A shop that has delivered an event whose type needs escapes.
fn healthy() -> Harness {
    let mut shop = Harness::new().unwrap();
    shop.store().add_endpoint(Endpoint::custom("erp")).unwrap();
    let inbox = Inbox::builder(shop.store()).source(Source::standard("pay", SECRET));
    shop.use_inbox(inbox.on("pay", "*", |_, _| Err(Permanent::new("no such order").into()))).unwrap();
    shop.store().write(|tx| tx.emit(Event::new("a \"b\" \\n {ö} \u{202e}", 1))).unwrap();
    shop.run_until_idle().unwrap();
    shop
}

fn troubled() -> Harness {
    let mut shop = healthy();
    for (status, count) in [(422, 1), (503, 1000)] {
        shop.transport("erp").respond(status.try_into().unwrap(), "");
        shop.store().write(|tx| (0..count).try_for_each(|n| tx.emit(Event::new("order.paid", n)).map(drop))).unwrap();
        let body = r#"{"type": "paid", "aggregate": {"type": "order", "id": "1"}, "sequence": 1}"#;
        shop.receive(SampleRequest::new(&Source::standard("pay", SECRET), body)).unwrap();
        shop.run_until_idle().unwrap();
    }
    shop.store().set_alert_rules(&AlertRules::default().silence("pay", MINUTE)).unwrap();
    shop.clock().advance(20 * MINUTE);
    shop
}

fn promtool(folder: &Folder, args: &[&str], input: &str) {
    folder.write("input", input);
    Running::start(folder.program("promtool").args(args).stdin(fs::File::open(folder.path("input")).unwrap()))
        .wait()
        .ok();
}

#[test]
fn promtool_accepts_the_metrics_of_the_library_and_of_the_command() {
    let folder = Folder::empty();
    for shop in [Harness::new().unwrap(), healthy(), troubled()] {
        let printed = folder.run(&["status", "--metrics", "--db", shop.store().path().to_str().unwrap()]).ok();
        for text in [shop.store().metrics().unwrap(), printed] {
            assert!(text.contains("\nsealpost_outbox_pending "));
            promtool(&folder, &["check", "metrics"], &text);
        }
    }
}

#[test]
fn each_rule_fires_on_a_troubled_shops_metrics_and_none_on_a_healthy_ones() {
    let (folder, rules) = (Folder::empty(), fs::read_to_string(repository("deploy/prometheus-rules.yml")).unwrap());
    folder.write("rules.yml", &rules);
    promtool(&folder, &["check", "rules", "rules.yml"], "");

    let firing = |name: &str| json!({ "labels": format!("{{alertname=\"{name}\"}}"), "value": 1 });
    let all: Vec<_> = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).map(firing).collect();
    // A paused shop needs no relay, so no shop can fire both of these rules.
    let but = |name: &str| Vec::from_iter(all.iter().filter(|rule| **rule != firing(name)).cloned());
    let paused = troubled();
    paused.store().pause_all(&sealpost::Actor::new("owner")).unwrap();
    assert!(all.len() > 2);
    let case = |shop: Harness, up: u8, expected: &[Value]| {
        let text = format!("{}up{{job=\"sealpost\"}} {up}", shop.store().metrics().unwrap());
        let steady = |line: &str| {
            let (series, value) = line.rsplit_once(' ').unwrap();
            json!({ "series": series, "values": format!("{value}+0x10") })
        };
        let expr = "count by (alertname) (ALERTS{alertstate=\"firing\"})";
        json!({
            "interval": "1m",
            "input_series": text.lines().filter(|line| !line.starts_with('#')).map(steady).collect::<Vec<_>>(),
            "promql_expr_test": [{ "expr": expr, "eval_time": "10m", "exp_samples": expected }],
        })
    };
    // JSON is YAML.
    let cases = [
        case(healthy(), 1, &[]),
        case(troubled(), 0, &but("SealpostPaused")),
        case(paused, 0, &but("SealpostRelayMissing")),
    ];
    let tests = json!({ "rule_files": ["rules.yml"], "tests": cases });
    folder.write("tests.yml", tests.to_string());
    promtool(&folder, &["test", "rules", "tests.yml"], "");
}
