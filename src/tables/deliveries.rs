//! A delivery's states, and the changes that it can go through.
//!
//! A lane is the open deliveries of one aggregate at one endpoint, in order. Each change keeps the rule that only a
//! lane's first has a due time.

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, named_params};
use serde::{Deserialize, Serialize};

use super::cause::Reason;
use super::select::{self, fields};
use super::text_enum::text_enum;
use super::{changes_rows, execute};
use crate::clock::Millis;
use crate::probe::planted_bug;
use crate::store::Tx;
use crate::{Result, limits};

text_enum! {
    /// Where a delivery stands.
    pub(crate) enum DeliveryState {
        Pending = "pending",
        /// Set aside until a person acts.
        Quarantined = "quarantined",
        Delivered = "delivered",
        /// A person gave up on it.
        Skipped = "skipped",
        /// Rendered for a shadow endpoint, and not sent.
        Shadowed = "shadowed",
        /// The endpoint's `when` turned it down.
        Filtered = "filtered",
        /// A newer event of its aggregate and type went in its place, by `latest_only`.
        Superseded = "superseded",
        /// It waited longer than `expire_after`.
        Expired = "expired",
        /// A correction took its place.
        Amended = "amended",
        /// Called off with its endpoint, by an erasure or with its replay.
        Cancelled = "cancelled",
    }
}

impl DeliveryState {
    /// Whether it is unfinished. `is_open!` says the same in SQL.
    pub(crate) const fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Quarantined)
    }
}

/// The SQL that follows `state` to match the unfinished deliveries. It is spelt as in the partial indexes, since SQLite
/// uses one only for a query that repeats its condition.
macro_rules! is_open {
    () => {
        "IN ('pending', 'quarantined')"
    };
}
pub(super) use is_open;

/// SQL: every delivery with its endpoint, also those that share a row.
pub(super) const WITH_ENDPOINTS: &str = "sealpost_deliveries LEFT JOIN json_each(endpoints) AS listed
    CROSS JOIN sealpost_endpoints ON number = coalesce(listed.value, endpoint)";

/// What the body of a request holds.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BodyFormat {
    /// JSON with the event's id, type, time and aggregate, and the payload under `data`. The default.
    Envelope,
    /// The payload alone.
    Payload,
    /// The payload as a form, with nested fields written `metadata[order]=42`.
    Form,
}

text_enum! {
    /// How an event goes to a peer that mirrors its table, if not as it is.
    pub(crate) enum MirroredAs {
        /// The start or the end of a snapshot.
        Marker = "marker",
        /// A row of one. Peers share its event.
        Snapshot = "snapshot",
        /// `NAME.deleted`, with only the key, since the row has left the filter.
        Deleted = "deleted",
    }
}

/// The `due_at` of a delivery that is untried and ready. One that goes first has -1.
pub(crate) const READY: Millis = 0;
/// More than any position. A delivery that has inherited the turn of the event at position `p` has a `due_at` of
/// `p - TURNS`, or `p - 2 * TURNS` if it goes first.
pub(super) const TURNS: i64 = 1 << 52;
/// The `due_at` of a delivery that is to be tried again at once, whatever the clock says.
pub(crate) const AT_ONCE: Millis = 1;

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct DeliveryKey {
    pub(crate) event: i64,
    pub(crate) endpoint: i64,
    /// 0 for the original delivery.
    pub(crate) replay: i64,
}

/// A place in an aggregate's order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LanePosition {
    pub(crate) aggregate: i64,
    /// Lower goes first: the event's position in the log, or for a correction its original's rank. The column is
    /// named `sequence`.
    pub(crate) rank: i64,
}

pub(crate) struct NewDelivery {
    pub(crate) key: DeliveryKey,
    pub(crate) flow: i64,
    pub(crate) format: BodyFormat,
    pub(crate) template: Option<i64>,
    /// Must be the last of its lane, or a correction whose original is still open.
    pub(crate) place: Option<LanePosition>,
    pub(crate) created_at: Millis,
    /// Only for a delivery that has no place.
    pub(crate) delay: Option<Millis>,
    pub(crate) mirrored_as: Option<MirroredAs>,
}

/// How far a delivery's attempts have come.
#[derive(Clone, Copy)]
pub(crate) struct Progress {
    pub(crate) attempts: u32,
    /// The steps of its retry schedule that it has used.
    pub(crate) spent: u32,
    /// Its failures in a row that used no step, since they were blamed on the endpoint.
    pub(crate) unspent: u32,
    /// How many events the endpoint had accepted when this one last failed.
    pub(crate) accepted_mark: Option<i64>,
    /// It failed while others got through, so its failures say nothing about the endpoint.
    pub(crate) suspect: bool,
    pub(crate) first_sent_at: Option<Millis>,
}

pub(crate) fn add(connection: &Connection, new: &NewDelivery) -> Result<()> {
    let since = new.created_at.saturating_add(new.delay.unwrap_or(0));
    let due_at = match (new.place, new.delay) {
        // An aggregate has its number from its first event, which nothing can be ahead of.
        (Some(place), _)
            if place.aggregate != new.key.event && head(connection, new.key, place.aggregate)?.is_some() =>
        {
            None
        }
        (_, Some(_)) => Some(since.max(AT_ONCE)),
        _ => Some(READY),
    };
    let sql = "INSERT INTO sealpost_deliveries
                   (event, endpoint, replay, state, flow, format, aggregate, sequence, since, due_at, scheduled_at,
                    is_delayed, template, mirrored_as)
               VALUES (?1, ?2, ?3, 'pending', ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?10 IS NOT NULL, ?11, ?12)";
    let values = (
        new.key.event,
        new.key.endpoint,
        new.key.replay,
        new.flow,
        new.format.as_sql(),
        new.place.map(|place| place.aggregate),
        new.place.map(|place| place.rank),
        since,
        due_at,
        new.delay.and(Some(new.created_at)),
        new.template,
        new.mirrored_as.map(MirroredAs::as_str),
    );
    execute(connection, sql, values)
}

/// Records the endpoints whose `when` turned an event down, each given with its flow. Several share a row, which is
/// under no endpoint's number.
pub(crate) fn add_filtered(tx: &Tx<'_>, event: i64, created_at: Millis, endpoints: &[(i64, i64)]) -> Result<()> {
    let sql =
        "INSERT INTO sealpost_deliveries (event, endpoint, replay, state, flow, format, since, finished_at, endpoints)
               VALUES (?1, iif(?6 IS NULL, ?2, -?2), 0, 'filtered', ?3, 'envelope', ?4, ?5, ?6)";
    endpoints.chunks(limits::FILTERED_PER_ROW).try_for_each(|some| {
        let list = (some.len() > 1).then(|| serde_json::Value::from_iter(some.iter().map(|it| it.0)).to_string());
        execute(tx, sql, (event, some[0].0, some[0].1, created_at, tx.now(), list))
    })
}

/// Replaces a pending delivery's template. One that had none keeps its format, and any other takes `format`.
pub(crate) fn set_template(tx: &Tx<'_>, key: DeliveryKey, template: Option<i64>, format: BodyFormat) -> Result<()> {
    let sql = "UPDATE sealpost_deliveries SET template = ?4, format = iif(template IS NULL, format, ?5)
               WHERE event = ?1 AND endpoint = ?2 AND replay = ?3 AND state = 'pending' AND template IS NOT ?4";
    execute(tx, sql, (key.event, key.endpoint, key.replay, template, format.as_sql()))
}

pub(crate) fn mirrored_as(connection: &Connection, key: DeliveryKey) -> Result<Option<MirroredAs>> {
    let sql = "SELECT mirrored_as FROM sealpost_deliveries WHERE event = ?1 AND endpoint = ?2 AND replay = ?3";
    Ok(select::first(connection, sql, (key.event, key.endpoint, key.replay), select::value)?.flatten())
}

pub(crate) fn send_as_deleted(tx: &Tx<'_>, key: DeliveryKey) -> Result<()> {
    let sql = "UPDATE sealpost_deliveries SET mirrored_as = ?4 WHERE event = ?1 AND endpoint = ?2 AND replay = ?3";
    execute(tx, sql, (key.event, key.endpoint, key.replay, MirroredAs::Deleted.as_str()))
}

/// The format and template of an event's latest delivery to an endpoint that may have made a request.
pub(crate) fn last_sent_as(
    connection: &Connection,
    event: i64,
    endpoint: i64,
) -> Result<Option<(BodyFormat, Option<i64>)>> {
    let sql = "SELECT format, template FROM sealpost_deliveries
               WHERE event = ?1 AND endpoint = ?2 AND (attempts > 0 OR first_sent_at IS NOT NULL)
               ORDER BY attempts > 0 DESC, replay DESC";
    select::first(connection, sql, (event, endpoint), |row| row.try_into())
}

/// Finishes a pending delivery with the `attempts`-th request. Returns whether it was pending.
pub(crate) fn deliver(
    tx: &Tx<'_>,
    key: DeliveryKey,
    lane: Option<i64>,
    attempts: u32,
    (finished_at, status, took): (Millis, Option<u16>, Millis),
) -> Result<bool> {
    let sql = "UPDATE sealpost_deliveries
               SET state = 'delivered', due_at = NULL, attempts = ?4, finished_at = ?5, status = ?6, took = ?7
               WHERE event = ?1 AND endpoint = ?2 AND replay = ?3 AND state = 'pending'";
    let was_pending =
        changes_rows(tx, sql, (key.event, key.endpoint, key.replay, attempts, finished_at, status, took))?;
    advance(tx, key, lane.filter(|_| was_pending))?;
    Ok(was_pending)
}

/// Saves what came of an attempt. `due_at` applies only to a delivery that still has a due time.
pub(crate) fn save_progress(tx: &Tx<'_>, key: DeliveryKey, progress: &Progress, due_at: Option<Millis>) -> Result<()> {
    let sql = "UPDATE sealpost_deliveries
               SET attempts = :attempts, spent = :spent, unspent = :unspent, accepted_mark = :mark, suspect = :suspect,
                   first_sent_at = :first_sent_at,
                   due_at = iif(due_at IS NULL, NULL, coalesce(:due_at, due_at)),
                   scheduled_at = iif(:due_at IS NULL, scheduled_at, :now)
               WHERE event = :event AND endpoint = :endpoint AND replay = :replay";
    let values = named_params! {
        ":event": key.event, ":endpoint": key.endpoint, ":replay": key.replay,
        ":attempts": progress.attempts, ":spent": progress.spent, ":unspent": progress.unspent,
        ":mark": progress.accepted_mark, ":suspect": progress.suspect, ":first_sent_at": progress.first_sent_at,
        ":due_at": due_at, ":now": tx.now(),
    };
    execute(tx, sql, values)
}

/// Sets a pending delivery aside. Later ones wait for it if it `holds_lane`. Returns whether it was pending.
pub(crate) fn quarantine(tx: &Tx<'_>, key: DeliveryKey, reason: &Reason, holds_lane: bool) -> Result<bool> {
    let aggregate = lane_of(tx, key)?;
    let sql = "UPDATE sealpost_deliveries
               SET state = 'quarantined', due_at = NULL, finished_at = ?4, cause = ?5, reason = ?6,
                   aggregate = iif(?7, aggregate, NULL)
               WHERE event = ?1 AND endpoint = ?2 AND replay = ?3 AND state = 'pending'";
    let values = (key.event, key.endpoint, key.replay, tx.now(), reason.cause.as_str(), &reason.text, holds_lane);
    let changed = changes_rows(tx, sql, values)?;
    advance(tx, key, aggregate)?;
    Ok(changed)
}

/// Sets a delivered one aside, outside its lane, since its peer has lost it and it cannot be sent again as it is.
pub(crate) fn quarantine_lost(tx: &Tx<'_>, key: DeliveryKey, reason: &Reason) -> Result<bool> {
    let sql = "UPDATE sealpost_deliveries SET state = 'pending', aggregate = NULL
               WHERE event = ?1 AND endpoint = ?2 AND replay = ?3 AND state = 'delivered'";
    Ok(changes_rows(tx, sql, (key.event, key.endpoint, key.replay))? && quarantine(tx, key, reason, false)?)
}

pub(crate) fn is_in_peer_log(connection: &Connection, key: DeliveryKey) -> Result<bool> {
    let sql = "SELECT 1 FROM sealpost_peer_log INDEXED BY sealpost_peer_log_event
               WHERE event = ?1 AND endpoint = ?2 AND replay = ?3";
    select::exists(connection, sql, (key.event, key.endpoint, key.replay))
}

/// Finishes an open delivery unsent, and lets the next of its lane go. Returns whether it was open.
pub(crate) fn end(tx: &Tx<'_>, key: DeliveryKey, state: DeliveryState, reason: Option<&str>) -> Result<bool> {
    debug_assert!(!state.is_open());
    let aggregate = lane_of(tx, key)?;
    let sql = concat!(
        "UPDATE sealpost_deliveries SET state = ?4, due_at = NULL, finished_at = ?5, reason = ?6
         WHERE event = ?1 AND endpoint = ?2 AND replay = ?3 AND state ",
        is_open!()
    );
    let changed = changes_rows(tx, sql, (key.event, key.endpoint, key.replay, state.as_str(), tx.now(), reason))?;
    advance(tx, key, aggregate)?;
    Ok(changed)
}

/// Gives a quarantined or skipped delivery a fresh schedule. Returns whether it was either.
///
/// A skipped one comes back outside its lane and its batch, since others may have gone ahead. Its idempotency window
/// starts anew only if `forget_first_send`. An unsent one waits out its delay, and so can still be cancelled. That is
/// never longer than the whole delay, since the event may be from a time when the clock was years ahead.
pub(crate) fn reopen(tx: &Tx<'_>, key: DeliveryKey, forget_first_send: bool) -> Result<bool> {
    let sql = "UPDATE sealpost_deliveries
         SET state = 'pending', spent = 0, unspent = 0, finished_at = NULL, cause = NULL, reason = NULL,
             first_sent_at = iif(?4, NULL, first_sent_at),
             aggregate = iif(state = 'skipped', NULL, aggregate), batch = iif(state = 'skipped' AND batch, NULL, batch),
             scheduled_at = max(scheduled_at, ?5),
             due_at = CASE WHEN is_delayed AND attempts = 0 AND ?5 BETWEEN scheduled_at AND since
                           THEN min(since, since + ?5 - (SELECT created_at FROM sealpost_routed WHERE position = ?1))
                           WHEN state = 'skipped' OR aggregate IS NULL THEN 0 END
         WHERE event = ?1 AND endpoint = ?2 AND replay = ?3 AND state IN ('quarantined', 'skipped')";
    let changed = changes_rows(tx, sql, (key.event, key.endpoint, key.replay, forget_first_send, tx.now()))?;
    advance(tx, key, lane_of(tx, key)?)?;
    Ok(changed)
}

/// Starts a delivery's idempotency window at the first request that may have carried its key.
pub(crate) fn set_first_sent(tx: &Tx<'_>, key: DeliveryKey, first_sent_at: Millis) -> Result<()> {
    let sql = "UPDATE sealpost_deliveries SET first_sent_at = ?4 WHERE event = ?1 AND endpoint = ?2 AND replay = ?3";
    execute(tx, sql, (key.event, key.endpoint, key.replay, first_sent_at))
}

/// After a restore: what the backup shows as unsent may have left right after `taken_at`, so its window starts then.
pub(crate) fn start_idempotency_windows(tx: &Tx<'_>, taken_at: Millis, last_event: i64) -> Result<()> {
    let sql = concat!(
        "UPDATE sealpost_deliveries SET first_sent_at = max(?1, since)
         WHERE endpoint IN (SELECT number FROM sealpost_endpoints WHERE settings ->> 'idempotency_window' IS NOT NULL)
           AND first_sent_at IS NULL AND since <= max(?1, ?2) AND event <= ?3 AND (state = 'skipped' OR state ",
        is_open!(),
        ")"
    );
    Ok(tx.execute(sql, (taken_at, tx.now(), last_event)).map(drop)?)
}

/// For an endpoint that has just been given a window: it starts at each delivery's first unknown outcome.
pub(crate) fn start_windows_of_unknowns(tx: &Tx<'_>, endpoint: i64) -> Result<()> {
    let sql = concat!(
        "UPDATE sealpost_deliveries AS d SET first_sent_at = unknown.at FROM (
             SELECT event, replay, min(first_at) AS at FROM sealpost_attempts
             WHERE endpoint = ?1 AND outcome = 'unknown' GROUP BY event, replay
         ) AS unknown
         WHERE (d.event, d.endpoint, d.replay) = (unknown.event, ?1, unknown.replay) AND first_sent_at IS NULL
           AND (state = 'skipped' OR state ",
        is_open!(),
        ")"
    );
    Ok(tx.execute(sql, [endpoint]).map(drop)?)
}

/// Takes back a delivery that this same transaction added.
pub(crate) fn retract(tx: &Tx<'_>, key: DeliveryKey) -> Result<()> {
    let aggregate = lane_of(tx, key)?;
    let sql = "DELETE FROM sealpost_deliveries WHERE event = ?1 AND endpoint = ?2 AND replay = ?3";
    execute(tx, sql, (key.event, key.endpoint, key.replay))?;
    advance(tx, key, aggregate)
}

/// Makes the first of a lane due, if it was held.
pub(crate) fn advance(connection: &Connection, key: DeliveryKey, aggregate: Option<i64>) -> Result<()> {
    let Some(aggregate) = aggregate else { return Ok(()) };
    if let Some(event) = head(connection, key, aggregate)? {
        let sql = "UPDATE sealpost_deliveries SET due_at = -is_first
                   WHERE event = ?1 AND endpoint = ?2 AND replay = ?3 AND state = 'pending' AND due_at IS NULL";
        execute(connection, sql, (event, key.endpoint, key.replay))?;
    }
    Ok(())
}

/// The event at the head of the lane that `key` shares with `aggregate`.
pub(crate) fn head(connection: &Connection, key: DeliveryKey, aggregate: i64) -> Result<Option<i64>> {
    planted_bug!(NoHold => return Ok(None));
    let sql = concat!(
        "SELECT event FROM sealpost_deliveries INDEXED BY sealpost_deliveries_lane
         WHERE endpoint = +?1 AND replay = +?2 AND aggregate = +?3 AND state ",
        is_open!(),
        " ORDER BY sequence LIMIT 1"
    );
    select::first(connection, sql, (key.endpoint, key.replay, aggregate), select::value)
}

/// The event at the head of its lane, if that is another.
pub(crate) fn holder(connection: &Connection, key: DeliveryKey) -> Result<Option<i64>> {
    let Some(aggregate) = lane_of(connection, key)? else { return Ok(None) };
    Ok(head(connection, key, aggregate)?.filter(|head| *head != key.event))
}

pub(crate) fn place_of(connection: &Connection, key: DeliveryKey) -> Result<Option<LanePosition>> {
    let sql = "SELECT aggregate, sequence FROM sealpost_deliveries
               WHERE event = ?1 AND endpoint = ?2 AND replay = ?3 AND aggregate IS NOT NULL";
    select::first(connection, sql, (key.event, key.endpoint, key.replay), fields!(LanePosition: aggregate, rank))
}

/// Whether the lane that `key` shares with `aggregate` has another delivery in it.
pub(crate) fn shares_lane(connection: &Connection, key: DeliveryKey, aggregate: i64) -> Result<bool> {
    let sql = concat!(
        "SELECT 1 FROM sealpost_deliveries INDEXED BY sealpost_deliveries_lane
         WHERE endpoint = +?1 AND replay = +?2 AND aggregate = +?3 AND event <> +?4 AND state ",
        is_open!()
    );
    select::exists(connection, sql, (key.endpoint, key.replay, aggregate, key.event))
}

pub(crate) fn lane_of(connection: &Connection, key: DeliveryKey) -> Result<Option<i64>> {
    let sql = "SELECT aggregate FROM sealpost_deliveries WHERE event = ?1 AND endpoint = ?2 AND replay = ?3";
    Ok(select::first(connection, sql, (key.event, key.endpoint, key.replay), select::value)?.flatten())
}

/// Makes all that an outage delayed due at once. Deliveries on their own schedule keep it.
///
/// They go behind those that are due already, or events that always fail would be first again after each success.
/// Only those of a type that goes first do not.
pub(crate) fn hurry_after_outage(tx: &Tx<'_>, endpoint: i64) -> Result<()> {
    let now = tx.now();
    let sql =
        "UPDATE sealpost_deliveries INDEXED BY sealpost_deliveries_retrying SET due_at = max(?2, ?3), scheduled_at = ?3
         WHERE endpoint = ?1 AND attempts > 0 AND due_at BETWEEN ?3 AND ?4 AND unspent > 0";
    let latest = now + crate::clock::millis(limits::LONGEST_BACKOFF);
    execute(tx, sql, (endpoint, AT_ONCE, now, latest))?;
    let sql = "UPDATE sealpost_deliveries INDEXED BY sealpost_deliveries_retrying SET due_at = -1
               WHERE endpoint = ?1 AND attempts > 0 AND due_at BETWEEN 1 AND ?2 AND unspent > 0 AND is_first";
    execute(tx, sql, (endpoint, latest))
}

/// After the clock has stepped back, starts each wait that began in its future again from now.
pub(crate) fn restart_waits(tx: &Tx<'_>) -> Result<()> {
    let sql = "UPDATE sealpost_deliveries INDEXED BY sealpost_deliveries_due
               SET due_at = max(1, due_at - scheduled_at + ?1), scheduled_at = ?1 WHERE due_at > ?1 AND scheduled_at > ?1";
    Ok(tx.execute(sql, [tx.now()]).map(drop)?)
}

/// Takes an endpoint's quarantined deliveries out of their lanes, so that the events behind them pass.
pub(crate) fn unblock_lanes(tx: &Tx<'_>, endpoint: i64) -> Result<()> {
    let blocking = concat!(
        "SELECT event, replay, aggregate FROM sealpost_deliveries
         WHERE endpoint = ?1 AND aggregate IS NOT NULL AND state = 'quarantined' AND state ",
        is_open!()
    );
    for (event, replay, aggregate) in select::all(tx, blocking, [endpoint], |row| row.try_into())? {
        let sql = "UPDATE sealpost_deliveries SET aggregate = NULL WHERE event = ?1 AND endpoint = ?2 AND replay = ?3";
        execute(tx, sql, (event, endpoint, replay))?;
        advance(tx, DeliveryKey { event, endpoint, replay }, aggregate)?;
    }
    Ok(())
}

/// Matches the open deliveries of the endpoint `?1`.
const BACKLOG: &str =
    concat!("state ", is_open!(), " AND flow IN (SELECT number FROM sealpost_flows WHERE endpoint = ?1)");

pub(crate) fn backlog(connection: &Connection, endpoint: i64) -> Result<u64> {
    let sql = format!("SELECT count(*) FROM sealpost_deliveries WHERE {BACKLOG}");
    Ok(connection.query_row(&sql, [endpoint], |row| row.get(0))?)
}

/// At most `limit` of an endpoint's open deliveries.
pub(crate) fn some_of_backlog(connection: &Connection, endpoint: i64, limit: usize) -> Result<Vec<DeliveryKey>> {
    let sql = format!(
        "SELECT event, replay FROM sealpost_deliveries INDEXED BY sealpost_deliveries_open WHERE {BACKLOG} LIMIT ?2"
    );
    let key = |row: &rusqlite::Row<'_>| Ok(DeliveryKey { event: row.get(0)?, endpoint, replay: row.get(1)? });
    Ok(connection.prepare_cached(&sql)?.query_map((endpoint, limit), key)?.collect::<Result<_, _>>()?)
}

impl BodyFormat {
    fn as_sql(self) -> &'static str {
        match self {
            Self::Envelope => "envelope",
            Self::Payload => "payload",
            Self::Form => "form",
        }
    }
}

impl FromSql for BodyFormat {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        match value.as_str()? {
            "envelope" => Ok(Self::Envelope),
            "payload" => Ok(Self::Payload),
            "form" => Ok(Self::Form),
            _ => Err(FromSqlError::InvalidType),
        }
    }
}
