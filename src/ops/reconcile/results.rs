//! What checks found: kept in the file for the dashboard, and raised as alerts.

use std::time::Duration;

use super::check::Check;
use crate::clock::{self, Millis};
use crate::ops::Time;
use crate::ops::alerts::changes;
use crate::tables::alerts::{self, AlertKind, Concern};
use crate::tables::audit;
use crate::tables::checks::{self, CheckReport};
use crate::{Actor, Error, Result, Store};

/// How often a scheduled check is saved while it keeps finding nothing.
const REFRESH: Duration = Duration::from_secs(86_400);

impl CheckReport {
    pub(super) fn empty(check: &Check, now: Millis) -> Self {
        let (since, examined, found, findings, error, failing_since) = Default::default();
        let (name, looks_for) = (check.name.clone(), check.looks_for());
        Self { name, looks_for, ran_at: Time(now), since, examined, found, findings, error, failing_since }
    }

    fn concern(&self) -> Option<Concern> {
        let Self { name, looks_for, found, .. } = self;
        let message = match &self.error {
            Some(error) => error.clone(),
            None if *found > 0 => format!("check {name} finds {looks_for}: {found}"),
            None => return None,
        };
        Some(Concern::new(
            AlertKind::Reconciliation,
            format!("check {name}"),
            message,
            format!("sealpost reconcile {name}"),
        ))
    }
}

impl Store {
    /// The last kept run of each check, by name.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn check_reports(&self) -> Result<Vec<CheckReport>> {
        self.read(checks::all)
    }

    /// Removes the kept run of a check that is no longer in use, and resolves its alert.
    ///
    /// # Errors
    /// [`Error::NotFound`] if no run of it is kept. Also if the file cannot be written.
    pub fn forget_check(&self, name: &str, actor: &Actor) -> Result<()> {
        changes::change(self, |tx| {
            if !checks::delete(tx, name)? {
                let hint = "`sealpost reconcile --last` shows the kept ones";
                return Err(Error::not_found(format!("no run of a check {name:?} is kept"), hint));
            }
            let subject = format!("check {name}");
            audit::record(tx, actor, "forget", &subject)?;
            Ok(Vec::from_iter(alerts::close(tx, AlertKind::Reconciliation.as_str(), &subject)?))
        })
    }
}

/// Whether a scheduled run is worth a write: it failed, it differs from the kept one, or that is getting old.
pub(super) fn is_news(store: &Store, report: &CheckReport) -> Result<bool> {
    let is_repeated = |kept: &CheckReport| {
        (&kept.name, &kept.looks_for, kept.examined) == (&report.name, &report.looks_for, report.examined)
            && kept.failing_since.is_none()
            && clock::duration((report.ran_at.0 - kept.ran_at.0).abs()) < REFRESH
    };
    Ok(report.found > 0 || report.error.is_some() || !store.check_reports()?.iter().any(is_repeated))
}

pub(super) fn keep(store: &Store, report: &mut CheckReport) -> Result<()> {
    let concern = report.concern();
    changes::change(store, |tx| {
        report.failing_since = checks::save(tx, report, concern.is_some())?;
        Ok(Vec::from_iter(match &concern {
            Some(concern) => alerts::fire(tx, concern)?,
            None => alerts::close(tx, AlertKind::Reconciliation.as_str(), &format!("check {}", report.name))?,
        }))
    })
}
