//! A program that sets timers, and cancels them well before, around and after their time.

use std::time::{Duration, UNIX_EPOCH};

use sealpost::Result;

use super::Sim;
use crate::journal::Fact;
use crate::shop::{self, DELAY, Order};

impl Sim {
    pub(super) fn use_timers(&mut self) -> Result<()> {
        match self.random.u8(..8) {
            0..3 => {
                let order = Order { is_delayed: true, ..self.next_order(6) };
                self.place(&order)
            }
            3 => {
                self.approach_due_time();
                Ok(())
            }
            4 => {
                self.lose_the_date();
                Ok(())
            }
            _ => self.cancel(),
        }
    }

    /// The next ticks then bring the newest timers due, among the other actions.
    fn approach_due_time(&mut self) {
        let time = DELAY - Duration::from_millis(self.random.u64(..4000));
        self.note(format!("{time:?} pass"));
        self.wait(time);
    }

    /// For a moment, as at a boot before the time server has answered.
    fn lose_the_date(&mut self) {
        self.upset("the clock shows 1970, and is put right".to_owned());
        for time in [UNIX_EPOCH, self.clock.now()] {
            self.clock.set(time);
            (0..self.relays.len()).for_each(|relay| _ = self.step(relay));
        }
    }

    /// Takes one of the last few timers, so that some are cancelled twice.
    fn cancel(&mut self) -> Result<()> {
        let facts = self.journal.facts();
        let is_saved = |number| facts.contains(&Fact::Saved(number)) || facts.contains(&Fact::SavedUnsynced(number));
        let timers = facts.iter().rev().filter_map(|fact| match fact {
            Fact::Offered(order) if order.is_delayed && is_saved(order.number) => Some(order.number),
            _ => None,
        });
        let Some(order) = self.random.choice(Vec::from_iter(timers.take(4))) else { return Ok(()) };
        self.journal.note(Fact::Cancelling(order));
        let won = self.shop.write(|tx| tx.cancel(&shop::key(order)))?;
        self.journal.note(Fact::Cancelled { order, won });
        Ok(())
    }
}
