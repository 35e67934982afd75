//! What the operating methods of [`Store`](crate::Store) take and report.
//!
//! Each report serializes to the JSON that its command prints with `--json`.

pub(crate) mod alerts;
pub(crate) mod chores;
mod file;
mod retention;
mod time;

pub use alerts::{Alert, AlertRules};
pub use file::backup::Backup;
pub use file::restore::Restored;
pub use file::schema::schema;
pub use retention::{Pruned, Retention};
pub use time::{Time, TimeRange};
