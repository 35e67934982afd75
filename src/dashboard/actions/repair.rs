//! Retrying, skipping and amending. One event is amended by editing its payload, and a group with a patch.

use askama::Template;

use super::conflict;
use super::scope::RepairScope;
use crate::dashboard::context::PageContext;
use crate::dashboard::fields::link;
use crate::dashboard::response::{Output, PageBody, Problem};
use crate::dashboard::{payload, words};
use crate::ops::{Quarantined, Repair, Repaired};
use crate::{Error, Result};

const SCOPE_FIELDS: &[&str] = &["id", "was", "endpoint", "replay", "source", "status", "cause", "group", "until"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Retry,
    Skip,
    Amend,
}

#[derive(Template)]
#[template(path = "repair.html")]
struct RepairForm<'a> {
    ctx: &'a PageContext<'a>,
    action: Action,
    verb: &'a str,
    scope: RepairScope,
    plan: Repaired,
    /// As in "3 events".
    what: String,
    examples: Vec<Quarantined>,
    unlisted: u64,
    /// The payload to edit. With none, an amendment takes a patch.
    payload: Option<String>,
    /// Whether the receiver may have acted on some of them.
    needs_consent: bool,
    problem: Option<Problem>,
}

/// Shows what would be changed. `failure` is why the form came back, if it did.
pub(crate) fn ask(ctx: &PageContext<'_>, action: Action, failure: Option<Error>) -> Result<Output> {
    let scope = RepairScope::read(ctx)?;
    if let Some(conflict) = conflict::find(ctx, &scope, failure.as_ref())? {
        return Ok(conflict);
    }
    let payload = if action == Action::Amend && ctx.fields.has("id") { editable(ctx)? } else { None };
    let (verb, repair) = match action {
        Action::Retry => ("retry", Repair::retry()),
        Action::Skip => ("skip", Repair::skip()),
        Action::Amend => ("amend", Repair::unwritten_amendment()),
    };
    // A form that comes back still leaves out what is newer than its first count.
    let repair = repair.as_planned(ctx.planned()?);
    let plan = scope.plan(ctx, &repair.clone().even_if_outcome_unknown(true))?;
    let examples = scope.examples(ctx, plan.count)?;
    let (what, unlisted) = (scope.counted(plan.count), plan.count.saturating_sub(examples.len() as u64));
    let needs_consent = !scope.plan(ctx, &repair).is_ok_and(|without| without.count == plan.count);
    let problem = failure.map(Problem::from);
    let form = RepairForm { ctx, action, verb, scope, plan, what, examples, unlisted, payload, needs_consent, problem };
    let page = PageBody::new(words::capital(verb), &form)?.with_status_of(form.problem.as_ref());
    Ok(if form.plan.count == 0 { page.keeping(&ctx.fields)? } else { page }.into())
}

pub(crate) fn act(ctx: &PageContext<'_>, action: Action) -> Result<Output> {
    let (repair, outcome) = match action {
        Action::Retry => (Repair::retry(), "will be tried again"),
        Action::Skip => (Repair::skip(), "skipped"),
        Action::Amend => (amendment(ctx).only_if_changed(), "corrected"),
    };
    RepairScope::read(ctx)?.repair(ctx, repair, outcome).or_else(|why| ask(ctx, action, Some(why)))
}

fn amendment(ctx: &PageContext<'_>) -> Repair {
    match ctx.fields.get("patch") {
        Some(_) => Repair::patch(ctx.fields.text("patch")),
        None => Repair::amend(payload::compact(ctx.fields.text("payload"))),
    }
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
