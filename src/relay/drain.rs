//! Whether events are still on their way out.

use rusqlite::Connection;

use super::route;
use crate::Result;
use crate::clock::Millis;

/// What keeps the log up to position `end` from being drained, in words. Nothing, if it is.
///
/// Quarantined events, those they hold, and those whose delay is not over are not on their way.
pub(super) fn obstacle(connection: &Connection, end: i64, now: Millis) -> Result<Option<String>> {
    if route::log_ends(connection)?.0 < end {
        return Ok(Some("events are not routed yet".to_owned()));
    }
    let mut query = connection.prepare_cached(
        "SELECT printf('endpoint \"%s\" has events waiting', name)
                || iif(paused_at IS NOT NULL, ', and is paused', coalesce('; its last failure: ' || last_error, ''))
         FROM sealpost_endpoints AS p
         WHERE EXISTS (
             SELECT 1 FROM sealpost_deliveries INDEXED BY sealpost_deliveries_due
             WHERE endpoint = p.number AND (replay > 0) IN (0, 1) AND due_at <= max(?2, 1) AND event <= ?1
         ) OR EXISTS (
             SELECT 1 FROM sealpost_deliveries INDEXED BY sealpost_deliveries_retrying
             WHERE endpoint = p.number AND due_at IS NOT NULL AND attempts > 0 AND event <= ?1
         )",
    )?;
    Ok(query.query_map((end, now), |row| row.get(0))?.next().transpose()?)
}
