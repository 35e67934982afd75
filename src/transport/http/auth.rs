//! Where the `Authorization` header comes from.

use http::HeaderValue;

use super::oauth::TokenCache;
use crate::outbox::credentials::{Auth, Grant};
use crate::transport::headers::{basic_auth, secret_value};
use crate::transport::url::Url;
use crate::{Error, Result};

pub(super) enum Authorization {
    None,
    Fixed(HeaderValue),
    TokenCache(Box<TokenCache>),
}

impl Authorization {
    pub(super) fn new(
        url: &Url,
        auth: Option<&Auth>,
        tokens: impl FnOnce(&Grant) -> Result<TokenCache>,
    ) -> Result<Self> {
        Ok(match (auth, url.login_with(auth)?) {
            (_, Some(login)) => Self::Fixed(basic_auth(&login)?),
            (None | Some(Auth::Basic { .. }), None) => Self::None,
            (Some(Auth::Bearer(token)), _) => Self::Fixed(secret_value("auth.bearer", "Bearer ", token)?),
            (Some(Auth::Oauth2(grant)), _) if grant.user.is_some() => {
                return Err(Error::invalid("auth.oauth2.user is only for mail", "remove the setting"));
            }
            (Some(Auth::Oauth2(grant)), _) => Self::TokenCache(Box::new(tokens(grant)?)),
            (Some(Auth::NatsCredentials(_)), _) => {
                return Err(Error::invalid("auth.nats_credentials needs a nats:// URL", "use basic, bearer or oauth2"));
            }
        })
    }
}
