//! Every route, the role that it takes, and the checks that come before it.

use http::header::ALLOW;
use http::{Method, Response, StatusCode};

use super::Role::{self, Admin, Operator, Viewer};
use super::access::{Denied, is_cross_site};
use super::fields::Fields;
use super::reply::{self, Done, Problem, Reply};
use super::visit::{Asked, Visit};
use super::{Site, actions, layout, pages, sign_in};
use crate::Result;
use crate::limits::dashboard::{FIELDS, FORM_BYTES};

type Handler = fn(&Visit<'_>) -> Result<Reply>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Refresh {
    /// It asks a question, which must not change while it is read.
    Never,
    /// It has fields, which a reload would empty.
    ByScript,
    /// By script or, where there is none, by reloading.
    Always,
}

pub(super) struct Route {
    name: &'static str,
    role: Role,
    get: Option<Handler>,
    post: Option<Handler>,
    /// Whether a browser is sent to sign in, where a program gets 401.
    is_page: bool,
    pub(super) tab: &'static str,
    pub(super) refresh: Refresh,
}

const fn page(name: &'static str, tab: &'static str, refresh: Refresh, get: Handler) -> Route {
    Route { name, role: Viewer, get: Some(get), post: None, is_page: true, tab, refresh }
}

const fn file(name: &'static str, get: Handler) -> Route {
    Route { is_page: false, ..page(name, "", Refresh::Never, get) }
}

const fn button(name: &'static str, tab: &'static str, role: Role, post: Handler) -> Route {
    Route { name, role, get: None, post: Some(post), is_page: false, tab, refresh: Refresh::Never }
}

const fn form(name: &'static str, tab: &'static str, role: Role, get: Handler, post: Handler) -> Route {
    Route { get: Some(get), is_page: true, ..button(name, tab, role, post) }
}

/// All but `sign-in` and `healthz`, which need no token.
static ROUTES: &[Route] = &[
    page("", "", Refresh::Always, pages::overview::show),
    page("events", "events", Refresh::ByScript, pages::events::list),
    page("event", "events", Refresh::Always, pages::story::event),
    page("aggregate", "events", Refresh::Always, pages::story::aggregate),
    page("find", "events", Refresh::Never, pages::find::show),
    page("inbox", "inbox", Refresh::ByScript, pages::inbox::list),
    page("message", "inbox", Refresh::Always, pages::story::message),
    page("quarantine", "quarantine", Refresh::Always, pages::quarantine::show),
    page("endpoints", "endpoints", Refresh::Always, pages::endpoints::show),
    page("reconciliation", "reconciliation", Refresh::Always, pages::reconciliation::show),
    page("audit", "audit", Refresh::ByScript, pages::audit::show),
    file("metrics", pages::probes::metrics),
    file("refresh.js", layout::script),
    button("sign-out", "", Viewer, sign_in::sign_out),
    form("retry", "quarantine", Operator, actions::release::ask_retry, actions::release::retry),
    form("skip", "quarantine", Operator, actions::release::ask_skip, actions::release::skip),
    form("amend", "quarantine", Admin, actions::amend::ask, actions::amend::amend),
    form("pause", "endpoints", Operator, actions::endpoint::ask_pause, actions::endpoint::pause),
    button("resume", "endpoints", Operator, actions::endpoint::resume),
    button("test", "endpoints", Operator, actions::endpoint::test),
    form("replay", "endpoints", Admin, actions::replay::ask, actions::replay::start),
    button("cancel-replay", "endpoints", Admin, actions::replay::cancel),
];

fn find(name: &str) -> Option<&'static Route> {
    ROUTES.iter().find(|route| route.name == name)
}

pub(super) fn is_page(name: &str) -> bool {
    find(name).is_some_and(|route| route.is_page)
}

pub(super) fn answer(site: &Site, asked: &Asked<'_>) -> Response<Vec<u8>> {
    admit(site, asked).unwrap_or_else(|error| reply::plain(Problem::from(error).status, "see the log"))
}

fn admit(site: &Site, asked: &Asked<'_>) -> Result<Response<Vec<u8>>> {
    let name = match asked.uri.path().strip_prefix(&site.prefix) {
        // Relative links need the slash.
        Some("") => return Ok(reply::redirect(&site.prefix, "")),
        Some(path) if path.starts_with('/') => &path[1..],
        _ => return Ok(reply::plain(StatusCode::NOT_FOUND, "this path is not under the dashboard's prefix")),
    };
    let is_post = asked.method == Method::POST;
    let form = if is_post { asked.body } else { &[] };
    let Some(fields) = (form.len() <= FORM_BYTES).then(|| Fields::read(form, asked.query())).flatten() else {
        let limit = format!("a form has at most {FORM_BYTES} bytes and {FIELDS} fields");
        return Ok(reply::plain(StatusCode::PAYLOAD_TOO_LARGE, &limit));
    };
    match name {
        "healthz" if asked.is_read() => return Ok(pages::probes::health(&site.store)),
        "sign-in" if asked.is_read() || is_post => return sign_in::answer(site, asked, &fields),
        _ => {}
    }
    match site.gate.identify(asked) {
        Ok(person) => serve(&Visit::new(site, asked, person, fields)?, find(name)),
        Err(Denied::Unknown) if asked.is_read() && is_page(name) => Ok(sign_in::detour(site, name, asked.query())),
        Err(why) => sign_in::refuse(site, asked, why),
    }
}

fn serve(visit: &Visit<'_>, route: Option<&Route>) -> Result<Response<Vec<u8>>> {
    let problem = match route.ok_or_else(no_such_page).and_then(|route| run(visit, route)) {
        Ok(Reply::Page(page)) => return Ok(layout::framed(visit, route, &page)),
        Ok(Reply::Done(done)) => return Ok(report(visit, done)),
        Ok(Reply::Raw(response)) => return Ok(response),
        Err(problem) => problem,
    };
    let response = layout::framed(visit, route, &pages::trouble(&visit.site.prefix, &problem)?);
    Ok(match route.filter(|_| problem.status == StatusCode::METHOD_NOT_ALLOWED) {
        Some(route) => {
            let methods = [route.get.and(Some("GET, HEAD")), route.post.and(Some("POST"))];
            reply::with(response, ALLOW, &methods.into_iter().flatten().collect::<Vec<_>>().join(", "))
        }
        None => response,
    })
}

fn run(visit: &Visit<'_>, route: &Route) -> Result<Reply, Problem> {
    let role = visit.person.holder.role;
    if role < route.role {
        let cause = format!("This takes the {} role, and yours is {role}.", route.role);
        return Err(Problem::new(StatusCode::FORBIDDEN, cause, "Ask someone who has it, or sign in with their token."));
    }
    match (route.get, route.post) {
        (Some(get), _) if visit.asked.is_read() => Ok(get(visit)?),
        (_, Some(post)) if visit.asked.method == Method::POST => {
            // No browser adds a Bearer token by itself, so only a session can be ridden by another site.
            let is_foreign =
                visit.person.session.as_ref().is_some_and(|own| !own.wrote_form(visit.fields.text("csrf")));
            if is_foreign || is_cross_site(visit.asked) {
                return Err(cross_site());
            }
            Ok(visit.site.presses.once(visit, || post(visit))?)
        }
        _ => Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "This address does not work that way.", FROM_THE_TOP)),
    }
}

/// A browser goes on to a page that it may reload. A program gets the words.
fn report(visit: &Visit<'_>, done: Done) -> Response<Vec<u8>> {
    let Some(session) = &visit.person.session else { return reply::plain(StatusCode::OK, &done.notice.text) };
    *session.notice.lock() = Some(done.notice);
    reply::redirect(&visit.site.prefix, &done.page)
}

const FROM_THE_TOP: &str = "Start again from the overview.";

fn no_such_page() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "There is no such page.", FROM_THE_TOP)
}

pub(super) fn cross_site() -> Problem {
    Problem::new(
        StatusCode::FORBIDDEN,
        "This form is out of date, or came from another site, so nothing was changed.",
        "Open the page again. If this keeps happening behind a proxy, have it pass on the Host header.",
    )
}
