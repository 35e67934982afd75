//! The threads that make a relay's requests. All endpoints share them and take turns; they come and go with the work.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::admission::{Admission, Clearance};
use super::schedule::ClockReading;
use super::sender::{InFlight, SenderState, Senders};
use crate::store::{Store, Waker};
use crate::{limits, threads};

/// Dropping it ends each thread once its request is over.
pub(super) struct Pool(Arc<Shared>);

struct Shared {
    store: Store,
    engine: Waker,
    /// Locked before an endpoint's state, never after.
    state: Mutex<State>,
}

struct State {
    /// The endpoints that have a request to start, in the order of their turns.
    turns: VecDeque<Arc<Senders>>,
    admission: Admission,
    /// The last to have parked is woken first, so that those that are not needed time out.
    parked: Vec<Thread>,
    /// A thread has been woken or started, and has yet to look at `turns`. It wakes the next if there is more to do.
    is_waking: bool,
    /// When a parked thread is next going to look at `turns` of its own accord.
    alarm: Option<Instant>,
    has_warned: bool,
    is_closed: bool,
}

enum Next {
    Send(Arc<Senders>, InFlight),
    Wait(Duration),
    Nothing,
}

impl Pool {
    pub(super) fn new(store: &Store, engine: Waker) -> Self {
        let state = State {
            turns: VecDeque::new(),
            admission: Admission::new(crate::transport::descriptors::limit(), Instant::now()),
            parked: Vec::new(),
            is_waking: false,
            alarm: None,
            has_warned: false,
            is_closed: false,
        };
        Self(Arc::new(Shared { store: store.clone(), engine, state: Mutex::new(state) }))
    }

    /// Gives a turn to each of the busy endpoints that has a request to start.
    pub(super) fn offer<'a>(&self, busy: impl Iterator<Item = &'a Arc<Senders>>) {
        let (busy, now): (Vec<_>, _) = (busy.collect(), Instant::now());
        let mut state = self.0.state.lock();
        let succeeding = busy.iter().filter(|senders| senders.lock().usage.has_lately_succeeded(now)).count();
        state.admission.share_among(busy.len(), succeeding);
        for senders in busy {
            state.give_turn(senders, &mut senders.lock(), now);
        }
        self.0.wake_one(state, now);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.is_closed = true;
        state.turns.clear();
        state.parked.drain(..).for_each(|thread| thread.unpark());
    }
}

impl Shared {
    /// Sees to it that some thread looks at the turns that are left.
    fn wake_one(self: &Arc<Self>, mut state: MutexGuard<'_, State>, now: Instant) {
        if state.is_waking || state.turns.iter().all(|senders| state.can_wait_for_alarm(&senders.lock(), now)) {
            return;
        }
        state.is_waking = true;
        if let Some(thread) = state.parked.pop() {
            drop(state);
            return thread.unpark();
        }
        state.admission.threads += 1;
        drop(state);
        let shared = Arc::clone(self);
        if let Err(error) = threads::detach("send", move || shared.run()) {
            let mut state = self.state.lock();
            state.admission.threads -= 1;
            state.is_waking = false;
            if !std::mem::replace(&mut state.has_warned, true) {
                tracing::warn!(%error, "cannot start another sender; requests wait for those that there are");
            }
        }
    }

    fn run(self: &Arc<Self>) {
        let mut state = self.state.lock();
        state.is_waking = false;
        let mut now = Instant::now();
        let mut worked_at = now;
        while !state.is_closed {
            let wait = match self.next(&mut state, now) {
                Next::Send(senders, request) => {
                    let (bytes, started) = (request.bytes(), now);
                    self.wake_one(state, now);
                    let finished = request.send(&self.store);
                    state = self.state.lock();
                    now = Instant::now();
                    worked_at = now;
                    let mut endpoint = senders.lock();
                    state.admission.ended(&mut endpoint.usage, bytes, finished.is_accepted(), (started, now));
                    endpoint.finish(finished, &self.store);
                    state.give_turn(&senders, &mut endpoint, now);
                    self.report(&endpoint);
                    continue;
                }
                Next::Wait(wait) => wait,
                Next::Nothing if now - worked_at >= limits::SENDER_IDLE => break,
                Next::Nothing => limits::SENDER_IDLE,
            };
            let this = thread::current();
            state.parked.push(this.clone());
            let alarm = now + wait;
            state.alarm = Some(state.alarm.map_or(alarm, |other| other.min(alarm)));
            MutexGuard::unlocked(&mut state, || thread::park_timeout(wait));
            state.alarm.take_if(|at| *at == alarm);
            match state.parked.iter().rposition(|parked| parked.id() == this.id()) {
                Some(place) => drop(state.parked.remove(place)),
                None => state.is_waking = false,
            }
            now = Instant::now();
            // One thread is enough to watch the time, so the others must still get to end.
            if now - worked_at >= limits::SENDER_IDLE && !state.parked.is_empty() {
                state.admission.threads -= 1;
                return self.wake_one(state, now);
            }
        }
        state.admission.threads -= 1;
    }

    fn next(&self, state: &mut State, now: Instant) -> Next {
        let mut shortest_wait = None;
        for _ in 0..state.turns.len() {
            let Some(senders) = state.turns.pop_front() else { break };
            let mut endpoint = senders.lock();
            let wait = match state.clearance(&endpoint, now) {
                Clearance::Start => {
                    if let Some(request) = endpoint.take(&self.store) {
                        state.admission.started(&mut endpoint.usage, request.bytes());
                        endpoint.has_turn = false;
                        state.give_turn(&senders, &mut endpoint, now);
                        drop(endpoint);
                        return Next::Send(senders, request);
                    }
                    // The schedule may have set jobs aside instead.
                    self.report(&endpoint);
                    endpoint.schedule.wait(ClockReading::of(self.store.clock()))
                }
                Clearance::After(wait) => wait,
                Clearance::Refuse => Duration::ZERO,
            };
            // With no time to wait for, it gets its next turn from the end of a request or from the engine's next step.
            endpoint.has_turn = !wait.is_zero();
            if endpoint.has_turn {
                drop(endpoint);
                state.turns.push_back(senders);
                shortest_wait = Some(wait.min(shortest_wait.unwrap_or(limits::SENDER_IDLE)));
            }
        }
        shortest_wait.map_or(Next::Nothing, Next::Wait)
    }

    fn report(&self, endpoint: &SenderState) {
        if endpoint.schedule.wants_settling() {
            self.engine.wake();
        }
    }
}

impl State {
    fn clearance(&self, endpoint: &SenderState, now: Instant) -> Clearance {
        let (concurrency, queued) = (endpoint.schedule.endpoint.settings.concurrency(), endpoint.schedule.queued());
        if queued == 0 {
            return Clearance::Refuse;
        }
        self.admission.judge(&endpoint.usage, concurrency, queued, now)
    }

    /// Spares a wake-up at every request for an endpoint that could only be told to wait again.
    fn can_wait_for_alarm(&self, endpoint: &SenderState, now: Instant) -> bool {
        matches!((self.clearance(endpoint, now), self.alarm), (Clearance::After(wait), Some(alarm)) if alarm <= now + wait)
    }

    fn give_turn(&mut self, senders: &Arc<Senders>, endpoint: &mut SenderState, now: Instant) {
        if !endpoint.has_turn && !self.is_closed && self.clearance(endpoint, now) != Clearance::Refuse {
            endpoint.has_turn = true;
            self.turns.push_back(Arc::clone(senders));
        }
    }
}
