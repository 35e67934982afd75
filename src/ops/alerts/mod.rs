//! Alerts. The file holds which are open, so each fires once and resolves once, whatever restarts or runs beside it.

pub(crate) mod ledger;
mod rules;
pub(crate) mod watch;

use std::fmt;

use serde::Serialize;

pub use self::rules::AlertRules;
use super::Time;
use crate::{Result, Store};

/// Something that needs a person.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Alert {
    /// Which rule, such as `oldest_age` or `quarantine`.
    pub kind: String,
    /// What it is about, such as `endpoint erp` or `source stripe`.
    pub subject: String,
    /// What is wrong, in the words of the endpoint's `impact` where it has one.
    pub message: String,
    /// The command that helps.
    pub next: String,
    /// When it fired. `None` in a status, for one that no running chores have noticed yet.
    pub fired_at: Option<Time>,
    /// When it was resolved, if it is.
    pub resolved_at: Option<Time>,
}

impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.resolved_at {
            Some(_) => write!(f, "Resolved: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// An alert that ought to be open. Its kind and subject identify it. Its words go to logs and to other systems, so
/// they hold no payload.
#[derive(Clone, Debug)]
pub(crate) struct Concern {
    pub(crate) kind: &'static str,
    pub(crate) subject: String,
    pub(crate) message: String,
    pub(crate) next: String,
}

impl Concern {
    pub(crate) fn new(
        kind: &'static str,
        subject: impl Into<String>,
        message: impl Into<String>,
        next: impl Into<String>,
    ) -> Self {
        Self { kind, subject: subject.into(), message: message.into(), next: next.into() }
    }

    pub(crate) fn is(&self, alert: &Alert) -> bool {
        self.kind == alert.kind && self.subject == alert.subject
    }
}

/// Fires an alert, unless it is open already: then nothing is written. Not for use inside a write.
pub(crate) fn raise(store: &Store, concern: &Concern) -> Result<()> {
    if store.read(ledger::open)?.iter().any(|alert| concern.is(alert)) {
        return Ok(());
    }
    ledger::change(store, |tx| Ok(Vec::from_iter(ledger::fire(tx, concern)?)))
}

/// Resolves an alert, if it is open: otherwise nothing is written. Not for use inside a write.
pub(crate) fn resolve(store: &Store, kind: &str, subject: &str) -> Result<()> {
    if !store.read(ledger::open)?.iter().any(|alert| alert.kind == kind && alert.subject == subject) {
        return Ok(());
    }
    ledger::change(store, |tx| Ok(Vec::from_iter(ledger::close(tx, kind, subject)?)))
}

impl Store {
    /// The alerts that have fired, newest first: all open ones, and the latest resolved ones.
    ///
    /// Each has the words it fired with. [`status`](Self::status) has the open ones with their present figures.
    pub fn alerts(&self) -> Result<Vec<Alert>> {
        self.read(ledger::all)
    }
}
