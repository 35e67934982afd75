//! Running a query from a config, which may only read, and only for so long.

use std::thread;

use crossbeam_channel::RecvTimeoutError;
use rusqlite::{Connection, ErrorCode, Statement};

use crate::duration::Period;
use crate::{Error, Result, limits, threads};

/// Prepares the query of this setting. The read-only connection would refuse a write too, but with a less clear message.
pub(super) fn select<'c>(connection: &'c Connection, setting: &str, sql: &str) -> Result<Statement<'c>> {
    let statement = connection.prepare(sql)?;
    if !statement.readonly() || statement.column_count() == 0 {
        return Err(Error::invalid(
            format!("{setting} is not a SELECT, and may only read"),
            "write one query that selects",
        ));
    }
    Ok(statement)
}

/// A query that never ends would pin the WAL and hold up the other chores.
pub(super) fn with_timeout<T>(timeout: Period, connection: &Connection, work: impl FnOnce() -> Result<T>) -> Result<T> {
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
            "narrow its query or add an index; a check also takes a look_back and a timeout",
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
