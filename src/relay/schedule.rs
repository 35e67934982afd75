//! One endpoint's decisions: which request may leave now, and what follows from its outcome. It does no I/O.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::batch::Refusal;
use super::breaker::{Allowed, Breaker, backoff};
use super::job::{Job, Member};
use super::read_ahead::Share;
use crate::clock::{self, Clock, Millis};
use crate::dispatch::prepare::past_window;
use crate::dispatch::settle::{NextState, Settlement};
use crate::duration::Period;
use crate::limits;
use crate::outbox::endpoint::Endpoint;
use crate::random::Random;
use crate::tables::attempts::{Blame, StatusKind};
use crate::tables::cause::Cause;
use crate::tables::leases::Health;
use crate::transport::attempt::Attempt;

/// One reading of both clocks. Waits in memory use `elapsed`, which never steps.
#[derive(Clone, Copy)]
pub(crate) struct ClockReading {
    pub(crate) now: Millis,
    pub(crate) elapsed: Duration,
}

impl ClockReading {
    pub(crate) fn of(clock: &Clock) -> Self {
        Self { now: clock.now(), elapsed: clock.elapsed() }
    }
}

/// How much more the schedule wants queued.
pub(crate) struct Demand {
    pub(crate) jobs: usize,
    /// Jobs of the types that go first, and whether those come on top of `jobs`.
    pub(crate) firsts: usize,
    pub(crate) are_firsts_extra: bool,
    /// This many jobs could leave at once, so they are wanted whatever their size.
    pub(crate) free_slots: usize,
    pub(crate) free_replay_slots: usize,
    pub(crate) bytes: usize,
    /// Its share of the memory. Past this not even a free slot gets a job.
    pub(crate) most_bytes: usize,
    pub(crate) replays: usize,
    pub(crate) allowed: Allowed,
    /// One job that is not `allowed` could leave now, as a probe.
    pub(crate) may_probe: bool,
    /// While the endpoint is in doubt: the breaker's turn, which decides where in the backlog to look.
    pub(crate) doubt: Option<u64>,
    pub(crate) last_was_retry: bool,
}

pub(crate) struct Schedule {
    pub(crate) endpoint: Arc<Endpoint>,
    live: VecDeque<Job>,
    replays: VecDeque<Job>,
    queued_bytes: usize,
    in_flight: usize,
    replays_in_flight: usize,
    /// How often the queue has been given back.
    pub(crate) withdrawals: u64,
    settlements: Vec<Settlement>,
    breaker: Breaker,
    is_gone: bool,
    last_was_retry: bool,
    /// The requests in a row that were of the types that go first.
    first_streak: usize,
    /// Past this, another relay may soon take the lease, so nothing more may leave.
    lease_good_until: Duration,
    next_probe: Duration,
    /// Set by `Retry-After` and by the rate limit.
    next_request: Duration,
}

impl Schedule {
    pub(crate) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self {
            endpoint,
            live: VecDeque::new(),
            replays: VecDeque::new(),
            queued_bytes: 0,
            in_flight: 0,
            replays_in_flight: 0,
            withdrawals: 0,
            settlements: Vec::new(),
            breaker: Breaker::default(),
            is_gone: false,
            last_was_retry: false,
            first_streak: 0,
            lease_good_until: Duration::ZERO,
            next_probe: Duration::ZERO,
            next_request: Duration::ZERO,
        }
    }

    /// New settings may end an outage, so they are tried without waiting.
    pub(crate) fn reconfigure(&mut self, endpoint: Arc<Endpoint>) {
        self.endpoint = endpoint;
        (self.next_probe, self.next_request, self.breaker.health.probes) = (Duration::ZERO, Duration::ZERO, 0);
    }

    /// Goes on from where the lease's last holder stopped. A lease is claimed only once that holder's waits are over.
    pub(crate) fn resume(&mut self, health: Health) {
        self.breaker.health = health;
        (self.is_gone, self.next_probe, self.next_request) = (false, Duration::ZERO, Duration::ZERO);
    }

    pub(crate) fn lease_renewed(&mut self, at: Duration) {
        self.lease_good_until = at + limits::LEASE_SEND_TIME;
    }

    /// What the next holder needs: the endpoint's health, and the wall time of its next request.
    pub(crate) fn hand_over(&self, time: ClockReading) -> (Health, Millis) {
        let [untried_at, retry_at] = [false, true].map(|is_retry| {
            let wait = self.next_start(is_retry).saturating_sub(time.elapsed);
            if wait.is_zero() { 0 } else { time.now + clock::millis(wait) + 1 }
        });
        (Health { untried_lead: retry_at - untried_at, ..self.breaker.health.clone() }, retry_at)
    }

    pub(crate) fn demand(&self, time: ClockReading, share: Share) -> Demand {
        let settings = &self.endpoint.settings;
        let allowed = self.breaker.allowed();
        let may_probe = self.queued() == 0 && self.is_probe_due(time) && self.wait(time).is_zero();
        let unclaimed_slots = settings.concurrency().saturating_sub(self.in_flight + self.queued());
        let usual = (settings.concurrency() * limits::PREFETCH_PER_SLOT)
            .min(limits::PREFETCH.min(share.jobs))
            .max(settings.concurrency());
        // A batch counts as in flight from when it is formed.
        let usual = if settings.batch.is_some() { settings.concurrency() } else { usual };
        let depth = match settings.rate_limit {
            Some(rate) => usual.min((f64::from(rate.count) / rate.per.as_secs_f64()).ceil() as usize),
            None => usual,
        };
        let is_stopped = self.is_gone || self.wait(time) > limits::HEARTBEAT;
        let jobs = match allowed {
            _ if is_stopped => 0,
            Allowed::Nothing => usize::from(may_probe),
            // A delivery is stamped as sent when it is fetched, so only those that can leave soon are.
            _ if settings.stamps_requests() => unclaimed_slots.min(depth.saturating_sub(self.queued())),
            _ => depth.saturating_sub(self.live.len()),
        };
        // A full queue must not keep them out. Where nothing is read ahead, they leave the others a share.
        let are_firsts_extra =
            !(settings.first.is_empty() || is_stopped || allowed == Allowed::Nothing || settings.stamps_requests());
        let firsts = match are_firsts_extra {
            true => depth.saturating_sub(self.live.iter().filter(|job| job.lead.delivery.is_first).count()),
            false if self.is_others_turn() => jobs - jobs.div_ceil(limits::FIRST_TURNS),
            false => jobs - jobs / limits::FIRST_TURNS,
        };
        Demand {
            jobs,
            firsts,
            are_firsts_extra,
            // Queued replays may fill the byte budget, and must not keep live events out.
            free_slots: settings.concurrency().saturating_sub(self.in_flight + self.live.len()),
            free_replay_slots: unclaimed_slots,
            bytes: limits::PREFETCH_BYTES.saturating_sub(self.queued_bytes),
            most_bytes: share.bytes.saturating_sub(self.queued_bytes).max(usize::from(self.live.is_empty())),
            replays: depth.saturating_sub(self.replays.len()),
            allowed,
            may_probe,
            doubt: self.breaker.is_in_doubt().then(|| self.breaker.turn()),
            last_was_retry: self.last_was_retry,
        }
    }

    pub(crate) fn queued(&self) -> usize {
        self.live.len() + self.replays.len()
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub(crate) fn enqueue(&mut self, jobs: Vec<Job>) {
        for job in jobs {
            // The endpoint may have come into doubt while these were being read.
            if self.is_gone || self.breaker.is_in_doubt() && !job.fetched_in_doubt {
                self.leave_unsent(job, NextState::Unchanged);
                continue;
            }
            self.queued_bytes += job.payload_bytes();
            if job.is_replay() { self.replays.push_back(job) } else { self.live.push_back(job) }
        }
    }

    /// The file was changed from outside: what is queued may since have been skipped, and a pause lifted.
    pub(crate) fn start_over(&mut self) {
        self.is_gone = false;
        self.withdraw();
    }

    /// Gives back all that has not left yet.
    pub(crate) fn withdraw(&mut self) {
        self.queued_bytes = 0;
        self.withdrawals += 1;
        for job in mem::take(&mut self.live).into_iter().chain(mem::take(&mut self.replays)) {
            self.leave_unsent(job, NextState::Unchanged);
        }
    }

    /// How long until the next request may leave.
    pub(crate) fn wait(&self, time: ClockReading) -> Duration {
        self.next_start(false).saturating_sub(time.elapsed)
    }

    fn next_start(&self, is_retry: bool) -> Duration {
        if self.breaker.allowed().covers(is_retry) { self.next_request } else { self.next_request.max(self.next_probe) }
    }

    fn is_others_turn(&self) -> bool {
        self.first_streak + 1 >= limits::FIRST_TURNS
    }

    fn next_live(&mut self) -> Option<Job> {
        let has_turn = |job: &Job| job.lead.delivery.is_first != self.is_others_turn();
        let place = if self.endpoint.settings.first.is_empty() { None } else { self.live.iter().position(has_turn) };
        self.live.remove(place.unwrap_or(0))
    }

    fn is_probe_due(&self, time: ClockReading) -> bool {
        self.in_flight == 0 && time.elapsed >= self.next_probe
    }

    /// The next job to send, if one may leave now. Its outcome goes to [`finish`](Self::finish).
    pub(crate) fn take(&mut self, time: ClockReading) -> Option<Job> {
        let concurrency = self.endpoint.settings.concurrency();
        if self.in_flight >= concurrency || time.elapsed >= self.lease_good_until || !self.wait(time).is_zero() {
            return None;
        }
        loop {
            // Replays use what live events leave, and never more than half of the slots.
            let replay_fits = self.replays_in_flight < (concurrency / 2).max(1);
            let mut job = self.next_live().or_else(|| replay_fits.then(|| self.replays.pop_front())?)?;
            self.queued_bytes -= job.payload_bytes();
            job.is_probe = !self.breaker.allowed().covers(job.is_retry);
            if job.is_probe && !self.is_probe_due(time) {
                self.leave_unsent(job, NextState::Unchanged);
                continue;
            }
            self.in_flight += 1;
            self.last_was_retry = job.is_retry;
            self.first_streak = if job.lead.delivery.is_first { self.first_streak + 1 } else { 0 };
            self.replays_in_flight += usize::from(job.is_replay());
            if let Some(rate) = self.endpoint.settings.rate_limit {
                self.next_request = time.elapsed + rate.per / rate.count;
            }
            return Some(job);
        }
    }

    fn leave_unsent(&mut self, mut job: Job, next: NextState) {
        job.members_mut().for_each(Member::unstamp);
        job.settle(None, next, false, &mut self.settlements);
    }

    fn free_slot(&mut self, job: &Job) {
        self.in_flight -= 1;
        self.replays_in_flight -= usize::from(job.is_replay());
    }

    /// Ends a job that was taken and then made no request.
    pub(crate) fn finish_unsent(&mut self, job: Job, next: NextState) {
        self.free_slot(&job);
        self.leave_unsent(job, next);
    }

    /// Undoes [`take`](Self::take) for a request that counts against nobody. It has used its place in the rate limit.
    pub(crate) fn put_back(&mut self, job: Job, withdrawals: u64, not_before: Duration) {
        self.free_slot(&job);
        self.next_request = self.next_request.max(not_before);
        // Whatever emptied the queue while it was in flight, such as a pause or a skip, applies to it too.
        if withdrawals != self.withdrawals {
            return self.leave_unsent(job, NextState::Unchanged);
        }
        self.queued_bytes += job.payload_bytes();
        if job.is_replay() { self.replays.push_front(job) } else { self.live.push_front(job) }
    }

    pub(crate) fn finish(&mut self, mut job: Job, mut attempt: Attempt, time: ClockReading, random: &Random) {
        self.free_slot(&job);
        let refusal = job.batch.as_ref().and_then(|batch| batch.refusal(&attempt, &self.endpoint.settings));
        attempt.may_have_acted |= refusal == Some(Refusal::Unknown);
        for Member { delivery, .. } in job.members_mut() {
            delivery.progress.attempts += 1;
            if self.endpoint.settings.stamp_marks_flight() || delivery.stamped && !attempt.may_have_acted {
                delivery.progress.first_sent_at = None;
            }
        }
        // A search for one bad event is no outage. But once there may be one, it must keep to the pace of probes.
        if refusal.is_some() && (attempt.status_kind == StatusKind::SaidNo || self.breaker.is_in_doubt()) {
            self.tell_breaker(&mut job, &attempt, time, random);
        }
        let next = match attempt.blame {
            _ if refusal == Some(Refusal::Halve) => NextState::Unchanged,
            _ if refusal.is_some() => NextState::Quarantined(
                Cause::OutcomeUnknown
                    .because(format!("the receiver may have taken some of its batch, and {}", attempt.cause())),
            ),
            Blame::Accepted => {
                self.next_probe = Duration::ZERO;
                NextState::Delivered { ends_outage: self.breaker.accept(time.now, job.members().count()) }
            }
            Blame::Event if attempt.status.is_some() => {
                NextState::Quarantined(Cause::Failed.because(format!("refused: {}", attempt.cause())))
            }
            Blame::Event => NextState::Quarantined(Cause::Unsendable.because(attempt.cause())),
            Blame::Gone => {
                self.is_gone = true;
                self.withdraw();
                NextState::Unchanged
            }
            Blame::Endpoint | Blame::Unknown | Blame::LikelyEvent => self.fail(&mut job, &attempt, time, random),
        };
        job.settle(Some(attempt), next, refusal == Some(Refusal::Halve), &mut self.settlements);
    }

    fn fail(&mut self, job: &mut Job, attempt: &Attempt, time: ClockReading, random: &Random) -> NextState {
        let spends = self.tell_breaker(job, attempt, time, random);
        if attempt.unclear.is_some() {
            return NextState::Quarantined(Cause::OutcomeUnknown.because(attempt.cause()));
        }
        if attempt.may_have_acted && self.endpoint.settings.never_repeats() {
            return NextState::Quarantined(past_window(Duration::ZERO));
        }
        let progress = &mut job.lead.delivery.progress;
        let wait = if spends {
            let Some(Period(wait)) = self.endpoint.settings.retry.get(progress.spent as usize) else {
                return NextState::Quarantined(Cause::Failed.because(format!("out of retries: {}", attempt.cause())));
            };
            (progress.spent, progress.unspent) = (progress.spent + 1, 0);
            random.jitter(*wait)
        } else {
            progress.unspent += 1;
            random.jitter(backoff(progress.unspent - 1))
        };
        let asked = attempt.retry_after.filter(|asked| *asked > wait);
        if asked.is_some() {
            // The end of an outage makes deliveries with `unspent > 0` due at once, which must not undercut `Retry-After`.
            progress.unspent = 0;
        }
        NextState::Waits { from: time.now, wait: clock::millis(asked.unwrap_or(wait)) }
    }

    /// Slows the endpoint down as far as the failure calls for. Returns whether it spends one of the event's attempts.
    fn tell_breaker(&mut self, job: &mut Job, attempt: &Attempt, time: ClockReading, random: &Random) -> bool {
        let (was_in_doubt, was_away) = (self.breaker.is_in_doubt(), self.breaker.health.away_since.is_some());
        let spends = self.breaker.fail(&mut job.lead.delivery.progress, job.is_retry, attempt, &self.endpoint.settings);
        let is_away = self.breaker.health.away_since.is_some();
        if is_away && !was_away {
            tracing::warn!(endpoint = self.endpoint.name, cause = attempt.cause(), "away; its events wait in the file");
        }
        if self.breaker.is_in_doubt() {
            self.breaker.health.probes += u32::from(job.is_probe);
            self.next_probe = time.elapsed + random.jitter(self.breaker.probe_wait());
            // The queue has the oldest events, which may be a run of bad ones.
            if !was_in_doubt || self.breaker.allowed() == Allowed::Nothing {
                self.withdraw();
            }
        }
        let holds_endpoint = attempt.blame == Blame::Endpoint && (is_away || !job.lead.delivery.progress.suspect);
        if let Some(asked) = attempt.retry_after.filter(|_| holds_endpoint) {
            self.next_request = self.next_request.max(time.elapsed + asked);
            self.withdraw();
        }
        spends
    }

    /// Waiting until half of the queue is done makes batches large, while the other half keeps the senders busy.
    pub(crate) fn wants_settling(&self) -> bool {
        self.settlements.len() >= self.queued().max(1)
    }

    pub(crate) fn has_settlements(&self) -> bool {
        !self.settlements.is_empty()
    }

    pub(crate) fn take_settlements(&mut self) -> Vec<Settlement> {
        mem::take(&mut self.settlements)
    }
}
