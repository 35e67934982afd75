//! What is in quarantine, one by one and by cause.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rusqlite::Connection;
use serde::Serialize;

use super::selection::Selection;
use crate::ops::{Aggregate, Time};
use crate::tables::cause::Cause;
use crate::tables::selections::deliveries::{DeliveryDetails, details, response_and_holds};
use crate::{Result, Store};

/// One event that one endpoint has not got.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Quarantined {
    /// The event's id.
    pub id: String,
    /// The event's type.
    #[serde(rename = "type")]
    pub event_type: String,
    /// What it is about.
    pub aggregate: Option<Aggregate>,
    /// The endpoint's name.
    pub endpoint: String,
    /// The replay that it is part of.
    pub replay: Option<u64>,
    /// `quarantined`, or `pending` or `skipped` if those were asked for.
    pub state: String,
    /// Since when.
    pub since: Time,
    /// Why.
    pub cause: Option<String>,
    /// The start of the receiver's last answer, which may quote the payload.
    pub response: Option<String>,
    /// Whether the receiver may have acted on it, so that sending it again needs consent.
    pub outcome_unknown: bool,
    /// How many requests were made.
    pub attempts: u64,
    /// How many later events of its aggregate wait behind it.
    pub holds: u64,
}

/// The deliveries that one endpoint has in quarantine for one cause.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct QuarantineGroup {
    /// The endpoint's name.
    pub endpoint: String,
    /// The cause. With the endpoint, it selects the group.
    pub cause: String,
    /// How many.
    pub count: u64,
    /// When the first was set aside.
    pub since: Time,
    /// Whether the receiver may have acted on them, so that sending them again needs consent.
    pub outcome_unknown: bool,
}

impl Store {
    /// A page of the selected deliveries, oldest event first: at most `limit`, after the first `offset`.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`](crate::Error::NotFound) for an unknown id, endpoint or aggregate, and
    /// [`Error::Invalid`](crate::Error::Invalid) for too many ids.
    pub fn quarantined(&self, selection: &Selection, offset: usize, limit: usize) -> Result<Vec<Quarantined>> {
        self.read(|connection| {
            let mut first = BinaryHeap::new();
            selection.resolve(connection)?.each(connection, |selected| {
                first.push(selected.key);
                if first.len() > offset.saturating_add(limit) {
                    first.pop();
                }
            })?;
            let page = first.into_sorted_vec().into_iter().skip(offset);
            page.filter_map(|key| details(connection, key).transpose()).map(|one| describe(connection, one?)).collect()
        })
    }

    /// The selected deliveries by endpoint and cause, largest group first.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`](crate::Error::NotFound) for an unknown id, endpoint or aggregate, and
    /// [`Error::Invalid`](crate::Error::Invalid) for too many ids.
    pub fn quarantine_groups(&self, selection: &Selection) -> Result<Vec<QuarantineGroup>> {
        let mut groups = BTreeMap::new();
        self.read(|connection| {
            selection.resolve(connection)?.each_cause(connection, |(endpoint, reason, cause, since)| {
                let (since, outcome_unknown) = (Time(since), cause == Some(Cause::OutcomeUnknown));
                let group = groups.entry((endpoint.clone(), reason.clone(), outcome_unknown));
                let group =
                    group.or_insert(QuarantineGroup { endpoint, cause: reason, outcome_unknown, count: 0, since });
                (group.count, group.since) = (group.count + 1, group.since.min(since));
            })
        })?;
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| Reverse(group.count));
        Ok(groups)
    }
}

fn describe(connection: &Connection, delivery: DeliveryDetails) -> Result<Quarantined> {
    let (response, holds) = response_and_holds(connection, delivery.key)?;
    Ok(Quarantined {
        id: delivery.id,
        event_type: delivery.event_type,
        aggregate: delivery.aggregate.map(|(aggregate_type, id)| Aggregate { aggregate_type, id }),
        endpoint: delivery.endpoint,
        replay: u64::try_from(delivery.key.replay).ok().filter(|replay| *replay > 0),
        state: delivery.state.as_str().to_owned(),
        since: Time(delivery.finished_at.unwrap_or(delivery.since)),
        outcome_unknown: delivery.cause == Some(Cause::OutcomeUnknown),
        cause: delivery.reason,
        attempts: delivery.attempts,
        response,
        holds,
    })
}
