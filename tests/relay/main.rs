//! The relay, on real files: with threads and sockets, and stepped by hand through days of a manual clock.

#[path = "../support/mod.rs"]
mod support;

mod blame;
mod clock;
mod outage;
mod plans;
mod routing;
mod shop;
mod threads;
mod window;

use std::time::Duration;

use sealpost::{Event, Store};
use serde_json::json;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

fn number(store: &Store, sql: &str) -> i64 {
    store.read(|db| Ok(db.query_row(sql, [], |row| row.get(0))?)).unwrap()
}

fn in_state(store: &Store, state: &str) -> i64 {
    number(store, &format!("SELECT count(*) FROM sealpost_deliveries WHERE state = '{state}'"))
}

/// An event about an order.
fn about(order: impl ToString) -> Event {
    Event::new("order.changed", json!({ "order": order.to_string() })).aggregate("order", order.to_string())
}

/// Commits the events together, and returns their ids.
fn commit(store: &Store, events: impl IntoIterator<Item = Event>) -> Vec<String> {
    store.write(|tx| events.into_iter().map(|event| tx.emit(event)).collect()).unwrap()
}
