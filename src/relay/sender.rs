//! One endpoint's requests: taking one from its schedule, making it, and giving back the outcome. The pool's threads do
//! that, or a test's own.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::admission::Usage;
use super::job::{Job, Request};
use super::schedule::{ClockReading, Schedule};
use crate::dispatch::prepare::{Occasion, Unsent, check_time, prepare};
use crate::outbox::endpoint::Endpoint;
use crate::probe::planted_bug;
use crate::store::Store;
use crate::tables::attempts::Blame;
use crate::transport::attempt::Attempt;
use crate::transport::{Deferral, Outcome, Transport};
use crate::{clock, limits};

/// What the senders share with the engine about one endpoint.
pub(crate) struct Senders(Mutex<SenderState>);

pub(crate) struct SenderState {
    pub(crate) schedule: Schedule,
    pub(crate) transport: Arc<dyn Transport>,
    pub(super) usage: Usage,
    /// It is in the pool's list of turns.
    pub(super) has_turn: bool,
    /// When a shortage was last logged.
    warned_at: Option<Duration>,
}

/// A request that the schedule has allowed to leave.
pub(crate) struct InFlight {
    job: Job,
    endpoint: Arc<Endpoint>,
    transport: Arc<dyn Transport>,
    /// The schedule's count when the job left it.
    withdrawals: u64,
}

/// A request that is over, and whose outcome the schedule does not have yet.
pub(crate) enum Finished {
    Attempted(Job, Attempt),
    Unsent(Job, Unsent),
    Deferred { job: Job, deferral: Deferral, withdrawals: u64 },
}

impl Senders {
    pub(super) fn new(endpoint: Arc<Endpoint>, transport: Arc<dyn Transport>) -> Arc<Self> {
        let schedule = Schedule::new(endpoint);
        let state = SenderState { schedule, transport, usage: Usage::default(), has_turn: false, warned_at: None };
        Arc::new(Self(Mutex::new(state)))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, SenderState> {
        self.0.lock()
    }

    /// Ends the requests in flight, and starts no more.
    pub(super) fn close(&self) {
        let mut shared = self.lock();
        shared.schedule.withdraw();
        let busy = (shared.schedule.in_flight() > 0).then(|| Arc::clone(&shared.transport));
        drop(shared);
        if let Some(transport) = busy {
            transport.interrupt();
        }
    }
}

impl SenderState {
    pub(crate) fn take(&mut self, store: &Store) -> Option<InFlight> {
        Some(InFlight {
            job: self.schedule.take(ClockReading::of(store.clock()))?,
            endpoint: Arc::clone(&self.schedule.endpoint),
            transport: Arc::clone(&self.transport),
            withdrawals: self.schedule.withdrawals,
        })
    }

    pub(crate) fn finish(&mut self, finished: Finished, store: &Store) {
        let time = ClockReading::of(store.clock());
        match finished {
            Finished::Attempted(job, attempt) => self.schedule.finish(job, attempt, time, store.random()),
            Finished::Unsent(job, unsent) => self.schedule.finish_unsent(job, unsent.into()),
            Finished::Deferred { mut job, deferral, withdrawals } => {
                let not_before = match deferral {
                    Deferral::Shortage(cause) => {
                        self.warn_of_shortage(&cause, time.elapsed);
                        time.elapsed + limits::SHORTAGE_PAUSE
                    }
                    Deferral::Busy => time.elapsed + limits::SHORTAGE_PAUSE,
                    Deferral::Resend => {
                        // The first request has started the idempotency window, whatever becomes of the second.
                        // With a window of zero, only a refusal leads here.
                        let never_repeats = self.schedule.endpoint.settings.never_repeats();
                        job.members_mut().for_each(|member| member.delivery.stamped &= never_repeats);
                        job.batch.iter_mut().for_each(|batch| batch.is_unsure = true);
                        time.elapsed
                    }
                };
                self.schedule.put_back(job, withdrawals, not_before);
            }
        }
    }

    fn warn_of_shortage(&mut self, cause: &str, now: Duration) {
        if self.warned_at.is_none_or(|at| now >= at + limits::LONGEST_BACKOFF) {
            self.warned_at = Some(now);
            tracing::warn!(
                endpoint = self.schedule.endpoint.name,
                cause,
                "this process is short of descriptors or threads, so requests wait; raise its limits"
            );
        }
    }
}

impl Finished {
    pub(super) fn is_accepted(&self) -> bool {
        matches!(self, Self::Attempted(_, attempt) if attempt.blame == Blame::Accepted)
    }
}

impl InFlight {
    /// About how much memory its body takes.
    pub(super) fn bytes(&self) -> usize {
        self.job.prepared.as_ref().map_or_else(|| self.job.payload_bytes(), |delivery| delivery.body.len())
    }

    pub(crate) fn send(self, store: &Store) -> Finished {
        let Self { mut job, endpoint, transport, withdrawals } = self;
        planted_bug!(RestampEachAttempt => job.lead.event.row.envelope.created_at = store.now());
        let (number, event) = (job.lead.delivery.progress.attempts + 1, &job.lead.event.row.envelope);
        let aggregate = || event.aggregate.as_ref().map(|(kind, id)| format!("{kind}/{id}"));
        let _span = tracing::debug_span!(
            "attempt",
            number,
            endpoint = endpoint.name,
            event = event.id,
            aggregate = aggregate()
        )
        .entered();
        let started = ClockReading::of(store.clock());
        let was_deferred = job.prepared.is_some();
        let (Request { lead, batch, prepared, .. }, now) = (&mut *job, started.now);
        let prepared = match (prepared.take(), batch) {
            (Some(request), _) => check_time(&lead.event, &lead.delivery, &endpoint.settings, now).map(|()| *request),
            (None, Some(batch)) => batch.prepare(lead, &endpoint, now),
            (None, None) => {
                prepare(&lead.event, &endpoint, Occasion::Due { delivery: &lead.delivery, shape: &lead.shape, now })
            }
        };
        lead.event.row.payload = None;
        let has_old_stamp = job.lead.delivery.progress.first_sent_at.is_some() && !job.lead.delivery.stamped;
        let outcome = match prepared {
            Err(unsent) => return Finished::Unsent(job, unsent),
            // Otherwise a command that restarts or kills its relay would run without end.
            Ok(_) if has_old_stamp && endpoint.settings.stamp_marks_flight() => {
                Outcome::Unknown("its relay stopped while it was under way".to_owned())
            }
            // A transport that panics on one event must not take the endpoint's other events with it.
            Ok(delivery) => match panic::catch_unwind(AssertUnwindSafe(|| transport.send(&delivery))) {
                // Otherwise an event that always needs a second request would go round for ever, unrecorded.
                Ok(Outcome::Deferred(Deferral::Resend)) if was_deferred => {
                    Outcome::Unknown("a second request got no usable answer either".to_owned())
                }
                Ok(Outcome::Deferred(deferral)) => {
                    job.prepared = Some(Box::new(delivery));
                    return Finished::Deferred { job, deferral, withdrawals };
                }
                Ok(outcome) => outcome,
                Err(_) => Outcome::Failed("the transport panicked".to_owned()),
            },
        };
        let took = clock::millis(store.clock().elapsed() - started.elapsed);
        let attempt = Attempt::judge(&endpoint.settings, outcome, started.now, took);
        match attempt.blame {
            Blame::Accepted => tracing::debug!(status = attempt.status, took_ms = took, "delivered"),
            // A week's outage would otherwise fill the log.
            _ if job.is_probe || job.lead.delivery.progress.unspent > 0 => {
                tracing::debug!(cause = attempt.cause(), "failed again")
            }
            _ => {
                tracing::warn!(
                    endpoint = endpoint.name,
                    event = job.lead.event.row.envelope.id,
                    cause = attempt.cause(),
                    "not delivered"
                )
            }
        }
        Finished::Attempted(job, attempt)
    }
}
