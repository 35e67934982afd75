//! Why a pending delivery that heads its lane has not left. It does no I/O.

use super::reporter::EndpointInfo;
use crate::clock::Millis;
use crate::ops::words::{aside, count, span};
use crate::tables::pause::Pause;
use crate::tables::reports::delivery::{Advice, DeliveryReport, FailedAttempts};
use crate::tables::role::FileRole;

/// In the order in which they have to be put right.
#[derive(Clone, Copy)]
pub(super) enum Wait<'a> {
    Delay,
    NotLive(FileRole),
    AllPaused(&'a Pause),
    Paused { since: Millis },
    NoRelay,
    Exchange,
    Away { since: Millis },
    Retry(&'a FailedAttempts),
    RateLimit,
    Queue,
}

impl<'a> Wait<'a> {
    pub(super) fn of(
        delivery: &'a DeliveryReport,
        info: &EndpointInfo,
        (role, pause): (Option<FileRole>, Option<&'a Pause>),
        now: Millis,
    ) -> Self {
        let failure = delivery.failures.last().filter(|_| delivery.due_at.is_some());
        match (role, pause, info.row.paused_at, info.row.away_since, failure) {
            _ if delivery.attempts == 0 && delivery.due_at.is_some_and(|at| at.0 > now) => Self::Delay,
            (Some(role), ..) => Self::NotLive(role),
            (_, Some(pause), ..) => Self::AllPaused(pause),
            (_, _, Some(since), ..) => Self::Paused { since },
            _ if info.is_unattended(due_at(delivery), now) => Self::NoRelay,
            _ if info.is_peer() => Self::Exchange,
            (.., Some(since), _) => Self::Away { since },
            (.., Some(failure)) => Self::Retry(failure),
            _ if info.row.not_before > now => Self::RateLimit,
            _ => Self::Queue,
        }
    }

    pub(super) fn advice(self, endpoint: String) -> Option<Advice> {
        match self {
            Self::AllPaused(_) => Some(Advice::ResumeAll),
            Self::Paused { .. } => Some(Advice::Resume { endpoint }),
            Self::NoRelay => Some(Advice::Serve),
            Self::Exchange | Self::Away { .. } | Self::Retry(_) => Some(Advice::Test { endpoint }),
            Self::Delay | Self::NotLive(_) | Self::RateLimit | Self::Queue => None,
        }
    }

    pub(super) fn summary(self, delivery: &DeliveryReport, info: &EndpointInfo, now: Millis) -> String {
        let (row, due_at) = (&info.row, due_at(delivery));
        let next_try = match due_at.max(row.not_before) {
            at if at > now => format!("next try in {}", span(now, at)),
            _ => "next try now".to_owned(),
        };
        match self {
            Self::Delay => format!("delayed: due in {}", span(now, due_at)),
            Self::NotLive(role) => format!("this file {}", role.hindrance().unwrap_or_default().0),
            Self::AllPaused(Pause { since, actor, reason }) => {
                format!("all sending was paused {} ago by {actor}{}", span(since.0, now), aside(": ", reason))
            }
            Self::Paused { since } => {
                format!("its endpoint was paused {} ago{}", span(since, now), aside(": ", &row.pause_reason))
            }
            Self::NoRelay => {
                let why = match info.endpoint.as_ref().is_some_and(|endpoint| endpoint.settings.is_command()) {
                    true => "no relay that has its command is running; a relay takes that from its own config or code",
                    false => "no relay is running for its endpoint",
                };
                format!("due for {}, and {why}", span(due_at, now))
            }
            Self::Exchange => {
                format!("waiting for an exchange with its peer{}", aside("; the last failed: ", &row.last_error))
            }
            Self::Away { since } => {
                let cause = row.last_error.as_deref().unwrap_or("it does not answer");
                format!("its endpoint has been away for {}: {cause}; {next_try}", span(since, now))
            }
            Self::Retry(failure) => {
                let (times, last) = (count(delivery.attempts.into(), "time"), span(failure.last_at.0, now));
                format!("failed {times}, last {last} ago: {}; {next_try}", failure.answer())
            }
            Self::RateLimit => format!("queued behind its endpoint's rate limit or Retry-After; {next_try}"),
            Self::Queue => "queued, or in flight".to_owned(),
        }
    }
}

fn due_at(delivery: &DeliveryReport) -> Millis {
    delivery.due_at.unwrap_or(delivery.since).0
}
