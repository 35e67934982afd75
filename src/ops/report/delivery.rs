//! The report on one event at one endpoint.

use super::advice::Advice;
use super::reporter::Reporter;
use crate::Result;
use crate::probe::planted_bug;
use crate::tables::deliveries::{self, DeliveryKey};
use crate::tables::pause::{Pause, lets_pass};
use crate::tables::reports::delivery::{self, DeliveryReport};
use crate::tables::reports::event;
use crate::tables::reports::state::EventState;

impl Reporter<'_> {
    pub(super) fn deliveries(&self, event: i64) -> Result<Vec<DeliveryReport>> {
        delivery::keys(self.connection, event)?.into_iter().map(|key| self.delivery(key)).collect()
    }

    pub(crate) fn delivery(&self, key: DeliveryKey) -> Result<DeliveryReport> {
        let mut report = delivery::read(self.connection, key, self.reveal)?;
        let advice = match self.holder(key, &report)? {
            Some(event) => {
                let earlier = event::read(self.connection, event, self.reveal)?;
                let holder = self.delivery(DeliveryKey { event, ..key })?;
                let place = earlier.sequence.map(|sequence| format!(" (#{sequence})")).unwrap_or_default();
                let summary = format!("waiting for {} {}{place}, {}", earlier.event_type, earlier.id, holder.summary);
                report.held_by = Some(earlier.id);
                Advice { summary, next: holder.next }
            }
            None => {
                let id = event::routed_id(self.connection, key.event)?;
                Advice::on(&report, &id, self.endpoints.get(&key.endpoint), self.pause_over(key)?, self.now)
            }
        };
        Ok(DeliveryReport { summary: advice.summary, next: advice.next, ..report })
    }

    /// The pause of all sending, unless this delivery is an alert's, which passes it.
    fn pause_over(&self, key: DeliveryKey) -> Result<Option<&Pause>> {
        let Some(pause) = &self.paused else { return Ok(None) };
        let event_type = event::read(self.connection, key.event, self.reveal)?.event_type;
        Ok((!lets_pass(key, &event_type)).then_some(pause))
    }

    /// The position of the event at the head of its lane, if that is another.
    fn holder(&self, key: DeliveryKey, report: &DeliveryReport) -> Result<Option<i64>> {
        planted_bug!(HideTheHolder => return Ok(None));
        if report.state != EventState::Pending {
            return Ok(None);
        }
        let Some(aggregate) = deliveries::lane_of(self.connection, key)? else { return Ok(None) };
        Ok(deliveries::head(self.connection, key, aggregate)?.filter(|head| *head != key.event))
    }
}
