//! Received messages, newest first.

use askama::Template;

use super::Listing;
use crate::Result;
use crate::dashboard::reply::{Page, Reply};
use crate::dashboard::visit::Visit;
use crate::dashboard::words;
use crate::limits::dashboard::ROWS;
use crate::ops::{MessageReport, MessageSearch};

const FILTERS: &[&str] = &["type", "aggregate", "status", "source", "since", "until"];

#[derive(Template)]
#[template(path = "inbox.html")]
struct Inbox<'a> {
    visit: &'a Visit<'a>,
    listing: Listing<MessageReport>,
}

pub(crate) fn list(visit: &Visit<'_>) -> Result<Reply> {
    let page = Inbox { visit, listing: Listing::new(visit, "inbox", FILTERS, search(visit)) };
    Ok(Page::new("Inbox", &page)?.despite(page.listing.problem.as_ref()).into())
}

fn search(visit: &Visit<'_>) -> Result<(Vec<MessageReport>, Option<i64>)> {
    let text = |name| visit.fields.get(name).map(str::to_owned);
    let found = visit.store.messages(&MessageSearch {
        source: text("source"),
        event_type: text("type"),
        aggregate: visit.fields.aggregate()?,
        status: text("status"),
        time: visit.time_range()?,
        before: visit.fields.cursor()?,
        after: None,
        limit: Some(ROWS),
        reveal: visit.reveal_in_list(),
    })?;
    Ok((found.items, found.next))
}
