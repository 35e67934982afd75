//! Pausing and resuming an endpoint, or all sending.

use super::confirm::Confirm;
use crate::Result;
use crate::dashboard::context::PageContext;
use crate::dashboard::fields::link;
use crate::dashboard::response::{Output, done};
use crate::dashboard::words::Tone;
use crate::ops::Time;
use crate::tables::pause;

pub(crate) fn ask(ctx: &PageContext<'_>) -> Result<Output> {
    let endpoint = ctx.store.endpoint(ctx.fields.text("endpoint"))?;
    let action = &link("pause", &[("endpoint", endpoint.name())]);
    let consequence = "Nothing is sent to it until someone resumes it. Its events wait, and none is lost.";
    let deed = &format!("Pause {}", endpoint.name());
    Confirm { action, back: "endpoints", deed, consequence, ..Confirm::default() }.page(ctx, "Pause", None)
}

pub(crate) fn ask_all(ctx: &PageContext<'_>) -> Result<Output> {
    let consequence =
        "Nothing but alerts is sent to any endpoint until someone resumes it. Events wait, and none is lost.";
    let deed = "Pause all sending";
    Confirm { action: "pause-all", back: "endpoints", deed, consequence, ..Confirm::default() }.page(ctx, deed, None)
}

pub(crate) fn pause(ctx: &PageContext<'_>) -> Result<Output> {
    let name = ctx.fields.text("endpoint");
    let Ok(actor) = ctx.actor() else { return ask(ctx) };
    Ok(match ctx.store.pause_endpoint(name, &actor)? {
        true => done(Tone::Good, format!("{name} is paused. Its events wait until you resume it."), "endpoints"),
        false => done(Tone::Busy, format!("Nothing was changed: {name} was paused already."), "endpoints"),
    })
}

pub(crate) fn resume(ctx: &PageContext<'_>) -> Result<Output> {
    let name = ctx.fields.text("endpoint");
    let mut endpoints = ctx.store.status()?.endpoints.into_iter();
    let paused_at = endpoints.find(|it| it.name == name && it.paused).and_then(|it| it.since);
    let (tone, text) = if is_another_pause(ctx, paused_at) {
        (
            Tone::Warn,
            format!("Nothing was changed: {name} has been resumed and paused again since your page was shown."),
        )
    } else if ctx.store.resume_endpoint(name, &ctx.actor()?)? {
        (Tone::Good, format!("{name} is no longer paused."))
    } else {
        (Tone::Busy, format!("Nothing was changed: {name} was not paused."))
    };
    Ok(done(tone, text, "endpoints"))
}

pub(crate) fn pause_all(ctx: &PageContext<'_>) -> Result<Output> {
    let Ok(actor) = ctx.actor() else { return ask_all(ctx) };
    let (tone, text) = match ctx.store.pause_all(&actor)? {
        true => (Tone::Good, "Paused. Requests that were in flight still finish."),
        false => (Tone::Busy, "Nothing was changed: all sending was paused already."),
    };
    Ok(done(tone, text, "endpoints"))
}

pub(crate) fn resume_all(ctx: &PageContext<'_>) -> Result<Output> {
    let paused_at = ctx.store.read(pause::read)?.map(|pause| pause.since);
    let (tone, text) = if is_another_pause(ctx, paused_at) {
        (Tone::Warn, "Nothing was changed: sending has been resumed and paused again since your page was shown.")
    } else if ctx.store.resume_all(&ctx.actor()?)? {
        (Tone::Good, "Sending has resumed. An endpoint that was paused singly stays so.")
    } else {
        (Tone::Busy, "Nothing was changed: there was no pause of all sending.")
    };
    Ok(done(tone, text, "endpoints"))
}

/// A resume button names the pause that its page showed, by the time when it began.
fn is_another_pause(ctx: &PageContext<'_>, paused_at: Option<Time>) -> bool {
    paused_at.zip(ctx.fields.get("was")).is_some_and(|(at, shown)| at.to_string() != shown)
}
