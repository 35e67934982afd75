//! Which deliveries a listing or a repair is about.

use std::collections::BTreeSet;

use rusqlite::Connection;

use crate::error::Remedy;
use crate::ops::TimeRange;
use crate::outbox::endpoint::stored;
use crate::tables::deliveries::DeliveryState::{Pending, Quarantined, Skipped};
use crate::tables::events;
use crate::tables::selections::deliveries::{DeliveryFilter, aggregate_number, flows};
use crate::{Error, Result, limits, pattern, text};

/// Deliveries that match every field that is set. The default is all that are quarantined.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Events by id. A repair takes such an event's quarantined deliveries or, if it has none, its undelivered one.
    pub ids: Vec<String>,
    /// The endpoint's name.
    pub endpoint: Option<String>,
    /// Those of this replay, or with 0 the original deliveries.
    pub replay: Option<u64>,
    /// The event's type, where `*` stands for any text.
    pub event_type: Option<String>,
    /// The aggregate's type and id.
    pub aggregate: Option<(String, String)>,
    /// When the event was committed.
    pub time: TimeRange,
    /// The whole cause, as a [`QuarantineGroup`](super::QuarantineGroup) has it.
    pub cause: Option<String>,
    /// Text in the cause or in one of the receiver's answers. Case does not count.
    pub cause_contains: Option<String>,
    /// Also those still on their way.
    pub also_pending: bool,
    /// Also those that were skipped.
    pub also_skipped: bool,
}

impl Selection {
    /// Looks up what it names, and refuses an id, aggregate or endpoint that the file does not have.
    pub(super) fn resolve(&self, connection: &Connection) -> Result<DeliveryFilter<'_>> {
        check_ids(connection, &self.ids)?;
        let aggregate = self.aggregate.as_ref().map(|aggregate| aggregate_number(connection, aggregate)).transpose()?;
        let endpoint = self.endpoint.as_deref().map(|name| stored::number(connection, name)).transpose()?;
        let wanted = self.event_type.as_deref().unwrap_or("*");
        let flows = flows(connection, endpoint)?.into_iter();
        let flows = flows.filter_map(|(flow, event_type)| pattern::matches(wanted, &event_type).then_some(flow));
        let states = [(Quarantined, true), (Pending, self.also_pending), (Skipped, self.also_skipped)];
        let states = states.into_iter().filter_map(|(state, is_wanted)| is_wanted.then_some(state)).collect();
        let (time, cause, cause_contains) = (self.time.bounds(), self.cause.as_deref(), self.cause_contains.as_deref());
        Ok(DeliveryFilter {
            ids: &self.ids,
            states,
            flows: flows.collect(),
            aggregate,
            time,
            cause,
            cause_contains,
            replay: self.replay,
        })
    }
}

/// Refuses an id that no routed event has.
pub(in crate::ops) fn check_ids(connection: &Connection, ids: &[String]) -> Result<()> {
    check_id_count(ids)?;
    for id in ids.iter().collect::<BTreeSet<_>>() {
        if events::position(connection, id)?.is_none() {
            return Err(Error::not_found(
                format!("there is no event {:?}", text::excerpt(id.as_bytes())),
                "give the whole id, as `sealpost events` prints it; a finished event may have been pruned",
            )
            .asking_for(Remedy::WholeId));
        }
    }
    Ok(())
}

pub(super) fn check_id_count(ids: &[String]) -> Result<()> {
    if ids.len() > limits::NAMED_IDS {
        return Err(Error::invalid(
            format!("{} ids are over the limit of {}", ids.len(), limits::NAMED_IDS),
            "give them in parts, or use a filter",
        ));
    }
    Ok(())
}
