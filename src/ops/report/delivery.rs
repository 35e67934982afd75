//! The report on one event at one endpoint.

use super::reporter::Reporter;
use super::wait::Wait;
use crate::Result;
use crate::error::Remedy;
use crate::ops::repair;
use crate::ops::words::span;
use crate::probe::planted_bug;
use crate::tables::attempts::Blame;
use crate::tables::cause::Cause;
use crate::tables::deliveries::{self, DeliveryKey, MirroredAs};
use crate::tables::events;
use crate::tables::pause::{Pause, lets_pass};
use crate::tables::reports::delivery::{self, Advice, DeliveryReport, FailedAttempts};
use crate::tables::reports::event;
use crate::tables::reports::state::EventState;

impl Reporter<'_> {
    pub(super) fn deliveries(&self, event: i64) -> Result<Vec<DeliveryReport>> {
        delivery::keys(self.connection, event)?.into_iter().map(|key| self.delivery(key)).collect()
    }

    pub(crate) fn delivery(&self, key: DeliveryKey) -> Result<DeliveryReport> {
        let mut report = delivery::read(self.connection, key, self.reveal)?;
        let (endpoint, event) = (report.endpoint.clone(), events::id(self.connection, key.event)?);
        let info = self.endpoints.get(&key.endpoint).filter(|info| info.endpoint.is_some());
        (report.summary, report.advice) = match (self.holder(key, &report)?, report.state, info) {
            (Some(event), ..) => {
                let earlier = event::read(self.connection, event, self.reveal)?;
                let holder = self.delivery(DeliveryKey { event, ..key })?;
                let place = earlier.sequence.map(|sequence| format!(" (#{sequence})")).unwrap_or_default();
                let summary = format!("waiting for {} {}{place}, {}", earlier.event_type, earlier.id, holder.summary);
                report.held_by = Some(earlier.id);
                (summary, holder.advice)
            }
            (_, EventState::Pending, Some(info)) => {
                let wait = Wait::of(&report, info, (self.role_over(info), self.pause_over(key)?), self.now);
                let words = (wait.summary(&report, info, self.now), wait.advice(endpoint));
                report.quotes_failure = matches!(wait, Wait::Retry(_));
                words
            }
            (_, EventState::Pending, None) => {
                ("its endpoint does not exist".to_owned(), Some(Advice::Skip { endpoint, event }))
            }
            (_, EventState::Quarantined, _) => {
                report.quotes_failure = report.cause == Some(Cause::Failed);
                let retry = |outcome_unknown| Some(Advice::Retry { endpoint, event, outcome_unknown });
                // The repair itself is asked, so that no retry is advised that it would refuse.
                let (way_out, advice) = match repair::obstacle_to_retry(self.connection, key, self.now)? {
                    None => (String::new(), retry(false)),
                    Some(obstacle) if obstacle.remedy == Some(Remedy::Consent) => {
                        ("; ask the receiver, and skip it if it did act".to_owned(), retry(true))
                    }
                    Some(obstacle) => (format!("; {}", obstacle.hint), None),
                };
                (self.ending(&report) + &way_out, advice)
            }
            _ => (self.ending(&report), None),
        };
        if deliveries::mirrored_as(self.connection, key)? == Some(MirroredAs::Deleted) {
            report.summary += "; the row has left the filter, so it goes as `deleted`, with only its key";
        }
        Ok(DeliveryReport { next: report.advice.as_ref().map(Advice::to_string), ..report })
    }

    /// How a delivery stopped being pending.
    fn ending(&self, delivery: &DeliveryReport) -> String {
        let reason = delivery.reason.as_deref().unwrap_or("no reason was given");
        // The reason ends in the status, and the receiver's own words go after it.
        let answered = delivery.failures.last().filter(|last| delivery.quotes_failure && last.http_status.is_some());
        let how = match (delivery.state, answered.and_then(|last| last.excerpt.as_ref())) {
            (EventState::Delivered, _) => format!(" ({})", acceptance(delivery)),
            (EventState::Filtered, _) => ": the endpoint's `when` turned it down; a replay would judge it again".into(),
            (EventState::Superseded, _) => {
                ": a newer event of its aggregate and type took its place, by `latest_only`; a replay would send it"
                    .into()
            }
            (EventState::Expired, _) => format!(": {reason}, which is its `expire_after`; a replay would send it"),
            (EventState::Shadowed, _) => ": rendered, and not sent".into(),
            (_, Some(excerpt)) => format!(": {reason} \"{excerpt}\""),
            (state, _) if state != EventState::Quarantined && delivery.failures.iter().any(has_arrived) => {
                format!(": {reason}; a request in flight arrived all the same")
            }
            _ => format!(": {reason}"),
        };
        format!("{} {} ago{how}", delivery.state, span(delivery.finished_at.map_or(self.now, |at| at.0), self.now))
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
        deliveries::holder(self.connection, key)
    }
}

fn has_arrived(failure: &FailedAttempts) -> bool {
    Blame::parse(&failure.fault) == Some(Blame::Accepted)
}

fn acceptance(delivery: &DeliveryReport) -> String {
    let status = delivery.http_status.map_or("accepted".to_owned(), |status| status.to_string());
    let attempt = if delivery.attempts > 1 { format!(", at attempt {}", delivery.attempts) } else { String::new() };
    format!("{status} in {} ms{attempt}", delivery.took_ms.unwrap_or(0))
}
