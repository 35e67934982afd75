//! Every route, the role that it takes, and the checks that come before it.

use http::header::ALLOW;
use http::{Method, Response, StatusCode};

use super::Role::{self, Admin, Operator, Viewer};
use super::access::{Denied, is_cross_site, random_text};
#[cfg(feature = "link")]
use super::actions::invite;
use super::actions::repair::Action::{Amend, Retry, Skip};
use super::actions::{endpoint, pause, peer, repair, replay};
use super::context::{AppState, PageContext};
use super::fields::FormFields;
use super::layout::{self, Refresh};
use super::request::RequestView;
use super::response::{self, Done, Output, Problem};
use super::{pages, sign_in};
use crate::Result;
use crate::limits::dashboard::{FIELDS, FORM_BYTES};
use crate::ops::Time;

type RouteHandler = fn(&PageContext<'_>) -> Result<Output>;

struct Route {
    name: &'static str,
    role: Role,
    get: Option<RouteHandler>,
    post: Option<RouteHandler>,
    /// Whether a browser is sent to sign in, where a program gets 401.
    is_page: bool,
    tab: &'static str,
    refresh: Refresh,
}

const fn page(name: &'static str, tab: &'static str, refresh: Refresh, get: RouteHandler) -> Route {
    Route { name, role: Viewer, get: Some(get), post: None, is_page: true, tab, refresh }
}

const fn file(name: &'static str, get: RouteHandler) -> Route {
    Route { is_page: false, ..page(name, "", Refresh::Never, get) }
}

const fn button(name: &'static str, tab: &'static str, role: Role, post: RouteHandler) -> Route {
    Route { name, role, get: None, post: Some(post), is_page: false, tab, refresh: Refresh::Never }
}

const fn form(name: &'static str, tab: &'static str, role: Role, get: RouteHandler, post: RouteHandler) -> Route {
    Route { get: Some(get), is_page: true, ..button(name, tab, role, post) }
}

/// All but `sign-in` and `healthz`, which need no token.
static ROUTES: &[Route] = &[
    page("", "", Refresh::Always, pages::overview::show),
    page("events", "events", Refresh::ByScript, pages::events::list),
    page("event", "events", Refresh::Always, pages::timeline::event),
    page("aggregate", "events", Refresh::Always, pages::timeline::aggregate),
    page("find", "events", Refresh::Never, pages::find::show),
    page("inbox", "inbox", Refresh::ByScript, pages::inbox::list),
    page("message", "inbox", Refresh::Always, pages::timeline::message),
    page("quarantine", "quarantine", Refresh::Always, pages::quarantine::show),
    page("endpoints", "endpoints", Refresh::Always, pages::endpoints::show),
    page("contracts", "contracts", Refresh::ByScript, pages::contracts::show),
    page("peers", "peers", Refresh::Always, pages::peers::show),
    page("reconciliation", "reconciliation", Refresh::Always, pages::reconciliation::show),
    page("audit", "audit", Refresh::ByScript, pages::audit::show),
    page("notices", "", Refresh::Never, |_| Ok(layout::empty())), // For a page that is not updated, such as a form.
    file("metrics", pages::monitoring::metrics),
    file("refresh.js", layout::script),
    button("sign-out", "", Viewer, sign_in::sign_out),
    form("retry", "quarantine", Operator, |ctx| repair::ask(ctx, Retry, None), |ctx| repair::act(ctx, Retry)),
    form("skip", "quarantine", Operator, |ctx| repair::ask(ctx, Skip, None), |ctx| repair::act(ctx, Skip)),
    form("amend", "quarantine", Admin, |ctx| repair::ask(ctx, Amend, None), |ctx| repair::act(ctx, Amend)),
    form("pause", "endpoints", Operator, pause::ask, pause::pause),
    button("resume", "endpoints", Operator, pause::resume),
    form("pause-all", "endpoints", Operator, pause::ask_all, pause::pause_all),
    button("resume-all", "endpoints", Operator, pause::resume_all),
    button("test", "endpoints", Operator, endpoint::test),
    form("replay", "endpoints", Admin, |ctx| replay::ask(ctx, None), replay::start),
    button("cancel-replay", "endpoints", Admin, replay::cancel),
    form("peer-retry", "peers", Operator, |ctx| peer::ask_repair(ctx, "retry", None), |ctx| peer::repair(ctx, "retry")),
    form("peer-skip", "peers", Operator, |ctx| peer::ask_repair(ctx, "skip", None), |ctx| peer::repair(ctx, "skip")),
    form("remove-peer", "peers", Admin, |ctx| peer::ask_remove(ctx, None), peer::remove),
    #[cfg(feature = "link")]
    form("invite", "peers", Admin, |ctx| invite::ask(ctx, None), invite::invite),
];

fn find(name: &str) -> Option<&'static Route> {
    ROUTES.iter().find(|route| route.name == name)
}

fn is_page(name: &str) -> bool {
    find(name).is_some_and(|route| route.is_page)
}

pub(super) fn answer(state: &AppState, request: &RequestView<'_>) -> Response<Vec<u8>> {
    admit(state, request).unwrap_or_else(|error| response::plain(Problem::from(error).status, "see the log"))
}

fn admit(state: &AppState, request: &RequestView<'_>) -> Result<Response<Vec<u8>>> {
    let name = match request.uri.path().strip_prefix(&state.prefix) {
        // Relative links need the slash.
        Some("") => return Ok(response::redirect(&state.prefix, "")),
        Some(path) if path.starts_with('/') => &path[1..],
        _ => return Ok(response::plain(StatusCode::NOT_FOUND, "this path is not under the dashboard's prefix")),
    };
    let is_post = request.method == Method::POST;
    let form = if is_post { request.body } else { &[] };
    let Some(fields) = (form.len() <= FORM_BYTES).then(|| FormFields::read(form, request.query())).flatten() else {
        let limit = format!("a form has at most {FORM_BYTES} bytes and {FIELDS} fields");
        return Ok(response::plain(StatusCode::PAYLOAD_TOO_LARGE, &limit));
    };
    match name {
        "healthz" if request.is_read() => return Ok(pages::monitoring::health(&state.store)),
        "sign-in" if request.is_read() || is_post => {
            return sign_in::answer(state, request, &fields, own_page(fields.text("next")));
        }
        _ => {}
    }
    match state.auth.identify(request) {
        Ok(user) => {
            let (store, now, once) = (&state.store, Time(state.store.now()), random_text()?);
            serve(&PageContext { state, store, request, user, fields, now, once }, find(name))
        }
        Err(Denied::Unknown) if request.is_read() && is_page(name) => {
            Ok(sign_in::redirect_to_form(state, name, request.query()))
        }
        Err(why) => sign_in::refuse(state, request, &fields, why),
    }
}

fn serve(ctx: &PageContext<'_>, route: Option<&Route>) -> Result<Response<Vec<u8>>> {
    let tab = route.map(|route| (route.tab, route.refresh));
    let problem = match route.ok_or_else(no_such_page).and_then(|route| run(ctx, route)) {
        Ok(Output::Page(page)) => return Ok(layout::signed_in(ctx, tab, &page)),
        Ok(Output::Done(done)) => return Ok(report(ctx, done)),
        Ok(Output::Raw(response)) => return Ok(response),
        Err(problem) => problem,
    };
    let page = pages::error_page(&ctx.state.prefix, &problem)?;
    let response =
        layout::signed_in(ctx, tab, &if sign_in::is_own_post(ctx.request) { page.keeping(&ctx.fields)? } else { page });
    Ok(match route.filter(|_| problem.status == StatusCode::METHOD_NOT_ALLOWED) {
        Some(route) => {
            let methods = [route.get.and(Some("GET, HEAD")), route.post.and(Some("POST"))];
            response::with(response, ALLOW, &methods.into_iter().flatten().collect::<Vec<_>>().join(", "))
        }
        None => response,
    })
}

fn run(ctx: &PageContext<'_>, route: &Route) -> Result<Output, Problem> {
    let role = ctx.user.identity.role;
    if role < route.role {
        let cause = format!("This takes the {} role, and yours is {role}.", route.role);
        return Err(Problem::new(StatusCode::FORBIDDEN, cause, "Ask someone who has it, or sign in with their token."));
    }
    match (route.get, route.post) {
        (Some(get), _) if ctx.request.is_read() => Ok(get(ctx)?),
        (_, Some(post)) if ctx.request.method == Method::POST => {
            // No browser adds a Bearer token by itself, so only a session is open to a forged request from another site.
            let is_foreign = ctx.user.session.as_ref().is_some_and(|own| !own.accepts_csrf(ctx.fields.text("csrf")));
            if is_foreign || is_cross_site(ctx.request) {
                return Err(response::cross_site());
            }
            if !ctx.fields.has("once") {
                return Ok(post(ctx)?);
            }
            Ok(ctx.state.submissions.once(&ctx.user.identity.name, ctx.request, || post(ctx))?)
        }
        _ => Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "This address does not work that way.", START_AGAIN)),
    }
}

/// A browser goes on to a page that it may reload. A program gets the message as text.
fn report(ctx: &PageContext<'_>, done: Done) -> Response<Vec<u8>> {
    let Some(session) = &ctx.user.session else { return response::plain(StatusCode::OK, &done.flash.text) };
    *session.flash.lock() = Some(done.flash);
    response::redirect(&ctx.state.prefix, &done.page)
}

const START_AGAIN: &str = "Start again from the overview.";

fn no_such_page() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "There is no such page.", START_AGAIN)
}

/// `next` if it is one of our pages, and otherwise the overview.
fn own_page(next: &str) -> &str {
    let page = next.split('?').next().unwrap_or_default();
    if is_page(page) && next.chars().all(|c| c.is_ascii_graphic()) { next } else { "" }
}
