//! The pages that only show.

pub(super) mod audit;
mod charts;
pub(super) mod contracts;
pub(super) mod endpoints;
pub(super) mod events;
pub(super) mod find;
pub(super) mod inbox;
mod listing;
pub(super) mod monitoring;
pub(super) mod overview;
pub(super) mod peers;
pub(super) mod quarantine;
pub(super) mod reconciliation;
mod summary;
pub(super) mod timeline;

use askama::Template;

use super::response::{PageBody, Problem};
use crate::Result;

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    prefix: &'a str,
    problem: &'a Problem,
}

/// For a problem that has no form to go back to.
pub(super) fn error_page(prefix: &str, problem: &Problem) -> Result<PageBody> {
    let title = problem.status.canonical_reason().unwrap_or_default();
    Ok(PageBody::new(title, &ErrorPage { prefix, problem })?.with_status_of(Some(problem)))
}
