//! Judges what a test has emitted.

use super::Harness;
use crate::outbox::contract::stored;
use crate::tables::events;
use crate::{Error, Result};

impl Harness {
    /// A line for each committed event that breaks its [contract](crate::Contract), whether or not it was sent.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the store has no contract, since then nothing could be found.
    pub fn breaches(&self) -> Result<Vec<String>> {
        let (contracts, log) = self.store().read(|file| Ok((stored::load(file)?, events::all(file)?)))?;
        if contracts.is_empty() {
            return Err(Error::invalid("the store has no contract", "call `add_contract` on it first"));
        }
        let breach = |(id, event_type, version, .., payload, forwarded_as): events::Logged| {
            // An erased payload is empty.
            let contract = contracts.get(&event_type).filter(|_| !payload.is_empty())?;
            let rule = contract.judge(version, forwarded_as.as_deref(), &payload)?;
            Some(format!("{event_type} {id}: {rule}"))
        };
        Ok(log.into_iter().filter_map(breach).collect())
    }

    /// Checks every committed event against its contract.
    ///
    /// # Panics
    /// If there are [breaches](Self::breaches), or no contract.
    #[track_caller]
    pub fn assert_no_breaches(&self) {
        match self.breaches() {
            Ok(breaches) => assert!(breaches.is_empty(), "events break their contracts:\n{}", breaches.join("\n")),
            Err(error) => panic!("{error}"),
        }
    }
}
