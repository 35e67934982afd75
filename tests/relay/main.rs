//! The relay, on real files: with threads and sockets, and stepped by hand through days of a manual clock.

#[cfg(all(target_os = "linux", feature = "cli"))]
#[path = "../support/binary.rs"]
mod binary;
#[path = "../support/mod.rs"]
mod support;

mod answers;
mod backlog;
mod bad_events;
mod batches;
mod blame;
mod clock;
mod helpers;
mod mixed_builds;
mod outage;
mod plans;
mod replies;
mod routing;
mod shared_commits;
#[cfg(all(target_os = "linux", feature = "cli"))]
mod strain;
mod threads;
mod unknown;
mod waking;
mod window;

use sealpost::{Event, Store};
use serde_json::json;
use support::{PATIENCE, commit, number};

fn in_state(store: &Store, state: &str) -> i64 {
    number(store, &format!("SELECT count(*) FROM sealpost_deliveries WHERE state = '{state}'"))
}

/// An event about an order.
fn about(order: impl ToString) -> Event {
    Event::new("order.changed", json!({ "order": order.to_string() })).aggregate("order", order.to_string())
}
