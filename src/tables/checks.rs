//! The last run of each reconciliation check.

use rusqlite::Connection;
use serde::Serialize;

use super::json_column;
use super::reports::aggregate::Aggregate;
use super::select::{self, Read, fields};
use crate::clock::Millis;
use crate::store::Tx;
use crate::time::Time;
use crate::{Result, limits};

/// One run of one check.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CheckReport {
    /// The check's name.
    pub name: String,
    /// What it looks for, such as "order rows with no order.created event".
    pub looks_for: String,
    /// When it ran.
    pub ran_at: Time,
    /// It looked at nothing older.
    pub since: Option<Time>,
    /// How many rows, events or ids it looked at. None at all may mean a misspelt type.
    pub examined: u64,
    /// How many it found.
    pub found: u64,
    /// The first 100,000 that it found. The file keeps the first 1,000.
    pub findings: Vec<Finding>,
    /// Why a scheduled run could not be made.
    pub error: Option<String>,
    /// The first of the kept runs in a row that found something or could not be made.
    pub failing_since: Option<Time>,
}

/// One thing that should have happened and did not.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The id of the row, of the event, or in the export.
    pub id: String,
    /// What it is about.
    pub aggregate: Option<Aggregate>,
    /// Its time.
    pub at: Option<Time>,
}

/// A finding as the file's JSON has it.
type Stored = (String, Option<(String, String)>, Option<Millis>);

impl Finding {
    fn to_stored(&self) -> Stored {
        let Self { id, aggregate, at } = self.clone();
        (id, aggregate.map(|about| (about.aggregate_type, about.id)), at.map(|at| at.0))
    }

    fn from_stored((id, aggregate, at): Stored) -> Self {
        Self { id, aggregate: aggregate.map(|(aggregate_type, id)| Aggregate { aggregate_type, id }), at: at.map(Time) }
    }
}

/// By name.
pub(crate) fn all(connection: &Connection) -> Result<Vec<CheckReport>> {
    const READ: Read<CheckReport> =
        fields!(CheckReport: name, looks_for, ran_at, since, examined, found, error, failing_since; findings);
    let sql = "SELECT name, looks_for, ran_at, since, examined, found, error, failing_since, findings
               FROM sealpost_checks ORDER BY name";
    select::all(connection, sql, [], |row| {
        let stored: Vec<Stored> = json_column(row, 8)?;
        Ok(CheckReport { findings: stored.into_iter().map(Finding::from_stored).collect(), ..READ(row)? })
    })
}

/// Replaces the last run. Returns since when the check has been failing, if it is.
pub(crate) fn save(tx: &Tx<'_>, report: &CheckReport, is_failing: bool) -> Result<Option<Time>> {
    let sql = "INSERT OR REPLACE INTO sealpost_checks
                   (name, looks_for, ran_at, since, examined, found, findings, error, failing_since)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8,
                       iif(?9, coalesce((SELECT failing_since FROM sealpost_checks WHERE name = ?1), ?3), NULL))
               RETURNING failing_since";
    let CheckReport { name, looks_for, ran_at, since, examined, found, findings, error, .. } = report;
    let kept: Vec<_> = findings.iter().take(limits::KEPT_FINDINGS).map(Finding::to_stored).collect();
    let (since, kept) = (since.map(|since| since.0), serde_json::json!(kept).to_string());
    select::one(tx, sql, (name, looks_for, ran_at.0, since, examined, found, kept, error, is_failing), select::value)
}

/// Returns whether there was a run to delete.
pub(crate) fn delete(tx: &Tx<'_>, name: &str) -> Result<bool> {
    Ok(tx.execute("DELETE FROM sealpost_checks WHERE name = ?1", [name])? > 0)
}
