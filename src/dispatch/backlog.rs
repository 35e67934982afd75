//! A backlog's rules: `latest_only`, `expire_after` and `first`.
//!
//! Only whoever sends knows what is in flight, so each asks [`Rules::judge`] of what it is about to send. Routing and a
//! chore end the rest earlier, where it cannot be in flight, so that an outage builds up no backlog of them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use rusqlite::Connection;

use super::tally::Tally;
use crate::clock::{self, Clock};
use crate::duration::Period;
use crate::outbox::endpoint::Settings;
use crate::probe::planted_bug;
use crate::tables::deliveries::{self, DeliveryKey, DeliveryState};
use crate::tables::due::{self, DueDelivery, Outdated};
use crate::tables::wait_clocks::WaitClock;
use crate::tables::{backlog, flows};
use crate::{Result, Tx, pattern};

/// One endpoint's rules, for one read or one transaction.
pub(crate) struct Rules<'a> {
    settings: &'a Settings,
    by_flow: HashMap<i64, OfType>,
    wait_clock: Option<WaitClock>,
}

#[derive(Clone, Copy, Default)]
struct OfType {
    is_first: bool,
    is_latest_only: bool,
    expiry: Option<Period>,
}

impl<'a> Rules<'a> {
    pub(crate) fn of(settings: &'a Settings) -> Self {
        Self { settings, by_flow: HashMap::new(), wait_clock: None }
    }

    fn of_flow(&mut self, connection: &Connection, flow: i64) -> Result<OfType> {
        let Settings { first, latest_only, .. } = self.settings;
        if !self.settings.has_backlog_rules() {
            return Ok(OfType::default());
        }
        Ok(match self.by_flow.entry(flow) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(unknown) => {
                let event_type = flows::event_type(connection, flow)?;
                let [is_first, is_latest_only] = [first, latest_only].map(|it| pattern::matches_any(it, &event_type));
                *unknown.insert(OfType { is_first, is_latest_only, expiry: self.settings.expiry(&event_type) })
            }
        })
    }

    fn wait_clock(&mut self, read: impl FnOnce() -> Result<WaitClock>) -> Result<&WaitClock> {
        let wait_clock = self.wait_clock.take().map_or_else(read, Ok)?;
        Ok(self.wait_clock.insert(wait_clock))
    }

    /// Sets `outdated`, and returns whether it is. One in a batch counts as in flight, and a replay supersedes nothing.
    pub(crate) fn judge(&mut self, connection: &Connection, clock: &Clock, delivery: &mut DueDelivery) -> Result<bool> {
        let (key, OfType { is_latest_only, expiry, .. }) = (delivery.key, self.of_flow(connection, delivery.flow)?);
        if delivery.batch.is_some() {
            return Ok(false);
        }
        if is_latest_only
            && key.replay == 0
            && backlog::is_superseded(connection, key)?
            && !self.is_needed(connection, key)?
        {
            delivery.outdated = Some(Outdated::Superseded);
        } else if let Some(limit) = expiry {
            let now = self.wait_clock(|| WaitClock::now(connection, key.endpoint, clock))?;
            // The wall clock must agree, or a timer could expire before it is due.
            let waited = (now.counted - delivery.waits_from.unwrap_or(0)).min(now.at - delivery.since);
            delivery.outdated = (waited >= clock::millis(limit.0)).then_some(Outdated::Expired(limit));
        }
        planted_bug!(SupersedeTheNewest => if is_latest_only && key.replay == 0 && delivery.progress.attempts > 0 {
            delivery.outdated = Some(Outdated::Superseded)
        });
        Ok(delivery.outdated.is_some())
    }

    /// Without it, a mirror could be told that a row has gone which it never had.
    fn is_needed(&self, connection: &Connection, key: DeliveryKey) -> Result<bool> {
        Ok(!self.settings.peer().mirror.is_empty() && backlog::is_before_a_delete(connection, key)?)
    }

    /// Applies them to a pending delivery that was just routed, or that a person sends again.
    pub(crate) fn admit(
        &mut self,
        tx: &Tx<'_>,
        key: DeliveryKey,
        flow: i64,
        is_new: bool,
        tally: &mut Tally,
    ) -> Result<()> {
        let OfType { is_first, is_latest_only, .. } = self.of_flow(tx, flow)?;
        if is_first && key.replay == 0 {
            backlog::put_first(tx, key)?;
        }
        // For every type, since a rule may be added for it while it waits.
        if !self.settings.expire_after.is_empty() {
            backlog::start_wait(tx, key, self.wait_clock(|| WaitClock::tick(tx, key.endpoint))?, is_new)?;
        }
        if !(is_latest_only && is_new) {
            return Ok(());
        }
        match backlog::older(tx, key)? {
            Some((older, _)) if self.is_needed(tx, older)? => Ok(()),
            Some((older, false)) => end(tx, older, flow, Outdated::Superseded, tally),
            // Its relay then looks at it, and does not keep this one waiting for a retry that would not be made.
            Some((older, true)) => backlog::hurry(tx, older),
            None => Ok(()),
        }
    }

    /// Ends an outdated delivery, and up to `most` outdated ones that come to head its lane after it.
    pub(super) fn end_in_lane(
        &mut self,
        tx: &Tx<'_>,
        mut delivery: DueDelivery,
        most: usize,
        tally: &mut Tally,
    ) -> Result<()> {
        for left in (0..=most).rev() {
            let Some(outdated) = delivery.outdated else { break };
            end(tx, delivery.key, delivery.flow, outdated, tally)?;
            let Some(next) = due::next_in_lane(tx, &delivery)?.filter(|_| left > 0) else { break };
            delivery = next;
            self.judge(tx, tx.store().clock(), &mut delivery)?;
        }
        Ok(())
    }
}

pub(crate) fn end(tx: &Tx<'_>, key: DeliveryKey, flow: i64, outdated: Outdated, tally: &mut Tally) -> Result<()> {
    let was_open = match outdated {
        Outdated::Superseded => backlog::supersede(tx, key)?,
        Outdated::Expired(limit) => {
            let doubt = if backlog::is_unanswered(tx, key)? { "it may have arrived, unanswered; " } else { "" };
            deliveries::end(tx, key, DeliveryState::Expired, Some(&format!("{doubt}it was due for {limit}")))?
        }
    };
    if was_open {
        let counts = tally.flow(flow);
        *if outdated == Outdated::Superseded { &mut counts.superseded } else { &mut counts.expired } += 1;
    }
    Ok(())
}
