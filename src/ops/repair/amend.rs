//! Corrections: a new event that takes another's place at one endpoint.

use std::sync::Arc;

use rusqlite::Connection;

use super::batches::stored_reason;
use super::{Amendment, Correction, Obstacle};
use crate::dispatch::event::Loader;
use crate::dispatch::prepare::{Occasion, Unsent, prepare};
use crate::dispatch::{renew, route};
use crate::document::Document;
use crate::envelope::Envelope;
use crate::outbox::endpoint::stored;
use crate::outbox::event::Payload;
use crate::outbox::form;
use crate::outbox::rules::PayloadRules;
use crate::tables::deliveries::{self, DeliveryKey, DeliveryState, NewDelivery};
use crate::tables::events::RoutedEvent;
use crate::tables::forwarded::DataIn;
use crate::tables::selections::deliveries::{DeliveryDetails, has_payload, open_at_endpoint, patched_payload};
use crate::tables::{events, state};
use crate::{Actor, Endpoint, Error, Event, Result, Tx, clock, json, limits, path};

const FIX_THE_AMENDMENT: &str = "correct the amendment; nothing was sent for this event";

impl Amendment {
    /// Refuses a patch that could be applied to no event.
    pub(super) fn check(&self) -> Result<()> {
        let Self::Patch(patch) = self else { return Ok(()) };
        let hint = "give a JSON object with the fields to change, such as {\"sku\": \"MUG-2\"}";
        match json::flaw(patch) {
            Some(error) => Err(Error::invalid(format!("the patch is not JSON: {error}"), hint)),
            None if !patch.trim_start().starts_with('{') => Err(Error::invalid("the patch is not an object", hint)),
            None if json::is_deeper_than(patch.as_bytes(), limits::PAYLOAD_DEPTH) => Err(Error::invalid(
                format!("the patch is nested deeper than {} levels", limits::PAYLOAD_DEPTH),
                "flatten it",
            )),
            None => Ok(()),
        }
    }
}

/// The event that would replace `original`, if it could be sent.
pub(super) fn correction(
    connection: &Connection,
    original: &DeliveryDetails,
    endpoint: &Endpoint,
    amendment: &Amendment,
    must_change: bool,
) -> Result<Result<Event, Obstacle>> {
    let mut new = events::load(connection, original.key.event)?;
    let text = match amendment {
        Amendment::Payload(payload) => match in_place_of_data(&new, payload) {
            Ok(body) => Some(body),
            Err(problem) => return Ok(Err(Obstacle::new(problem, FIX_THE_AMENDMENT))),
        },
        Amendment::Patch(patch) if new.data_in() == DataIn::Envelope => {
            let has_data = |json: &[u8]| Document::parse(json).is_ok_and(|it| it.field("data").is_some());
            if has_data(patch.as_bytes()) && !new.data().is_some_and(|data| has_data(&data)) {
                let problem = "a patch applies inside a forwarded envelope, and the payload there has no field `data`";
                return Ok(Err(Obstacle::new(problem, "give the patch without that level")));
            }
            patched_payload(connection, original.key.event, &format!("{{\"data\":{patch}}}"))?
        }
        Amendment::Patch(patch) => patched_payload(connection, original.key.event, patch)?,
        Amendment::Unwritten => None,
    };
    let Some(text) = text else {
        return Ok(Err(Obstacle::new("it has no JSON object to patch", "amend it alone, with a whole payload")));
    };
    if must_change && has_payload(connection, original.key.event, &text)? {
        let hint = "change a field, or retry it as it is";
        return Ok(Err(Obstacle::new("the amendment changes nothing", hint)));
    }
    let problem = match &mut new.forwarded {
        None => refusal(connection, &text)?,
        // A forwarded message is bound by no payload rule, and need not be JSON unless it says so.
        Some(forwarded) => {
            new.envelope.version = forwarded.locate_data(text.as_bytes(), new.envelope.version);
            let flaw = json::flaw(&text).filter(|_| forwarded.content_type.contains("json"));
            flaw.map(|error| format!("the payload is not JSON: {error}"))
        }
    };
    (new.envelope.is_correction, new.payload) = (true, Some(Arc::new(text.clone().into_bytes())));
    let new = Loader::default().with_contract(connection, new)?;
    let stopped = || match prepare(&new, endpoint, Occasion::Trial).err()? {
        Unsent::Quarantined(reason) => Some(format!("the correction could not be sent either: {}", reason.text)),
        Unsent::Filtered => Some("the correction would be filtered".to_owned()),
        Unsent::Waits { .. } | Unsent::Outdated => None,
    };
    if let Some(problem) = problem.or_else(stopped) {
        return Ok(Err(Obstacle::new(problem, FIX_THE_AMENDMENT)));
    }
    let RoutedEvent { envelope, traceparent, forwarded, .. } = new.row;
    Ok(Ok(Event {
        payload: match forwarded {
            None => Payload::Json(text),
            Some(forwarded) => Payload::Forwarded(text.into_bytes(), forwarded),
        },
        version: envelope.version,
        aggregate: envelope.aggregate,
        correlation_id: envelope.correlation_id,
        traceparent,
        target: Some(original.endpoint.clone()),
        corrects: Some(original.key.event),
        ..Event::from_json(envelope.event_type, "")
    }))
}

/// The body that carries `payload` as a forwarded event's own did: in its envelope, or as a form. Text that is such a
/// body already stays as it is.
fn in_place_of_data(event: &RoutedEvent, payload: &str) -> Result<String, String> {
    let old = event.payload.as_deref().and_then(|body| str::from_utf8(body).ok()).unwrap_or_default();
    Ok(match (event.data_in(), path::find(old, &["data"])) {
        _ if json::flaw(payload).is_some() => payload.to_owned(),
        (DataIn::Envelope, Some(data)) if Envelope::version_inside(payload.as_bytes()).is_none() => {
            let start = data.as_ptr().addr() - old.as_ptr().addr();
            [&old[..start], payload.trim(), &old[start + data.len()..]].concat()
        }
        (DataIn::Form, _) if old.starts_with("payload=") => {
            form_urlencoded::Serializer::new(String::new()).append_pair("payload", payload).finish()
        }
        (DataIn::Form, _) => String::from_utf8_lossy(&form::encode(payload.as_bytes())?).into_owned(),
        _ => payload.to_owned(),
    })
}

/// Why the payload rules would refuse `payload`, if they would.
pub(super) fn refusal(connection: &Connection, payload: &str) -> Result<Option<String>> {
    match PayloadRules::load(connection)?.check(payload) {
        Err(Error::Refused { problem, .. }) => Ok(Some(problem)),
        other => other.map(|()| None),
    }
}

/// Puts `event` in the place of each open delivery that `original`'s event has at its endpoint, a replay's included.
pub(super) fn apply(tx: &Tx<'_>, original: &DeliveryDetails, event: Event, actor: &Actor) -> Result<Correction> {
    if original.state == DeliveryState::Skipped {
        deliveries::reopen(tx, original.key, false)?;
    }
    // An unsent event waits out the rest of its delay: never more than all of it, even if the clock has stepped back.
    let delay = if original.attempts == 0 { original.since.saturating_sub(tx.now()).min(original.delay) } else { 0 };
    let has_no_place = deliveries::lane_of(tx, original.key)?.is_none();
    let id = tx.emit(if has_no_place { event.delay(clock::duration(delay)) } else { event })?;
    route::to_end(tx)?;
    let position = state::log_ends(tx)?.0;

    let replaced = open_at_endpoint(tx, original.key)?;
    // Routing gave the correction a live delivery. That is not wanted if it replaces only deliveries of replays.
    if replaced.iter().all(|old| old.key.replay > 0) {
        deliveries::retract(tx, DeliveryKey { event: position, replay: 0, ..original.key })?;
    }
    let reason = stored_reason(actor, &format!("replaced it with {id}"));
    for old in replaced {
        let key = old.key;
        if key.replay > 0 {
            let new = NewDelivery { key: DeliveryKey { event: position, ..key }, ..old };
            deliveries::add(tx, &new)?;
            renew::renew(tx, new.key, &stored::find(tx, &original.endpoint)?.1.settings)?;
        }
        deliveries::end(tx, key, DeliveryState::Amended, Some(&reason))?;
    }
    Ok(Correction { id, original: original.id.clone(), endpoint: original.endpoint.clone() })
}
