//! Hands attempts to the exporter of traces, and never waits for it.

use std::path::PathBuf;
use std::sync::OnceLock;

use crossbeam_channel::{Receiver, Sender};

use crate::clock::Millis;
use crate::tables::attempts::Blame;
use crate::transport::attempt::Attempt;
use crate::{Endpoint, Store, limits};

/// The file whose spans this process exports.
static LOG: OnceLock<(PathBuf, Sender<EndedAttempt>)> = OnceLock::new();

pub(crate) struct EndedAttempt {
    pub(crate) event: i64,
    pub(crate) endpoint: String,
    pub(crate) at: Millis,
    pub(crate) took: Millis,
    pub(crate) blame: Blame,
    pub(crate) status: Option<u16>,
}

/// `None` if it is open already.
pub(crate) fn open(store: &Store) -> Option<Receiver<EndedAttempt>> {
    let (sender, receiver) = crossbeam_channel::bounded(limits::TRACED_ATTEMPTS);
    LOG.set((store.path().to_owned(), sender)).ok().map(|()| receiver)
}

/// Takes each attempt with its event's position.
pub(super) fn add<'a>(store: &Store, endpoint: &Endpoint, attempts: impl Iterator<Item = (i64, &'a Attempt)>) {
    let Some((_, log)) = LOG.get().filter(|(path, log)| !log.is_full() && path == store.path()) else { return };
    for (event, attempt) in attempts {
        let (at, took, blame, status) = (attempt.at, attempt.took, attempt.blame, attempt.status);
        log.try_send(EndedAttempt { event, endpoint: endpoint.name.clone(), at, took, blame, status }).ok();
    }
}
