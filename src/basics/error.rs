//! The one error type.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;
use rusqlite::ffi::{SQLITE_IOERR_SHMSIZE, SQLITE_IOERR_WRITE};

/// A result whose error is an [`Error`] unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// All that can go wrong. Each message names the thing and the cause; a second line gives the way out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or an argument cannot work. Nothing was changed.
    #[error("{problem}\n  {hint}")]
    #[non_exhaustive]
    Invalid {
        /// What is wrong, and where.
        problem: String,
        /// What to do about it.
        hint: String,
        #[doc(hidden)]
        remedy: Option<Remedy>,
    },

    /// An event breaks a rule. The transaction that emitted it saves nothing.
    #[error("event refused, so nothing was saved: {problem}\n  {hint}")]
    #[non_exhaustive]
    Refused {
        /// The rule that the event breaks.
        problem: String,
        /// What to do about it.
        hint: String,
    },

    /// The thing asked for is not in the file.
    #[error("{problem}\n  {hint}")]
    #[non_exhaustive]
    NotFound {
        /// What was looked for.
        problem: String,
        /// How to find the right one.
        hint: String,
        #[doc(hidden)]
        remedy: Option<Remedy>,
    },

    /// An action was bound to a plan, and what that plan counted has changed since. Nothing was done.
    #[error(
        "what was counted has changed since, so nothing was done\n  look at it again, and confirm what is there now"
    )]
    Changed,

    /// The database file cannot be used.
    #[error("{}: {problem}\n  {hint}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
        /// What to do about it.
        hint: String,
    },

    /// The transaction was rolled back as a whole. The write may be tried again.
    #[error("nothing was saved: {cause}\n  try the write again")]
    #[non_exhaustive]
    NotSaved {
        /// Why it was rolled back.
        cause: String,
    },

    /// The disk is full. Writes work again as soon as there is room.
    #[error("nothing was saved: the disk is full\n  free some space; no restart is needed")]
    DiskFull,

    /// Another program held the write lock for longer than the busy time-out.
    #[error(
        "nothing was saved: another program holds the database's write lock\n  \
         keep its transactions short, and try again"
    )]
    Busy,

    /// `write` was called inside a `write` or a handler of the same file.
    #[error("a write cannot start inside another write\n  use the `tx` that you were given")]
    NestedWrite,

    /// A wait ended before the work did. Nothing is lost.
    #[error("{problem}\n  {hint}")]
    #[non_exhaustive]
    Timeout {
        /// What is unfinished.
        problem: String,
        /// What happens to it.
        hint: String,
    },

    /// The operating system refused something.
    #[error("{what}: {cause}")]
    #[non_exhaustive]
    Io {
        /// What was being done.
        what: String,
        /// The system's answer. It is also the error's [`source`](std::error::Error::source).
        #[source]
        cause: io::Error,
    },

    /// SQLite refused a statement.
    #[error(transparent)]
    Sqlite(rusqlite::Error),
}

/// What a hint asks for, where it names the command line's flags. The dashboard has its own words for each.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Remedy {
    /// Allowing what the receiver may have acted on to be sent again.
    Consent,
    /// That, or a later start for a replay.
    ConsentOrLaterStart,
    Bound,
    Reason,
    OneDelivery,
    WholeId,
}

impl Error {
    pub(crate) fn invalid(problem: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Invalid { problem: problem.into(), hint: hint.into(), remedy: None }
    }

    pub(crate) fn refused(problem: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Refused { problem: problem.into(), hint: hint.into() }
    }

    pub(crate) fn not_found(problem: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::NotFound { problem: problem.into(), hint: hint.into(), remedy: None }
    }

    pub(crate) fn file(path: &Path, problem: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::File { path: path.to_owned(), problem: problem.into(), hint: hint.into() }
    }

    pub(crate) fn timeout(problem: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Timeout { problem: problem.into(), hint: hint.into() }
    }

    pub(crate) fn io(what: impl Into<String>, cause: io::Error) -> Self {
        Self::Io { what: what.into(), cause }
    }

    pub(crate) fn asking_for(mut self, wanted: impl Into<Option<Remedy>>) -> Self {
        if let Self::Invalid { remedy, .. } | Self::NotFound { remedy, .. } = &mut self {
            *remedy = wanted.into();
        }
        self
    }

    /// Says whose setting was invalid, as in `endpoint "erp": …`.
    pub(crate) fn within(self, owner: impl Display) -> Self {
        match self {
            Self::Invalid { problem, hint, remedy } => {
                Self::Invalid { problem: format!("{owner}: {problem}"), hint, remedy }
            }
            other => other,
        }
    }

    /// For a name that a setting gives: if nothing has it, the setting is wrong.
    pub(crate) fn in_setting(self) -> Self {
        match self {
            Self::NotFound { problem, hint, .. } => Self::invalid(problem, hint),
            other => other,
        }
    }

    /// The message on one line, for a log or a stored reason.
    pub(crate) fn one_line(&self) -> String {
        self.to_string().replace("\n  ", "; ")
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            // The first program to open a file must grow its `-shm`, even to read.
            _ if is_out_of_room(&error) || has_code(&error, SQLITE_IOERR_SHMSIZE) => Self::DiskFull,
            Some(ErrorCode::DatabaseBusy) => Self::Busy,
            Some(ErrorCode::AuthorizationForStatementDenied) => Self::invalid(
                "BEGIN, COMMIT and ROLLBACK are refused inside a write",
                "return Ok from the closure to commit, or Err to roll back",
            ),
            _ => Self::Sqlite(error),
        }
    }
}

/// SQLite reports a quota or a file size limit as any failed write. Only `errno` tells them apart, so call this on the
/// thread that got the error, and soon.
pub(crate) fn is_out_of_room(error: &rusqlite::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded};
    error.sqlite_error_code() == Some(ErrorCode::DiskFull)
        || has_code(error, SQLITE_IOERR_WRITE)
            && matches!(io::Error::last_os_error().kind(), FileTooLarge | QuotaExceeded)
}

/// Whether a statement of ours failed on the application's schema, which may name a function or a collation that only
/// the application has.
pub(crate) fn needs_the_application(error: &rusqlite::Error) -> bool {
    matches!(error, rusqlite::Error::SqlInputError { .. }) || error.sqlite_error_code() == Some(ErrorCode::Unknown)
}

fn has_code(error: &rusqlite::Error, extended_code: i32) -> bool {
    error.sqlite_error() == Some(&rusqlite::ffi::Error::new(extended_code))
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn an_io_error_keeps_its_source_and_is_described_once() {
        let error = Error::io("cannot write", io::Error::new(io::ErrorKind::PermissionDenied, "denied"));
        let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        assert_eq!(source.map(io::Error::kind), Some(io::ErrorKind::PermissionDenied));
        assert_eq!([error.to_string(), crate::Permanent::new(error).to_string()], ["cannot write: denied"; 2]);
    }
}
