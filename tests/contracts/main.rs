//! Contracts: breaches, personal fields, schemas and their changes, and the commands.

#![cfg(feature = "contracts")]

#[cfg(feature = "cli")]
#[path = "../support/binary.rs"]
mod binary;
#[path = "../support/mod.rs"]
mod support;

mod breaches;
#[cfg(feature = "cli")]
mod commands;
mod drafts;
mod forwarded;
mod personal;
mod schemas;

use sealpost::Contract;
use serde_json::json;
use support::Shop;

fn paid() -> Contract {
    let guest = json!({ "properties": { "name": { "type": "string" }, "age": { "minimum": 0 } } });
    let properties = json!({
        "total": { "type": "integer" },
        "email": { "type": "string" },
        "guests": { "items": guest },
        "points": { "additionalProperties": { "type": "integer" } },
    });
    Contract::new("order.paid", "checkout")
        .schema(1, json!({ "required": ["total"], "properties": properties }))
        .personal(["data.email", "data.guests[].name"])
}

fn bodies(shop: &mut Shop, endpoint: &str) -> Vec<String> {
    let attempts = shop.harness.transport(endpoint).attempts();
    attempts.into_iter().map(|sent| String::from_utf8(sent.body).unwrap()).collect()
}
