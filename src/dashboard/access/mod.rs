//! Who is asking: a token, or the session that a token began.

mod guesses;
mod keyring;
mod origin;
mod sessions;

use std::sync::Arc;

use http::header::AUTHORIZATION;

use self::guesses::Guesses;
pub use self::keyring::Role;
pub(super) use self::keyring::{Holder, Keyring};
pub(super) use self::origin::is_cross_site;
pub(super) use self::sessions::{Session, Sessions, random_text};
use super::visit::Asked;
use crate::Store;
use crate::clock::Clock;

/// Someone who was let in.
pub(super) struct Person {
    pub(super) holder: Holder,
    /// A program that sends its token with each request has none.
    pub(super) session: Option<Arc<Session>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Denied {
    Unknown,
    WrongToken,
    TooManyTries,
}

pub(super) struct Gate {
    pub(super) sessions: Sessions,
    keyring: Keyring,
    guesses: Guesses,
    clock: Clock,
}

impl Gate {
    pub(super) fn new(store: &Store, prefix: &str, keyring: Keyring) -> Self {
        let (sessions, clock) = (Sessions::new(store, prefix), store.clock().clone());
        Self { sessions, keyring, guesses: Guesses::default(), clock }
    }

    pub(super) fn identify(&self, asked: &Asked<'_>) -> Result<Person, Denied> {
        // Another scheme is meant for a proxy in front of us.
        let credentials = asked.header(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        if let Some((_, token)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            return Ok(Person { holder: self.check(token, asked)?, session: None });
        }
        let session = self.sessions.find(asked).ok_or(Denied::Unknown)?;
        Ok(Person { holder: session.holder.clone(), session: Some(session) })
    }

    /// Behind a proxy a stranger shares the owner's address. So a token that is too long to guess at any rate is
    /// always accepted, while a shorter one gets the same answer as a wrong one until the address has a try again.
    pub(super) fn check(&self, token: &str, asked: &Asked<'_>) -> Result<Holder, Denied> {
        let key = self.keyring.find(token);
        if let Some(key) = key.filter(|key| key.is_unguessable) {
            return Ok(key.holder.clone());
        }
        if !self.guesses.allow(asked.peer, key.is_none(), self.clock.elapsed()) {
            return Err(Denied::TooManyTries);
        }
        key.map(|key| key.holder.clone()).ok_or_else(|| {
            tracing::warn!(from = asked.peer.map(tracing::field::display), "a wrong dashboard token was tried");
            Denied::WrongToken
        })
    }
}
