//! Cuts back a WAL that has grown, and says so when a long reader will not let it go.

use std::time::Duration;

use crate::ops::alerts::{self, AlertKind, AlertRules, Concern};
use crate::{Result, Store, limits};

const SUBJECT: &str = "file";

pub(super) fn new() -> impl FnMut(&Store) -> Result<Duration> {
    // One refusal may be a backup, or a burst of writes.
    let mut was_refused = false;
    move |store| {
        let bytes = store.wal_bytes();
        let is_refused = bytes > store.read(AlertRules::load)?.wal_bytes && !store.cut_back_wal()?;
        match (std::mem::replace(&mut was_refused, is_refused), is_refused) {
            (_, false) => alerts::resolve(store, AlertKind::Wal, SUBJECT)?,
            (false, true) => {}
            (true, true) => {
                let message = format!(
                    "the write-ahead log has grown to {:.1} MiB and cannot shrink: some program keeps a transaction open",
                    bytes as f64 / f64::from(1 << 20)
                );
                alerts::raise(store, &Concern::new(AlertKind::Wal, SUBJECT, message, "sealpost doctor"))?;
            }
        }
        Ok(limits::WAL_POLL)
    }
}
