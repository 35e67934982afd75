//! Signing in and out, and the answer to those who have not.

use askama::Template;
use http::header::{RETRY_AFTER, SET_COOKIE, WWW_AUTHENTICATE};
use http::{Response, StatusCode};

use super::access::{Denied, is_cross_site};
use super::context::{AppState, PageContext};
use super::fields::{FormFields, link};
use super::layout;
use super::request::RequestView;
use super::response::{self, Output, PageBody, Problem};
use crate::Result;
use crate::limits::dashboard::GUESS_INTERVAL;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    prefix: &'a str,
    next: &'a str,
    problem: Option<&'a Problem>,
}

/// `next` is the page to go to once signed in.
pub(super) fn answer(
    state: &AppState,
    request: &RequestView<'_>,
    fields: &FormFields,
    next: &str,
) -> Result<Response<Vec<u8>>> {
    if request.is_read() && !fields.has("token") {
        let failed = [Denied::WrongToken, Denied::TooManyTries].into_iter().find(|why| fields.has(code(*why)));
        return form(state, next, failed.map(explain).as_ref());
    }
    if !request.is_read() && is_cross_site(request) {
        return form(state, next, Some(&response::cross_site()));
    }
    let typed = fields.text("token");
    let token = if request.is_read() { state.auth.token_in_link(typed) } else { typed.to_owned() };
    match state.auth.check(&token, request) {
        Ok(identity) => {
            let cookie = state.auth.sessions.begin(identity, request)?;
            Ok(response::with(response::redirect(&state.prefix, next), SET_COOKIE, &cookie))
        }
        // A link's token must leave the address bar, even a wrong one.
        Err(why) if request.is_read() => Ok(response::redirect(&state.prefix, &link("sign-in", &[(code(why), "1")]))),
        Err(why) => Ok(challenge(form(state, next, Some(&explain(why)))?, why)),
    }
}

pub(super) fn sign_out(ctx: &PageContext<'_>) -> Result<Output> {
    let cookie = ctx.state.auth.sessions.end(ctx.request);
    Ok(Output::Raw(response::with(response::redirect(&ctx.state.prefix, "sign-in"), SET_COOKIE, &cookie)))
}

/// Sends a browser to the sign-in page, and from there back to `page`.
pub(super) fn redirect_to_form(state: &AppState, page: &str, query: &str) -> Response<Vec<u8>> {
    let next = if query.is_empty() { page.to_owned() } else { format!("{page}?{query}") };
    response::redirect(
        &state.prefix,
        &if next.is_empty() { "sign-in".into() } else { link("sign-in", &[("next", &next)]) },
    )
}

pub(super) fn refuse(
    state: &AppState,
    request: &RequestView<'_>,
    fields: &FormFields,
    why: Denied,
) -> Result<Response<Vec<u8>>> {
    let problem = explain(why);
    // A person whose session ended while a form was open.
    let is_browser = request.header("accept").is_some_and(|accept| accept.contains("text/html"));
    let response = if is_browser {
        let page = page(state, "", Some(&problem))?;
        layout::signed_out(&state.prefix, &if is_own_post(request) { page.keeping(fields)? } else { page })
    } else {
        response::plain(problem.status, &format!("{} {}", problem.cause, problem.way_out))
    };
    Ok(challenge(response, why))
}

/// Whether what a request holds was typed in one of our forms. Another site must not put its text on our pages.
pub(super) fn is_own_post(request: &RequestView<'_>) -> bool {
    !request.is_read() && !is_cross_site(request)
}

fn form(state: &AppState, next: &str, problem: Option<&Problem>) -> Result<Response<Vec<u8>>> {
    Ok(layout::signed_out(&state.prefix, &page(state, next, problem)?))
}

fn page(state: &AppState, next: &str, problem: Option<&Problem>) -> Result<PageBody> {
    Ok(PageBody::new("Sign in", &SignIn { prefix: &state.prefix, next, problem })?.with_status_of(problem))
}

fn challenge(response: Response<Vec<u8>>, why: Denied) -> Response<Vec<u8>> {
    match why {
        Denied::TooManyTries => response::with(response, RETRY_AFTER, &GUESS_INTERVAL.as_secs().to_string()),
        Denied::Unknown | Denied::WrongToken => response::with(response, WWW_AUTHENTICATE, "Bearer realm=\"sealpost\""),
    }
}

fn explain(why: Denied) -> Problem {
    let (status, cause, way_out) = match why {
        Denied::Unknown => (StatusCode::UNAUTHORIZED, "You are not signed in.", "Sign in, or send a Bearer token."),
        Denied::WrongToken => (StatusCode::UNAUTHORIZED, "That token is not right.", "Paste the whole of it again."),
        Denied::TooManyTries => {
            (StatusCode::TOO_MANY_REQUESTS, "Too many wrong tokens were tried.", "Wait a minute, then try again.")
        }
    };
    Problem::new(status, cause, way_out)
}

fn code(why: Denied) -> &'static str {
    if why == Denied::TooManyTries { "wait" } else { "wrong" }
}
