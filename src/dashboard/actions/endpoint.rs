//! Pausing, resuming and testing an endpoint.

use askama::Template;

use crate::Result;
use crate::dashboard::reply::{Page, Reply, done};
use crate::dashboard::visit::Visit;
use crate::dashboard::words::{self, Tone};

#[derive(Template)]
#[template(path = "pause.html")]
struct Pause<'a> {
    visit: &'a Visit<'a>,
    name: &'a str,
}

pub(crate) fn ask_pause(visit: &Visit<'_>) -> Result<Reply> {
    let endpoint = visit.store.endpoint(visit.fields.text("endpoint"))?;
    Ok(Page::new("Pause", &Pause { visit, name: endpoint.name() })?.into())
}

pub(crate) fn pause(visit: &Visit<'_>) -> Result<Reply> {
    let name = visit.fields.text("endpoint");
    visit.store.pause_endpoint(name, &visit.actor())?;
    Ok(done(Tone::Good, format!("{name} is paused. Its events wait until you resume it."), "endpoints"))
}

pub(crate) fn resume(visit: &Visit<'_>) -> Result<Reply> {
    let name = visit.fields.text("endpoint");
    visit.store.resume_endpoint(name, &visit.actor())?;
    Ok(done(Tone::Good, format!("{name} is running. What has waited is now sent."), "endpoints"))
}

pub(crate) fn test(visit: &Visit<'_>) -> Result<Reply> {
    let found = visit.store.endpoint(visit.fields.text("endpoint"))?.test();
    let (name, took) = (&found.endpoint, words::millis(found.took_ms.unsigned_abs()));
    Ok(match found.failed {
        None => done(Tone::Good, format!("{name} works: a test event was {} in {took}.", found.detail), "endpoints"),
        Some(step) => done(Tone::Bad, format!("The test of {name} failed ({step}): {}", found.detail), "endpoints"),
    })
}
