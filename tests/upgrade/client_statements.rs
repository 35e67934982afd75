//! The SQL that the client libraries carry, so that their testing helpers need no binary.

use std::fs;

use serde_json::json;

use crate::current_schema::{COMMAND, repository};

const COPIES: [&str; 2] = ["clients/python/sealpost_outbox/statements.json", "clients/node/lib/statements.json"];

fn generate() -> String {
    let receive = fs::read_to_string(repository("clients/receive.sql")).unwrap();
    let receive = Vec::from_iter(receive.lines().filter(|line| !line.starts_with("--"))).join("\n");
    let receive = Vec::from_iter(receive.trim().split_terminator(';').map(str::trim));
    format!("{:#}\n", json!({ "receive": receive, "schema": sealpost::ops::schema() }))
}

pub fn rewrite() {
    COPIES.into_iter().for_each(|copy| fs::write(repository(copy), generate()).unwrap());
}

#[test]
fn the_clients_statements_are_up_to_date() {
    for copy in COPIES {
        assert!(fs::read_to_string(repository(copy)).unwrap() == generate(), "{copy} is out of date: run `{COMMAND}`");
    }
}
