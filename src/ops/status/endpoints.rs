//! How each endpoint is doing.

use std::collections::BTreeMap;

use serde::Serialize;

use super::flows::Figures;
use crate::Result;
use crate::ops::Time;
use crate::ops::report::{EndpointInfo, Reporter};
use crate::tables::reports::health::Health;
use crate::tables::reports::status;

/// One endpoint.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EndpointStatus {
    /// Its name.
    pub name: String,
    /// How it is doing.
    pub state: Health,
    /// Whether it has a pause of its own.
    pub paused: bool,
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
        None => Health::Missing,
        _ if info.row.paused_at.is_some() => Health::Paused,
        _ if unreadable.is_some() => Health::Unreadable,
        Some(endpoint) if endpoint.settings.shadow => Health::Shadow,
        _ if info.row.away_since.is_some() => Health::Away,
        _ if info.row.last_error.is_some() && figures.backlog.due() > 0 => Health::Failing,
        _ => Health::Ok,
    };
    Some(EndpointStatus {
        name: info.row.name.clone(),
        state,
        paused: info.row.paused_at.is_some(),
        since: info.row.paused_at.or(info.row.away_since).map(Time),
        cause: match state {
            Health::Paused => info.row.pause_reason.clone(),
            Health::Unreadable => unreadable.map(|unreadable| unreadable.problem.clone()),
            _ => info.row.last_error.clone(),
        },
        last_delivered_at: info.row.accepted_at.map(Time),
        figures,
    })
}

/// Whether work has been due for a while that no relay has touched.
pub(super) fn lack_a_relay(reporter: &Reporter<'_>) -> Result<bool> {
    let may_send = |info: &EndpointInfo| {
        info.endpoint.is_some() && reporter.paused.is_none() && reporter.role_over(info).is_none()
    };
    for (number, info) in reporter.endpoints.iter().filter(|(_, info)| may_send(info)) {
        let due_at = status::first_due(reporter.connection, *number)?;
        if due_at.is_some_and(|due_at| info.is_unattended(due_at, reporter.now)) {
            return Ok(true);
        }
    }
    Ok(reporter.routing.is_unattended(reporter.now) && reporter.role.may_send(true))
}
