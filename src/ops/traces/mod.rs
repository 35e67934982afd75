//! Exporting spans to an OpenTelemetry collector, from a thread that nothing waits for.

mod collector;
mod spans;
mod tail;

use std::time::Duration;

use self::collector::Collector;
use self::tail::Tail;
use crate::dispatch::attempt_log;
use crate::threads::{Running, Threads};
use crate::{Error, Result, Store, trace};

const REST: Duration = Duration::from_secs(1);
/// So that a collector which refuses at once costs no more than one which hangs.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// Exports a span for each event's commit and attempts, and for each message's receipt and handling, over OTLP/HTTP.
#[must_use = "the export stops when this is dropped"]
pub struct Traces(Threads);

impl Traces {
    /// Starts if OpenTelemetry's variables, such as `OTEL_EXPORTER_OTLP_ENDPOINT`, name a collector.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if those variables cannot be used, or this process has started an export before.
    /// [`Error::Io`] if the collector's CA cannot be read, or no lock file can be made beside the database.
    pub fn from_env(store: &Store) -> Result<Option<Self>> {
        let Some(collector) = Collector::from_env()? else { return Ok(None) };
        let attempts = attempt_log::open(store)
            .ok_or_else(|| Error::invalid("this process has exported traces before", "start them once"))?;
        let (tail, threads) = (Tail::new(store, attempts)?, Threads::new("traces"));
        trace::start_exporting();
        threads.spawn("traces", move |running| {
            run(tail, &collector, running);
            Ok(())
        })?;
        Ok(Some(Self(threads)))
    }

    /// Sends the last spans.
    ///
    /// # Errors
    ///
    /// [`Error::Timeout`] if that takes longer than `timeout`.
    pub fn shutdown(mut self, timeout: Duration) -> Result<()> {
        self.0.shutdown(timeout, "the last spans were not exported", "no event is lost by that")
    }
}

crate::secret::debug_fields!(Traces, |it| threads = it.0);

fn run(mut tail: Tail, collector: &Collector, running: &Running) {
    let mut was_failing = false;
    loop {
        let is_last = running.is_stopped();
        let sent = tail.next().and_then(|(spans, has_more)| Ok((collector.send(spans)?, has_more)));
        let rest = match sent {
            Ok((has_sent, has_more)) => {
                was_failing &= !has_sent;
                if has_more {
                    continue;
                }
                REST
            }
            Err(error) => {
                if !std::mem::replace(&mut was_failing, true) {
                    tracing::warn!(error = error.one_line(), "spans are being dropped; events are not affected");
                }
                REST_AFTER_FAILURE
            }
        };
        if is_last {
            return;
        }
        running.sleep(rest);
    }
}
