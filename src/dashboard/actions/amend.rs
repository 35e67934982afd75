//! Amending: one event by editing its payload, or a group with a patch.

use askama::Template;

use super::subject::{Plan, Preview, Subject};
use crate::dashboard::reply::{Page, Reply};
use crate::dashboard::visit::Visit;
use crate::dashboard::{payload, words};
use crate::ops::Repair;
use crate::{Error, Result};

#[derive(Template)]
#[template(path = "amend.html")]
struct Form<'a> {
    visit: &'a Visit<'a>,
    preview: Preview,
    /// The payload to edit. With none, the form takes a patch.
    payload: Option<String>,
}

pub(crate) fn ask(visit: &Visit<'_>) -> Result<Reply> {
    form(visit, None)
}

pub(crate) fn amend(visit: &Visit<'_>) -> Result<Reply> {
    let repair = match visit.fields.get("patch") {
        Some(_) => Repair::patch(visit.fields.text("patch")),
        None => Repair::amend(payload::compact(visit.fields.text("payload"))),
    };
    Subject::read(visit)?.repair(visit, repair, "corrected").or_else(|why| form(visit, Some(why)))
}

fn form(visit: &Visit<'_>, refusal: Option<Error>) -> Result<Reply> {
    let subject = Subject::read(visit)?;
    let (plan, payload) = if visit.fields.has("id") {
        (subject.plan(visit, &Repair::amend("{}"))?, editable(visit)?)
    } else {
        // What stands in the way of an empty patch may be just what the real one removes.
        let needs_consent = subject.plan(visit, &Repair::patch("{}")).is_ok_and(|plan| plan.needs_consent);
        (Plan { needs_consent, ..subject.plan(visit, &Repair::skip())? }, None)
    };
    let form = Form { visit, preview: subject.preview(visit, "amend", plan, refusal)?, payload };
    Ok(Page::new("Amend", &form)?.despite(form.preview.problem.as_ref()).into())
}

/// What was typed, or else the payload if it fits in a form.
fn editable(visit: &Visit<'_>) -> Result<Option<String>> {
    if visit.fields.has("payload") {
        return Ok(Some(visit.fields.text("payload").to_owned()));
    }
    let event = visit.store.explain(visit.fields.text("id"), visit.reveal())?.events.pop();
    Ok(match event.and_then(|event| event.payload) {
        Some(body) => Some(payload::show(&body)).filter(|shown| shown.is_whole).map(|shown| shown.text),
        None => Some(String::new()),
    })
}
