//! Where the `Authorization` header comes from.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;
use secrecy::ExposeSecret;

use super::oauth::Tokens;
use crate::access::Auth;
use crate::clock::Clock;
use crate::outbox::endpoint::Settings;
use crate::transport::headers::{secret_value, sensitive};
use crate::transport::url::{Login, Url};
use crate::{Error, Result};

pub(super) enum Authorization {
    None,
    Fixed(HeaderValue),
    Tokens(Box<Tokens>),
}

impl Authorization {
    pub(super) fn new(url: &Url, settings: &Settings, clock: &Clock) -> Result<Self> {
        Ok(match (&settings.auth, &url.login) {
            (None, None) => Self::None,
            (None, Some(login)) => Self::Fixed(basic(login)?),
            (Some(_), Some(_)) => return Err(url.invalid("holds a user, and auth is set too", "keep one of them")),
            (Some(Auth::Basic { user, password }), _) => Self::Fixed(basic(&Login::read(user, password.as_ref())?)?),
            (Some(Auth::Bearer(token)), _) => Self::Fixed(secret_value("auth.bearer", "Bearer ", token)?),
            (Some(Auth::Oauth2(grant)), _) => Self::Tokens(Box::new(Tokens::new(grant, settings, clock)?)),
            (Some(Auth::NatsCredentials(_)), _) => {
                return Err(Error::invalid("auth.nats_credentials needs a nats:// URL", "use basic, bearer or oauth2"));
            }
        })
    }
}

pub(super) fn basic(login: &Login) -> Result<HeaderValue> {
    let (user, password) = (login.user.expose_secret(), login.password.expose_secret());
    if user.contains(':') {
        return Err(Error::invalid("the user of basic auth holds a colon", "give the password on its own"));
    }
    sensitive("auth", &format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
}
