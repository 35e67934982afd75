//! `explain`: from what a person pasted to the reports on it.

use serde::Serialize;

use super::Time;
use super::report::{Aggregate, EventReport, MessageReport, Reporter, Reveal};
use super::search::{EventSearch, MessageSearch};
use crate::clock::Millis;
use crate::error::Remedy;
use crate::tables::events;
use crate::tables::keys::{self, KeyKind};
use crate::tables::reports::{event, message};
use crate::{Error, Result, Store, limits, text};

/// How far from its place by time an unrouted event is looked for first, in positions.
const NEARBY: i64 = 5000;

/// What happened to an event, a message or an aggregate.
///
/// An id can name both an event and a message, as it does when the endpoint's reply is kept.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// When it was made.
    pub at: Time,
    /// The aggregate, if that is what was asked about.
    pub aggregate: Option<Aggregate>,
    /// What was sent, oldest first.
    pub events: Vec<EventReport>,
    /// What was received, oldest first.
    pub messages: Vec<MessageReport>,
    /// Whether the aggregate has older events or messages than the 100 of each that are here. A search finds them.
    pub has_more: bool,
}

/// A step in an [`Explanation`]'s timeline.
#[derive(Clone, Copy, Debug)]
pub enum TimelineEntry<'a> {
    /// An event.
    Sent(&'a EventReport),
    /// A message.
    Received(&'a MessageReport),
}

impl Explanation {
    /// What was sent and received, oldest first. Events stay in commit order, whatever the clock did.
    pub fn timeline(&self) -> Vec<TimelineEntry<'_>> {
        let (mut messages, mut timeline) = (self.messages.iter().peekable(), Vec::new());
        for event in &self.events {
            while let Some(message) = messages.next_if(|message| message.received_at <= event.created_at) {
                timeline.push(TimelineEntry::Received(message));
            }
            timeline.push(TimelineEntry::Sent(event));
        }
        timeline.extend(messages.map(TimelineEntry::Received));
        timeline
    }
}

impl Store {
    /// Explains an event's id, a message's id or `source/id`, or an aggregate written as `order/42`.
    ///
    /// # Errors
    /// [`Error::NotFound`] if the file has no such thing.
    pub fn explain(&self, subject: &str, reveal: Reveal) -> Result<Explanation> {
        let subject = subject.trim().trim_matches(['"', '\'']);
        self.explaining(subject, reveal, |reporter| {
            let messages = message::find(reporter.connection, None, subject)?;
            let by_id = explained(reporter, find_event(reporter, subject)?, messages)?;
            if by_id.is_some() {
                return Ok(by_id);
            }
            // Either half may hold a separator of its own.
            for (at, _) in subject.match_indices(['/', ':']).take(limits::SUBJECT_SPLITS) {
                let (kind, id) = (subject[..at].trim(), subject[at + 1..].trim());
                let message = explained(reporter, None, message::find(reporter.connection, Some(kind), id)?)?;
                if let Some(found) = message.map_or_else(|| aggregate(reporter, kind, id), |found| Ok(Some(found)))? {
                    return Ok(Some(found));
                }
            }
            let unrouted = event::find_between(reporter.connection, subject, reporter.routing.routed, i64::MAX)?;
            explained(reporter, unrouted, None)
        })
    }

    /// Explains the message with this id from this source.
    ///
    /// # Errors
    /// [`Error::NotFound`] if the file has no such message.
    pub fn explain_message(&self, source: &str, id: &str, reveal: Reveal) -> Result<Explanation> {
        self.explaining(id, reveal, |reporter| {
            explained(reporter, None, message::find(reporter.connection, Some(source), id)?)
        })
    }

    /// Explains all that was sent and received about one aggregate.
    ///
    /// # Errors
    /// [`Error::NotFound`] if the file has nothing about it.
    pub fn explain_aggregate(&self, aggregate_type: &str, id: impl ToString, reveal: Reveal) -> Result<Explanation> {
        let id = id.to_string();
        self.explaining(&format!("{aggregate_type}/{id}"), reveal, |reporter| aggregate(reporter, aggregate_type, &id))
    }

    fn explaining(
        &self,
        subject: &str,
        reveal: Reveal,
        find: impl FnOnce(&Reporter<'_>) -> Result<Option<Explanation>>,
    ) -> Result<Explanation> {
        self.report(reveal, find)?.ok_or_else(|| {
            Error::not_found(
                format!("there is no event, message or aggregate {:?}", text::excerpt(subject.as_bytes())),
                "give a whole id, or an aggregate as order/42; `sealpost events` and `sealpost inbox list` show what \
                 the file has, and old ones may have been pruned",
            )
            .asking_for(Remedy::WholeId)
        })
    }
}

fn explained(
    reporter: &Reporter<'_>,
    events: impl IntoIterator<Item = i64>,
    messages: impl IntoIterator<Item = i64>,
) -> Result<Option<Explanation>> {
    let (events, messages) = (reporter.events(events)?, reporter.messages(messages)?);
    let is_found = !events.is_empty() || !messages.is_empty();
    Ok(is_found.then_some(Explanation { at: Time(reporter.now), aggregate: None, events, messages, has_more: false }))
}

fn aggregate(reporter: &Reporter<'_>, kind: &str, id: &str) -> Result<Option<Explanation>> {
    let (aggregate, limit) = (Some((kind.to_owned(), id.to_owned())), Some(limits::EXPLAINED));
    let events = EventSearch { aggregate: aggregate.clone(), limit, ..EventSearch::default() }.positions(reporter)?;
    let messages = MessageSearch { aggregate, limit, ..MessageSearch::default() }.positions(reporter)?;
    let found = explained(reporter, events.items.into_iter().rev(), messages.items.into_iter().rev())?;
    Ok(found.map(|found| Explanation {
        aggregate: Some(Aggregate { aggregate_type: kind.to_owned(), id: id.to_owned() }),
        has_more: events.next.or(messages.next).is_some(),
        ..found
    }))
}

/// Looks among the routed events, and then in the part of the unrouted log that the id's time points to.
fn find_event(reporter: &Reporter<'_>, id: &str) -> Result<Option<i64>> {
    let Reporter { connection, routing, .. } = reporter;
    if let Some(position) = events::position(connection, id)? {
        return Ok(Some(position));
    }
    // A UUIDv7 starts with the time when it was made.
    let from_uuid = || Millis::try_from(uuid::Uuid::parse_str(id).ok()?.as_u128() >> 80).ok();
    let Some(time) = keys::created_at(connection, KeyKind::Id, id)?.or_else(from_uuid) else { return Ok(None) };
    let (mut before, mut from) = (routing.routed, routing.end);
    while from - before > 1 {
        let middle = before.midpoint(from);
        if event::created_at(connection, middle)? < time { before = middle } else { from = middle }
    }
    event::find_between(connection, id, routing.routed.max(from - NEARBY), from + NEARBY)
}
