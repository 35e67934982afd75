//! The real store, relay and inbox on one thread, where a seed decides all that happens.

pub mod backlog;
mod history;
#[cfg(feature = "link")]
pub mod link;
#[cfg(feature = "link")]
pub mod mirror;
mod operator;
mod process;
mod repairs;
mod strain;
mod timers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use rusqlite::Connection;
use sealpost::internals::{EndpointSettings, SteppedInbox, pattern_matches};
use sealpost::{ManualClock, Result, Store, StoreBuilder};

use self::process::Process;
pub use self::repairs::RepairKind;
use super::check::{self, Findings, Stage, Verdict};
use super::disk::{Disk, vfs};
use super::journal::{Fact, Journal};
use super::network::Network;
use super::shop::{self, Ending, Order};
use super::{upkeep, warehouse};

/// When a history begins.
pub fn start_time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

/// Two histories in three have them, if this build can judge events.
fn has_contracts(seed: u64) -> bool {
    cfg!(feature = "contracts") && Rng::with_seed(seed).u8(..3) > 0
}

fn reading_of(clock: &ManualClock) -> Fact {
    Fact::Clock(clock.now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis() as u64)
}

pub struct Sim {
    pub shop: Store,
    pub clock: ManualClock,
    pub journal: Journal,
    pub network: Arc<Network>,
    /// Set when the disk may be made to fail. Without it, any error fails the test.
    pub disk: Option<Arc<Disk>>,
    warehouse: Option<(Store, SteppedInbox)>,
    inbox_order: sealpost::Order,
    /// Whether pruning writes an archive.
    archives: bool,
    /// Whether the types have contracts, and `erp` takes no personal data.
    has_contracts: bool,
    /// As the journal last has it.
    clock_noted: Option<SystemTime>,
    relays: Vec<Process>,
    other_program: Option<Connection>,
    /// As the operator has set them.
    endpoints: BTreeMap<&'static str, EndpointSettings>,
    /// The last lease token seen for each endpoint, and the relay whose step wrote it.
    holders: BTreeMap<String, (String, u64)>,
    folder: PathBuf,
    random: Rng,
    orders: u64,
    relays_started: u64,
}

impl Sim {
    /// Opens the two files in `folder`, or makes them.
    pub fn open(folder: &Path, seed: u64, journal: &Journal, now: SystemTime) -> Result<Self> {
        vfs::install();
        let clock = ManualClock::new(now);
        vfs::SQL_CLOCK.set(Some(clock.clone()));
        // A recovery continues an earlier history, so the journal's length goes into the seed to keep new ids distinct.
        let mut random = Rng::with_seed(seed ^ (journal.len() as u64) << 32);
        let mut sim = Self {
            shop: shop::builder(folder).clock(&clock).seed(random.u64(..)).open()?,
            clock,
            journal: journal.clone(),
            network: Network::new(journal, random.fork()),
            disk: None,
            warehouse: None,
            inbox_order: warehouse::order_for(seed),
            archives: random.bool(),
            has_contracts: has_contracts(seed),
            clock_noted: None,
            relays: Vec::new(),
            other_program: None,
            endpoints: BTreeMap::new(),
            holders: BTreeMap::new(),
            folder: folder.to_owned(),
            random,
            orders: 0,
            relays_started: 0,
        };
        sim.restart_warehouse()?;
        Ok(sim)
    }

    /// Checks the files that a fault has left, finishes their work, and checks them again.
    pub fn recover(folder: &Path, seed: u64, history: Vec<Fact>, now: SystemTime) -> Verdict {
        let journal = Journal::with(history);
        let mut sim =
            Self::open(folder, seed, &journal, now).map_err(|error| Findings::unopened(&error, journal.facts()))?;
        sim.check(Stage::Midway)?;
        // The folder stands in for the disk that had the fault, so its files must not be taken for copies.
        sim.shop.write(|tx| Ok(tx.execute("UPDATE sealpost_state SET place = NULL", [])?)).unwrap();
        sim.finish()
    }

    pub fn check(&mut self, stage: Stage) -> Verdict {
        if self.warehouse.is_none() {
            self.restart_warehouse().unwrap();
        }
        check::check(&self.shop, self.warehouse(), self.journal.facts(), stage)
    }

    /// Ends all faults and lets up to twenty days pass. The relays that are running go on, since a restart would
    /// hide wrong state in memory.
    pub fn finish(&mut self) -> Verdict {
        self.journal.note(Fact::Note("faults stop".to_owned()));
        self.network.conditions.lock().clear();
        if self.warehouse.is_none() {
            self.restart_warehouse().unwrap();
        }
        if self.relays.is_empty() {
            self.start_relay().unwrap();
        }
        // An answer on its way may still pause an endpoint.
        self.run_until_idle();
        for endpoint in self.shop.endpoints().unwrap() {
            self.shop.resume_endpoint(endpoint.name(), &upkeep::operator()).unwrap();
        }
        upkeep::continue_replays(&self.shop).unwrap();
        // Under a rate limit each wait lets only one request leave, so there may have to be many.
        for seconds in [0, 11, 100, 700].into_iter().chain([3600; 480]) {
            self.wait(Duration::from_secs(seconds));
            if !self.has_work() {
                break;
            }
        }
        self.check(Stage::Finished)
    }

    pub fn warehouse(&self) -> &Store {
        &self.warehouse.as_ref().unwrap().0
    }

    /// An order for the endpoints that want it now.
    pub fn next_order(&mut self, aggregates: u64) -> Order {
        self.orders += 1;
        let order = Order::random(self.orders, aggregates, &mut self.random);
        Order { endpoints: self.subscribers(&order.event_type), ..order }
    }

    pub fn subscribers(&self, event_type: &str) -> Vec<String> {
        let wants = |it: &EndpointSettings| !it.shadow && it.types.iter().any(|glob| pattern_matches(glob, event_type));
        self.endpoints.iter().filter(|(_, settings)| wants(settings)).map(|(name, _)| name.to_string()).collect()
    }

    /// Lets time pass with nothing in flight, then does what has come due.
    pub fn wait(&mut self, time: Duration) {
        self.run_until_idle();
        self.clock.advance(time);
        self.run_until_idle();
    }

    pub fn run_until_idle(&mut self) {
        for _ in 0..10_000 {
            let mut has_more = self.step_worker();
            for relay in 0..self.relays.len() {
                has_more |= self.step(relay) | self.relays[relay].send_all();
            }
            if !has_more {
                return;
            }
        }
        panic!("the work never ends: {:#?}", self.journal.facts().iter().rev().take(20).collect::<Vec<_>>());
    }

    /// Decides only when to stop waiting. Whether all work is really done is for the checker to say.
    fn has_work(&self) -> bool {
        let any = |store: &Store, sql| store.read(|file| Ok(file.prepare_cached(sql)?.exists([])?)).unwrap();
        any(&self.shop, "SELECT 1 FROM sealpost_deliveries WHERE due_at IS NOT NULL")
            || any(self.warehouse(), "SELECT 1 FROM sealpost_messages WHERE status IN ('retrying', 'held')")
    }

    /// To be called before anything that reads the clock.
    fn note_clock(&mut self) {
        if self.clock_noted.replace(self.clock.now()) != self.clock_noted {
            self.journal.note(reading_of(&self.clock));
        }
    }

    fn place(&mut self, order: &Order) -> Result<()> {
        if self.random.u8(..4) > 0 {
            return order.place(&self.shop, Ending::random(&mut self.random), &self.journal);
        }
        let other_program = self.other_program.take().map_or_else(|| shop::other_program(&self.folder), Ok)?;
        order.place_by_sql(self.other_program.insert(other_program), &self.journal)
    }

    pub fn step_worker(&mut self) -> bool {
        let stepped = self.warehouse.as_mut().map(|(_, worker)| worker.step());
        stepped.and_then(|stepped| self.tolerate(stepped)).unwrap_or(false)
    }

    fn restart_warehouse(&mut self) -> Result<()> {
        (self.warehouse, *self.network.warehouse.lock()) = (None, None);
        let store = self.open_store(warehouse::builder)?;
        let (receiver, worker) = SteppedInbox::new(warehouse::inbox(&store, self.inbox_order))?;
        *self.network.warehouse.lock() = Some((receiver, store.clone()));
        self.warehouse = Some((store, worker));
        Ok(())
    }

    fn open_store(&mut self, builder: fn(&Path) -> StoreBuilder) -> Result<Store> {
        builder(&self.folder).clock(&self.clock).seed(self.random.u64(..)).open()
    }

    #[track_caller]
    fn tolerate<T>(&self, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let has_failed = self.disk.as_ref().is_some_and(|disk| disk.call_log().failed_at.is_some());
        assert!(has_failed, "{:#?}\nan error with no fault behind it: {error}", self.journal.facts());
        self.journal.note(Fact::Note(error.to_string()));
        None
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        vfs::SQL_CLOCK.set(None);
    }
}
