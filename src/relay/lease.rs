//! One relay at a time works on an endpoint, which keeps its order, rate limit and concurrency true across processes.

use std::time::Duration;

use rusqlite::Connection;

use super::schedule::ClockReading;
use crate::clock::{self, Millis};
use crate::tables::deliveries::{AT_ONCE, READY};
use crate::tables::{due, leases};
use crate::{Result, limits};

/// When an endpoint that this relay does not hold is worth claiming.
pub(super) enum ClaimTime {
    Now,
    /// The wall time at which to look again, unless something changes first.
    At(Millis),
}

/// Watches another relay's lease for signs of life.
#[derive(Default)]
pub(super) struct LeaseWatch {
    seen: Option<(String, i64)>,
    unchanged_since: Duration,
}

impl LeaseWatch {
    pub(super) fn claim_time(
        &mut self,
        connection: &Connection,
        endpoint: i64,
        time: ClockReading,
    ) -> Result<ClaimTime> {
        let Some((lease, due_at)) = leases::read(connection, endpoint)?.zip(due::earliest(connection, endpoint)?)
        else {
            return Ok(ClaimTime::At(Millis::MAX));
        };
        let work_at = if due_at <= READY { lease.untried_not_before } else { due_at.max(lease.not_before) };
        let has_work = work_at <= time.now.max(AT_ONCE);
        if lease.holder.is_none() {
            return Ok(if has_work { ClaimTime::Now } else { ClaimTime::At(work_at) });
        }
        if self.seen != lease.holder {
            (self.seen, self.unchanged_since) = (lease.holder, time.elapsed);
        }
        // A program that runs for only seconds cannot watch for long, so a very old heartbeat counts as dead too.
        let is_dead = time.elapsed - self.unchanged_since >= limits::LEASE_TIME
            || clock::duration((time.now - lease.beat_at).abs()) > limits::LEASE_STALE;
        Ok(if has_work && is_dead {
            ClaimTime::Now
        } else {
            ClaimTime::At(time.now + clock::millis(limits::LEASE_WATCH))
        })
    }
}
