//! The sending side: each order commits with its event.

use std::path::Path;
use std::time::Duration;

use sealpost::ops::Figures;
use sealpost::testing::RecordingTransport;
use sealpost::{Endpoint, Error, Event, Relay, Result, Store};
use serde_json::json;

/// How long the shop waits for an answer.
pub const TIMEOUT: Duration = Duration::from_millis(500);
/// Every customer with a multiple of this number has their card declined.
const DECLINED: u32 = 9;
/// Which orders the chat room hears of.
pub const LARGE_ORDER: &str = "data.total >= 9000";

pub struct Shop {
    pub store: Store,
    relay: Relay,
    /// Stands in for a chat service.
    chat: RecordingTransport,
}

enum CheckoutError {
    Declined,
    Failed(Error),
}

impl From<Error> for CheckoutError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Shop {
    pub fn open(path: &Path, warehouse: &str, secret: &str) -> Result<Self> {
        let schema = "CREATE TABLE orders (id INTEGER PRIMARY KEY, total INTEGER NOT NULL)";
        let store = Store::builder(path).migrations([schema]).open()?;
        let endpoint = Endpoint::new("warehouse", warehouse, secret)
            .types(["order.*"])
            .timeout(TIMEOUT)
            .retry([Duration::from_millis(100); 20])
            .impact("{count} {order has|orders have} no stock reservation");
        store.add_endpoint(endpoint)?;
        let message = json!({ "text": "Order {{ aggregate.id }} is large: {{ data.total }} cents" });
        store.add_endpoint(Endpoint::custom("chat").types(["order.*"]).when(LARGE_ORDER).template(message))?;
        let chat = RecordingTransport::default();
        Ok(Self { relay: Relay::builder(&store).transport("chat", chat.clone()).start()?, store, chat })
    }

    /// A card is declined only after the order and its event are written, so the rollback has to take both.
    pub fn checkout(&self, customer: u32) -> Result<()> {
        let total = 500 + customer * 937 % 9500;
        let sale = self.store.try_write(|tx| {
            tx.execute("INSERT INTO orders (id, total) VALUES (?1, ?2)", (customer, total)).map_err(Error::from)?;
            tx.emit(
                Event::new("order.created", json!({ "id": customer, "total": total })).aggregate("order", customer),
            )?;
            if customer.is_multiple_of(DECLINED) { Err(CheckoutError::Declined) } else { Ok(()) }
        });
        match sale {
            Ok(()) | Err(CheckoutError::Declined) => Ok(()),
            Err(CheckoutError::Failed(error)) => Err(error),
        }
    }

    pub fn orders(&self) -> Result<Vec<u64>> {
        super::column(&self.store, "SELECT id FROM orders ORDER BY id")
    }

    /// The bodies that the chat room got.
    pub fn chat_messages(&self) -> Vec<String> {
        self.chat.attempts().iter().map(|delivery| String::from_utf8_lossy(&delivery.body).into_owned()).collect()
    }

    pub fn to_warehouse(&self) -> Result<Figures> {
        let warehouse = self.store.status()?.endpoints.into_iter().find(|endpoint| endpoint.name == "warehouse");
        Ok(warehouse.map(|endpoint| endpoint.figures).unwrap_or_default())
    }

    pub fn close(self, grace: Duration) -> Result<()> {
        self.relay.shutdown(grace)
    }
}
