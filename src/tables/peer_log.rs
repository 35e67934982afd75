//! The order in which deliveries were sent to each peer, and how much has arrived of each peer's own log.

use rusqlite::{Connection, Row};

use super::deliveries::{DeliveryKey, DeliveryState, is_open};
use super::due::{COLUMNS, DueDelivery, NEXT_COLUMN};
use super::peers::LogOffset;
use super::select::{all, fields, first, one, value};
use super::text_enum::text_enum;
use crate::clock::Millis;
use crate::limits::link::RUNS_KEPT;
use crate::{Result, Tx};

/// The upper bits of a run name its branch of the log. A file starts another branch when it has gone back in time, so
/// within one, numbers only rise.
pub(crate) const BRANCH_BITS: i64 = !0xffff_ffff;

text_enum! {
    /// Whose log a run is of: this file's, or the peer's.
    pub(crate) enum Side {
        Sent = "sent",
        Received = "received",
    }
}

/// An entry of the log, with its delivery.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) offset: LogOffset,
    pub(crate) delivery: DueDelivery,
    pub(crate) state: DeliveryState,
}

/// At most `most` entries, with numbers after the first given and up to the second.
pub(crate) fn entries(connection: &Connection, endpoint: i64, range: (i64, i64), most: usize) -> Result<Vec<Entry>> {
    let mut query = connection.prepare_cached(&format!(
        "SELECT {COLUMNS}, run, number, state
         FROM sealpost_peer_log CROSS JOIN sealpost_deliveries USING (event, endpoint, replay)
         WHERE endpoint = +?1 AND number > +?2 AND number <= +?3 ORDER BY number"
    ))?;
    let entry = |row: &Row<'_>| {
        let offset = LogOffset { run: row.get(NEXT_COLUMN)?, number: row.get(NEXT_COLUMN + 1)? };
        Ok(Entry { offset, delivery: DueDelivery::read(row)?, state: row.get(NEXT_COLUMN + 2)? })
    };
    Ok(query.query_map((endpoint, range.0, range.1), entry)?.take(most).collect::<Result<_, _>>()?)
}

/// The caller then [`advance`]s the run.
pub(crate) fn append(tx: &Tx<'_>, at: LogOffset, key: DeliveryKey) -> Result<()> {
    let mut insert = tx.prepare_cached("INSERT INTO sealpost_peer_log VALUES (?1, ?2, ?3, ?4, ?5)")?;
    Ok(insert.execute((key.endpoint, at.number, at.run, key.event, key.replay)).map(drop)?)
}

/// Takes an entry out, and those of its lane that follow it and are past `acked`. Their numbers are not used again.
pub(crate) fn withdraw(tx: &Tx<'_>, entry: &Entry, acked: i64) -> Result<()> {
    let Entry { offset, delivery: DueDelivery { key, lane, .. }, .. } = entry;
    tx.prepare_cached("DELETE FROM sealpost_peer_log WHERE endpoint = ?1 AND number = ?2")?
        .execute((key.endpoint, offset.number))?;
    tx.prepare_cached(
        "DELETE FROM sealpost_peer_log AS l
         WHERE ?4 IS NOT NULL AND endpoint = ?1 AND number > ?2 AND replay = ?3 AND ?4 = (
             SELECT aggregate FROM sealpost_deliveries WHERE event = l.event AND endpoint = ?1 AND replay = ?3
         )",
    )?
    .execute((key.endpoint, offset.number.max(acked), key.replay, lane))?;
    Ok(())
}

/// The first delivery of a lane, if it is due.
pub(crate) fn due_in_lane(connection: &Connection, lane: (i64, i64, i64), now: Millis) -> Result<Option<DueDelivery>> {
    let sql = format!(
        "SELECT * FROM (
             SELECT {COLUMNS}, due_at FROM sealpost_deliveries INDEXED BY sealpost_deliveries_lane
             WHERE endpoint = +?1 AND replay = +?2 AND aggregate = +?3 AND state {} ORDER BY sequence LIMIT 1
         ) WHERE due_at <= max(?4, 1)",
        is_open!()
    );
    first(connection, &sql, (lane.0, lane.1, lane.2, now), DueDelivery::read)
}

/// How far the run of `asked` has come, or 0 if it is not known. For a folded run, how much of `asked` it is sure to hold.
pub(crate) fn reached(connection: &Connection, endpoint: i64, side: Side, asked: LogOffset) -> Result<i64> {
    let sql = "SELECT coalesce(
                   (SELECT number FROM sealpost_peer_runs WHERE endpoint = ?1 AND side = ?2 AND run = ?3),
                   (SELECT min(number, ?5) FROM sealpost_peer_runs
                    WHERE endpoint = ?1 AND side = ?2 AND run = ?4 AND recency = 0),
                   0)";
    one(connection, sql, (endpoint, side.as_str(), asked.run, asked.run & BRANCH_BITS, asked.number), value)
}

/// The ends of the runs that moved last, the latest first.
pub(crate) fn latest(connection: &Connection, endpoint: i64, side: Side, most: usize) -> Result<Vec<LogOffset>> {
    let sql = format!(
        "SELECT run, number FROM sealpost_peer_runs WHERE endpoint = +?1 AND side = +?2 ORDER BY recency DESC LIMIT {most}"
    );
    all(connection, &sql, (endpoint, side.as_str()), fields!(LogOffset: run, number))
}

/// The last number given in this file's log to a peer.
pub(crate) fn end(connection: &Connection, endpoint: i64) -> Result<LogOffset> {
    Ok(latest(connection, endpoint, Side::Sent, 1)?.pop().unwrap_or_default())
}

/// Moves a run on, never back, and makes it the latest.
pub(crate) fn advance(tx: &Tx<'_>, endpoint: i64, side: Side, to: LogOffset) -> Result<()> {
    tx.prepare_cached(
        "INSERT INTO sealpost_peer_runs
         VALUES (?1, ?2, ?3, ?4, 1 + coalesce((SELECT max(recency) FROM sealpost_peer_runs WHERE endpoint = +?1 AND side = +?2), 0))
         ON CONFLICT (endpoint, side, run) DO UPDATE SET number = max(number, excluded.number), recency = excluded.recency",
    )?
    .execute((endpoint, side.as_str(), to.run, to.number))?;
    fold_old_runs(tx, endpoint, side)
}

/// Replaces all but the latest runs by one row for each branch, with the highest number among them and no recency.
fn fold_old_runs(tx: &Tx<'_>, endpoint: i64, side: Side) -> Result<()> {
    let sql = format!(
        "DELETE FROM sealpost_peer_runs WHERE endpoint = +?1 AND side = +?2 AND run & +?3 > 0 AND recency BETWEEN 1 AND (
             SELECT recency FROM sealpost_peer_runs WHERE endpoint = +?1 AND side = +?2
             ORDER BY recency DESC LIMIT 1 OFFSET {RUNS_KEPT}
         ) RETURNING run & ?3, number"
    );
    for LogOffset { run, number } in
        all(tx, &sql, (endpoint, side.as_str(), BRANCH_BITS), fields!(LogOffset: run, number))?
    {
        let sql = "INSERT INTO sealpost_peer_runs VALUES (?1, ?2, ?3, ?4, 0)
                   ON CONFLICT (endpoint, side, run) DO UPDATE SET number = max(number, excluded.number)";
        tx.prepare_cached(sql)?.execute((endpoint, side.as_str(), run, number))?;
    }
    Ok(())
}

/// The id of the last event that the peer has acknowledged, if it is still kept.
pub(crate) fn last_acknowledged(connection: &Connection, endpoint: i64, acked: i64) -> Result<Option<String>> {
    let sql = "SELECT id FROM sealpost_peer_log CROSS JOIN sealpost_events ON position = event
               WHERE endpoint = ?1 AND number <= ?2 ORDER BY number DESC LIMIT 1";
    super::select::first(connection, sql, (endpoint, acked), super::select::value)
}
