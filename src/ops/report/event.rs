//! The report on one event.

use serde::Serialize;

use super::advice::SERVE;
use super::{Aggregate, Body, DeliveryReport, EventState, Reporter, Reveal};
use crate::Result;
use crate::ops::Time;
use crate::ops::words::shell_word;
use crate::relay::render::label;

/// An event, and where it stands at each endpoint.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EventReport {
    /// Its id, which is also its idempotency key.
    pub id: String,
    /// Such as `order.created`.
    #[serde(rename = "type")]
    pub event_type: String,
    /// The version of its payload's shape.
    pub version: u32,
    /// What it is about.
    pub aggregate: Option<Aggregate>,
    /// Its place in its aggregate's order, once routed.
    pub sequence: Option<u64>,
    /// The request or process that it belongs to.
    pub correlation_id: Option<String>,
    /// When it was emitted.
    pub created_at: Time,
    /// When its delay ends, if it has one.
    pub delayed_until: Option<Time>,
    /// When a relay took it up. `None` if none has yet.
    pub routed_at: Option<Time>,
    /// The only endpoint that gets it.
    pub only_to: Option<String>,
    /// The id of the event whose place it takes.
    pub corrects: Option<String>,
    /// Where it stands as a whole.
    pub state: EventState,
    /// That in words, from the delivery that matters most if it has any.
    pub summary: String,
    /// The command that helps.
    pub next: Option<String>,
    /// One for each endpoint, and one more for each replay.
    pub deliveries: Vec<DeliveryReport>,
    /// Whether its payload was erased.
    pub erased: bool,
    /// Only with [`Reveal::Payloads`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Body>,
}

impl Reporter<'_> {
    pub(crate) fn events(&self, positions: impl IntoIterator<Item = i64>) -> Result<Vec<EventReport>> {
        positions.into_iter().map(|position| self.event(position)).collect()
    }

    pub(crate) fn event(&self, position: i64) -> Result<EventReport> {
        let mut event = self.bare_event(position)?;
        event.deliveries = self.deliveries(position)?;
        // A replay that was called off takes nothing away from the delivery before it.
        let counts = |delivery: &&DeliveryReport| delivery.replay.is_none() || delivery.state != EventState::Cancelled;
        (event.state, event.summary, event.next) = match event.deliveries.iter().filter(counts).min_by_key(|d| d.state)
        {
            Some(first) => (first.state, format!("{}: {}", first.endpoint, first.summary), first.next.clone()),
            None if event.routed_at.is_some() => (
                EventState::Unwanted,
                "no endpoint took its type, so it was not sent".to_owned(),
                Some(format!("sealpost replay --id={} --endpoint NAME --reason TEXT", shell_word(&event.id))),
            ),
            None if self.log.is_unattended(self.now) => (
                EventState::Pending,
                "not routed yet: no relay is running, or it cannot write to the file".to_owned(),
                Some(SERVE.to_owned()),
            ),
            None => (
                EventState::Pending,
                "not routed yet: a relay takes it up in its turn, if one is running".to_owned(),
                Some(SERVE.to_owned()),
            ),
        };
        Ok(event)
    }

    /// The event's own facts, with nothing yet on where it stands.
    pub(crate) fn bare_event(&self, position: i64) -> Result<EventReport> {
        let mut query = self.connection.prepare_cached(
            "SELECT e.id, e.type, e.version, e.aggregate_type, e.aggregate_id, r.sequence, e.correlation_id,
                    e.created_at, e.created_at + e.delay, r.routed_at, e.target,
                    (SELECT id FROM sealpost_events WHERE position = e.corrects),
                    typeof(e.payload) = 'null', CASE WHEN ?2 THEN e.payload END
             FROM sealpost_events AS e LEFT JOIN sealpost_routed AS r USING (position) WHERE e.position = ?1",
        )?;
        Ok(query.query_row((position, self.reveal == Reveal::Payloads), |row| {
            Ok(EventReport {
                id: row.get(0)?,
                event_type: label(row, 1)?.unwrap_or_default(),
                version: row.get(2)?,
                aggregate: Aggregate::at(row, 3)?,
                sequence: row.get(5)?,
                correlation_id: label(row, 6)?,
                created_at: row.get(7)?,
                delayed_until: row.get(8)?,
                routed_at: row.get(9)?,
                only_to: row.get(10)?,
                corrects: row.get(11)?,
                state: EventState::Pending,
                summary: String::new(),
                next: None,
                deliveries: Vec::new(),
                erased: row.get(12)?,
                payload: row.get(13)?,
            })
        })?)
    }
}
