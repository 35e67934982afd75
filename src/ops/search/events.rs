//! Searching the outbox.

use rusqlite::types::Value;

use super::{Page, Query, Window};
use crate::ops::TimeRange;
use crate::ops::report::{EventReport, EventState, Reporter, Reveal, site};
use crate::relay::render::label;
use crate::relay::roster;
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
    pub fn events(&self, search: &EventSearch) -> Result<Page<EventReport>> {
        self.read(|connection| {
            let reporter = Reporter::new(connection, self.now(), search.reveal)?;
            search.positions(&reporter)?.map(|positions| reporter.events(positions))
        })
    }
}

impl EventSearch {
    pub(crate) fn positions(&self, reporter: &Reporter<'_>) -> Result<Page<i64>> {
        let window = Window::new(self.after, self.before, self.limit)?;
        let endpoint = self.endpoint.as_ref().map(|name| endpoint_number(reporter, name)).transpose()?;
        let mut found = Vec::new();
        if !window.is_forward {
            self.find_unrouted(reporter, window, &mut found)?;
        }
        self.routed(endpoint, window).collect(reporter.connection, &mut found, |_| Ok(true))?;
        if window.is_forward {
            self.find_unrouted(reporter, window, &mut found)?;
        }
        Ok(window.page(found, reporter.log.end))
    }

    fn find_unrouted(&self, reporter: &Reporter<'_>, window: Window, found: &mut Vec<i64>) -> Result<()> {
        if self.state.is_some_and(|state| state != EventState::Pending) {
            return Ok(());
        }
        let window = Window { after: window.after.max(reporter.log.routed), ..window };
        let mut query = Query::new("SELECT position, type, target FROM sealpost_events", "position", window);
        if let Some((kind, id)) = self.aggregate.clone() {
            query.and("aggregate_id = ? AND aggregate_type = ?", [id.into(), kind.into()]);
        }
        self.narrow(&mut query);
        query.collect(reporter.connection, found, |row| {
            let Some(name) = &self.endpoint else { return Ok(true) };
            let (event_type, target) = (label(row, 1)?.unwrap_or_default(), label(row, 2)?);
            Ok(site::takers(&reporter.sites, &event_type, target.as_deref()).contains(name))
        })
    }

    /// Scans whichever table can rule out most rows by itself, since a look into the other costs more than a step.
    fn routed(&self, endpoint: Option<i64>, window: Window) -> Query {
        let state = self.state.filter(|state| *state != EventState::Unwanted);
        let is_indexed = self.aggregate.is_some() || self.correlation_id.is_some();
        let is_narrowed = self.event_type.is_some() || self.time != TimeRange::default();
        let is_rare = state.is_some_and(|state| !matches!(state, EventState::Delivered | EventState::Pending));
        let mut query = if state.is_none() && endpoint.is_none() {
            Query::new("SELECT position FROM sealpost_routed", "position", window)
        } else if !is_indexed && (is_rare || !is_narrowed) {
            let tables = "sealpost_deliveries CROSS JOIN sealpost_routed ON position = +event";
            Query::new(&format!("SELECT event FROM {tables}"), "event", window)
        } else {
            let tables = "sealpost_routed CROSS JOIN sealpost_deliveries ON event = +position";
            Query::new(&format!("SELECT position FROM {tables}"), "position", window)
        };
        // The plus keeps SQLite from an index that would need a sort of all its rows.
        query.and_if("+state = ?", state.map(|state| state.as_str().to_owned()));
        query.and_if("+endpoint = ?", endpoint);
        if let Some((kind, id)) = self.aggregate.clone() {
            let is_about =
                "sealpost_routed.aggregate = (SELECT number FROM sealpost_aggregates WHERE type = ? AND id = ?)";
            query.and(is_about, [kind.into(), id.into()]);
        }
        self.narrow(&mut query);
        if self.state == Some(EventState::Unwanted) {
            let is_unwanted = "type IN (SELECT type FROM sealpost_flows WHERE endpoint = 0)
                 AND NOT EXISTS (SELECT 1 FROM sealpost_deliveries AS any WHERE any.event = position)";
            query.and(is_unwanted, [] as [Value; 0]);
        }
        query
    }

    /// The conditions on columns that the log and the routed table share.
    fn narrow(&self, query: &mut Query) {
        query.and_type("type", self.event_type.as_deref());
        query.and_if("correlation_id = ?", self.correlation_id.clone());
        query.and_during("created_at", self.time);
    }
}

/// A removed endpoint still has its deliveries.
fn endpoint_number(reporter: &Reporter<'_>, name: &str) -> Result<i64> {
    match reporter.sites.iter().find(|(_, site)| site.name == name) {
        Some((number, _)) => Ok(*number),
        None => Ok(roster::find(reporter.connection, name)?.0),
    }
}
