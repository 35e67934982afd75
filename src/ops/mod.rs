//! What the operating methods of [`Store`](crate::Store) take and report.
//!
//! Each report serializes to the JSON that its command prints with `--json`.

pub(crate) mod alerts;
pub(crate) mod chores;
mod time;

pub use alerts::{Alert, AlertRules};
pub use time::{Time, TimeRange};
