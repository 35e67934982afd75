//! The outbox's figures: what waits, what has happened so far, and the last hour.

use std::collections::{BTreeMap, HashMap};

use rusqlite::Connection;
use serde::Serialize;

use crate::Result;
use crate::clock::Millis;
use crate::ops::backlog::{Backlog, Backlogs};
use crate::ops::history::{Latencies, Percentiles};
use crate::tables::history::{self, MINUTE};
use crate::tables::reports::status;

/// Figures for the whole outbox, or for one endpoint, event type or aggregate type.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// What waits now.
    #[serde(flatten)]
    pub backlog: Backlog,
    /// Deliveries since the file was made, without replays.
    pub delivered: u64,
    /// Failed attempts since then. Each led to a retry or to quarantine.
    pub failed_attempts: u64,
    /// Times that an event was quarantined since then.
    pub quarantines: u64,
    /// Events since then that no endpoint took.
    pub unwanted: u64,
    /// Times since then that an endpoint's `when` turned an event down at routing.
    pub filtered: u64,
    /// Deliveries since then that `latest_only` ended.
    pub superseded: u64,
    /// Deliveries since then that `expire_after` ended.
    pub expired: u64,
    /// Deliveries in the last hour.
    pub delivered_last_hour: u64,
    /// Failed attempts in the last hour.
    pub failed_last_hour: u64,
    /// The time from commit to delivery in the last hour, if anything was delivered.
    pub delivery_seconds: Option<Percentiles>,
    #[serde(skip)]
    last_hour: Latencies,
}

impl Figures {
    pub(crate) fn add(&mut self, other: &Self) {
        self.backlog.add(&other.backlog);
        self.delivered += other.delivered;
        self.failed_attempts += other.failed_attempts;
        self.quarantines += other.quarantines;
        self.unwanted += other.unwanted;
        self.filtered += other.filtered;
        self.superseded += other.superseded;
        self.expired += other.expired;
        self.last_hour.merge(&other.last_hour);
        (self.delivered_last_hour, self.failed_last_hour) = (self.last_hour.delivered(), self.last_hour.failed());
        self.delivery_seconds = self.last_hour.percentiles();
    }
}

/// The figures of one kind of event. Before routing it may have many endpoints; after it, one, or none if unwanted.
pub(crate) struct KindFigures {
    pub(crate) endpoints: Vec<String>,
    pub(crate) event_type: String,
    pub(crate) aggregate_type: String,
    pub(crate) figures: Figures,
}

/// Every flow in the order of first use, then what is unrouted.
pub(crate) fn by_kind(connection: &Connection, waiting: &Backlogs, now: Millis) -> Result<Vec<KindFigures>> {
    let mut last_hour = history::last_hour(connection, now / MINUTE)?;
    let backlogs: HashMap<_, _> = waiting.kinds.iter().map(|kind| (kind.flow, kind.backlog)).collect();
    let routed = status::flow_totals(connection)?.into_iter().map(|row| {
        let (
            flow,
            name,
            event_type,
            aggregate_type,
            delivered,
            failed_attempts,
            quarantines,
            unwanted,
            filtered,
            superseded,
            expired,
        ) = row;
        let mut figures = Figures {
            delivered,
            failed_attempts,
            quarantines,
            unwanted,
            filtered,
            superseded,
            expired,
            ..Figures::default()
        };
        figures.backlog = backlogs.get(&Some(flow)).copied().unwrap_or_default();
        figures.last_hour = Latencies(last_hour.remove(&flow).unwrap_or_default());
        KindFigures { endpoints: Vec::from_iter(name), event_type, aggregate_type, figures }
    });
    let unrouted = waiting.kinds.iter().filter(|kind| kind.flow.is_none()).map(|kind| KindFigures {
        endpoints: kind.endpoints.clone(),
        event_type: kind.event_type.clone(),
        aggregate_type: kind.aggregate_type.clone(),
        figures: Figures { backlog: kind.backlog, ..Figures::default() },
    });
    Ok(routed.chain(unrouted).collect())
}

/// Adds the parts up under each name that `names` gives. An empty name is no group.
pub(super) fn group(parts: &[KindFigures], names: impl Fn(&KindFigures) -> &[String]) -> BTreeMap<String, Figures> {
    let mut groups = BTreeMap::<_, Figures>::new();
    for part in parts {
        for name in names(part).iter().filter(|name| !name.is_empty()) {
            groups.entry(name.clone()).or_default().add(&part.figures);
        }
    }
    groups
}
