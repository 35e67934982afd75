//! The audit log.

use askama::Template;

use super::listing::{Listing, PageStart};
use crate::Result;
use crate::dashboard::context::PageContext;
use crate::dashboard::response::{Output, PageBody};
use crate::dashboard::words;
use crate::limits::dashboard::ROWS;
use crate::ops::{AuditEntry, AuditFilter};

#[derive(Template)]
#[template(path = "audit.html")]
struct Audit<'a> {
    ctx: &'a PageContext<'a>,
    listing: Listing<AuditEntry>,
}

pub(crate) fn show(ctx: &PageContext<'_>) -> Result<Output> {
    let page = Audit { ctx, listing: Listing::new(ctx, "audit", &["text"], search) };
    Ok(PageBody::new("Audit log", &page)?.with_status_of(page.listing.problem.as_ref()).into())
}

fn search(ctx: &PageContext<'_>, PageStart { before, after }: PageStart) -> Result<(Vec<AuditEntry>, Option<i64>)> {
    let mut entries = ctx.store.audit_log(&AuditFilter {
        before: before.map(i64::unsigned_abs),
        after: after.map(i64::unsigned_abs),
        text: ctx.fields.get("text").map(Into::into),
        limit: ROWS + 1,
        ..AuditFilter::default()
    })?;
    let next = entries.get(ROWS - 1).filter(|_| entries.len() > ROWS).map(|last| last.number.cast_signed());
    entries.truncate(ROWS);
    Ok((entries, next))
}
