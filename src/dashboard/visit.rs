//! A request, before and after we know who sent it.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, Method, Request, Uri};

use super::access::{Person, random_text};
use super::fields::Fields;
use super::{Role, Site};
use crate::ops::{Reveal, Time, TimeRange};
use crate::{Actor, Result, Store};

pub(super) struct Asked<'a> {
    pub(super) method: &'a Method,
    pub(super) uri: &'a Uri,
    pub(super) headers: &'a HeaderMap,
    pub(super) body: &'a [u8],
    pub(super) peer: Option<IpAddr>,
}

impl<'a> Asked<'a> {
    pub(super) fn of(request: &'a Request<impl AsRef<[u8]>>) -> Self {
        Self {
            method: request.method(),
            uri: request.uri(),
            headers: request.headers(),
            body: request.body().as_ref(),
            peer: request.extensions().get().map(SocketAddr::ip),
        }
    }

    pub(super) fn header(&self, name: &str) -> Option<&'a str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(super) fn is_read(&self) -> bool {
        self.method == Method::GET || self.method == Method::HEAD
    }

    pub(super) fn query(&self) -> &'a str {
        self.uri.query().unwrap_or_default()
    }
}

/// What a page or an action works with.
pub(super) struct Visit<'a> {
    pub(super) site: &'a Site,
    pub(super) store: &'a Store,
    pub(super) asked: &'a Asked<'a>,
    pub(super) person: Person,
    pub(super) fields: Fields,
    pub(super) now: Time,
    /// Tells a second press of this page's button from a press on a later page.
    pub(super) once: String,
}

impl<'a> Visit<'a> {
    pub(super) fn new(site: &'a Site, asked: &'a Asked<'a>, person: Person, fields: Fields) -> Result<Self> {
        Ok(Self { site, store: &site.store, asked, person, fields, now: Time(site.store.now()), once: random_text()? })
    }

    pub(super) fn may_operate(&self) -> bool {
        self.person.holder.role >= Role::Operator
    }

    pub(super) fn is_admin(&self) -> bool {
        self.person.holder.role >= Role::Admin
    }

    pub(super) fn reveal(&self) -> Reveal {
        if self.may_operate() { Reveal::Payloads } else { Reveal::Nothing }
    }

    /// For a list, which has no room for payloads.
    pub(super) fn reveal_in_list(&self) -> Reveal {
        self.reveal().min(Reveal::Answers)
    }

    pub(super) fn csrf(&self) -> &str {
        self.person.session.as_ref().map_or("", |session| &session.csrf)
    }

    pub(super) fn time_range(&self) -> Result<TimeRange> {
        TimeRange::parse(self.fields.get("since"), self.fields.get("until"), self.now)
    }

    pub(super) fn actor(&self) -> Actor {
        Actor::new(&self.person.holder.name).because(self.fields.text("reason").trim())
    }
}
