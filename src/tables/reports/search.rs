//! The positions of the events or messages that match a search.
//!
//! A statement has only the conditions that were asked for, since each costs time in every row.

use rusqlite::types::Value;
use rusqlite::{Connection, Row};

use super::state::EventState;
use crate::Result;
use crate::tables::deliveries::DeliveryState;
use crate::tables::lossy_text;
use crate::tables::messages::MessageState;
use crate::time::TimeRange;

/// The positions between two cursors, and the direction to go through them.
#[derive(Clone, Copy)]
pub(crate) struct PageRange {
    pub(crate) after: i64,
    pub(crate) before: i64,
    pub(crate) is_forward: bool,
    /// A search finds one more than this, if it can.
    pub(crate) size: usize,
}

/// Where to search, and for what. Only events have a correlation id.
#[derive(Clone, Copy)]
pub(crate) struct Search<'a> {
    pub(crate) connection: &'a Connection,
    pub(crate) range: PageRange,
    pub(crate) event_type: Option<&'a str>,
    pub(crate) aggregate: Option<&'a (String, String)>,
    pub(crate) correlation_id: Option<&'a str>,
    pub(crate) time: TimeRange,
}

/// SQL with its values, or `None` if it was not asked for.
type Condition = Option<(&'static str, Vec<Value>)>;

/// Searches the log. `keep` is given each event's type and target.
pub(crate) fn unrouted(search: Search<'_>, keep: impl Fn(&str, Option<&str>) -> bool) -> Result<Vec<i64>> {
    let keep = |row: &Row<'_>| Ok(keep(&lossy_text(row, 1)?.unwrap_or_default(), lossy_text(row, 2)?.as_deref()));
    let conditions = [about("aggregate_type = ? AND aggregate_id = ?", search)];
    scan(("position", ", type, target FROM sealpost_events", "created_at"), search, conditions, keep)
}

/// Scans whichever table can rule out most rows by itself, since a look-up in the other costs more than a step.
pub(crate) fn routed(
    search: Search<'_>,
    state: Option<EventState>,
    endpoint: Option<i64>,
    breach: bool,
) -> Result<Vec<i64>> {
    let (is_unwanted, state) = (state == Some(EventState::Unwanted), state.and_then(EventState::of_delivery));
    let is_indexed = search.aggregate.is_some() || search.correlation_id.is_some();
    let is_narrowed = search.event_type.is_some() || search.time != TimeRange::default();
    let is_rare = state.is_some_and(|state| !matches!(state, DeliveryState::Delivered | DeliveryState::Pending));
    let (position, from) = if state.is_none() && endpoint.is_none() {
        ("position", "FROM sealpost_routed")
    } else if !is_indexed && (is_rare || !is_narrowed) {
        ("event", "FROM sealpost_deliveries CROSS JOIN sealpost_routed ON position = +event")
    } else {
        ("position", "FROM sealpost_routed CROSS JOIN sealpost_deliveries ON event = +position")
    };
    let unwanted = "type IN (SELECT type FROM sealpost_flows WHERE endpoint = 0)
                    AND NOT EXISTS (SELECT 1 FROM sealpost_deliveries AS any WHERE any.event = position)";
    let is_at_endpoint = "(+endpoint = ? OR +endpoint < 0 AND ? IN (SELECT value FROM json_each(endpoints)))";
    let conditions = [
        // The plus keeps SQLite from an index that would need a sort of all its rows.
        when("+state = ?", state.map(|state| state.as_str().to_owned())),
        endpoint.map(|number| (is_at_endpoint, vec![number.into(); 2])),
        about("sealpost_routed.aggregate = (SELECT number FROM sealpost_aggregates WHERE type = ? AND id = ?)", search),
        is_unwanted.then_some((unwanted, Vec::new())),
        breach.then_some(("position IN (SELECT event FROM sealpost_breaches)", Vec::new())),
    ];
    scan((position, from, "created_at"), search, conditions, |_| Ok(true))
}

pub(crate) fn messages(search: Search<'_>, source: Option<&str>, state: Option<MessageState>) -> Result<Vec<i64>> {
    // The other indexes are not in the order of arrival, so each page would sort all that match.
    let from = match search.aggregate {
        Some(_) => "FROM sealpost_messages INDEXED BY sealpost_messages_by_aggregate",
        None => "FROM sealpost_messages NOT INDEXED",
    };
    let conditions = [
        about("aggregate_type = ? AND aggregate_id = ?", search),
        when("source = ?", source.map(str::to_owned)),
        when("status = ?", state.map(|state| state.as_str().to_owned())),
    ];
    scan(("position", from, "received_at"), search, conditions, |_| Ok(true))
}

fn when(sql: &'static str, value: Option<impl Into<Value>>) -> Condition {
    value.map(|value| (sql, vec![value.into()]))
}

fn about(sql: &'static str, search: Search<'_>) -> Condition {
    search.aggregate.cloned().map(|(kind, id)| (sql, vec![kind.into(), id.into()]))
}

/// `position` and `time` name columns, and `from` is what follows the first column in the `SELECT`.
fn scan(
    (position, from, time): (&str, &str, &str),
    Search { connection, range, event_type, correlation_id, time: during, .. }: Search<'_>,
    conditions: impl IntoIterator<Item = Condition>,
    keep: impl Fn(&Row<'_>) -> Result<bool>,
) -> Result<Vec<i64>> {
    // To GLOB `[` and `?` are special, and to our patterns only the star is.
    let glob = event_type.map(|pattern| pattern.replace('[', "[[]").replace('?', "[?]"));
    let is_glob = event_type.is_some_and(|pattern| pattern.contains(['*', '[', '?']));
    let shared = [
        when(if is_glob { "type GLOB ?" } else { "type = ?" }, glob),
        when("correlation_id = ?", correlation_id.map(str::to_owned)),
        when("{time} >= ?", during.since.map(|time| time.0)),
        when("{time} < ?", during.until.map(|time| time.0)),
    ];
    let mut sql = format!("SELECT {position} {from} WHERE {position} > ? AND {position} < ?");
    let mut values: Vec<Value> = vec![range.after.into(), range.before.into()];
    // The shared ones go first: they are cheaper than the subqueries among the others.
    for (condition, its_values) in shared.into_iter().chain(conditions).flatten() {
        sql = format!("{sql} AND {}", condition.replace("{time}", time));
        values.extend(its_values);
    }
    let direction = if range.is_forward { "ASC" } else { "DESC" };
    let mut query = connection.prepare(&format!("{sql} ORDER BY {position} {direction}"))?;
    let (mut rows, mut found) = (query.query(rusqlite::params_from_iter(values))?, Vec::new());
    while found.len() <= range.size
        && let Some(row) = rows.next()?
    {
        let position = row.get(0)?;
        // An event comes once for each of its deliveries.
        if found.last() != Some(&position) && keep(row)? {
            found.push(position);
        }
    }
    Ok(found)
}
