//! Contracts, their breaches, and what the log holds of each type.

use std::collections::BTreeMap;

use rusqlite::Connection;
use serde::Deserialize;
use serde_json::{Value, json};

use super::select::{self, fields};
use super::text_enum::text_enum;
use super::{execute, json_column, lossy_text};
use crate::Result;
use crate::clock::Millis;
use crate::store::Tx;

text_enum! {
    /// What becomes of an event that breaks its contract.
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "lowercase")]
    #[non_exhaustive]
    pub enum OnBreach {
        /// It is sent, counted and reported. The default.
        #[default]
        Alert = "alert",
        /// It is also kept from every endpoint until a person acts.
        Quarantine = "quarantine",
    }
}

#[derive(PartialEq)]
pub(crate) struct ContractRow {
    pub(crate) event_type: String,
    pub(crate) owner: String,
    pub(crate) on_breach: OnBreach,
    pub(crate) personal: Vec<String>,
    pub(crate) schemas: BTreeMap<u32, Value>,
}

/// What a contract says of one event.
#[derive(Clone)]
pub(crate) enum Judgement {
    #[cfg_attr(not(feature = "contracts"), expect(dead_code, reason = "only a schema can say so"))]
    Fits,
    /// The first rule that it breaks, in words that hold none of its values.
    #[cfg_attr(not(feature = "contracts"), expect(dead_code, reason = "only a schema can say so"))]
    Breaks(String),
    #[cfg_attr(feature = "contracts", expect(dead_code, reason = "only a build that has no schemas says so"))]
    Unchecked,
}

/// The breaches of one version of one type.
pub(crate) struct BreachTotal {
    pub(crate) event_type: String,
    pub(crate) version: u32,
    pub(crate) owner: String,
    pub(crate) count: u64,
    pub(crate) last_at: Millis,
    pub(crate) last_rule: String,
}

const CONTRACTS: &str = "SELECT type, owner, on_breach, personal, schemas FROM sealpost_contracts";

/// `None` for a row that this build cannot read. Its type then counts as having no contract, which lets no personal
/// field out and stops no other type.
fn readable(row: &rusqlite::Row<'_>) -> rusqlite::Result<Option<ContractRow>> {
    let read = || -> rusqlite::Result<_> {
        Ok(ContractRow {
            event_type: row.get(0)?,
            owner: row.get(1)?,
            on_breach: row.get(2)?,
            personal: json_column(row, 3)?,
            schemas: json_column(row, 4)?,
        })
    };
    Ok(read().ok())
}

pub(crate) fn all(connection: &Connection) -> Result<Vec<ContractRow>> {
    Ok(select::all(connection, &format!("{CONTRACTS} ORDER BY type"), [], readable)?.into_iter().flatten().collect())
}

pub(crate) fn find(connection: &Connection, event_type: &str) -> Result<Option<ContractRow>> {
    Ok(select::first(connection, &format!("{CONTRACTS} WHERE type = ?1"), [event_type], readable)?.flatten())
}

/// All of a contract as one text, by which a process knows one that it has compiled.
pub(crate) fn text(connection: &Connection, event_type: &str) -> Result<Option<String>> {
    let sql =
        "SELECT json_array(type, owner, on_breach) || personal || schemas FROM sealpost_contracts WHERE type = ?1";
    select::first(connection, sql, [event_type], select::value)
}

/// The personal paths of a type, without the cost of reading its schemas. `None` if it has no contract.
pub(crate) fn personal(connection: &Connection, event_type: &str) -> Result<Option<Vec<String>>> {
    let sql = "SELECT personal FROM sealpost_contracts WHERE type = ?1";
    Ok(select::first(connection, sql, [event_type], |row| Ok(json_column::<Vec<String>>(row, 0).ok()))?.flatten())
}

pub(crate) fn save(tx: &Tx<'_>, contract: &ContractRow) -> Result<()> {
    let ContractRow { event_type, owner, on_breach, personal, schemas } = contract;
    let values = (event_type, owner, on_breach.as_str(), json!(personal).to_string(), json!(schemas).to_string());
    Ok(tx.execute("INSERT OR REPLACE INTO sealpost_contracts VALUES (?1, ?2, ?3, ?4, ?5)", values).map(drop)?)
}

/// Returns whether there was one.
pub(crate) fn remove(tx: &Tx<'_>, event_type: &str) -> Result<bool> {
    tx.execute("DELETE FROM sealpost_breach_totals WHERE type = ?1", [event_type])?;
    Ok(tx.execute("DELETE FROM sealpost_contracts WHERE type = ?1", [event_type])? > 0)
}

/// A breach is counted once, however many endpoints and attempts find it. The totals stay if the event passes later.
pub(crate) fn save_judgement(tx: &Tx<'_>, event: i64, judgement: &Judgement) -> Result<()> {
    let Judgement::Breaks(rule) = judgement else {
        return execute(tx, "DELETE FROM sealpost_breaches WHERE event = ?1", [event]);
    };
    let sql = "INSERT INTO sealpost_breach_totals SELECT type, version, 1, ?3, ?2 FROM sealpost_events
               WHERE position = ?1 AND NOT EXISTS (SELECT 1 FROM sealpost_breaches WHERE event = ?1)
               ON CONFLICT (type, version) DO UPDATE SET count = count + 1, last_at = ?3, last_rule = ?2";
    execute(tx, sql, (event, rule, tx.now()))?;
    let sql = "INSERT OR REPLACE INTO sealpost_breaches SELECT position, ?2 FROM sealpost_events WHERE position = ?1";
    execute(tx, sql, (event, rule))
}

pub(crate) fn breach(connection: &Connection, event: i64) -> Result<Option<String>> {
    select::first(connection, "SELECT rule FROM sealpost_breaches WHERE event = ?1", [event], select::value)
}

/// The latest first.
pub(crate) fn breach_totals(connection: &Connection) -> Result<Vec<BreachTotal>> {
    let sql = "SELECT type, version, owner, count, last_at, last_rule
               FROM sealpost_breach_totals JOIN sealpost_contracts USING (type) ORDER BY last_at DESC";
    select::all(connection, sql, [], fields!(BreachTotal: event_type, version, owner, count, last_at, last_rule))
}

/// Each contract's type and owner, and its breaches over all versions.
pub(crate) fn breaches_by_type(connection: &Connection) -> Result<Vec<(String, String, u64)>> {
    let sql = "SELECT type, owner, (SELECT coalesce(sum(count), 0) FROM sealpost_breach_totals WHERE type = c.type)
               FROM sealpost_contracts AS c ORDER BY type";
    select::all(connection, sql, [], |row| row.try_into())
}

/// Each type and version among the `newest` events, with how many of those were emitted `since`.
pub(crate) fn seen(connection: &Connection, newest: usize, since: Millis) -> Result<Vec<(String, u32, u64)>> {
    let sql = "SELECT type, version, sum(created_at >= ?2) FROM sealpost_events
               WHERE position > (SELECT max(position) FROM sealpost_events) - ?1 GROUP BY type, version";
    select::all(connection, sql, (newest, since), |row| {
        Ok((lossy_text(row, 0)?.unwrap_or_default(), row.get(1)?, row.get(2)?))
    })
}

/// Each type that was ever routed.
pub(crate) fn routed_types(connection: &Connection) -> Result<Vec<String>> {
    select::all(connection, "SELECT DISTINCT type FROM sealpost_flows", [], select::value)
}

/// The types and endpoints of those among the `newest` events that are for one endpoint alone, corrections aside.
pub(crate) fn aimed(connection: &Connection, newest: usize) -> Result<Vec<(String, String)>> {
    let sql = "SELECT DISTINCT type, target FROM sealpost_events
               WHERE position > (SELECT max(position) FROM sealpost_events) - ?1 AND target IS NOT NULL AND corrects IS NULL";
    select::all(connection, sql, [newest], |row| Ok((lossy_text(row, 0)?.unwrap_or_default(), row.get(1)?)))
}
