//! The first page: whether all is well, what is stuck, and what to press.

use std::collections::HashSet;

use askama::Template;

use super::charts::{self, SPANS};
use super::summary::{Help, StatusSummary};
use super::untaken::{UntakenEvents, has_no_handler, is_behind};
use crate::Result;
use crate::dashboard::chart::Chart;
use crate::dashboard::context::PageContext;
use crate::dashboard::response::{Output, PageBody};
use crate::dashboard::words::{self, Tone};
use crate::limits::dashboard::EXAMPLES;
use crate::ops::{Alert, EndpointState, EventState, SourceStatus, Status, Stuck};
use crate::tables::alerts::{AlertKind, Subject};

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    ctx: &'a PageContext<'a>,
    status: &'a Status,
    summary: StatusSummary,
    untaken: UntakenEvents,
    /// Until the first event or message.
    first_steps: Option<Welcome>,
    span: &'a str,
    charts: [Chart; 3],
}

#[derive(Template)]
#[template(path = "welcome.html")]
struct Welcome {
    has_endpoint: bool,
    is_alone: bool,
}

impl Overview<'_> {
    /// When an endpoint is in trouble, only its oldest waiting event is shown.
    fn held_up(&self) -> impl Iterator<Item = &Stuck> {
        let mut shown = HashSet::new();
        let is_well =
            |name: &str| self.status.endpoints.iter().any(|it| it.name == name && it.state == EndpointState::Ok);
        let is_news = move |stuck: &&Stuck| {
            stuck.state == EventState::Quarantined || is_well(&stuck.endpoint) || shown.insert(stuck.endpoint.clone())
        };
        self.status.stuck.iter().filter(is_news).take(EXAMPLES)
    }

    fn source_state(&self, source: &SourceStatus) -> (Tone, &'static str) {
        let alert = self.status.alerts.iter().find(|alert| alert.about() == Subject::Source(&source.name));
        match alert.and_then(Alert::kind) {
            None if has_no_handler(source) => (Tone::Warn, "unhandled"),
            None if !is_behind(source) => (Tone::Good, "ok"),
            Some(AlertKind::SourceSilent) => (Tone::Warn, "silent"),
            Some(AlertKind::Quarantine) => (Tone::Bad, "stuck"),
            _ => (Tone::Warn, "behind"),
        }
    }
}

pub(crate) fn show(ctx: &PageContext<'_>) -> Result<Output> {
    let status = ctx.store.status()?;
    let has_endpoint = !status.endpoints.is_empty();
    let is_alone = !has_endpoint && status.sources.is_empty() && status.alerts.is_empty();
    let is_unused = status.types.is_empty() && status.inbox.last_received_at.is_none();
    let first_steps = is_unused.then_some(Welcome { has_endpoint, is_alone });
    if let Some(welcome) = first_steps.as_ref().filter(|_| is_alone) {
        return Ok(PageBody::new("Overview", welcome)?.into());
    }
    let untaken = UntakenEvents::of(&status, &ctx.store.endpoints()?);
    let summary = StatusSummary::on(&status, &untaken);
    let span = SPANS.iter().find(|span| span.name == ctx.fields.text("span")).unwrap_or(&SPANS[0]);
    let charts = charts::draw(span, &ctx.store.history(span.history)?, &status);
    let page = Overview { ctx, status: &status, summary, untaken, first_steps, span: span.name, charts };
    let title = if page.summary.tone == Tone::Good { "Overview" } else { "Needs attention" };
    Ok(PageBody::new(title, &page)?.into())
}
