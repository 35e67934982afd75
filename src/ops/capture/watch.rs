//! Puts back the triggers that a migration has dropped, and says so.

use std::time::Duration;

use rusqlite::Connection;

use super::definition::Definition;
use super::triggers;
use crate::clock::{self, Millis};
use crate::ops::alerts::{self, Concern, ledger};
use crate::ops::chores::Chore;
use crate::{Result, Store, Tx, limits};

const KIND: &str = "capture";

#[derive(Default)]
pub(crate) struct CaptureWatch {
    /// The `schema_version` at which all was well.
    sound_at: Option<i64>,
}

impl Chore for CaptureWatch {
    fn name(&self) -> &'static str {
        "capture"
    }

    fn step(&mut self, store: &Store) -> Result<Duration> {
        let version = store.read(|file| Ok(file.pragma_query_value(None, "schema_version", |row| row.get(0))?))?;
        if self.sound_at == Some(version) {
            return Ok(limits::CHORE_LOOK);
        }
        if store.read(has_stale_triggers)? {
            store.write_in_background(mend)?;
        }
        let concerns = store.read(|connection| concerns(connection, store.now()))?;
        concerns.iter().try_for_each(|concern| alerts::raise(store, concern))?;
        for alert in store.read(ledger::open)? {
            if alert.kind == KIND && !concerns.iter().any(|concern| concern.is(&alert)) {
                alerts::resolve(store, KIND, &alert.subject)?;
            }
        }
        self.sound_at = concerns.is_empty().then_some(version);
        Ok(limits::CHORE_LOOK)
    }
}

fn has_stale_triggers(connection: &Connection) -> Result<bool> {
    Definition::all(connection)?.iter().try_fold(false, |any, one| Ok(any || triggers::are_stale(connection, one)?))
}

fn mend(tx: &Tx<'_>) -> Result<()> {
    for capture in Definition::all(tx)? {
        if triggers::install(tx, &capture)? {
            tx.execute("UPDATE sealpost_captures SET mended_at = ?2 WHERE number = ?1", (capture.number, tx.now()))?;
        }
    }
    Ok(())
}

fn concerns(connection: &Connection, now: Millis) -> Result<Vec<Concern>> {
    let mut concerns = Vec::new();
    for capture in Definition::all(connection)?.into_iter().filter(|capture| capture.suspended_at.is_none()) {
        let table = &capture.table;
        if let Some(misfit) = capture.misfit(connection)? {
            let message = format!("the capture of table {table:?} no longer fits: {misfit}");
            concerns.push(Concern::new(KIND, format!("capture {table}"), message, "sealpost capture list"));
        }
        if let Some(at) = capture.mended_at.filter(|at| clock::duration((now - at).abs()) < limits::CAPTURE_ALERT) {
            let message = format!(
                "a migration dropped or changed the triggers of table {table:?}; they are back since {}, \
                 and changes made in between may have no events",
                clock::rfc3339(at)
            );
            concerns.push(Concern::new(KIND, format!("triggers {table}"), message, "sealpost reconcile"));
        }
    }
    Ok(concerns)
}
