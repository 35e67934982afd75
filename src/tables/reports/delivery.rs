//! One event at one endpoint, with its failed attempts.

use rusqlite::Connection;
use serde::Serialize;

use super::body::Reveal;
use super::state::EventState;
use crate::Result;
use crate::tables::attempts::StatusKind;
use crate::tables::cause::Cause;
use crate::tables::deliveries::{AT_ONCE, DeliveryKey, WITH_ENDPOINTS, is_open};
use crate::tables::select::{self, Read, fields};
use crate::time::Time;

/// One event on its way to one endpoint.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeliveryReport {
    /// The endpoint's name.
    pub endpoint: String,
    /// The number of the replay that it belongs to. `None` for the original delivery.
    pub replay: Option<u64>,
    /// Where it stands.
    pub state: EventState,
    /// What happened or what holds it, in words.
    pub summary: String,
    /// The command that helps.
    pub next: Option<String>,
    /// The same, for a program to act on.
    #[serde(skip)]
    pub advice: Option<Advice>,
    /// The id of the earlier event of its aggregate that it waits for.
    pub held_by: Option<String>,
    /// What its age counts from: the commit, the end of its delay, or the start of its replay.
    pub since: Time,
    /// When its next attempt is scheduled, if it has to wait for that.
    pub due_at: Option<Time>,
    /// When it stopped being pending.
    pub finished_at: Option<Time>,
    /// Requests made.
    pub attempts: u32,
    /// The HTTP status that accepted it.
    pub http_status: Option<u16>,
    /// How long that request took.
    pub took_ms: Option<u64>,
    /// Why it was quarantined, skipped, amended or cancelled.
    pub reason: Option<String>,
    /// The attempts that did not finish it, oldest first.
    pub failures: Vec<FailedAttempts>,
    #[serde(skip)]
    pub(crate) cause: Option<Cause>,
    /// Whether `summary` has the last failure's answer in it.
    #[serde(skip)]
    pub(crate) quotes_failure: bool,
}

/// What to do about a delivery that waits or is quarantined. It prints as the command that does it.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are an endpoint's name, an event's id and a flag that is described")]
pub enum Advice {
    /// Retry the event, or else amend or skip it. If its outcome is unknown, ask the receiver first.
    Retry { endpoint: String, event: String, outcome_unknown: bool },
    /// Give up on the event.
    Skip { endpoint: String, event: String },
    /// Find out why the endpoint fails.
    Test { endpoint: String },
    /// End the endpoint's pause.
    Resume { endpoint: String },
    /// End the pause of all sending.
    ResumeAll,
    /// Start a relay.
    Serve,
}

/// Attempts in a row that ended alike.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FailedAttempts {
    /// How many.
    pub count: u64,
    /// When the first was made.
    pub first_at: Time,
    /// When the last was made.
    pub last_at: Time,
    /// Whose fault: `endpoint`, `gone`, `event`, `likely-event` or `unknown`. Or `accepted`, for a request that
    /// arrived after its delivery was called off.
    pub fault: String,
    /// The HTTP status, if there was an answer. For mail it is the server's code, and for a command its exit code.
    pub http_status: Option<u16>,
    /// The error, or the start of the last answer.
    pub excerpt: Option<String>,
    #[serde(skip)]
    status_kind: StatusKind,
}

impl FailedAttempts {
    /// The status and the excerpt, as in `422 "unknown SKU"`.
    pub fn answer(&self) -> String {
        match (self.http_status.map(|status| self.status_kind.describe(status)), &self.excerpt) {
            (Some(status), Some(excerpt)) => format!("{status} \"{excerpt}\""),
            (Some(status), None) => status,
            (None, excerpt) => excerpt.as_deref().unwrap_or("no answer").to_owned(),
        }
    }
}

pub(crate) fn keys(connection: &Connection, event: i64) -> Result<Vec<DeliveryKey>> {
    let sql = format!("SELECT event, number, replay FROM {WITH_ENDPOINTS} WHERE event = +?1 ORDER BY number, replay");
    select::all(connection, &sql, [event], fields!(DeliveryKey: event, endpoint, replay))
}

pub(crate) fn read(connection: &Connection, key: DeliveryKey, reveal: Reveal) -> Result<DeliveryReport> {
    // With no status the excerpt is our own words for the error, which anyone may see.
    let sql = "SELECT count, first_at, last_at, outcome, status, status_kind,
                      iif(?4 OR status IS NULL, nullif(excerpt, ''), NULL)
               FROM sealpost_attempts WHERE event = +?1 AND endpoint = +?2 AND replay = +?3 ORDER BY attempt";
    let read: Read<_> = fields!(FailedAttempts: count, first_at, last_at, fault, http_status, status_kind, excerpt);
    let failures =
        select::all(connection, sql, (key.event, key.endpoint, key.replay, reveal >= Reveal::Answers), read)?;
    // One that has no row of its own was filtered. The event's first row is then a shared one, and they all say the same.
    let sql = "SELECT name, nullif(replay, 0), state, since, iif(due_at > ?4, due_at, NULL), finished_at, attempts,
                      status, max(took, 0), reason, cause
               FROM sealpost_deliveries JOIN sealpost_endpoints ON number = +?2
               WHERE event = +?1 AND replay = +?3 AND endpoint = coalesce(
                   (SELECT endpoint FROM sealpost_deliveries WHERE event = +?1 AND endpoint = +?2 AND replay = +?3),
                   (SELECT min(endpoint) FROM sealpost_deliveries WHERE event = +?1)
               )";
    let read: Read<_> = fields!(DeliveryReport: endpoint, replay, state, since, due_at, finished_at, attempts, http_status,
        took_ms, reason, cause; summary, next, advice, held_by, failures, quotes_failure);
    Ok(DeliveryReport {
        failures,
        ..select::one(connection, sql, (key.event, key.endpoint, key.replay, AT_ONCE), read)?
    })
}

/// How many other deliveries of its lane are open.
pub(crate) fn others_in_lane(connection: &Connection, key: DeliveryKey) -> Result<u64> {
    let sql = concat!(
        "SELECT max(count(*) - 1, 0) FROM sealpost_deliveries INDEXED BY sealpost_deliveries_lane
         WHERE aggregate = (SELECT aggregate FROM sealpost_deliveries WHERE event = ?1 AND endpoint = ?2 AND replay = ?3)
           AND endpoint = ?2 AND replay = ?3 AND state ",
        is_open!()
    );
    select::one(connection, sql, (key.event, key.endpoint, key.replay), select::value)
}
