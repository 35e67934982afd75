//! Retrying and skipping.

use askama::Template;

use super::conflict;
use super::scope::{Preview, RepairScope};
use crate::dashboard::context::PageContext;
use crate::dashboard::response::{Output, PageBody};
use crate::dashboard::words;
use crate::ops::Repair;
use crate::{Error, Result};

struct RepairAction {
    verb: &'static str,
    repair: fn() -> Repair,
    consequence: &'static str,
    outcome: &'static str,
}

const RETRY: RepairAction = RepairAction {
    verb: "retry",
    repair: Repair::retry,
    consequence: "A retry sends or handles the same content, so it helps once the cause has been put right.",
    outcome: "will be tried again",
};

const SKIP: RepairAction = RepairAction {
    verb: "skip",
    repair: Repair::skip,
    consequence: "What you skip is given up on, and what waits behind it goes ahead. It is kept, and you can still \
                  retry it.",
    outcome: "skipped",
};

#[derive(Template)]
#[template(path = "retry_skip.html")]
struct RetrySkipForm<'a> {
    ctx: &'a PageContext<'a>,
    verb: String,
    consequence: &'a str,
    preview: Preview,
}

pub(crate) fn ask_retry(ctx: &PageContext<'_>) -> Result<Output> {
    RETRY.ask(ctx, None)
}

pub(crate) fn retry(ctx: &PageContext<'_>) -> Result<Output> {
    RETRY.act(ctx)
}

pub(crate) fn ask_skip(ctx: &PageContext<'_>) -> Result<Output> {
    SKIP.ask(ctx, None)
}

pub(crate) fn skip(ctx: &PageContext<'_>) -> Result<Output> {
    SKIP.act(ctx)
}

impl RepairAction {
    fn ask(&self, ctx: &PageContext<'_>, failure: Option<Error>) -> Result<Output> {
        let scope = RepairScope::read(ctx)?;
        if let Some(conflict) = conflict::find(ctx, &scope, failure.as_ref())? {
            return Ok(conflict);
        }
        let preview = scope.preview(ctx, self.verb, (self.repair)(), failure)?;
        let form = RetrySkipForm { ctx, verb: words::capital(self.verb), consequence: self.consequence, preview };
        Ok(PageBody::new(&form.verb, &form)?.with_status_of(form.preview.problem.as_ref()).into())
    }

    fn act(&self, ctx: &PageContext<'_>) -> Result<Output> {
        RepairScope::read(ctx)?.repair(ctx, (self.repair)(), self.outcome).or_else(|why| self.ask(ctx, Some(why)))
    }
}
