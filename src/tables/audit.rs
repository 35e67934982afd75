//! The audit log: who changed what, and why.

use rusqlite::{Connection, named_params};
use serde::Serialize;

use super::execute;
use super::select::fields;
use crate::store::{Actor, Tx};
use crate::time::{Time, TimeRange};
use crate::{Result, limits};

/// Which entries of the audit log to read. The default is the newest 50.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AuditFilter {
    /// When it was done.
    pub time: TimeRange,
    /// Who did it.
    pub actor: Option<String>,
    /// What was done, such as `amend`.
    pub action: Option<String>,
    /// Text in any part of the entry, such as an event's id. Case does not count.
    pub text: Option<String>,
    /// Only entries before the one with this number, for the next page.
    pub before: Option<u64>,
    /// Only entries after the one with this number, and oldest first.
    pub after: Option<u64>,
    /// The most to return.
    pub limit: usize,
}

impl Default for AuditFilter {
    fn default() -> Self {
        let (time, actor, action, text, before, after) = Default::default();
        Self { time, actor, action, text, before, after, limit: limits::AUDIT_PAGE }
    }
}

/// One repair, replay, pause or erasure.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AuditEntry {
    /// Its place in the log.
    pub number: u64,
    /// When.
    pub at: Time,
    /// Who.
    pub actor: String,
    /// What was done.
    pub action: String,
    /// What it was done to.
    pub subject: String,
    /// Why, if they said.
    pub reason: Option<String>,
}

/// Adds an entry. Its number is then `tx.last_insert_rowid()`.
pub(crate) fn record(tx: &Tx<'_>, actor: &Actor, action: &str, subject: &str) -> Result<()> {
    record_at(tx, tx.now(), actor, action, subject)
}

pub(crate) fn record_at(connection: &Connection, at: i64, actor: &Actor, action: &str, subject: &str) -> Result<()> {
    let sql = "INSERT INTO sealpost_audit (at, actor, action, subject, reason) VALUES (?1, ?2, ?3, ?4, ?5)";
    execute(connection, sql, (at, &actor.name, action, subject, &actor.reason))
}

/// Brings up to date the entry of a repair that takes several transactions.
pub(crate) fn set_subject(tx: &Tx<'_>, number: i64, subject: &str) -> Result<()> {
    execute(tx, "UPDATE sealpost_audit SET subject = ?2 WHERE number = ?1", (number, subject))
}

/// Newest first, or oldest first with `after`.
pub(crate) fn entries(connection: &Connection, filter: &AuditFilter) -> Result<Vec<AuditEntry>> {
    let (since, until) = filter.time.bounds();
    let values = named_params! {
        ":since": since, ":until": until, ":actor": filter.actor, ":action": filter.action, ":text": filter.text,
        ":before": filter.before.and_then(|number| i64::try_from(number).ok()).unwrap_or(i64::MAX),
        ":after": i64::try_from(filter.after.unwrap_or(0)).unwrap_or(i64::MAX),
    };
    let direction = if filter.after.is_some() { "ASC" } else { "DESC" };
    let sql = "SELECT number, at, actor, action, subject, reason FROM sealpost_audit
               WHERE number > :after AND number < :before AND at >= :since AND at < :until
                 AND actor = coalesce(:actor, actor) AND action = coalesce(:action, action)
                 AND (:text IS NULL OR
                      instr(lower(actor || ' ' || action || ' ' || subject || ' ' || coalesce(reason, '')), lower(:text)))";
    let mut query = connection.prepare_cached(&format!("{sql} ORDER BY number {direction}"))?;
    let entries = query.query_map(values, fields!(AuditEntry: number, at, actor, action, subject, reason))?;
    Ok(entries.take(filter.limit).collect::<Result<_, _>>()?)
}
