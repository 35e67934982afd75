//! Opening a file. It is here because a migration ends with work of which the store knows nothing.

use rusqlite::Connection;

use crate::clock::Clock;
use crate::ops::capture::watch;
use crate::store::schema;
use crate::tables::marks;
use crate::{Result, Store, StoreBuilder};

impl StoreBuilder {
    /// Opens the file and brings it up to date. An index, view or trigger of sealpost's that another tool has dropped
    /// or changed is put back, with a warning and an entry in the audit log.
    ///
    /// # Errors
    ///
    /// [`Error::File`](crate::Error::File) if the file cannot be opened or written, is damaged, has lost one of
    /// sealpost's tables, or is from a newer release.
    /// [`Error::Invalid`](crate::Error::Invalid) if one of the application's migrations fails. The file is then as it
    /// was.
    pub fn open(self) -> Result<Store> {
        self.open_with(finish_migration)
    }
}

fn finish_migration(connection: &Connection, clock: &Clock, from_format: usize) -> Result<()> {
    if from_format < schema::CURRENT {
        watch::renew_triggers(connection, clock.now())?;
    }
    // Retention counts the age of rows from the first mark.
    marks::add(connection, &marks::present(connection, clock)?, 0)
}
