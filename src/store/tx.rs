//! A caller's part of a transaction.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::ops::Deref;
use std::panic::{self, AssertUnwindSafe};

use rusqlite::{Connection, ErrorCode};
use tracing::Span;

use super::guard::{self, Guarded};
use super::wake::{Topic, Topics};
use super::{Store, ffi, refusals};
use crate::clock::Millis;
use crate::error::is_out_of_room;
use crate::message::Inherited;
use crate::{Error, Result};

/// An open write transaction. It derefs to the [`Connection`], for the application's own SQL.
pub struct Tx<'a> {
    guarded: &'a Guarded,
    store: &'a Store,
    /// Why the running closure must not be saved, whatever it returns.
    refusal: RefCell<Option<Error>>,
    /// Why SQLite rolled back inside a nested savepoint. The enclosing ones would see only "no such savepoint".
    lost: RefCell<Option<Loss>>,
    /// While a handler runs: what its events take from its message.
    pub(crate) inherited: RefCell<Inherited>,
    pub(super) topics: Cell<Topics>,
    pub(super) spans: RefCell<Vec<Span>>,
}

/// How a closure ended in a savepoint of its own. Only `Done` leaves its writes in the transaction.
pub(crate) enum Isolated<T, E> {
    Done(T),
    Failed(E),
    /// A view refused one of its statements, or it returned `Ok` after a refused emit or with a foreign key violated.
    Refused(Error),
    Panicked(Box<dyn Any + Send>),
}

/// Why a whole transaction was rolled back.
#[derive(Clone)]
pub(super) enum Loss {
    DiskFull,
    /// The disk failed in the commit. All of it may be in the WAL, where the recovery after a crash would find it.
    MayBeSaved(String),
    Other(String),
}

impl<'a> Tx<'a> {
    pub(super) fn new(guarded: &'a Guarded, store: &'a Store) -> Self {
        Self {
            guarded,
            store,
            refusal: RefCell::default(),
            lost: RefCell::default(),
            inherited: RefCell::default(),
            topics: Cell::default(),
            spans: RefCell::default(),
        }
    }

    pub(crate) fn store(&self) -> &Store {
        self.store
    }

    pub(crate) fn now(&self) -> Millis {
        self.store.now()
    }

    /// Wakes the threads that watch `topic` once this transaction is on disk.
    pub(crate) fn wake(&self, topic: Topic) {
        self.topics.set(self.topics.get().with(topic));
    }

    /// Logs the commit inside `span`.
    pub(crate) fn log_commit_in(&self, span: Span) {
        if !span.is_disabled() {
            self.spans.borrow_mut().push(span);
        }
    }

    /// Fails the running closure with `error`, even if it goes on to return `Ok`.
    pub(crate) fn refuse(&self, error: Error) {
        self.refusal.borrow_mut().get_or_insert(error);
    }

    /// Whether another thread of this process waits to write.
    pub(crate) fn others_waiting(&self) -> bool {
        self.store.0.writer.has_waiters()
    }

    /// Runs `work` in a savepoint. An error means that the whole transaction is lost: pass it on.
    pub(crate) fn isolate<T, E>(&self, work: impl FnOnce(&Self) -> Result<T, E>) -> Result<Isolated<T, E>> {
        let (ended, loss) = self.run(work)?;
        loss.map_or(Ok(ended), |loss| Err(loss.into()))
    }

    /// As `isolate`, but keeps the closure's ending when the transaction is lost, so that a panic can go on.
    pub(super) fn run<T, E>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<(Isolated<T, E>, Option<Loss>), Loss> {
        self.guarded.control(guard::SAVEPOINT)?;
        let spans_before = self.spans.borrow().len();
        // The savepoint undoes whatever a panic leaves half done in the file.
        let returned = panic::catch_unwind(AssertUnwindSafe(|| work(self)));
        let last_error = ffi::last_error(self);
        let breaks_foreign_key = ffi::has_foreign_key_violations(self);
        let ended = match (returned, self.refusal.take()) {
            (Err(panic), _) => Isolated::Panicked(panic),
            _ if breaks_foreign_key && refusals::any(self) => Isolated::Refused(Error::NotSaved {
                cause: (last_error.as_ref())
                    .map_or_else(|| "one of sealpost's views refused a statement".to_owned(), ToString::to_string),
            }),
            (Ok(Err(error)), _) => Isolated::Failed(error),
            (Ok(Ok(_)), Some(error)) => Isolated::Refused(error),
            (Ok(Ok(_)), None) if breaks_foreign_key => Isolated::Refused(Error::invalid(
                "nothing was saved: a deferred FOREIGN KEY constraint failed",
                "add the missing parent row in the same write",
            )),
            (Ok(Ok(value)), None) => Isolated::Done(value),
        };
        let undone = if matches!(ended, Isolated::Done(_)) {
            Ok(())
        } else {
            self.spans.borrow_mut().truncate(spans_before);
            self.guarded.control(guard::UNDO)
        };
        // A missing savepoint is the one sure sign that SQLite rolled back. Being in a transaction is none, since the
        // closure may have started another with a SAVEPOINT of its own.
        let loss = undone.and_then(|()| self.guarded.control(guard::RELEASE)).is_err().then(|| {
            let loss =
                last_error.map_or_else(|| Loss::Other("SQLite rolled the transaction back".to_owned()), Loss::from);
            self.lost.borrow_mut().get_or_insert(loss).clone()
        });
        Ok((ended, loss))
    }
}

impl Deref for Tx<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.guarded.connection
    }
}

impl fmt::Debug for Tx<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tx").finish_non_exhaustive()
    }
}

impl From<rusqlite::Error> for Loss {
    fn from(error: rusqlite::Error) -> Self {
        if is_out_of_room(&error) {
            Self::DiskFull
        } else {
            Self::Other(format!("SQLite rolled the transaction back: {error}"))
        }
    }
}

impl Loss {
    pub(super) fn of_commit(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::SystemIoFailure) if !is_out_of_room(&error) => Self::MayBeSaved(error.to_string()),
            _ => error.into(),
        }
    }
}

impl From<Loss> for Error {
    fn from(loss: Loss) -> Self {
        match loss {
            Loss::DiskFull => Self::DiskFull,
            Loss::MayBeSaved(cause) => Self::io(
                "the write is undone, but a crash before the next one may bring it back",
                std::io::Error::other(format!("{cause}\n  check the disk; give an event a key to make a repeat safe")),
            ),
            Loss::Other(cause) => Self::NotSaved { cause },
        }
    }
}
