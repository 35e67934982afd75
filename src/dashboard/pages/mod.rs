//! The pages that only show.

pub(super) mod audit;
mod charts;
pub(super) mod endpoints;
pub(super) mod events;
pub(super) mod find;
pub(super) mod inbox;
mod listing;
pub(super) mod overview;
pub(super) mod probes;
pub(super) mod quarantine;
pub(super) mod reconciliation;
pub(super) mod story;
mod verdict;

use askama::Template;

use self::listing::Listing;
use super::reply::{Page, Problem};
use crate::Result;

#[derive(Template)]
#[template(path = "trouble.html")]
struct Trouble<'a> {
    prefix: &'a str,
    problem: &'a Problem,
}

/// For a problem that has no form to go back to.
pub(super) fn trouble(prefix: &str, problem: &Problem) -> Result<Page> {
    let title = problem.status.canonical_reason().unwrap_or_default();
    Ok(Page::new(title, &Trouble { prefix, problem })?.despite(Some(problem)))
}
