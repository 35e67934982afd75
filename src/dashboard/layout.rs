//! What goes around every page: the navigation, the style and the headers.

use std::sync::LazyLock;

use askama::Template;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS};
use http::{Response, StatusCode};
use sha2::{Digest, Sha256};

use super::context::PageContext;
use super::response::{self, Flash, Output, PageBody};
use super::words;
use crate::Result;
use crate::ops::AuditFilter;
use crate::tables::pause::{self, Pause};
use crate::tables::peers;

/// It is in each page, so that the sign-in page needs no other route. A browser hashes it with plain line ends.
static STYLE: LazyLock<String> = LazyLock::new(|| {
    [include_str!("assets/base.css"), include_str!("assets/parts.css"), include_str!("assets/charts.css")]
        .concat()
        .replace('\r', "")
});

static POLICY: LazyLock<String> = LazyLock::new(|| {
    format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'self'; connect-src 'self'; img-src data:; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
        STANDARD.encode(Sha256::digest(&*STYLE))
    )
});

/// The tabs, by what the owner is doing, each with its pages. A tab leads to its first.
const TABS: [(&str, &[(&str, &str)]); 5] = [
    ("Overview", &[("", "Overview")]),
    ("Look up", &[("events", "Events"), ("inbox", "Inbox")]),
    ("Repair", &[("quarantine", "Quarantine"), ("reconciliation", "Reconciliation")]),
    ("Connections", &[("endpoints", "Endpoints"), ("peers", "Peers"), ("contracts", "Contracts")]),
    ("Audit log", &[("audit", "Audit log")]),
];

/// Whether a page keeps itself up to date.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Refresh {
    /// It asks a question, which must not change while it is read.
    Never,
    /// It has fields, which a reload would empty.
    ByScript,
    /// By script or, where there is none, by reloading.
    Always,
}

#[derive(Template)]
#[template(path = "layout.html")]
struct PageLayout<'a> {
    prefix: &'a str,
    page: &'a PageBody,
    /// The sign-in page has none.
    ctx: Option<&'a PageContext<'a>>,
    tab: Option<&'a str>,
    refresh: Refresh,
    flash: Option<Flash>,
    paused: Option<Pause>,
    /// Why this file sends nothing, and the command that changes that.
    not_live: Option<(&'static str, &'static str)>,
}

impl PageLayout<'_> {
    fn style(&self) -> &str {
        &STYLE
    }

    fn is_open(&self, tab: &str) -> bool {
        self.tab == Some(tab)
    }

    fn has_open(&self, pages: &[(&str, &str)]) -> bool {
        pages.iter().any(|(name, _)| self.is_open(name))
    }

    /// Changes with each entry of the audit log, after which a flash message may no longer be true.
    fn last_change(&self, ctx: &PageContext<'_>) -> u64 {
        let last = ctx.store.audit_log(&AuditFilter { limit: 1, ..AuditFilter::default() });
        last.ok().and_then(|entries| Some(entries.first()?.number)).unwrap_or(0)
    }

    /// Most files have no peers, and no need of that page.
    fn is_offered(&self, tab: &str) -> bool {
        tab != "peers"
            || self.is_open(tab)
            || self.ctx.is_some_and(|ctx| ctx.store.read(peers::are_expected).unwrap_or(false))
    }

    fn respond(&self) -> Response<Vec<u8>> {
        match response::render(self) {
            Ok(html) => response::typed(self.page.status, "text/html; charset=utf-8", html),
            Err(error) => response::plain(StatusCode::INTERNAL_SERVER_ERROR, &error.one_line()),
        }
    }
}

pub(super) fn signed_out(prefix: &str, page: &PageBody) -> Response<Vec<u8>> {
    PageLayout {
        prefix,
        page,
        ctx: None,
        tab: None,
        refresh: Refresh::Never,
        flash: None,
        paused: None,
        not_live: None,
    }
    .respond()
}

pub(super) fn signed_in(ctx: &PageContext<'_>, tab: Option<(&str, Refresh)>, page: &PageBody) -> Response<Vec<u8>> {
    // A refresh in another tab must not take the flash message from the page that waits for it.
    let session = ctx.user.session.as_ref().filter(|_| ctx.request.header("x-refresh").is_none());
    let is_settled = ctx.request.is_read() && page.status.is_success();
    PageLayout {
        prefix: &ctx.state.prefix,
        page,
        ctx: Some(ctx),
        tab: tab.map(|(name, _)| name),
        refresh: tab.filter(|_| is_settled).map_or(Refresh::Never, |(_, refresh)| refresh),
        flash: session.and_then(|session| session.flash.lock().take()),
        // If the file cannot be read, the page inside says so.
        paused: ctx.store.read(pause::read).ok().flatten(),
        not_live: ctx.store.role().ok().and_then(|role| role.hindrance()),
    }
    .respond()
}

pub(super) fn empty() -> Output {
    PageBody { status: StatusCode::OK, title: "Notices".to_owned(), body: String::new() }.into()
}

pub(super) fn script(_: &PageContext<'_>) -> Result<Output> {
    Ok(Output::Raw(response::typed(
        StatusCode::OK,
        "text/javascript; charset=utf-8",
        include_str!("assets/refresh.js"),
    )))
}

pub(super) fn add_security_headers(response: Response<Vec<u8>>) -> Response<Vec<u8>> {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY.as_str()),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (X_FRAME_OPTIONS, "DENY"),
        // With "no-referrer", our own forms would arrive with `Origin: null`.
        (REFERRER_POLICY, "same-origin"),
    ];
    headers.into_iter().fold(response, |response, (name, value)| response::with(response, name, value))
}
