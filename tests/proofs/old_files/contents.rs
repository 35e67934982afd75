//! All that the API reports of the two files, as JSON.

use std::collections::BTreeSet;

use sealpost::ops::{AuditFilter, EventSearch, MessageSearch, Reveal};
use sealpost::{Store, internals};
use serde_json::{Value, json};

use crate::sim::Sim;

/// Words for people, which a release may change.
const WORDING: [&str; 3] = ["summary", "next", "bound"];

pub fn of(sim: &Sim) -> Value {
    let (shop, mut events, mut messages) = (&sim.shop, EventSearch::default(), MessageSearch::default());
    (events.limit, events.reveal) = (Some(1000), Reveal::Payloads);
    (messages.limit, messages.reveal) = (Some(1000), Reveal::Payloads);
    let endpoints =
        shop.endpoints().unwrap().into_iter().map(|endpoint| internals::settings(&endpoint).unwrap().stored);
    let mut contents = json!({
        "events": shop.events(&events).unwrap().items,
        "messages": sim.warehouse().messages(&messages).unwrap().items,
        "endpoints": endpoints.map(|stored| stored.parse().unwrap()).collect::<Vec<Value>>(),
        "replays": shop.replays(usize::MAX).unwrap(),
        "captures": shop.captures().unwrap(),
        "retention": shop.retention().unwrap(),
        "audit": shop.audit_log(&AuditFilter::default()).unwrap(),
    });
    drop_wording(&mut contents);
    contents
}

fn drop_wording(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_wording),
        Value::Object(fields) => {
            fields.retain(|name, _| !WORDING.contains(&name.as_str()));
            fields.values_mut().for_each(drop_wording);
        }
        _ => {}
    }
}

/// A later release may report more fields, but must report the old ones as they were.
pub fn differences(then: &Value, now: &Value, path: &str) -> Vec<String> {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => {
            then.iter().flat_map(|(name, then)| differences(then, &now[name], &format!("{path}/{name}"))).collect()
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            (0..then.len()).flat_map(|at| differences(&then[at], &now[at], &format!("{path}/{at}"))).collect()
        }
        _ if then == now => Vec::new(),
        _ => vec![format!("{path} was {then}, and is {now}")],
    }
}

/// The statement that made each table, index, view and trigger, without its comments and layout.
pub fn schema(store: &Store) -> BTreeSet<String> {
    let bare = |sql: String| {
        let words = sql.lines().flat_map(|line| line.split("--").next().unwrap().split_whitespace());
        words.collect::<Vec<_>>().join(" ")
    };
    let statements = store.read(|file| {
        let mut query = file.prepare("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")?;
        Ok(query.query_map([], |row| row.get(0).map(bare))?.collect::<Result<_, _>>()?)
    });
    statements.unwrap()
}
