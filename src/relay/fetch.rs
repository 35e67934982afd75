//! Chooses which due deliveries a relay takes on next.

use std::collections::{BTreeMap, HashSet};

use rusqlite::Connection;

use super::breaker::Allowed;
use super::gather;
use super::job::{Batched, Job, Member, Request};
use super::read_ahead::ReadAhead;
use super::schedule::Demand;
use crate::clock::{self, Clock, Millis};
use crate::dispatch::backlog::Rules;
use crate::dispatch::event::Loader;
use crate::outbox::endpoint::{Batch, Settings};
use crate::store::Tx;
use crate::tables::batches;
use crate::tables::deliveries::{self, DeliveryKey};
use crate::tables::due::{self, DueDelivery, Search};
use crate::{Result, limits};

#[derive(Default)]
pub(super) struct Fetched {
    pub(super) jobs: Vec<Job>,
    /// These make no request, so they take no turn in the schedule.
    pub(super) outdated: Vec<DueDelivery>,
}

/// One read of an endpoint's due deliveries.
pub(super) struct Fetch<'a> {
    pub(super) connection: &'a Connection,
    pub(super) clock: &'a Clock,
    pub(super) settings: &'a Settings,
    pub(super) demand: &'a Demand,
    /// Those that are fetched already.
    pub(super) taken: &'a HashSet<DeliveryKey>,
    pub(super) read_ahead: &'a mut ReadAhead,
}

struct Searcher<'a> {
    fetch: Fetch<'a>,
    loader: Loader,
    rules: Rules<'a>,
    fetched: Fetched,
    found: HashSet<DeliveryKey>,
    bytes: usize,
    /// The endpoint, and whether its replays are searched.
    queue: (i64, bool),
    /// How many jobs there may be in all, and how many of those whatever their size.
    most: usize,
    free_slots: usize,
}

impl Fetch<'_> {
    /// As many as the schedule wants.
    pub(super) fn due(self, endpoint: i64, now: Millis) -> Result<Fetched> {
        let (demand, rules, first_draw) = (self.demand, Rules::of(self.settings), self.taken.len());
        let (loader, fetched, found, bytes) = Default::default();
        let (queue, most, free_slots) = ((endpoint, false), demand.firsts.max(demand.jobs), demand.free_slots);
        let mut it = Searcher { fetch: self, loader, rules, fetched, found, bytes, queue, most, free_slots };
        it.add(Search::First, demand.firsts)?;
        let firsts = it.fetched.jobs.len();
        let extra = if demand.are_firsts_extra { firsts } else { 0 };
        for (is_replay, most, free_slots) in
            [(false, demand.jobs, demand.free_slots), (true, demand.jobs.min(demand.replays), demand.free_replay_slots)]
        {
            (it.queue.1, it.most, it.free_slots) = (is_replay, most + extra, free_slots);
            if !it.wants_more() {
                continue;
            }
            if demand.allowed == Allowed::All {
                // Retries get the first half, so that neither they nor the untried can starve the other.
                it.add(Search::Retries(now), (most + usize::from(!demand.last_was_retry)) / 2)?;
            }
            if let Some(turn) = demand.doubt
                && let Some(ends) = due::untried_ends(it.fetch.connection, it.queue)?
            {
                for draw in first_draw..first_draw + most {
                    it.add(sample(turn.wrapping_add(draw as u64), ends), 1)?;
                }
            }
            it.add(Search::UntriedFrom(0), most)?;
            it.add(Search::First, if firsts == demand.firsts && !is_replay { most } else { 0 })?;
            let probes = usize::from(demand.may_probe && it.fetched.jobs.is_empty());
            it.add(Search::Retries(now), if demand.allowed == Allowed::All { most } else { probes })?;
        }
        Ok(it.fetched)
    }
}

impl Searcher<'_> {
    fn wants_more(&self) -> bool {
        let (Fetched { jobs, outdated }, demand) = (&self.fetched, self.fetch.demand);
        let is_batching = self.fetch.settings.batch.is_some();
        jobs.len() < self.most
            && outdated.len() < limits::OUTDATED_ROWS
            && (!is_batching || self.found.len() < limits::BATCHED_AT_ONCE + outdated.len())
            && self.bytes < demand.most_bytes
            && (self.bytes < demand.bytes || jobs.len() < self.free_slots)
    }

    fn is_taken(&self, key: &DeliveryKey) -> bool {
        self.fetch.taken.contains(key) || self.found.contains(key)
    }

    /// Adds up to `count` jobs from one search.
    fn add(&mut self, search: Search, count: usize) -> Result<()> {
        if count == 0 || !self.wants_more() {
            return Ok(());
        }
        let Fetch { connection, clock, settings, .. } = self.fetch;
        let (until, mut heads) = (self.most.min(self.fetched.jobs.len() + count), BTreeMap::new());
        let size = settings.batch.as_ref().map_or(1, |batch| batch.max);
        let most_heads = size * (until - self.fetched.jobs.len()).min(limits::BATCHED_AT_ONCE.div_ceil(size));
        due::scan(connection, self.queue, search, |mut delivery| {
            if self.is_taken(&delivery.key) {
                return Ok(true);
            }
            let may_join = settings.batch.is_some() && delivery.batch != Some(batches::ALONE);
            let stored = delivery.batch.map(|number| batches::load(connection, number)).transpose()?.flatten();
            delivery.batch = delivery.batch.filter(|_| stored.is_some());
            if let Some((number, stored)) = delivery.batch.zip(stored) {
                let members = gather::again(connection, &delivery, &stored, |key| self.is_taken(key))?;
                let settings = serde_json::from_str(&stored.settings).unwrap_or_default();
                self.push(search, members, Some(Batched::new(settings, Some((number, &stored)))))?;
            } else if self.rules.judge(connection, clock, &mut delivery)? {
                self.found.insert(delivery.key);
                self.fetched.outdated.push(delivery);
            } else if may_join {
                heads.insert(delivery.key.event, delivery);
                return Ok(heads.len() < most_heads);
            } else {
                self.push(search, [delivery], None)?;
            }
            Ok(self.fetched.jobs.len() < until && self.wants_more())
        })?;
        settings.batch.as_ref().map_or(Ok(()), |batch| self.add_batches(search, heads, batch, until))
    }

    fn add_batches(
        &mut self,
        search: Search,
        mut heads: BTreeMap<i64, DueDelivery>,
        batch: &Batch,
        until: usize,
    ) -> Result<()> {
        let Fetch { connection, clock, taken, .. } = self.fetch;
        while !heads.is_empty() && self.fetched.jobs.len() < until && self.wants_more() {
            let may_follow =
                |next: &mut DueDelivery| Ok(!taken.contains(&next.key) && !self.rules.judge(connection, clock, next)?);
            let (members, is_full) = gather::new(connection, &mut heads, batch, may_follow)?;
            // One that was tried, goes first or is from the clock's future waits for no others.
            let young = clock.now() - clock::millis(batch.wait.0) + 1..=clock.now();
            let may_wait = |it: &DueDelivery| young.contains(&it.since) && it.progress.attempts == 0 && !it.is_first;
            if is_full || !members.iter().all(may_wait) {
                self.push(search, members, Some(Batched::new(batch.clone(), None)))?;
            }
        }
        Ok(())
    }

    fn push(
        &mut self,
        search: Search,
        deliveries: impl IntoIterator<Item = DueDelivery>,
        mut batch: Option<Batched>,
    ) -> Result<()> {
        let Fetch { connection, demand, .. } = self.fetch;
        let mut members = deliveries.into_iter().map(|delivery| {
            let event = self.fetch.read_ahead.load(connection, &mut self.loader, delivery.key.event)?;
            self.bytes += event.row.payload_bytes();
            self.found.insert(delivery.key);
            Ok(Member { delivery, event, shape: self.loader.shape(connection, delivery.format, delivery.template)? })
        });
        let Some(lead) = members.next().transpose()? else { return Ok(()) };
        if let Some(batch) = &mut batch {
            batch.rest = members.collect::<Result<_>>()?;
        }
        self.fetched.jobs.push(Box::new(Request {
            lead,
            batch: batch.map(Box::new),
            is_retry: matches!(search, Search::Retries(_)),
            fetched_in_doubt: demand.doubt.is_some(),
            is_probe: false,
            prepared: None,
        }));
        Ok(())
    }
}

/// Where to look for an untried event on this turn, so that no run of bad events hides the good ones: at the newest, at
/// the oldest, and twice in between.
fn sample(turn: u64, (oldest, newest): (i64, i64)) -> Search {
    // Multiples of the golden ratio fall evenly over a range, however many of them are taken.
    let fraction = i128::from(turn.wrapping_mul(0x9E37_79B9_7F4A_7C15));
    match turn % 4 {
        0 => Search::UntriedBackFrom(newest),
        1 => Search::UntriedFrom(oldest),
        _ => Search::UntriedFrom(oldest + ((fraction * i128::from(newest - oldest)) >> 64) as i64),
    }
}

/// Records, before the request leaves, when the receiver may first have seen it.
pub(super) fn stamp(tx: &Tx<'_>, delivery: &mut DueDelivery, now: Millis) -> Result<()> {
    if delivery.progress.first_sent_at.is_none() {
        deliveries::set_first_sent(tx, delivery.key, now)?;
        (delivery.progress.first_sent_at, delivery.stamped) = (Some(now), true);
    }
    Ok(())
}
