//! Applies a repair in short transactions, under one entry of the audit log.

use std::time::Instant;

use rusqlite::Connection;

use super::Repair;
use crate::tables::audit;
use crate::tables::keys::{self, KeyKind};
use crate::{Actor, Result, Store, Tx, limits};

/// The audit entry of a repair. Each transaction brings it up to date, so it stays true if the process is killed.
#[derive(Default)]
struct RunningEntry {
    number: Option<i64>,
    count: u64,
    first: Vec<String>,
}

/// Whether a repair with this key has been made.
pub(super) fn is_repeat(connection: &Connection, repair: &Repair) -> Result<bool> {
    repair.key.as_deref().map_or(Ok(false), |key| Ok(keys::created_at(connection, KeyKind::Repair, key)?.is_some()))
}

/// Returns how many items were changed. `apply` names each for the audit log, or says that it was left alone.
/// `begin` runs first in each transaction, and reads what its items share.
pub(super) fn run<T, Shared>(
    store: &Store,
    (repair, actor, action): (&Repair, &Actor, &str),
    items: &[T],
    begin: impl Fn(&Tx<'_>) -> Result<Shared>,
    mut apply: impl FnMut(&Tx<'_>, &Shared, &T) -> Result<Option<String>>,
) -> Result<u64> {
    let (mut entry, mut done) = (RunningEntry::default(), 0);
    while done < items.len() {
        store.write_in_background(|tx| {
            if done == 0
                && let Some(key) = &repair.key
                && !keys::take(tx, KeyKind::Repair, "", key)?
            {
                done = items.len();
                return Ok(());
            }
            let (shared, started) = (begin(tx)?, Instant::now());
            for item in &items[done..] {
                entry.add(apply(tx, &shared, item)?);
                done += 1;
                if started.elapsed() > limits::REPAIR_SLICE {
                    break;
                }
            }
            entry.save(tx, actor, action)
        })?;
    }
    Ok(entry.count)
}

impl RunningEntry {
    fn add(&mut self, changed: Option<String>) {
        self.count += u64::from(changed.is_some());
        if self.first.len() < limits::AUDITED_IDS {
            self.first.extend(changed);
        }
    }

    fn save(&mut self, tx: &Tx<'_>, actor: &Actor, action: &str) -> Result<()> {
        let mut subject = self.first.join("; ");
        if self.count > self.first.len() as u64 {
            subject = format!("{} in all, among them {subject}", self.count);
        }
        match self.number {
            Some(number) => audit::set_subject(tx, number, &subject)?,
            None if self.count > 0 => {
                audit::record(tx, actor, action, &subject)?;
                self.number = Some(tx.last_insert_rowid());
            }
            None => {}
        }
        Ok(())
    }
}

/// The reason that is kept with what was repaired, as in "ann skipped it: a test order". Each row gets a
/// copy, so a long one is whole only in the audit log.
pub(super) fn stored_reason(actor: &Actor, action: &str) -> String {
    let shortened = actor.reason.as_ref().map(|reason| &reason[..reason.floor_char_boundary(limits::EXCERPT_BYTES)]);
    let because = shortened.map_or(String::new(), |reason| format!(": {reason}"));
    format!("{} {action}{because}", actor.name)
}
