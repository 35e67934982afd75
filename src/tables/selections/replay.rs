//! The events that a replay covers, and its deliveries.
//!
//! A replay walks the log by the positions of original events. A correction is sent at its original's position, which
//! keeps each aggregate's events in their order.

use rusqlite::{Connection, Row, named_params};
use serde_json::json;

use super::deliveries::{aggregate_number, key_of, lane_position};
use crate::clock::Millis;
use crate::tables::deliveries::{BodyFormat, DeliveryKey, DeliveryState, LanePosition, is_open};
use crate::tables::replays::{Bound, StoredReplay};
use crate::tables::{lossy_text, select};
use crate::{Result, limits};

/// An event that a replay may send.
pub(crate) struct Candidate {
    pub(crate) position: i64,
    pub(crate) is_correction: bool,
    pub(crate) event_type: String,
    pub(crate) aggregate_type: String,
    pub(crate) place: Option<LanePosition>,
    pub(crate) created_at: Millis,
    pub(crate) delay: Option<Millis>,
    /// The format of its first delivery to this endpoint, even a replay's, so that one id never has two bodies.
    /// One that was filtered or had a template does not count.
    pub(crate) format: Option<BodyFormat>,
    /// When it was first sent to this endpoint, even by a replay.
    pub(crate) first_sent_at: Option<Millis>,
    /// Of its original delivery to this endpoint.
    pub(crate) state: Option<DeliveryState>,
    pub(crate) target: Option<String>,
    pub(crate) is_erased: bool,
    pub(crate) is_flawed: bool,
}

/// The next batch of positions in the bound, after `after` and up to `last`. Times have no index, since clocks step,
/// so this may read much of the log: keep it out of the write lock.
pub(crate) fn positions(
    connection: &Connection,
    bound: &Bound,
    endpoint: &str,
    (after, last): (i64, i64),
) -> Result<Vec<i64>> {
    let ids = if bound.ids.is_empty() { ":ids = '[]'" } else { "r.id IN (SELECT value FROM json_each(:ids))" };
    let about = if bound.aggregate.is_some() { "r.aggregate = :aggregate" } else { ":aggregate IS NULL" };
    let index = match &bound.aggregate {
        _ if !bound.ids.is_empty() => "INDEXED BY sealpost_routed_id",
        Some(_) => "INDEXED BY sealpost_routed_aggregate",
        None => "NOT INDEXED",
    };
    let missed = bound.missed_after.map_or("1".to_owned(), |after| {
        format!(
            "NOT EXISTS (SELECT 1 FROM sealpost_deliveries WHERE event = r.position AND (
                 r.position <= {after} OR endpoint = (SELECT number FROM sealpost_endpoints WHERE name = :endpoint)
             ))"
        )
    });
    let inside = format!("{ids} AND {about} AND {missed} AND r.created_at >= :since AND r.created_at < :until");
    let mut query = connection.prepare_cached(&format!(
        "SELECT position FROM sealpost_routed AS r {index}
         WHERE position > :after AND position <= :last AND original IS NULL AND {inside}
         UNION
         SELECT original FROM sealpost_routed AS r INDEXED BY sealpost_routed_original
         CROSS JOIN sealpost_events AS e USING (position)
         WHERE original > :after AND original <= :last AND e.target = :endpoint AND {inside}
         ORDER BY 1"
    ))?;
    let aggregate = bound.aggregate.as_ref().map(|aggregate| aggregate_number(connection, aggregate)).transpose()?;
    let values = named_params! {
        ":after": after, ":last": last, ":endpoint": endpoint, ":ids": json!(bound.ids).to_string(),
        ":aggregate": aggregate,
        ":since": bound.since.unwrap_or(Millis::MIN), ":until": bound.until.unwrap_or(Millis::MAX),
    };
    Ok(query.query_map(values, |row| row.get(0))?.take(limits::REPLAY_BATCH).collect::<Result<_, _>>()?)
}

/// The event to send for each position: its latest correction at this endpoint, or else itself.
pub(crate) fn candidates(connection: &Connection, endpoint: (i64, &str), positions: &[i64]) -> Result<Vec<Candidate>> {
    let mut query = connection.prepare_cached(
        "SELECT e.position, r.original IS NOT NULL, r.type, e.aggregate_type, r.aggregate,
                iif(r.sequence IS NOT NULL
                    OR (SELECT in_order AND delay IS NULL FROM sealpost_events WHERE position = wanted.value),
                    wanted.value, NULL),
                r.created_at,
                e.delay,
                (SELECT format FROM sealpost_deliveries
                 WHERE event = e.position AND endpoint = ?2 AND template IS NULL AND state != 'filtered'),
                (SELECT min(coalesce(first_sent_at, iif(attempts > 0, r.created_at, NULL)))
                 FROM sealpost_deliveries WHERE event = e.position AND endpoint = ?2),
                d.state, e.target, typeof(e.payload) = 'null', e.flaw IS NOT NULL
         FROM json_each(?1) AS wanted
         CROSS JOIN sealpost_events AS e ON e.position = coalesce((
             SELECT max(position) FROM sealpost_routed CROSS JOIN sealpost_events USING (position)
             WHERE original = wanted.value AND target = ?3
         ), wanted.value)
         CROSS JOIN sealpost_routed AS r ON r.position = e.position
         LEFT JOIN sealpost_deliveries AS d ON d.event = e.position AND d.endpoint = ?2 AND d.replay = 0",
    )?;

    query.query_and_then((json!(positions).to_string(), endpoint.0, endpoint.1), candidate)?.collect()
}

fn candidate(row: &Row<'_>) -> Result<Candidate> {
    Ok(Candidate {
        position: row.get(0)?,
        is_correction: row.get(1)?,
        event_type: row.get(2)?,
        aggregate_type: lossy_text(row, 3)?.unwrap_or_default(),
        place: lane_position(row, 4)?,
        created_at: row.get(6)?,
        delay: row.get(7)?,
        format: row.get(8)?,
        first_sent_at: row.get(9)?,
        state: row.get(10)?,
        target: row.get(11)?,
        is_erased: row.get(12)?,
        is_flawed: row.get(13)?,
    })
}

/// The position of an aggregate's newest event that has left for a peer, acknowledged or not. 0 if none has.
pub(crate) fn newest_sent(connection: &Connection, peer: i64, aggregate: i64) -> Result<i64> {
    let sql = "SELECT coalesce(max(coalesce(r.original, r.position)), 0)
         FROM sealpost_routed AS r INDEXED BY sealpost_routed_aggregate
         CROSS JOIN sealpost_deliveries AS d ON d.event = r.position AND d.endpoint = +?1
         WHERE r.aggregate = +?2 AND d.aggregate IS NOT NULL AND (d.attempts > 0 OR EXISTS (
             SELECT 1 FROM sealpost_peer_log INDEXED BY sealpost_peer_log_event WHERE event = d.event AND endpoint = +?1
         ))";
    select::one(connection, sql, (peer, aggregate), select::value)
}

/// How many of a replay's deliveries are delivered, pending, quarantined and called off, and whether one is due.
pub(crate) fn counts(connection: &Connection, replay: &StoredReplay) -> Result<(u64, u64, u64, u64, bool)> {
    let count = |states| {
        format!("(SELECT count(*) FROM sealpost_deliveries WHERE replay > 0 AND replay = ?1 AND state IN ({states}))")
    };
    let counts = ["'delivered'", "'pending'", "'quarantined'", "'cancelled', 'skipped', 'filtered', 'expired'"]
        .map(count)
        .join(", ");
    let sql = format!(
        "SELECT {counts}, EXISTS (
             SELECT 1 FROM sealpost_deliveries INDEXED BY sealpost_deliveries_due
             WHERE endpoint = ?2 AND (replay > 0) = 1 AND due_at IS NOT NULL AND replay = ?1
         )"
    );
    select::one(connection, &sql, (replay.number, replay.endpoint), |row| row.try_into())
}

/// At most `limit` open deliveries of a replay: those in lanes, last first, or else any.
pub(crate) fn open_deliveries(
    connection: &Connection,
    replay: &StoredReplay,
    in_lanes: bool,
    limit: usize,
) -> Result<Vec<DeliveryKey>> {
    let (index, condition) = match in_lanes {
        true => ("sealpost_deliveries_lane", "aggregate IS NOT NULL ORDER BY aggregate DESC, sequence DESC"),
        false => ("sealpost_deliveries_replayed", "replay > 0"),
    };
    let mut query = connection.prepare_cached(&format!(
        "SELECT event, endpoint, replay FROM sealpost_deliveries INDEXED BY {index}
         WHERE endpoint = ?1 AND replay = ?2 AND state {} AND {condition}",
        is_open!()
    ))?;
    Ok(query.query_map((replay.endpoint, replay.number), key_of)?.take(limit).collect::<Result<_, _>>()?)
}
