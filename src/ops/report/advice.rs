//! Puts a delivery's state into words, and names the command that helps. It does no I/O.

use super::reporter::EndpointInfo;
use crate::clock::Millis;
use crate::ops::words::{count, operand, shell_word, span};
use crate::tables::cause::Cause;
use crate::tables::pause::Pause;
use crate::tables::reports::delivery::DeliveryReport;
use crate::tables::reports::state::EventState;

pub(super) const SERVE: &str = "sealpost serve";

pub(super) struct Advice {
    pub(super) summary: String,
    pub(super) next: Option<String>,
}

impl Advice {
    /// For a delivery that no earlier event holds.
    pub(super) fn on(
        delivery: &DeliveryReport,
        id: &str,
        info: Option<&EndpointInfo>,
        pause: Option<&Pause>,
        now: Millis,
    ) -> Self {
        let ended = format!("{} {} ago", delivery.state, span(delivery.finished_at.map_or(now, |at| at.0), now));
        let reason = delivery.reason.as_deref().unwrap_or("no reason was given");
        let is_unknown = delivery.cause == Some(Cause::OutcomeUnknown);
        let repair = |verb: &str| {
            format!("sealpost quarantine {verb} --endpoint {} {}", shell_word(&delivery.endpoint), operand(id))
        };
        match (delivery.state, info.filter(|info| info.endpoint.is_some())) {
            (EventState::Pending, Some(info)) => Self::pending(delivery, info, pause, now),
            (EventState::Pending, None) => Self::with("its endpoint does not exist".to_owned(), repair("skip")),
            (EventState::Quarantined, _) if is_unknown => Self::with(
                format!("{ended}: {reason}; ask the receiver, and skip it if it did act"),
                repair("retry --outcome-unknown"),
            ),
            (EventState::Quarantined, _) => {
                Self::with(format!("{ended}: {}", refusal(delivery, reason)), repair("retry"))
            }
            (EventState::Delivered, _) => Self::alone(format!("{ended} ({})", acceptance(delivery))),
            (EventState::Filtered, _) => {
                Self::alone(format!("{ended}: the endpoint's `when` turned it down; a replay would judge it again"))
            }
            (EventState::Shadowed, _) => Self::alone(format!("{ended}: rendered, and not sent")),
            (EventState::Skipped | EventState::Cancelled | EventState::Amended | EventState::Unwanted, _) => {
                let has_arrived = delivery.failures.iter().any(|failure| failure.fault == "accepted");
                let note = if has_arrived { "; a request in flight arrived all the same" } else { "" };
                Self::alone(format!("{ended}: {reason}{note}"))
            }
        }
    }

    /// Of all that may hold a pending delivery, names what has to be put right first.
    fn pending(delivery: &DeliveryReport, info: &EndpointInfo, pause: Option<&Pause>, now: Millis) -> Self {
        let due_at = delivery.due_at.unwrap_or(delivery.since).0;
        let test = format!("sealpost endpoint test {}", info.row.name);
        let next_try = match due_at.max(info.row.not_before) {
            at if at > now => format!("next try in {}", span(now, at)),
            _ => "next try now".to_owned(),
        };
        if delivery.attempts == 0 && delivery.due_at.is_some_and(|at| at.0 > now) {
            Self::alone(format!("delayed: due in {}", span(now, due_at)))
        } else if let Some(Pause { since, actor, reason }) = pause {
            let why = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let summary = format!("all sending was paused {} ago by {actor}{why}", span(since.0, now));
            Self::with(summary, "sealpost resume".to_owned())
        } else if let Some(paused_at) = info.row.paused_at {
            let why = info.row.pause_reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let summary = format!("its endpoint was paused {} ago{why}", span(paused_at, now));
            Self::with(summary, format!("sealpost endpoint resume {}", info.row.name))
        } else if info.is_unattended(due_at, now) {
            let why = match info.endpoint.as_ref().is_some_and(|endpoint| endpoint.settings.is_command()) {
                true => "no relay that has its command is running; a relay takes that from its own config or code",
                false => "no relay is running for its endpoint",
            };
            Self::with(format!("due for {}, and {why}", span(due_at, now)), SERVE.to_owned())
        } else if info.is_peer() {
            let cause =
                info.row.last_error.as_ref().map(|cause| format!("; the last failed: {cause}")).unwrap_or_default();
            Self::with(format!("waiting for an exchange with its peer{cause}"), test)
        } else if let Some(away_since) = info.row.away_since {
            let cause = info.row.last_error.as_deref().unwrap_or("it does not answer");
            Self::with(format!("its endpoint has been away for {}: {cause}; {next_try}", span(away_since, now)), test)
        } else if let Some(failure) = delivery.failures.last().filter(|_| delivery.due_at.is_some()) {
            let (times, last) = (count(delivery.attempts.into(), "time"), span(failure.last_at.0, now));
            Self::with(format!("failed {times}, last {last} ago: {}; {next_try}", failure.answer()), test)
        } else if info.row.not_before > now {
            Self::alone(format!("queued behind its endpoint's rate limit or Retry-After; {next_try}"))
        } else {
            Self::alone("queued, or in flight".to_owned())
        }
    }

    fn with(summary: String, next: String) -> Self {
        Self { summary, next: Some(next) }
    }

    fn alone(summary: String) -> Self {
        Self { summary, next: None }
    }
}

/// The stored reason ends in the status. The receiver's own words go after it.
fn refusal(delivery: &DeliveryReport, reason: &str) -> String {
    let last = delivery.failures.last().and_then(|failure| failure.http_status.zip(failure.excerpt.as_ref()));
    match last.filter(|_| delivery.cause == Some(Cause::Failed)) {
        Some((_, excerpt)) => format!("{reason} \"{excerpt}\""),
        None => reason.to_owned(),
    }
}

fn acceptance(delivery: &DeliveryReport) -> String {
    let status = delivery.http_status.map_or("accepted".to_owned(), |status| status.to_string());
    let attempt = if delivery.attempts > 1 { format!(", at attempt {}", delivery.attempts) } else { String::new() };
    format!("{status} in {} ms{attempt}", delivery.took_ms.unwrap_or(0))
}
