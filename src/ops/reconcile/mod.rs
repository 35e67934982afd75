//! Reconciliation: finding what should have happened and did not.

mod check;
mod chore;
mod config;
mod export;
mod results;
mod rows;
mod run;
mod timestamps;

pub use self::check::Check;
use self::run::CheckRun;
use super::user_query::with_timeout;
pub use crate::tables::checks::{CheckReport, Finding};
use crate::{Result, Store};

impl Store {
    /// Runs one check on a read-only snapshot, and keeps no record of it.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) if its settings, SQL or export are wrong, or it outlasts its timeout.
    pub fn run_check(&self, check: &Check) -> Result<CheckReport> {
        check.check()?;
        let outcome = self.read(|connection| {
            with_timeout(check.timeout, connection, || CheckRun::new(connection, check, self.now())?.run())
        });
        outcome.map_err(|error| error.within(check.label()))
    }

    /// Runs checks, keeps what they found for [`check_reports`](Self::check_reports), and fires or resolves their
    /// alerts.
    ///
    /// # Errors
    /// As [`run_check`](Self::run_check), or if two have one name. If one cannot run, nothing is kept.
    pub fn reconcile(&self, checks: &[Check]) -> Result<Vec<CheckReport>> {
        check::validate_all(checks)?;
        let mut reports: Vec<_> = checks.iter().map(|check| self.run_check(check)).collect::<Result<_>>()?;
        reports.iter_mut().try_for_each(|report| results::keep(self, report))?;
        Ok(reports)
    }
}
