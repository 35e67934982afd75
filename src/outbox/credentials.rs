//! The `auth` and `tls` settings of an endpoint or a NATS stream.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Secret;
use crate::secret::StoredSecret;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case", try_from = "AuthTable")]
pub(crate) enum Auth {
    Basic {
        user: StoredSecret,
        /// Some APIs take their key as the user, with no password.
        password: Option<StoredSecret>,
    },
    Bearer(StoredSecret),
    Oauth2(Grant),
    /// The text of a NATS `.creds` file.
    NatsCredentials(StoredSecret),
}

/// Read as a table first: given two keys for an enum, the TOML parser's own error would name neither.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as auth.bearer = \"env:TOKEN\"")]
struct AuthTable {
    basic: Option<Basic>,
    bearer: Option<StoredSecret>,
    oauth2: Option<Grant>,
    nats_credentials: Option<StoredSecret>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with user and password")]
struct Basic {
    user: StoredSecret,
    password: Option<StoredSecret>,
}

impl TryFrom<AuthTable> for Auth {
    type Error = &'static str;

    fn try_from(table: AuthTable) -> Result<Self, Self::Error> {
        let basic = table.basic.map(|Basic { user, password }| Self::Basic { user, password });
        let others = [table.bearer.map(Self::Bearer), table.oauth2.map(Self::Oauth2)];
        let mut given = others.into_iter().chain([basic, table.nats_credentials.map(Self::NatsCredentials)]).flatten();
        match (given.next(), given.next()) {
            (Some(auth), None) => Ok(auth),
            _ => Err("auth needs exactly one way to sign in\n  keep one of basic, bearer, oauth2 and nats_credentials"),
        }
    }
}

impl Auth {
    pub(crate) fn secrets_mut(&mut self) -> Vec<&mut StoredSecret> {
        match self {
            Self::Basic { user, password } => [user].into_iter().chain(password).collect(),
            Self::Bearer(secret) | Self::NatsCredentials(secret) => vec![secret],
            Self::Oauth2(Grant { token_url, client_id, client_secret, refresh_token, .. }) => {
                [token_url, client_id].into_iter().chain(client_secret).chain(refresh_token).collect()
            }
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grant {
    pub(crate) token_url: StoredSecret,
    pub(crate) client_id: StoredSecret,
    /// A public client has none.
    pub(crate) client_secret: Option<StoredSecret>,
    /// The first one. Those that follow it are in the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) refresh_token: Option<StoredSecret>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) user: Option<String>,
    pub(crate) scope: Option<String>,
    pub(crate) audience: Option<String>,
    #[serde(default)]
    pub(crate) credentials_in_body: bool,
}

/// An OAuth2 client, for [`Endpoint::oauth2`](crate::Endpoint::oauth2).
#[derive(Clone, Debug)]
#[must_use]
pub struct OAuth2(pub(crate) Grant);

impl OAuth2 {
    /// Each value may be an `env:NAME` or `file:PATH` reference. A public client gives an empty secret.
    pub fn new(token_url: impl Into<Secret>, client_id: impl Into<Secret>, client_secret: impl Into<Secret>) -> Self {
        Self(Grant {
            token_url: StoredSecret(token_url.into()),
            client_id: StoredSecret(client_id.into()),
            client_secret: Some(StoredSecret(client_secret.into())).filter(|it| !it.0.as_written().is_empty()),
            refresh_token: None,
            user: None,
            scope: None,
            audience: None,
            credentials_in_body: false,
        })
    }

    /// Signs in with the refresh token that a person's sign-in gave, in place of the client's own credentials. The file
    /// keeps each token that follows it, so leave this one as it is until the next sign-in.
    pub fn refresh_token(mut self, first: impl Into<Secret>) -> Self {
        self.0.refresh_token = Some(StoredSecret(first.into()));
        self
    }

    /// The mailbox to sign in as, at a mail server. Default: the sender's address.
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.0.user = Some(user.into());
        self
    }

    /// The scopes to ask for, separated by spaces.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.0.scope = Some(scope.into());
        self
    }

    /// The `audience` parameter, which some providers require.
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.0.audience = Some(audience.into());
        self
    }

    /// Sends the id and secret as form fields, not as basic auth.
    pub fn credentials_in_body(mut self, in_body: bool) -> Self {
        self.0.credentials_in_body = in_body;
        self
    }
}

/// Paths of PEM files.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tls {
    pub(crate) ca: Option<PathBuf>,
    pub(crate) certificate: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
}

impl Tls {
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.ca, &self.certificate, &self.key].into_iter().flatten()
    }

    pub(crate) fn is_set(&self) -> bool {
        self.files().next().is_some()
    }

    pub(crate) fn resolve_paths(&mut self, folder: &Path) {
        for path in [&mut self.ca, &mut self.certificate, &mut self.key].into_iter().flatten() {
            *path = folder.join(&*path);
        }
    }
}
