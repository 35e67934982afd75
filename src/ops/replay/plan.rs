//! Counting a replay before it starts.

use serde::Serialize;

use super::at_peer::Forecast;
use super::bound::{events_to_send, is_reshaped};
use crate::clock::{self, Millis};
use crate::dispatch::route;
use crate::duration::Period;
use crate::error::Remedy;
use crate::ops::repair::check_ids;
use crate::ops::{Fingerprint, Time, words};
use crate::outbox::endpoint::{Endpoint, Kind, stored};
use crate::tables::replays::{NotReplayed, ReplayRequest};
use crate::tables::selections::replay::positions;
use crate::tables::{endpoints, state};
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
    /// What was counted, for [`Replay::as_planned`](super::Replay::as_planned).
    #[serde(skip)]
    pub fingerprint: Fingerprint,
    /// The positions that it covers: after the first, and up to the second.
    #[serde(skip)]
    pub(super) span: (i64, i64),
}

/// Leaves out the events after the position `limit`.
pub(super) fn count(store: &Store, replay: &ReplayRequest, limit: i64) -> Result<ReplayPlan> {
    let bound = &replay.bound;
    if bound.since.is_none() && bound.ids.is_empty() && bound.aggregate.is_none() {
        return Err(
            Error::invalid("a replay needs a bound", "give --since, --id or --aggregate").asking_for(Remedy::Bound)
        );
    }
    route::catch_up(store)?;
    let ((number, endpoint), last) = store.read(|connection| {
        check_ids(connection, &bound.ids)?;
        Ok((stored::find(connection, &replay.endpoint)?, state::log_ends(connection)?.0.min(limit)))
    })?;
    if endpoint.settings.shadow {
        let problem = format!("{} is a shadow, and gets no requests", endpoint.label());
        return Err(Error::invalid(problem, "turn shadow off first"));
    }
    let (mut plan, mut reshaped, mut at_peer) = (ReplayPlan::default(), 0, Forecast::default());
    // A snapshot for each batch, so that a long count does not pin the WAL.
    while store.read(|connection| {
        let batch = positions(connection, bound, &endpoint.name, (plan.span.1, last))?;
        let (Some(first), Some(last)) = (batch.first(), batch.last()) else { return Ok(false) };
        plan.span = (if plan.span.1 == 0 { first - 1 } else { plan.span.0 }, *last);
        for event in events_to_send(connection, bound, (number, &endpoint), &batch, &mut plan.left_out)? {
            plan.events += 1;
            reshaped += u64::from(is_reshaped(connection, (number, &endpoint), &event)?);
            if endpoint.is_peer() {
                at_peer.add(connection, (number, &endpoint), &event)?;
            }
            plan.fingerprint.add(&[event.position], "");
            plan.corrections += u64::from(event.is_correction);
            plan.oldest = plan.oldest.into_iter().chain([Time(event.created_at)]).min();
        }
        Ok(batch.len() == limits::REPLAY_BATCH)
    })? {}
    (plan.fingerprint.last, plan.fingerprint.count) = (last, plan.events);
    plan.warnings.extend(check_age(&plan, &endpoint, replay.past_window, store.now())?);
    plan.warnings.extend(check_bodies(reshaped, replay.past_window)?);
    plan.warnings.extend(at_peer.warnings());
    plan.warnings.extend(match endpoint.settings.kind {
        _ if plan.events == 0 => None,
        Kind::Mail(_) => Some("each is sent as a new mail, so customers who have had it get it again".to_owned()),
        Kind::Command { .. } => Some("the command runs again for each, whatever it did the first time".to_owned()),
        _ => None,
    });
    let pruned = store.read(state::pruned_until)?.0;
    if let Some(until) = pruned.filter(|until| bound.ids.is_empty() && bound.since.is_none_or(|since| since <= *until))
    {
        plan.warnings.push(format!("finished events up to {} have been pruned, and cannot be sent", Time(until)));
    }
    if store.read(|connection| endpoints::is_paused(connection, number))? {
        plan.warnings.push("the endpoint is paused, so the replay waits until it is resumed".to_owned());
    }
    if store.read(crate::tables::pause::is_on)? {
        plan.warnings.push("all sending is paused, so the replay waits until `sealpost resume`".to_owned());
    }
    Ok(plan)
}

/// Another body under a key that the receiver has seen needs consent, as an amendment does.
fn check_bodies(reshaped: u64, has_consent: bool) -> Result<Option<String>> {
    let events = words::count(reshaped, "event");
    let problem = format!("the template now gives another body for {events} that the receiver may have acted on");
    if reshaped == 0 || has_consent {
        return Ok((reshaped > 0).then_some(problem));
    }
    Err(Error::invalid(problem, "ask the receiver; if it is to get them all the same, add --outcome-unknown")
        .asking_for(Remedy::Consent))
}

/// Receivers forget idempotency keys. Where we know when, going further back needs consent; elsewhere it earns a warning.
fn check_age(plan: &ReplayPlan, endpoint: &Endpoint, past_window: bool, now: Millis) -> Result<Option<String>> {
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
            )
            .asking_for(Remedy::ConsentOrLaterStart))
        }
        None => Ok((age > limits::KEY_MEMORY).then(|| {
            format!("it reaches back over 24 hours, to {oldest}: receivers forget keys, and may act on an event again")
        })),
    }
}
