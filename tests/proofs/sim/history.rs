//! The actions that a simulated history is made of, and the seeded choice among them.

use std::time::{Duration, SystemTime};

use sealpost::Result;

use super::{Sim, start_time};
use crate::journal::Fact;
use crate::network::{Condition, ENDPOINTS};
use crate::{payload, shop};

const DAY: u64 = 86_400;

type Action = fn(&mut Sim) -> Result<()>;

/// Actions that every history has, each with its weight.
const ORDINARY: &[(usize, Action)] =
    &[(14, Sim::take_order), (24, Sim::step_any), (36, Sim::advance_requests), (6, Sim::handle), (4, Sim::tick)];

/// Each history draws about half of these, so that each kind comes often. With all at once, one fault hides another.
const FAULTS: &[(usize, Action)] = &[
    (5, Sim::change_condition),
    (2, Sim::let_days_pass),
    (2, Sim::crash_relay),
    (1, Sim::restart_relay),
    (1, Sim::crash_warehouse),
    (3, Sim::stall),
    (3, Sim::step_clock),
    (10, Sim::use_timers),
    (2, Sim::pause_or_resume),
    (3, Sim::change_endpoint),
    (1, Sim::remove_endpoint),
    (4, Sim::repair_any),
    (1, Sim::repair_messages),
    (2, Sim::replay),
    (1, Sim::cancel_replay),
    (3, Sim::prune),
    (1, Sim::erase),
    (1, Sim::back_up),
];

impl Sim {
    /// Adds the contracts and the endpoints, and starts two relays.
    pub fn set_up(&mut self) -> Result<()> {
        if self.has_contracts {
            shop::TYPES.into_iter().try_for_each(|name| self.shop.add_contract(&payload::contract(name)))?;
            self.journal.note(Fact::Contracts);
        }
        ENDPOINTS.into_iter().try_for_each(|name| self.configure_at_random(name))?;
        (0..2).try_for_each(|_| self.start_relay())
    }

    pub fn run_actions(&mut self, actions: usize) {
        let trouble: Vec<_> = FAULTS.iter().filter(|_| self.random.bool()).collect();
        let weighted: Vec<_> =
            ORDINARY.iter().chain(trouble).flat_map(|&(weight, action)| vec![action; weight]).collect();
        for _ in 0..actions {
            self.note_clock();
            let done = self.random.choice(&weighted).unwrap()(self);
            self.tolerate(done);
        }
    }

    pub(super) fn any_endpoint(&mut self) -> &'static str {
        self.random.choice(ENDPOINTS).unwrap()
    }

    pub(super) fn note(&self, what: String) {
        self.journal.note(Fact::Note(what));
    }

    pub(super) fn upset(&self, what: String) {
        self.journal.note(Fact::Upset(what));
    }

    /// Starts a relay if none is running, which happens when a disk fault has failed the last start.
    fn any_relay(&mut self) -> Result<usize> {
        if self.relays.is_empty() {
            self.start_relay()?;
        }
        Ok(self.random.usize(..self.relays.len()))
    }

    fn take_order(&mut self) -> Result<()> {
        let order = self.next_order(6);
        self.place(&order)
    }

    fn step_any(&mut self) -> Result<()> {
        let relay = self.any_relay()?;
        self.step(relay);
        Ok(())
    }

    fn advance_requests(&mut self) -> Result<()> {
        let relay = self.any_relay()?;
        if self.random.bool() {
            self.relays[relay].start_requests();
        }
        (0..self.random.u8(..6)).for_each(|_| self.relays[relay].advance_one_request(&mut self.random));
        Ok(())
    }

    fn handle(&mut self) -> Result<()> {
        self.step_worker();
        Ok(())
    }

    /// A moment in which every relay gets to run.
    fn tick(&mut self) -> Result<()> {
        self.clock.advance(Duration::from_millis(self.random.u64(..2000)));
        (0..self.relays.len()).for_each(|relay| _ = self.step(relay));
        Ok(())
    }

    fn change_condition(&mut self) -> Result<()> {
        let (endpoint, bad) = (self.any_endpoint(), Condition::bad(&mut self.random));
        let condition = self.random.choice([Condition::Healthy, Condition::Flaky, bad]).unwrap();
        self.note(format!("{endpoint} is now {condition:?}"));
        self.network.conditions.lock().insert(endpoint, condition);
        Ok(())
    }

    fn let_days_pass(&mut self) -> Result<()> {
        let seconds = self.random.choice([15, 100, 4000, DAY]).unwrap();
        for _ in 0..self.random.u8(1..4) {
            self.note(format!("{seconds} s pass"));
            self.wait(Duration::from_secs(seconds));
        }
        Ok(())
    }

    fn crash_relay(&mut self) -> Result<()> {
        let relay = self.any_relay()?;
        self.upset("a relay crashes".to_owned());
        self.relays.remove(relay);
        self.start_relay()
    }

    pub(super) fn restart_relay(&mut self) -> Result<()> {
        let relay = self.any_relay()?;
        self.note("a relay is restarted".to_owned());
        self.stop_relay(relay);
        self.start_relay()
    }

    fn crash_warehouse(&mut self) -> Result<()> {
        self.note("the warehouse crashes".to_owned());
        self.restart_warehouse()
    }

    /// Time passes for all, and only one relay runs.
    fn stall(&mut self) -> Result<()> {
        let relay = self.any_relay()?;
        let seconds = self.random.choice([3, 11, 70]).unwrap();
        self.upset(format!("the other relay stalls for {seconds} s"));
        self.step(relay);
        self.clock.advance(Duration::from_secs(seconds));
        (0..2).for_each(|_| _ = self.step(relay));
        Ok(())
    }

    fn step_clock(&mut self) -> Result<()> {
        let (now, by) = (self.clock.now(), Duration::from_secs(self.random.choice([3, 90, 3600]).unwrap()));
        let far = [SystemTime::UNIX_EPOCH + by, start_time() + Duration::from_secs(3650 * DAY), start_time()];
        let to = self.random.choice([far[0], far[1], far[2], now + by, (now - by).max(far[0])]).unwrap();
        self.upset(format!("the clock steps to {:.3}", jiff::Timestamp::try_from(to).unwrap()));
        self.clock.set(to);
        Ok(())
    }
}
