//! Which events a replay covers, and what becomes of each.

use std::fmt;

use rusqlite::Connection;

use crate::dispatch::prepare::Unsent;
use crate::dispatch::renew::{self, stopped_by_filter};
use crate::ops::repair::broken_rule;
use crate::outbox::endpoint::Endpoint;
use crate::tables::deliveries::DeliveryState;
use crate::tables::replays::{Bound, NotReplayed};
use crate::tables::selections::replay::{Candidate, candidates};
use crate::tables::timers;
use crate::{Result, clock, limits, pattern};

/// The events at `positions` that are to be sent, in order. The others are counted in `left_out`.
pub(super) fn events_to_send(
    connection: &Connection,
    bound: &Bound,
    (number, endpoint): (i64, &Endpoint),
    positions: &[i64],
    left_out: &mut NotReplayed,
) -> Result<Vec<Candidate>> {
    let mut events = Vec::new();
    for event in candidates(connection, (number, &endpoint.name), positions)? {
        if !pattern::matches(bound.event_type.as_deref().unwrap_or("*"), &event.event_type) {
            continue;
        }
        match event.state {
            _ if !endpoint.takes(&event.event_type, event.target.as_deref()) => left_out.unsubscribed += 1,
            _ if event.is_erased => left_out.erased += 1,
            // Its correction has been pruned, and the original is known to be wrong.
            Some(DeliveryState::Amended) => left_out.erased += 1,
            Some(DeliveryState::Pending | DeliveryState::Quarantined) => left_out.undelivered += 1,
            Some(DeliveryState::Skipped) => left_out.skipped += 1,
            _ if (event.delay.is_some() || event.is_correction)
                && timers::is_cancelled(connection, event.position)? =>
            {
                left_out.cancelled += 1
            }
            _ if event.is_flawed && broken_rule(connection, event.position)?.is_some() => left_out.refused += 1,
            _ if stopped_by_filter(connection, event.position, &endpoint.settings)? == Some(Unsent::Filtered) => {
                left_out.filtered += 1
            }
            _ => events.push(event),
        }
    }
    Ok(events)
}

/// Whether the event would have another body than one that a receiver with an idempotency window may have acted on.
pub(super) fn is_reshaped(
    connection: &Connection,
    (number, endpoint): (i64, &Endpoint),
    event: &Candidate,
) -> Result<bool> {
    Ok(endpoint.settings.idempotency_window.is_some()
        && event.first_sent_at.is_some()
        && renew::changes_body(connection, event.position, number, &endpoint.settings)?)
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids = &self.ids[..self.ids.len().min(limits::AUDITED_IDS)];
        let more = if ids.len() < self.ids.len() { " and more" } else { "" };
        let parts = [
            self.since.map(|since| format!("since {}", clock::rfc3339(since))),
            self.until.map(|until| format!("until {}", clock::rfc3339(until))),
            self.aggregate.as_ref().map(|(kind, id)| format!("about {kind}/{id}")),
            self.event_type.as_ref().map(|pattern| format!("of type {pattern}")),
            self.missed_after.map(|_| "from before the hub accepted their types".to_owned()),
            (!ids.is_empty()).then(|| format!("with id {}{more}", ids.join(", "))),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}
