//! A replay: choose the events, see their count, give a reason.

use askama::Template;
use http::StatusCode;

use crate::dashboard::context::PageContext;
use crate::dashboard::fields::link;
use crate::dashboard::response::{Output, PageBody, Problem, done};
use crate::dashboard::words::{self, Tone};
use crate::ops::{Replay, ReplayPlan, ReplayState, Time, TimeRange};
use crate::{Result, Store, threads};

const FILTERS: &[&str] = &["endpoint", "since", "until", "aggregate", "id", "type", "consent"];

#[derive(Template)]
#[template(path = "replay.html")]
struct ReplayForm<'a> {
    ctx: &'a PageContext<'a>,
    endpoint: &'a str,
    has_window: bool,
    /// When it was counted, and what it would send.
    counted: Option<(Time, ReplayPlan)>,
    problem: Option<Problem>,
}

impl ReplayForm<'_> {
    fn left_out(&self, plan: &ReplayPlan) -> Vec<String> {
        let left = &plan.left_out;
        let causes = [
            (left.undelivered, "not yet delivered for the first time"),
            (left.skipped, "that someone skipped"),
            (left.cancelled, "cancelled by key"),
            (left.erased, "whose content was erased"),
            (left.unsubscribed, "not meant for this endpoint"),
            (left.filtered, "that its filter turns down"),
            (left.refused, "whose content breaks a rule"),
        ];
        let met = causes.into_iter().filter(|(count, _)| *count > 0);
        met.map(|(count, cause)| format!("{} {cause}", words::count(count, "event"))).collect()
    }
}

pub(crate) fn start(ctx: &PageContext<'_>) -> Result<Output> {
    if ctx.fields.has("count") {
        return ask(ctx, None);
    }
    if ctx.fields.has("plan") && !is_as_counted(ctx) {
        let cause = "The filters were edited, so nothing was sent.";
        return ask(ctx, Some(Problem::new(StatusCode::CONFLICT, cause, "Look at the new count, and confirm it.")));
    }
    let started = match read(ctx).and_then(|(_, replay)| ctx.store.start_replay(&replay, &ctx.actor()?)) {
        Ok(started) => started,
        Err(failure) => return ask(ctx, Some(failure.into())),
    };
    queue_in_background(ctx.store.clone(), started.number);
    let events = words::count(started.events, "event");
    Ok(done(
        Tone::Good,
        format!("Replay {} has started, with {events} for {}.", started.number, started.endpoint),
        "endpoints",
    ))
}

pub(crate) fn cancel(ctx: &PageContext<'_>) -> Result<Output> {
    let number = ctx.fields.number("replay")?.unwrap_or_default();
    Ok(match ctx.store.cancel_replay(number, &ctx.actor()?)?.state {
        ReplayState::Done => done(Tone::Busy, format!("Replay {number} had finished already."), "endpoints"),
        _ => done(Tone::Good, format!("Replay {number} is cancelled."), "endpoints"),
    })
}

pub(crate) fn ask(ctx: &PageContext<'_>, failure: Option<Problem>) -> Result<Output> {
    let endpoint = ctx.store.endpoint(ctx.fields.text("endpoint"))?;
    let is_filled = ["count", "plan", "since", "aggregate", "id"].iter().any(|field| ctx.fields.has(field));
    let count = || read(ctx).and_then(|(at, replay)| Ok((at, ctx.store.plan_replay(&replay)?)));
    let (counted, problem) = match is_filled.then(count).transpose() {
        Ok(counted) => (counted, failure),
        Err(error) => (None, Some(error.into())),
    };
    let has_window = endpoint.settings.idempotency_window.is_some();
    let form = ReplayForm { ctx, endpoint: endpoint.name(), has_window, counted, problem };
    Ok(PageBody::new("Replay", &form)?.with_status_of(form.problem.as_ref()).into())
}

/// The filters as one text. The form carries those that were counted, so that an edit shows.
fn filter_text(ctx: &PageContext<'_>) -> String {
    link("", &ctx.fields.only(FILTERS))
}

fn is_as_counted(ctx: &PageContext<'_>) -> bool {
    !ctx.fields.has("count") && ctx.fields.text("filters") == filter_text(ctx)
}

/// The replay, and the time from which "2h" counts: that of the count, so that it still means the same events.
fn read(ctx: &PageContext<'_>) -> Result<(Time, Replay)> {
    let fields = &ctx.fields;
    let (counted_at, planned) = if is_as_counted(ctx) { (fields.number("at")?, ctx.planned()?) } else { (None, None) };
    let at = counted_at.and_then(|at| at.try_into().ok()).map_or(ctx.now, Time);
    let mut replay = Replay::to(fields.text("endpoint"))
        .during(TimeRange::parse(fields.get("since"), fields.get("until"), at)?)
        .ids(fields.text("id").split([' ', ',']).filter(|id| !id.is_empty()))
        .past_idempotency_window(fields.has("consent"))
        .as_planned(planned);
    if let Some((kind, id)) = fields.aggregate()? {
        replay = replay.aggregate(kind, id);
    }
    // With no key, an unfinished replay with the same filters would stand in for this one, though it has fewer events.
    replay = fields.get("once").into_iter().fold(replay, Replay::key);
    Ok((at, fields.get("type").into_iter().fold(replay, Replay::event_type)))
}

/// The replay is in the file, so the chores finish what this thread cannot.
fn queue_in_background(store: Store, number: u64) {
    let warn = move |error: &dyn std::fmt::Display| tracing::warn!(number, %error, "a replay is left to the chores");
    let queue = move || drop(store.continue_replay(number, |_| true).inspect_err(|error| warn(error)));
    if let Err(error) = threads::detach("replay", queue) {
        warn(&error);
    }
}
