//! Running totals for each flow: the events of one type and aggregate type at one endpoint.

use rusqlite::Connection;

use super::{execute, select};
use crate::Result;

/// The endpoint number under which events that no endpoint wanted are counted.
pub(crate) const NO_ENDPOINT: i64 = 0;

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) routed: i64,
    pub(crate) delivered: i64,
    pub(crate) failures: i64,
    pub(crate) quarantines: i64,
    pub(crate) filtered: i64,
    pub(crate) superseded: i64,
    pub(crate) expired: i64,
}

/// The number of a flow, which is made on first use.
pub(crate) fn number(connection: &Connection, endpoint: i64, event_type: &str, aggregate_type: &str) -> Result<i64> {
    let key = (endpoint, event_type, aggregate_type);
    let sql = "SELECT number FROM sealpost_flows WHERE endpoint = ?1 AND type = ?2 AND aggregate_type = ?3";
    if let Some(number) = select::first(connection, sql, key, select::value)? {
        return Ok(number);
    }
    if endpoint == NO_ENDPOINT {
        tracing::warn!(
            r#type = event_type,
            "no endpoint takes this type; its events are kept, and `replay` can send them"
        );
    }
    let insert = "INSERT INTO sealpost_flows (endpoint, type, aggregate_type) VALUES (?1, ?2, ?3)";
    Ok(connection.prepare_cached(insert)?.insert(key)?)
}

pub(crate) fn add(connection: &Connection, flow: i64, counts: &Counts) -> Result<()> {
    let sql = "UPDATE sealpost_flows
         SET routed = routed + ?2, delivered = delivered + ?3, failures = failures + ?4, quarantines = quarantines + ?5,
             filtered = filtered + ?6, superseded = superseded + ?7, expired = expired + ?8,
             last_routed = iif(?2, (SELECT routed FROM sealpost_state), last_routed)
         WHERE number = ?1";
    let Counts { routed, delivered, failures, quarantines, filtered, superseded, expired } = counts;
    execute(connection, sql, (flow, routed, delivered, failures, quarantines, filtered, superseded, expired))
}

pub(crate) fn event_type(connection: &Connection, flow: i64) -> Result<String> {
    select::one(connection, "SELECT type FROM sealpost_flows WHERE number = ?1", [flow], select::value)
}

pub(crate) fn has_expired(connection: &Connection) -> Result<bool> {
    select::exists(connection, "SELECT 1 FROM sealpost_flows WHERE expired > 0", [])
}

/// The types of which an event went to no endpoint, so lately that it is not pruned.
pub(crate) fn lately_unwanted(connection: &Connection) -> Result<Vec<String>> {
    let sql = "SELECT DISTINCT type FROM sealpost_flows
               WHERE endpoint = ?1 AND last_routed IN (SELECT position FROM sealpost_routed) ORDER BY type";
    select::all(connection, sql, [NO_ENDPOINT], select::value)
}

#[cfg(feature = "link")]
pub(crate) fn types(connection: &Connection) -> Result<Vec<String>> {
    select::all(connection, "SELECT DISTINCT type FROM sealpost_flows", [], select::value)
}
