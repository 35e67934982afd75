//! Wakes background threads after a commit that concerns them.

use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TrySendError};
use parking_lot::Mutex;

use super::Store;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Topic {
    Relay = 1,
    Inbox = 2,
    Link = 4,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Topics(u8);

impl Topics {
    pub(super) fn with(self, topic: Topic) -> Self {
        Self(self.0 | topic as u8)
    }

    pub(super) fn has(self, topic: Topic) -> bool {
        self.0 & topic as u8 != 0
    }
}

#[derive(Default)]
pub(super) struct Watchers(Mutex<Vec<(Topic, Sender<()>)>>);

impl Watchers {
    pub(super) fn add(&self, store: &Store, topic: Topic) -> Watcher {
        // One slot: any number of wake-ups that come during a turn of work ask for one more turn.
        let (sender, receiver) = crossbeam_channel::bounded(1);
        self.0.lock().push((topic, sender.clone()));
        Watcher { store: store.clone(), waker: Waker(sender), receiver }
    }

    pub(super) fn wake(&self, topics: Topics) {
        self.0.lock().retain(|(topic, sender)| {
            !topics.has(*topic) || !matches!(sender.try_send(()), Err(TrySendError::Disconnected(())))
        });
    }
}

/// What a background thread sleeps on.
pub(crate) struct Watcher {
    store: Store,
    waker: Waker,
    receiver: Receiver<()>,
}

impl Watcher {
    /// Returns after a wake-up, after `longest`, or when it is time to look for other programs' commits.
    pub(crate) fn wait(&self, longest: Duration) {
        self.wait_without_polling(longest.min(self.store.0.pace.poll_interval()));
    }

    /// Returns after a wake-up, or after `longest`.
    pub(crate) fn wait_without_polling(&self, longest: Duration) {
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
