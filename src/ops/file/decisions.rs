//! Keeps what people have decided since a backup, by taking it from the file that the backup replaces.

use std::path::Path;

use rusqlite::Connection;

use super::backup::{copy, draft_for};
use super::doctor::check_tables;
use crate::ops::AuditFilter;
use crate::store::{migrate, schema};
use crate::tables::role::{self, Note};
use crate::tables::selections::erasure::Subject;
use crate::tables::{audit, decisions, endpoints, file};
use crate::{Actor, Error, Result, Store, relay};

/// What the replaced file is to the backup.
pub(super) enum Kinship {
    /// It is missing, or of another shop.
    None,
    Unreadable,
    SameShop {
        note: Note,
        is_sound: bool,
        /// The last entry of the audit log that the two share. `None` if it is damaged, or older than the backup.
        last_shared: Option<u64>,
    },
}

impl Kinship {
    pub(super) fn of(replaced: Option<&Connection>, path: &Path, backup: &Connection, format: usize) -> Self {
        let read = |replaced| -> Result<_> {
            if decisions::shop(replaced, migrate::format(replaced, path)?)? != decisions::shop(backup, format)? {
                return Ok(Self::None);
            }
            let is_sound = check_tables(replaced, path).is_ok() && file::check_own_integrity(replaced) == Ok(None);
            let last_shared = if is_sound { decisions::last_shared_entry(replaced, backup)? } else { None };
            // An older format has no note.
            Ok(Self::SameShop { note: role::note(replaced).unwrap_or_default(), is_sound, last_shared })
        };
        match replaced.map(read) {
            Some(Ok(kinship)) => kinship,
            _ if path.exists() => Self::Unreadable,
            _ => Self::None,
        }
    }
}

/// Repeats in `restored` what was decided after the entry `last_shared`. It must have routed its log.
pub(super) fn repeat(replaced: &Connection, restored: &Store, last_shared: u64) -> Result<()> {
    if migrate::format(replaced, restored.path())? < schema::CURRENT {
        // The replaced file stays as it is, so that its own release can still read it.
        let scratch = draft_for(restored.path(), |scratch| {
            drop(copy(replaced, scratch)?);
            Store::open(scratch)?.read(|migrated| repeat(migrated, restored, last_shared))
        });
        return scratch.map(drop);
    }
    let since = AuditFilter { after: Some(last_shared), limit: usize::MAX, ..AuditFilter::default() };
    let mut erased = Vec::new();
    for entry in audit::entries(replaced, &since)? {
        let actor = Actor::new(entry.actor).because(entry.reason.unwrap_or_default());
        // A subject is a key, as an alert's is: a noun and a name, then any details after a comma.
        let endpoint = entry.subject.strip_prefix("endpoint ").and_then(|rest| rest.split_once(", "));
        let repeated = match (entry.action.as_str(), endpoint) {
            ("remove", Some((name, _))) => restored.remove_endpoint(name, true, &actor).map(drop),
            ("rename", Some((old, new))) => {
                restored.rename_or_merge(old, new.trim_start_matches("to "), &actor).map(drop)
            }
            ("erase", _) => {
                erased.push((Subject::readings(&entry.subject), actor));
                Ok(())
            }
            _ => Ok(()),
        };
        // The backup may be from before that endpoint was added.
        repeated.or_else(|error| if matches!(error, Error::NotFound { .. }) { Ok(()) } else { Err(error) })?;
    }
    restored.write(|tx| {
        for (_, name, settings) in endpoints::all(replaced)? {
            relay::endpoints::save(tx, &name, &settings)?;
        }
        decisions::carry_endpoints(replaced, tx)?;
        decisions::carry_endings(replaced, tx)?;
        decisions::carry_history(replaced, tx, last_shared)
    })?;
    restored.erase_again(&erased)
}
