//! Each endpoint with its buttons, and the latest replays.

use askama::Template;

use crate::dashboard::context::PageContext;
use crate::dashboard::response::{Output, PageBody};
use crate::dashboard::words;
use crate::limits::dashboard::GROUPS;
use crate::ops::{EndpointStatus, Health, ReplayProgress, ReplayState};
use crate::outbox::endpoint::Kind;
use crate::{Endpoint, Result};

#[derive(Template)]
#[template(path = "endpoints.html")]
struct Endpoints<'a> {
    ctx: &'a PageContext<'a>,
    /// Each with its host, or what else its events go to, and whether the file has all that a test needs.
    endpoints: Vec<(EndpointStatus, Option<String>, bool)>,
    replays: Vec<ReplayProgress>,
    may_pause_all: bool,
}

pub(crate) fn show(ctx: &PageContext<'_>) -> Result<Output> {
    let settings = ctx.store.endpoints()?;
    let with_host = |status: EndpointStatus| {
        let endpoint = settings.iter().find(|endpoint| endpoint.name() == status.name);
        (status, endpoint.and_then(host), endpoint.and_then(Endpoint::display_url).is_some())
    };
    let status = ctx.store.status()?;
    let may_pause_all = ctx.may_operate() && status.paused.is_none();
    let endpoints = status.endpoints.into_iter().map(with_host).collect();
    Ok(PageBody::new("Endpoints", &Endpoints { ctx, endpoints, replays: ctx.store.replays(GROUPS)?, may_pause_all })?
        .into())
}

/// Without the path, which for a chat service's webhook is the secret.
fn host(endpoint: &Endpoint) -> Option<String> {
    if matches!(endpoint.settings.kind, Kind::Custom(_)) {
        return None;
    }
    let url = endpoint.destination();
    Some(if url.contains("://") { url.split('/').take(3).collect::<Vec<_>>().join("/") } else { url })
}
