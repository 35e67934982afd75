//! The outbox, newest first.

use askama::Template;

use super::listing::{Listing, PageStart};
use crate::Result;
use crate::dashboard::context::PageContext;
use crate::dashboard::response::{Output, PageBody};
use crate::dashboard::{masking, words};
use crate::limits::dashboard::ROWS;
use crate::ops::{EventReport, EventSearch, EventState};

const FILTERS: &[&str] = &["type", "aggregate", "state", "endpoint", "correlation", "breach", "since", "until"];

#[derive(Template)]
#[template(path = "events.html")]
struct Events<'a> {
    ctx: &'a PageContext<'a>,
    endpoints: Vec<String>,
    listing: Listing<EventReport>,
}

pub(crate) fn list(ctx: &PageContext<'_>) -> Result<Output> {
    let endpoints = ctx.store.endpoints()?.iter().map(|endpoint| endpoint.name().to_owned()).collect();
    let page = Events { ctx, endpoints, listing: Listing::new(ctx, "events", FILTERS, search) };
    Ok(PageBody::new("Events", &page)?.with_status_of(page.listing.problem.as_ref()).into())
}

fn search(ctx: &PageContext<'_>, PageStart { before, after }: PageStart) -> Result<(Vec<EventReport>, Option<i64>)> {
    let text = |name| ctx.fields.get(name).map(str::to_owned);
    let found = ctx.store.events(&EventSearch {
        event_type: text("type"),
        aggregate: ctx.fields.aggregate()?,
        correlation_id: text("correlation"),
        state: ctx.fields.get("state").map(str::parse).transpose()?,
        endpoint: text("endpoint"),
        breach: ctx.fields.has("breach"),
        time: ctx.time_range()?,
        before,
        after,
        limit: Some(ROWS),
        reveal: ctx.reveal_in_list(),
    })?;
    Ok((masking::answers(ctx, found.items)?, found.next))
}
