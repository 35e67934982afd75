//! The deliveries that a repair or a quarantine listing is about.

use rusqlite::{Connection, Row, named_params};
use serde_json::json;

use crate::clock::Millis;
use crate::tables::cause::Cause;
use crate::tables::deliveries::{DeliveryKey, DeliveryState, LanePosition, NewDelivery, is_open};
use crate::tables::{events, lossy_text, select};
use crate::{Error, Result, Tx, text};

/// A delivery matches if it is in one of `states` and of `flows`, and meets each other field that is set.
pub(crate) struct DeliveryFilter<'a> {
    pub(crate) ids: &'a [String],
    pub(crate) states: Vec<DeliveryState>,
    pub(crate) flows: Vec<i64>,
    pub(crate) aggregate: Option<i64>,
    pub(crate) replay: Option<u64>,
    pub(crate) time: (Millis, Millis),
    pub(crate) cause: Option<&'a str>,
    pub(crate) cause_contains: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub(crate) struct Selected {
    pub(crate) key: DeliveryKey,
    pub(crate) state: DeliveryState,
    pub(crate) sequence: Option<i64>,
}

/// A delivery, with what a repair or a listing needs of its event and its endpoint.
pub(crate) struct DeliveryDetails {
    pub(crate) key: DeliveryKey,
    pub(crate) id: String,
    pub(crate) event_type: String,
    pub(crate) aggregate: Option<(String, String)>,
    pub(crate) endpoint: String,
    pub(crate) state: DeliveryState,
    pub(crate) since: Millis,
    pub(crate) finished_at: Option<Millis>,
    pub(crate) cause: Option<Cause>,
    pub(crate) reason: Option<String>,
    pub(crate) attempts: u64,
    pub(crate) first_sent_at: Option<Millis>,
    /// The event's delay, or 0.
    pub(crate) delay: Millis,
    pub(crate) is_erased: bool,
    pub(crate) is_flawed: bool,
}

/// A delivery's endpoint, its reason and cause, and the time since which it has been in its state.
type Explained = (String, String, Option<Cause>, Millis);

impl DeliveryFilter<'_> {
    pub(crate) fn each(&self, connection: &Connection, mut visit: impl FnMut(Selected)) -> Result<()> {
        self.each_row(connection, "d.event, d.endpoint, d.replay, d.state, d.sequence", |row| {
            visit(Selected { key: key_of(row)?, state: row.get(3)?, sequence: row.get(4)? });
            Ok(())
        })
    }

    pub(crate) fn each_cause(&self, connection: &Connection, mut visit: impl FnMut(Explained)) -> Result<()> {
        let columns = "(SELECT name FROM sealpost_endpoints WHERE number = d.endpoint),
                       coalesce(d.reason, d.state), d.cause, coalesce(d.finished_at, d.since)";
        self.each_row(connection, columns, |row| Ok(row.try_into().map(&mut visit)?))
    }

    /// In `columns`, the delivery is `d` and its routed event `r`.
    fn each_row(
        &self,
        connection: &Connection,
        columns: &str,
        mut visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        for &state in &self.states {
            let mut query = connection.prepare_cached(&format!(
                "SELECT {columns} FROM {} AND d.event = r.position AND d.state = :state
                   AND d.flow IN (SELECT value FROM json_each(:flows))
                   AND (:ids = '[]' OR r.id IN (SELECT value FROM json_each(:ids)))
                   AND (:aggregate IS NULL OR r.aggregate = :aggregate) AND (:replay IS NULL OR d.replay = :replay)
                   AND r.created_at >= :since AND r.created_at < :until
                   AND (:cause IS NULL OR d.reason = :cause)
                   AND (:part IS NULL OR instr(lower(d.reason), lower(:part)) OR EXISTS (
                       SELECT 1 FROM sealpost_attempts AS a
                       WHERE (a.event, a.endpoint, a.replay) = (d.event, d.endpoint, d.replay)
                         AND instr(lower(a.excerpt), lower(:part))
                   ))",
                self.join_order(state)
            ))?;
            let values = named_params! {
                ":state": state.as_str(), ":flows": json!(self.flows).to_string(), ":ids": json!(self.ids).to_string(),
                ":aggregate": self.aggregate, ":since": self.time.0, ":until": self.time.1,
                ":cause": self.cause, ":part": self.cause_contains, ":replay": self.replay,
            };
            query.query_and_then(values, &mut visit)?.collect::<Result<()>>()?;
        }
        Ok(())
    }

    /// Starts the join at the narrowest index that the filter can use.
    fn join_order(&self, state: DeliveryState) -> &'static str {
        if !self.ids.is_empty() {
            "sealpost_routed AS r CROSS JOIN sealpost_deliveries AS d WHERE r.id IN (SELECT value FROM json_each(:ids))"
        } else if self.aggregate.is_some() {
            "sealpost_routed AS r CROSS JOIN sealpost_deliveries AS d WHERE r.aggregate = :aggregate"
        } else if matches!(state, DeliveryState::Quarantined | DeliveryState::Pending) {
            concat!(
                "sealpost_deliveries AS d INDEXED BY sealpost_deliveries_open CROSS JOIN sealpost_routed AS r
                 WHERE d.state ",
                is_open!()
            )
        } else {
            "sealpost_deliveries AS d CROSS JOIN sealpost_routed AS r WHERE 1"
        }
    }
}

/// The number and event type of each flow, of one endpoint or of all.
pub(crate) fn flows(connection: &Connection, endpoint: Option<i64>) -> Result<Vec<(i64, String)>> {
    let sql = "SELECT number, type FROM sealpost_flows WHERE endpoint = coalesce(?1, endpoint)";
    select::all(connection, sql, [endpoint], |row| row.try_into())
}

pub(crate) fn aggregate_number(connection: &Connection, aggregate: &(String, String)) -> Result<i64> {
    events::aggregate(connection, aggregate)?.map(|(number, _)| number).ok_or_else(|| {
        let name = text::excerpt(format!("{}/{}", aggregate.0, aggregate.1).as_bytes());
        Error::not_found(format!("no event is about {name}"), "look for it with `sealpost events`")
    })
}

/// `None` if it has been pruned.
pub(crate) fn details(connection: &Connection, key: DeliveryKey) -> Result<Option<DeliveryDetails>> {
    let sql = "SELECT d.event, d.endpoint, d.replay, e.id, e.type, e.aggregate_type, e.aggregate_id, d.cause,
                      p.name, d.state, d.since, d.finished_at, d.reason, d.attempts, d.first_sent_at,
                      coalesce(e.delay, 0), typeof(e.payload) = 'null', e.flaw IS NOT NULL
               FROM sealpost_deliveries AS d
               JOIN sealpost_events AS e ON e.position = d.event
               JOIN sealpost_endpoints AS p ON p.number = d.endpoint
               WHERE d.event = +?1 AND d.endpoint = +?2 AND d.replay = +?3";
    select::first(connection, sql, (key.event, key.endpoint, key.replay), |row| {
        Ok(DeliveryDetails {
            key: key_of(row)?,
            id: row.get(3)?,
            event_type: lossy_text(row, 4)?.unwrap_or_default(),
            aggregate: lossy_text(row, 5)?.zip(lossy_text(row, 6)?),
            cause: row.get(7)?,
            endpoint: row.get(8)?,
            state: row.get(9)?,
            since: row.get(10)?,
            finished_at: row.get(11)?,
            reason: row.get(12)?,
            attempts: row.get(13)?,
            first_sent_at: row.get(14)?,
            delay: row.get(15)?,
            is_erased: row.get(16)?,
            is_flawed: row.get(17)?,
        })
    })
}

/// The start of the receiver's last answer, and how many deliveries a quarantined one holds up.
pub(crate) fn response_and_holds(connection: &Connection, key: DeliveryKey) -> Result<(Option<String>, u64)> {
    let open = is_open!();
    let sql = format!(
        "SELECT (SELECT iif(status IS NULL, NULL, nullif(excerpt, '')) FROM sealpost_attempts
                 WHERE event = +?1 AND endpoint = +?2 AND replay = +?3 ORDER BY attempt DESC LIMIT 1),
                (SELECT count(*) FROM sealpost_deliveries INDEXED BY sealpost_deliveries_lane
                 WHERE d.state = 'quarantined' AND endpoint = +?2 AND replay = +?3 AND aggregate = d.aggregate
                   AND sequence > d.sequence AND state {open})
         FROM sealpost_deliveries AS d WHERE d.event = +?1 AND d.endpoint = +?2 AND d.replay = +?3"
    );
    select::one(connection, &sql, (key.event, key.endpoint, key.replay), |row| row.try_into())
}

/// The open deliveries that `key`'s event has at its endpoint, in any replay, as if they were to be added now.
pub(crate) fn open_at_endpoint(tx: &Tx<'_>, key: DeliveryKey) -> Result<Vec<NewDelivery>> {
    let mut query = tx.prepare_cached(concat!(
        "SELECT event, endpoint, replay, flow, format, aggregate, sequence FROM sealpost_deliveries
         WHERE event = ?1 AND endpoint = ?2 AND state ",
        is_open!()
    ))?;
    let open = query.query_and_then((key.event, key.endpoint), |row| {
        let (key, flow, format, place) = (key_of(row)?, row.get(3)?, row.get(4)?, lane_position(row, 5)?);
        Ok(NewDelivery {
            key,
            flow,
            format,
            template: None,
            place,
            created_at: tx.now(),
            delay: None,
            mirrored_as: None,
        })
    })?;
    open.collect()
}

/// `None` unless the payload is a JSON object. SQLite's merge patch keeps the order of fields and the digits of numbers.
pub(crate) fn patched_payload(connection: &Connection, position: i64, patch: &str) -> Result<Option<String>> {
    let sql =
        "SELECT CASE WHEN NOT json_valid(text) THEN NULL WHEN json_type(text) = 'object' THEN json_patch(text, ?2) END
               FROM (SELECT CAST(payload AS TEXT) AS text FROM sealpost_events WHERE position = ?1)";
    select::one(connection, sql, (position, patch), |row| lossy_text(row, 0))
}

/// Whether the event has this payload already. In JSON, the space between tokens does not count.
pub(crate) fn has_payload(connection: &Connection, position: i64, payload: &str) -> Result<bool> {
    let sql = "SELECT CASE WHEN json_valid(text) AND json_valid(?2) THEN json(text) = json(?2) ELSE text IS ?2 END
               FROM (SELECT CAST(payload AS TEXT) AS text FROM sealpost_events WHERE position = ?1)";
    select::one(connection, sql, (position, payload), select::value)
}

/// From a row's first three columns.
pub(super) fn key_of(row: &Row<'_>) -> rusqlite::Result<DeliveryKey> {
    Ok(DeliveryKey { event: row.get(0)?, endpoint: row.get(1)?, replay: row.get(2)? })
}

/// From an aggregate's number in `column`, and a rank in the next.
pub(super) fn lane_position(row: &Row<'_>, column: usize) -> Result<Option<LanePosition>> {
    let (aggregate, rank) = (row.get(column)?, row.get(column + 1)?);
    Ok(Option::zip(aggregate, rank).map(|(aggregate, rank)| LanePosition { aggregate, rank }))
}
