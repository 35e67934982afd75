//! The manual's recipes work as printed.

use std::collections::{BTreeMap, BTreeSet};

use sealpost::{SampleRequest, Source, Verifier};
use serde_json::json;

use crate::support::SECRET;

#[test]
fn each_provider_has_a_recipe_that_verifies_its_own_request() {
    let pages = concat!(include_str!("../../docs/receiving.md"), include_str!("../../docs/providers.md"));
    let outages = pages.split("## When you are down").nth(1).unwrap().split("\n## ").next().unwrap();
    // Those with no recipe of their own need only a secret, and Square its URL.
    let plain = outages.split("\n| `").skip(2).map(|row| row.split('`').next().unwrap()).filter(|it| *it != "paypal");
    let plain = plain.map(|name| {
        let url = if name == "square" { "url = 'https://shop.example/hooks/square'" } else { "" };
        format!("[sources.{name}]\nprovider = '{name}'\nsecret = ''\n{url}")
    });
    let mut providers = BTreeSet::new();
    for block in pages.split("```toml\n").skip(1).map(str::to_owned).chain(plain) {
        let mut config: toml::Table = block.split("```").next().unwrap().parse().unwrap();
        let tables: BTreeMap<String, toml::Table> = config.remove("sources").unwrap().try_into().unwrap();
        for (name, mut table) in tables {
            providers.insert(table["provider"].to_string());
            let event = json!({
                "id": 1, "event_id": 1, "receipt": 1, "type": "t", "event_type": "t", "event": "t",
                "meta": { "event_name": "t" }, "eventCode": "t", "pspReference": 1, "success": "true",
                "resource_type": "t", "action": "t",
            });
            let (secret, body) = match table["provider"].as_str().unwrap() {
                "adyen" => ("00ff", json!({ "notificationItems": [{ "NotificationRequestItem": event }] })),
                provider if provider == "gocardless" || table.contains_key("each") => {
                    (SECRET, json!({ "events": [event] }))
                }
                _ => (SECRET, event),
            };
            if table.contains_key("webhook_id") {
                table.insert("certificate".into(), include_str!("../support/paypal-throwaway.pem").into());
            } else {
                table["secret"] = secret.into();
            }
            let source = table.try_into::<Source>().unwrap().named(name);
            let event_type = if source.name() == "gocardless" { "t.t" } else { "t" };
            let request = SampleRequest::new(&source, body.to_string()).event_type(event_type).sign().unwrap();
            let message = Verifier::new(&source).unwrap().verify_all(&request).unwrap().remove(0);
            assert_eq!((message.event_type(), message.flaw()), (event_type, None), "{source:?}");
        }
    }
    assert_eq!(providers.len(), 14);
}

/// The hint is compiled only into a build without the feature, which these tests never are in CI.
#[test]
fn a_build_without_nats_gives_the_manuals_install_command() {
    let command = include_str!("../../docs/nats.md").lines().find(|line| line.starts_with("cargo install")).unwrap();
    assert!(command.contains("--path .") && include_str!("../../src/transport/open.rs").contains(command));
}
