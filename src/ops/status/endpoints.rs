//! How each endpoint is doing.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::flows::Figures;
use crate::Result;
use crate::ops::Time;
use crate::ops::report::{EndpointInfo, Reporter};
use crate::tables::reports::status;

/// One endpoint.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EndpointStatus {
    /// Its name.
    pub name: String,
    /// How it is doing.
    pub state: EndpointState,
    /// Since when it is paused or away.
    pub since: Option<Time>,
    /// Why it is paused or unreadable, or its last failure if it has accepted nothing since.
    pub cause: Option<String>,
    /// When it last accepted an event.
    pub last_delivered_at: Option<Time>,
    /// Its figures, with the unrouted events that it will get.
    #[serde(flatten)]
    pub figures: Figures,
}

/// How an endpoint is doing.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EndpointState {
    /// Nothing is known against it.
    Ok,
    /// Its last request failed, and events wait.
    Failing,
    /// Several events failed in a row. Unless one succeeds soon, it gets one probe at a time.
    Away,
    /// Nothing is sent until it is resumed.
    Paused,
    /// Deliveries are rendered, and not sent.
    Shadow,
    /// Events name it as their only target, and there is no such endpoint.
    Missing,
    /// It has a stored setting that this build cannot read, so its events wait for a build that can.
    Unreadable,
}

impl fmt::Display for EndpointState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// By name. A removed endpoint is left out, unless events wait for it.
pub(super) fn all(reporter: &Reporter<'_>, mut figures: BTreeMap<String, Figures>) -> Vec<EndpointStatus> {
    let status = |info: &EndpointInfo| one(info, figures.remove(&info.row.name).unwrap_or_default());
    let mut endpoints: Vec<_> = reporter.endpoints.values().filter_map(status).collect();
    endpoints.sort_by(|a, b| a.name.cmp(&b.name));
    endpoints
}

fn one(info: &EndpointInfo, figures: Figures) -> Option<EndpointStatus> {
    let unreadable = info.endpoint.as_ref().and_then(|endpoint| endpoint.settings.unreadable.as_ref());
    let state = match &info.endpoint {
        None if figures.backlog.pending + figures.backlog.quarantined == 0 => return None,
        None => EndpointState::Missing,
        _ if info.row.paused_at.is_some() => EndpointState::Paused,
        _ if unreadable.is_some() => EndpointState::Unreadable,
        Some(endpoint) if endpoint.settings.shadow => EndpointState::Shadow,
        _ if info.row.away_since.is_some() => EndpointState::Away,
        _ if info.row.last_error.is_some() && figures.backlog.due() > 0 => EndpointState::Failing,
        _ => EndpointState::Ok,
    };
    Some(EndpointStatus {
        name: info.row.name.clone(),
        state,
        since: info.row.paused_at.or(info.row.away_since).map(Time),
        cause: match state {
            EndpointState::Paused => info.row.pause_reason.clone(),
            EndpointState::Unreadable => unreadable.map(|unreadable| unreadable.problem.clone()),
            _ => info.row.last_error.clone(),
        },
        last_delivered_at: info.row.accepted_at.map(Time),
        figures,
    })
}

/// Whether work has been due for a while that no relay has touched.
pub(super) fn lack_a_relay(reporter: &Reporter<'_>) -> Result<bool> {
    let may_send = |info: &EndpointInfo| info.endpoint.is_some() && reporter.paused.is_none();
    for (number, info) in reporter.endpoints.iter().filter(|(_, info)| may_send(info)) {
        let due_at = status::first_due(reporter.connection, *number)?;
        if due_at.is_some_and(|due_at| info.is_unattended(due_at, reporter.now)) {
            return Ok(true);
        }
    }
    Ok(reporter.routing.is_unattended(reporter.now))
}
