//! A replay: choose the events, see their count, give a reason.

use std::thread;

use askama::Template;

use crate::dashboard::fields::link;
use crate::dashboard::reply::{Page, Problem, Reply, done};
use crate::dashboard::visit::Visit;
use crate::dashboard::words::{self, Tone};
use crate::ops::{Replay, ReplayPlan, ReplayState, Time, TimeRange};
use crate::{Error, Result, Store};

#[derive(Template)]
#[template(path = "replay.html")]
struct Form<'a> {
    visit: &'a Visit<'a>,
    endpoint: &'a str,
    has_window: bool,
    /// Where the confirmation goes, and what it would send.
    counted: Option<(String, ReplayPlan)>,
    problem: Option<Problem>,
}

impl Form<'_> {
    fn left_out(&self, plan: &ReplayPlan) -> Vec<String> {
        let left = &plan.left_out;
        let causes = [
            (left.undelivered, "not yet delivered for the first time"),
            (left.skipped, "that someone skipped"),
            (left.erased, "whose content was erased"),
            (left.unsubscribed, "not meant for this endpoint"),
            (left.refused, "whose content breaks a rule"),
        ];
        let met = causes.into_iter().filter(|(count, _)| *count > 0);
        met.map(|(count, cause)| format!("{} {cause}", words::count(count, "event"))).collect()
    }
}

pub(crate) fn ask(visit: &Visit<'_>) -> Result<Reply> {
    form(visit, None)
}

pub(crate) fn start(visit: &Visit<'_>) -> Result<Reply> {
    let started = match read(visit).and_then(|(replay, _)| visit.store.start_replay(&replay, &visit.actor())) {
        Ok(started) => started,
        Err(refusal) => return form(visit, Some(refusal)),
    };
    queue_in_background(visit.store.clone(), started.number);
    let events = words::count(started.events, "event");
    Ok(done(
        Tone::Good,
        format!("Replay {} is sending {events} to {} again.", started.number, started.endpoint),
        "endpoints",
    ))
}

pub(crate) fn cancel(visit: &Visit<'_>) -> Result<Reply> {
    let number = visit.fields.number("replay")?.unwrap_or_default();
    Ok(match visit.store.cancel_replay(number, &visit.actor())?.state {
        ReplayState::Done => done(Tone::Busy, format!("Replay {number} had finished already."), "endpoints"),
        _ => done(Tone::Good, format!("Replay {number} is cancelled."), "endpoints"),
    })
}

fn form(visit: &Visit<'_>, refusal: Option<Error>) -> Result<Reply> {
    let endpoint = visit.store.endpoint(visit.fields.text("endpoint"))?;
    let is_filled = ["count", "since", "aggregate", "id"].iter().any(|field| visit.fields.has(field));
    let (counted, failure) = match is_filled.then(|| count(visit)).transpose() {
        Ok(counted) => (counted, None),
        Err(error) => (None, Some(error)),
    };
    let (has_window, problem) = (endpoint.settings.idempotency_window.is_some(), refusal.or(failure).map(Into::into));
    let form = Form { visit, endpoint: endpoint.name(), has_window, counted, problem };
    Ok(Page::new("Replay", &form)?.despite(form.problem.as_ref()).into())
}

/// The confirmation names fixed times, so that "2h" still means the events that were counted.
fn count(visit: &Visit<'_>) -> Result<(String, ReplayPlan)> {
    let (replay, range) = read(visit)?;
    let since = range.since.map(|time| time.to_string()).unwrap_or_default();
    let until = range.until.unwrap_or(Time(visit.now.0 + 1)).to_string();
    let mut fields = visit.fields.only(&["endpoint", "aggregate", "id", "type", "consent"]);
    fields.extend([("since", since.as_str()), ("until", until.as_str())]);
    Ok((link("replay", &fields), visit.store.plan_replay(&replay)?))
}

fn read(visit: &Visit<'_>) -> Result<(Replay, TimeRange)> {
    let fields = &visit.fields;
    let range = visit.time_range()?;
    let mut replay = Replay::to(fields.text("endpoint"))
        .during(range)
        .ids(fields.text("id").split([' ', ',']).filter(|id| !id.is_empty()))
        .past_idempotency_window(fields.has("consent"));
    if let Some((kind, id)) = fields.aggregate()? {
        replay = replay.aggregate(kind, id);
    }
    Ok((fields.get("type").into_iter().fold(replay, Replay::event_type), range))
}

/// The replay is in the file, so the chores finish what this thread cannot.
fn queue_in_background(store: Store, number: u64) {
    let warn = move |error: &dyn std::fmt::Display| tracing::warn!(number, %error, "a replay is left to the chores");
    let queue = move || store.continue_replay(number, |_| true).inspect_err(|error| warn(error));
    if let Err(error) = thread::Builder::new().name("sealpost-replay".into()).spawn(queue) {
        warn(&error);
    }
}
