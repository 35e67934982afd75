//! A dashboard's settings.

use std::sync::Arc;

use super::access::{Gate, Keyring};
use super::{Dashboard, Role, Site};
use crate::{Error, Result, Secret, Store};

/// Who may use a dashboard, and where it is mounted. From [`Dashboard::builder`].
#[derive(Debug, Default)]
#[must_use]
pub struct DashboardBuilder {
    prefix: String,
    tokens: Vec<(String, Role, Secret)>,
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

    /// Says what [`build`](Self::build) would refuse, before any file is opened.
    pub fn check(&self) -> Result<()> {
        plain_prefix(&self.prefix).and(Keyring::read(&self.tokens)).map(drop)
    }

    /// Reads the tokens. It is refused if there is none, or one is short, or two are the same.
    pub fn build(self, store: &Store) -> Result<Dashboard> {
        let prefix = plain_prefix(&self.prefix)?;
        let gate = Gate::new(store, &prefix, Keyring::read(&self.tokens)?);
        Ok(Dashboard(Arc::new(Site { store: store.clone(), prefix, gate, presses: Default::default() })))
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
