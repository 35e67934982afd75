//! Opening a file.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use r2d2_sqlite::SqliteConnectionManager;
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags};

use super::drift::Drift;
use super::file::File;
use super::guard::Guarded;
use super::migrate::{self, Finish, Migration};
use super::writer::Writer;
use super::{Shared, Store, refusals, schema};
use crate::clock::{Clock, ManualClock};
use crate::random::Random;
use crate::{Error, Result, limits};

type Setup = Arc<dyn Fn(&mut Connection) -> rusqlite::Result<()> + Send + Sync>;

/// Options for opening a [`Store`].
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("shop.db");
/// let store = sealpost::Store::builder(path)
///     .migrations(["CREATE TABLE orders (id INTEGER PRIMARY KEY, total INTEGER NOT NULL)"])
///     .open()?;
/// # Ok::<(), sealpost::Error>(())
/// ```
#[must_use]
pub struct StoreBuilder {
    path: PathBuf,
    create: bool,
    migrate: bool,
    takes_older: bool,
    migrations: Vec<String>,
    options: Options,
    clock: Clock,
    seed: Option<u64>,
}

/// What each connection is opened with.
#[derive(Clone)]
pub(super) struct Options {
    pub(super) busy_timeout: Duration,
    relaxed: bool,
    setup: Option<Setup>,
}

impl StoreBuilder {
    pub(super) fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            create: true,
            migrate: true,
            takes_older: true,
            migrations: Vec::new(),
            options: Options { busy_timeout: limits::BUSY_TIMEOUT, relaxed: false, setup: None },
            clock: Clock::system(),
            seed: None,
        }
    }

    /// The application's migrations, oldest first. Each runs once, so only ever add to the end of the list.
    ///
    /// The new ones run in one transaction, with foreign keys checked at its end. `user_version` is left alone.
    pub fn migrations(mut self, migrations: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.migrations.extend(migrations.into_iter().map(Into::into));
        self
    }

    /// Runs on each new connection, readers too: the place for functions, collations and cache sizes.
    pub fn on_connect(
        mut self,
        setup: impl Fn(&mut Connection) -> rusqlite::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.options.setup = Some(Arc::new(setup));
        self
    }

    /// How long a write waits for another program's lock before [`Error::Busy`]. The default is 30 s.
    pub fn busy_timeout(mut self, timeout: Duration) -> Self {
        self.options.busy_timeout = timeout.min(Duration::from_secs(86_400));
        self
    }

    /// Refuses a file that is missing or has no sealpost tables, instead of creating them.
    pub fn existing_only(mut self) -> Self {
        self.create = false;
        self
    }

    /// Refuses a file of an older format, instead of migrating it. The release that wrote it can go on using it.
    pub fn current_format_only(mut self) -> Self {
        self.takes_older = false;
        self
    }

    /// Leaves a file of an older format as it is, so that the release that wrote it can go on using it. So too
    /// a file in which another tool has dropped some of sealpost's tables, views or triggers.
    ///
    /// [`Store::doctor`] and [`Store::uninstall`] work on such a file, and [`Store::backup`] if it has its tables.
    /// Writes to an older format fail with [`Error::File`], and other work may fail too.
    /// This implies [`existing_only`](Self::existing_only).
    pub fn without_migrating(mut self) -> Self {
        self.migrate = false;
        self.existing_only()
    }

    /// Commits without a sync (`synchronous=NORMAL`). A power cut can then lose acknowledged writes, and undo an
    /// order whose event has already left. A crash of the program alone still loses nothing.
    pub fn relaxed_durability(mut self) -> Self {
        self.options.relaxed = true;
        self
    }

    /// Takes the time from a test's clock.
    pub fn clock(mut self, clock: &ManualClock) -> Self {
        self.clock = Clock::Manual(clock.clone());
        self
    }

    /// Makes ids and jitter repeat from run to run. For tests only: two files with one seed make the same ids.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    pub(crate) fn open_with(self, finish: Finish) -> Result<Store> {
        let file = File::find(&self.path, self.create)?;
        let random = Random::new(self.seed);
        let writer = self.open_writer(file.path(), &random, finish).map_err(|error| explain(&self.path, error))?;
        Ok(Store(Arc::new(Shared {
            readers: self.options.pool(file.path()),
            writer,
            file,
            options: self.options,
            watchers: Default::default(),
            standby: Default::default(),
            threads: Default::default(),
            pace: Default::default(),
            clock: self.clock,
            random,
        })))
    }

    fn open_writer(&self, path: &Path, random: &Random, finish: Finish) -> Result<Writer> {
        let connection = self.options.connect(path)?;
        // Before anything that changes the file.
        let format = migrate::format(&connection, &self.path)?;
        if format == 0 && !self.create {
            return Err(Error::file(&self.path, "has no sealpost tables", "correct the path, or run `sealpost init`"));
        }
        if !self.takes_older {
            migrate::check_current(&connection, &self.path)?;
        }
        if connection.is_readonly(MAIN_DB)? {
            return Err(read_only(&self.path));
        }
        self.switch_to_wal(&connection)?;
        let guarded = Guarded::new(connection)?;
        if self.migrate || format == schema::CURRENT && Drift::find(&guarded.connection, format)?.is_empty() {
            let origin = random.id(self.clock.now());
            Migration { path: &self.path, application: &self.migrations, clock: &self.clock, origin, finish }
                .run(&guarded)?;
        }
        refusals::install(&guarded)?;
        Writer::new(guarded)
    }

    fn switch_to_wal(&self, connection: &Connection) -> Result<()> {
        let started = Instant::now();
        loop {
            match connection
                .query_row("PRAGMA journal_mode = WAL", [], |row| row.get::<_, String>(0))
                .map_err(Error::from)
            {
                Ok(mode) if mode == "wal" => return Ok(()),
                Ok(_) => {
                    return Err(Error::file(&self.path, "cannot use a write-ahead log", "keep it on a local disk"));
                }
                // SQLite skips the busy handler when two programs make this switch at once.
                Err(Error::Busy) if started.elapsed() < self.options.busy_timeout => thread::sleep(limits::BUSY_SLICE),
                Err(error) => return Err(error),
            }
        }
    }
}

impl Options {
    pub(super) fn connect(&self, path: &Path) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(path, flags)?;
        self.prepare(&mut connection)?;
        // After the application's set-up, which must not weaken durability by accident.
        connection.pragma_update(None, "synchronous", if self.relaxed { "NORMAL" } else { "FULL" })?;
        // On macOS a plain sync stops at the drive's cache.
        connection.pragma_update(None, "fullfsync", true)?;
        connection.pragma_update(None, "foreign_keys", true)?;
        connection.pragma_update(None, "journal_size_limit", limits::WAL_BYTES)?;
        // Each caller's savepoint keeps copies of pages, which would otherwise spill into a temporary file.
        connection.pragma_update(None, "temp_store", "MEMORY")?;
        Ok(connection)
    }

    fn prepare(&self, connection: &mut Connection) -> rusqlite::Result<()> {
        connection.busy_timeout(self.busy_timeout)?;
        connection.set_prepared_statement_cache_capacity(limits::CACHED_STATEMENTS);
        self.setup.as_ref().map_or(Ok(()), |setup| setup(connection))
    }

    fn pool(&self, path: &Path) -> r2d2::Pool<SqliteConnectionManager> {
        let options = self.clone();
        let manager = SqliteConnectionManager::file(path)
            .with_flags(OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)
            .with_init(move |connection| options.prepare(connection));
        // A connection to a local file does not break as one to a server does, so none is tested or retired.
        r2d2::Pool::builder()
            .max_size(limits::READERS)
            .min_idle(Some(0))
            .idle_timeout(None)
            .max_lifetime(None)
            .test_on_check_out(false)
            .build_unchecked(manager)
    }
}

crate::secret::debug_fields!(StoreBuilder: path);

fn read_only(path: &Path) -> Error {
    Error::file(path, "is read-only", "let this user write to the file, its -wal and -shm files, and their folder")
}

/// Puts SQLite's refusal to open a file into words that name the file and the way out.
fn explain(path: &Path, error: Error) -> Error {
    let Error::Sqlite(cause) = &error else { return error };
    match cause.sqlite_error_code() {
        Some(ErrorCode::NotADatabase) => {
            Error::file(path, "is not a SQLite database", "correct the path; the file was not changed")
        }
        Some(ErrorCode::DatabaseCorrupt) => {
            Error::file(path, format!("is damaged: {cause}"), "put a backup in its place with `sealpost restore`")
        }
        Some(ErrorCode::ReadOnly) => read_only(path),
        Some(ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            Error::file(path, "cannot be opened", "check that this user may write to the file and its folder")
        }
        _ => error,
    }
}
