//! The first page: whether all is well, what is stuck, and what to press.

use std::collections::HashSet;

use askama::Template;

use super::charts::{self, SPANS};
use super::summary::{Help, StatusSummary};
use crate::Result;
use crate::dashboard::chart::Chart;
use crate::dashboard::context::PageContext;
use crate::dashboard::fields::link;
use crate::dashboard::response::{Output, PageBody};
use crate::dashboard::words::{self, Tone};
use crate::limits::dashboard::EXAMPLES;
use crate::ops::{EventState, Health, Status, Stuck};

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    ctx: &'a PageContext<'a>,
    status: &'a Status,
    summary: StatusSummary,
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
        let is_well = |name: &str| {
            self.status.endpoints.iter().any(|it| it.name == name && it.state >= Health::Stuck && !it.paused)
        };
        let is_news = move |stuck: &&Stuck| {
            stuck.state == EventState::Quarantined || is_well(&stuck.endpoint) || shown.insert(stuck.endpoint.clone())
        };
        self.status.stuck.iter().filter(is_news).take(EXAMPLES)
    }

    /// Each row is a name, its page, its state, and how many wait, for how long, and how many are stuck.
    fn sending_to(&self) -> Parties<'_> {
        Parties::of(self.status.endpoints.iter().map(|it| {
            let (backlog, page) = (&it.figures.backlog, format!("endpoints#endpoint-{}", it.name));
            (&*it.name, page, it.state, (backlog.due(), backlog.oldest_pending_seconds, backlog.quarantined))
        }))
    }

    fn receiving_from(&self) -> Parties<'_> {
        Parties::of(self.status.sources.iter().map(|it| {
            let (figures, page) = (&it.figures, link("inbox", &[("source", &it.name)]));
            (&*it.name, page, it.state, (figures.pending, figures.oldest_pending_seconds, figures.quarantined))
        }))
    }

    fn untaken(&self) -> (String, u64) {
        let types = &self.status.untaken_types;
        let events = types.iter().filter_map(|name| self.status.types.get(name)).map(|it| it.unwanted).sum();
        (words::list(&types[..types.len().min(EXAMPLES)]), events)
    }
}

type Party<'a> = (&'a str, String, Health, (u64, f64, u64));

/// The endpoints or the sources: those that need a person, the worst first, and a count of the rest.
struct Parties<'a> {
    unwell: Vec<Party<'a>>,
    well: u64,
}

impl<'a> Parties<'a> {
    fn of(all: impl Iterator<Item = Party<'a>>) -> Self {
        let (well, mut unwell): (Vec<_>, Vec<_>) = all.partition(|party| party.2.is_well());
        unwell.sort_by_key(|party| party.2);
        Self { unwell, well: well.len() as u64 }
    }
}

pub(crate) fn show(ctx: &PageContext<'_>) -> Result<Output> {
    let status = ctx.store.status()?;
    let has_endpoint = !status.endpoints.is_empty();
    let is_alone = !has_endpoint && status.sources.is_empty() && status.troubles.is_empty();
    let is_unused = status.types.is_empty() && status.inbox.last_received_at.is_none();
    let first_steps = is_unused.then_some(Welcome { has_endpoint, is_alone });
    if let Some(welcome) = first_steps.as_ref().filter(|_| is_alone) {
        return Ok(PageBody::new("Overview", welcome)?.into());
    }
    let summary = StatusSummary::on(&status);
    let span = SPANS.iter().find(|span| span.name == ctx.fields.text("span")).unwrap_or(&SPANS[0]);
    let charts = charts::draw(span, &ctx.store.history(span.history)?, &status);
    let page = Overview { ctx, status: &status, summary, first_steps, span: span.name, charts };
    let title = if page.summary.tone == Tone::Good { "Overview" } else { "Needs attention" };
    Ok(PageBody::new(title, &page)?.into())
}
