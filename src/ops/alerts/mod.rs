//! Alerts. The file holds which are open, so each fires once and resolves once, whatever restarts or runs beside it.

mod certificates;
pub(crate) mod changes;
pub(crate) mod evaluation;
mod peers;
mod rules;

pub(crate) use self::changes::{raise, resolve};
pub use self::rules::AlertRules;
pub use crate::tables::alerts::Alert;
pub(crate) use crate::tables::alerts::{AlertKind, Concern};
use crate::{Result, Store};

impl Store {
    /// The alerts that have fired, newest first: all open ones, and the latest resolved ones.
    ///
    /// Each has the words it fired with. [`status`](Self::status) has the open ones with their present figures.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn alerts(&self) -> Result<Vec<Alert>> {
        self.read(crate::tables::alerts::all)
    }
}
