//! Which rows may go, and deleting them. Each query gives positions and sizes, and ends in its `WHERE`.

use super::timeline::Cutoff;
use crate::clock::Millis;
use crate::probe::planted_bug;
use crate::{Result, Tx};

#[derive(Clone, Copy)]
pub(super) enum Rows {
    Events,
    Bodies,
    Messages,
}

/// An event and its corrections go together: the original is their evidence, and a replay sends them in its place.
pub(super) fn finished_events(cutoff: &Cutoff, now: Millis) -> String {
    planted_bug!(PruneUndelivered => return format!("SELECT position, 0 FROM sealpost_routed WHERE position <= {}", cutoff.events));
    format!(
        "SELECT position, (SELECT octet_length(payload) FROM sealpost_events AS e WHERE e.position = r.position)
         FROM sealpost_routed AS r
         WHERE position <= {last} AND NOT EXISTS (
             SELECT 1 FROM sealpost_routed AS kin
             WHERE (kin.position = coalesce(r.original, r.position) OR kin.original = coalesce(r.original, r.position))
               AND (kin.position > {last} OR {created_lately} OR EXISTS (
                   SELECT 1 FROM sealpost_deliveries
                   WHERE event = kin.position AND (state IN ('pending', 'quarantined') OR {finished_lately})
               ) OR EXISTS (
                   SELECT 1 FROM sealpost_replays
                   WHERE state = 'queueing' AND kin.position > reached AND kin.position <= last
               ))
         )",
        last = cutoff.events,
        created_lately = cutoff.is_recent("kin.created_at", now),
        finished_lately = cutoff.is_recent("finished_at", now),
    )
}

pub(super) fn handled_bodies(cutoff: &Cutoff, now: Millis) -> String {
    format!(
        "SELECT position, octet_length(body) FROM sealpost_bodies CROSS JOIN sealpost_messages USING (position)
         WHERE {}",
        is_handled(cutoff, now)
    )
}

/// A body goes first, by way of the archive. A skipped message fills a gap for as long as others wait in its lane.
pub(super) fn handled_messages(cutoff: &Cutoff, now: Millis, even_with_body: bool) -> String {
    format!(
        "SELECT position, 0 FROM sealpost_messages AS m NOT INDEXED WHERE {}
         AND ({even_with_body} OR NOT EXISTS (SELECT 1 FROM sealpost_bodies AS b WHERE b.position = m.position))
         AND NOT (status = 'skipped' AND EXISTS (SELECT 1 FROM sealpost_messages WHERE queue = m.lane))",
        is_handled(cutoff, now),
    )
}

fn is_handled(cutoff: &Cutoff, now: Millis) -> String {
    format!(
        "position <= {} AND status IN ('done', 'stale', 'unhandled', 'skipped') AND NOT {} AND NOT {}",
        cutoff.messages,
        cutoff.is_recent("received_at", now),
        cutoff.is_recent("coalesce(handled_at, received_at)", now),
    )
}

pub(super) fn delete(tx: &Tx<'_>, rows: Rows, positions: &str) -> Result<()> {
    // A time in the future would blind reconciliation until then.
    let note = |column: &str, table: &str, time: &str| {
        format!(
            "UPDATE sealpost_state SET {column} = (
                 SELECT max(at) FROM (
                     SELECT {column} AS at UNION ALL SELECT {time} FROM {table} WHERE position {positions}
                 ) WHERE at <= {now} OR at = {column}
             );",
            now = tx.now()
        )
    };
    Ok(tx.execute_batch(&match rows {
        Rows::Events => format!(
            "{}
             DELETE FROM sealpost_attempts WHERE event {positions};
             DELETE FROM sealpost_deliveries WHERE event {positions};
             DELETE FROM sealpost_routed WHERE position {positions};
             DELETE FROM sealpost_events WHERE position {positions};",
            note("events_pruned_until", "sealpost_routed", "created_at")
        ),
        Rows::Bodies => format!("DELETE FROM sealpost_bodies WHERE position {positions}"),
        // The inbox uses its last positions again, and a new message must not pass for one from before a mark.
        Rows::Messages => format!(
            "{}
             DELETE FROM sealpost_messages WHERE position {positions};
             UPDATE sealpost_marks SET messages = last
             FROM (SELECT coalesce(max(position), 0) AS last FROM sealpost_messages) WHERE messages > last;",
            note("messages_pruned_until", "sealpost_messages", "received_at")
        ),
    })?)
}
