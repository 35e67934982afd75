//! The form that asks before a simple action.

use askama::Template;

use crate::Result;
use crate::dashboard::context::PageContext;
use crate::dashboard::response::{Output, PageBody, Problem};

#[derive(Default)]
pub(super) struct Confirm<'a> {
    /// Where it is posted, and the page that cancelling leads to.
    pub(super) action: &'a str,
    pub(super) back: &'a str,
    /// What its button does, such as "Pause erp".
    pub(super) deed: &'a str,
    pub(super) consequence: &'a str,
    /// The name, label and example of each.
    pub(super) fields: &'a [(&'a str, &'a str, &'a str)],
    /// The name and label of each.
    pub(super) boxes: &'a [(&'a str, &'a str)],
}

#[derive(Template)]
#[template(path = "confirm.html")]
struct Page<'a> {
    ctx: &'a PageContext<'a>,
    form: Confirm<'a>,
    problem: Option<Problem>,
}

impl Confirm<'_> {
    pub(super) fn page(self, ctx: &PageContext<'_>, title: &str, error: Option<crate::Error>) -> Result<Output> {
        let page = Page { ctx, form: self, problem: error.or(ctx.actor().err()).map(Problem::from) };
        Ok(PageBody::new(title, &page)?.with_status_of(page.problem.as_ref()).into())
    }
}
