//! Each endpoint with its buttons, and the latest replays.

use askama::Template;

use crate::dashboard::reply::{Page, Reply};
use crate::dashboard::visit::Visit;
use crate::dashboard::words;
use crate::limits::dashboard::GROUPS;
use crate::ops::{EndpointState, EndpointStatus, ReplayProgress, ReplayState};
use crate::{Endpoint, Result};

#[derive(Template)]
#[template(path = "endpoints.html")]
struct Endpoints<'a> {
    visit: &'a Visit<'a>,
    /// Each with its host, if it has a URL.
    endpoints: Vec<(EndpointStatus, Option<String>)>,
    replays: Vec<ReplayProgress>,
}

pub(crate) fn show(visit: &Visit<'_>) -> Result<Reply> {
    let settings = visit.store.endpoints()?;
    let with_host = |status: EndpointStatus| {
        let host = settings.iter().find(|endpoint| endpoint.name() == status.name).and_then(host);
        (status, host)
    };
    let endpoints = visit.store.status()?.endpoints.into_iter().map(with_host).collect();
    Ok(Page::new("Endpoints", &Endpoints { visit, endpoints, replays: visit.store.replays(GROUPS)? })?.into())
}

/// Without the path, which for a chat service's webhook is the secret.
fn host(endpoint: &Endpoint) -> Option<String> {
    let url = endpoint.display_url()?;
    Some(if url.contains("://") { url.split('/').take(3).collect::<Vec<_>>().join("/") } else { url })
}
