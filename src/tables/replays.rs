//! Replays, and how far each has been queued.

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::text_enum::text_enum;
use super::{execute, json_column, select};
use crate::clock::Millis;
use crate::{Actor, Result, Tx};

text_enum! {
    /// How far the making of a replay's deliveries has come.
    pub(crate) enum QueueState {
        Queueing = "queueing",
        Queued = "queued",
        Cancelling = "cancelling",
        Cancelled = "cancelled",
    }
}

/// Which events a replay covers.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Bound {
    pub(crate) since: Option<Millis>,
    pub(crate) until: Option<Millis>,
    pub(crate) ids: Vec<String>,
    pub(crate) aggregate: Option<(String, String)>,
    pub(crate) event_type: Option<String>,
    /// Only those that were never routed to the endpoint: after this position, or that no endpoint took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) missed_after: Option<i64>,
}

/// Events inside a replay's bound that it does not send.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct NotReplayed {
    /// Their payloads are gone.
    pub erased: u64,
    /// Their first delivery is still pending or quarantined.
    pub undelivered: u64,
    /// Someone skipped them. A retry sends those.
    pub skipped: u64,
    /// The endpoint does not take their type, or they are for another endpoint alone.
    pub unsubscribed: u64,
    /// They are captured rows that break a payload rule.
    pub refused: u64,
    /// The endpoint's `when` turns them down.
    pub filtered: u64,
    /// They were cancelled by their keys.
    pub cancelled: u64,
}

pub(crate) struct StoredReplay {
    pub(crate) number: i64,
    pub(crate) endpoint: i64,
    pub(crate) request: ReplayRequest,
    pub(crate) actor: String,
    pub(crate) reason: String,
    /// When it was started.
    pub(crate) at: Millis,
    pub(crate) state: QueueState,
    /// The positions that are still to be queued: after the first, and up to the second.
    pub(crate) rest: (i64, i64),
    pub(crate) planned: u64,
    pub(crate) queued: u64,
    pub(crate) left_out: NotReplayed,
}

/// What was asked for, by which a repeated request is recognised.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReplayRequest {
    pub(crate) endpoint: String,
    pub(crate) bound: Bound,
    pub(crate) past_window: bool,
    pub(crate) key: Option<String>,
}

/// Records a replay of `planned` events, from the positions in `range`, and returns its number.
pub(crate) fn add(tx: &Tx<'_>, request: &ReplayRequest, actor: &Actor, range: (i64, i64), planned: u64) -> Result<u64> {
    let ReplayRequest { endpoint, bound, past_window, key } = request;
    let bound = json!(bound).to_string();
    Ok(tx.query_row(
        "INSERT INTO sealpost_replays
             (endpoint, bound, forced, key, actor, reason, created_at, state, queued_until, last, planned, left_out)
         SELECT number, ?2, ?3, ?4, ?5, ?6, ?7, 'queueing', ?8, ?9, ?10, '{}' FROM sealpost_endpoints WHERE name = ?1
         RETURNING number",
        (endpoint, bound, past_window, key, &actor.name, &actor.reason, tx.now(), range.0, range.1, planned),
        |row| row.get(0),
    )?)
}

/// The replay that has this request's key, or is the same request and unfinished.
pub(crate) fn find_same(connection: &Connection, request: &ReplayRequest) -> Result<Option<u64>> {
    let sql = "SELECT number FROM sealpost_replays AS y
               WHERE key = ?1 OR (
                   bound = ?2 AND forced = ?3 AND endpoint = (SELECT number FROM sealpost_endpoints WHERE name = ?4)
                   AND (state = 'queueing' OR state = 'queued' AND EXISTS (
                       SELECT 1 FROM sealpost_deliveries WHERE replay > 0 AND replay = y.number AND state = 'pending'
                   ))
               )";
    let values = (&request.key, json!(request.bound).to_string(), request.past_window, &request.endpoint);
    select::first(connection, sql, values, select::value)
}

pub(crate) fn load(connection: &Connection, number: u64) -> Result<Option<StoredReplay>> {
    let sql = "SELECT y.number, endpoint, name, forced, state, planned, queued,
                      queued_until, last, actor, reason, y.created_at, bound, left_out, key
               FROM sealpost_replays AS y JOIN sealpost_endpoints AS p ON p.number = y.endpoint WHERE y.number = ?1";
    select::first(connection, sql, [i64::try_from(number).unwrap_or(0)], |row| {
        let (number, endpoint, name, past_window, state, planned, queued, queued_until, last, actor, reason, at) =
            row.try_into()?;
        let (bound, left_out, key) = (json_column(row, 12)?, json_column(row, 13)?, row.get(14)?);
        let (request, rest) = (ReplayRequest { endpoint: name, bound, past_window, key }, (queued_until, last));
        Ok(StoredReplay { number, endpoint, request, actor, reason, at, state, rest, planned, queued, left_out })
    })
}

/// The numbers of the latest replays, newest first.
pub(crate) fn latest(connection: &Connection, limit: usize) -> Result<Vec<u64>> {
    let mut query = connection.prepare_cached("SELECT number FROM sealpost_replays ORDER BY number DESC")?;
    query.query_and_then([], |row| Ok(row.get(0)?))?.take(limit).collect()
}

/// The oldest replay that is queueing or cancelling.
pub(crate) fn first_unfinished(connection: &Connection) -> Result<Option<u64>> {
    let sql = "SELECT min(number) FROM sealpost_replays WHERE state IN ('queueing', 'cancelling')";
    select::one(connection, sql, [], select::value)
}

/// The oldest replay to an endpoint that is still queueing.
#[cfg(feature = "link")]
pub(crate) fn queueing_for(connection: &Connection, endpoint: i64) -> Result<Option<u64>> {
    let sql = "SELECT min(number) FROM sealpost_replays WHERE endpoint = +?1 AND state = 'queueing'";
    select::one(connection, sql, [endpoint], select::value)
}

/// The replays that have deliveries pending at an endpoint.
#[cfg(feature = "link")]
pub(crate) fn sending_to(connection: &Connection, endpoint: i64) -> Result<Vec<i64>> {
    let sql = "SELECT number FROM sealpost_replays AS y WHERE endpoint = +?1 AND EXISTS (
                   SELECT 1 FROM sealpost_deliveries WHERE replay > 0 AND replay = y.number AND state = 'pending'
               )";
    select::all(connection, sql, [endpoint], select::value)
}

/// Saves how far queueing has come. A replay with no positions left becomes queued.
pub(crate) fn save_progress(tx: &Tx<'_>, replay: &StoredReplay) -> Result<()> {
    let sql = "UPDATE sealpost_replays
               SET queued_until = ?2, queued = ?3, left_out = ?4, state = iif(?2 = last, 'queued', state) WHERE number = ?1";
    let values = (replay.number, replay.rest.0, replay.queued, json!(replay.left_out).to_string());
    execute(tx, sql, values)
}

/// Returns whether it was queueing or queued.
pub(crate) fn begin_cancelling(tx: &Tx<'_>, number: u64) -> Result<bool> {
    let sql = "UPDATE sealpost_replays SET state = 'cancelling' WHERE number = ?1 AND state IN ('queueing', 'queued')";
    Ok(tx.execute(sql, [number])? > 0)
}

pub(crate) fn finish_cancelling(tx: &Tx<'_>, number: i64) -> Result<()> {
    let sql = "UPDATE sealpost_replays SET state = 'cancelled' WHERE number = ?1 AND state = 'cancelling'";
    Ok(tx.execute(sql, [number]).map(drop)?)
}
