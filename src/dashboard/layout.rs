//! What goes around every page: the frame, the style and the headers.

use std::sync::LazyLock;

use askama::Template;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS};
use http::{Response, StatusCode};
use sha2::{Digest, Sha256};

use super::reply::{self, Notice, Page, Reply};
use super::routes::{Refresh, Route};
use super::visit::Visit;
use super::words;
use crate::Result;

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

const TABS: [(&str, &str); 7] = [
    ("", "Overview"),
    ("events", "Events"),
    ("inbox", "Inbox"),
    ("quarantine", "Quarantine"),
    ("endpoints", "Endpoints"),
    ("reconciliation", "Reconciliation"),
    ("audit", "Audit log"),
];

#[derive(Template)]
#[template(path = "layout.html")]
struct Frame<'a> {
    prefix: &'a str,
    page: &'a Page,
    /// The sign-in page has none.
    visit: Option<&'a Visit<'a>>,
    tab: Option<&'a str>,
    refresh: Refresh,
    notice: Option<Notice>,
}

impl Frame<'_> {
    fn style(&self) -> &str {
        &STYLE
    }

    fn is_open(&self, tab: &str) -> bool {
        self.tab == Some(tab)
    }

    fn respond(&self) -> Response<Vec<u8>> {
        match reply::render(self) {
            Ok(html) => reply::typed(self.page.status, "text/html; charset=utf-8", html),
            Err(error) => reply::plain(StatusCode::INTERNAL_SERVER_ERROR, &error.one_line()),
        }
    }
}

pub(super) fn bare(prefix: &str, page: &Page) -> Response<Vec<u8>> {
    Frame { prefix, page, visit: None, tab: None, refresh: Refresh::Never, notice: None }.respond()
}

pub(super) fn framed(visit: &Visit<'_>, route: Option<&Route>, page: &Page) -> Response<Vec<u8>> {
    // A refresh in another tab must not take the notice from the page that waits for it.
    let session = visit.person.session.as_ref().filter(|_| visit.asked.header("x-refresh").is_none());
    let is_settled = visit.asked.is_read() && page.status.is_success();
    Frame {
        prefix: &visit.site.prefix,
        page,
        visit: Some(visit),
        tab: route.map(|route| route.tab),
        refresh: route.filter(|_| is_settled).map_or(Refresh::Never, |route| route.refresh),
        notice: session.and_then(|session| session.notice.lock().take()),
    }
    .respond()
}

pub(super) fn script(_: &Visit<'_>) -> Result<Reply> {
    Ok(Reply::Raw(reply::typed(StatusCode::OK, "text/javascript; charset=utf-8", include_str!("assets/refresh.js"))))
}

pub(super) fn harden(response: Response<Vec<u8>>) -> Response<Vec<u8>> {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY.as_str()),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (X_FRAME_OPTIONS, "DENY"),
        // With "no-referrer", our own forms would arrive with `Origin: null`.
        (REFERRER_POLICY, "same-origin"),
    ];
    headers.into_iter().fold(response, |response, (name, value)| reply::with(response, name, value))
}
