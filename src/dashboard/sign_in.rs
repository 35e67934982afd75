//! Signing in and out, and the answer to those who have not.

use askama::Template;
use http::header::{RETRY_AFTER, SET_COOKIE, WWW_AUTHENTICATE};
use http::{Response, StatusCode};

use super::access::{Denied, is_cross_site};
use super::fields::{Fields, link};
use super::reply::{self, Page, Problem, Reply};
use super::visit::{Asked, Visit};
use super::{Site, layout, routes};
use crate::Result;
use crate::limits::dashboard::GUESS_INTERVAL;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    prefix: &'a str,
    next: &'a str,
    problem: Option<&'a Problem>,
}

pub(super) fn answer(site: &Site, asked: &Asked<'_>, fields: &Fields) -> Result<Response<Vec<u8>>> {
    let next = own_page(fields.text("next"));
    if asked.is_read() && !fields.has("token") {
        let failed = [Denied::WrongToken, Denied::TooManyTries].into_iter().find(|why| fields.has(code(*why)));
        return form(site, next, failed.map(explain).as_ref());
    }
    if !asked.is_read() && is_cross_site(asked) {
        return form(site, next, Some(&routes::cross_site()));
    }
    match site.gate.check(fields.text("token"), asked) {
        Ok(holder) => {
            let cookie = site.gate.sessions.begin(holder, asked)?;
            Ok(reply::with(reply::redirect(&site.prefix, next), SET_COOKIE, &cookie))
        }
        // A link's token must leave the address bar, even a wrong one.
        Err(why) if asked.is_read() => Ok(reply::redirect(&site.prefix, &link("sign-in", &[(code(why), "1")]))),
        Err(why) => Ok(challenge(form(site, next, Some(&explain(why)))?, why)),
    }
}

pub(super) fn sign_out(visit: &Visit<'_>) -> Result<Reply> {
    let cookie = visit.site.gate.sessions.end(visit.asked);
    Ok(Reply::Raw(reply::with(reply::redirect(&visit.site.prefix, "sign-in"), SET_COOKIE, &cookie)))
}

/// Sends a browser to the sign-in page, and from there back to `page`.
pub(super) fn detour(site: &Site, page: &str, query: &str) -> Response<Vec<u8>> {
    let next = if query.is_empty() { page.to_owned() } else { format!("{page}?{query}") };
    reply::redirect(&site.prefix, &if next.is_empty() { "sign-in".into() } else { link("sign-in", &[("next", &next)]) })
}

pub(super) fn refuse(site: &Site, asked: &Asked<'_>, why: Denied) -> Result<Response<Vec<u8>>> {
    let problem = explain(why);
    // A person whose session ended while a form was open.
    let is_browser = asked.header("accept").is_some_and(|accept| accept.contains("text/html"));
    let response = if is_browser {
        form(site, "", Some(&problem))?
    } else {
        reply::plain(problem.status, &format!("{} {}", problem.cause, problem.way_out))
    };
    Ok(challenge(response, why))
}

fn form(site: &Site, next: &str, problem: Option<&Problem>) -> Result<Response<Vec<u8>>> {
    let body = SignIn { prefix: &site.prefix, next, problem };
    Ok(layout::bare(&site.prefix, &Page::new("Sign in", &body)?.despite(problem)))
}

fn challenge(response: Response<Vec<u8>>, why: Denied) -> Response<Vec<u8>> {
    match why {
        Denied::TooManyTries => reply::with(response, RETRY_AFTER, &GUESS_INTERVAL.as_secs().to_string()),
        Denied::Unknown | Denied::WrongToken => reply::with(response, WWW_AUTHENTICATE, "Bearer realm=\"sealpost\""),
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

/// `next` if it is one of our pages, and otherwise the overview.
fn own_page(next: &str) -> &str {
    let page = next.split('?').next().unwrap_or_default();
    if routes::is_page(page) && next.chars().all(|c| c.is_ascii_graphic()) { next } else { "" }
}
