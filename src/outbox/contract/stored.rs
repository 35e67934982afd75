//! The contracts that the file holds, ready to judge events. A process compiles each schema once.

use std::sync::Arc;

use rusqlite::Connection;
#[cfg(feature = "contracts")]
use sha2::{Digest, Sha256};

#[cfg(feature = "contracts")]
use super::judge::Compiled;
use crate::Result;
use crate::cache::Cache;
use crate::tables::contracts::{self, ContractRow, Judgement};

/// A version, and a digest of some data. So a judgement holds for any event, file or endpoint that has the same.
#[cfg(feature = "contracts")]
type Judged = (u32, [u8; 32]);

pub(crate) struct StoredContract {
    pub(crate) row: ContractRow,
    /// By version. Each is compiled when its first event is judged.
    #[cfg(feature = "contracts")]
    compiled: Cache<u32, Result<Arc<Compiled>, String>>,
    #[cfg(feature = "contracts")]
    judgements: Cache<Judged, Judgement>,
}

impl StoredContract {
    pub(crate) fn load(connection: &Connection, event_type: &str) -> Result<Option<Arc<Self>>> {
        static BY_TEXT: Cache<String, Arc<StoredContract>> = Cache::new();
        let Some(text) = contracts::text(connection, event_type)? else { return Ok(None) };
        if let Some(known) = BY_TEXT.get(&text) {
            return Ok(Some(known));
        }
        let new = |row| Self {
            row,
            #[cfg(feature = "contracts")]
            compiled: Cache::new(),
            #[cfg(feature = "contracts")]
            judgements: Cache::of_fixed_size(),
        };
        Ok(contracts::find(connection, event_type)?.map(|row| BY_TEXT.get_or_add(text, || Arc::new(new(row)))))
    }
}

#[cfg(feature = "contracts")]
impl StoredContract {
    pub(crate) fn judge(&self, version: u32, data: &[u8]) -> Judgement {
        let judge = || self.broken_rule(version, data).map_or(Judgement::Fits, Judgement::Breaks);
        self.judgements.get_or_add((version, Sha256::digest(data).into()), judge)
    }

    /// The judgement, if it takes no work.
    #[cfg(feature = "link")]
    pub(crate) fn remembered(&self, version: u32, data: &[u8]) -> Option<Judgement> {
        self.judgements.get(&(version, Sha256::digest(data).into()))
    }

    fn broken_rule(&self, version: u32, data: &[u8]) -> Option<String> {
        tracing::trace!(r#type = self.row.event_type, version, "judging an event");
        let Some(schema) = self.row.schemas.get(&version) else {
            return Some(format!("version {version} has no schema"));
        };
        let compile = || Compiled::new(schema).map(Arc::new).map_err(|error| error.one_line());
        match self.compiled.get_or_add(version, compile) {
            Ok(compiled) => compiled.broken_rule(schema, data),
            // A build without this feature stored it unchecked.
            Err(flaw) => Some(format!("schema {version} cannot be used: {flaw}")),
        }
    }
}

#[cfg(not(feature = "contracts"))]
impl StoredContract {
    pub(crate) fn judge(&self, _version: u32, _data: &[u8]) -> Judgement {
        static SAID: std::sync::Once = std::sync::Once::new();
        SAID.call_once(|| tracing::warn!("this build lacks the feature `contracts`, so it sends events unchecked"));
        Judgement::Unchecked
    }

    #[cfg(feature = "link")]
    pub(crate) fn remembered(&self, version: u32, data: &[u8]) -> Option<Judgement> {
        Some(self.judge(version, data))
    }
}
