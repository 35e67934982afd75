//! Group commit. Callers take turns in one open transaction, and the last in line commits for all.

use std::cell::RefCell;
use std::panic;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use rusqlite::ErrorCode;

use super::file::FileId;
use super::guard::{self, Guarded};
use super::tx::{Isolated, Loss, Tx};
use super::wake::Topics;
use super::{Store, Topic, migrate};
use crate::probe::{kill_point, planted_bug};
use crate::{Error, Result, limits};

/// Beside another program, a WAL of this many pages is checkpointed. That program would by default wait for twice as many.
const SHARED_WAL_PAGES: i64 = 500;

pub(super) struct Writer {
    session: Mutex<Session>,
    waiting: AtomicUsize,
}

/// The connection and its open transaction, which one caller at a time holds.
struct Session {
    guarded: Guarded,
    batch: Option<Batch>,
    /// Changes only when another connection commits.
    data_version: i64,
    /// False from another connection's commit, which may have been a migration, until the format has been read again.
    is_format_checked: bool,
}

struct Batch {
    result: Arc<OnceLock<Result<(), Loss>>>,
    opened: Instant,
    callers: usize,
}

impl Writer {
    pub(super) fn new(guarded: Guarded) -> Result<Self> {
        // `begin` retries by itself: SQLite's own pauses grow to 100 ms, which loses every race for a busy lock.
        guarded.connection.busy_timeout(limits::BUSY_SLICE)?;
        let data_version = data_version(&guarded)?;
        Ok(Self {
            session: Mutex::new(Session { guarded, batch: None, data_version, is_format_checked: false }),
            waiting: AtomicUsize::new(0),
        })
    }

    pub(super) fn has_waiters(&self) -> bool {
        self.waiting.load(Ordering::SeqCst) > 0
    }

    /// Runs `work` while this store's writers wait their turn, so that none of them times out on its lock.
    pub(super) fn while_idle<T>(&self, work: impl FnOnce() -> T) -> T {
        let _session = self.between_transactions();
        work()
    }

    fn between_transactions(&self) -> MutexGuard<'_, Session> {
        let mut session = self.session.lock();
        if let Some(batch) = session.batch.take() {
            let outcome = session.end(None);
            batch.result.get_or_init(|| outcome);
        }
        session
    }

    /// Whether this store is not writing, and no other program has since the last look. It wakes all if one has.
    pub(super) fn is_quiet(&self, store: &Store) -> bool {
        let Some(mut session) = self.session.try_lock().filter(|session| session.batch.is_none()) else { return false };
        store.0.watchers.follow_log(&session.guarded.connection);
        // A file that cannot be read is left to the threads that work on it, which look now and then by themselves.
        !session.follow_others(store).unwrap_or(false)
    }

    /// Through any other connection this would look like another program's commit, and slow all background work.
    pub(super) fn truncate_wal(&self) -> Result<bool> {
        let connection = &self.between_transactions().guarded.connection;
        connection.busy_timeout(limits::WAL_CUT_WAIT)?;
        let is_busy = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
        connection.busy_timeout(limits::BUSY_SLICE)?;
        Ok(!is_busy?)
    }

    pub(super) fn checkpoint_early(&self, is_idle: bool, is_shared: bool) -> Result<()> {
        let Some(session) = self.session.try_lock().filter(|session| session.batch.is_none()) else { return Ok(()) };
        let connection = &session.guarded.connection;
        // How many pages the WAL has, and how many of them are in the file afterwards.
        let checkpoint = |mode: &str| -> rusqlite::Result<(i64, i64)> {
            let mut pragma = connection.prepare_cached(&format!("PRAGMA wal_checkpoint({mode})"))?;
            pragma.query_row([], |row| Ok((row.get(1)?, row.get(2)?)))
        };
        let (pages, copied) = checkpoint("NOOP")?;
        if pages == copied || !is_idle && pages < SHARED_WAL_PAGES {
            return Ok(());
        }
        // Zero means that the application, or a tool such as Litestream, does the checkpoints.
        let due_at: i64 = connection.prepare_cached("PRAGMA wal_autocheckpoint")?.query_row([], |row| row.get(0))?;
        let is_shared = is_shared || data_version(&session.guarded)? != session.data_version;
        if due_at > 0 && is_shared && pages >= SHARED_WAL_PAGES {
            // The WAL starts again only if no commit came during the copying, so the rest is copied with writers held.
            // If a long reader kept the first from finishing, holding them would gain nothing.
            if checkpoint("PASSIVE")?.1 >= pages {
                checkpoint("RESTART")?;
            }
        } else if due_at > 0 && is_idle && pages - copied >= due_at - due_at / 10 {
            checkpoint("PASSIVE")?;
        }
        Ok(())
    }

    pub(super) fn write<T, E: From<Error>>(
        &self,
        store: &Store,
        work: impl FnOnce(&Tx<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let _writing = Writing::enter(store.0.file.id())?;
        let arrived = Instant::now();
        self.waiting.fetch_add(1, Ordering::SeqCst);
        let mut session = self.session.lock();
        self.waiting.fetch_sub(1, Ordering::SeqCst);

        let mut batch = match session.batch.take() {
            Some(batch) => batch,
            None => session.begin(store, arrived)?,
        };
        batch.callers += 1;
        let result = Arc::clone(&batch.result);
        let tx = Tx::new(&session.guarded, store);
        let (ended, loss) = tx.run(work).unwrap_or_else(|loss| (Isolated::Refused(loss.clone().into()), Some(loss)));
        let (topics, spans) = (tx.topics.get(), tx.spans.take());

        let has_room = batch.callers < limits::BATCH_CALLERS && batch.opened.elapsed() < limits::BATCH_TIME;
        if loss.is_none() && has_room && batch.callers == 1 && topics.has(Topic::Relay) && !self.has_waiters() {
            store.0.standby.call(|| self.has_waiters());
        }
        if loss.is_none() && has_room && self.has_waiters() {
            session.batch = Some(batch);
            planted_bug!(AcknowledgeBeforeSync => if let Isolated::Done(value) = ended { return Ok(value) });
        } else {
            kill_point!(BeforeCommit);
            let outcome = session.end(loss);
            result.get_or_init(|| outcome);
        }
        drop(session);

        // Even an error waits for the sync, since the closure has seen its neighbours' rows.
        match (ended, result.wait()) {
            (Isolated::Panicked(panic), _) => panic::resume_unwind(panic),
            (_, Err(loss)) => Err(Error::from(loss.clone()).into()),
            (Isolated::Failed(error), Ok(())) => Err(error),
            (Isolated::Refused(error), Ok(())) => Err(error.into()),
            (Isolated::Done(value), Ok(())) => {
                store.0.watchers.wake(topics);
                spans.iter().for_each(|span| tracing::debug!(parent: span, "committed"));
                Ok(value)
            }
        }
    }
}

impl Session {
    fn begin(&mut self, store: &Store, arrived: Instant) -> Result<Batch> {
        store.0.file.check_in_place()?;
        while let Err(error) = self.guarded.control(guard::BEGIN) {
            let busy = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
            if !busy || arrived.elapsed() >= store.0.options.busy_timeout {
                self.guarded.roll_back();
                return Err(error.into());
            }
        }
        self.follow_others(store).inspect_err(|_| self.guarded.roll_back())?;
        if !self.is_format_checked {
            migrate::check_current(&self.guarded.connection, store.path()).inspect_err(|_| self.guarded.roll_back())?;
            self.is_format_checked = true;
        }
        Ok(Batch { result: Arc::default(), opened: Instant::now(), callers: 0 })
    }

    /// Returns whether another connection has committed since the last call.
    fn follow_others(&mut self, store: &Store) -> rusqlite::Result<bool> {
        let version = data_version(&self.guarded)?;
        let has_changed = std::mem::replace(&mut self.data_version, version) != version;
        if has_changed {
            self.is_format_checked = false;
            store.0.pace.saw_other_writer();
            store.0.watchers.wake(Topics::ALL);
        }
        Ok(has_changed)
    }

    fn end(&self, loss: Option<Loss>) -> Result<(), Loss> {
        match loss {
            Some(loss) => Err(loss),
            None => self.guarded.control(guard::COMMIT).map_err(Loss::of_commit),
        }
        .inspect_err(|_| self.guarded.roll_back())
    }
}

fn data_version(guarded: &Guarded) -> rusqlite::Result<i64> {
    guarded.connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))
}

thread_local! {
    /// The files that this thread is writing to, through any store.
    static WRITING: RefCell<Vec<FileId>> = const { RefCell::new(Vec::new()) };
}

struct Writing;

impl Writing {
    fn enter(file: FileId) -> Result<Self> {
        WRITING.with_borrow_mut(|files| {
            if files.contains(&file) {
                return Err(Error::NestedWrite);
            }
            files.push(file);
            Ok(Self)
        })
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        WRITING.with_borrow_mut(Vec::pop);
    }
}
