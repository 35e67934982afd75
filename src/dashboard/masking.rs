//! Hides the values of personal fields from all but an admin.

use std::cmp::Reverse;

use super::context::PageContext;
use crate::Result;
use crate::ops::{Body, EventReport, Explanation, Quarantined};
use crate::outbox::contract::personal;
use crate::tables::{contracts, events};

/// A shorter value would be found inside other words.
const SHORTEST: usize = 3;
const MASK: &str = "\"(personal)\"";

/// A message is masked by its type too, since a local endpoint puts the file's own events in the inbox.
pub(super) fn apply(ctx: &PageContext<'_>, mut found: Explanation) -> Result<Explanation> {
    let events = found.events.iter_mut().map(|event| (&event.event_type, &mut event.payload));
    let messages = found.messages.iter_mut().map(|message| (&message.event_type, &mut message.body));
    for (event_type, body) in events.chain(messages).filter(|_| !ctx.is_admin()) {
        let Some(body) = body else { continue };
        let paths = ctx.store.read(|connection| contracts::personal(connection, event_type))?.unwrap_or_default();
        if !paths.is_empty() {
            // The fields cannot be found in a body that is not JSON, so all of it is hidden.
            *body = Body(personal::mask(body.as_bytes(), &paths, MASK).unwrap_or_else(|| MASK.into()));
        }
    }
    found.events = answers(ctx, found.events)?;
    Ok(found)
}

/// A receiver may quote what it refuses, as a mail server does the address.
pub(super) fn answers(ctx: &PageContext<'_>, mut events: Vec<EventReport>) -> Result<Vec<EventReport>> {
    for event in &mut events {
        for delivery in event.deliveries.iter_mut().filter(|it| !it.failures.is_empty() || it.held_by.is_some()) {
            // The summary of one that is held quotes the answer to the event that holds it.
            for id in delivery.held_by.iter().chain([&event.id]) {
                let excerpts = delivery.failures.iter_mut().filter_map(|failure| failure.excerpt.as_mut());
                hide(ctx, id, excerpts.chain([&mut delivery.summary, &mut event.summary]))?;
            }
        }
    }
    Ok(events)
}

pub(super) fn responses(ctx: &PageContext<'_>, mut listed: Vec<Quarantined>) -> Result<Vec<Quarantined>> {
    listed.iter_mut().try_for_each(|one| hide(ctx, &one.id, one.response.as_mut()))?;
    Ok(listed)
}

/// Replaces the values of an event's personal fields, in any case, wherever the texts have them.
fn hide<'a>(ctx: &PageContext<'_>, event: &str, texts: impl IntoIterator<Item = &'a mut String>) -> Result<()> {
    if ctx.is_admin() {
        return Ok(());
    }
    let mut values = ctx.store.read(|connection| {
        let Some(position) = events::position(connection, event)? else { return Ok(Vec::new()) };
        let event = events::load(connection, position)?;
        let paths = contracts::personal(connection, &event.envelope.event_type)?.unwrap_or_default();
        Ok(event.data().map(|data| personal::values(&data, &paths)).unwrap_or_default())
    })?;
    // A name may be a part of an address, so the longer goes first.
    values.sort_by_key(|value| Reverse(value.len()));
    for text in texts {
        for value in
            values.iter().map(|value| value.trim().to_ascii_lowercase()).filter(|value| value.len() >= SHORTEST)
        {
            for (at, _) in text.to_ascii_lowercase().rmatch_indices(&value) {
                text.replace_range(at..at + value.len(), MASK.trim_matches('"'));
            }
        }
    }
    Ok(())
}
