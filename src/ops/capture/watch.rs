//! Puts back the triggers that a migration has dropped, and says so.

use std::time::Duration;

use rusqlite::Connection;

use super::table::{has_lost_triggers, install_triggers, mismatch, new_triggers};
use crate::clock::{self, Millis};
use crate::ops::alerts::{self, AlertKind, Concern};
use crate::store::drift::schema_version;
use crate::tables::captures::{self, StoredCapture};
use crate::tables::{capture_triggers, mirrors};
use crate::{Result, Store, limits};

pub(crate) fn new() -> impl FnMut(&Store) -> Result<Duration> {
    // The `schema_version` at which the last check found nothing wrong.
    let mut checked_version = None;
    move |store| {
        let version = store.read(schema_version)?;
        if checked_version == Some(version) {
            return Ok(limits::CHORE_POLL);
        }
        if store.read(has_stale_triggers)? {
            store.write_in_background(|tx| restore_triggers(tx, tx.now(), has_lost_triggers))?;
        }
        let concerns = store.read(|connection| concerns(connection, store.now()))?;
        concerns.iter().try_for_each(|concern| alerts::raise(store, concern))?;
        for alert in store.read(crate::tables::alerts::open)? {
            if alert.kind() == Some(AlertKind::Capture) && !concerns.iter().any(|concern| concern.is(&alert)) {
                alerts::resolve(store, AlertKind::Capture, &alert.subject)?;
            }
        }
        checked_version = concerns.is_empty().then_some(version);
        Ok(limits::CHORE_POLL)
    }
}

fn has_stale_triggers(connection: &Connection) -> Result<bool> {
    captures::all(connection)?.iter().try_fold(false, |any, one| Ok(any || new_triggers(connection, one)?.is_some()))
}

/// Gives the captures of a file that is being migrated this release's triggers. Another text is no fault there.
pub(in crate::ops) fn renew_triggers(connection: &Connection, now: Millis) -> Result<()> {
    restore_triggers(connection, now, capture_triggers::is_any_missing)
}

fn restore_triggers(
    connection: &Connection,
    now: Millis,
    are_lost: fn(&Connection, &StoredCapture) -> Result<bool>,
) -> Result<()> {
    for capture in captures::all(connection)? {
        let were_lost = are_lost(connection, &capture)?;
        if install_triggers(connection, &capture)? && were_lost {
            mirrors::restart(connection, None, Some(&capture.table))?;
            captures::save_times(connection, &StoredCapture { restored_at: Some(now), ..capture })?;
        }
    }
    Ok(())
}

fn concerns(connection: &Connection, now: Millis) -> Result<Vec<Concern>> {
    let mut concerns = Vec::new();
    for capture in captures::all(connection)?.into_iter().filter(|capture| capture.suspended_at.is_none()) {
        let table = &capture.table;
        if let Some(cause) = mismatch(connection, &capture)? {
            let message = format!("the capture of table {table:?} no longer fits: {cause}");
            concerns.push(Concern::new(
                AlertKind::Capture,
                format!("capture {table}"),
                message,
                "sealpost capture list",
            ));
        }
        if let Some(at) = capture.restored_at.filter(|at| clock::duration((now - at).abs()) < limits::CAPTURE_ALERT) {
            let message = format!(
                "a migration dropped or changed the triggers of table {table:?}; they are back since {}, \
                 and changes made in between may have no events",
                clock::rfc3339(at)
            );
            concerns.push(Concern::new(AlertKind::Capture, format!("triggers {table}"), message, "sealpost reconcile"));
        }
    }
    Ok(concerns)
}
