//! The shop: it takes orders, hears of their payment, and tells its warehouse and its mail service.

use std::time::{Duration, SystemTime};

use sealpost::ops::{Check, Time};
use sealpost::{
    Chores, ChoresBuilder, Contract, Endpoint, Event, Inbox, InboxBuilder, Result, SampleRequest, Source, Store,
};
use serde_json::{Value, json};

use super::partners::STOCK;
use crate::commands::demo::till;

pub const SCHEMA: &str =
    "CREATE TABLE orders (id INTEGER PRIMARY KEY, sku TEXT NOT NULL, total INTEGER NOT NULL, placed_at TEXT NOT NULL)";

#[derive(Clone, Copy, PartialEq)]
pub enum Sku {
    Valid,
    /// The warehouse will refuse it.
    Mistyped,
}

pub fn add_endpoints(store: &Store, partners: &str, secret: &str) -> Result<()> {
    let endpoint = |name| Endpoint::new(name, format!("{partners}/{name}"), secret);
    store.add_endpoint(
        endpoint("warehouse")
            .types(["order.*"])
            .impact("{count} order {update has|updates have} not reached the warehouse"),
    )?;
    store.add_endpoint(
        endpoint("mail").types(["order.paid"]).impact("{count} {customer has|customers have} no receipt yet"),
    )
}

pub fn contract() -> Contract {
    let (number, text) = (json!({ "type": "integer" }), json!({ "type": "string" }));
    let properties = json!({ "order": number, "sku": text, "total": number, "email": text });
    let schema = json!({ "type": "object", "required": ["order", "sku", "total"], "properties": properties });
    Contract::new("order.created", "checkout").schema(1, schema).personal(["data.email"])
}

pub fn inbox(store: &Store, secret: &str) -> InboxBuilder {
    let inbox = Inbox::builder(store).source(payments(secret)).on(till::SOURCES, till::SALE, till::book);
    inbox.on("payments", "payment.succeeded", |tx, message| {
        let payment: Value = message.data()?;
        tx.emit(Event::new("order.paid", &payment).aggregate("order", &payment["order"]))?;
        Ok(())
    })
}

pub fn chores(store: &Store) -> ChoresBuilder {
    let announced = Check::missing_event("orders", "SELECT id, placed_at FROM orders", "order", "order.created");
    let in_time = Check::late_delivery("deliveries", Duration::from_hours(1));
    Chores::builder(store).checks([announced, in_time])
}

pub fn checkout(store: &Store, order: u32, spelling: Sku, now: SystemTime) -> Result<()> {
    let sku = if spelling == Sku::Mistyped { "MUG-BLEU" } else { STOCK[order as usize % STOCK.len()] };
    store.write(|tx| {
        tx.execute(
            "INSERT INTO orders VALUES (?1, ?2, ?3, ?4)",
            (order, sku, total(order), Time::from(now).to_string()),
        )?;
        let payload = json!({ "order": order, "sku": sku, "total": total(order), "email": "guest@example.com" });
        tx.emit(Event::new("order.created", payload).aggregate("order", order)).map(drop)
    })
}

pub fn payment(order: u32, secret: &str) -> SampleRequest {
    let body = json!({
        "type": "payment.succeeded",
        "aggregate": { "type": "order", "id": order.to_string() },
        "data": { "order": order, "total": total(order) },
    });
    SampleRequest::new(&payments(secret), body.to_string()).id(format!("pay_{order}"))
}

fn payments(secret: &str) -> Source {
    Source::standard("payments", secret)
}

fn total(order: u32) -> u32 {
    500 + order % 9500 * 37 % 9500
}
