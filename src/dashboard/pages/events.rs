//! The outbox, newest first.

use askama::Template;

use super::Listing;
use crate::Result;
use crate::dashboard::reply::{Page, Reply};
use crate::dashboard::visit::Visit;
use crate::dashboard::words;
use crate::limits::dashboard::ROWS;
use crate::ops::{EventReport, EventSearch, EventState};

const FILTERS: &[&str] = &["type", "aggregate", "state", "endpoint", "correlation", "since", "until"];

#[derive(Template)]
#[template(path = "events.html")]
struct Events<'a> {
    visit: &'a Visit<'a>,
    endpoints: Vec<String>,
    listing: Listing<EventReport>,
}

pub(crate) fn list(visit: &Visit<'_>) -> Result<Reply> {
    let endpoints = visit.store.endpoints()?.iter().map(|endpoint| endpoint.name().to_owned()).collect();
    let page = Events { visit, endpoints, listing: Listing::new(visit, "events", FILTERS, search(visit)) };
    Ok(Page::new("Events", &page)?.despite(page.listing.problem.as_ref()).into())
}

fn search(visit: &Visit<'_>) -> Result<(Vec<EventReport>, Option<i64>)> {
    let text = |name| visit.fields.get(name).map(str::to_owned);
    let found = visit.store.events(&EventSearch {
        event_type: text("type"),
        aggregate: visit.fields.aggregate()?,
        correlation_id: text("correlation"),
        state: visit.fields.get("state").map(str::parse).transpose()?,
        endpoint: text("endpoint"),
        time: visit.time_range()?,
        before: visit.fields.cursor()?,
        after: None,
        limit: Some(ROWS),
        reveal: visit.reveal_in_list(),
    })?;
    Ok((found.items, found.next))
}
