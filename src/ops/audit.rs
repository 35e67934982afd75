//! Reading the audit log.

use rusqlite::named_params;
use serde::Serialize;

use super::{Time, TimeRange};
use crate::{Result, Store, limits};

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
    /// Text in the subject or the reason, such as an event's id. Case does not count.
    pub text: Option<String>,
    /// Only entries before the one with this number, for the next page.
    pub before: Option<u64>,
    /// The most to return.
    pub limit: usize,
}

impl Default for AuditFilter {
    fn default() -> Self {
        let (time, actor, action, text, before) = Default::default();
        Self { time, actor, action, text, before, limit: limits::AUDIT_PAGE }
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

impl Store {
    /// Entries of the audit log, newest first.
    pub fn audit_log(&self, filter: &AuditFilter) -> Result<Vec<AuditEntry>> {
        let (since, until) = filter.time.bounds();
        let values = named_params! {
            ":since": since, ":until": until, ":actor": filter.actor, ":action": filter.action, ":text": filter.text,
            ":before": filter.before.and_then(|number| i64::try_from(number).ok()).unwrap_or(i64::MAX),
        };
        self.read(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT number, at, actor, action, subject, reason FROM sealpost_audit
                 WHERE number < :before AND at >= :since AND at < :until
                   AND actor = coalesce(:actor, actor) AND action = coalesce(:action, action)
                   AND (:text IS NULL OR instr(lower(subject || ' ' || coalesce(reason, '')), lower(:text)))
                 ORDER BY number DESC",
            )?;
            let entries = query.query_map(values, |row| {
                let (number, at, actor, action, subject, reason) = row.try_into()?;
                Ok(AuditEntry { number, at: Time(at), actor, action, subject, reason })
            })?;
            Ok(entries.take(filter.limit).collect::<Result<_, _>>()?)
        })
    }
}
