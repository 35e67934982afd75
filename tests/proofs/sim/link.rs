//! A hub and two tills on one thread. A seed decides what becomes of each request and answer, who crashes, and who
//! goes back in time. Each side sends orders, of which some are delayed, cancelled, templated or in breach.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use http::Response;
use rusqlite::Connection;
use sealpost::internals::{SteppedCaller, SteppedHub, SteppedInbox, SteppedRelay, join_by};
use sealpost::ops::{Repair, Selection};
use sealpost::{Endpoint, Event, Inbox, Invite, ManualClock, Store};
use serde_json::Value;

use crate::check::link::{self as check, Side};
use crate::check::{Stage, Verdict};
use crate::journal::Fact;
use crate::shop::{self, Order};
use crate::upkeep::operator;
use crate::{network, payload};

const NAMES: [&str; 3] = ["hq", "till-1", "till-2"];
const HUB: usize = 0;
const SENDER: usize = 0;
const POLLER: usize = 1;
const SCHEMA: &str = "CREATE TABLE committed (number INTEGER, aggregate INTEGER);
                      CREATE TABLE effects (source TEXT, number INTEGER, aggregate INTEGER)";
/// A few of these fill a batch that failures have shrunk, so backlogs leave in several.
const PADDING_BYTES: usize = 200;
/// Enough to send the whole history again, from the smallest batches up.
const FINISHING_ROUNDS: usize = 30;
/// Of a timer. Each action takes a second.
pub const DELAY: Duration = Duration::from_secs(40);

/// A process on a file. Dropping it is a crash.
struct Process {
    store: Store,
    clock: ManualClock,
    relay: SteppedRelay,
    inbox: SteppedInbox,
    /// Only the hub's is asked.
    hub: SteppedHub,
    /// A till's sender and poller.
    callers: Vec<(SteppedCaller, Option<InFlight>)>,
    /// The position of the last message that its sender's facts have.
    noted: i64,
}

enum InFlight {
    Request(Vec<u8>),
    Answer(Response<Vec<u8>>),
}

struct Site {
    process: Process,
    /// The latest copy of its file.
    image: Option<PathBuf>,
    ever_committed: BTreeSet<i64>,
    has_gone_back: bool,
    /// Requests that the network may yet deliver, late or a second time.
    strays: Vec<Vec<u8>>,
    timers: Vec<u64>,
    facts: Vec<Fact>,
}

struct Fleet<'a> {
    folder: &'a Path,
    random: Rng,
    sites: Vec<Site>,
    history: Vec<Fact>,
    events: i64,
    has_contracts: bool,
    /// What a clock shows that is right.
    now: SystemTime,
}

/// Runs one history, and checks it midway and once the network has mended.
pub fn history(seed: u64) -> Verdict<Vec<Fact>> {
    let folder = crate::scratch();
    let mut fleet = Fleet::new(folder.path(), seed);
    // One history in four has no rewinds, where any alarm about one is false. In another, the hub has none.
    let steady = [NAMES.len(), 1, 0, 0][seed as usize % 4];
    (0..400).for_each(|_| fleet.act(steady));
    fleet.check(Stage::Midway)?;
    fleet.finish();
    fleet.check(Stage::Finished)?;
    Ok(fleet.history)
}

impl Process {
    fn start(file: &Path, now: SystemTime, seed: u64) -> Self {
        let clock = ManualClock::new(now);
        let store = Store::builder(file).migrations([SCHEMA]).clock(&clock).seed(seed).open().unwrap();
        let handlers = Inbox::builder(&store).on("*", payload::STRICT_TYPE, |tx, message| {
            let (number, aggregate) = (shop::number_in(message.body()), message.data::<Value>()?["shelf"].as_i64());
            tx.execute("INSERT INTO effects VALUES (?1, ?2, ?3)", (message.source(), number, aggregate))?;
            Ok(())
        });
        let (relay, inbox) = (SteppedRelay::new(store.clone(), []), SteppedInbox::new(handlers).unwrap().1);
        Self { hub: SteppedHub::new(&store), store, clock, relay, inbox, callers: Vec::new(), noted: 0 }
    }

    fn dial(&mut self) {
        self.callers = SteppedCaller::pair(&self.store, NAMES[HUB]).unwrap().map(|caller| (caller, None)).into();
    }

    /// Routes and handles all that can be.
    fn work(&mut self) {
        while self.relay.step().unwrap() | self.inbox.step().unwrap() {}
    }

    fn end_call(&mut self, caller: usize, answer: Option<Response<Vec<u8>>>) {
        if self.callers[caller].0.finish(answer).unwrap() && caller == POLLER {
            self.callers[SENDER].0.recheck();
        }
    }
}

impl<'a> Fleet<'a> {
    fn new(folder: &'a Path, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let site = |name| Site {
            process: Process::start(&folder.join(name), super::start_time(), random.u64(..)),
            image: None,
            ever_committed: BTreeSet::new(),
            has_gone_back: false,
            strays: Vec::new(),
            timers: Vec::new(),
            facts: Vec::new(),
        };
        let mut sites = NAMES.map(site);
        let [Site { process: hq, .. }, tills @ ..] = &mut sites;
        for (Site { process: till, .. }, name) in tills.iter_mut().zip(&NAMES[1..]) {
            let peer = |name: &str| Endpoint::peer(name).types(["*"]);
            let code = hq.store.invite_peer(peer(name), &Invite::to("https://hq.example"), &operator()).unwrap().code;
            join_by(&till.store, &code, &peer(NAMES[HUB]), |request| Some(hq.hub.respond(request))).unwrap();
            till.dial();
        }
        let (has_contracts, now) = (super::has_contracts(seed), super::start_time());
        let mut fleet =
            Self { folder, random, sites: sites.into(), history: Vec::new(), events: 0, has_contracts, now };
        for site in 0..NAMES.len() {
            if has_contracts {
                fleet.sites[site].process.store.add_contract(&payload::contract(payload::STRICT_TYPE)).unwrap();
                fleet.record(site, Fact::Contracts);
            }
            fleet.configure(site);
        }
        fleet
    }

    /// Gives each of a side's peers a template, or none. No personal data goes between the hub and the first till.
    fn configure(&mut self, site: usize) {
        for peer in if site == HUB { 1..NAMES.len() } else { HUB..1 } {
            let withholds = self.has_contracts && site + peer == 1;
            let endpoint = Endpoint::peer(NAMES[peer]).types(["*"]).personal_data(!withholds);
            let template = self.random.bool().then(|| self.random.u64(..4));
            let endpoint = template.map(payload::template).into_iter().fold(endpoint, Endpoint::template);
            self.sites[site].process.store.add_endpoint(endpoint).unwrap();
            self.record(site, Fact::Templated { endpoint: NAMES[peer].to_owned(), template });
            if withholds {
                self.record(site, Fact::Withholds(NAMES[peer].to_owned()));
            }
        }
    }

    /// The first `steady` sites never go back. Only they change templates, since an event that is routed anew after a
    /// rewind would get another body, which its receiver quarantines.
    fn act(&mut self, steady: usize) {
        self.pass(Duration::from_secs(1));
        let (site, till, caller) =
            (self.random.usize(..NAMES.len()), self.random.usize(1..NAMES.len()), self.random.usize(..2));
        match self.random.u8(..110) {
            0..10 => self.commit(site),
            10..22 => self.sites[site].process.work(),
            22..28 => self.lose(till, caller),
            28..31 => self.deliver_stray(till),
            31..33 => self.crash(site),
            33..35 => self.take_image(site),
            35..37 if site >= steady => self.go_back(site),
            37..39 if site < steady => self.configure(site),
            39..42 => self.set_timer(site),
            42..45 => self.cancel_any(site),
            45..48 => self.step_clock(site),
            48..50 => self.skip_breaches(site),
            _ => (0..self.random.u8(1..4)).for_each(|_| self.advance(till, caller)),
        }
    }

    fn finish(&mut self) {
        self.note(HUB, "faults stop");
        for _ in 0..FINISHING_ROUNDS {
            self.pass(DELAY / 8);
            for site in 0..NAMES.len() {
                self.sites[site].process.work();
                self.skip_breaches(site);
            }
            for till in 1..NAMES.len() {
                [SENDER, POLLER].repeat(3).into_iter().for_each(|caller| self.advance(till, caller));
            }
        }
    }

    fn check(&self, stage: Stage) -> Verdict {
        let sides: Vec<_> = (self.sites.iter().zip(NAMES))
            .map(|(Site { process, ever_committed, has_gone_back, facts, .. }, name)| Side {
                name,
                store: &process.store,
                ever_committed,
                has_gone_back: *has_gone_back,
                facts,
            })
            .collect();
        check::check(&sides[HUB], &sides[1..], self.history.clone(), stage)
    }

    fn note(&mut self, site: usize, what: &str) {
        self.history.push(Fact::Note(format!("{}: {what}", NAMES[site])));
    }

    /// Notes a fact for the checker, and for whoever reads a failure.
    fn record(&mut self, site: usize, fact: Fact) {
        self.note(site, &format!("{fact:?}"));
        self.sites[site].facts.push(fact);
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        for Site { process, facts, .. } in &mut self.sites {
            process.clock.advance(time);
            facts.push(super::reading_of(&process.clock));
        }
    }

    /// The clock falls back to 1970. Mostly it is put right at once, and otherwise after its next fall.
    fn step_clock(&mut self, site: usize) {
        for time in [SystemTime::UNIX_EPOCH, self.now].into_iter().take(self.random.choice([1, 2, 2]).unwrap()) {
            self.sites[site].process.clock.set(time);
            self.record(site, super::reading_of(&self.sites[site].process.clock));
            self.sites[site].process.work();
        }
    }

    fn commit(&mut self, site: usize) {
        for _ in 0..self.random.u8(1..4) {
            let aggregate = self.random.u64(0..3);
            self.emit(site, Some(aggregate));
        }
    }

    fn set_timer(&mut self, site: usize) {
        let number = self.emit(site, None);
        self.sites[site].timers.push(number);
    }

    /// With no aggregate it is a timer. `committed` has the orders that are owed, and so no breach.
    fn emit(&mut self, site: usize, aggregate: Option<u64>) -> u64 {
        self.events += 1;
        let (number, event_type) = (self.events as u64, payload::STRICT_TYPE.to_owned());
        // A timer has a shelf to itself, since it has no place in any order.
        let shelf = aggregate.unwrap_or(1000 + number);
        let mut data = payload::of(number);
        (data["shelf"], data["note"]) = (shelf.into(), "x".repeat(PADDING_BYTES).into());
        let event = Event::new(&event_type, data).aggregate("shelf", shelf);
        let is_owed = !(self.has_contracts && payload::breaks_contract(number));
        let commit = self.sites[site].process.store.write(|tx| {
            tx.execute("INSERT INTO committed SELECT ?1, ?2 WHERE ?3", (number, shelf, is_owed))?;
            tx.emit(if aggregate.is_some() { event } else { event.delay(DELAY).key(shop::key(number)) })
        });
        commit.unwrap();
        self.sites[site].ever_committed.insert(self.events);
        let order = Order { number, event_type, aggregate, is_delayed: aggregate.is_none(), endpoints: Vec::new() };
        self.record(site, Fact::Offered(order));
        number
    }

    fn cancel_any(&mut self, site: usize) {
        if let Some(&order) = self.random.choice(self.sites[site].timers.iter().rev().take(2)) {
            self.cancel(site, order);
        }
    }

    fn cancel(&mut self, site: usize, order: u64) {
        self.record(site, Fact::Cancelling(order));
        let cancel = self.sites[site].process.store.write(|tx| {
            let won = tx.cancel(&shop::key(order))?;
            tx.execute("DELETE FROM committed WHERE number = ?1 AND ?2", (order, won))?;
            Ok(won)
        });
        self.record(site, Fact::Cancelled { order, won: cancel.unwrap() });
    }

    /// Skips all that is in quarantine. If that is anything but a breach, the checker will miss it at its receiver.
    fn skip_breaches(&mut self, site: usize) {
        let skipped = self.sites[site].process.store.repair(&Selection::default(), &Repair::skip(), &operator());
        if let count @ 1.. = skipped.unwrap().count {
            self.note(site, &format!("skips {count}"));
        }
    }

    /// Tells the senders' facts what has come into a side's inbox.
    fn note_arrivals(&mut self, site: usize) {
        let Process { store, noted, .. } = &self.sites[site].process;
        let sql = "SELECT position, source, id, CAST(body AS BLOB) FROM sealpost_inbox WHERE position > ?1 ORDER BY 1";
        let read = |file: &Connection| {
            Ok(file.prepare_cached(sql)?.query_map([noted], |row| row.try_into())?.collect::<Result<_, _>>()?)
        };
        let messages: Vec<(i64, String, String, Vec<u8>)> = store.read(read).unwrap();
        for (position, source, id, body) in messages {
            self.sites[site].process.noted = position;
            let sender = NAMES.iter().position(|name| *name == source).unwrap();
            let leg = (shop::number_in(&body), NAMES[site].to_owned());
            network::arrival(&leg, &id, None, &body).for_each(|fact| self.record(sender, fact));
            // The worst moment for a cancel: the timer has arrived, and its sender has yet to hear so.
            if self.sites[sender].timers.contains(&leg.0) && self.random.bool() {
                self.cancel(sender, leg.0);
            }
        }
    }

    /// Takes a caller one step on: its request leaves, the hub answers it, or the answer arrives.
    fn advance(&mut self, till: usize, caller: usize) {
        let (step, next) = match self.sites[till].process.callers[caller].1.take() {
            None => match self.sites[till].process.callers[caller].0.call().unwrap() {
                Some(request) => ("calls", Some(InFlight::Request(request))),
                None => return,
            },
            Some(InFlight::Request(request)) => {
                let answer = self.sites[HUB].process.hub.respond(&request);
                assert_eq!(answer.status(), 200, "{:#?}", self.history);
                self.note_arrivals(HUB);
                if self.random.u8(..10) == 0 {
                    self.sites[till].strays.push(request);
                }
                ("is answered", Some(InFlight::Answer(answer)))
            }
            Some(InFlight::Answer(answer)) => {
                self.sites[till].process.end_call(caller, Some(answer));
                self.note_arrivals(till);
                ("has its answer", None)
            }
        };
        self.sites[till].process.callers[caller].1 = next;
        self.note(till, &format!("caller {caller} {step}"));
    }

    /// Breaks a caller's connection. Its request may still arrive, and its answer may be cut short.
    fn lose(&mut self, till: usize, caller: usize) {
        let Site { process, strays, .. } = &mut self.sites[till];
        let (lost, answer) = match process.callers[caller].1.take() {
            None => return,
            Some(InFlight::Request(request)) => {
                strays.push(request);
                ("request", None)
            }
            Some(InFlight::Answer(answer)) => {
                ("answer", self.random.bool().then(|| answer.map(|body| body[..body.len() / 2].to_vec())))
            }
        };
        process.end_call(caller, answer);
        self.note(till, &format!("caller {caller} loses its {lost}"));
    }

    fn deliver_stray(&mut self, till: usize) {
        if let Some(request) = self.sites[till].strays.pop() {
            self.sites[HUB].process.hub.respond(&request);
            self.note(till, "an old request reaches the hub");
            self.note_arrivals(HUB);
        }
    }

    fn crash(&mut self, site: usize) {
        let Process { store, clock, .. } = &self.sites[site].process;
        let (file, now) = (store.path().to_owned(), clock.now());
        self.restart(site, &file, now);
        self.note(site, "crashes");
    }

    fn take_image(&mut self, site: usize) {
        let image = self.folder.join(format!("image-{}", self.history.len()));
        let file = Connection::open(self.sites[site].process.store.path()).unwrap();
        file.execute("VACUUM INTO ?1", [image.to_str()]).unwrap();
        self.sites[site].image = Some(image);
        self.note(site, "its file is copied");
    }

    fn go_back(&mut self, site: usize) {
        let Some(image) = &self.sites[site].image else { return };
        let (file, is_restore) = (self.folder.join(format!("file-{}", self.history.len())), self.random.bool());
        if is_restore {
            Store::restore(&file, image, &operator()).unwrap();
        } else {
            fs::copy(image, &file).unwrap();
        }
        let loses_clock = self.random.u8(..4) == 0;
        let now = if loses_clock { SystemTime::UNIX_EPOCH } else { self.sites[site].process.clock.now() };
        self.restart(site, &file, now);
        // No request outlasts the reflashing of its till.
        self.sites[site].strays.clear();
        self.sites[site].has_gone_back = true;
        self.note(site, &format!("goes back to the copy; by a restore: {is_restore}, in 1970: {loses_clock}"));
    }

    fn restart(&mut self, site: usize, file: &Path, now: SystemTime) {
        self.sites[site].process = Process::start(file, now, self.random.u64(..));
        if site != HUB {
            self.sites[site].process.dial();
        }
    }
}
