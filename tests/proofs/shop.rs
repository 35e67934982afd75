//! The program that sends. Each order is one row and one event.

use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use rusqlite::{Connection, TransactionBehavior};
use sealpost::internals;
use sealpost::ops::Capture;
use sealpost::{Error, Event, Result, Store, StoreBuilder, Tx};
use serde::{Deserialize, Serialize};

use super::journal::{Fact, Journal};
use super::upkeep::operator;

pub const FILE: &str = "shop.db";

/// `rank` is the order of commits, known without asking sealpost.
const ORDERS: &str = "CREATE TABLE orders (rank INTEGER PRIMARY KEY, number INTEGER NOT NULL UNIQUE, event TEXT)";
/// An insert here is an event, once [`add_capture`] has run.
const PARCELS: &str = "CREATE TABLE parcels (aggregate INTEGER NOT NULL, label TEXT NOT NULL)";
pub const INSERT: &str = "INSERT INTO orders (number, event) VALUES (?1, ?2)";
pub const TYPES: [&str; 2] = ["order.changed", "order.paid"];
pub const DELAY: Duration = Duration::from_secs(90);

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Order {
    pub number: u64,
    pub event_type: String,
    pub aggregate: Option<u64>,
    pub is_delayed: bool,
    /// The endpoints that must get it.
    pub endpoints: Vec<String>,
}

/// How the closure ends, after it has written the row and the event.
#[derive(Clone, Copy)]
pub enum Ending {
    Commit,
    Fail,
    Panic,
    SwallowRefusedEmit,
}

pub fn builder(folder: &Path) -> StoreBuilder {
    // A short WAL brings many checkpoints into a short history.
    let setup = |connection: &mut Connection| connection.pragma_update(None, "wal_autocheckpoint", 100);
    Store::builder(folder.join(FILE)).migrations([ORDERS, PARCELS]).on_connect(setup)
}

pub fn folder(shop: &Store) -> &Path {
    shop.path().parent().unwrap()
}

pub fn add_capture(shop: &Store) -> Result<()> {
    shop.add_capture(&Capture::new("parcels", ["label"]).named("order").key(["aggregate"]), &operator()).map(drop)
}

/// Another program's connection, as most frameworks set it up.
pub fn other_program(folder: &Path) -> Result<Connection> {
    let connection = Connection::open(folder.join(FILE))?;
    connection.busy_timeout(Duration::from_secs(60))?;
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    Ok(connection)
}

pub fn payload(number: u64) -> String {
    super::payload::of(number).to_string()
}

/// That of a delayed order, by which it can be cancelled.
pub fn key(number: u64) -> String {
    format!("timer-{number}")
}

pub fn number_in(body: &[u8]) -> u64 {
    String::from_utf8_lossy(body).split_once("no_").and_then(|(_, rest)| rest.split_once('_')?.0.parse().ok()).unwrap()
}

impl Order {
    /// It has no endpoints yet.
    pub fn random(number: u64, aggregates: u64, random: &mut Rng) -> Self {
        Self {
            number,
            event_type: TYPES[random.usize(..2)].to_owned(),
            aggregate: (random.u8(..8) > 0).then(|| random.u64(..aggregates)),
            is_delayed: random.u8(..12) == 0,
            endpoints: Vec::new(),
        }
    }

    /// The aggregate in whose order it has a place.
    pub fn lane(&self) -> Option<u64> {
        self.aggregate.filter(|_| !self.is_delayed)
    }

    /// Fails only with an error that `ending` did not ask for.
    pub fn place(&self, store: &Store, ending: Ending, journal: &Journal) -> Result<()> {
        journal.note(Fact::Offered(self.clone()));
        let written = panic::catch_unwind(AssertUnwindSafe(|| store.write(|tx| self.write(tx, ending))));
        match written.unwrap_or_else(|_| Err(declined())) {
            Ok(()) => {
                internals::reach("BeforeRouting");
                journal.note(Fact::Saved(self.number));
            }
            Err(Error::Refused { .. }) if !matches!(ending, Ending::Commit) => journal.note(Fact::Refused(self.number)),
            Err(error) => {
                if error.to_string().contains("nothing was saved") {
                    journal.note(Fact::Refused(self.number));
                }
                return Err(error);
            }
        }
        Ok(())
    }

    /// Commits them together.
    pub fn place_all(orders: &[Self], store: &Store, journal: &Journal) -> Result<()> {
        orders.iter().for_each(|order| journal.note(Fact::Offered(order.clone())));
        store.write(|tx| orders.iter().try_for_each(|order| order.write(tx, Ending::Commit)))?;
        orders.iter().for_each(|order| journal.note(Fact::Saved(order.number)));
        Ok(())
    }

    fn write(&self, tx: &Tx<'_>, ending: Ending) -> Result<()> {
        let mut event = Event::from_json(&self.event_type, payload(self.number));
        if let Some(aggregate) = self.aggregate {
            event = event.aggregate("order", aggregate);
        }
        let id = tx.emit(if self.is_delayed { event.delay(DELAY).key(key(self.number)) } else { event })?;
        tx.prepare_cached(INSERT)?.execute((self.number, id))?;
        // Lets other threads queue up for this commit.
        std::thread::yield_now();
        match ending {
            Ending::Commit => Ok(()),
            Ending::Fail => Err(declined()),
            Ending::Panic => panic::resume_unwind(Box::new("declined")),
            Ending::SwallowRefusedEmit => tx.emit(Event::from_json("order.changed", "{")).map(drop).or(Ok(())),
        }
    }

    pub fn place_by_sql(&self, other_program: &mut Connection, journal: &Journal) -> Result<()> {
        journal.note(Fact::Offered(self.clone()));
        let id = format!("sql-{}", self.number);
        let tx = other_program.transaction_with_behavior(TransactionBehavior::Immediate)?;
        tx.prepare_cached(INSERT)?.execute((self.number, &id))?;
        tx.prepare_cached(
            "INSERT INTO sealpost_outbox (id, type, aggregate_type, aggregate_id, delay_seconds, key, payload)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
        )?
        .execute((
            &id,
            &self.event_type,
            self.aggregate.and(Some("order")),
            self.aggregate,
            self.is_delayed.then_some(DELAY.as_secs()),
            self.is_delayed.then(|| key(self.number)),
            payload(self.number),
        ))?;
        tx.commit()?;
        journal.note(Fact::SavedUnsynced(self.number));
        Ok(())
    }

    /// Only for an `order.created` that has a place in an aggregate.
    pub fn place_by_capture(&self, other_program: &mut Connection, journal: &Journal) -> Result<()> {
        journal.note(Fact::Offered(self.clone()));
        let tx = other_program.transaction_with_behavior(TransactionBehavior::Immediate)?;
        tx.execute("INSERT INTO parcels VALUES (?1, 'no_' || ?2 || '_')", (self.aggregate, self.number))?;
        let newest = "SELECT id FROM sealpost_events ORDER BY position DESC LIMIT 1";
        tx.execute(INSERT, (self.number, tx.query_row(newest, [], |row| row.get::<_, String>(0))?))?;
        tx.commit()?;
        journal.note(Fact::SavedUnsynced(self.number));
        Ok(())
    }
}

impl Ending {
    pub fn random(random: &mut Rng) -> Self {
        *[Self::Fail, Self::Panic, Self::SwallowRefusedEmit].get(random.usize(..20)).unwrap_or(&Self::Commit)
    }
}

fn declined() -> Error {
    internals::refusal("the card was declined")
}
