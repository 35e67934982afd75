//! The outbox's figures: what waits, what has happened so far, and the last hour.

use std::collections::{BTreeMap, HashMap};

use rusqlite::Connection;
use serde::Serialize;

use super::backlog::{Backlog, Survey};
use crate::Result;
use crate::clock::Millis;
use crate::ops::history::{MINUTE, Percentiles, Spread};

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
    /// Deliveries in the last hour.
    pub delivered_last_hour: u64,
    /// Failed attempts in the last hour.
    pub failed_last_hour: u64,
    /// The time from commit to delivery in the last hour, if anything was delivered.
    pub delivery_seconds: Option<Percentiles>,
    #[serde(skip)]
    last_hour: Spread,
}

impl Figures {
    pub(crate) fn add(&mut self, other: &Self) {
        self.backlog.add(&other.backlog);
        self.delivered += other.delivered;
        self.failed_attempts += other.failed_attempts;
        self.quarantines += other.quarantines;
        self.unwanted += other.unwanted;
        self.last_hour.merge(&other.last_hour);
        (self.delivered_last_hour, self.failed_last_hour) = (self.last_hour.delivered(), self.last_hour.failed());
        self.delivery_seconds = self.last_hour.percentiles();
    }
}

/// The figures of one kind of event at some endpoints: one after routing, or none if no endpoint took it.
pub(crate) struct Share {
    pub(crate) endpoints: Vec<String>,
    pub(crate) event_type: String,
    pub(crate) aggregate_type: String,
    pub(crate) figures: Figures,
}

/// Every flow in the order of first use, then what is unrouted.
pub(crate) fn shares(connection: &Connection, survey: &Survey, now: Millis) -> Result<Vec<Share>> {
    let mut last_hour = last_hour(connection, now)?;
    let backlogs: HashMap<_, _> = survey.piles.iter().map(|pile| (pile.flow, pile.backlog)).collect();
    let mut query = connection.prepare_cached(
        "SELECT f.number, name, type, aggregate_type, delivered, failures, quarantines, iif(endpoint = 0, routed, 0)
         FROM sealpost_flows AS f LEFT JOIN sealpost_endpoints AS p ON p.number = f.endpoint ORDER BY f.number",
    )?;
    let routed = query.query_map([], |row| {
        let (flow, name, event_type, aggregate_type, delivered, failed_attempts, quarantines, unwanted) =
            row.try_into()?;
        let figures = Figures {
            backlog: backlogs.get(&Some(flow)).copied().unwrap_or_default(),
            delivered,
            failed_attempts,
            quarantines,
            unwanted,
            last_hour: last_hour.remove(&flow).unwrap_or_default(),
            ..Figures::default()
        };
        Ok(Share { endpoints: Vec::from_iter::<Option<String>>(name), event_type, aggregate_type, figures })
    })?;
    let unrouted = survey.piles.iter().filter(|pile| pile.flow.is_none()).map(|pile| {
        Ok(Share {
            endpoints: pile.endpoints.clone(),
            event_type: pile.event_type.clone(),
            aggregate_type: pile.aggregate_type.clone(),
            figures: Figures { backlog: pile.backlog, ..Figures::default() },
        })
    });
    Ok(routed.chain(unrouted).collect::<Result<_, _>>()?)
}

/// Adds the shares up under each name that `names` gives. An empty name is no group.
pub(super) fn group(shares: &[Share], names: impl Fn(&Share) -> &[String]) -> BTreeMap<String, Figures> {
    let mut groups = BTreeMap::<_, Figures>::new();
    for share in shares {
        for name in names(share).iter().filter(|name| !name.is_empty()) {
            groups.entry(name.clone()).or_default().add(&share.figures);
        }
    }
    groups
}

fn last_hour(connection: &Connection, now: Millis) -> Result<HashMap<i64, Spread>> {
    let mut query = connection
        .prepare_cached("SELECT flow, bucket, count FROM sealpost_history WHERE minute BETWEEN ?1 - 59 AND ?1")?;
    let mut rows = query.query([now / MINUTE])?;
    let mut spreads = HashMap::<_, Spread>::new();
    while let Some(row) = rows.next()? {
        spreads.entry(row.get(0)?).or_default().add(row.get(1)?, row.get(2)?);
    }
    Ok(spreads)
}
