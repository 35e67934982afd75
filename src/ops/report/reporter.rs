//! What every report needs: the endpoints, and how far routing has come.
//!
//! An idle relay writes nothing, so its absence shows only in work that is due and stays untouched.

use std::collections::BTreeMap;
use std::sync::Arc;

use rusqlite::Connection;

use crate::clock::{self, Millis};
use crate::outbox::endpoint::stored;
use crate::tables::pause::{self, Pause};
use crate::tables::reports::body::Reveal;
use crate::tables::reports::status::{self, EndpointRow};
use crate::tables::role::{self, FileRole};
use crate::tables::state;
use crate::{Endpoint, Result, Store, limits};

/// Makes reports from one snapshot of the file.
pub(crate) struct Reporter<'a> {
    pub(crate) connection: &'a Connection,
    pub(crate) now: Millis,
    /// By number.
    pub(crate) endpoints: BTreeMap<i64, EndpointInfo>,
    pub(crate) routing: Routing,
    /// The pause of all sending.
    pub(crate) paused: Option<Pause>,
    pub(crate) role: FileRole,
    pub(super) reveal: Reveal,
}

pub(crate) struct EndpointInfo {
    pub(crate) row: EndpointRow,
    /// `None` if it was removed, or was only ever named as an event's target.
    pub(crate) endpoint: Option<Arc<Endpoint>>,
}

impl Store {
    pub(crate) fn report<T>(&self, reveal: Reveal, make: impl FnOnce(&Reporter<'_>) -> Result<T>) -> Result<T> {
        self.read(|connection| make(&Reporter::new(connection, self, reveal)?))
    }
}

impl<'a> Reporter<'a> {
    pub(crate) fn new(connection: &'a Connection, store: &Store, reveal: Reveal) -> Result<Self> {
        let mut settings = stored::load(connection)?;
        let info = |row: EndpointRow| (row.number, EndpointInfo { endpoint: settings.remove(&row.number), row });
        let endpoints = status::endpoints(connection)?.into_iter().map(info).collect();
        Ok(Self {
            connection,
            now: store.now(),
            role: role::read(connection, store.place())?,
            endpoints,
            routing: Routing::read(connection)?,
            paused: pause::read(connection)?,
            reveal,
        })
    }

    /// What this file's role does to the endpoint's events, if it holds them.
    pub(crate) fn role_over(&self, info: &EndpointInfo) -> Option<FileRole> {
        let is_local = info.endpoint.as_ref().is_some_and(|endpoint| endpoint.settings.is_local());
        Some(self.role).filter(|role| !role.may_send(is_local))
    }

    /// The names of the endpoints that routing will give an event to.
    pub(crate) fn recipients(&self, event_type: &str, target: Option<&str>) -> Vec<String> {
        if let Some(target) = target {
            return vec![target.to_owned()];
        }
        let present = self.endpoints.values().filter_map(|info| info.endpoint.as_ref());
        present.filter(|it| it.takes(event_type, None)).map(|it| it.name.clone()).collect()
    }
}

impl EndpointInfo {
    /// Whether a delivery that was due at `due_at` shows that no relay works for this endpoint.
    pub(crate) fn is_unattended(&self, due_at: Millis, now: Millis) -> bool {
        let is_late = is_long_past(due_at.max(self.row.not_before).max(self.row.lease_at), now);
        self.row.paused_at.is_none() && !self.is_peer() && is_late
    }

    pub(crate) fn is_peer(&self) -> bool {
        self.endpoint.as_ref().is_some_and(|endpoint| endpoint.is_peer())
    }
}

/// How far routing has come.
pub(crate) struct Routing {
    pub(crate) routed: i64,
    pub(crate) end: i64,
    /// The later of the last routing and the commit of the first unrouted event. `None` if all is routed.
    waiting_since: Option<Millis>,
}

impl Routing {
    pub(crate) fn read(connection: &Connection) -> Result<Self> {
        let (routed, end) = state::log_ends(connection)?;
        Ok(Self { routed, end, waiting_since: status::unrouted_since(connection, routed)? })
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
