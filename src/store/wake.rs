//! Wakes background threads after a commit that concerns them.

use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TrySendError};
use parking_lot::Mutex;
use rusqlite::Connection;

use super::Store;
use super::lookout::Lookout;
use crate::Result;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Topic {
    Relay = 1,
    Inbox = 2,
    Link = 4,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Topics(u8);

impl Topics {
    pub(super) const ALL: Self = Self(u8::MAX);

    pub(super) fn with(self, topic: Topic) -> Self {
        Self(self.0 | topic as u8)
    }

    pub(super) fn has(self, topic: Topic) -> bool {
        self.0 & topic as u8 != 0
    }
}

#[derive(Default)]
pub(super) struct Watchers {
    senders: Mutex<Vec<(Topic, Sender<()>)>>,
    lookout: Mutex<Weak<Lookout>>,
    /// How to read where the log ends, and what that gave at the last look.
    pub(super) log: Mutex<Option<(LogEnd, Option<i64>)>>,
}

pub(super) type LogEnd = fn(&Connection) -> Result<i64>;

impl Watchers {
    pub(super) fn add(&self, store: &Store, topic: Topic) -> Result<Watcher> {
        let mut shared = self.lookout.lock();
        let lookout = shared.upgrade().map_or_else(|| Lookout::start(store).map(Arc::new), Ok)?;
        *shared = Arc::downgrade(&lookout);
        // One slot: any number of wake-ups that come during a turn of work ask for one more turn.
        let (sender, receiver) = crossbeam_channel::bounded(1);
        self.senders.lock().push((topic, sender.clone()));
        Ok(Watcher { waker: Waker(sender), receiver, _lookout: lookout })
    }

    /// A capture or a plain INSERT in this store's own write adds an event, and tells no relay.
    pub(super) fn follow_log(&self, connection: &Connection) {
        if let Some((read, seen)) = &mut *self.log.lock()
            && std::mem::replace(seen, read(connection).ok()) != *seen
        {
            self.wake(Topics::default().with(Topic::Relay));
        }
    }

    pub(super) fn wake(&self, topics: Topics) {
        self.senders.lock().retain(|(topic, sender)| {
            !topics.has(*topic) || !matches!(sender.try_send(()), Err(TrySendError::Disconnected(())))
        });
    }
}

/// What a background thread sleeps on.
pub(crate) struct Watcher {
    waker: Waker,
    receiver: Receiver<()>,
    _lookout: Arc<Lookout>,
}

impl Watcher {
    /// Returns after a wake-up, which any commit of another program is, or after `longest`.
    pub(crate) fn wait(&self, longest: Duration) {
        // Woken or not, the caller looks at the file next.
        let _ = self.receiver.recv_timeout(longest);
    }

    pub(crate) fn waker(&self) -> Waker {
        self.waker.clone()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Waker(Sender<()>);

impl Waker {
    pub(crate) fn wake(&self) {
        // A full slot is a wake-up already, and a closed one has nobody to wake.
        let _ = self.0.try_send(());
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.0.same_channel(&other.0)
    }
}

#[test]
fn an_event_that_plain_sql_adds_in_this_store_wakes_the_relay() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path().join("shop.db")).unwrap();
    let run = |sql| store.write(|tx| Ok::<_, crate::Error>(tx.execute_batch(sql)?)).unwrap();
    run("CREATE TABLE orders (id)");
    let watcher =
        store.watch_log(|file| Ok(file.query_row("SELECT 1 FROM sealpost_outbox", [], |row| row.get(0))?)).unwrap();
    run("INSERT INTO sealpost_outbox (type, payload) VALUES ('a', 1)");
    watcher.receiver.recv_timeout(Duration::from_secs(60)).unwrap();
}
