//! The pause of all sending. `due.rs` enforces it, and an endpoint's own pause is in `endpoints.rs`.

use rusqlite::Connection;
use serde::Serialize;

use super::deliveries::DeliveryKey;
use super::select::{self, fields};
use crate::Result;
use crate::store::{Actor, Tx};
use crate::time::Time;

/// The types of the events that still go out.
pub(crate) const ALERT_TYPES: [&str; 2] = ["sealpost.alert.fired", "sealpost.alert.resolved"];

/// Whether this delivery is an alert's, which leaves during the pause too.
pub(crate) fn lets_pass(key: DeliveryKey, event_type: &str) -> bool {
    key.replay == 0 && ALERT_TYPES.contains(&event_type)
}

/// Who paused all sending, when and why.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pause {
    /// When.
    pub since: Time,
    /// Who.
    pub actor: String,
    /// Why, if they said.
    pub reason: Option<String>,
}

pub(crate) fn read(connection: &Connection) -> Result<Option<Pause>> {
    let sql = "SELECT since, actor, reason FROM sealpost_pause";
    select::first(connection, sql, [], fields!(Pause: since, actor, reason))
}

pub(crate) fn is_on(connection: &Connection) -> Result<bool> {
    select::exists(connection, "SELECT 1 FROM sealpost_pause", [])
}

/// Returns whether sending was running.
pub(crate) fn begin(tx: &Tx<'_>, actor: &Actor) -> Result<bool> {
    let sql = "INSERT INTO sealpost_pause (one, since, actor, reason) VALUES (1, ?1, ?2, ?3) ON CONFLICT DO NOTHING";
    Ok(tx.execute(sql, (tx.now(), &actor.name, &actor.reason))? > 0)
}

/// Returns whether sending was paused.
pub(crate) fn end(tx: &Tx<'_>) -> Result<bool> {
    Ok(tx.execute("DELETE FROM sealpost_pause", [])? > 0)
}
