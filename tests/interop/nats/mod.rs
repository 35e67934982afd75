//! Against a real `nats-server` on loopback.

#[path = "../../support/broker.rs"]
mod broker;
mod consume;
mod outage;
mod publish;

use std::time::Duration;

use sealpost::rusqlite::types::FromSql;
use sealpost::{Endpoint, Event, Inbox, Relay, Source, Store};
use serde_json::json;

use crate::binary::Folder;

const PATIENCE: Duration = Duration::from_secs(60);

fn store() -> (Folder, Store) {
    let folder = Folder::empty();
    let applied = "CREATE TABLE applied (id TEXT NOT NULL, aggregate TEXT, sequence INTEGER)";
    let store = Store::builder(folder.path("shop.db")).migrations([applied]).open().unwrap();
    (folder, store)
}

fn value<T: FromSql>(store: &Store, query: &str) -> T {
    store.read(|db| Ok(db.query_row(query, [], |row| row.get(0))?)).unwrap()
}

fn order(id: usize) -> Event {
    Event::new("order.changed", json!({ "id": id })).aggregate("order", id)
}

/// Sends the events from a new store, and returns it once each is delivered or quarantined.
fn publish(endpoint: Endpoint, events: impl IntoIterator<Item = Event>) -> (Folder, Store) {
    let (folder, store) = store();
    store.add_endpoint(endpoint).unwrap();
    store.write(|tx| events.into_iter().try_for_each(|event| tx.emit(event).map(drop))).unwrap();
    Relay::start(&store).unwrap().drain(PATIENCE).unwrap();
    (folder, store)
}

/// Adds a row to `applied` each time that it handles a message.
fn applying(store: &Store, source: Source) -> Inbox {
    let inbox = Inbox::builder(store).source(source).on("orders", "*", |tx, message| {
        let row = (message.id(), message.aggregate().map(|(_, id)| id), message.sequence());
        Ok(tx.execute("INSERT INTO applied VALUES (?1, ?2, ?3)", row).map(drop)?)
    });
    inbox.start().unwrap()
}

fn applied(store: &Store) -> usize {
    value(store, "SELECT count(*) FROM applied")
}
