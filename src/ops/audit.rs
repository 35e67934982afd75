//! Reading the audit log, and filling it with what a config has changed.

use crate::Actor;
use crate::tables::audit;
pub use crate::tables::audit::{AuditEntry, AuditFilter};
use crate::tables::file;
use crate::{Result, Store};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

impl Store {
    /// Entries of the audit log, newest first.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn audit_log(&self, filter: &AuditFilter) -> Result<Vec<AuditEntry>> {
        self.read(|connection| audit::entries(connection, filter))
    }

    /// Runs `configure`, and adds an entry to the audit log for each endpoint, source, contract or set of rules that it
    /// has added or changed, even if it then failed. `told` gets each entry's action and subject, which name keys and
    /// hold no values.
    ///
    /// # Errors
    /// The closure's own, or if the file cannot be read or written.
    pub fn audit_settings<T, E: From<crate::Error>>(
        &self,
        actor: &Actor,
        configure: impl FnOnce() -> Result<T, E>,
        mut told: impl FnMut(&str, &str),
    ) -> Result<T, E> {
        let before = BTreeMap::from_iter(self.read(file::settings)?);
        let configured = configure();
        let keys = |json: &str| serde_json::from_str::<BTreeMap<String, Value>>(json).unwrap_or_default();
        let mut changes = Vec::new();
        for (subject, settings) in self.read(file::settings)? {
            let Some(old) = before.get(&subject).map(|old| keys(old)) else {
                changes.push(("add", subject));
                continue;
            };
            let (new, set) = (keys(&settings), |value: &&Value| !value.is_null());
            let all = BTreeSet::from_iter(old.keys().chain(new.keys()).map(String::as_str));
            let changed =
                Vec::from_iter(all.into_iter().filter(|key| old.get(*key).filter(set) != new.get(*key).filter(set)));
            changes.extend((!changed.is_empty()).then(|| ("change", format!("{subject}: {}", changed.join(", ")))));
        }
        if !changes.is_empty() {
            self.write(|tx| {
                changes.iter().try_for_each(|(action, subject)| audit::record(tx, actor, action, subject))
            })?;
        }
        changes.iter().for_each(|(action, subject)| told(action, subject));
        configured
    }
}
