//! The receiving side, behind an HTTP handler that fails on purpose.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use sealpost::http::{Request, Response, StatusCode};
use sealpost::{Endpoint, Event, HandlerError, Inbox, Message, Receiver, Relay, Result, Server, Source, Store, Tx};
use serde::Deserialize;
use serde_json::json;

use super::shop;
use super::till;

/// Every request with a multiple of this number fails before anything is stored.
const FAILED: u64 = 7;
/// Every request with a multiple of this number is acted on, but its answer comes after the shop has given up.
const LOST: u64 = 17;
/// How long the pickers have for an order.
const PICKING_TIME: Duration = Duration::from_secs(1);

pub struct Warehouse {
    pub store: Store,
    pub inbox: Inbox,
    server: Server,
    relay: Relay,
}

impl Warehouse {
    pub fn open(path: &Path, secret: &str) -> Result<Self> {
        // No unique key: only the inbox stands between a repeated request and a second reservation.
        let reservations = "CREATE TABLE reservations (order_id INTEGER NOT NULL)";
        let tables = [reservations, "CREATE TABLE reminders (order_id)", till::SALES_TABLE];
        let store = Store::builder(path).migrations(tables).open()?;
        store.add_endpoint(Endpoint::local("timers"))?;
        let inbox = Inbox::builder(&store)
            .source(Source::standard("shop", secret))
            .on("shop", "order.created", reserve)
            .on("timers", "picking.overdue", remind)
            .on(till::SOURCES, till::SALE, till::book)
            .start()?;
        let (receiver, requests) = (inbox.receiver(), AtomicU64::new(1));
        let server = Server::bind("127.0.0.1:0")?
            .start(move |request| misbehave(&receiver, &request, requests.fetch_add(1, Ordering::Relaxed)))?;
        Ok(Self { relay: Relay::start(&store)?, store, inbox, server })
    }

    pub fn url(&self) -> String {
        format!("http://{}/hooks/shop", self.server.address())
    }

    pub fn reservations(&self) -> Result<Vec<u64>> {
        super::column(&self.store, "SELECT order_id FROM reservations ORDER BY order_id")
    }

    /// Sets a timer for each of these orders, which goes off unless the order is picked in time.
    pub fn start_picking(&self, orders: &[u64]) -> Result<()> {
        let timer = |id| Event::new("picking.overdue", json!({ "id": id })).key(timer_key(id)).delay(PICKING_TIME);
        self.store.write(|tx| orders.iter().try_for_each(|id| tx.emit(timer(*id)).map(drop)))
    }

    /// Calls these orders' timers off, and returns for how many that was in time.
    pub fn finish_picking(&self, orders: &[u64]) -> Result<usize> {
        self.store.write(|tx| orders.iter().map(|id| tx.cancel(&timer_key(*id)).map(usize::from)).sum())
    }

    pub fn reminders(&self) -> Result<usize> {
        Ok(super::column::<u64>(&self.store, "SELECT order_id FROM reminders")?.len())
    }

    /// The e-mail address that came with each of the till's sales, if any did.
    pub fn sales(&self) -> Result<Vec<Option<String>>> {
        super::column(&self.store, "SELECT email FROM sales")
    }

    pub fn is_idle(&self) -> Result<bool> {
        Ok(self.store.status()?.inbox.pending == 0)
    }

    pub fn close(self, grace: Duration) -> Result<()> {
        self.server.shutdown(grace)?;
        self.relay.shutdown(grace)?;
        self.inbox.shutdown(grace)
    }
}

#[derive(Deserialize)]
struct Order {
    id: i64,
}

fn timer_key(order: u64) -> String {
    format!("picking-{order}")
}

fn remind(tx: &Tx<'_>, message: &Message) -> Result<(), HandlerError> {
    tx.execute("INSERT INTO reminders (order_id) VALUES (?1)", [message.data::<Order>()?.id])?;
    Ok(())
}

fn reserve(tx: &Tx<'_>, message: &Message) -> Result<(), HandlerError> {
    tx.execute("INSERT INTO reservations (order_id) VALUES (?1)", [message.data::<Order>()?.id])?;
    Ok(())
}

fn misbehave(receiver: &Receiver, request: &Request<Vec<u8>>, number: u64) -> Response<Vec<u8>> {
    if number.is_multiple_of(FAILED) {
        let mut failure = Response::new(b"the stock system is restarting".to_vec());
        *failure.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
        return failure;
    }
    let answer = receiver.route(request);
    if number.is_multiple_of(LOST) {
        thread::sleep(2 * shop::TIMEOUT);
    }
    answer
}
