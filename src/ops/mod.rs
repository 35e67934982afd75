//! What the operating methods of [`Store`](crate::Store) take and report.
//!
//! Each report serializes to the JSON that its command prints with `--json`.

pub(crate) mod alerts;
mod audit;
mod backlog;
mod capture;
pub(crate) mod chores;
mod contracts;
mod erase;
mod explain;
mod file;
mod fingerprint;
mod folder;
pub(crate) mod groups;
mod history;
mod metrics;
mod origin;
mod pause;
pub(crate) mod peers;
mod preview;
mod reconcile;
mod rename;
mod repair;
mod replay;
mod report;
mod retention;
pub(crate) mod schedule;
mod search;
pub(crate) mod status;
#[cfg(feature = "traces")]
pub(crate) mod traces;
mod user_query;
mod words;

pub use crate::tables::certificates::CertificateStatus;
pub use crate::tables::reports::health::{Health, Health as EndpointState, Health as PeerState};
pub use crate::tables::role::FileRole;
pub use crate::text::{counted, plural};
pub use crate::time::{Time, TimeRange};
pub use alerts::{Alert, AlertRules};
pub use audit::{AuditEntry, AuditFilter};
pub use backlog::Backlog;
pub use capture::{Backfill, BackfillProgress, Capture, Captured};
pub use contracts::{CatalogueEntry, CatalogueField, Recipient, SchemaChange};
pub use erase::{Erased, Erasure};
pub use explain::{Explanation, TimelineEntry};
pub use file::backup::Backup;
pub use file::doctor::{Checkup, Severity};
pub use file::restore::{HandledAgain, Restored};
pub use file::schema::schema;
pub use file::uninstall::Uninstalled;
pub use fingerprint::Fingerprint;
pub use groups::GroupCode;
pub use history::{History, HistoryPoint, HistorySpan, Percentiles};
pub use pause::Pause;
pub use peers::{PeerReport, PeerStatus};
pub use preview::Preview;
pub use reconcile::{Check, CheckReport, Finding};
pub use repair::{
    Correction, LeftOut, MessageSelection, PeerQuarantined, PeerSelection, QuarantineGroup, Quarantined, Repair,
    Repaired, Selection,
};
pub use replay::{NotReplayed, Replay, ReplayPlan, ReplayProgress, ReplayState};
pub use report::{
    Advice, Aggregate, Body, DeliveryReport, EventReport, EventState, FailedAttempts, MessageReport, Reveal,
};
pub use retention::{Pruned, Retention};
pub use schedule::{SchedulePreview, ScheduleStatus};
pub use search::{EventSearch, MessageSearch, Page};
pub use status::{EndpointStatus, Figures, InboxFigures, SourceStatus, Status, Stuck, Trouble};
pub use words::in_words;
