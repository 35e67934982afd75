//! Named tokens and their roles.

use std::fmt;

use secrecy::ExposeSecret;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::limits::dashboard::{TOKEN_CHARS, UNGUESSABLE_TOKEN_CHARS};
use crate::{Error, Result, Secret, text};

const MAKE_ONE: &str = "make one with `sealpost endpoint secret`";

/// What the holder of a dashboard token may do. Each role may do all that the ones before it may.
///
/// Needs the `dashboard` feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Sees states and figures, but no payload and no receiver's answer. Changes nothing.
    Viewer,
    /// Also sees payloads, and pauses, resumes, tests, retries and skips.
    Operator,
    /// Also replays and amends.
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone)]
pub(crate) struct Identity {
    pub(crate) name: String,
    pub(crate) role: Role,
}

pub(super) struct KnownToken {
    pub(super) identity: Identity,
    pub(super) is_unguessable: bool,
    /// Digests have one length, so comparing them does not tell a token's.
    digest: [u8; 32],
}

pub(crate) struct Tokens(Vec<KnownToken>);

impl Tokens {
    pub(crate) fn read(tokens: &[(String, Role, Secret)]) -> Result<Self> {
        if tokens.is_empty() {
            return Err(Error::invalid(
                "the dashboard has no token",
                format!("set `token` under [admin], or call the builder's `token`; {MAKE_ONE}"),
            ));
        }
        let mut keys: Vec<KnownToken> = Vec::new();
        for (name, role, token) in tokens {
            text::check_name("token", name)?;
            let key = KnownToken::read(Identity { name: name.clone(), role: *role }, token)
                .map_err(|error| error.within(format_args!("token {name:?}")))?;
            if let Some(twin) = keys.iter().find(|other| other.identity.name == *name || other.digest == key.digest) {
                return Err(Error::invalid(
                    format!("tokens {:?} and {name:?} cannot be told apart", twin.identity.name),
                    "give each its own name and its own value",
                ));
            }
            keys.push(key);
        }
        Ok(Self(keys))
    }

    pub(super) fn find(&self, token: &str) -> Option<&KnownToken> {
        let digest: [u8; 32] = Sha256::digest(token.trim()).into();
        self.0.iter().find(|key| key.digest.ct_eq(&digest).into())
    }
}

impl KnownToken {
    fn read(identity: Identity, token: &Secret) -> Result<Self> {
        let token = token.resolve()?;
        let token = token.expose_secret();
        if !token.chars().all(|c| c.is_ascii_graphic() || c == ' ') {
            return Err(Error::invalid("it is not one line of ASCII, so it cannot be sent in a header", MAKE_ONE));
        }
        if token.len() < TOKEN_CHARS {
            return Err(Error::invalid(format!("it is too short: it needs {TOKEN_CHARS} characters"), MAKE_ONE));
        }
        Ok(Self {
            identity,
            is_unguessable: token.len() >= UNGUESSABLE_TOKEN_CHARS,
            digest: Sha256::digest(token).into(),
        })
    }
}
