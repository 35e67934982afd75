//! Keeps a chore that watches the file to a small share of a core, however much is waiting there.

use std::time::Duration;

use crate::{Result, Store, limits};

#[derive(Default)]
pub(super) struct Thrift {
    /// How long the last two looks took. One slow look alone is more likely a busy machine than a large backlog.
    took: [Duration; 2],
}

impl Thrift {
    pub(super) fn look<T>(
        &mut self,
        store: &Store,
        look: impl FnOnce(&rusqlite::Connection) -> Result<T>,
    ) -> Result<T> {
        let started = store.clock().elapsed();
        let seen = store.read(look);
        self.took = [self.took[1], store.clock().elapsed() - started];
        seen
    }

    pub(super) fn rest(&self) -> Duration {
        (self.took[0].min(self.took[1]) * limits::CHORE_THRIFT).clamp(limits::CHORE_LOOK, limits::CHORE_RETRY)
    }
}
