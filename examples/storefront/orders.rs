//! The shop's own table. Each change to it commits with its event.

use sealpost::rusqlite::{Connection, OptionalExtension};
use sealpost::{Event, HandlerError, Message, Permanent, Result, Store, Tx};
use serde::Deserialize;
use serde_json::json;

pub const SCHEMA: &str =
    "CREATE TABLE orders (id INTEGER PRIMARY KEY, product TEXT NOT NULL, total INTEGER NOT NULL, payment TEXT)";
pub const PAYMENT: &str = "payment_intent.succeeded";
pub const CURRENCY: &str = "eur";
/// Names and prices in cents.
pub const PRODUCTS: [(&str, i64); 3] = [("Teapot", 4200), ("Mug", 1250), ("Oolong", 890)];

pub struct Order {
    pub id: i64,
    pub product: String,
    pub total: i64,
    pub is_paid: bool,
}

/// A double click sends one form twice, and makes one order.
pub fn checkout(store: &Store, product: &str, total: i64, visit: Option<&str>) -> Result<()> {
    store.write(|tx| {
        if let Some(visit) = visit
            && !tx.once(product, visit)?
        {
            return Ok(());
        }
        tx.execute("INSERT INTO orders (product, total) VALUES (?1, ?2)", (product, total))?;
        let id = tx.last_insert_rowid();
        tx.emit(
            Event::new("order.created", json!({ "id": id, "product": product, "total": total })).aggregate("order", id),
        )
        .map(drop)
    })
}

#[derive(Deserialize)]
struct StripeData {
    object: PaymentIntent,
}

#[derive(Deserialize)]
struct PaymentIntent {
    id: String,
    amount_received: i64,
    currency: String,
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    order_id: String,
}

/// The inbox absorbs repeats of one event. A second payment is another event, and needs a person.
pub fn pay(tx: &Tx<'_>, message: &Message) -> Result<(), HandlerError> {
    let payment = message.data::<StripeData>()?.object;
    let find = "SELECT id, total, payment FROM orders WHERE id = ?1";
    let order = tx.query_row(find, [&payment.metadata.order_id], |row| row.try_into()).optional()?;
    let (id, total, earlier): (i64, i64, Option<String>) =
        order.ok_or_else(|| Permanent::new("there is no such order"))?;
    match earlier {
        Some(earlier) if earlier == payment.id => return Ok(()),
        Some(_) => return Err(Permanent::new(format!("order {id} was paid twice")).into()),
        None if payment.amount_received != total || payment.currency != CURRENCY => {
            return Err(Permanent::new(format!("the payment is not order {id}'s total")).into());
        }
        None => {}
    }
    tx.execute("UPDATE orders SET payment = ?1 WHERE id = ?2", (&payment.id, id))?;
    tx.emit(Event::new("order.paid", json!({ "id": id, "payment": payment.id })).aggregate("order", id))?;
    Ok(())
}

pub fn latest(connection: &Connection) -> Result<Vec<Order>> {
    let mut query =
        connection.prepare("SELECT id, product, total, payment IS NOT NULL FROM orders ORDER BY id DESC LIMIT 20")?;
    let orders = query.query_map([], |row| {
        Ok(Order { id: row.get(0)?, product: row.get(1)?, total: row.get(2)?, is_paid: row.get(3)? })
    })?;
    Ok(orders.collect::<Result<_, _>>()?)
}
