//! What checks found: kept in the file for the dashboard, and raised as alerts.

use serde::Serialize;
use serde_json::json;

use super::Check;
use crate::clock::Millis;
use crate::ops::alerts::{Concern, ledger};
use crate::ops::replay::json_column;
use crate::ops::{Aggregate, Time};
use crate::store::audit;
use crate::{Actor, Error, Result, Store, Tx, limits};

const ALERT: &str = "reconciliation";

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

impl CheckReport {
    pub(super) fn empty(check: &Check, now: Millis) -> Self {
        let (since, examined, found, findings, error, failing_since) = Default::default();
        let (name, looks_for) = (check.name.clone(), check.looks_for());
        Self { name, looks_for, ran_at: Time(now), since, examined, found, findings, error, failing_since }
    }

    fn concern(&self) -> Option<Concern> {
        let Self { name, looks_for, found, .. } = self;
        let message = match &self.error {
            Some(error) => error.clone(),
            None if *found > 0 => format!("check {name} finds {looks_for}: {found}"),
            None => return None,
        };
        Some(Concern::new(ALERT, format!("check {name}"), message, format!("sealpost reconcile {name}")))
    }
}

impl Store {
    /// The last kept run of each check, by name.
    pub fn check_reports(&self) -> Result<Vec<CheckReport>> {
        self.read(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT name, looks_for, ran_at, since, examined, found, findings, error, failing_since
                 FROM sealpost_checks ORDER BY name",
            )?;
            let reports = query.query_map([], |row| {
                Ok(CheckReport {
                    name: row.get(0)?,
                    looks_for: row.get(1)?,
                    ran_at: Time(row.get(2)?),
                    since: row.get::<_, Option<_>>(3)?.map(Time),
                    examined: row.get(4)?,
                    found: row.get(5)?,
                    findings: json_column::<Vec<Stored>>(row, 6)?.into_iter().map(Finding::from_stored).collect(),
                    error: row.get(7)?,
                    failing_since: row.get::<_, Option<_>>(8)?.map(Time),
                })
            })?;
            Ok(reports.collect::<Result<_, _>>()?)
        })
    }

    /// Removes the kept run of a check that is no longer in use, and resolves its alert.
    pub fn forget_check(&self, name: &str, actor: &Actor) -> Result<()> {
        ledger::change(self, |tx| {
            if tx.execute("DELETE FROM sealpost_checks WHERE name = ?1", [name])? == 0 {
                let hint = "`sealpost reconcile --last` shows the kept ones";
                return Err(Error::not_found(format!("no run of a check {name:?} is kept"), hint));
            }
            let subject = format!("check {name}");
            audit::record(tx, actor, "forget", &subject)?;
            Ok(Vec::from_iter(ledger::close(tx, ALERT, &subject)?))
        })
    }
}

pub(super) fn keep(store: &Store, report: &mut CheckReport) -> Result<()> {
    let concern = report.concern();
    ledger::change(store, |tx| {
        report.failing_since = save(tx, report, concern.is_some())?.map(Time);
        Ok(Vec::from_iter(match &concern {
            Some(concern) => ledger::fire(tx, concern)?,
            None => ledger::close(tx, ALERT, &format!("check {}", report.name))?,
        }))
    })
}

fn save(tx: &Tx<'_>, report: &CheckReport, is_failing: bool) -> Result<Option<Millis>> {
    let findings: Vec<_> = report.findings.iter().take(limits::KEPT_FINDINGS).map(Finding::to_stored).collect();
    Ok(tx.query_row(
        "INSERT OR REPLACE INTO sealpost_checks
             (name, looks_for, ran_at, since, examined, found, findings, error, failing_since)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8,
                 iif(?9, coalesce((SELECT failing_since FROM sealpost_checks WHERE name = ?1), ?3), NULL))
         RETURNING failing_since",
        (
            &report.name,
            &report.looks_for,
            report.ran_at.0,
            report.since.map(|since| since.0),
            report.examined,
            report.found,
            json!(findings).to_string(),
            &report.error,
            is_failing,
        ),
        |row| row.get(0),
    )?)
}
