//! Says that the disk is nearly full, while there is still room to store the alert.

use std::time::Duration;

use crate::ops::alerts::{self, AlertKind, AlertRules, Concern};
use crate::ops::file::doctor::free_bytes;
use crate::{Result, Store, limits};

const SUBJECT: &str = "file";

pub(super) fn step(store: &Store) -> Result<Duration> {
    let Some(free) = free_bytes(store.path())? else { return Ok(limits::LONGEST_WAIT) };
    let wanted = store.read(AlertRules::load)?.free_bytes;
    if free < wanted {
        let message = format!("only {} MiB of disk are left; when it is full, every write fails", free >> 20);
        alerts::raise(store, &Concern::new(AlertKind::Disk, SUBJECT, message, "sealpost doctor"))?;
    } else if free >= wanted.saturating_add(wanted / 4) {
        // Not at the limit itself, so that a figure that hovers there fires once.
        alerts::resolve(store, AlertKind::Disk, SUBJECT)?;
    }
    Ok(limits::WAL_POLL)
}
