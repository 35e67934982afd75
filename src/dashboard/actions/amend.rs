//! Amending: one event by editing its payload, or a group with a patch.

use askama::Template;

use super::conflict;
use super::scope::{Preview, RepairScope};
use crate::dashboard::context::PageContext;
use crate::dashboard::response::{Output, PageBody};
use crate::dashboard::{payload, words};
use crate::ops::Repair;
use crate::{Error, Result};

#[derive(Template)]
#[template(path = "amend.html")]
struct AmendForm<'a> {
    ctx: &'a PageContext<'a>,
    preview: Preview,
    /// The payload to edit. With none, the form takes a patch.
    payload: Option<String>,
}

pub(crate) fn ask(ctx: &PageContext<'_>) -> Result<Output> {
    form(ctx, None)
}

pub(crate) fn amend(ctx: &PageContext<'_>) -> Result<Output> {
    let repair = match ctx.fields.get("patch") {
        Some(_) => Repair::patch(ctx.fields.text("patch")),
        None => Repair::amend(payload::compact(ctx.fields.text("payload"))),
    };
    RepairScope::read(ctx)?.repair(ctx, repair.only_if_changed(), "corrected").or_else(|why| form(ctx, Some(why)))
}

fn form(ctx: &PageContext<'_>, failure: Option<Error>) -> Result<Output> {
    let scope = RepairScope::read(ctx)?;
    if let Some(conflict) = conflict::find(ctx, &scope, failure.as_ref())? {
        return Ok(conflict);
    }
    let payload = if ctx.fields.has("id") { editable(ctx)? } else { None };
    let form =
        AmendForm { ctx, preview: scope.preview(ctx, "amend", Repair::unwritten_amendment(), failure)?, payload };
    Ok(PageBody::new("Amend", &form)?.with_status_of(form.preview.problem.as_ref()).into())
}

/// What was typed, or else the payload if it fits in a form.
fn editable(ctx: &PageContext<'_>) -> Result<Option<String>> {
    if ctx.fields.has("payload") {
        return Ok(Some(ctx.fields.text("payload").to_owned()));
    }
    let event = ctx.store.explain(ctx.fields.text("id"), ctx.reveal())?.events.pop();
    Ok(match event.and_then(|event| event.payload) {
        Some(body) => Some(payload::show(&body)).filter(|shown| shown.is_whole).map(|shown| shown.text),
        None => Some(String::new()),
    })
}
