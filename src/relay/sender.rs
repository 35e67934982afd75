//! Makes the requests that an endpoint's schedule allows: on threads that come and go with the work, or by hand.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::blame::{Attempt, Blame};
use super::job::Job;
use super::schedule::{Schedule, Time};
use crate::outbox::endpoint::Endpoint;
use crate::probe::planted_bug;
use crate::store::{Store, Waker};
use crate::transport::{Outcome, Transport};
use crate::{clock, limits};

/// What one endpoint's senders share with the engine.
pub(crate) struct Senders {
    store: Store,
    desk: Mutex<Desk>,
    work: Condvar,
}

pub(crate) struct Desk {
    pub(crate) schedule: Schedule,
    pub(crate) transport: Arc<dyn Transport>,
    threads: usize,
    is_closed: bool,
}

/// A request that the schedule has let go.
pub(crate) struct Flight {
    job: Job,
    endpoint: Arc<Endpoint>,
    transport: Arc<dyn Transport>,
}

/// A request that is over, and whose outcome the schedule has yet to hear.
pub(crate) struct Landed(Job, Attempt);

impl Senders {
    pub(super) fn new(store: &Store, endpoint: Arc<Endpoint>, transport: Arc<dyn Transport>) -> Arc<Self> {
        let desk = Desk { schedule: Schedule::new(endpoint), transport, threads: 0, is_closed: false };
        Arc::new(Self { store: store.clone(), desk: Mutex::new(desk), work: Condvar::new() })
    }

    pub(crate) fn desk(&self) -> MutexGuard<'_, Desk> {
        self.desk.lock()
    }

    /// Wakes or starts a thread for each request that could leave.
    pub(super) fn rouse(self: &Arc<Self>, engine: &Waker) {
        let mut desk = self.desk();
        let (queued, in_flight) = (desk.schedule.queued(), desk.schedule.in_flight());
        let wanted = (queued + in_flight).min(desk.schedule.endpoint.settings.concurrency);
        for _ in in_flight..wanted {
            self.work.notify_one();
        }
        while desk.threads < wanted {
            let (senders, engine) = (Arc::clone(self), engine.clone());
            match thread::Builder::new().name("sealpost-send".to_owned()).spawn(move || senders.run(&engine)) {
                Ok(_) => desk.threads += 1,
                Err(error) => return tracing::warn!(%error, "cannot start another sender; trying again shortly"),
            }
        }
    }

    /// Ends the threads, and the requests in flight. Nobody hears their outcomes.
    pub(super) fn close(&self) {
        let mut desk = self.desk();
        desk.is_closed = true;
        desk.schedule.withdraw();
        self.work.notify_all();
        let busy = (desk.schedule.in_flight() > 0).then(|| Arc::clone(&desk.transport));
        drop(desk);
        if let Some(transport) = busy {
            transport.interrupt();
        }
    }

    fn run(&self, engine: &Waker) {
        let mut desk = self.desk();
        while !desk.is_closed {
            let flight = desk.take(&self.store);
            if desk.schedule.wants_settling() {
                engine.wake();
            }
            if let Some(flight) = flight {
                let landed = MutexGuard::unlocked(&mut desk, || flight.send(&self.store));
                desk.finish(landed, &self.store);
                continue;
            }
            let wait = Some(desk.schedule.wait(Time::of(self.store.clock())))
                .filter(|wait| !wait.is_zero() && desk.schedule.queued() > 0);
            if self.work.wait_for(&mut desk, wait.unwrap_or(limits::SENDER_IDLE)).timed_out() && wait.is_none() {
                break;
            }
        }
        desk.threads -= 1;
    }
}

impl Desk {
    pub(crate) fn take(&mut self, store: &Store) -> Option<Flight> {
        let job = self.schedule.take(Time::of(store.clock()))?;
        Some(Flight { job, endpoint: Arc::clone(&self.schedule.endpoint), transport: Arc::clone(&self.transport) })
    }

    pub(crate) fn finish(&mut self, Landed(job, attempt): Landed, store: &Store) {
        self.schedule.finish(job, attempt, Time::of(store.clock()), store.random());
    }
}

impl Flight {
    pub(crate) fn send(self, store: &Store) -> Landed {
        let Self { mut job, endpoint, transport } = self;
        planted_bug!(RestampEachAttempt => job.event.created_at = store.now());
        let (number, event) = (job.progress.attempts + 1, &job.event);
        let aggregate = || event.aggregate.as_ref().map(|(kind, id)| format!("{kind}/{id}"));
        let _span = tracing::debug_span!(
            "attempt",
            number,
            endpoint = endpoint.name,
            event = event.id,
            aggregate = aggregate()
        )
        .entered();
        let started = Time::of(store.clock());
        let outcome = job.event.render(job.format).map_or_else(Outcome::Rejected, |delivery| {
            // A transport that panics on one event must not take the endpoint's other events with it.
            panic::catch_unwind(AssertUnwindSafe(|| transport.send(&delivery)))
                .unwrap_or_else(|_| Outcome::Failed("the transport panicked".to_owned()))
        });
        let took = clock::millis(store.clock().elapsed() - started.elapsed);
        let attempt = Attempt::judge(&endpoint.settings, outcome, started.now, took);
        match attempt.blame {
            Blame::Accepted => tracing::debug!(status = attempt.status, took_ms = took, "delivered"),
            // A week's outage would otherwise fill the log.
            _ if job.is_probe || job.progress.unspent > 0 => tracing::debug!(cause = attempt.cause(), "failed again"),
            _ => {
                tracing::warn!(endpoint = endpoint.name, event = job.event.id, cause = attempt.cause(), "not delivered")
            }
        }
        Landed(job, attempt)
    }
}
