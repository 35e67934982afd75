//! Holding and releasing all sending at once.

pub use crate::tables::pause::Pause;
use crate::tables::wait_clocks::around_pause;
use crate::tables::{audit, pause, state};
use crate::{Actor, Result, Store, Tx};

impl Store {
    /// Stops every relay on the file from sending anything but alerts, until [`resume_all`](Self::resume_all).
    /// Returns whether sending was running.
    ///
    /// Events wait in the file, and requests in flight finish. Emitting, receiving and handling go on.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn pause_all(&self, actor: &Actor) -> Result<bool> {
        self.write(|tx| announce(tx, around_pause(tx, None, || pause::begin(tx, actor))?, "pause", actor))
    }

    /// Ends the pause of all sending, and returns whether there was one. An endpoint that was paused singly stays so.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn resume_all(&self, actor: &Actor) -> Result<bool> {
        self.write(|tx| announce(tx, around_pause(tx, None, || pause::end(tx))?, "resume", actor))
    }
}

fn announce(tx: &Tx<'_>, has_changed: bool, action: &str, actor: &Actor) -> Result<bool> {
    if has_changed {
        audit::record(tx, actor, action, "all sending")?;
        state::announce_change(tx)?;
    }
    Ok(has_changed)
}
