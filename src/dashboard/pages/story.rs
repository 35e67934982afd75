//! What `explain` says of an event, a message or an aggregate, as a timeline.

use askama::Template;

use crate::dashboard::reply::{Page, Reply};
use crate::dashboard::visit::Visit;
use crate::dashboard::{payload, words};
use crate::ops::{Aggregate, EventReport, EventState, MessageReport, Time};
use crate::{Error, Result};

#[derive(Template)]
#[template(path = "event.html")]
struct EventStory<'a> {
    visit: &'a Visit<'a>,
    event: &'a EventReport,
    /// The endpoints' answers, where those are kept.
    replies: &'a [MessageReport],
}

#[derive(Template)]
#[template(path = "message.html")]
struct MessageStory<'a> {
    visit: &'a Visit<'a>,
    message: &'a MessageReport,
}

#[derive(Template)]
#[template(path = "aggregate.html")]
struct AggregateStory<'a> {
    visit: &'a Visit<'a>,
    about: &'a Aggregate,
    /// Oldest first.
    entries: Vec<Entry<'a>>,
    has_more: bool,
}

enum Entry<'a> {
    Sent(&'a EventReport),
    Received(&'a MessageReport),
}

impl Entry<'_> {
    /// A message comes before the event that its handler emits in the same millisecond.
    fn place(&self) -> (Time, bool) {
        match self {
            Self::Sent(event) => (event.created_at, true),
            Self::Received(message) => (message.received_at, false),
        }
    }
}

pub(crate) fn event(visit: &Visit<'_>) -> Result<Reply> {
    let id = visit.fields.text("id");
    let found = visit.store.explain(id, visit.reveal()).map_err(or_missing("event"))?;
    let event = found.events.iter().find(|event| event.id == id.trim()).ok_or_else(|| missing("event"))?;
    Ok(Page::new(&event.event_type, &EventStory { visit, event, replies: &found.messages })?.into())
}

pub(crate) fn message(visit: &Visit<'_>) -> Result<Reply> {
    let (source, id) = (visit.fields.text("source"), visit.fields.text("id"));
    let found = visit.store.explain_message(source, id, visit.reveal()).map_err(or_missing("message"))?;
    let message = found.messages.first().ok_or_else(|| missing("message"))?;
    Ok(Page::new(words::name(message), &MessageStory { visit, message })?.into())
}

pub(crate) fn aggregate(visit: &Visit<'_>) -> Result<Reply> {
    let about = Aggregate { aggregate_type: visit.fields.text("type").into(), id: visit.fields.text("id").into() };
    let found = visit.store.explain_aggregate(&about.aggregate_type, &about.id, visit.reveal_in_list());
    let found = found.map_err(|error| match error {
        Error::NotFound { .. } => Error::not_found(format!("nothing was sent or received about {about}"), PRUNED),
        error => error,
    })?;
    let mut entries: Vec<_> =
        found.events.iter().map(Entry::Sent).chain(found.messages.iter().map(Entry::Received)).collect();
    entries.sort_by_key(Entry::place);
    let page = AggregateStory { visit, about: &about, entries, has_more: found.has_more };
    Ok(Page::new(about.to_string(), &page)?.into())
}

const PRUNED: &str = "if it is old, it may have been pruned";

fn missing(kind: &str) -> Error {
    Error::not_found(format!("there is no such {kind}"), PRUNED)
}

/// The library's own words name commands.
fn or_missing(kind: &str) -> impl FnOnce(Error) -> Error {
    move |error| if matches!(error, Error::NotFound { .. }) { missing(kind) } else { error }
}
