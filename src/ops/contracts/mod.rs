//! Setting contracts, and keeping a version from changing under its receivers.

mod catalogue;
mod export;
mod infer;

use std::fmt;

use serde::Serialize;

pub use self::catalogue::{CatalogueEntry, CatalogueField, Recipient};
use crate::outbox::contract::compare::{self, Difference};
use crate::outbox::contract::personal;
use crate::tables::contracts::{self, ContractRow};
use crate::tables::{audit, state};
use crate::text::excerpt;
use crate::{Actor, Contract, Error, Result, Store};

/// A change to a stored version's schema that breaks its receivers, or that cannot be judged.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SchemaChange {
    /// The event type.
    #[serde(rename = "type")]
    pub event_type: String,
    /// The version.
    pub version: u32,
    /// Such as `data.total`.
    pub field: String,
    /// Such as `was removed`.
    pub change: String,
    /// True if it breaks a receiver, and false if that cannot be judged.
    pub breaking: bool,
}

impl fmt::Display for SchemaChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.breaking { "which breaks its receivers" } else { "which cannot be judged" };
        write!(f, "{} version {}: {} {}, {verdict}", self.event_type, self.version, self.field, self.change)
    }
}

impl Store {
    /// Stores a contract, or updates that of its type. It binds all that is sent from now on, the backlog included.
    ///
    /// A program can call this at every start. Where a version's schema has changed in a way that breaks its receivers,
    /// the stored one is kept and a warning is logged. [`check_contract`](Self::check_contract) tells beforehand.
    ///
    /// # Errors
    /// As [`Contract::check`], and if the file cannot be written.
    pub fn add_contract(&self, contract: &Contract) -> Result<()> {
        let (mut new, stored) = self.new_and_stored(contract)?;
        if contract.personal.is_none() && !new.personal.is_empty() {
            let name = &new.event_type;
            tracing::warn!(
                "contract {name} keeps its personal fields, which were left out; for none, give it `personal = []`"
            );
        }
        if stored.as_ref() == Some(&new) {
            return Ok(());
        }
        let changes = self.write(|tx| {
            let old = contracts::find(tx, &new.event_type)?;
            let changes = old.as_ref().map_or(Vec::new(), |old| keep_unbroken(old, &mut new));
            if old.as_ref() != Some(&new) {
                contracts::save(tx, &new)?;
                state::announce_change(tx)?;
            }
            Ok(changes)
        })?;
        for change in changes {
            match change.breaking {
                true => tracing::warn!("{change}; the stored schema is kept, so give the new shape a new version"),
                false => tracing::warn!("{change}"),
            }
        }
        Ok(())
    }

    /// Compares a contract's schemas with the stored ones of the same versions. It changes nothing.
    ///
    /// # Errors
    /// As [`Contract::check`], and if the file cannot be read.
    pub fn check_contract(&self, contract: &Contract) -> Result<Vec<SchemaChange>> {
        let (new, old) = self.new_and_stored(contract)?;
        Ok(old.map_or(Vec::new(), |old| changes(&old, &new)))
    }

    /// Personal fields that the new one leaves out stay as they are stored.
    fn new_and_stored(&self, contract: &Contract) -> Result<(ContractRow, Option<ContractRow>)> {
        let mut new = contract.to_row()?;
        let stored = self.read(|connection| contracts::find(connection, &new.event_type))?;
        if let Some(stored) = stored.as_ref().filter(|_| contract.personal.is_none()) {
            new.personal.clone_from(&stored.personal);
        }
        Ok((new, stored))
    }

    /// Removes a type's contract and its totals, and says so in the audit log.
    ///
    /// # Errors
    /// [`Error::NotFound`] if the type has none.
    pub fn remove_contract(&self, event_type: &str, actor: &Actor) -> Result<()> {
        self.write(|tx| {
            if !contracts::remove(tx, event_type)? {
                let problem = format!("{:?} has no contract", excerpt(event_type.as_bytes()));
                return Err(Error::not_found(problem, "`sealpost contract list` shows those that there are"));
            }
            audit::record(tx, actor, "remove", &format!("contract {event_type}"))?;
            state::announce_change(tx)
        })
    }
}

fn changes(old: &ContractRow, new: &ContractRow) -> Vec<SchemaChange> {
    let mut changes = Vec::new();
    for (version, schema) in &old.schemas {
        let mut differences = match new.schemas.get(version) {
            Some(changed) => compare::differences(schema, changed),
            None => {
                let what = "has no schema any more, so further events of this version are breaches".to_owned();
                vec![Difference { field: "data".to_owned(), what, is_breaking: false }]
            }
        };
        let fields = personal::nameable(new.schemas.get(version));
        let is_released = |path: &&String| personal::is_among(path, &fields) && !personal::covers(&new.personal, path);
        differences.extend(old.personal.iter().filter(is_released).map(|path| Difference {
            field: path.clone(),
            what: "is no longer personal".to_owned(),
            is_breaking: false,
        }));
        changes.extend(differences.into_iter().map(|difference| SchemaChange {
            event_type: new.event_type.clone(),
            version: *version,
            field: difference.field,
            change: difference.what,
            breaking: difference.is_breaking,
        }));
    }
    changes
}

/// Puts back each stored schema that `new` would break.
fn keep_unbroken(old: &ContractRow, new: &mut ContractRow) -> Vec<SchemaChange> {
    let changes = changes(old, new);
    let declared = personal::nameable(new.schemas.values());
    for (version, schema) in &old.schemas {
        if changes.iter().any(|change| change.breaking && change.version == *version) {
            new.schemas.insert(*version, schema.clone());
        }
    }
    // A personal field that the refused edit took out is still in the schema that is kept, and so still personal.
    let kept = personal::nameable(new.schemas.values());
    let is_restored = |path: &&String| personal::is_among(path, &kept) && !personal::is_among(path, &declared);
    let restored =
        Vec::from_iter(old.personal.iter().filter(is_restored).filter(|it| !new.personal.contains(it)).cloned());
    new.personal.extend(restored);
    changes
}
