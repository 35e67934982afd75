//! What a page or an action answers with.

use std::io;

use askama::Template;
use http::header::{CONTENT_TYPE, LOCATION};
use http::{HeaderName, HeaderValue, Response, StatusCode};

use super::fields::FormFields;
use super::words;
pub(super) use crate::text::plain_response as plain;
use crate::{Error, Result};

pub(super) enum Output {
    Page(PageBody),
    Done(Done),
    Raw(Response<Vec<u8>>),
}

/// The part of a page that the layout goes around.
pub(super) struct PageBody {
    pub(super) status: StatusCode,
    pub(super) title: String,
    pub(super) body: String,
}

impl PageBody {
    pub(super) fn new(title: impl Into<String>, body: &impl Template) -> Result<Self> {
        Ok(Self { status: StatusCode::OK, title: title.into(), body: render(body)? })
    }

    /// For a page that answers a form and has no form of its own: adds what was typed, so that it can be copied.
    pub(super) fn keeping(self, fields: &FormFields) -> Result<Self> {
        Ok(Self { body: self.body + &render(&Typed { typed: fields.only(&["payload", "patch", "reason"]) })?, ..self })
    }

    /// For a form that comes back with what is wrong.
    pub(super) fn with_status_of(self, problem: Option<&Problem>) -> Self {
        Self { status: problem.map_or(self.status, |problem| problem.status), ..self }
    }
}

#[derive(Template)]
#[template(path = "typed.html")]
struct Typed<'a> {
    typed: Vec<(&'a str, &'a str)>,
}

impl From<PageBody> for Output {
    fn from(page: PageBody) -> Self {
        Self::Page(page)
    }
}

/// An action is over: what to say, and on which page.
#[derive(Clone)]
pub(super) struct Done {
    pub(super) flash: Flash,
    pub(super) page: String,
}

/// A message that the next page shows once.
#[derive(Clone)]
pub(super) struct Flash {
    pub(super) tone: words::Tone,
    pub(super) text: String,
}

pub(super) fn done(tone: words::Tone, text: impl Into<String>, page: impl Into<String>) -> Output {
    Output::Done(Done { flash: Flash { tone, text: text.into() }, page: page.into() })
}

/// Why something could not be done, and the way out.
#[derive(Template)]
#[template(path = "problem.html")]
pub(super) struct Problem {
    pub(super) status: StatusCode,
    pub(super) cause: String,
    pub(super) way_out: String,
}

impl Problem {
    pub(super) fn new(status: StatusCode, cause: impl Into<String>, way_out: impl Into<String>) -> Self {
        Self { status, cause: cause.into(), way_out: way_out.into() }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (status, remedy) = match error {
            Error::Invalid { remedy, .. } => (StatusCode::BAD_REQUEST, remedy),
            Error::NotFound { remedy, .. } => (StatusCode::NOT_FOUND, remedy),
            Error::Refused { .. } => (StatusCode::BAD_REQUEST, None),
            Error::Changed => (StatusCode::CONFLICT, None),
            _ => {
                tracing::error!(error = error.one_line(), "the dashboard could not answer");
                (StatusCode::SERVICE_UNAVAILABLE, None)
            }
        };
        let message = error.to_string();
        let (cause, way_out) = message.rsplit_once("\n  ").unwrap_or((&message, "try again"));
        Self::new(status, words::sentence(cause), words::sentence(remedy.map(words::remedy).unwrap_or(way_out)))
    }
}

pub(super) fn render(template: &impl Template) -> Result<String> {
    template.render().map_err(|error| Error::io("cannot render a page", io::Error::other(error)))
}

pub(super) fn typed(status: StatusCode, content_type: &'static str, body: impl Into<Vec<u8>>) -> Response<Vec<u8>> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// `page` is relative, and is put under the prefix, so no redirect leaves the dashboard.
pub(super) fn redirect(prefix: &str, page: &str) -> Response<Vec<u8>> {
    with(plain(StatusCode::SEE_OTHER, "see other"), LOCATION, &format!("{prefix}/{page}"))
}

pub(super) fn with(mut response: Response<Vec<u8>>, name: HeaderName, value: &str) -> Response<Vec<u8>> {
    match HeaderValue::from_str(value) {
        Ok(value) => drop(response.headers_mut().insert(name, value)),
        Err(_) => tracing::error!(%name, "the dashboard made a header that cannot be sent"),
    }
    response
}

pub(super) fn cross_site() -> Problem {
    Problem::new(
        StatusCode::FORBIDDEN,
        "This form is out of date, or came from another site, so nothing was changed.",
        "Open the page again. If this keeps happening behind a proxy, have it pass on the Host header.",
    )
}
