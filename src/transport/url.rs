//! A URL from a setting, split so that its credentials stay out of every message.

use std::net::IpAddr;

use http::uri::Authority;
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};

use super::dns::Host;
use crate::outbox::credentials::Auth;
use crate::outbox::endpoint::address::Guard;
use crate::outbox::endpoint::without_credentials;
use crate::secret::StoredSecret;
use crate::text::excerpt;
use crate::{Error, Result, limits};

pub(super) struct Url {
    /// In lower case.
    pub(super) scheme: String,
    /// The host and port, without the user.
    pub(super) authority: Authority,
    pub(super) login: Option<Login>,
    /// The path and query as written, which may hold fields.
    pub(super) rest: String,
    /// The setting and what may be shown of its value.
    label: String,
}

#[derive(Clone)]
pub(super) struct Login {
    pub(super) user: SecretString,
    pub(super) password: SecretString,
}

impl Url {
    pub(super) fn read(setting: &str, url: &StoredSecret) -> Result<Self> {
        let written = url.0.as_written();
        if written.is_empty() {
            return Err(Error::invalid(format!("{setting} is empty"), "give it a value"));
        }
        let text = url.0.resolve().map_err(|error| error.within(setting))?;
        let label = format!("{setting} {:?}", excerpt(without_credentials(written).as_bytes()));
        Self::parse(text.expose_secret(), label)
    }

    pub(super) fn parse(text: &str, label: String) -> Result<Self> {
        let invalid = |problem: &str, hint: &str| Error::invalid(format!("{label} {problem}"), hint);
        if text.len() > limits::URL_BYTES {
            return Err(invalid("is too long", &format!("keep it within {} bytes", limits::URL_BYTES)));
        }
        if text.contains(|c: char| c == '#' || c.is_control()) {
            return Err(invalid("holds a '#' or a control character", "remove it, or write '#' as %23"));
        }
        let (scheme, text) =
            text.split_once("://").ok_or_else(|| invalid("has no scheme", "start it with one, such as https://"))?;
        let (authority, rest) = text.split_at(text.find(['/', '?']).unwrap_or(text.len()));
        let (login, host) = authority.rsplit_once('@').map_or((None, authority), |(login, host)| (Some(login), host));
        if host.contains('{') {
            return Err(invalid("has a field in its host", "an event may fill only the path and the query"));
        }
        let authority = host.parse().ok().filter(is_host_and_port).ok_or_else(|| {
            invalid(
                "has no valid host and port",
                "write the host in ASCII, a port from 1 to 65535, and percent-encode any password",
            )
        })?;
        let (scheme, rest) = (scheme.to_ascii_lowercase(), rest.to_owned());
        Ok(Self { scheme, authority, login: login.map(Login::decode), rest, label })
    }

    /// The host, without the brackets of an IPv6 address.
    pub(super) fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    pub(super) fn address(&self) -> Option<IpAddr> {
        self.host().parse().ok()
    }

    /// Refuses an address that is written out. A name is judged each time it is looked up.
    pub(super) fn checked_host(&self, default_port: u16, guard: Guard) -> Result<Host> {
        match self.address().map_or(Ok(()), |address| guard.check(address)) {
            Ok(()) => Ok(Host::new(self.host(), self.authority.port_u16().unwrap_or(default_port), guard)),
            Err(why) => Err(self.invalid(&format!("is refused: {why}"), "use another address, or change the setting")),
        }
    }

    /// The user and password, from the URL or from `auth.basic`.
    pub(super) fn login_with(&self, auth: Option<&Auth>) -> Result<Option<Login>> {
        match (auth, &self.login) {
            (Some(_), Some(_)) => Err(self.invalid("holds a user, and auth is set too", "keep one of them")),
            (Some(Auth::Basic { user, password }), None) => Login::read(user, password.as_ref()).map(Some),
            (_, login) => Ok(login.clone()),
        }
    }

    pub(super) fn invalid(&self, problem: &str, hint: &str) -> Error {
        Error::invalid(format!("{} {problem}", self.label), hint)
    }
}

/// `Authority` alone takes any text for a port.
fn is_host_and_port(authority: &Authority) -> bool {
    let host = authority.host();
    !host.is_empty() && (host == authority.as_str() || authority.port_u16().is_some_and(|port| port > 0))
}

impl Login {
    fn decode(text: &str) -> Self {
        let (user, password) = text.split_once(':').unwrap_or((text, ""));
        let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned().into();
        Self { user: decode(user), password: decode(password) }
    }

    fn read(user: &StoredSecret, password: Option<&StoredSecret>) -> Result<Self> {
        let password = match password.filter(|password| !password.0.as_written().is_empty()) {
            Some(password) => password.0.resolve().map_err(|error| error.within("auth.basic.password"))?,
            None => SecretString::default(),
        };
        Ok(Self { user: user.0.resolve().map_err(|error| error.within("auth.basic.user"))?, password })
    }
}
