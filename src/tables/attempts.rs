//! The record of requests that did not finish their delivery.

use rusqlite::named_params;

use super::deliveries::DeliveryKey;
use super::text_enum::text_enum;
use super::{changes_rows, execute};
use crate::Result;
use crate::clock::Millis;
use crate::store::Tx;

text_enum! {
    /// Whose fault an outcome is.
    pub(crate) enum Blame {
        Accepted = "accepted",
        Endpoint = "endpoint",
        Unknown = "unknown",
        /// The endpoint says that it is gone for good.
        Gone = "gone",
        Event = "event",
        LikelyEvent = "likely-event",
    }
}

text_enum! {
    /// How an attempt's status is to be read.
    pub(crate) enum StatusKind {
        /// An HTTP status or a mail server's code, which speaks for itself.
        Plain = "plain",
        /// A success, in an answer that said no.
        SaidNo = "said-no",
        /// A success, in an answer that could not be judged.
        Unclear = "unclear",
        /// Any status, in an answer for which this rule holds.
        RetryWhen = "retry-when",
        QuarantineWhen = "quarantine-when",
        ExitCode = "exit-code",
    }
}

impl StatusKind {
    pub(crate) fn describe(self, status: u16) -> String {
        match self {
            Self::Plain => status.to_string(),
            Self::SaidNo => format!("it said no, with status {status}"),
            Self::Unclear => format!("its answer was unclear, with status {status}"),
            Self::RetryWhen => format!("its answer meets retry_when, with status {status}"),
            Self::QuarantineWhen => format!("its answer meets quarantine_when, with status {status}"),
            Self::ExitCode => format!("it exited with {status}"),
        }
    }
}

/// Adds an attempt to the last record if that has the same outcome, so that a week's outage stays one row.
pub(crate) fn record(
    tx: &Tx<'_>,
    key: DeliveryKey,
    number: u32,
    (at, took): (Millis, Millis),
    (blame, status, excerpt): (Blame, Option<(u16, StatusKind)>, &str),
) -> Result<()> {
    let (status, kind) = status.unzip();
    let kind = kind.unwrap_or(StatusKind::Plain);
    let values = named_params! {
        ":event": key.event, ":endpoint": key.endpoint, ":replay": key.replay,
        ":attempt": number, ":at": at, ":took": took,
        ":outcome": blame.as_str(), ":status": status, ":kind": kind.as_str(), ":excerpt": excerpt,
    };
    // An erased event must not get a new excerpt, which may quote its payload.
    let sql = "UPDATE sealpost_attempts
               SET count = count + 1, last_at = :at, took = :took,
                   excerpt = (SELECT :excerpt FROM sealpost_events WHERE position = :event AND payload IS NOT NULL)
               WHERE event = :event AND endpoint = :endpoint AND replay = :replay
                 AND attempt + count = :attempt AND outcome = :outcome AND status IS :status AND status_kind = :kind";
    if !changes_rows(tx, sql, values)? {
        let sql = "INSERT OR REPLACE INTO sealpost_attempts
                       (event, endpoint, replay, attempt, count, first_at, last_at, took, outcome, status, status_kind,
                        excerpt)
                   SELECT :event, :endpoint, :replay, :attempt, 1, :at, :at, :took, :outcome, :status, :kind,
                          iif(payload IS NULL, NULL, :excerpt)
                   FROM sealpost_events WHERE position = :event";
        execute(tx, sql, values)?;
    }
    Ok(())
}

/// `events` is a JSON array of positions.
pub(super) fn erase_excerpts(tx: &Tx<'_>, events: &str) -> Result<()> {
    let sql = "UPDATE sealpost_attempts SET excerpt = NULL WHERE event IN (SELECT value FROM json_each(?1))";
    Ok(tx.execute(sql, [events]).map(drop)?)
}
