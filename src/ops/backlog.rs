//! What waits in the outbox.

use std::collections::BTreeMap;

use crate::Result;
use crate::ops::report::Reporter;
pub use crate::tables::reports::status::Backlog;
use crate::tables::reports::status::{self, KindBacklog};
use std::collections::BTreeSet;

pub(crate) struct Backlogs {
    pub(crate) kinds: Vec<KindBacklog>,
    pub(crate) total: Backlog,
    /// The unrouted events that a filter has yet to judge. They count at no endpoint that has one.
    pub(crate) unjudged: Backlog,
}

impl Backlogs {
    pub(crate) fn read(reporter: &Reporter<'_>) -> Result<Self> {
        let mut kinds = status::unrouted(reporter.connection, reporter.routing.routed, reporter.now)?;
        let present = reporter.endpoints.values().filter_map(|info| info.endpoint.as_ref());
        let filters = BTreeSet::from_iter(present.filter(|it| it.settings.when.is_some()).map(|it| &it.name));
        let mut unjudged = Backlog::default();
        for kind in &mut kinds {
            let recipients = reporter.recipients(&kind.event_type, kind.endpoints.first().map(String::as_str));
            if recipients.iter().any(|name| filters.contains(name)) {
                unjudged.add(&kind.backlog);
            }
            kind.endpoints = recipients.into_iter().filter(|name| !filters.contains(name)).collect();
        }
        let read: u64 = kinds.iter().map(|kind| kind.backlog.pending).sum();
        kinds.extend(status::open_flows(reporter.connection, None, reporter.now)?);
        // Only the first unrouted events are read. The rest count as pending, of no kind.
        let mut total = Backlog { pending: reporter.routing.unrouted().saturating_sub(read), ..Backlog::default() };
        kinds.iter().for_each(|kind| total.add(&kind.backlog));
        Ok(Self { kinds, total, unjudged })
    }

    pub(crate) fn by_endpoint(&self) -> BTreeMap<&str, Backlog> {
        let mut backlogs = BTreeMap::<_, Backlog>::new();
        for kind in &self.kinds {
            kind.endpoints.iter().for_each(|name| backlogs.entry(name.as_str()).or_default().add(&kind.backlog));
        }
        backlogs
    }
}
