//! What the file shows of the endpoints and of the relay.
//!
//! An idle relay writes nothing, so its absence shows only in work that is due and stays untouched.

use std::collections::BTreeMap;
use std::sync::Arc;

use rusqlite::Connection;

use crate::clock::{self, Millis};
use crate::relay::{roster, route};
use crate::{Endpoint, Result, limits, pattern};

/// By number.
pub(crate) type Sites = BTreeMap<i64, Site>;

/// An endpoint's row.
pub(crate) struct Site {
    pub(crate) name: String,
    /// `None` if it was removed, or was only ever named as an event's target.
    pub(crate) endpoint: Option<Arc<Endpoint>>,
    pub(crate) paused_at: Option<Millis>,
    pub(crate) pause_reason: Option<String>,
    pub(crate) away_since: Option<Millis>,
    pub(crate) last_error: Option<String>,
    pub(crate) accepted_at: Option<Millis>,
    pub(crate) not_before: Millis,
    lease_at: Millis,
}

pub(crate) fn load(connection: &Connection) -> Result<Sites> {
    let mut roster = roster::load(connection)?;
    let mut query = connection.prepare_cached(
        "SELECT number, name, paused_at, pause_reason, away_since, last_error, accepted_at, not_before, lease_at
         FROM sealpost_endpoints",
    )?;
    let sites = query.query_map([], |row| {
        let (number, name, paused_at, pause_reason, away_since, last_error, accepted_at, not_before, lease_at) =
            row.try_into()?;
        let endpoint = roster.remove(&number);
        let site =
            Site { name, endpoint, paused_at, pause_reason, away_since, last_error, accepted_at, not_before, lease_at };
        Ok((number, site))
    })?;
    Ok(sites.collect::<Result<_, _>>()?)
}

/// The names of the endpoints that routing will give an event to.
pub(crate) fn takers(sites: &Sites, event_type: &str, target: Option<&str>) -> Vec<String> {
    if let Some(target) = target {
        return vec![target.to_owned()];
    }
    let takes = |endpoint: &Arc<Endpoint>| pattern::matches_any(&endpoint.settings.types, event_type);
    sites.values().filter(|site| site.endpoint.as_ref().is_some_and(takes)).map(|site| site.name.clone()).collect()
}

impl Site {
    /// Whether a delivery that was due at `due_at` shows that no relay works for this endpoint.
    pub(crate) fn is_unattended(&self, due_at: Millis, now: Millis) -> bool {
        self.paused_at.is_none() && is_long_past(due_at.max(self.not_before).max(self.lease_at), now)
    }
}

/// How far routing has come.
pub(crate) struct Log {
    pub(crate) routed: i64,
    pub(crate) end: i64,
    /// The later of the last routing and the commit of the first unrouted event. `None` if all is routed.
    waiting_since: Option<Millis>,
}

impl Log {
    pub(crate) fn read(connection: &Connection) -> Result<Self> {
        let (routed, end) = route::log_ends(connection)?;
        let mut query = connection.prepare_cached(
            "SELECT max(
                 (SELECT created_at FROM sealpost_events WHERE position > ?1 ORDER BY position LIMIT 1),
                 coalesce((SELECT routed_at FROM sealpost_routed ORDER BY position DESC LIMIT 1), 0)
             )",
        )?;
        Ok(Self { routed, end, waiting_since: query.query_row([routed], |row| row.get(0))? })
    }

    pub(crate) fn unrouted(&self) -> u64 {
        self.end.abs_diff(self.routed)
    }

    pub(crate) fn is_unattended(&self, now: Millis) -> bool {
        self.waiting_since.is_some_and(|since| is_long_past(since, now))
    }
}

pub(super) fn is_long_past(time: Millis, now: Millis) -> bool {
    clock::duration(now.saturating_sub(time)) >= limits::UNATTENDED
}
