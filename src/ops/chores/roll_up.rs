//! Moves old minutes of the history into coarser tables, so that it stops growing.

use std::time::Duration;

use crate::tables::history::{self, MINUTE};
use crate::{Result, Store, limits};

pub(super) fn step(store: &Store) -> Result<Duration> {
    let minute = store.now() / MINUTE;
    let Some(last) = store.read(|connection| history::end_of_old_batch(connection, minute))? else {
        return Ok(limits::CHORE_POLL);
    };
    store.write_in_background(|tx| history::roll_up(tx, last))?;
    Ok(Duration::ZERO)
}
