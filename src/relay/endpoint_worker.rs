//! One relay's work on one endpoint: its lease, the deliveries it has fetched, and the outcomes it has yet to write.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::fetch::{self, Fetch, Fetched};
use super::lease::{ClaimTime, LeaseWatch};
use super::read_ahead::{ReadAhead, Share};
use super::schedule::ClockReading;
use super::sender::Senders;
use super::{endpoints, gather};
use crate::clock::{self, Clock, Millis};
use crate::dispatch::release;
use crate::dispatch::settle::{NextState, Settlement, settle};
use crate::outbox::endpoint::Settings;
use crate::probe::planted_bug;
use crate::store::{Store, Tx};
use crate::tables::attempts::Blame;
use crate::tables::deliveries::{self, DeliveryKey};
use crate::tables::due::Outdated;
use crate::tables::leases::{self, Health};
use crate::{Actor, Endpoint, Result, Transport, limits, transport};

pub(super) struct EndpointWorker {
    number: i64,
    pub(super) senders: Arc<Senders>,
    lease: Option<HeldLease>,
    watch: LeaseWatch,
    /// Fetched and not yet written back: queued, in flight or in `unsettled`.
    taken: HashSet<DeliveryKey>,
    /// Outcomes stay here until they are committed, so that a full disk causes no resends.
    unsettled: Vec<Settlement>,
    /// There may be work for which the lease is needed.
    pub(super) has_work: bool,
    /// When to look again if nothing changes: at the lease while it is not ours, and for more work while some is queued.
    pub(super) look_at: Millis,
    transport_check: TransportCheck,
    /// It had a recent success at its last look.
    is_succeeding: bool,
    /// Its last look took no job, to leave the slots to those that inherit a superseded delivery's turn.
    has_waited_for_heirs: bool,
}

/// Whether this process has the secrets, certificates and features to send to the endpoint. It takes no lease without.
#[derive(PartialEq)]
enum TransportCheck {
    /// The program gave the transport, so there is nothing to check.
    Given,
    Unchecked,
    Passed,
    /// The check failed at this time.
    Failed(Millis),
}

struct HeldLease {
    token: String,
    beat_at: Duration,
}

/// How long to keep a lease.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LeasePolicy {
    /// Until a heartbeat finds nothing to do.
    Keep,
    /// Only while deliveries are queued or in flight.
    WhileBusy,
    GiveUp,
}

/// What a transaction did to the lease. It takes effect in memory only after the commit.
pub(super) enum LeaseChange {
    Claimed(String, Health),
    Kept,
    Ended,
}

impl EndpointWorker {
    pub(super) fn new(number: i64, senders: Arc<Senders>) -> Self {
        Self {
            number,
            senders,
            lease: None,
            watch: LeaseWatch::default(),
            taken: HashSet::new(),
            unsettled: Vec::new(),
            has_work: false,
            look_at: Millis::MIN,
            transport_check: TransportCheck::Unchecked,
            is_succeeding: false,
            has_waited_for_heirs: false,
        }
    }

    pub(super) fn configure(&mut self, endpoint: Arc<Endpoint>, transport: Arc<dyn Transport>, is_built_in: bool) {
        self.transport_check = if is_built_in { TransportCheck::Unchecked } else { TransportCheck::Given };
        let mut shared = self.senders.lock();
        shared.schedule.reconfigure(endpoint);
        shared.transport = transport;
    }

    fn is_ready(&self) -> bool {
        matches!(self.transport_check, TransportCheck::Given | TransportCheck::Passed)
    }

    /// Checks transport_check, now that there is work. If work still waits at the next check, no other relay has taken it, and
    /// the cause goes into the file for `status` to show.
    fn check_readiness(&mut self, store: &Store, now: Millis) -> Result<()> {
        let pause = clock::millis(limits::FIRST_BACKOFF);
        let failed_at = match self.transport_check {
            TransportCheck::Given | TransportCheck::Passed => return Ok(()),
            TransportCheck::Failed(at) if (at..at + pause).contains(&now) => return Ok(()),
            TransportCheck::Failed(at) => Some(at),
            TransportCheck::Unchecked => None,
        };
        let endpoint = Arc::clone(&self.senders.lock().schedule.endpoint);
        let Err(cause) = transport::check(&endpoint).map_err(|error| error.one_line()) else {
            self.transport_check = TransportCheck::Passed;
            return Ok(());
        };
        (self.transport_check, self.look_at) = (TransportCheck::Failed(now), now + pause);
        match failed_at {
            Some(since) => store.write_in_background(|tx| leases::note_unserved(tx, self.number, since, &cause))?,
            None => tracing::warn!(cause, "leaving an endpoint to another relay"),
        }
        Ok(())
    }

    pub(super) fn is_held(&self) -> bool {
        self.lease.is_some()
    }

    pub(super) fn is_busy(&self) -> bool {
        self.taken.len() > self.unsettled.len()
    }

    /// Gathers the senders' outcomes. Those from after the lease was lost are not ours to write.
    pub(super) fn collect(&mut self) {
        if self.is_busy() {
            self.unsettled.append(&mut self.senders.lock().schedule.take_settlements());
        }
        if !self.is_held() {
            self.forget_unsettled();
        }
    }

    /// Whether it has found deliveries to end, which no sender will wake the engine for.
    pub(super) fn has_outdated(&self) -> bool {
        self.unsettled.last().is_some_and(|it| matches!(it.next, NextState::Outdated))
    }

    pub(super) fn has_unsettled(&self) -> bool {
        !self.unsettled.is_empty()
    }

    /// Whether its outcomes can be left for a later commit: a few plain successes, with no delivery held behind them.
    pub(super) fn can_settle_later(&self, connection: &Connection) -> Result<bool> {
        if self.unsettled.len() > limits::LATE_SETTLEMENTS {
            return Ok(false);
        }
        for Settlement { delivery, attempt, next, .. } in &self.unsettled {
            let has_reply = attempt.as_ref().is_some_and(|attempt| attempt.for_inbox.is_some());
            if has_reply
                || !matches!(next, NextState::Delivered { ends_outage: false })
                || delivery.lane.map_or(Ok(false), |lane| deliveries::shares_lane(connection, delivery.key, lane))?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the lease is to be claimed, renewed or given up.
    pub(super) fn needs_lease_change(&self, time: ClockReading, policy: LeasePolicy) -> bool {
        match &self.lease {
            // Requests from an earlier lease must end first, or they would be counted under the new one.
            None => self.has_work && self.is_ready() && !self.is_busy(),
            Some(held) => time.elapsed >= held.beat_at + limits::HEARTBEAT || self.should_give_up(policy),
        }
    }

    fn should_give_up(&self, policy: LeasePolicy) -> bool {
        policy == LeasePolicy::GiveUp || policy == LeasePolicy::WhileBusy && !self.is_busy()
    }

    pub(super) fn write(&mut self, tx: &Tx<'_>, time: ClockReading, policy: LeasePolicy) -> Result<LeaseChange> {
        let Some(HeldLease { token, .. }) = &self.lease else {
            if !matches!(self.watch.claim_time(tx, self.number, time)?, ClaimTime::Now) {
                return Ok(LeaseChange::Ended);
            }
            let token = tx.store().random().id(time.now);
            return Ok(LeaseChange::Claimed(token.clone(), leases::claim(tx, self.number, &token)?));
        };
        let (endpoint, (health, not_before)) = {
            let schedule = &self.senders.lock().schedule;
            (Arc::clone(&schedule.endpoint), schedule.hand_over(time))
        };
        if !leases::renew(tx, self.number, token, &health, not_before)? {
            tracing::warn!(
                endpoint = endpoint.name,
                "this relay's lease has ended; its unwritten outcomes are dropped"
            );
            return Ok(LeaseChange::Ended);
        }
        settle(tx, &endpoint, &self.unsettled)?;
        if self.unsettled.iter().flat_map(|it| &it.attempt).any(|attempt| attempt.blame == Blame::Gone)
            && endpoints::pause(tx, self.number, &endpoint.name, &Actor::new("relay").because("it answered 410 Gone"))?
        {
            tracing::error!(endpoint = endpoint.name, "paused after 410 Gone; its events wait in the file");
        }
        if self.should_give_up(policy) || self.taken.is_empty() && !self.has_work {
            leases::give_up(tx, self.number, token)?;
            return Ok(LeaseChange::Ended);
        }
        Ok(LeaseChange::Kept)
    }

    /// `time` is from before the transaction, so this relay never thinks its lease younger than others do.
    pub(super) fn committed(&mut self, change: LeaseChange, time: ClockReading) {
        self.forget_unsettled();
        (self.has_work, self.look_at) = (false, Millis::MIN);
        let schedule = &mut self.senders.lock().schedule;
        match change {
            LeaseChange::Claimed(token, health) => {
                schedule.resume(health);
                self.lease = Some(HeldLease { token, beat_at: time.elapsed });
            }
            LeaseChange::Kept => self.lease.iter_mut().for_each(|held| held.beat_at = time.elapsed),
            LeaseChange::Ended => {
                self.lease = None;
                // The failure may be that this process can no longer read a secret.
                if self.transport_check == TransportCheck::Passed && schedule.hand_over(time).0.last_error.is_some() {
                    self.transport_check = TransportCheck::Unchecked;
                }
                return schedule.withdraw();
            }
        }
        schedule.lease_renewed(time.elapsed);
    }

    fn forget_unsettled(&mut self) {
        for settlement in self.unsettled.drain(..) {
            self.taken.remove(&settlement.delivery.key);
        }
    }

    /// Fills the schedule if the lease is ours, or finds out when to claim it.
    pub(super) fn look(
        &mut self,
        store: &Store,
        connection: &Connection,
        time: ClockReading,
        read_ahead: &mut ReadAhead,
    ) -> Result<()> {
        if !self.is_held() {
            if time.now >= self.look_at {
                match self.watch.claim_time(connection, self.number, time)? {
                    ClaimTime::Now => {
                        self.has_work = true;
                        self.check_readiness(store, time.now)?;
                    }
                    ClaimTime::At(look_at) => self.look_at = look_at,
                }
            }
            return Ok(());
        }
        self.has_work = false;
        let share = read_ahead.share(self.is_succeeding);
        self.is_succeeding = self.senders.lock().usage.has_lately_succeeded(Instant::now());
        if self.is_succeeding {
            read_ahead.count_succeeding();
        }
        // Otherwise every step for a busy endpoint would search again for each one that is stuck.
        if time.now < self.look_at && self.senders.lock().schedule.queued() > 0 {
            return Ok(());
        }
        self.look_at = time.now + clock::millis(limits::POLL_IDLE);
        let endpoint = Arc::clone(&self.senders.lock().schedule.endpoint);
        let (settings, clock) = (&endpoint.settings, store.clock());
        let mut fetched = self.fetch(connection, (settings, clock), time, share, read_ahead)?;
        let has_heirs = fetched.outdated.iter().any(|it| it.outdated == Some(Outdated::Superseded));
        self.has_waited_for_heirs = has_heirs && !self.has_waited_for_heirs;
        if self.has_waited_for_heirs {
            fetched.jobs.clear();
        }
        if fetched.jobs.iter().any(|job| settings.stamps_requests() || job.batch.is_some()) {
            fetched = store.write_in_background(|tx| {
                // Batches are too large to be read again under the write lock, so saving one checks it.
                let Fetched { jobs, outdated } = match settings.batch.is_some() && self.may_send(tx)? {
                    true => fetched,
                    false => self.fetch(tx, (settings, clock), time, share, read_ahead)?,
                };
                let mut saved = Vec::with_capacity(jobs.len());
                for mut job in jobs {
                    if gather::save(tx, &mut job)? {
                        for member in job.members_mut().filter(|_| settings.stamps_requests()) {
                            fetch::stamp(tx, &mut member.delivery, tx.now())?;
                        }
                        saved.push(job);
                    }
                }
                Ok(Fetched { jobs: saved, outdated })
            })?;
        }
        let Fetched { mut jobs, outdated } = fetched;
        release::due_timers(
            store,
            jobs.iter_mut().flat_map(|job| job.members_mut()).map(|it| (&it.delivery, &mut it.event)),
        )?;
        planted_bug!(SettleBeforeSending => for job in &jobs {
            use crate::tables::deliveries::{self, DeliveryState};
            store.write(|tx| deliveries::end(tx, job.lead.delivery.key, DeliveryState::Delivered, None))?;
        });
        self.taken
            .extend(jobs.iter().flat_map(|job| job.members()).map(|it| &it.delivery).chain(&outdated).map(|it| it.key));
        // The deliveries behind them have yet to be looked at, so the lease is still needed.
        self.has_work = !outdated.is_empty();
        self.unsettled
            .extend(outdated.into_iter().map(|delivery| Settlement::new(delivery, None, NextState::Outdated)));
        self.senders.lock().schedule.enqueue(jobs);
        Ok(())
    }

    fn may_send(&self, connection: &Connection) -> Result<bool> {
        self.lease.as_ref().map_or(Ok(false), |held| leases::may_send(connection, self.number, &held.token))
    }

    fn fetch(
        &self,
        connection: &Connection,
        (settings, clock): (&Settings, &Clock),
        time: ClockReading,
        share: Share,
        read_ahead: &mut ReadAhead,
    ) -> Result<Fetched> {
        let demand = self.senders.lock().schedule.demand(time, share);
        if demand.jobs + demand.firsts == 0 || !self.may_send(connection)? {
            return Ok(Fetched::default());
        }
        Fetch { connection, clock, settings, demand: &demand, taken: &self.taken, read_ahead }
            .due(self.number, time.now)
    }
}

impl Drop for EndpointWorker {
    fn drop(&mut self) {
        self.senders.close();
    }
}
