//! The aggregates that have been stuck longest. An aggregate can be stuck only on the first delivery of its lane.

use serde::Serialize;

use crate::clock;
use crate::ops::Time;
use crate::ops::backlog::Backlogs;
use crate::ops::report::{Advice, Aggregate, EventState, Reporter, Reveal};
use crate::tables::deliveries::DeliveryKey;
use crate::tables::reports::{delivery, event, status};
use crate::{Result, limits};

/// An event that is quarantined, has failed or is overdue at one endpoint, with what it holds up.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stuck {
    /// What it is about.
    pub aggregate: Option<Aggregate>,
    /// The endpoint's name.
    pub endpoint: String,
    /// The event's id.
    pub event: String,
    /// The event's type.
    #[serde(rename = "type")]
    pub event_type: String,
    /// Pending or quarantined.
    pub state: EventState,
    /// When it should have left.
    pub since: Time,
    /// Later events of the aggregate that wait for it.
    pub holds: u64,
    /// What holds it, in words.
    pub summary: String,
    /// The command that helps.
    pub next: Option<String>,
    /// The same, for a program to act on.
    #[serde(skip)]
    pub advice: Option<Advice>,
}

pub(super) fn longest(reporter: &Reporter<'_>, waiting: &Backlogs) -> Result<Vec<Stuck>> {
    let (mut heads, overdue) = (Vec::new(), reporter.now - clock::millis(limits::UNATTENDED));
    for flow in waiting.kinds.iter().filter(|kind| kind.backlog.quarantined > 0).filter_map(|kind| kind.flow) {
        heads.extend(status::oldest_quarantined(reporter.connection, flow)?);
    }
    for &endpoint in reporter.endpoints.keys() {
        heads.extend(status::first_retrying(reporter.connection, endpoint)?);
        let queued = status::first_queued(reporter.connection, endpoint)?;
        heads.extend(queued.into_iter().filter(|(since, _)| *since <= overdue));
    }
    heads.sort_unstable();
    heads.dedup();
    heads.into_iter().take(limits::STUCK_LISTED).map(|(_, key)| describe(reporter, key)).collect()
}

fn describe(reporter: &Reporter<'_>, key: DeliveryKey) -> Result<Stuck> {
    let (event, delivery) = (event::read(reporter.connection, key.event, Reveal::Nothing)?, reporter.delivery(key)?);
    Ok(Stuck {
        aggregate: event.aggregate,
        endpoint: delivery.endpoint,
        event: event.id,
        event_type: event.event_type,
        state: delivery.state,
        since: delivery.since,
        holds: delivery::others_in_lane(reporter.connection, key)?,
        summary: delivery.summary,
        next: delivery.next,
        advice: delivery.advice,
    })
}
