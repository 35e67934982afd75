//! Received messages, newest first.

use askama::Template;

use super::listing::{Listing, PageStart};
use crate::Result;
use crate::dashboard::context::PageContext;
use crate::dashboard::response::{Output, PageBody};
use crate::dashboard::words;
use crate::limits::dashboard::ROWS;
use crate::ops::{MessageReport, MessageSearch};

const FILTERS: &[&str] = &["type", "aggregate", "status", "source", "since", "until"];

#[derive(Template)]
#[template(path = "inbox.html")]
struct InboxPage<'a> {
    ctx: &'a PageContext<'a>,
    listing: Listing<MessageReport>,
}

pub(crate) fn list(ctx: &PageContext<'_>) -> Result<Output> {
    let page = InboxPage { ctx, listing: Listing::new(ctx, "inbox", FILTERS, search) };
    Ok(PageBody::new("Inbox", &page)?.with_status_of(page.listing.problem.as_ref()).into())
}

fn search(ctx: &PageContext<'_>, PageStart { before, after }: PageStart) -> Result<(Vec<MessageReport>, Option<i64>)> {
    let text = |name| ctx.fields.get(name).map(str::to_owned);
    let found = ctx.store.messages(&MessageSearch {
        source: text("source"),
        event_type: text("type"),
        aggregate: ctx.fields.aggregate()?,
        status: text("status"),
        time: ctx.time_range()?,
        before,
        after,
        limit: Some(ROWS),
        reveal: ctx.reveal_in_list(),
    })?;
    Ok((found.items, found.next))
}
