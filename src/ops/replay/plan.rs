//! Counting a replay before it starts.

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::Replay;
use crate::clock::{self, Millis};
use crate::duration::Period;
use crate::ops::Time;
use crate::ops::repair::check_ids;
use crate::outbox::endpoint::Endpoint;
use crate::relay::{roster, route};
use crate::{Error, Result, Store, limits};

/// What a replay would send.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ReplayPlan {
    /// How many events.
    pub events: u64,
    /// How many of them are corrections, which go in place of their originals.
    pub corrections: u64,
    /// When the oldest of them was committed.
    pub oldest: Option<Time>,
    /// What is inside the bound and would not be sent.
    pub left_out: NotReplayed,
    /// What to know before going ahead, in sentences.
    pub warnings: Vec<String>,
    /// The slot before its first, and its last.
    #[serde(skip)]
    pub(super) span: (i64, i64),
}

/// Events inside a replay's bound that it does not send.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct NotReplayed {
    /// Their payloads are gone.
    pub erased: u64,
    /// Their first delivery is still pending or quarantined.
    pub undelivered: u64,
    /// Someone skipped them. A retry sends those.
    pub skipped: u64,
    /// The endpoint does not take their type, or they are for another endpoint alone.
    pub unsubscribed: u64,
    /// They are captured rows that break a payload rule.
    pub refused: u64,
}

impl Store {
    /// What [`replay`](Self::replay) would send now, or the error that it would give.
    pub fn plan_replay(&self, replay: &Replay) -> Result<ReplayPlan> {
        let bound = &replay.bound;
        if bound.since.is_none() && bound.ids.is_empty() && bound.aggregate.is_none() {
            return Err(Error::invalid("a replay needs a bound", "give --since, --id or --aggregate"));
        }
        route::catch_up(self)?;
        let ((number, endpoint), last) = self.read(|connection| {
            check_ids(connection, &bound.ids)?;
            Ok((roster::find(connection, &replay.endpoint)?, route::log_ends(connection)?.0))
        })?;
        if endpoint.settings.shadow {
            let problem = format!("{} is a shadow, and gets no requests", endpoint.label());
            return Err(Error::invalid(problem, "turn shadow off first"));
        }
        let mut plan = ReplayPlan::default();
        // A snapshot for each batch, so that a long count does not pin the WAL.
        while self.read(|connection| {
            let slots = bound.slots(connection, &endpoint.name, (plan.span.1, last))?;
            let (Some(first), Some(last)) = (slots.first(), slots.last()) else { return Ok(false) };
            plan.span = (if plan.span.1 == 0 { first - 1 } else { plan.span.0 }, *last);
            for event in bound.to_send(connection, (number, &endpoint), &slots, &mut plan.left_out)? {
                plan.events += 1;
                plan.corrections += u64::from(event.is_correction);
                plan.oldest = plan.oldest.into_iter().chain([Time(event.created_at)]).min();
            }
            Ok(slots.len() == limits::REPLAY_BATCH)
        })? {}
        plan.warnings.extend(judge_age(&plan, &endpoint, replay.past_window, self.now())?);
        plan.warnings
            .extend(self.read(|connection| pruning_warning(connection, bound.since))?.filter(|_| bound.ids.is_empty()));
        plan.warnings.extend(self.read(|connection| pause_warning(connection, number))?);
        Ok(plan)
    }
}

fn pause_warning(connection: &Connection, endpoint: i64) -> Result<Option<String>> {
    let sql = "SELECT 1 FROM sealpost_endpoints WHERE number = ?1 AND paused_at IS NOT NULL";
    let is_paused = connection.prepare_cached(sql)?.exists([endpoint])?;
    Ok(is_paused.then(|| "the endpoint is paused, so the replay waits until it is resumed".to_owned()))
}

fn pruning_warning(connection: &Connection, since: Option<Millis>) -> Result<Option<String>> {
    let sql = "SELECT events_pruned_until FROM sealpost_state";
    let pruned: Option<Millis> = connection.prepare_cached(sql)?.query_row([], |row| row.get(0))?;
    Ok(pruned
        .filter(|until| since.is_none_or(|since| since <= *until))
        .map(|until| format!("finished events up to {} have been pruned, and cannot be sent", Time(until))))
}

/// Receivers forget idempotency keys. Where we know when, going further back needs consent; elsewhere it earns a warning.
fn judge_age(plan: &ReplayPlan, endpoint: &Endpoint, past_window: bool, now: Millis) -> Result<Option<String>> {
    let Some(oldest) = plan.oldest else { return Ok(None) };
    let age = clock::duration(now.saturating_sub(oldest.0));
    match endpoint.settings.idempotency_window.filter(|Period(window)| age >= *window) {
        Some(window) => {
            let problem = format!(
                "it reaches back to {oldest}, and {} forgets keys after {window}, so it would act on events again",
                endpoint.label()
            );
            if past_window {
                return Ok(Some(problem));
            }
            Err(Error::invalid(
                format!("the replay is past the idempotency window: {problem}"),
                "start later, or add --past-window if the receiver has lost these events",
            ))
        }
        None => Ok((age > limits::KEY_MEMORY).then(|| {
            format!("it reaches back over 24 hours, to {oldest}: receivers forget keys, and may act on an event again")
        })),
    }
}
