//! A till that can call out and cannot be called. Its sales go to a hub, under a contract.

use std::path::Path;
use std::time::Duration;

use sealpost::{
    Actor, Contract, Endpoint, Event, HandlerError, Invite, Link, Message, OnBreach, Receiver, Relay, Result, Server,
    Store, Tx,
};
use serde_json::{Value, json};

/// The tills' names at their hub. A pattern takes those that join later too.
pub const SOURCES: &str = "till-*";
pub const SALE: &str = "sale.made";
/// What the hub needs for [`book`].
pub const SALES_TABLE: &str = "CREATE TABLE sales (receipt INTEGER NOT NULL, total INTEGER NOT NULL, email TEXT)";

pub struct Till {
    pub store: Store,
    relay: Relay,
    /// `None` while its line is down.
    link: Option<Link>,
    hub: (Link, Server),
}

impl Till {
    /// Opens a port for `hub`, and joins it. The line is then down until [`connect`](Self::connect).
    pub fn open(path: &Path, hub: &Store, receiver: Receiver) -> Result<Self> {
        let (link, actor) = (Link::start(hub)?, Actor::new("demo"));
        let server = Server::bind("127.0.0.1:0")?.start_hub(receiver, link.hub())?;
        let invite = Invite::to(format!("http://{}", server.address()));
        let code = hub.invite_peer(Endpoint::peer("till-1"), &invite, &actor)?.code;

        let store = Store::open(path)?;
        store.add_contract(&contract())?;
        store.join_hub(&code, Endpoint::peer("hub").types([SALE]).personal_data(false), &actor)?;
        Ok(Self { relay: Relay::start(&store)?, store, link: None, hub: (link, server) })
    }

    /// `total_field` is "total", unless the till's program has a mistake in it.
    pub fn sell(&self, receipt: u32, total_field: &str) -> Result<()> {
        let sale = json!({ "receipt": receipt, total_field: 250 + receipt % 20 * 50, "email": "guest@example.com" });
        self.store.write(|tx| tx.emit(Event::new(SALE, sale).aggregate("receipt", receipt)).map(drop))
    }

    pub fn connect(&mut self) -> Result<()> {
        self.link = Some(Link::start(&self.store)?);
        Ok(())
    }

    /// Why each of the sales that stayed behind did so.
    pub fn breaches(&self) -> Result<Vec<String>> {
        super::column(&self.store, "SELECT reason FROM sealpost_outcomes WHERE state = 'quarantined'")
    }

    pub fn close(self, grace: Duration) -> Result<()> {
        let (hub_link, server) = self.hub;
        self.link.into_iter().chain([hub_link]).try_for_each(|link| link.shutdown(grace))?;
        server.shutdown(grace)?;
        self.relay.shutdown(grace)
    }
}

/// The hub's handler.
pub fn book(tx: &Tx<'_>, message: &Message) -> Result<(), HandlerError> {
    let sale: Value = message.data()?;
    let values = (sale["receipt"].as_i64(), sale["total"].as_i64(), sale["email"].as_str());
    tx.execute("INSERT INTO sales VALUES (?1, ?2, ?3)", values)?;
    Ok(())
}

fn contract() -> Contract {
    let schema = json!({
        "type": "object",
        "required": ["receipt", "total"],
        "properties": { "receipt": { "type": "integer" }, "total": { "type": "integer" }, "email": { "type": "string" } },
    });
    Contract::new(SALE, "tills").schema(1, schema).personal(["data.email"]).on_breach(OnBreach::Quarantine)
}
