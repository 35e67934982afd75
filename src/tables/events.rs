//! The log of events, and what routing adds to each: its origin, and its place in its aggregate's order.

use std::borrow::Cow;
use std::sync::Arc;

use rusqlite::{Connection, ToSql};

use super::forwarded::{DataIn, Forwarded};
use super::select::{self, fields};
use super::{attempts, execute, lossy_text};
use crate::Result;
use crate::clock::Millis;
use crate::envelope::Envelope;
use crate::store::Tx;

pub(crate) struct NewEvent<'a> {
    pub(crate) id: &'a str,
    pub(crate) event_type: &'a str,
    pub(crate) version: u32,
    pub(crate) aggregate: Option<&'a (String, String)>,
    pub(crate) correlation_id: Option<&'a str>,
    pub(crate) traceparent: Option<&'a str>,
    pub(crate) key: Option<&'a str>,
    pub(crate) created_at: Millis,
    pub(crate) delay: Millis,
    pub(crate) target: Option<&'a str>,
    pub(crate) in_order: bool,
    pub(crate) corrects: Option<i64>,
    pub(crate) forwarded: Option<&'a Forwarded>,
    pub(crate) payload: &'a dyn ToSql,
}

/// What routing needs of an event.
pub(crate) struct Unrouted {
    pub(crate) position: i64,
    pub(crate) id: String,
    pub(crate) event_type: String,
    pub(crate) aggregate: Option<(String, String)>,
    correlation_id: Option<String>,
    pub(crate) created_at: Millis,
    pub(crate) delay: Option<Millis>,
    pub(crate) target: Option<String>,
    /// Whether it takes a place in its target's order, though it gets no sequence.
    pub(crate) in_order: bool,
    pub(crate) corrects: Option<i64>,
    /// Why a captured row cannot be sent.
    pub(crate) flaw: Option<String>,
}

/// What routing gives an event.
#[derive(Clone, Copy)]
pub(crate) struct Numbering {
    pub(crate) origin: i64,
    pub(crate) aggregate: Option<i64>,
    pub(crate) sequence: Option<i64>,
    /// For a correction: the position of the first event in its chain of corrections.
    pub(crate) original: Option<i64>,
}

/// An event with all that is needed to send it.
#[derive(Clone, Default)]
pub(crate) struct RoutedEvent {
    pub(crate) envelope: Envelope,
    pub(crate) traceparent: Option<String>,
    pub(crate) forwarded: Option<Forwarded>,
    /// It has a delay and a key, or corrects an event that may have.
    pub(crate) may_be_timer: bool,
    /// The rule of its contract that it was last found to break.
    pub(crate) breach: Option<String>,
    /// Its endpoints share one copy. `None` once it is erased.
    pub(crate) payload: Option<Arc<Vec<u8>>>,
}

impl RoutedEvent {
    pub(crate) fn data_in(&self) -> DataIn {
        self.forwarded.as_ref().map_or(DataIn::Body, |forwarded| forwarded.data_in)
    }

    /// The JSON that `data` names.
    pub(crate) fn data(&self) -> Option<Cow<'_, [u8]>> {
        Some(self.data_in().read(self.payload.as_ref()?))
    }

    pub(crate) fn payload_bytes(&self) -> usize {
        self.payload.as_ref().map_or(0, |payload| payload.len())
    }
}

pub(crate) fn append(connection: &Connection, event: NewEvent<'_>) -> Result<()> {
    let NewEvent { id, event_type, version, correlation_id, traceparent, key, created_at, delay, .. } = event;
    let (aggregate_type, aggregate_id) = event.aggregate.map(|(kind, id)| (kind, id)).unzip();
    let (content_type, headers) = event.forwarded.map(|it| (&it.content_type, &it.headers)).unzip();
    let (source, data_in) = event.forwarded.map(|it| (&it.source, it.data_in.as_str())).unzip();
    let sql = "INSERT INTO sealpost_events (
                   position, id, type, version, aggregate_type, aggregate_id, correlation_id, traceparent, key,
                   created_at, delay, target, corrects, content_type, headers, payload, in_order, source, data_in
               ) VALUES (
                   (SELECT position FROM sealpost_next), ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8,
                   ?9, nullif(?10, 0), ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18
               )";
    let values = rusqlite::params! {
        id, event_type, version, aggregate_type, aggregate_id, correlation_id, traceparent, key,
        created_at, delay, event.target, event.corrects, content_type, headers, event.payload,
        event.in_order, source, data_in,
    };
    execute(connection, sql, values)
}

/// Begins a transaction that can never commit while foreign keys are on, since it breaks a deferred one.
pub(crate) fn begin_uncommittable(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch("BEGIN; INSERT INTO sealpost_refusals VALUES (0)")
}

pub(crate) fn unrouted(connection: &Connection, most: usize) -> Result<Vec<Unrouted>> {
    let mut query = connection.prepare_cached(
        "SELECT position, id, type, aggregate_type, aggregate_id, correlation_id, created_at, delay, target, corrects, flaw,
                in_order AND delay IS NULL
         FROM sealpost_events WHERE position > (SELECT routed FROM sealpost_state) ORDER BY position",
    )?;
    let events = query.query_map([], |row| {
        Ok(Unrouted {
            position: row.get(0)?,
            id: row.get(1)?,
            event_type: lossy_text(row, 2)?.unwrap_or_default(),
            aggregate: lossy_text(row, 3)?.zip(lossy_text(row, 4)?),
            correlation_id: lossy_text(row, 5)?,
            created_at: row.get(6)?,
            delay: row.get(7)?,
            target: row.get(8)?,
            corrects: row.get(9)?,
            flaw: row.get(10)?,
            in_order: row.get(11)?,
        })
    })?;
    Ok(events.take(most).collect::<Result<_, _>>()?)
}

pub(crate) fn mark_routed(connection: &Connection, event: &Unrouted, numbering: Numbering, now: Millis) -> Result<()> {
    let Unrouted { position, id, event_type, correlation_id, created_at, .. } = event;
    let Numbering { origin, aggregate, sequence, original } = numbering;
    let sql = "INSERT INTO sealpost_routed
                   (position, id, type, origin, aggregate, sequence, correlation_id, created_at, routed_at, original,
                    says_correction)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?10 IS NOT NULL)";
    let values = (position, id, event_type, origin, aggregate, sequence, correlation_id, created_at, now, original);
    execute(connection, sql, values)
}

/// The numbering that a correction takes over from the event at `corrected`.
pub(crate) fn numbering_of_correction(connection: &Connection, corrected: i64) -> Result<Numbering> {
    let sql =
        "SELECT origin, aggregate, sequence, coalesce(original, position) FROM sealpost_routed WHERE position = ?1";
    select::one(connection, sql, [corrected], fields!(Numbering: origin, aggregate, sequence, original))
}

/// The number and last sequence of the aggregate with this type and id.
pub(crate) fn aggregate(connection: &Connection, (kind, id): &(String, String)) -> Result<Option<(i64, i64)>> {
    let sql = "SELECT number, sequence FROM sealpost_aggregates WHERE type = ?1 AND id = ?2";
    select::first(connection, sql, (kind, id), |row| row.try_into())
}

pub(crate) fn save_aggregate(tx: &Tx<'_>, (kind, id): &(String, String), number: i64, sequence: i64) -> Result<()> {
    let sql = "INSERT OR REPLACE INTO sealpost_aggregates VALUES (?1, ?2, ?3, ?4)";
    execute(tx, sql, (kind, id, number, sequence))
}

/// One that is not routed yet has no origin or sequence.
macro_rules! select_events {
    ($rest:literal) => {
        concat!(
            "SELECT e.id, e.type, e.version, e.created_at, o.id, e.aggregate_type, e.aggregate_id, r.sequence,
                    coalesce(r.says_correction, 0),
                    e.correlation_id, e.traceparent, e.delay IS NOT NULL AND e.key IS NOT NULL OR e.corrects IS NOT NULL,
                    (SELECT rule FROM sealpost_breaches WHERE event = e.position),
                    e.content_type, e.headers, e.payload, e.source, e.data_in
             FROM sealpost_events AS e
             LEFT JOIN sealpost_routed AS r USING (position)
             LEFT JOIN sealpost_origin_ids AS o ON o.number = r.origin ",
            $rest
        )
    };
}

fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<RoutedEvent> {
    let text = |column| lossy_text(row, column).map(Option::unwrap_or_default);
    let forwarded = |content_type| -> rusqlite::Result<_> {
        // An erasure takes the headers too.
        let headers = lossy_text(row, 14)?.unwrap_or_else(|| "[]".to_owned());
        Ok(Forwarded { source: text(16)?, content_type, headers, data_in: row.get(17)? })
    };
    Ok(RoutedEvent {
        envelope: Envelope {
            id: row.get(0)?,
            event_type: text(1)?,
            version: row.get(2)?,
            created_at: row.get(3)?,
            origin: text(4)?,
            aggregate: lossy_text(row, 5)?.zip(lossy_text(row, 6)?),
            sequence: row.get(7)?,
            is_correction: row.get(8)?,
            correlation_id: lossy_text(row, 9)?,
        },
        traceparent: lossy_text(row, 10)?,
        may_be_timer: row.get(11)?,
        breach: row.get(12)?,
        forwarded: lossy_text(row, 13)?.map(forwarded).transpose()?,
        payload: row.get_ref(15)?.as_bytes().ok().map(|payload| Arc::new(payload.to_vec())),
    })
}

pub(crate) fn load(connection: &Connection, position: i64) -> Result<RoutedEvent> {
    select::one(connection, select_events!("WHERE e.position = +?1"), [position], read)
}

/// The whole log, in commit order.
pub(crate) fn all(connection: &Connection) -> Result<Vec<RoutedEvent>> {
    select::all(connection, select_events!("ORDER BY e.position"), [], read)
}

/// Gives `visit` a type's events that have a payload, newest first, until it returns false.
pub(crate) fn each_of_type(
    connection: &Connection,
    event_type: &str,
    mut visit: impl FnMut(RoutedEvent) -> bool,
) -> Result<()> {
    let sql = select_events!("WHERE e.type = ?1 AND e.payload IS NOT NULL ORDER BY e.position DESC");
    for event in connection.prepare(sql)?.query_map([event_type], read)? {
        if !visit(event?) {
            break;
        }
    }
    Ok(())
}

pub(crate) fn id(connection: &Connection, position: i64) -> Result<String> {
    select::one(connection, "SELECT id FROM sealpost_events WHERE position = ?1", [position], select::value)
}

/// The position of the routed event with this id.
pub(crate) fn position(connection: &Connection, id: &str) -> Result<Option<i64>> {
    let sql = "SELECT position FROM sealpost_routed WHERE id = ?1";
    select::first(connection, sql, [id], select::value)
}

pub(crate) fn payload_bytes(connection: &Connection, position: i64) -> Result<usize> {
    let sql = "SELECT coalesce(octet_length(payload), 0) FROM sealpost_events WHERE position = ?1";
    select::one(connection, sql, [position], select::value)
}

/// The only endpoint that an event is for, if it names one.
pub(crate) fn target(connection: &Connection, position: i64) -> Result<Option<String>> {
    Ok(connection.query_row("SELECT target FROM sealpost_events WHERE position = ?1", [position], |row| row.get(0))?)
}

/// `None` if it has been erased or pruned.
pub(crate) fn load_unless_gone(connection: &Connection, position: i64) -> Result<Option<RoutedEvent>> {
    select::first(connection, select_events!("WHERE e.position = +?1 AND e.payload IS NOT NULL"), [position], read)
}

/// Clears payloads, and the excerpts that may quote them.
pub(crate) fn erase(tx: &Tx<'_>, positions: &[i64]) -> Result<()> {
    let positions = &serde_json::json!(positions).to_string();
    let sql = "UPDATE sealpost_events SET payload = NULL, headers = NULL
               WHERE position IN (SELECT value FROM json_each(?1))";
    tx.execute(sql, [positions])?;
    attempts::erase_excerpts(tx, positions)
}

const GIVEN: &str = "IN (SELECT value FROM json_each(?1))";

/// Notes that pruning has come as far as these events.
pub(crate) fn note_pruned(tx: &Tx<'_>, positions: &[i64]) -> Result<()> {
    let positions = &serde_json::json!(positions).to_string();
    // Reconciliation skips all that is older than this time, so one in the future is left out.
    let newest = format!("SELECT max(created_at) FROM sealpost_routed WHERE position {GIVEN} AND created_at <= ?2");
    super::state::raise_pruned_until(tx, tx.query_row(&newest, (positions, tx.now()), |row| row.get(0))?, None)
}

/// Deletes events with their deliveries and attempts.
pub(crate) fn delete(tx: &Tx<'_>, positions: &[i64]) -> Result<()> {
    let positions = &serde_json::json!(positions).to_string();
    for rows in [
        "sealpost_attempts WHERE event",
        "sealpost_peer_log WHERE event",
        "sealpost_breaches WHERE event",
        "sealpost_deliveries WHERE event",
        "sealpost_timers WHERE position",
        "sealpost_routed WHERE position",
        "sealpost_events WHERE position",
    ] {
        tx.execute(&format!("DELETE FROM {rows} {GIVEN}"), [positions])?;
    }
    Ok(())
}

/// The number of a routed event's aggregate, and why it cannot be sent if it is a captured row that breaks a rule.
pub(crate) fn aggregate_and_flaw(connection: &Connection, position: i64) -> Result<(Option<i64>, Option<String>)> {
    let sql =
        "SELECT aggregate, flaw FROM sealpost_routed CROSS JOIN sealpost_events USING (position) WHERE position = ?1";
    select::one(connection, sql, [position], |row| row.try_into())
}
