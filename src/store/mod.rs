//! One SQLite file: a single writer with group commit, and a pool of readers.

pub(crate) mod audit;
mod builder;
pub(crate) mod canonical;
pub(crate) mod drift;
pub(crate) mod ffi;
mod file;
mod guard;
pub(crate) mod lock_file;
mod lookout;
pub(crate) mod migrate;
mod pace;
mod place;
mod refusals;
pub(crate) mod schema;
pub(crate) mod scrub;
mod standby;
mod tx;
mod wake;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use r2d2_sqlite::SqliteConnectionManager;
use rusqlite::Connection;

pub use self::audit::Actor;
pub use self::builder::StoreBuilder;
pub(crate) use self::place::Place;
pub(crate) use self::tx::Isolated;
pub use self::tx::Tx;
pub(crate) use self::wake::{Topic, Waker, Watcher};
use crate::clock::{Clock, Millis};
use crate::random::Random;
use crate::threads::{self, Threads};
use crate::{Error, Result};

/// A SQLite file that holds the application's tables, its outbox and its inbox.
///
/// Open a file once and clone the store: clones share one writer, and so share their syncs.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    // Before the writer, so that it closes last and can fold the WAL into the file.
    readers: r2d2::Pool<SqliteConnectionManager>,
    writer: writer::Writer,
    file: file::File,
    options: builder::Options,
    watchers: wake::Watchers,
    standby: standby::Standby,
    threads: threads::Registry,
    pace: pace::Pace,
    clock: Clock,
    random: Random,
}

impl Store {
    /// Opens the file, or creates it readable by its owner alone, and adds or migrates sealpost's tables.
    ///
    /// # Errors
    ///
    /// Those of [`StoreBuilder::open`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder(path).open()
    }

    /// Starts to open a file with the application's migrations or other options.
    pub fn builder(path: impl AsRef<Path>) -> StoreBuilder {
        StoreBuilder::new(path.as_ref())
    }

    /// The file's absolute path.
    pub fn path(&self) -> &Path {
        self.0.file.path()
    }

    /// Runs `work` in a transaction, and returns once that is on disk. Its error or panic saves nothing.
    ///
    /// Callers that arrive together share one sync, but each succeeds or fails alone. Other writes wait while
    /// `work` runs, so keep the network out of it: emit an event instead.
    ///
    /// # Errors
    ///
    /// The closure's own, or [`Error::Refused`] after a refused emit. [`Error::Busy`], [`Error::DiskFull`] and
    /// [`Error::NotSaved`] mean that nothing was saved. [`Error::File`] is final: the file was replaced, or a newer
    /// release has migrated it. [`Error::NestedWrite`] inside another write.
    pub fn write<T>(&self, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.try_write(work)
    }

    /// [`write`](Self::write) with the caller's own error type.
    ///
    /// # Errors
    ///
    /// Those of [`write`](Self::write), converted.
    pub fn try_write<T, E: From<Error>>(&self, work: impl FnOnce(&Tx<'_>) -> Result<T, E>) -> Result<T, E> {
        self.0.writer.write(self, work)
    }

    /// Runs `work` on a read-only connection that sees one snapshot throughout. It never waits for a writer.
    ///
    /// # Errors
    ///
    /// The closure's own, or [`Error::Timeout`] if no read connection comes free.
    pub fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let connection = self.reader()?;
        let snapshot = Snapshot(&connection);
        snapshot.0.prepare_cached("BEGIN")?.execute([])?;
        work(snapshot.0)
    }

    fn reader(&self) -> Result<r2d2::PooledConnection<SqliteConnectionManager>> {
        self.0.readers.get().map_err(|error| {
            Error::timeout(
                format!("no read connection to {} came free: {error}", self.path().display()),
                "keep reads short, and do not start one inside another",
            )
        })
    }

    /// A write for routing, settling, handlers and chores. It first leaves other programs a turn at the lock.
    pub(crate) fn write_in_background<T>(&self, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        if matches!(self.clock(), Clock::Manual(_)) {
            return self.write(work);
        }
        self.0.pace.give_way();
        let mut locked_at = None;
        let result = self.write(|tx| {
            locked_at = Some(Instant::now());
            work(tx)
        });
        if let Some(locked_at) = locked_at {
            self.0.pace.held_since(locked_at);
        }
        result
    }

    /// Runs a relay's `wait`. Returns whether a writer has woken it to join a transaction, which it must then do at once.
    pub(crate) fn on_standby(&self, relay: &Waker, wait: impl FnOnce()) -> bool {
        // Beside another program, background work must take its turns at the lock.
        if self.0.pace.is_file_shared() {
            wait();
            return false;
        }
        self.0.standby.during(relay, wait)
    }

    /// Makes a checkpoint before a later commit would. That spares a checkout the wait, if the caller `is_idle`. Beside
    /// another program it is always done, since that program's SQLite may have the race in which a checkpoint meets a
    /// restart of the WAL, and damages the file.
    pub(crate) fn checkpoint_early(&self, is_idle: bool) -> Result<()> {
        self.0.writer.checkpoint_early(is_idle, self.0.pace.is_file_shared())
    }

    /// Returns whether the WAL is empty now.
    pub(crate) fn cut_back_wal(&self) -> Result<bool> {
        // This does the copying while writers go on.
        self.connect()?.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?;
        self.0.writer.truncate_wal()
    }

    /// A read-write connection of its own, for what cannot run inside a transaction.
    pub(crate) fn connect(&self) -> Result<Connection> {
        self.0.options.connect(self.path())
    }

    /// Fails if the path no longer leads to the file that was opened, or if a newer release has migrated it.
    pub(crate) fn check_file(&self) -> Result<()> {
        self.read_checked(|_| Ok(()))
    }

    /// [`check_file`](Self::check_file) and [`read`](Self::read) in one snapshot.
    pub(crate) fn read_checked<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.0.file.check_in_place()?;
        self.read(|connection| match migrate::format(connection, self.path()) {
            Err(newer @ Error::File { .. }) => Err(newer),
            // Damage and the like are left to the caller's own queries, which can say more about them.
            _ => work(connection),
        })
    }

    /// A group for the background threads of `part`, as errors call it.
    pub(crate) fn threads(&self, part: &'static str) -> Threads {
        self.0.threads.add(part, self.path().to_owned())
    }

    /// Fails if a thread of any group has stopped by itself.
    pub(crate) fn check_threads(&self) -> Result<()> {
        self.0.threads.check()
    }

    pub(crate) fn watch(&self, topic: Topic) -> Result<Watcher> {
        self.0.watchers.add(self, topic)
    }

    /// Watches [`Topic::Relay`], and the end of the log too.
    pub(crate) fn watch_log(&self, end: wake::LogEnd) -> Result<Watcher> {
        *self.0.watchers.log.lock() = Some((end, None));
        self.watch(Topic::Relay)
    }

    pub(crate) fn place(&self) -> &Place {
        &self.0.file.place
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.0.clock
    }

    pub(crate) fn now(&self) -> Millis {
        self.0.clock.now()
    }

    pub(crate) fn random(&self) -> &Random {
        &self.0.random
    }
}

crate::secret::debug_fields!(Store, |it| path = it.path());

/// Ends a read even after a panic, since a pooled connection left in a transaction would pin the WAL.
struct Snapshot<'a>(&'a Connection);

impl Drop for Snapshot<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit()
            && let Err(error) = self.0.prepare_cached("ROLLBACK").and_then(|mut end| end.execute([]))
        {
            tracing::warn!(%error, "a read did not end cleanly");
        }
    }
}
