//! What boxes say is in their quarantine, and the repairs that a hub asks of them.
#![cfg_attr(not(feature = "link"), allow(dead_code, reason = "only a link hears from boxes"))]

use std::fmt;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::deliveries::{DeliveryKey, is_open};
use super::select::{all, fields, first};
use super::{execute, json_column};
use crate::clock::Millis;
use crate::{Result, Tx};

/// An event or a message in a box's quarantine, as it travels and as the hub keeps it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Item {
    /// Stands for it in its present state, in the box's present history.
    pub(crate) mark: i64,
    pub(crate) is_message: bool,
    pub(crate) id: String,
    #[serde(rename = "type")]
    pub(crate) event_type: String,
    /// The event's endpoint, or the message's source.
    pub(crate) at: String,
    pub(crate) cause: String,
    pub(crate) since: Millis,
    pub(crate) outcome_unknown: bool,
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (noun, place) = if self.is_message { ("message", "from") } else { ("event", "at") };
        write!(f, "{noun} {} {place} {}", self.id, self.at)
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct AskedRepair {
    /// Random. A box obeys each only once.
    pub(crate) id: String,
    pub(crate) mark: i64,
    /// `retry` or `skip`.
    pub(crate) action: String,
    pub(crate) outcome_unknown: bool,
    pub(crate) actor: String,
    pub(crate) reason: String,
}

/// An item, the repair that is asked for, and why the last was refused.
pub(crate) type Reported = (Item, Option<AskedRepair>, Option<String>);

pub(crate) fn list(connection: &Connection, endpoint: i64) -> Result<Vec<Reported>> {
    let sql = "SELECT item, coalesce(repair, 'null'), refusal FROM sealpost_peer_quarantine WHERE endpoint = ?1
               ORDER BY item ->> 'since', item ->> 'id'";
    all(connection, sql, [endpoint], |row| Ok((json_column(row, 0)?, json_column(row, 1)?, row.get(2)?)))
}

/// Those that stay keep what was asked of them.
pub(crate) fn replace(tx: &Tx<'_>, endpoint: i64, items: &[Item]) -> Result<()> {
    let marks = json!(Vec::from_iter(items.iter().map(|item| item.mark))).to_string();
    let sql =
        "DELETE FROM sealpost_peer_quarantine WHERE endpoint = ?1 AND mark NOT IN (SELECT value FROM json_each(?2))";
    execute(tx, sql, (endpoint, marks))?;
    let sql = "INSERT OR IGNORE INTO sealpost_peer_quarantine (endpoint, mark, item) VALUES (?1, ?2, ?3)";
    items.iter().try_for_each(|item| execute(tx, sql, (endpoint, item.mark, json!(item).to_string())))
}

pub(crate) fn ask(tx: &Tx<'_>, endpoint: i64, repair: &AskedRepair) -> Result<()> {
    let sql = "UPDATE sealpost_peer_quarantine SET repair = ?3, refusal = NULL WHERE endpoint = ?1 AND mark = ?2";
    execute(tx, sql, (endpoint, repair.mark, json!(repair).to_string()))
}

pub(crate) fn asked(connection: &Connection, endpoint: i64) -> Result<Vec<AskedRepair>> {
    let sql = "SELECT repair FROM sealpost_peer_quarantine WHERE endpoint = ?1 AND repair IS NOT NULL";
    all(connection, sql, [endpoint], |row| json_column(row, 0))
}

/// Ends the repair with this id, and returns its item unless it had ended already.
pub(crate) fn end_repair(tx: &Tx<'_>, endpoint: i64, id: &str, refusal: Option<&str>) -> Result<Option<Item>> {
    let sql = "UPDATE sealpost_peer_quarantine SET repair = NULL, refusal = ?3
               WHERE endpoint = ?1 AND repair ->> 'id' = ?2 RETURNING item";
    let item: Option<Item> = first(tx, sql, (endpoint, id, refusal), |row| json_column(row, 0))?;
    if let Some(repaired) = item.as_ref().filter(|_| refusal.is_none()) {
        execute(
            tx,
            "DELETE FROM sealpost_peer_quarantine WHERE endpoint = ?1 AND mark = ?2",
            (endpoint, repaired.mark),
        )?;
    }
    Ok(item)
}

/// For a file that has gone back in time: whoever asked may have changed their mind since.
pub(crate) fn forget_repairs(tx: &Tx<'_>) -> Result<()> {
    execute(tx, "UPDATE sealpost_peer_quarantine SET repair = NULL", [])
}

/// On a box: some of its quarantined deliveries.
pub(crate) fn own_deliveries(connection: &Connection, most: usize) -> Result<Vec<DeliveryKey>> {
    let sql = concat!(
        "SELECT event, d.endpoint, replay FROM sealpost_flows CROSS JOIN sealpost_deliveries AS d
         INDEXED BY sealpost_deliveries_open WHERE flow = number AND state = 'quarantined' AND state ",
        is_open!(),
        " LIMIT ?1"
    );
    all(connection, sql, [most], fields!(DeliveryKey: event, endpoint, replay))
}

/// On a box: some of its quarantined messages. The stored reason may be a handler's error, which may quote the body.
pub(crate) fn own_messages(connection: &Connection, most: usize) -> Result<Vec<Item>> {
    let sql = "SELECT 1, id, type, source, coalesce(handled_at, received_at), CASE
                   WHEN gap THEN 'an earlier message is missing'
                   WHEN attempts > 0 OR handled_at IS NOT NULL THEN 'its handler failed; the error is on the box'
                   ELSE 'it was set aside as it arrived; the reason is on the box'
               END FROM sealpost_messages WHERE status = 'quarantined' LIMIT ?1";
    all(connection, sql, [most], fields!(Item: is_message, id, event_type, at, since, cause; mark, outcome_unknown))
}
