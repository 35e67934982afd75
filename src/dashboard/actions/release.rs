//! Retrying and skipping.

use askama::Template;

use super::subject::{Preview, Subject};
use crate::dashboard::reply::{Page, Reply};
use crate::dashboard::visit::Visit;
use crate::dashboard::words;
use crate::ops::Repair;
use crate::{Error, Result};

struct Way {
    verb: &'static str,
    repair: fn() -> Repair,
    consequence: &'static str,
    outcome: &'static str,
}

const RETRY: Way = Way {
    verb: "retry",
    repair: Repair::retry,
    consequence: "A retry sends or handles the same content, so it helps once the cause has been put right.",
    outcome: "will be tried again",
};

const SKIP: Way = Way {
    verb: "skip",
    repair: Repair::skip,
    consequence: "What you skip is given up on, and what waits behind it goes ahead. It is kept, and you can still \
                  retry it.",
    outcome: "skipped",
};

#[derive(Template)]
#[template(path = "release.html")]
struct Form<'a> {
    visit: &'a Visit<'a>,
    verb: String,
    consequence: &'a str,
    preview: Preview,
}

pub(crate) fn ask_retry(visit: &Visit<'_>) -> Result<Reply> {
    RETRY.ask(visit, None)
}

pub(crate) fn retry(visit: &Visit<'_>) -> Result<Reply> {
    RETRY.act(visit)
}

pub(crate) fn ask_skip(visit: &Visit<'_>) -> Result<Reply> {
    SKIP.ask(visit, None)
}

pub(crate) fn skip(visit: &Visit<'_>) -> Result<Reply> {
    SKIP.act(visit)
}

impl Way {
    fn ask(&self, visit: &Visit<'_>, refusal: Option<Error>) -> Result<Reply> {
        let subject = Subject::read(visit)?;
        let preview = subject.preview(visit, self.verb, subject.plan(visit, &(self.repair)())?, refusal)?;
        let form = Form { visit, verb: words::capital(self.verb), consequence: self.consequence, preview };
        Ok(Page::new(&form.verb, &form)?.despite(form.preview.problem.as_ref()).into())
    }

    fn act(&self, visit: &Visit<'_>) -> Result<Reply> {
        Subject::read(visit)?.repair(visit, (self.repair)(), self.outcome).or_else(|why| self.ask(visit, Some(why)))
    }
}
