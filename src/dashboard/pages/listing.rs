//! One page of a filtered list.

use crate::Result;
use crate::dashboard::context::PageContext;
use crate::dashboard::fields::link;
use crate::dashboard::response::Problem;

/// Where a page starts. With `after`, its rows come oldest first.
pub(super) struct PageStart {
    pub(super) before: Option<i64>,
    pub(super) after: Option<i64>,
}

/// Gives a page of rows, and the cursor of the next page in that direction.
type Search<T> = fn(&PageContext<'_>, PageStart) -> Result<(Vec<T>, Option<i64>)>;

pub(super) struct Listing<T> {
    pub(super) rows: Vec<T>,
    /// Links that keep the filters.
    pub(super) newest: Option<String>,
    pub(super) newer: Option<String>,
    pub(super) older: Option<String>,
    pub(super) is_filtered: bool,
    /// What is wrong with the filters.
    pub(super) problem: Option<Problem>,
}

impl<T> Listing<T> {
    pub(super) fn new(ctx: &PageContext<'_>, page: &str, filters: &[&str], search: Search<T>) -> Self {
        let filters = ctx.fields.only(filters);
        let before = |cursor: i64| link(page, &[&filters[..], &[("before", &cursor.to_string())]].concat());
        let read = || -> Result<_> {
            let cursor = ctx.fields.cursor()?;
            let (rows, older) = search(ctx, PageStart { before: cursor, after: None })?;
            let newer = cursor.map(|cursor| search(ctx, PageStart { before: None, after: Some(cursor - 1) }));
            let newer = newer.transpose()?.map(|(_, last)| last.map_or(link(page, &filters), |last| before(last + 1)));
            Ok((rows, newer, older.map(before)))
        };
        let ((rows, newer, older), problem) = match read() {
            Ok(found) => (found, None),
            Err(error) => ((Vec::new(), None, None), Some(error.into())),
        };
        let newest = ctx.fields.has("before").then(|| link(page, &filters));
        Self { rows, newest, newer, older, is_filtered: !filters.is_empty(), problem }
    }

    /// Whether there is nothing to list at all, so that the page should say how to get started.
    pub(super) fn is_unused(&self) -> bool {
        self.rows.is_empty() && !self.is_filtered && self.newest.is_none() && self.problem.is_none()
    }
}
