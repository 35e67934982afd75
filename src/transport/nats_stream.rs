//! Where a source of the provider `nats` reads from.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::Secret;
use crate::outbox::credentials::{Auth, Tls};
use crate::secret::StoredSecret;

/// A JetStream stream, for [`Source::nats`](crate::Source::nats). Reading it needs the `nats` feature.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
#[cfg_attr(not(feature = "nats"), expect(dead_code, reason = "it is read only to be refused by name"))]
pub struct NatsStream {
    pub(crate) url: StoredSecret,
    pub(crate) name: String,
    pub(crate) subject: Option<String>,
    pub(crate) consumer: Option<String>,
    pub(crate) auth: Option<Auth>,
    #[serde(default)]
    pub(crate) tls: Tls,
    #[serde(default)]
    pub(crate) allow_link_local: bool,
}

impl NatsStream {
    /// The stream called `name` on the broker at `url`, which starts with `nats://`, or with `tls://` to demand TLS.
    pub fn new(url: impl Into<Secret>, name: impl Into<String>) -> Self {
        let (url, name) = (StoredSecret(url.into()), name.into());
        Self { url, name, subject: None, consumer: None, auth: None, tls: Tls::default(), allow_link_local: false }
    }

    /// Reads only messages whose subject matches this filter, such as `outbox.event.order`.
    pub fn subject(self, filter: impl Into<String>) -> Self {
        Self { subject: Some(filter.into()), ..self }
    }

    /// The durable consumer to use or create. Default: one of this store's own, which gets every message.
    pub fn consumer(self, name: impl Into<String>) -> Self {
        Self { consumer: Some(name.into()), ..self }
    }

    /// Signs in with a user and a password.
    pub fn basic_auth(self, user: impl Into<Secret>, password: impl Into<Secret>) -> Self {
        let (user, password) = (StoredSecret(user.into()), Some(StoredSecret(password.into())));
        Self { auth: Some(Auth::Basic { user, password }), ..self }
    }

    /// Signs in with a token.
    pub fn bearer_auth(self, token: impl Into<Secret>) -> Self {
        Self { auth: Some(Auth::Bearer(StoredSecret(token.into()))), ..self }
    }

    /// Signs in with the text of a `.creds` file or with an NKey seed, usually given as `file:PATH`.
    pub fn nats_credentials(self, credentials: impl Into<Secret>) -> Self {
        Self { auth: Some(Auth::NatsCredentials(StoredSecret(credentials.into()))), ..self }
    }

    /// Trusts the certificates in this PEM file, in place of the system's.
    pub fn ca(mut self, path: impl Into<PathBuf>) -> Self {
        self.tls.ca = Some(path.into());
        self
    }

    /// Presents a client certificate. Both are PEM files, and may be the same one.
    pub fn client_certificate(mut self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.tls.certificate = Some(certificate.into());
        self.tls.key = Some(key.into());
        self
    }

    /// Allows a broker at a link-local address.
    pub fn allow_link_local(self, allow_link_local: bool) -> Self {
        Self { allow_link_local, ..self }
    }

    pub(crate) fn relative_to(mut self, folder: &Path) -> Self {
        for secret in self.auth.iter_mut().flat_map(Auth::secrets_mut).chain([&mut self.url]) {
            secret.0 = secret.0.clone().relative_to(folder);
        }
        self.tls.resolve_paths(folder);
        self
    }
}
