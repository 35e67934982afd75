//! What a page or an action is given: the dashboard's state, the request and who sent it.

use super::access::{Authenticator, Role, User};
use super::fields::FormFields;
use super::request::RequestView;
use super::submissions::Submissions;
use crate::ops::{Fingerprint, Reveal, Time, TimeRange};
use crate::{Actor, Error, Result, Store};

/// What all requests to one dashboard share.
pub(super) struct AppState {
    pub(super) store: Store,
    /// Empty, or a path with no slash at its end.
    pub(super) prefix: String,
    pub(super) auth: Authenticator,
    pub(super) submissions: Submissions,
    #[cfg(feature = "link")]
    pub(super) invites: Option<(crate::Invite, Vec<crate::Endpoint>)>,
}

/// What a page or an action works with.
pub(super) struct PageContext<'a> {
    pub(super) state: &'a AppState,
    pub(super) store: &'a Store,
    pub(super) request: &'a RequestView<'a>,
    pub(super) user: User,
    pub(super) fields: FormFields,
    pub(super) now: Time,
    /// A random value in this page's forms, by which a form that is submitted twice is recognised.
    pub(super) once: String,
}

impl PageContext<'_> {
    pub(super) fn may_operate(&self) -> bool {
        self.user.identity.role >= Role::Operator
    }

    pub(super) fn is_admin(&self) -> bool {
        self.user.identity.role >= Role::Admin
    }

    pub(super) fn reveal(&self) -> Reveal {
        if self.may_operate() { Reveal::Payloads } else { Reveal::Nothing }
    }

    /// For a list, which has no room for payloads.
    pub(super) fn reveal_in_list(&self) -> Reveal {
        self.reveal().min(Reveal::Answers)
    }

    pub(super) fn csrf(&self) -> &str {
        self.user.session.as_ref().map_or("", |session| &session.csrf)
    }

    pub(super) fn time_range(&self) -> Result<TimeRange> {
        TimeRange::parse(self.fields.get("since"), self.fields.get("until"), self.now)
    }

    /// A reason may be left out, but spaces would only look like one to whoever typed them.
    pub(super) fn actor(&self) -> Result<Actor> {
        if !self.fields.has("reason") && !self.fields.text("reason").is_empty() {
            return Err(Error::invalid("the reason is only spaces", "say why, for the audit log"));
        }
        Ok(Actor::new(&self.user.identity.name).because(self.fields.text("reason").trim()))
    }

    /// What the form's button counted. A program that posts without a form has counted nothing.
    pub(super) fn planned(&self) -> Result<Option<Fingerprint>> {
        self.fields.get("plan").map(str::parse).transpose()
    }
}
