//! Reconciliation: finding what should have happened and did not.

mod check;
mod chore;
mod config;
mod export;
mod results;
mod rows;
mod run;
mod timestamps;

use std::thread;

use crossbeam_channel::RecvTimeoutError;
use rusqlite::{Connection, ErrorCode};

pub use self::check::Check;
use self::run::CheckRun;
use crate::duration::Period;
pub use crate::tables::checks::{CheckReport, Finding};
use crate::{Error, Result, Store, limits, threads};

impl Store {
    /// Runs one check on a read-only snapshot, and keeps no record of it.
    ///
    /// # Errors
    /// [`Error::Invalid`] if its settings, SQL or export are wrong, or it outlasts its timeout.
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

/// A query that never ends would pin the WAL and hold up the other chores.
fn with_timeout<T>(timeout: Period, connection: &Connection, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (handle, (working, ended)) = (connection.get_interrupt_handle(), crossbeam_channel::bounded::<()>(0));
    let outcome = thread::scope(|scope| {
        let watch = move || {
            let mut wait = timeout.0;
            // An interrupt that falls between two statements is lost, so it is repeated.
            while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                handle.interrupt();
                wait = limits::POLL_BUSY;
            }
        };
        let _working = working;
        threads::scoped(scope, "timeout", watch)?;
        work()
    });
    outcome.map_err(|error| match error {
        Error::Sqlite(cause) if cause.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => Error::invalid(
            format!("it did not end within {timeout}"),
            "narrow its query, give it a look_back, or raise its timeout",
        ),
        Error::Sqlite(cause) if is_about_the_query(&cause) => {
            Error::invalid(format!("its SQL fails: {cause}"), "correct the query; nothing was changed")
        }
        other => other,
    })
}

fn is_about_the_query(cause: &rusqlite::Error) -> bool {
    matches!(cause.sqlite_error_code(), None | Some(ErrorCode::Unknown | ErrorCode::ReadOnly))
}
