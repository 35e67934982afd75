//! Hides the values of personal fields from all but an admin.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;

use super::context::PageContext;
use crate::Result;
use crate::ops::{Body, EventReport, Explanation, Quarantined};
use crate::outbox::contract::personal;
use crate::tables::{contracts, events};

/// Parts of fewer bytes, such as initials, tell nothing.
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

/// Replaces each word that has a part of an event's personal fields. Whole values would not be found, since receivers
/// escape, shorten and reword what they quote.
fn hide<'a>(ctx: &PageContext<'_>, event: &str, texts: impl IntoIterator<Item = &'a mut String>) -> Result<()> {
    if ctx.is_admin() {
        return Ok(());
    }
    let values = ctx.store.read(|connection| {
        let Some(position) = events::position(connection, event)? else { return Ok(Vec::new()) };
        let event = events::load(connection, position)?;
        let paths = contracts::personal(connection, &event.envelope.event_type)?.unwrap_or_default();
        Ok(event.data().map(|data| personal::values(&data, &paths)).unwrap_or_default())
    })?;
    let personal = HashSet::<_>::from_iter(values.iter().flat_map(|value| parts(value)));
    // Some scripts have no spaces between words.
    let unspaced = Vec::from_iter(personal.iter().filter(|part| !part.is_ascii()));
    let is_personal = |word: &str| {
        let word = serde_json::from_str(&format!("\"{}\"", word.replace(r"\\", r"\").trim_end_matches('\\')))
            .unwrap_or_else(|_| word.to_owned());
        parts(&percent_decode_str(&word).decode_utf8_lossy())
            .any(|part| personal.contains(&part) || unspaced.iter().any(|inner| part.contains(*inner)))
    };
    let is_between = |c: char| c.is_whitespace() || "\"<>{}[](),:=".contains(c);
    for text in texts {
        let pieces = text.split_inclusive(is_between).flat_map(|piece| {
            let (word, end) = piece.split_at(piece.trim_end_matches(is_between).len());
            [if is_personal(word) { MASK.trim_matches('"') } else { word }, end]
        });
        *text = pieces.collect();
    }
    Ok(())
}

fn parts(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|part| part.len() >= SHORTEST).map(str::to_lowercase)
}
