//! The contracts that the file holds, ready to judge events.

use std::collections::HashMap;
use std::sync::Arc;
#[cfg(feature = "contracts")]
use std::sync::OnceLock;

use rusqlite::Connection;

#[cfg(feature = "contracts")]
use super::judge::Compiled;
use crate::tables::contracts::{self, ContractRow};
use crate::{Result, document};

/// By event type.
pub(crate) type StoredContracts = HashMap<String, Arc<StoredContract>>;

pub(crate) struct StoredContract {
    pub(crate) row: ContractRow,
    /// By version. Each is compiled when its first event is judged.
    #[cfg(feature = "contracts")]
    compiled: HashMap<u32, OnceLock<Result<Compiled, String>>>,
}

pub(crate) fn load(connection: &Connection) -> Result<StoredContracts> {
    let rows = contracts::all(connection)?.into_iter();
    Ok(rows.map(|row| (row.event_type.clone(), Arc::new(StoredContract::new(row)))).collect())
}

impl StoredContract {
    pub(crate) fn new(row: ContractRow) -> Self {
        Self {
            #[cfg(feature = "contracts")]
            compiled: row.schemas.keys().map(|version| (*version, OnceLock::new())).collect(),
            row,
        }
    }

    /// The first rule that an event breaks, in words that hold none of its values.
    pub(crate) fn judge(&self, version: u32, forwarded_as: Option<&str>, payload: &[u8]) -> Option<String> {
        let (version, data) = document::data_of(version, forwarded_as, payload);
        self.broken_rule(version, &data)
    }

    #[cfg(feature = "contracts")]
    fn broken_rule(&self, version: u32, payload: &[u8]) -> Option<String> {
        let Some((schema, compiled)) = self.row.schemas.get(&version).zip(self.compiled.get(&version)) else {
            return Some(format!("version {version} has no schema"));
        };
        match compiled.get_or_init(|| Compiled::new(schema).map_err(|error| error.one_line())) {
            Ok(compiled) => compiled.broken_rule(schema, payload),
            // A build without this feature stored it unchecked.
            Err(flaw) => Some(format!("schema {version} cannot be used: {flaw}")),
        }
    }

    #[cfg(not(feature = "contracts"))]
    fn broken_rule(&self, _version: u32, _payload: &[u8]) -> Option<String> {
        static SAID: std::sync::Once = std::sync::Once::new();
        SAID.call_once(|| tracing::warn!("this build lacks the feature `contracts`, so it sends events unchecked"));
        None
    }
}
