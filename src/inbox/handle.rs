//! Starting, checking and stopping an inbox.

use std::time::{Duration, Instant};

use http::{Request, Response};

use super::receive::Receiver;
use super::streams::Streams;
use super::throttle::Throttle;
use super::worker::Worker;
use crate::store::{Topic, Watcher};
use crate::threads::{Running, Threads};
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
        let hint = "if the program ends before it does, its message is handled at the next start";
        self.threads.shutdown(timeout, "a handler was still running at shutdown", hint)
    }

    pub(super) fn spawn(store: &Store, receiver: Receiver, worker: Worker, streams: Streams) -> Result<Self> {
        let (store, watcher) = (store.clone(), store.watch(Topic::Inbox)?);
        let (waker, to_close) = (watcher.waker(), streams.clone());
        let threads = store.threads("inbox").on_stop(move || {
            waker.wake();
            to_close.close();
        });
        streams.start(&receiver, &threads)?;
        threads.spawn("inbox", move |running| run(store, worker, watcher, running))?;
        Ok(Self { receiver, threads })
    }
}

/// Takes the store's handles by value, so that they are closed by the time `shutdown` returns.
fn run(store: Store, mut worker: Worker, watcher: Watcher, running: &Running) -> Result<()> {
    let (throttle, mut checked_at) = (Throttle::default(), Instant::now());
    while !running.is_stopped() {
        // A write checks the file by itself, but a worker that is idle, or whose reads fail, makes none.
        let stepped = if checked_at.elapsed() >= limits::HANDLER_REST {
            checked_at = Instant::now();
            store.check_file().and_then(|()| worker.step())
        } else {
            worker.step()
        };
        match stepped {
            Ok(true) => {}
            Ok(false) if worker.has_no_job() => watcher.wait(limits::HANDLER_REST),
            Ok(false) => watcher.wait(limits::POLL_IDLE),
            Err(error @ Error::File { .. }) => return Err(error),
            Err(error) => {
                if let Some(repeats) = throttle.admit((), store.clock()) {
                    tracing::error!(error = error.one_line(), repeats, "cannot handle messages; trying again");
                }
                running.sleep(limits::HANDLER_REST);
            }
        }
    }
    if let Err(error) = worker.stop() {
        tracing::error!(error = error.one_line(), "cannot handle a last message before stopping");
    }
    Ok(())
}

crate::secret::debug_fields!(Inbox: receiver);
