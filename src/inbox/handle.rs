//! Starting, checking and stopping an inbox.

use std::fmt;
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, Sender, TryRecvError};
use http::{Request, Response};

use super::receive::Receiver;
use super::streams::Streams;
use super::throttle::Throttle;
use super::worker::Worker;
use crate::store::{Threads, Topic, Waker, Watcher};
use crate::{Error, Result, Store, limits};

/// Verifies and stores webhooks, and runs their handlers on a thread of its own. Dropping it stops that thread without
/// blocking.
///
/// ```
/// use sealpost::{Event, Inbox, SampleRequest, Source, Store};
/// # let folder = tempfile::tempdir()?;
/// # let store = Store::open(folder.path().join("shop.db"))?;
///
/// let stripe = Source::stripe("stripe", "whsec_test");
/// let inbox = Inbox::builder(&store)
///     .source(stripe.clone())
///     .on("stripe", "payment_intent.succeeded", |tx, message| {
///         tx.emit(Event::new("order.paid", serde_json::json!({ "payment": message.id() })))?;
///         Ok(())
///     })
///     .start()?;
///
/// let request = SampleRequest::new(&stripe, r#"{"id":"evt_1","type":"payment_intent.succeeded"}"#).sign()?;
/// assert_eq!(inbox.receive("stripe", &request).status(), 200);
/// inbox.shutdown(std::time::Duration::from_secs(5))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "handlers stop running when this is dropped"]
pub struct Inbox {
    receiver: Receiver,
    /// Neither channel carries anything: closing it is the signal.
    running: Option<Sender<()>>,
    ended: crossbeam_channel::Receiver<()>,
    waker: Waker,
    streams: Streams,
    threads: Threads,
}

impl Inbox {
    /// The same as [`Receiver::receive`].
    pub fn receive(&self, source: &str, request: &Request<impl AsRef<[u8]>>) -> Response<Vec<u8>> {
        self.receiver.receive(source, request)
    }

    /// The receiving half, to hand to a web server.
    pub fn receiver(&self) -> Receiver {
        self.receiver.clone()
    }

    /// Whether the inbox is still at work. [`Store::check_health`] asks this too, until the inbox is dropped.
    ///
    /// # Errors
    ///
    /// [`Error::File`] once one of its threads has stopped by itself: the file was replaced, a newer release has
    /// migrated it, or the thread panicked. Stored messages are handled after a restart.
    pub fn check(&self) -> Result<()> {
        self.threads.check()
    }

    /// Stops handling, and waits for the handler under way. Stored messages are handled at the next start.
    ///
    /// # Errors
    ///
    /// [`Error::Timeout`] if that handler takes longer than `timeout`.
    pub fn shutdown(mut self, timeout: Duration) -> Result<()> {
        self.stop();
        match self.ended.recv_timeout(timeout) {
            Err(RecvTimeoutError::Timeout) => Err(Error::timeout(
                "a handler was still running at shutdown",
                "if the program ends before it does, its message is handled at the next start",
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn spawn(store: &Store, receiver: Receiver, worker: Worker, streams: Streams) -> Result<Self> {
        let (running, stopped) = crossbeam_channel::bounded(0);
        let (working, ended) = crossbeam_channel::bounded(0);
        let watcher = store.watch(Topic::Inbox);
        let threads = store.threads("inbox");
        let inbox = Self { receiver, running: Some(running), ended, waker: watcher.waker(), streams, threads };
        inbox.streams.start(&inbox.receiver, &inbox.threads, &stopped, &working)?;
        let store = store.clone();
        inbox.threads.spawn("sealpost-inbox", working, move || run(store, worker, watcher, &stopped))?;
        Ok(inbox)
    }

    fn stop(&mut self) {
        self.running = None;
        self.waker.wake();
        self.streams.close();
    }
}

/// Takes the store's handles by value, so that they are closed by the time `shutdown` returns.
fn run(store: Store, mut worker: Worker, watcher: Watcher, stopped: &crossbeam_channel::Receiver<()>) -> Result<()> {
    let (throttle, mut checked_at) = (Throttle::default(), Instant::now());
    while stopped.try_recv() == Err(TryRecvError::Empty) {
        // A write checks the file by itself, but a worker that is idle, or whose reads fail, makes none.
        let stepped = if checked_at.elapsed() >= limits::HANDLER_REST {
            checked_at = Instant::now();
            store.check_file().and_then(|()| worker.step())
        } else {
            worker.step()
        };
        match stepped {
            Ok(true) => {}
            Ok(false) if worker.has_no_job() => watcher.wait_without_polling(limits::HANDLER_REST),
            Ok(false) => watcher.wait(Duration::MAX),
            Err(error @ Error::File { .. }) => return Err(error),
            Err(error) => {
                if let Some(repeats) = throttle.admit((), store.clock()) {
                    tracing::error!(error = error.one_line(), repeats, "cannot handle messages; trying again");
                }
                // A stop cuts this pause short, and the loop's condition then sees it.
                let _ = stopped.recv_timeout(limits::HANDLER_REST);
            }
        }
    }
    if let Err(error) = worker.stop() {
        tracing::error!(error = error.one_line(), "cannot handle a last message before stopping");
    }
    Ok(())
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.stop();
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").field("receiver", &self.receiver).finish_non_exhaustive()
    }
}
