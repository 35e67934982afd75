//! What is known of one event or message, with what holds it and which command helps.

mod advice;
mod body;
mod delivery;
mod event;
mod message;
pub(crate) mod site;
mod state;

use std::fmt;

use rusqlite::{Connection, Row};
use serde::Serialize;

pub use self::body::{Body, Reveal};
pub use self::delivery::{DeliveryReport, FailedAttempts};
pub use self::event::EventReport;
pub use self::message::MessageReport;
use self::site::{Log, Sites};
pub use self::state::EventState;
use crate::Result;
use crate::clock::Millis;
use crate::relay::render::label;

/// What an event or a message is about. It is shown as `order/42`.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Aggregate {
    /// Such as `order`.
    #[serde(rename = "type")]
    pub aggregate_type: String,
    /// Such as `42`.
    pub id: String,
}

impl Aggregate {
    /// From a column with the type and the one after it.
    pub(super) fn at(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<Self>> {
        Ok(label(row, column)?.zip(label(row, column + 1)?).map(|(aggregate_type, id)| Self { aggregate_type, id }))
    }
}

impl fmt::Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.aggregate_type, self.id)
    }
}

/// Makes reports from one snapshot of the file.
pub(crate) struct Reporter<'a> {
    pub(crate) connection: &'a Connection,
    pub(crate) now: Millis,
    pub(crate) sites: Sites,
    pub(crate) log: Log,
    reveal: Reveal,
}

impl<'a> Reporter<'a> {
    pub(crate) fn new(connection: &'a Connection, now: Millis, reveal: Reveal) -> Result<Self> {
        Ok(Self { connection, now, sites: site::load(connection)?, log: Log::read(connection)?, reveal })
    }
}
