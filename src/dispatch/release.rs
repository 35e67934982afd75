//! Releases timers for sending. It takes the write lock, so a cancel comes wholly before it or after it.

use super::event::OutgoingEvent;
use super::prepare::rest_of_delay;
use crate::probe::kill_point;
use crate::tables::due::DueDelivery;
use crate::tables::timers;
use crate::{Result, Store};

/// Releases, in one commit, those whose time has come and that are not cancelled. `prepare` holds back the others.
pub(crate) fn due_timers<'a>(
    store: &Store,
    batch: impl Iterator<Item = (&'a DueDelivery, &'a mut OutgoingEvent)>,
) -> Result<()> {
    let now = store.now();
    let mut due = Vec::new();
    for (delivery, event) in batch {
        event.delay_left = rest_of_delay(event, delivery, now);
        due.extend((event.awaits_release && event.delay_left == 0).then_some((delivery, event)));
    }
    if due.is_empty() {
        return Ok(());
    }
    let cancelled: Vec<bool> = store.write_in_background(|tx| {
        let release = |key| timers::end_if_cancelled(tx, key);
        due.iter().map(|(it, _)| timers::release(tx, it.key.event).and_then(|()| release(it.key))).collect()
    })?;
    kill_point!(Released);
    due.into_iter().zip(cancelled).for_each(|((_, event), is_cancelled)| event.awaits_release = is_cancelled);
    Ok(())
}
