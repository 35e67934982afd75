//! What may keep a delivery from being repaired.

use rusqlite::Connection;

use super::{Action, Amendment, Obstacle, Repair, amend};
use crate::Result;
use crate::clock::{self, Millis};
use crate::dispatch::renew::{self, stopped_by_filter};
use crate::duration::Period;
use crate::error::Remedy;
use crate::outbox::endpoint::Settings;
use crate::outbox::endpoint::stored::{self, StoredEndpoints};
use crate::tables::cause::Cause;
use crate::tables::deliveries::DeliveryKey;
use crate::tables::events;
use crate::tables::selections::deliveries::{DeliveryDetails, details};

pub(in crate::ops) fn obstacle_to_retry(
    connection: &Connection,
    key: DeliveryKey,
    now: Millis,
) -> Result<Option<Obstacle>> {
    let Some(delivery) = details(connection, key)? else { return Ok(None) };
    find(connection, &delivery, &stored::load(connection)?, &Repair::retry(), now)
}

pub(super) fn find(
    connection: &Connection,
    delivery: &DeliveryDetails,
    endpoints: &StoredEndpoints,
    repair: &Repair,
    now: Millis,
) -> Result<Option<Obstacle>> {
    let settings = endpoints.get(&delivery.key.endpoint).map(|endpoint| &endpoint.settings);
    Ok(match (&repair.action, settings) {
        (Action::Skip, _) => None,
        (_, None) => Some(Obstacle::new(
            format!("there is no endpoint {:?}", delivery.endpoint),
            "add the endpoint first, or skip the event",
        )),
        (_, Some(settings)) if settings.shadow => Some(Obstacle::new(
            format!("endpoint {:?} is a shadow, and gets no requests", delivery.endpoint),
            "turn shadow off first, or skip the event",
        )),
        (action, Some(settings)) if !repair.outcome_unknown && may_act_twice(delivery, action, settings, now) => {
            Some(needs_consent("would act again"))
        }
        (Action::Amend(Amendment::Unwritten), _) => None,
        (Action::Amend(amendment), _) => {
            amend::correction(connection, delivery, &endpoints[&delivery.key.endpoint], amendment, repair.must_change)?
                .err()
        }
        (Action::Retry, _) if delivery.is_erased => {
            Some(Obstacle::new("its payload is not in the file", "amend it with a new payload, or skip it"))
        }
        (Action::Retry, Some(settings)) if !repair.outcome_unknown && is_reshaped(connection, delivery, settings)? => {
            Some(needs_consent("the template now gives another body"))
        }
        (Action::Retry, _) if delivery.is_flawed => broken_rule(connection, delivery.key.event)?.map(|rule| {
            Obstacle::new(
                format!("it is a captured row, and {rule}"),
                "amend it, skip it, or change the rule and retry",
            )
        }),
        (Action::Retry, _) => None,
    })
}

fn needs_consent(risk: &str) -> Obstacle {
    let cause = format!("outcome unknown: the receiver may have acted on it, and {risk}");
    let hint = "ask the receiver; if it did act, skip the event, and if not, add --outcome-unknown";
    Obstacle { cause, hint, remedy: Some(Remedy::Consent) }
}

/// Whether the receiver may have acted on it and would not know a repeat. A correction has a new idempotency key, so
/// for it any earlier request counts, however recent.
fn may_act_twice(delivery: &DeliveryDetails, action: &Action, settings: &Settings, now: Millis) -> bool {
    delivery.cause == Some(Cause::OutcomeUnknown)
        || settings.idempotency_window.zip(delivery.first_sent_at).is_some_and(|(Period(window), sent_at)| {
            matches!(action, Action::Amend(_)) || now.saturating_sub(sent_at) >= clock::millis(window)
        })
}

/// Whether a retry would send another body than one that the receiver may have acted on, as an amendment does.
fn is_reshaped(connection: &Connection, delivery: &DeliveryDetails, settings: &Settings) -> Result<bool> {
    let key = delivery.key;
    Ok(settings.idempotency_window.is_some()
        && delivery.first_sent_at.is_some()
        && stopped_by_filter(connection, key.event, settings)?.is_none()
        && renew::changes_body(connection, key.event, key.endpoint, settings)?)
}

/// The payload rule that an event breaks as the rules stand now.
pub(in crate::ops) fn broken_rule(connection: &Connection, event: i64) -> Result<Option<String>> {
    amend::refusal(connection, &String::from_utf8_lossy(&events::load(connection, event)?.payload.unwrap_or_default()))
}
