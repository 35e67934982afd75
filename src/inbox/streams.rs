//! Consumes NATS streams into the inbox, a thread for each. A message is acknowledged only once it is on disk.

use std::sync::Arc;
use std::time::Instant;

use super::receive::Receiver;
use super::throttle::Throttle;
use crate::tables::role::FileRole;
use crate::tables::{sources, state};
use crate::threads::{Running, Threads};
use crate::transport::nats::{Pulled, StreamPosition, Subscription};
use crate::{Error, Order, Result, Source, limits};

/// The sources that read a stream, by name.
#[derive(Clone)]
pub(super) struct Streams(Vec<(String, Arc<Subscription>)>);

impl Streams {
    /// Checks their settings, and connects to nothing.
    pub(super) fn new(sources: &[Source]) -> Result<Self> {
        let mut streams = Vec::new();
        for (source, stream) in sources.iter().filter_map(|source| Some((source, source.stream.as_ref()?))) {
            // A strict inbox puts messages back in order itself, so it can take many at a time.
            let in_flight = if source.order == Order::Strict { 4 * limits::STREAM_BATCH } else { 1 };
            let subscription = Subscription::new(stream, in_flight);
            let subscription = subscription.map_err(|error| error.within(format_args!("source {:?}", source.name)))?;
            streams.push((source.name.clone(), Arc::new(subscription)));
        }
        Ok(Self(streams))
    }

    pub(super) fn start(self, receiver: &Receiver, threads: &Threads) -> Result<()> {
        for (source, subscription) in self.0 {
            let reader =
                StreamReader { source, subscription, receiver: receiver.clone(), throttle: Throttle::default() };
            threads.spawn("stream", move |running| reader.run(running))?;
        }
        Ok(())
    }

    /// Wakes the threads that wait for messages.
    pub(super) fn close(&self) {
        self.0.iter().for_each(|(_, subscription)| subscription.close());
    }
}

struct StreamReader {
    source: String,
    subscription: Arc<Subscription>,
    receiver: Receiver,
    throttle: Throttle<&'static str>,
}

enum Interruption {
    Broker(String),
    Store(Error),
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

fn by_broker(failure: impl ToString) -> Interruption {
    Interruption::Broker(failure.to_string())
}

impl StreamReader {
    fn run(self, running: &Running) -> Result<()> {
        while !running.is_stopped() {
            let cause = match self.read(running) {
                Err(Interruption::Store(error @ Error::File { .. })) => return Err(error),
                Err(Interruption::Store(error)) if !running.is_stopped() => error.one_line(),
                Err(Interruption::Broker(cause)) if !running.is_stopped() => cause,
                _ => break,
            };
            self.warn("cannot consume the stream; trying again", &cause, None);
            running.sleep(limits::STREAM_REST);
        }
        Ok(())
    }

    /// Reads until it is stopped.
    fn read(&self, running: &Running) -> Result<(), Interruption> {
        let store = self.receiver.store();
        while store.role()? != FileRole::Live {
            if !running.sleep(limits::STREAM_REST) {
                return Ok(());
            }
        }
        let ((_, origin), stored) =
            store.read(|file| Ok((state::origin(file)?, sources::stream_position(file, &self.source)?)))?;
        // Two stores that shared a consumer would each get only some messages. A restored store has a new origin, and
        // so a new consumer, which brings what its backup lacks.
        let consumer = format!("sealpost-{}-{origin}", self.source.replace('.', "~"));
        let stored = stored.map(|(stream, sequence)| StreamPosition { stream, sequence });
        let feed = self.subscription.open(consumer, stored).map_err(by_broker)?;
        // The position may lag, since the inbox drops a repeat. So it costs a commit only now and then.
        let (mut noted_at, mut is_behind) = (Instant::now(), true);
        while !running.is_stopped() {
            let pulled = feed.next(is_behind).map_err(by_broker)?;
            let is_idle = pulled.is_empty();
            if !is_idle {
                feed.settle(self.save(pulled)?).map_err(by_broker)?;
            }
            if is_idle && is_behind || !is_idle && noted_at.elapsed() >= limits::STREAM_REST {
                if let Some(StreamPosition { stream, sequence }) = feed.acknowledged().map_err(by_broker)? {
                    store.write_in_background(|tx| {
                        sources::raise_stream_position(tx, &self.source, &stream, sequence)
                    })?;
                }
                noted_at = Instant::now();
            }
            is_behind = !is_idle;
        }
        Ok(())
    }

    /// Says of each message whether it is on disk.
    fn save(&self, pulled: Vec<Pulled>) -> Result<Vec<(Pulled, bool)>> {
        let requests: Vec<_> = pulled.iter().map(Pulled::as_request).collect();
        let rejections = self.receiver.receive_from_stream(&self.source, &requests)?;
        let settled = pulled.into_iter().zip(rejections).map(|(message, rejection)| {
            if let Some(rejection) = &rejection {
                let what = "message refused and left in the stream; correct the cause, or delete it there";
                self.warn(what, &rejection.to_string(), message.position());
            }
            (message, rejection.is_none())
        });
        Ok(settled.collect())
    }

    fn warn(&self, what: &'static str, cause: &str, stream_sequence: Option<u64>) {
        if let Some(repeats) = self.throttle.admit(what, self.receiver.store().clock()) {
            tracing::warn!(source = self.source, cause, stream_sequence, repeats, "{what}");
        }
    }
}
