//! The audit log.

use askama::Template;

use super::Listing;
use crate::Result;
use crate::dashboard::reply::{Page, Reply};
use crate::dashboard::visit::Visit;
use crate::dashboard::words;
use crate::limits::dashboard::ROWS;
use crate::ops::{AuditEntry, AuditFilter};

#[derive(Template)]
#[template(path = "audit.html")]
struct Audit<'a> {
    visit: &'a Visit<'a>,
    listing: Listing<AuditEntry>,
}

pub(crate) fn show(visit: &Visit<'_>) -> Result<Reply> {
    let page = Audit { visit, listing: Listing::new(visit, "audit", &["text"], search(visit)) };
    Ok(Page::new("Audit log", &page)?.despite(page.listing.problem.as_ref()).into())
}

fn search(visit: &Visit<'_>) -> Result<(Vec<AuditEntry>, Option<u64>)> {
    let mut entries = visit.store.audit_log(&AuditFilter {
        before: visit.fields.number("before")?,
        text: visit.fields.get("text").map(Into::into),
        limit: ROWS + 1,
        ..AuditFilter::default()
    })?;
    let next = entries.get(ROWS).map(|entry| entry.number + 1);
    entries.truncate(ROWS);
    Ok((entries, next))
}
