//! What `explain` says of an event, a message or an aggregate, as a timeline.

use askama::Template;

use crate::dashboard::context::PageContext;
use crate::dashboard::response::{Output, PageBody};
use crate::dashboard::{masking, payload, words};
use crate::ops::{Aggregate, EventReport, EventState, MessageReport, TimelineEntry};
use crate::{Error, Result};

#[derive(Template)]
#[template(path = "event.html")]
struct EventPage<'a> {
    ctx: &'a PageContext<'a>,
    event: &'a EventReport,
    /// The endpoints' answers, where those are kept.
    replies: &'a [MessageReport],
}

#[derive(Template)]
#[template(path = "message.html")]
struct MessagePage<'a> {
    ctx: &'a PageContext<'a>,
    message: &'a MessageReport,
}

#[derive(Template)]
#[template(path = "aggregate.html")]
struct AggregatePage<'a> {
    ctx: &'a PageContext<'a>,
    about: &'a Aggregate,
    /// Oldest first.
    entries: Vec<TimelineEntry<'a>>,
    has_more: bool,
}

pub(crate) fn event(ctx: &PageContext<'_>) -> Result<Output> {
    let id = ctx.fields.text("id");
    let found = masking::apply(ctx, ctx.store.explain(id, ctx.reveal())?)?;
    let event = found.events.iter().find(|event| event.id == id.trim()).ok_or_else(|| missing("event"))?;
    Ok(PageBody::new(&event.event_type, &EventPage { ctx, event, replies: &found.messages })?.into())
}

pub(crate) fn message(ctx: &PageContext<'_>) -> Result<Output> {
    let (source, id) = (ctx.fields.text("source"), ctx.fields.text("id"));
    let found = masking::apply(ctx, ctx.store.explain_message(source, id, ctx.reveal())?)?;
    let message = found.messages.first().ok_or_else(|| missing("message"))?;
    Ok(PageBody::new(words::name(message), &MessagePage { ctx, message })?.into())
}

pub(crate) fn aggregate(ctx: &PageContext<'_>) -> Result<Output> {
    let about = Aggregate { aggregate_type: ctx.fields.text("type").into(), id: ctx.fields.text("id").into() };
    let found =
        masking::apply(ctx, ctx.store.explain_aggregate(&about.aggregate_type, &about.id, ctx.reveal_in_list())?)?;
    let page = AggregatePage { ctx, about: &about, entries: found.timeline(), has_more: found.has_more };
    Ok(PageBody::new(about.to_string(), &page)?.into())
}

fn missing(kind: &str) -> Error {
    Error::not_found(format!("there is no such {kind}"), "if it is old, it may have been pruned")
}
