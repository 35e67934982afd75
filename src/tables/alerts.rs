//! Alerts, and the rules for when they fire.

use std::fmt;

use rusqlite::Connection;
use serde::Serialize;

use super::select::{self, Read, fields};
use super::text_enum::text_enum;
use crate::clock::Millis;
use crate::store::Tx;
use crate::time::Time;
use crate::{Result, limits};

const COLUMNS: &str = "kind, subject, message, next, fired_at, resolved_at";
const ALERT: Read<Alert> = fields!(Alert: kind, subject, message, next, fired_at, resolved_at);
/// `called` counts what a callback has been told: 1 for the firing, 2 for the resolution too.
const NEXT_UNCALLED: &str = "SELECT number FROM sealpost_alerts
     WHERE called = 0 AND coalesce(resolved_at >= ?1, 1) OR called = 1 AND resolved_at IS NOT NULL
     ORDER BY number LIMIT 1";

text_enum! {
    /// The rules that can fire.
    pub(crate) enum AlertKind {
        NotLive = "not_live",
        OldestAge = "oldest_age",
        Backlog = "backlog",
        Quarantine = "quarantine",
        EndpointAway = "endpoint_away",
        EndpointLeft = "endpoint_left",
        SignInNeeded = "sign_in_needed",
        ContractBreach = "contract_breach",
        SourceSilent = "source_silent",
        SenderRewound = "sender_rewound",
        PeerSilent = "peer_silent",
        PeerRewound = "peer_rewound",
        PeerCloned = "peer_cloned",
        PeerQuarantine = "peer_quarantine",
        PeerUntaken = "peer_untaken",
        MirrorHeld = "mirror_held",
        CertificateExpiry = "certificate_expiry",
        CertificateFailed = "certificate_failed",
        Wal = "wal",
        Disk = "disk",
        ChoreFailed = "chore_failed",
        Capture = "capture",
        Reconciliation = "reconciliation",
        ScheduleFailed = "schedule_failed",
    }
}

/// What an alert is about, with its name.
#[derive(PartialEq)]
pub(crate) enum Subject<'a> {
    Endpoint(&'a str),
    Source(&'a str),
    Peer(&'a str),
    Contract(&'a str),
    Other,
}

/// Something that needs a person.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Alert {
    /// Which rule, such as `oldest_age` or `quarantine`.
    pub kind: String,
    /// What it is about, such as `endpoint erp` or `source stripe`.
    pub subject: String,
    /// What is wrong, in the words of the endpoint's `impact` where it has one.
    pub message: String,
    /// The command that helps.
    pub next: String,
    /// When it fired. `None` in a status, for one that no running chores have noticed yet.
    pub fired_at: Option<Time>,
    /// When it was resolved, if it is.
    pub resolved_at: Option<Time>,
}

impl Alert {
    pub(crate) fn kind(&self) -> Option<AlertKind> {
        AlertKind::parse(&self.kind)
    }

    pub(crate) fn about(&self) -> Subject<'_> {
        Subject::of(&self.subject)
    }
}

impl<'a> Subject<'a> {
    /// Decodes a subject, which is a key and no sentence: a noun, a space and a name.
    pub(crate) fn of(subject: &'a str) -> Self {
        match subject.split_once(' ') {
            Some(("endpoint", name)) => Self::Endpoint(name),
            Some(("source", name)) => Self::Source(name),
            Some(("peer", name)) => Self::Peer(name),
            Some(("contract", name)) => Self::Contract(name),
            _ => Self::Other,
        }
    }
}

impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.resolved_at {
            Some(_) => write!(f, "Resolved: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// An alert that ought to be open. Its kind and subject identify it. Its words go to logs and to other systems, so
/// they hold no payload.
#[derive(Clone, Debug)]
pub(crate) struct Concern {
    pub(crate) kind: AlertKind,
    pub(crate) subject: String,
    pub(crate) message: String,
    pub(crate) next: String,
}

impl Concern {
    pub(crate) fn new(
        kind: AlertKind,
        subject: impl Into<String>,
        message: impl Into<String>,
        next: impl Into<String>,
    ) -> Self {
        Self { kind, subject: subject.into(), message: message.into(), next: next.into() }
    }

    pub(crate) fn is(&self, alert: &Alert) -> bool {
        Some(self.kind) == alert.kind() && self.subject == alert.subject
    }
}

pub(crate) fn open(connection: &Connection) -> Result<Vec<Alert>> {
    let open = "sealpost_alerts INDEXED BY sealpost_alerts_open WHERE resolved_at IS NULL";
    select::all(connection, &format!("SELECT {COLUMNS} FROM {open} ORDER BY number"), [], ALERT)
}

pub(crate) fn all(connection: &Connection) -> Result<Vec<Alert>> {
    select::all(connection, &format!("SELECT {COLUMNS} FROM sealpost_alerts ORDER BY number DESC"), [], ALERT)
}

/// Changes whenever an alert fires or is resolved.
pub(crate) fn revision(connection: &Connection) -> Result<(Option<i64>, i64)> {
    let sql =
        "SELECT (SELECT max(number) FROM sealpost_alerts), count(*) FROM sealpost_alerts WHERE resolved_at IS NULL";
    select::one(connection, sql, [], |row| row.try_into())
}

/// `None` if it is open already.
pub(crate) fn fire(tx: &Tx<'_>, concern: &Concern) -> Result<Option<Alert>> {
    tx.execute(
        "DELETE FROM sealpost_alerts
         WHERE resolved_at IS NOT NULL AND number <= (SELECT max(number) FROM sealpost_alerts) - ?1",
        [limits::ALERTS_KEPT],
    )?;
    let sql = format!(
        "INSERT INTO sealpost_alerts (kind, subject, message, next, fired_at) VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT DO NOTHING RETURNING {COLUMNS}"
    );
    let values = (concern.kind.as_str(), &concern.subject, &concern.message, &concern.next, tx.now());
    select::first(tx, &sql, values, ALERT)
}

/// `None` if it is not open.
pub(crate) fn close(tx: &Tx<'_>, kind: &str, subject: &str) -> Result<Option<Alert>> {
    let sql = format!(
        "UPDATE sealpost_alerts SET resolved_at = ?3 WHERE kind = ?1 AND subject = ?2 AND resolved_at IS NULL
         RETURNING {COLUMNS}"
    );
    select::first(tx, &sql, (kind, subject, tx.now()), ALERT)
}

/// Whether a change is left to tell a callback of. Alerts that were resolved untold before `since` do not count.
pub(crate) fn has_uncalled(connection: &Connection, since: Millis) -> Result<bool> {
    select::exists(connection, NEXT_UNCALLED, [since])
}

/// The first such change, which is now marked as told.
pub(crate) fn take_uncalled(tx: &Tx<'_>, since: Millis) -> Result<Option<Alert>> {
    let sql = format!(
        "UPDATE sealpost_alerts SET called = called + 1 WHERE number = ({NEXT_UNCALLED})
         RETURNING kind, subject, message, next, fired_at, iif(called = 2, resolved_at, NULL)"
    );
    select::first(tx, &sql, [since], ALERT)
}

/// As JSON. `None` if they were never set.
pub(crate) fn rules(connection: &Connection) -> Result<Option<String>> {
    select::first(connection, "SELECT settings FROM sealpost_alert_rules", [], select::value)
}

pub(crate) fn set_rules(tx: &Tx<'_>, settings: &str) -> Result<()> {
    Ok(tx.execute("INSERT OR REPLACE INTO sealpost_alert_rules VALUES (1, ?1)", [settings]).map(drop)?)
}
