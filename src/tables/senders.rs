//! How far each sealpost sender has counted in each lane, and which senders have gone back in time.

use rusqlite::Connection;

use super::select::{all, exists, fields, first, one, value};
use super::{changes_rows, execute};
use crate::clock::Millis;
use crate::{Result, Tx};

/// One aggregate's messages from one source and origin.
#[derive(Clone, Copy)]
pub(crate) struct Lane<'a> {
    /// As the messages have it.
    pub(crate) name: &'a str,
    pub(crate) source: &'a str,
    pub(crate) aggregate: (&'a str, &'a str),
    pub(crate) origin: &'a str,
}

/// The highest sequence that has come in a lane.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub(crate) sequence: i64,
    /// That event's time, by the sender's clock.
    pub(crate) emitted_at: Option<Millis>,
    /// The sequence at which the lane began.
    pub(crate) start: i64,
}

pub(crate) fn has_message(connection: &Connection, source: &str, id: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM sealpost_messages WHERE source = ?1 AND id = ?2";
    exists(connection, sql, (source, id))
}

pub(crate) fn head(connection: &Connection, lane: Lane<'_>) -> Result<Option<Head>> {
    let sql = "SELECT sequence, emitted_at, start FROM sealpost_lane_heads
               WHERE source = ?1 AND aggregate_type = ?2 AND aggregate_id = ?3 AND origin = ?4";
    let Lane { source, aggregate: (kind, id), origin, .. } = lane;
    first(connection, sql, (source, kind, id, origin), fields!(Head: sequence, emitted_at, start))
}

/// For a lane with no head yet: it may have messages from before format 2, or from under another order.
pub(crate) fn highest_sequence(connection: &Connection, lane: Lane<'_>) -> Result<i64> {
    let sql =
        "SELECT max(coalesce((SELECT handled FROM sealpost_lanes WHERE lane = ?1), 0), coalesce(max(sequence), 0))
               FROM sealpost_messages WHERE queue = +?1";
    one(connection, sql, [lane.name], value)
}

pub(crate) fn save_head(tx: &Tx<'_>, lane: Lane<'_>, head: Head) -> Result<()> {
    let Lane { source, aggregate: (kind, id), origin, .. } = lane;
    let sql = "INSERT OR REPLACE INTO sealpost_lane_heads VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)";
    let values = (source, kind, id, origin, head.sequence, head.emitted_at, head.start);
    execute(tx, sql, values)
}

/// Whether a message has this sequence already. Those that [`close_lane`] moved count only below the lane's start.
pub(crate) fn is_taken(connection: &Connection, lane: Lane<'_>, sequence: i64, start: i64) -> Result<bool> {
    let Lane { name, source, aggregate: (kind, id), origin } = lane;
    let sql = "SELECT 1 FROM sealpost_messages INDEXED BY sealpost_messages_by_aggregate
               WHERE source = ?1 AND aggregate_type = ?2 AND aggregate_id = ?3 AND origin = ?4 AND sequence = ?5
                   AND (lane = ?6 OR ?5 < ?7)";
    exists(connection, sql, (source, kind, id, origin, sequence, name, start))
}

/// Whether the lane has nothing before `sequence`, while the one before it has come under another origin.
pub(crate) fn continues_another_origin(connection: &Connection, lane: Lane<'_>, sequence: i64) -> Result<bool> {
    let Lane { name, source, aggregate: (kind, id), origin } = lane;
    let sql = "SELECT CASE
         WHEN EXISTS (SELECT 1 FROM sealpost_lanes WHERE lane = ?6)
             OR EXISTS (SELECT 1 FROM sealpost_messages WHERE queue = +?6 AND sequence <= ?5) THEN 0
         ELSE EXISTS (
             SELECT 1 FROM sealpost_lane_heads
             WHERE source = ?1 AND aggregate_type = ?2 AND aggregate_id = ?3 AND origin <> ?4 AND sequence >= ?5 - 1
             UNION ALL
             SELECT 1 FROM sealpost_messages INDEXED BY sealpost_messages_by_aggregate
             WHERE source = ?1 AND aggregate_type = ?2 AND aggregate_id = ?3 AND origin <> ?4 AND sequence >= ?5 - 1
         )
     END";
    one(connection, sql, (source, kind, id, origin, sequence, name), value)
}

/// Moves a lane's messages to a lane of their own, named with `suffix`, where the unfinished ones keep their order.
pub(crate) fn close_lane(tx: &Tx<'_>, lane: Lane<'_>, suffix: &str) -> Result<()> {
    let closed = format!("{}\n{suffix}", lane.name);
    let sql = "UPDATE sealpost_messages SET lane = ?2 WHERE lane = ?1 AND aggregate_id = ?3";
    let values = (lane.name, &closed, lane.aggregate.1);
    execute(tx, sql, values)?;
    let sql = "UPDATE OR REPLACE sealpost_lanes SET lane = ?2 WHERE lane = ?1";
    execute(tx, sql, (lane.name, &closed))
}

/// Makes `sequence` the next that a lane with no history expects.
pub(crate) fn start_lane(tx: &Tx<'_>, lane: Lane<'_>, sequence: i64) -> Result<()> {
    let sql = "INSERT INTO sealpost_lanes (lane, handled) VALUES (?1, ?2 - 1)";
    execute(tx, sql, (lane.name, sequence))
}

/// Gives a message that has just been put aside as stale its turn after all.
pub(crate) fn overrule_stale(tx: &Tx<'_>, source: &str, id: &str) -> Result<()> {
    let sql = "UPDATE sealpost_messages SET status = 'pending' WHERE source = ?1 AND id = ?2 AND status = 'stale'";
    execute(tx, sql, (source, id))
}

/// Notes the lane's origin. A new one is what a rewound sender is asked for, so it ends the source's rewinds.
pub(crate) fn add_origin(tx: &Tx<'_>, lane: Lane<'_>) -> Result<()> {
    let sql = "INSERT INTO sealpost_senders (source, origin) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
    if changes_rows(tx, sql, (lane.source, lane.origin))? {
        let sql = "UPDATE sealpost_senders SET rewound_at = NULL WHERE source = ?1 AND rewound_at IS NOT NULL";
        execute(tx, sql, [lane.source])?;
    }
    Ok(())
}

pub(crate) fn mark_rewound(tx: &Tx<'_>, lane: Lane<'_>) -> Result<()> {
    let sql = "UPDATE sealpost_senders SET rewound_at = ?3 WHERE source = ?1 AND origin = ?2";
    execute(tx, sql, (lane.source, lane.origin, tx.now()))
}

/// Each source that has had a rewind within `span` of `now`, with the origin of its latest.
pub(crate) fn rewound(connection: &Connection, now: Millis, span: Millis) -> Result<Vec<(String, String)>> {
    let sql = "SELECT source, origin, max(rewound_at) FROM sealpost_senders
               WHERE abs(rewound_at - ?1) < ?2 GROUP BY source";
    all(connection, sql, (now, span), |row| row.try_into())
}
