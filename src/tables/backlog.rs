//! What a backlog's rules ask of the deliveries that wait, and mark on them.

use rusqlite::Connection;

use super::deliveries::{self, AT_ONCE, DeliveryKey, DeliveryState, TURNS, is_open};
use super::wait_clocks::WaitClock;
use super::{execute, select};
use crate::clock::Millis;
use crate::{Result, Tx};

/// SQL: whether a relay or a link may be sending the pending delivery `d`. Only the one that is can tell.
const MAY_BE_IN_FLIGHT: &str = "(d.batch IS NOT NULL
    OR d.due_at IS NOT NULL AND (SELECT lease_token IS NOT NULL FROM sealpost_endpoints WHERE number = d.endpoint)
    OR EXISTS (
        SELECT 1 FROM sealpost_peer_log INDEXED BY sealpost_peer_log_event
        WHERE event = d.event AND endpoint = d.endpoint AND replay = d.replay
    ))";

/// SQL: whether a request for the delivery of this alias got no answer. The receiver may still be at work on it, and
/// finish after a newer one.
fn unanswered(it: &str) -> String {
    format!(
        "({it}.attempts > 0 AND EXISTS (
             SELECT 1 FROM sealpost_attempts
             WHERE event = {it}.event AND endpoint = {it}.endpoint AND replay = {it}.replay AND outcome = 'unknown'
         ))"
    )
}

/// SQL: the pending deliveries `d` of the same lane and flow as `own`, which is the live one of event `?1` at `?2`.
const OF_ITS_KIND: &str = concat!(
    "FROM sealpost_deliveries AS own CROSS JOIN sealpost_deliveries AS d INDEXED BY sealpost_deliveries_lane
     WHERE own.event = +?1 AND own.endpoint = +?2 AND own.replay = 0 AND own.state = 'pending'
       AND d.endpoint = own.endpoint AND d.replay = 0 AND d.aggregate = own.aggregate AND d.flow = own.flow
       AND d.state = 'pending' AND d.state ",
    is_open!()
);

/// Whether a newer one of its aggregate and type waits, and can take its place.
pub(crate) fn is_superseded(connection: &Connection, key: DeliveryKey) -> Result<bool> {
    let sql = format!("SELECT 1 {OF_ITS_KIND} AND d.sequence > own.sequence AND NOT {}", unanswered("own"));
    select::exists(connection, &sql, (key.event, key.endpoint))
}

/// Whether a later delivery of its lane tells a mirror that the row has gone.
pub(crate) fn is_before_a_delete(connection: &Connection, key: DeliveryKey) -> Result<bool> {
    let sql = concat!(
        "SELECT 1 FROM sealpost_deliveries AS own CROSS JOIN sealpost_deliveries AS d INDEXED BY sealpost_deliveries_lane
         WHERE own.event = +?1 AND own.endpoint = +?2 AND own.replay = 0
           AND d.endpoint = own.endpoint AND d.replay = 0 AND d.aggregate = own.aggregate AND d.sequence > own.sequence
           AND (d.mirrored_as = 'deleted' OR (SELECT type GLOB '*.deleted' FROM sealpost_flows WHERE number = d.flow))
           AND d.state ",
        is_open!()
    );
    select::exists(connection, sql, (key.event, key.endpoint))
}

/// The one before it of its aggregate and type, and whether that may be in flight.
pub(crate) fn older(connection: &Connection, key: DeliveryKey) -> Result<Option<(DeliveryKey, bool)>> {
    let sql = format!(
        "SELECT d.event, {MAY_BE_IN_FLIGHT} {OF_ITS_KIND} AND d.sequence < own.sequence AND NOT {}
         ORDER BY d.sequence DESC LIMIT 1",
        unanswered("d")
    );
    let found = select::first(connection, &sql, (key.event, key.endpoint), |row| row.try_into())?;
    Ok(found.map(|(event, may_be_in_flight)| (DeliveryKey { event, ..key }, may_be_in_flight)))
}

/// Ends a delivery as superseded. If it headed its lane, the next there takes its turn and its age, or an aggregate that
/// changes faster than the queue moves would never be sent. Returns whether it was open.
pub(crate) fn supersede(tx: &Tx<'_>, key: DeliveryKey) -> Result<bool> {
    let sql = "SELECT aggregate, due_at, since FROM sealpost_deliveries
               WHERE event = ?1 AND endpoint = ?2 AND replay = 0 AND due_at IS NOT NULL AND aggregate IS NOT NULL";
    let head: Option<(i64, i64, Millis)> = select::first(tx, sql, (key.event, key.endpoint), |row| row.try_into())?;
    let was_open = deliveries::end(tx, key, DeliveryState::Superseded, None)?;
    if let Some((lane, due_at, since)) = head
        && let Some(next) = deliveries::head(tx, key, lane)?
    {
        let turn = if due_at < -1 { due_at.rem_euclid(TURNS) } else { key.event };
        let sql = "UPDATE sealpost_deliveries SET due_at = ?3 - ?4 * (1 + is_first), since = min(since, ?5)
                   WHERE event = ?1 AND endpoint = ?2 AND replay = 0 AND due_at IS NOT NULL";
        execute(tx, sql, (next, key.endpoint, turn, TURNS, since))?;
    }
    Ok(was_open)
}

pub(crate) fn is_unanswered(connection: &Connection, key: DeliveryKey) -> Result<bool> {
    let sql = format!(
        "SELECT 1 FROM sealpost_deliveries AS d WHERE event = ?1 AND endpoint = ?2 AND replay = ?3 AND {}",
        unanswered("d")
    );
    select::exists(connection, &sql, (key.event, key.endpoint, key.replay))
}

/// Ends the wait of a delivery that is to be tried again later, unless it is in a batch.
pub(crate) fn hurry(tx: &Tx<'_>, key: DeliveryKey) -> Result<()> {
    let sql = "UPDATE sealpost_deliveries SET due_at = ?4
               WHERE event = ?1 AND endpoint = ?2 AND replay = ?3 AND due_at > ?4 AND batch IS NULL";
    execute(tx, sql, (key.event, key.endpoint, key.replay, AT_ONCE))
}

pub(crate) fn put_first(tx: &Tx<'_>, key: DeliveryKey) -> Result<()> {
    let sql = "UPDATE sealpost_deliveries SET is_first = 1, due_at = iif(due_at = 0, -1, due_at)
               WHERE event = ?1 AND endpoint = ?2 AND replay = ?3";
    execute(tx, sql, (key.event, key.endpoint, key.replay))
}

/// Starts its time towards expiry, from the end of any delay. If it `is_new`, the time since its commit counts too,
/// where the clock can be believed for all of that.
pub(crate) fn start_wait(tx: &Tx<'_>, key: DeliveryKey, clock: &WaitClock, is_new: bool) -> Result<()> {
    let sql = "UPDATE sealpost_deliveries SET waits_from = ?4 + iif(since >= ?6, since - ?5, 0)
               WHERE event = ?1 AND endpoint = ?2 AND replay = ?3";
    let believed_from = if is_new { clock.steady_since } else { clock.at };
    execute(tx, sql, (key.event, key.endpoint, key.replay, clock.counted, clock.at, believed_from))
}

/// At most `most` of a flow's deliveries that have waited for `limit` and cannot be in flight, from the `since` given on.
/// Each has its `since`, and whether its lane waits for its retry.
pub(crate) fn expired(
    connection: &Connection,
    flow: i64,
    (clock, limit): (&WaitClock, Millis),
    (from, most): (Millis, usize),
) -> Result<Vec<(DeliveryKey, Millis, bool)>> {
    let sql = format!(
        "SELECT event, endpoint, replay, since, due_at > 0 AND aggregate IS NOT NULL
         FROM sealpost_deliveries AS d INDEXED BY sealpost_deliveries_open
         WHERE flow = +?1 AND state = 'pending' AND state {} AND since BETWEEN +?4 AND +?2
           AND coalesce(waits_from, 0) <= ?3 AND NOT {MAY_BE_IN_FLIGHT}
         LIMIT {most}",
        is_open!()
    );
    select::all(connection, &sql, (flow, clock.at - limit, clock.counted - limit, from), |row| {
        let (event, endpoint, replay, since, holds): (_, _, _, _, Option<bool>) = row.try_into()?;
        Ok((DeliveryKey { event, endpoint, replay }, since, holds == Some(true)))
    })
}

/// The number and type of each of an endpoint's flows that has a delivery pending.
pub(crate) fn waiting_flows(connection: &Connection, endpoint: i64) -> Result<Vec<(i64, String)>> {
    let sql = concat!(
        "SELECT number, type FROM sealpost_flows WHERE endpoint = ?1 AND EXISTS (
             SELECT 1 FROM sealpost_deliveries INDEXED BY sealpost_deliveries_open
             WHERE flow = number AND state = 'pending' AND state ",
        is_open!(),
        ")"
    );
    select::all(connection, sql, [endpoint], |row| row.try_into())
}
