//! The report on one event.

use super::reporter::Reporter;
use crate::Result;
use crate::ops::words::shell_word;
use crate::tables::reports::delivery::{Advice, DeliveryReport};
use crate::tables::reports::event::{self, EventReport};
use crate::tables::reports::state::EventState;
use crate::tables::{contracts, timers};

impl EventReport {
    /// The deliveries that are worth a line each, and one line for the rest if many filters have turned it down.
    pub fn deliveries_in_brief(&self) -> (Vec<&DeliveryReport>, Option<String>) {
        const NAMED: usize = 3;
        let is_filtered = |it: &&DeliveryReport| it.state == EventState::Filtered && it.replay.is_none();
        let (filtered, others): (Vec<_>, Vec<_>) = self.deliveries.iter().partition(is_filtered);
        if filtered.len() <= NAMED {
            return (self.deliveries.iter().collect(), None);
        }
        let names = filtered[..NAMED].iter().map(|it| it.endpoint.as_str()).collect::<Vec<_>>().join(", ");
        let more = filtered.len() - NAMED;
        (others, Some(format!("filtered at {names} and {more} more: each one's `when` turned it down")))
    }
}

impl Reporter<'_> {
    pub(crate) fn events(&self, positions: impl IntoIterator<Item = i64>) -> Result<Vec<EventReport>> {
        positions.into_iter().map(|position| self.event(position)).collect()
    }

    pub(crate) fn event(&self, position: i64) -> Result<EventReport> {
        let mut event = event::read(self.connection, position, self.reveal)?;
        event.deliveries = self.deliveries(position)?;
        event.breach = contracts::breach(self.connection, position)?;
        // A replay that was called off takes nothing away from the delivery before it.
        let counts = |delivery: &&DeliveryReport| delivery.replay.is_none() || delivery.state != EventState::Cancelled;
        (event.state, event.summary, event.next) = match event.deliveries.iter().filter(counts).min_by_key(|d| d.state)
        {
            Some(first) => (first.state, format!("{}: {}", first.endpoint, first.summary), first.next.clone()),
            None if timers::is_cancelled(self.connection, position)? => {
                (EventState::Cancelled, "called off by its key".to_owned(), None)
            }
            None if event.routed_at.is_some() => (
                EventState::Unwanted,
                "no endpoint took its type, so it was not sent".to_owned(),
                Some(format!("sealpost replay --id={} --endpoint NAME --reason TEXT", shell_word(&event.id))),
            ),
            None => {
                let why = match self.routing.is_unattended(self.now) {
                    true => "no relay is running, or it cannot write to the file",
                    false => "a relay takes it up in its turn, if one is running",
                };
                (EventState::Pending, format!("not routed yet: {why}"), Some(Advice::Serve.to_string()))
            }
        };
        Ok(event)
    }
}
