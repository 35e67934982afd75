//! Pages for people, rendered on the server. `access` decides who is asking, `routes` what they may reach, `pages`
//! show and `actions` change. Nothing here reads the file but through the store's public methods.

mod access;
mod actions;
mod builder;
mod chart;
mod fields;
mod layout;
mod once;
mod pages;
mod payload;
mod reply;
mod routes;
mod sign_in;
mod visit;
mod words;

use std::fmt;
use std::sync::Arc;

use http::{Request, Response};

pub use self::access::Role;
pub use self::builder::DashboardBuilder;
use crate::Store;

/// The pages that show and repair a store, with `/metrics` and `/healthz`, for any server that speaks the `http`
/// crate's types. Clones share their sessions.
///
/// ```
/// use sealpost::{Dashboard, Role, http::Request};
///
/// # let harness = sealpost::testing::Harness::new()?;
/// # let (store, token) = (harness.store(), sealpost::Secret::generate()?);
/// let dashboard = Dashboard::builder().token("owner", Role::Admin, token).prefix("/ops").build(store)?;
///
/// // In the application's handler for /ops and all below it:
/// let response = dashboard.respond(&Request::get("/ops/events").body("")?);
/// assert_eq!(response.headers()["location"], "/ops/sign-in?next=events");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Dashboard(Arc<Site>);

struct Site {
    store: Store,
    /// Empty, or a path with no slash at its end.
    prefix: String,
    gate: access::Gate,
    presses: once::Presses,
}

impl Dashboard {
    /// Starts to build a dashboard. It needs at least one [`token`](DashboardBuilder::token).
    pub fn builder() -> DashboardBuilder {
        DashboardBuilder::default()
    }

    /// The path that the pages are under, with no slash at its end: empty, or such as `/ops`.
    pub fn prefix(&self) -> &str {
        &self.0.prefix
    }

    /// Answers a request, whose path still has the [`prefix`](DashboardBuilder::prefix). It blocks.
    ///
    /// Put the client's [`SocketAddr`](std::net::SocketAddr) in the request's extensions, so that wrong tokens are
    /// counted for each address and not for all together.
    pub fn respond(&self, request: &Request<impl AsRef<[u8]>>) -> Response<Vec<u8>> {
        layout::harden(routes::answer(&self.0, &visit::Asked::of(request)))
    }
}

impl fmt::Debug for Dashboard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dashboard").field("prefix", &self.0.prefix).finish_non_exhaustive()
    }
}
