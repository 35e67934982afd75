//! Which deliveries a listing or a repair is about.

use std::collections::BTreeSet;

use rusqlite::{Connection, OptionalExtension, Row, named_params};
use serde_json::json;

use crate::ops::TimeRange;
use crate::relay::roster;
use crate::{Error, Result, limits, pattern, text};

/// Deliveries that match every field that is set. The default is all that are quarantined.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Events by id. A repair takes such an event's quarantined deliveries or, if it has none, its undelivered one.
    pub ids: Vec<String>,
    /// The endpoint's name.
    pub endpoint: Option<String>,
    /// The event's type, where `*` stands for any text.
    pub event_type: Option<String>,
    /// The aggregate's type and id.
    pub aggregate: Option<(String, String)>,
    /// When the event was committed.
    pub time: TimeRange,
    /// The whole cause, as a [`QuarantineGroup`](super::QuarantineGroup) has it.
    pub cause: Option<String>,
    /// Text in the cause or in one of the receiver's answers. Case does not count.
    pub cause_contains: Option<String>,
    /// Also those still on their way.
    pub also_pending: bool,
    /// Also those that were skipped.
    pub also_skipped: bool,
}

/// The states of a delivery that its endpoint has not accepted, and that a person may have to do with.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum State {
    Quarantined,
    Pending,
    Skipped,
    Amended,
}

impl State {
    pub(super) const ALL: [Self; 4] = [Self::Quarantined, Self::Pending, Self::Skipped, Self::Amended];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Quarantined => "quarantined",
            Self::Pending => "pending",
            Self::Skipped => "skipped",
            Self::Amended => "amended",
        }
    }
}

impl Selection {
    pub(super) fn states(&self) -> impl Iterator<Item = State> + use<> {
        let wanted =
            [(State::Quarantined, true), (State::Pending, self.also_pending), (State::Skipped, self.also_skipped)];
        wanted.into_iter().filter_map(|(state, is_wanted)| is_wanted.then_some(state))
    }

    /// Gives `visit` the `columns` of each match in `state`. The delivery is `d`, and its routed event `r`.
    pub(super) fn each(
        &self,
        connection: &Connection,
        state: State,
        columns: &str,
        mut visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let (since, until) = self.time.bounds();
        let aggregate = self.aggregate.as_ref().map(|aggregate| aggregate_number(connection, aggregate)).transpose()?;
        let mut query = connection.prepare_cached(&format!(
            "SELECT {columns} FROM {} AND d.event = r.position AND d.state = :state
               AND d.flow IN (SELECT value FROM json_each(:flows))
               AND (:ids = '[]' OR r.id IN (SELECT value FROM json_each(:ids)))
               AND (:aggregate IS NULL OR r.aggregate = :aggregate)
               AND r.created_at >= :since AND r.created_at < :until
               AND (:cause IS NULL OR d.reason = :cause)
               AND (:part IS NULL OR instr(lower(d.reason), lower(:part)) OR EXISTS (
                   SELECT 1 FROM sealpost_attempts AS a
                   WHERE (a.event, a.endpoint, a.replay) = (d.event, d.endpoint, d.replay)
                     AND instr(lower(a.excerpt), lower(:part))
               ))",
            self.quickest_way(state)
        ))?;
        let mut rows = query.query(named_params! {
            ":state": state.name(), ":flows": json!(self.flows(connection)?).to_string(),
            ":ids": json!(self.ids).to_string(), ":aggregate": aggregate, ":since": since, ":until": until,
            ":cause": self.cause, ":part": self.cause_contains,
        })?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    fn quickest_way(&self, state: State) -> &'static str {
        if !self.ids.is_empty() {
            "sealpost_routed AS r CROSS JOIN sealpost_deliveries AS d WHERE r.id IN (SELECT value FROM json_each(:ids))"
        } else if self.aggregate.is_some() {
            "sealpost_routed AS r CROSS JOIN sealpost_deliveries AS d WHERE r.aggregate = :aggregate"
        } else if matches!(state, State::Quarantined | State::Pending) {
            "sealpost_deliveries AS d INDEXED BY sealpost_deliveries_open CROSS JOIN sealpost_routed AS r
             WHERE d.state IN ('pending', 'quarantined')"
        } else {
            "sealpost_deliveries AS d CROSS JOIN sealpost_routed AS r WHERE 1"
        }
    }

    fn flows(&self, connection: &Connection) -> Result<Vec<i64>> {
        let endpoint = self.endpoint.as_deref().map(|name| endpoint_number(connection, name)).transpose()?;
        let mut query = connection
            .prepare_cached("SELECT number, type FROM sealpost_flows WHERE endpoint = coalesce(?1, endpoint)")?;
        let flows: Vec<(i64, String)> = query.query_map([endpoint], |row| row.try_into())?.collect::<Result<_, _>>()?;
        let wanted = self.event_type.as_deref().unwrap_or("*");
        Ok(flows
            .into_iter()
            .filter(|(_, event_type)| pattern::matches(wanted, event_type))
            .map(|flow| flow.0)
            .collect())
    }
}

/// An event's only target may be a name that was never added, and its delivery still needs repair.
fn endpoint_number(connection: &Connection, name: &str) -> Result<i64> {
    let mut query = connection.prepare_cached("SELECT number FROM sealpost_endpoints WHERE name = ?1")?;
    query.query_row([name], |row| row.get(0)).optional()?.map_or_else(|| Ok(roster::find(connection, name)?.0), Ok)
}

pub(in crate::ops) fn aggregate_number(connection: &Connection, (kind, id): &(String, String)) -> Result<i64> {
    let mut query = connection.prepare_cached("SELECT number FROM sealpost_aggregates WHERE type = ?1 AND id = ?2")?;
    query.query_row((kind, id), |row| row.get(0)).optional()?.ok_or_else(|| {
        let name = text::excerpt(format!("{kind}/{id}").as_bytes());
        Error::not_found(format!("no event is about {name}"), "look for it with `sealpost events`")
    })
}

/// Refuses an id that no routed event has.
pub(in crate::ops) fn check_ids(connection: &Connection, ids: &[String]) -> Result<()> {
    check_id_count(ids)?;
    let mut query = connection.prepare_cached("SELECT 1 FROM sealpost_routed WHERE id = ?1")?;
    for id in ids.iter().collect::<BTreeSet<_>>() {
        if !query.exists([id])? {
            return Err(Error::not_found(
                format!("there is no event {:?}", text::excerpt(id.as_bytes())),
                "give the whole id, as `sealpost events` prints it; a finished event may have been pruned",
            ));
        }
    }
    Ok(())
}

pub(super) fn check_id_count(ids: &[String]) -> Result<()> {
    if ids.len() > limits::NAMED_IDS {
        return Err(Error::invalid(
            format!("{} ids are over the limit of {}", ids.len(), limits::NAMED_IDS),
            "give them in parts, or use a filter",
        ));
    }
    Ok(())
}
