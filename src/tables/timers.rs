//! Whether a delayed event with a key was released for sending, or cancelled. `schema/2/timers.sql` has the cancel.
//!
//! A correction has no key, and is released or cancelled with its original.

use rusqlite::Connection;

use super::deliveries::{self, DeliveryKey, DeliveryState};
use super::{execute, select};
use crate::Result;
use crate::clock::Millis;
use crate::probe::planted_bug;
use crate::store::Tx;

/// As the schema words it.
const REASON: &str = "called off by its key";

/// SQL: whether a row of `sealpost_keys` belongs to a delayed event that has yet to be sent.
pub(super) const KEY_IS_WAITING: &str = "(kind = 'emit' AND (
    EXISTS (
        SELECT 1 FROM sealpost_routed AS r CROSS JOIN sealpost_deliveries AS d
        WHERE r.id = event_id AND d.is_delayed AND d.state IN ('pending', 'quarantined')
          AND d.event IN (SELECT r.position UNION ALL SELECT position FROM sealpost_routed WHERE original = r.position)
    ) OR event_id IN (
        SELECT id FROM sealpost_events WHERE position > (SELECT routed FROM sealpost_state) AND delay IS NOT NULL
    )
))";

/// SQL: the position of the event `?1`, or of its original if it is a correction.
macro_rules! original {
    () => {
        "coalesce((SELECT original FROM sealpost_routed WHERE position = ?1), ?1)"
    };
}

/// Cancels the waiting event that has this key, and returns whether there was one.
pub(crate) fn cancel(connection: &Connection, key: &str, now: Millis) -> Result<bool> {
    // An insert into a view reports no changed rows, but the total counts those of its triggers.
    let before = connection.total_changes();
    execute(connection, "INSERT INTO sealpost_cancel_at VALUES (?1, ?2)", (key, now))?;
    planted_bug!(CancelSaysLost => return Ok(false));
    Ok(connection.total_changes() > before)
}

/// Whether the event is one that a cancel could stop or has stopped, so that it may not be sent without a [`release`].
pub(crate) fn needs_release(connection: &Connection, position: i64) -> Result<bool> {
    let sql = concat!(
        "SELECT 1 FROM sealpost_events AS e WHERE delay IS NOT NULL AND key IS NOT NULL
         AND NOT EXISTS (SELECT 1 FROM sealpost_timers WHERE position = e.position AND cancelled_at IS NULL)
         AND position = ",
        original!()
    );
    select::exists(connection, sql, [position])
}

/// Puts the event beyond the reach of a cancel, unless one came first.
pub(crate) fn release(tx: &Tx<'_>, position: i64) -> Result<()> {
    planted_bug!(NoRelease => return Ok(()));
    let sql = concat!(
        "INSERT OR IGNORE INTO sealpost_timers (position, key)
         SELECT position, key FROM sealpost_events WHERE position = ",
        original!()
    );
    execute(tx, sql, [position])
}

pub(crate) fn is_cancelled(connection: &Connection, position: i64) -> Result<bool> {
    let sql = concat!("SELECT 1 FROM sealpost_timers WHERE cancelled_at IS NOT NULL AND position = ", original!());
    select::exists(connection, sql, [position])
}

/// Returns whether the delivery's event is cancelled, and if so ends the delivery, which may be newer than the cancel.
pub(crate) fn end_if_cancelled(tx: &Tx<'_>, key: DeliveryKey) -> Result<bool> {
    let is_cancelled = is_cancelled(tx, key.event)?;
    if is_cancelled {
        deliveries::end(tx, key, DeliveryState::Cancelled, Some(REASON))?;
    }
    Ok(is_cancelled)
}
