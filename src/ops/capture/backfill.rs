//! Snapshots of the rows that a captured table has already.
//!
//! A row is read in the transaction that logs its snapshot. So the snapshot stands in the log after every change that
//! it shows and before every change that it does not, and the row's lane keeps that order.

use std::thread;
use std::time::Duration;

use rusqlite::Connection;
use serde::Serialize;

use super::table::{ROWID, mismatch, row_order};
use super::{find, report};
use crate::clock::Clock;
use crate::ops::words::{count, shell_word};
use crate::outbox::endpoint::stored;
use crate::outbox::rules::{self, PayloadRules};
use crate::probe::kill_point;
use crate::store::drift::schema_version;
use crate::tables::backfills::{self, Rows, WalkCursor};
use crate::tables::capture_triggers::Triggers;
use crate::tables::captures::StoredCapture;
use crate::tables::{audit, contracts};
use crate::{Actor, Error, Result, Store, Tx, limits};

/// How often to look whether the relay has caught up.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Which captured table to emit `NAME.snapshot` events for, and who gets them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Backfill {
    table: String,
    target: Option<String>,
    restart: bool,
}

impl Backfill {
    /// For every endpoint whose types take the snapshots.
    pub fn of(table: impl Into<String>) -> Self {
        Self { table: table.into(), target: None, restart: false }
    }

    /// For this endpoint alone, whatever its types. The snapshots then have no sequence, so others see no gap.
    pub fn to(self, endpoint: impl Into<String>) -> Self {
        Self { target: Some(endpoint.into()), ..self }
    }

    /// Begins at the first row, even if an earlier backfill was cut short.
    pub fn restart(self) -> Self {
        Self { restart: true, ..self }
    }
}

/// How far a backfill has come.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BackfillProgress {
    /// The table.
    pub table: String,
    /// The type of the snapshots.
    #[serde(rename = "type")]
    pub event_type: String,
    /// The endpoints that get them.
    pub endpoints: Vec<String>,
    /// Rows whose snapshots are in the log, with those of a run that was cut short.
    pub emitted: u64,
    /// Rows that have none yet.
    pub remaining: u64,
}

impl Store {
    /// What [`backfill`](Self::backfill) would start from. It changes nothing.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if the table is not captured, or there is no such endpoint. [`Error::Invalid`] if the
    /// capture does not work, or no endpoint takes the snapshots.
    pub fn plan_backfill(&self, backfill: &Backfill) -> Result<BackfillProgress> {
        self.read(|connection| {
            let event_type = format!("{}.snapshot", find(connection, &backfill.table)?.name);
            let endpoints = recipients(connection, backfill, &event_type)?;
            let walk = Walk::read(connection, backfill, &endpoints)?;
            let cursor = walk.start(connection, backfill)?;
            let (emitted, remaining) = (cursor.emitted, walk.rows.count_after(connection, &cursor.last_key)?);
            let table = walk.capture.table.clone();
            check(connection, walk.capture, &event_type, &endpoints)?;
            Ok(BackfillProgress { table, event_type, endpoints, emitted, remaining })
        })
    }

    /// Emits `NAME.snapshot` for each row of a captured table, in short transactions beside other writers.
    ///
    /// `go_on` is told how many are emitted, between transactions, and stops the work by returning false. After a stop
    /// or a crash, the same call goes on where it was. While a relay is sending to the endpoints, this keeps pace with
    /// it, so that new events do not queue behind the whole table.
    ///
    /// ```
    /// # use sealpost::{Actor, Endpoint, ops::{Backfill, Capture}};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let table = "CREATE TABLE orders (id INTEGER PRIMARY KEY, total); INSERT INTO orders VALUES (1, 950)";
    /// # let store = sealpost::Store::builder(folder.path().join("shop.db")).migrations([table]).open()?;
    /// # store.add_endpoint(Endpoint::custom("crm"))?;
    /// # store.add_capture(&Capture::new("orders", ["total"]), &Actor::new("shop"))?;
    /// let done = store.backfill(&Backfill::of("orders").to("crm"), &Actor::new("shop"), |_| true)?;
    /// assert_eq!((done.emitted, done.remaining), (1, 0));
    /// # Ok::<(), sealpost::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`plan_backfill`](Self::plan_backfill), and [`Error::Invalid`] if the capture is changed, or an endpoint
    /// removed, meanwhile.
    pub fn backfill(
        &self,
        backfill: &Backfill,
        actor: &Actor,
        mut go_on: impl FnMut(u64) -> bool,
    ) -> Result<BackfillProgress> {
        let plan = self.plan_backfill(backfill)?;
        let mut cursor = self.write(|tx| {
            let walk = Walk::read(tx, backfill, &plan.endpoints)?;
            let cursor = walk.start(tx, backfill)?;
            backfills::save(tx, (walk.capture.number, backfill.target.as_deref()), &cursor)?;
            let (rows, endpoints) = (count(plan.remaining, "row"), plan.endpoints.join(", "));
            audit::record(tx, actor, "backfill", &format!("table {}: {rows} to {endpoints}", plan.table))?;
            Ok(cursor)
        })?;
        // On a manual clock the relay may be stepped by this very thread, and would never catch up.
        let may_wait = !matches!(self.clock(), Clock::Manual(_));
        while !cursor.is_finished && go_on(cursor.emitted) {
            if may_wait && self.read(|file| backfills::is_relay_behind(file, &plan.endpoints, self.now()))? {
                thread::sleep(POLL_INTERVAL);
            } else {
                cursor = self.write_in_background(|tx| emit_slice(tx, backfill, &plan.endpoints))?;
            }
        }
        let remaining = match cursor.is_finished {
            true => 0,
            false => {
                self.read(|file| Walk::read(file, backfill, &plan.endpoints)?.rows.count_after(file, &cursor.last_key))?
            }
        };
        Ok(BackfillProgress { emitted: cursor.emitted, remaining, ..plan })
    }
}

/// A captured table, as it can be walked now.
pub(super) struct Walk {
    pub(super) capture: StoredCapture,
    pub(super) rows: Rows,
    /// Changes whenever a row's place in the walk may have changed, or the endpoints that get the snapshots have.
    pub(super) name: String,
}

impl Walk {
    pub(super) fn read(connection: &Connection, backfill: &Backfill, endpoints: &[String]) -> Result<Self> {
        let capture = find(connection, &backfill.table)?;
        if let Some(problem) = mismatch(connection, &capture)? {
            return Err(cannot_backfill(
                &capture.table,
                &problem,
                "run `sealpost capture add` with the columns that it has",
            ));
        }
        let order = row_order(connection, &capture.table)?;
        let name = match &order[..] {
            // `VACUUM` or a rebuild may give the rows other rowids, and each raises the schema's version.
            [(column, _)] if column == ROWID => format!("rowid in schema {}", schema_version(connection)?),
            key => format!("key {key:?}"),
        };
        let triggers = Triggers { capture: &capture, columns: capture.columns.iter().collect(), fold: rules::fold };
        let rows = Rows::new(&triggers, &order);
        Ok(Self { capture, rows, name: format!("{name} to {}", endpoints.join(", ")) })
    }

    /// Where a backfill that was cut short has stopped, or else the first row.
    fn start(&self, connection: &Connection, backfill: &Backfill) -> Result<WalkCursor> {
        let stored = backfills::load(connection, (self.capture.number, backfill.target.as_deref()))?;
        let resumed = stored.filter(|cursor| !backfill.restart && !cursor.is_finished && cursor.walk == self.name);
        Ok(resumed.unwrap_or_else(|| WalkCursor { walk: self.name.clone(), ..WalkCursor::default() }))
    }
}

/// The cursor is read and written with the snapshots, so neither a kill nor a second run emits a row twice.
fn emit_slice(tx: &Tx<'_>, backfill: &Backfill, endpoints: &[String]) -> Result<WalkCursor> {
    let (walk, target) = (Walk::read(tx, backfill, endpoints)?, backfill.target.as_deref());
    if let Some(name) = target {
        stored::find(tx, name)?;
    }
    let mut cursor = match backfills::load(tx, (walk.capture.number, target))? {
        Some(cursor) if cursor.is_finished => return Ok(cursor),
        Some(cursor) if cursor.walk == walk.name => cursor,
        // Beginning anew unasked would never end beside a program that keeps changing the schema.
        _ => {
            let problem = "its capture, the endpoints or the schema changed meanwhile";
            return Err(cannot_backfill(&walk.capture.table, problem, "start it again"));
        }
    };
    let keys = walk.rows.keys_after(tx, &cursor.last_key)?;
    if keys.is_empty() {
        (cursor.is_finished, cursor.last_key) = (true, Vec::new());
    }
    let started = tx.store().clock().elapsed();
    for key in keys {
        walk.rows.emit(tx, &key, target)?;
        (cursor.last_key, cursor.emitted) = (key, cursor.emitted + 1);
        if tx.store().clock().elapsed() - started >= limits::BACKFILL_SLICE {
            break;
        }
    }
    backfills::save(tx, (walk.capture.number, target), &cursor)?;
    kill_point!(Backfill);
    Ok(cursor)
}

fn recipients(connection: &Connection, backfill: &Backfill, event_type: &str) -> Result<Vec<String>> {
    if let Some(name) = &backfill.target {
        return Ok(vec![stored::find(connection, name)?.1.name.clone()]);
    }
    let endpoints = stored::load(connection)?;
    let takers = endpoints.values().filter(|endpoint| endpoint.takes(event_type, None));
    let names: Vec<_> = takers.map(|endpoint| endpoint.name.clone()).collect();
    if names.is_empty() {
        let problem = format!("no endpoint takes {event_type:?}");
        return Err(cannot_backfill(&backfill.table, &problem, "add that type to an endpoint, or name one with --to"));
    }
    Ok(names)
}

/// Refuses what would quarantine every snapshot, or leave it without the changes that follow.
pub(super) fn check(
    connection: &Connection,
    capture: StoredCapture,
    event_type: &str,
    endpoints: &[String],
) -> Result<()> {
    let (table, rules) = (capture.table.clone(), PayloadRules::load(connection)?);
    if let Some(denied) = capture.columns.iter().chain(&capture.key).find(|column| rules.denies(column)) {
        return Err(cannot_backfill(
            &table,
            &format!("column {denied:?} is on the deny-list"),
            "capture it without that column",
        ));
    }
    if event_type.len() > limits::LABEL_BYTES {
        return Err(cannot_backfill(
            &table,
            "the snapshots' type is too long",
            "capture it under a shorter name, with --as",
        ));
    }
    if contracts::personal(connection, event_type)?.is_none() {
        for name in endpoints {
            if !stored::settings(connection, name)?.personal_data {
                let problem = format!("{name} takes no personal data, and {event_type:?} has no contract");
                return Err(cannot_backfill(
                    &table,
                    &problem,
                    "add a contract that says what is personal in that type",
                ));
            }
        }
    }
    let suspended = capture.suspended_at.map(|_| "its capture is suspended".to_owned());
    match suspended.or(report(connection, capture)?.problem) {
        Some(problem) => {
            Err(cannot_backfill(&table, &problem, &format!("run `sealpost capture resume {}`", shell_word(&table))))
        }
        None => Ok(()),
    }
}

fn cannot_backfill(table: &str, problem: &str, hint: &str) -> Error {
    Error::invalid(format!("cannot backfill table {table:?}: {problem}"), hint)
}
