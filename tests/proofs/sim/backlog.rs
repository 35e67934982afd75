//! Histories of one endpoint with batches and a backlog's rules. Its receiver drops a repeat by the request's key alone.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use parking_lot::Mutex;
use sealpost::http::Response;
use sealpost::internals::{AnsweredRequest, StartedRequest, SteppedChores, SteppedRelay};
use sealpost::ops::{Repair, Selection};
use sealpost::{Batch, BodyFormat, Chores, Delivery, Endpoint, Event, ManualClock, Outcome, Store, Transport};

use crate::check::{Findings, Rule, Verdict};
use crate::journal::Fact;
use crate::upkeep::operator;

const EXPIRY: Duration = Duration::from_secs(600);
const TYPES: [&str; 4] = ["order", "stock", "reading", "alarm"];

/// An event's payload is its place in this list.
struct Emitted {
    event_type: &'static str,
    aggregate: Option<u8>,
    is_bad: bool,
    /// The history's `sending_time` at its commit.
    at: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Weather {
    #[default]
    Fine,
    Down,
    Throttled,
    LosesAnswers,
}

#[derive(Default)]
struct World {
    weather: Weather,
    events: Vec<Emitted>,
    bodies: HashMap<String, Vec<u8>>,
    /// The events of the requests that had an effect, in order.
    applied: Vec<usize>,
    /// A person has sent again what may have arrived.
    allows_repeats: bool,
    broken: Option<(Rule, String)>,
    notes: Vec<Fact>,
}

struct Receiver(Arc<Mutex<World>>);

impl Transport for Receiver {
    fn send(&self, request: &Delivery) -> Outcome {
        let world = &mut *self.0.lock();
        let events: Vec<usize> = serde_json::from_slice(&request.body)
            .unwrap_or_else(|_| vec![serde_json::from_slice(&request.body).unwrap()]);
        world.notes.push(Fact::Note(format!("{events:?} meet {:?}", world.weather)));
        let answer = |status| Outcome::Response(Response::builder().status(status).body(Vec::new()).unwrap());
        match (world.weather, world.bodies.get(&request.id)) {
            (Weather::Down, _) => return Outcome::Unreachable("refused".to_owned()),
            (Weather::Throttled, _) => return answer(429),
            (_, Some(first)) if *first != request.body => world.broken = Some((Rule::SameBytes, format!("{events:?}"))),
            (_, Some(_)) => {}
            _ if events.iter().any(|event| world.events[*event].is_bad) => return answer(422),
            _ => {
                world.bodies.insert(request.id.clone(), request.body.clone());
                events.into_iter().for_each(|event| world.apply(event));
            }
        }
        if world.weather == Weather::LosesAnswers { Outcome::Unknown("timed out".to_owned()) } else { answer(200) }
    }
}

impl World {
    fn apply(&mut self, event: usize) {
        let aggregate = self.events[event].aggregate;
        if self.applied.contains(&event) {
            self.broken = self.broken.take().or((!self.allows_repeats).then(|| (Rule::EffectOnce, format!("{event}"))));
        } else if self
            .applied
            .iter()
            .any(|it| *it > event && aggregate.is_some() && self.events[*it].aggregate == aggregate)
        {
            self.broken = Some((Rule::Ordered, format!("{event} comes after a later one")));
        }
        self.applied.push(event);
    }
}

struct Process {
    relay: SteppedRelay,
    outbound: Vec<StartedRequest>,
    inbound: Vec<AnsweredRequest>,
}

struct History {
    store: Store,
    clock: ManualClock,
    world: Arc<Mutex<World>>,
    relays: [Process; 2],
    chores: SteppedChores,
    random: Rng,
    is_paused: bool,
    /// The time that has truly passed outside pauses.
    sending_time: Duration,
    /// All the time that has truly passed, and what each earlier setting of the clock took for its start.
    clock_time: Duration,
    clock_starts: Vec<SystemTime>,
    /// Each event's state, as last seen before it could be pruned.
    states: BTreeMap<usize, String>,
}

fn start(store: &Store, world: &Arc<Mutex<World>>) -> Process {
    let relay = SteppedRelay::new(store.clone(), [("erp".to_owned(), Arc::new(Receiver(Arc::clone(world))) as _)]);
    Process { relay, outbound: Vec::new(), inbound: Vec::new() }
}

pub fn history(seed: u64) -> Verdict<Vec<Fact>> {
    let (folder, clock, mut random) = (crate::scratch(), ManualClock::new(super::start_time()), Rng::with_seed(seed));
    let store =
        Store::builder(folder.path().join("shop.db")).relaxed_durability().clock(&clock).seed(seed).open().unwrap();
    let mut erp = Endpoint::custom("erp").body(BodyFormat::Payload).concurrency(random.usize(1..=4));
    erp = erp.latest_only(["stock"]).expire_after("reading", EXPIRY).first(["alarm"]);
    if let Some(max) = [None, Some(2), Some(5), Some(50)][seed as usize % 4] {
        erp = erp.batch(Batch::new(max).max_bytes(random.usize(8..100)).wait(Duration::from_secs(random.u64(..3))));
    }
    store.add_endpoint(erp).unwrap();
    let (world, chores) = (Arc::default(), SteppedChores::new(Chores::builder(&store)).unwrap());
    let (relays, (is_paused, sending_time, clock_time, clock_starts, states)) =
        ([(); 2].map(|()| start(&store, &world)), Default::default());
    let mut history = History {
        store,
        clock,
        world,
        relays,
        chores,
        random,
        is_paused,
        sending_time,
        clock_time,
        clock_starts,
        states,
    };
    for _ in 0..300 {
        history.act();
        history.check()?;
    }
    history.finish()
}

impl History {
    fn note(&self, text: String) {
        self.world.lock().notes.push(Fact::Note(text));
    }

    fn act(&mut self) {
        let relay = self.random.usize(..2);
        let Process { relay: stepped, outbound, inbound } = &mut self.relays[relay];
        match self.random.u8(..100) {
            0..20 => (0..self.random.u8(1..6)).for_each(|_| self.emit()),
            20..45 => _ = stepped.step().unwrap(),
            45..55 => outbound.extend(stepped.start_requests()),
            55..67 if !outbound.is_empty() => {
                inbound.push(stepped.send(outbound.remove(self.random.usize(..outbound.len()))))
            }
            67..79 if !inbound.is_empty() => stepped.finish(inbound.remove(self.random.usize(..inbound.len()))),
            79..84 => {
                let all = [Weather::Fine, Weather::Fine, Weather::Down, Weather::Throttled, Weather::LosesAnswers];
                self.world.lock().weather = self.random.choice(all).unwrap();
            }
            84..92 => {
                let seconds = self.random.choice([1, 3, 12, 70, 400]).unwrap();
                self.pass(Duration::from_secs(seconds));
            }
            92..95 => {
                self.note(format!("relay {relay} crashes"));
                self.relays[relay] = start(&self.store, &self.world);
            }
            95..97 => self.step_clock(),
            97 => self.set_paused(!self.is_paused),
            98 => self.set_paused(false),
            _ => self.chores.step(),
        }
    }

    fn emit(&mut self) {
        let (event_type, aggregate) =
            (self.random.choice(TYPES).unwrap(), Some(self.random.u8(..5)).filter(|it| *it > 0));
        let is_bad = event_type == "order" && self.random.u8(..20) == 0;
        let number = self.world.lock().events.len();
        self.world.lock().events.push(Emitted { event_type, aggregate, is_bad, at: self.sending_time });
        self.note(format!("{number} is {event_type} of {aggregate:?}{}", if is_bad { ", and bad" } else { "" }));
        let event =
            aggregate.into_iter().fold(Event::new(event_type, number), |event, id| event.aggregate("product", id));
        self.store.write(|tx| tx.emit(event)).unwrap();
    }

    fn step_clock(&mut self) {
        self.land();
        let (now, step) = (self.clock.now(), EXPIRY * self.random.choice([1, 1000]).unwrap());
        let then = if self.random.bool() { now + step } else { now - step };
        // Nothing can tell that a clock went away and came back to the second, unless a relay ran in between.
        if self.clock_starts.contains(&(then - self.clock_time)) {
            while self.relays[0].relay.step().unwrap() {}
            self.land();
        }
        self.clock_starts.push(now - self.clock_time);
        self.clock.set(then);
        self.note("the clock steps".to_owned());
    }

    fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
        if is_paused { self.store.pause_all(&operator()) } else { self.store.resume_all(&operator()) }.unwrap();
    }

    /// No request is on its way for longer than a lease lasts. Its answer may be.
    fn land(&mut self) {
        for Process { relay, outbound, inbound } in &mut self.relays {
            outbound.extend(relay.start_requests());
            inbound.extend(outbound.drain(..).map(|request| relay.send(request)));
        }
    }

    fn pass(&mut self, time: Duration) {
        self.land();
        self.note(format!("{time:?} pass"));
        self.clock.advance(time);
        self.clock_time += time;
        self.sending_time += if self.is_paused { Duration::ZERO } else { time };
    }

    fn check(&mut self) -> Verdict {
        let sql =
            "SELECT CAST(payload AS INTEGER), state FROM sealpost_deliveries JOIN sealpost_events ON position = event";
        let read = |file: &rusqlite::Connection| {
            Ok(file.prepare_cached(sql)?.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
        };
        let (states, world): (Vec<(usize, String)>, _) = (self.store.read(read).unwrap(), &mut *self.world.lock());
        for (event, state) in states {
            let Emitted { event_type, at, .. } = world.events[event];
            let is_new = self.states.insert(event, state.clone()).as_ref() != Some(&state);
            if is_new && state == "expired" && (event_type != "reading" || self.sending_time - at < EXPIRY) {
                world.broken = Some((Rule::OnTime, format!("{event} expired after {:?}", self.sending_time - at)));
            }
        }
        world.broken.take().map_or(Ok(()), |(rule, detail)| Err(Findings::of(rule, detail, world.notes.clone())))
    }

    fn finish(mut self) -> Verdict<Vec<Fact>> {
        self.set_paused(false);
        self.world.lock().weather = Weather::Fine;
        for round in 0..40 {
            if round == 20 {
                let world = &mut *self.world.lock();
                world.events.iter_mut().for_each(|event| event.is_bad = false);
                world.allows_repeats = true;
                self.store
                    .repair(&Selection::default(), &Repair::retry().even_if_outcome_unknown(true), &operator())
                    .unwrap();
            }
            self.pass(Duration::from_secs(if round % 20 < 15 { 12 } else { 86_400 }));
            let mut has_more = true;
            while std::mem::take(&mut has_more) {
                self.land();
                for Process { relay, inbound, .. } in &mut self.relays {
                    has_more |= !inbound.is_empty();
                    inbound.drain(..).for_each(|answer| relay.finish(answer));
                    has_more |= relay.step().unwrap();
                }
                self.land();
                has_more |= self.relays.iter().any(|it| !it.inbound.is_empty() || it.relay.has_outcomes_to_write());
                self.check()?;
            }
        }
        let world = self.world.lock();
        for (number, event) in world.events.iter().enumerate() {
            let has_newer = || {
                world.events[number + 1..].iter().any(|it| (it.event_type, it.aggregate) == ("stock", event.aggregate))
            };
            let is_fine = match (self.states.get(&number).map(String::as_str), event.event_type) {
                (Some("delivered"), _) => world.applied.contains(&number),
                (Some("superseded"), "stock") => event.aggregate.is_some() && has_newer(),
                (Some("expired"), _) => true,
                // The chores can end it and prune it between two looks.
                (_, "reading") => self.is_pruned(number) && self.sending_time - event.at >= EXPIRY,
                _ => false,
            };
            let last = world.applied.iter().rfind(|it| {
                (world.events[**it].event_type, world.events[**it].aggregate) == ("stock", event.aggregate)
            });
            let is_newest = event.event_type == "stock" && event.aggregate.is_some() && !has_newer();
            if !is_fine || is_newest && last != Some(&number) {
                let detail =
                    format!("{number} is {:?}, and the receiver's stock is {last:?}", self.states.get(&number));
                return Err(Findings::of(Rule::AtLeastOnce, detail, world.notes.clone()));
            }
        }
        Ok(world.notes.clone())
    }

    fn is_pruned(&self, event: usize) -> bool {
        let sql = "SELECT 1 FROM sealpost_events WHERE CAST(payload AS INTEGER) = ?1";
        !self.store.read(|file| Ok(file.prepare_cached(sql)?.exists([event])?)).unwrap()
    }
}
