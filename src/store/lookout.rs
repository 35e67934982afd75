//! Notices other programs' commits, and wakes the background threads for them.
//!
//! A write to the WAL comes before its commit can be seen, since the sync lies between. So it only starts a run of
//! looks, at growing intervals. They never end, so a write that is not reported costs only time.

use std::sync::Arc;

use self::wal::WalWatch;
use super::Store;
use crate::threads::{Running, Threads};
use crate::{Result, limits};

/// The thread that looks. A store has one for as long as any thread waits for commits.
pub(super) struct Lookout(Threads);

impl Lookout {
    pub(super) fn start(store: &Store) -> Result<Self> {
        let wal = WalWatch::start(store.path()).map(Arc::new);
        let wal = wal.inspect_err(|error| tracing::debug!(%error, "cannot watch the file, so it is polled")).ok();
        let (store, to_close) = (store.clone(), wal.clone());
        let threads = store.threads("lookout").on_stop(move || to_close.iter().for_each(|wal| wal.close()));
        threads.spawn("lookout", move |running| run(&store, wal.as_deref(), running))?;
        Ok(Self(threads))
    }
}

impl Drop for Lookout {
    /// Waits, so that the thread's handle on the store is closed by the time a `shutdown` returns.
    fn drop(&mut self) {
        self.0.join(limits::LAST_WRITE);
    }
}

fn run(store: &Store, wal: Option<&WalWatch>, running: &Running) -> Result<()> {
    let (growth, slowest) =
        if wal.is_some() { (4.0 / 3.0, limits::POLL_NET) } else { (17.0 / 16.0, limits::POLL_IDLE) };
    let mut pause = slowest;
    while !running.is_stopped() {
        let was_written = wal.map_or_else(|| !running.sleep(pause), |wal| wal.wait(pause));
        pause = if was_written { limits::POLL_FIRST } else { pause.mul_f64(growth).min(slowest) };
        if was_written {
            running.sleep(pause);
        }
        // In a rush, anyone's, this lets commits gather, so that the relay does not take the lock after each.
        while !store.0.writer.is_quiet(store) && running.sleep(limits::POLL_BUSY) {
            pause = limits::POLL_BUSY;
            wal.inspect(|wal| wal.clear());
        }
    }
    Ok(())
}

#[cfg(target_os = "linux")]
mod wal {
    use std::os::fd::OwnedFd;
    use std::path::Path;
    use std::time::Duration;
    use std::{fs, io};

    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

    use crate::probe::planted_bug;

    /// inotify opens no descriptor of the file. Closing one would drop the process's locks on it.
    pub(super) struct WalWatch {
        events: OwnedFd,
        watch: i32,
    }

    impl WalWatch {
        /// The WAL is there, and is not replaced, for as long as the store is open.
        pub(super) fn start(database: &Path) -> io::Result<Self> {
            let mut wal = fs::canonicalize(database)?.into_os_string();
            wal.push("-wal");
            let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
            planted_bug!(MissWrites => wal = "/proc/version".into());
            Ok(Self { watch: inotify::add_watch(&events, wal, WatchFlags::MODIFY)?, events })
        }

        /// Returns whether the WAL was written to within `longest`.
        pub(super) fn wait(&self, longest: Duration) -> bool {
            let ready = poll(&mut [PollFd::new(&self.events, PollFlags::IN)], longest.try_into().ok().as_ref());
            ready.inspect(|_| self.clear()) != Ok(0)
        }

        /// Forgets the writes so far. Like events in a row are queued as one, so one read takes them all.
        pub(super) fn clear(&self) {
            let _ = rustix::io::read(&self.events, &mut [0; 256]);
        }

        /// Ends a wait, since the end of a watch is an event too.
        pub(super) fn close(&self) {
            let _ = inotify::remove_watch(&self.events, self.watch);
        }
    }

    #[test]
    fn a_commit_ends_the_wait_even_through_a_symbolic_link() {
        let folder = tempfile::tempdir().unwrap();
        let store = crate::Store::open(folder.path().join("shop.db")).unwrap();
        std::os::unix::fs::symlink(store.path(), folder.path().join("link.db")).unwrap();
        let wal = WalWatch::start(&folder.path().join("link.db")).unwrap();
        assert!(!wal.wait(Duration::ZERO));
        store.connect().unwrap().execute_batch("CREATE TABLE orders (id)").unwrap();
        assert_eq!([wal.wait(Duration::ZERO), wal.wait(Duration::ZERO)], [true, false]);
        // Cutting the WAL back does not count as another program's commit.
        let is_quiet = || store.0.writer.is_quiet(&store);
        assert_eq!([is_quiet(), store.cut_back_wal().unwrap(), is_quiet()], [false, true, true]);
    }
}

#[cfg(not(target_os = "linux"))]
mod wal {
    use std::io;

    /// The other systems' ways either open the file, or report a write only once the file is closed.
    pub(super) enum WalWatch {}

    impl WalWatch {
        pub(super) fn start(_: &std::path::Path) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub(super) fn wait(&self, _: std::time::Duration) -> bool {
            match *self {}
        }

        pub(super) fn clear(&self) {}

        pub(super) fn close(&self) {}
    }
}
