//! What waits in the outbox.

use std::collections::BTreeMap;

use crate::Result;
use crate::ops::report::Reporter;
pub use crate::tables::reports::status::Backlog;
use crate::tables::reports::status::{self, KindBacklog};

pub(crate) struct Backlogs {
    pub(crate) kinds: Vec<KindBacklog>,
    pub(crate) total: Backlog,
}

impl Backlogs {
    pub(crate) fn read(reporter: &Reporter<'_>) -> Result<Self> {
        let mut kinds = status::unrouted(reporter.connection, reporter.routing.routed, reporter.now)?;
        for kind in kinds.iter_mut().filter(|kind| kind.endpoints.is_empty()) {
            kind.endpoints = reporter.recipients(&kind.event_type, None);
        }
        let read: u64 = kinds.iter().map(|kind| kind.backlog.pending).sum();
        kinds.extend(status::open_flows(reporter.connection, None, reporter.now)?);
        // Only the first unrouted events are read. The rest count as pending, of no kind.
        let mut total = Backlog { pending: reporter.routing.unrouted().saturating_sub(read), ..Backlog::default() };
        kinds.iter().for_each(|kind| total.add(&kind.backlog));
        Ok(Self { kinds, total })
    }

    pub(crate) fn by_endpoint(&self) -> BTreeMap<&str, Backlog> {
        let mut backlogs = BTreeMap::<_, Backlog>::new();
        for kind in &self.kinds {
            kind.endpoints.iter().for_each(|name| backlogs.entry(name.as_str()).or_default().add(&kind.backlog));
        }
        backlogs
    }
}
