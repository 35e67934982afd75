//! What the operating methods of [`Store`](crate::Store) take and report.
//!
//! Each report serializes to the JSON that its command prints with `--json`.

pub(crate) mod alerts;
mod audit;
pub(crate) mod chores;
mod file;
mod repair;
mod replay;
mod retention;
mod time;

pub use alerts::{Alert, AlertRules};
pub use audit::{AuditEntry, AuditFilter};
pub use file::backup::Backup;
pub use file::restore::Restored;
pub use file::schema::schema;
pub use repair::{Correction, LeftOut, MessageSelection, QuarantineGroup, Quarantined, Repair, Repaired, Selection};
pub use replay::{NotReplayed, Replay, ReplayPlan, ReplayProgress, ReplayState};
pub use retention::{Pruned, Retention};
pub use time::{Time, TimeRange};
