//! How far replays have come.

use std::fmt;

use rusqlite::{Connection, OptionalExtension, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::NotReplayed;
use super::bound::Bound;
use crate::ops::Time;
use crate::{Error, Result, Store};

/// A replay, and what has become of its events.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ReplayProgress {
    /// What commands know it by.
    pub number: u64,
    /// The endpoint's name.
    pub endpoint: String,
    /// Its bound, in words.
    pub bound: String,
    /// Who started it.
    pub actor: String,
    /// Why.
    pub reason: String,
    /// When.
    pub started_at: Time,
    /// Where it stands.
    pub state: ReplayState,
    /// How many events it is to send in all.
    pub events: u64,
    /// How many of them have been handed to the relay.
    pub queued: u64,
    /// How many the endpoint has accepted. Like the next three, it counts only events that are not yet pruned.
    pub delivered: u64,
    /// How many are on their way.
    pub pending: u64,
    /// How many need a repair.
    pub quarantined: u64,
    /// How many were cancelled or skipped.
    pub called_off: u64,
    /// What it has met inside its bound and does not send.
    pub left_out: NotReplayed,
}

/// Where a replay stands.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ReplayState {
    /// Some of its events are not handed to the relay yet.
    Queueing,
    /// The relay has them all.
    Sending,
    /// All that is left is quarantined, or waits behind an event that is.
    Stuck,
    /// Nothing is left to send.
    Done,
    /// The rest is being called off.
    Cancelling,
    /// The rest was called off.
    Cancelled,
}

impl fmt::Display for ReplayState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Store {
    /// The replay with this number.
    pub fn replay_progress(&self, number: u64) -> Result<ReplayProgress> {
        self.read(|connection| load(connection, number))
    }

    /// The latest replays, newest first.
    pub fn replays(&self, limit: usize) -> Result<Vec<ReplayProgress>> {
        self.read(|connection| {
            let mut query = connection.prepare_cached("SELECT number FROM sealpost_replays ORDER BY number DESC")?;
            query.query_map([], |row| row.get(0))?.take(limit).map(|number| load(connection, number?)).collect()
        })
    }
}

fn load(connection: &Connection, number: u64) -> Result<ReplayProgress> {
    let count = |states| {
        format!("(SELECT count(*) FROM sealpost_deliveries WHERE replay > 0 AND replay = ?1 AND state IN ({states}))")
    };
    let counts = ["'delivered'", "'pending'", "'quarantined'", "'cancelled', 'skipped'"].map(count).join(", ");
    let mut query = connection.prepare_cached(&format!(
        "SELECT p.name, bound, actor, reason, y.created_at, state, planned, queued, left_out, {counts},
                EXISTS (
                    SELECT 1 FROM sealpost_deliveries INDEXED BY sealpost_deliveries_due
                    WHERE endpoint = y.endpoint AND (replay > 0) = 1 AND due_at IS NOT NULL AND replay = ?1
                )
         FROM sealpost_replays AS y JOIN sealpost_endpoints AS p ON p.number = y.endpoint WHERE y.number = ?1"
    ))?;
    let progress = query.query_row([i64::try_from(number).unwrap_or(0)], |row| {
        let (stored, planned, queued): (String, u64, u64) = (row.get(5)?, row.get(6)?, row.get(7)?);
        let (pending, quarantined) = (row.get(10)?, row.get(11)?);
        let state = match stored.as_str() {
            "queueing" => ReplayState::Queueing,
            "cancelling" => ReplayState::Cancelling,
            "cancelled" => ReplayState::Cancelled,
            _ if pending == 0 && quarantined == 0 => ReplayState::Done,
            _ if row.get(13)? => ReplayState::Sending,
            _ => ReplayState::Stuck,
        };
        Ok(ReplayProgress {
            number,
            endpoint: row.get(0)?,
            bound: json_column::<Bound>(row, 1)?.to_string(),
            actor: row.get(2)?,
            reason: row.get(3)?,
            started_at: Time(row.get(4)?),
            state,
            events: if stored == "queued" { queued } else { planned.max(queued) },
            queued,
            delivered: row.get(9)?,
            pending,
            quarantined,
            called_off: row.get(12)?,
            left_out: json_column(row, 8)?,
        })
    });
    progress.optional()?.ok_or_else(|| {
        Error::not_found(format!("there is no replay {number}"), "`sealpost replay list` shows their numbers")
    })
}

pub(in crate::ops) fn json_column<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into()))
}
