//! The thread that runs the async client for one connection, and the way to wait on it from ours.

use std::io;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use async_nats::Event;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::sync::watch;
use tracing::subscriber::NoSubscriber;

use crate::text::excerpt;
use crate::threads;
use crate::transport::{Stage, StageError};

/// The protocol's `-ERR` for a message that the broker has dropped. It has no code.
const FORBIDDEN_SUBJECT: &str = "Permissions Violation for Publish";

/// The thread ends when its connection does. Left to reconnect, the client would hold back failures, and later send what
/// the relay had given up on.
pub(super) struct ClientThread {
    runtime: Handle,
    state: Arc<Signals>,
}

struct Signals {
    ended: watch::Sender<bool>,
    /// The broker reports a forbidden subject apart from the request, which then only times out.
    server_error: Mutex<Option<String>>,
}

impl ClientThread {
    pub(super) fn start() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (ended, mut end) = watch::channel(false);
        let client_thread = Self {
            runtime: runtime.handle().clone(),
            state: Arc::new(Signals { ended, server_error: Mutex::default() }),
        };
        threads::detach("nats", move || {
            // The client's own logs hold payloads, and a line for every failed connection of an outage.
            let _silence = tracing::subscriber::set_default(NoSubscriber::default());
            drop(runtime.block_on(end.wait_for(|ended| *ended)));
            runtime.shutdown_background();
        })?;
        Ok(client_thread)
    }

    /// Blocks on a channel and not on the runtime, so that the caller may be inside a runtime of its own.
    pub(super) fn run<T: Send + 'static>(
        &self,
        stage: Stage,
        deadline: Instant,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, StageError> {
        let (done, result) = mpsc::sync_channel(1);
        let task = self.runtime.spawn(async move { drop(done.send(work.await)) });
        result.recv_timeout(deadline.saturating_duration_since(Instant::now())).map_err(|error| {
            task.abort();
            let what = match error {
                mpsc::RecvTimeoutError::Timeout => "timed out waiting for the broker",
                mpsc::RecvTimeoutError::Disconnected => "the connection to the broker closed",
            };
            let server_error = self.state.server_error.lock().clone();
            let is_forbidden = server_error.as_ref().is_some_and(|error| error.contains(FORBIDDEN_SUBJECT));
            let stage = if is_forbidden && stage == Stage::Answer { Stage::Status } else { stage };
            stage.failed(
                server_error.map_or_else(|| what.to_owned(), |server_error| format!("{what}; it said: {server_error}")),
            )
        })
    }

    /// What the client must call with its events.
    pub(super) fn listener(&self) -> impl Fn(Event) + Send + Sync + 'static {
        let state = Arc::clone(&self.state);
        move |event| match event {
            Event::Disconnected | Event::Closed => drop(state.ended.send_replace(true)),
            Event::ServerError(error) => {
                // What follows the quote is a subject, which may hold a field of the payload.
                let said = error.to_string();
                *state.server_error.lock() = said.split('"').next().map(|said| excerpt(said.as_bytes()));
            }
            _ => {}
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        *self.state.ended.borrow()
    }

    /// Fails all work in flight at once.
    pub(super) fn end(&self) {
        self.state.ended.send_replace(true);
    }
}

impl Drop for ClientThread {
    fn drop(&mut self) {
        self.end();
    }
}
