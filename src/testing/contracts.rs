//! Judges what a test has emitted.

use super::Harness;
use crate::dispatch::event::Loader;
use crate::tables::{contracts, events};
use crate::{Error, Result};

impl Harness {
    /// A line for each committed event that breaks its [contract](crate::Contract), whether or not it was sent.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the store has no contract, since then nothing could be found.
    pub fn breaches(&self) -> Result<Vec<String>> {
        self.store().read(|file| {
            if contracts::all(file)?.is_empty() {
                return Err(Error::invalid("the store has no contract", "call `add_contract` on it first"));
            }
            let (mut loader, mut breaches) = (Loader::default(), Vec::new());
            for row in events::all(file)? {
                let event = loader.with_contract(file, row)?;
                let envelope = &event.row.envelope;
                breaches.extend(event.breach().map(|rule| format!("{} {}: {rule}", envelope.event_type, envelope.id)));
            }
            Ok(breaches)
        })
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
