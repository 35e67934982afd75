//! Pages for people, rendered on the server. `access` decides who is asking and `routes` what they may reach.
//! `pages` show things, and `actions` change them. It reads the file only through the store's public methods.

mod access;
mod actions;
mod chart;
mod context;
mod fields;
mod layout;
mod masking;
mod pages;
mod payload;
mod request;
mod response;
mod routes;
mod sign_in;
mod submissions;
mod words;

use std::sync::Arc;

use http::{Request, Response};

pub use self::access::Role;
use self::access::{Authenticator, Tokens};
use self::context::AppState;
use self::request::RequestView;
use crate::{Error, Result, Secret, Store};

/// The pages that show and repair a store, with `/metrics` and `/healthz`, for any server that speaks the `http`
/// crate's types. Clones share their sessions. Needs the `dashboard` feature.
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
pub struct Dashboard(Arc<AppState>);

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
        layout::add_security_headers(routes::answer(&self.0, &RequestView::of(request)))
    }
}

crate::secret::debug_fields!(Dashboard, |it| prefix = it.0.prefix);

/// Who may use a dashboard, and where it is mounted. From [`Dashboard::builder`]. Needs the `dashboard` feature.
#[derive(Debug, Default)]
#[must_use]
pub struct DashboardBuilder {
    prefix: String,
    tokens: Vec<(String, Role, Secret)>,
    #[cfg(feature = "link")]
    invites: Option<(crate::Invite, Vec<crate::Endpoint>)>,
}

impl DashboardBuilder {
    /// Lets in whoever has `token`, under the `name` that the audit log will show.
    ///
    /// A token has at least 16 characters. One of 32 or more, as from [`Secret::generate`], is accepted even from an
    /// address that has sent too many wrong ones.
    pub fn token(mut self, name: impl Into<String>, role: Role, token: impl Into<Secret>) -> Self {
        self.tokens.push((name.into(), role, token.into()));
        self
    }

    /// The path that the pages are under, such as `/ops`. Default: none.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Lets an admin invite boxes, on these terms. A box with the name of one of `peers` has those settings from its
    /// first event. Needs the `link` feature.
    #[cfg(feature = "link")]
    pub fn invites(self, terms: crate::Invite, peers: impl IntoIterator<Item = crate::Endpoint>) -> Self {
        Self { invites: Some((terms, peers.into_iter().collect())), ..self }
    }

    /// Says what [`build`](Self::build) would refuse, before any file is opened.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build).
    pub fn check(&self) -> Result<()> {
        plain_prefix(&self.prefix).and(Tokens::read(&self.tokens)).map(drop)
    }

    /// Reads the tokens, and makes the dashboard.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if there is no token, if one cannot be read or is too short, if two share a name or a value,
    /// or if the prefix is not a plain path.
    pub fn build(self, store: &Store) -> Result<Dashboard> {
        let prefix = plain_prefix(&self.prefix)?;
        let auth = Authenticator::new(store, &prefix, Tokens::read(&self.tokens)?);
        Ok(Dashboard(Arc::new(AppState {
            store: store.clone(),
            prefix,
            auth,
            submissions: Default::default(),
            #[cfg(feature = "link")]
            invites: self.invites,
        })))
    }
}

/// The prefix goes into links, redirects and the cookie's path as it is.
fn plain_prefix(written: &str) -> Result<String> {
    let plain = |part: &str| {
        part.starts_with(|c: char| c != '.') && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~".contains(c))
    };
    match written.trim_matches('/') {
        "" => Ok(String::new()),
        path if path.split('/').all(plain) => Ok(format!("/{path}")),
        _ => Err(Error::invalid(
            format!("the dashboard's prefix {written:?} cannot be used"),
            "write a path of letters, digits, '-' and '_', such as \"/ops\"",
        )),
    }
}
