//! Searching the outbox.

use super::page::{self, Page};
use crate::ops::TimeRange;
use crate::ops::report::{EventReport, EventState, Reporter, Reveal};
use crate::outbox::endpoint::stored;
use crate::tables::reports::search::{self, PageRange, Search};
use crate::{Result, Store};

/// Which events to find. Each field that is set must match; the default finds the newest 50.
///
/// ```
/// # let harness = sealpost::testing::Harness::new()?;
/// # let store = harness.store();
/// let mut search = sealpost::ops::EventSearch::default();
/// search.event_type = Some("order.*".to_owned());
/// search.state = Some(sealpost::ops::EventState::Quarantined);
/// assert!(store.events(&search)?.items.is_empty());
/// # Ok::<(), sealpost::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EventSearch {
    /// A type, in which `*` stands for any text.
    pub event_type: Option<String>,
    /// An aggregate's type and id.
    pub aggregate: Option<(String, String)>,
    /// A correlation id.
    pub correlation_id: Option<String>,
    /// Events that have this state at some endpoint, or at `endpoint` if that is set.
    pub state: Option<EventState>,
    /// Events for the endpoint with this name.
    pub endpoint: Option<String>,
    /// Only events that were found to break their contract.
    pub breach: bool,
    /// When they were emitted.
    pub time: TimeRange,
    /// Older than this cursor, from [`Page::next`].
    pub before: Option<i64>,
    /// Newer than this cursor, and oldest first. 0 starts at the oldest.
    pub after: Option<i64>,
    /// The size of the page: 50 unless set, at most 1,000.
    pub limit: Option<usize>,
    /// How much of customers' data the reports hold.
    pub reveal: Reveal,
}

impl Store {
    /// One page of the events that match, routed or not.
    ///
    /// # Errors
    /// [`Error::NotFound`](crate::Error::NotFound) for an unknown endpoint, and
    /// [`Error::Invalid`](crate::Error::Invalid) for a limit out of range.
    pub fn events(&self, search: &EventSearch) -> Result<Page<EventReport>> {
        self.report(search.reveal, |reporter| search.positions(reporter)?.map(|positions| reporter.events(positions)))
    }
}

impl EventSearch {
    pub(crate) fn positions(&self, reporter: &Reporter<'_>) -> Result<Page<i64>> {
        let range = page::range(self.after, self.before, self.limit)?;
        let endpoint = self.endpoint.as_ref().map(|name| stored::number(reporter.connection, name)).transpose()?;
        let (event_type, correlation_id) = (self.event_type.as_deref(), self.correlation_id.as_deref());
        let (connection, aggregate) = (reporter.connection, self.aggregate.as_ref());
        let whole = Search { connection, range, event_type, aggregate, correlation_id, time: self.time };
        let mut found = Vec::new();
        // The unrouted events are the newest, so they come first unless the search goes forward.
        for is_routed in [range.is_forward, !range.is_forward] {
            let Some(size) = range.size.checked_sub(found.len()) else { break };
            let mut rest = Search { range: PageRange { size, ..range }, ..whole };
            if is_routed {
                found.extend(search::routed(rest, self.state, endpoint, self.breach)?);
            } else if !self.breach && self.state.is_none_or(|state| state == EventState::Pending) {
                rest.range.after = range.after.max(reporter.routing.routed);
                found.extend(search::unrouted(rest, |event_type, target| {
                    self.endpoint.as_ref().is_none_or(|name| reporter.recipients(event_type, target).contains(name))
                })?);
            }
        }
        Ok(Page::new(range, found, reporter.routing.end))
    }
}
