//! How endpoints share a relay's threads, sockets and memory: whether one may start another request. It does no I/O.
//!
//! Every bound is soft. An endpoint with nothing in flight can always start one request, so those that hang starve nobody.

use std::thread;
use std::time::{Duration, Instant};

use crate::limits;

pub(super) struct Admission {
    /// The pool's threads, busy or not.
    pub(super) threads: usize,
    in_flight: usize,
    bytes: usize,
    last_ended: Instant,
    /// Up to this many requests in flight, any endpoint may start another.
    for_anyone: usize,
    /// Past that, the endpoints that have lately succeeded share this many.
    for_succeeding: usize,
    cores: usize,
    busy_endpoints: usize,
    succeeding_endpoints: usize,
}

/// What one endpoint has in flight, and how its requests have ended.
#[derive(Default)]
pub(super) struct Usage {
    in_flight: usize,
    bytes: usize,
    succeeded_at: Option<Instant>,
    answered_instantly_at: Option<Instant>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Clearance {
    Start,
    /// Ask again after this long, or when a request has ended.
    After(Duration),
    Refuse,
}

impl Usage {
    pub(super) fn has_lately_succeeded(&self, now: Instant) -> bool {
        self.succeeded_at.is_some_and(|at| now.saturating_duration_since(at) < limits::RECENT_SUCCESS)
    }
}

impl Admission {
    /// A request takes a descriptor, and the store, a server and idle sockets need theirs too.
    pub(super) fn new(descriptors: usize, now: Instant) -> Self {
        Self {
            threads: 0,
            in_flight: 0,
            bytes: 0,
            last_ended: now,
            for_anyone: limits::SENDERS.min(descriptors / 8),
            for_succeeding: limits::BUSY_SENDERS.min(descriptors / 4),
            cores: thread::available_parallelism().map_or(2, |cores| cores.get().max(2)),
            busy_endpoints: 1,
            succeeding_endpoints: 0,
        }
    }

    pub(super) fn share_among(&mut self, busy: usize, succeeding: usize) {
        (self.busy_endpoints, self.succeeding_endpoints) = (busy.max(1), succeeding);
    }

    pub(super) fn judge(&self, usage: &Usage, concurrency: usize, queued: usize, now: Instant) -> Clearance {
        let has_memory = self.bytes < limits::BODY_BYTES || usage.bytes < limits::BODY_BYTES / self.busy_endpoints;
        if usage.in_flight >= concurrency || usage.in_flight > 0 && !has_memory {
            return Clearance::Refuse;
        }
        // Requests that never wait gain nothing from more threads than cores. Those would only crowd out the relay's own
        // thread, which fills the queue, so they are allowed as far as the queue is full.
        let instant_until = usage.answered_instantly_at.map(|at| at + limits::INSTANT_ANSWER_MEMORY);
        if let Some(until) = instant_until.filter(|until| now < *until)
            && usage.in_flight >= self.cores + queued / limits::QUEUED_PER_INSTANT_REQUEST
        {
            return Clearance::After(until - now);
        }
        let share = (self.for_succeeding.max(concurrency) / self.succeeding_endpoints.max(1)).max(1);
        if self.in_flight < self.for_anyone || usage.in_flight < share && usage.has_lately_succeeded(now) {
            return Clearance::Start;
        }
        if usage.in_flight > 0 {
            return Clearance::Refuse;
        }
        // While requests keep ending, as refused ones do, a thread is about to come free and no new one is needed. The
        // last free thread stays free to notice when they stop.
        let wait = limits::SENDERS_STALLED.saturating_sub(now.saturating_duration_since(self.last_ended));
        if wait.is_zero() || self.in_flight + 1 < self.threads { Clearance::Start } else { Clearance::After(wait) }
    }

    pub(super) fn started(&mut self, usage: &mut Usage, bytes: usize) {
        (self.in_flight, self.bytes) = (self.in_flight + 1, self.bytes + bytes);
        (usage.in_flight, usage.bytes) = (usage.in_flight + 1, usage.bytes + bytes);
    }

    pub(super) fn ended(
        &mut self,
        usage: &mut Usage,
        bytes: usize,
        is_accepted: bool,
        (started, now): (Instant, Instant),
    ) {
        (self.in_flight, self.bytes) = (self.in_flight - 1, self.bytes - bytes);
        (usage.in_flight, usage.bytes) = (usage.in_flight - 1, usage.bytes - bytes);
        self.last_ended = now;
        if is_accepted {
            // The next count of all endpoints may be too late to keep each from taking a whole share.
            self.succeeding_endpoints += usize::from(!usage.has_lately_succeeded(now));
            usage.succeeded_at = Some(now);
            if now - started < limits::INSTANT_ANSWER {
                usage.answered_instantly_at = Some(now);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Starts requests for the endpoints in turn, each on a new thread, until none may. Returns how many each has.
    fn fill(admission: &mut Admission, usages: &mut [Usage], bytes: usize, now: Instant) -> Vec<usize> {
        for _ in 0..limits::CONCURRENCY {
            for usage in &mut *usages {
                if admission.judge(usage, limits::CONCURRENCY, 1, now) == Clearance::Start {
                    admission.started(usage, bytes);
                    admission.threads = admission.in_flight + 1;
                }
            }
        }
        usages.iter().map(|usage| usage.in_flight).collect()
    }

    fn endpoints(count: usize, succeeded_at: Option<Instant>) -> Vec<Usage> {
        (0..count).map(|_| Usage { succeeded_at, ..Usage::default() }).collect()
    }

    #[test]
    fn past_the_bound_an_unproven_endpoint_gets_one_thread_and_only_once_no_request_ends() {
        let now = Instant::now();
        let (mut admission, mut hung) = (Admission::new(usize::MAX, now), endpoints(200, None));
        assert_eq!(fill(&mut admission, &mut hung, 0, now).iter().sum::<usize>(), limits::SENDERS);
        assert_eq!(fill(&mut admission, &mut hung, 0, now + limits::SENDERS_STALLED), [1; 200]);
        assert_eq!(fill(&mut admission, &mut endpoints(1, Some(now)), 0, now), [limits::CONCURRENCY]);
        assert_eq!(fill(&mut admission, &mut endpoints(1, Some(now)), 0, now + limits::RECENT_SUCCESS), [1]);
    }

    #[test]
    fn an_instant_receiver_gets_a_request_for_each_core_until_it_stops_answering() {
        let now = Instant::now();
        let (mut admission, mut usages) = (Admission::new(usize::MAX, now), endpoints(1, None));
        admission.started(&mut usages[0], 0);
        admission.ended(&mut usages[0], 0, true, (now, now));
        assert_eq!(fill(&mut admission, &mut usages, 0, now), [admission.cores]);
        assert_eq!(fill(&mut admission, &mut usages, 0, now + limits::INSTANT_ANSWER_MEMORY), [limits::CONCURRENCY]);
    }

    #[test]
    fn large_bodies_share_one_budget_and_do_not_hold_up_small_ones() {
        let now = Instant::now();
        let mut admission = Admission::new(usize::MAX, now);
        admission.share_among(5, 5);
        assert_eq!(fill(&mut admission, &mut endpoints(4, Some(now)), limits::BODY_BYTES / 32, now), [8; 4]);
        assert!(fill(&mut admission, &mut endpoints(1, Some(now)), 500, now)[0] > 100);
    }
}
