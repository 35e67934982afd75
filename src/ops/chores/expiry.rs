//! Ends the deliveries that have expired while nothing was being sent, so that an outage does not fill the disk.

use std::time::Duration;

use super::cpu_budget::CpuBudget;
use crate::clock::{self, Millis};
use crate::dispatch::backlog;
use crate::dispatch::tally::Tally;
use crate::duration::Period;
use crate::outbox::endpoint::{Settings, stored};
use crate::store::Topic;
use crate::tables::backlog::{expired, waiting_flows};
use crate::tables::due::Outdated;
use crate::tables::role::FileRole;
use crate::tables::state;
use crate::tables::wait_clocks::{self, WaitClock};
use crate::{Result, Store, Tx, limits};

enum Work {
    /// Save the endpoint's clock, so that a restart of the machine loses little of the time that has been counted.
    Tick,
    Expire {
        flow: i64,
        limit: Period,
        from: Millis,
    },
}

pub(super) fn new() -> impl FnMut(&Store) -> Result<Duration> {
    let mut budget = CpuBudget::default();
    move |store| {
        let work = budget.read(store, |file| {
            if !wait_clocks::exist(file)? {
                return Ok(None);
            }
            let endpoints = stored::load(file)?;
            let mut expiring =
                endpoints.iter().filter(|(_, it)| !it.settings.expire_after.is_empty() && it.unreadable().is_none());
            expiring.find_map(|(number, it)| find(file, store, *number, &it.settings).transpose()).transpose()
        })?;
        let Some((endpoint, work)) = work else { return Ok(budget.pause()) };
        if store.role()? != FileRole::Live {
            return Ok(limits::CHORE_RETRY);
        }
        store.write_in_background(|tx| {
            let clock = WaitClock::tick(tx, endpoint)?;
            let Work::Expire { flow, limit, from } = work else { return Ok(()) };
            expire(tx, flow, (&clock, limit), from)
        })?;
        Ok(Duration::ZERO)
    }
}

fn find(file: &rusqlite::Connection, store: &Store, endpoint: i64, settings: &Settings) -> Result<Option<(i64, Work)>> {
    let (saved, now) = (WaitClock::load(file, endpoint)?, WaitClock::now(file, endpoint, store.clock())?);
    let mut is_waiting = false;
    for (flow, event_type) in waiting_flows(file, endpoint)? {
        let Some(limit) = settings.expiry(&event_type) else { continue };
        is_waiting = true;
        // Where the first is, so that the search is not made again under the write lock.
        if let Some((_, from, _)) = expired(file, flow, (&now, clock::millis(limit.0)), (Millis::MIN, 1))?.pop() {
            return Ok(Some((endpoint, Work::Expire { flow, limit, from })));
        }
    }
    let is_stale = is_waiting && now.counted - saved.counted >= clock::millis(limits::CHORE_RETRY);
    Ok((is_stale || now.starts_anew(&saved)).then_some((endpoint, Work::Tick)))
}

fn expire(tx: &Tx<'_>, flow: i64, (clock, limit): (&WaitClock, Period), from: Millis) -> Result<()> {
    let found = expired(tx, flow, (clock, clock::millis(limit.0)), (from, limits::OUTDATED_ROWS))?;
    let mut tally = Tally::default();
    found.iter().try_for_each(|(key, ..)| backlog::end(tx, *key, flow, Outdated::Expired(limit), &mut tally))?;
    // A relay would otherwise sleep until the retry that the next of that lane was waiting for.
    if found.iter().any(|(.., holds_lane)| *holds_lane) {
        state::announce_change(tx)?;
        tx.wake(Topic::Link);
    }
    tally.save(tx)
}
