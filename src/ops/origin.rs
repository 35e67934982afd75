//! A new origin for a file that has gone back in time by other means than a restore.

use crate::dispatch::route;
use crate::tables::{audit, state};
use crate::{Actor, Result, Store};

impl Store {
    /// Gives later events a new origin, and returns it. A running relay goes on.
    ///
    /// Call it when the file has been put back from a disk image or copied to another machine, before it emits again.
    /// Its sequences will repeat ones that receivers have seen, and the origin tells them so.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn new_origin(&self, actor: &Actor) -> Result<String> {
        route::catch_up(self)?;
        self.write(|tx| {
            // Under the old origin, since these may have been sent with it after the image was taken.
            route::to_end(tx)?;
            let origin = self.random().id(tx.now());
            state::renew_origin(tx, &origin)?;
            audit::record(tx, actor, "renew", &format!("origin {origin}"))?;
            Ok(origin)
        })
    }
}
