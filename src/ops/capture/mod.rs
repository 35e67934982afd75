//! Events from the changes to a table, for an application that cannot be changed.

mod backfill;
#[cfg(feature = "link")]
mod snapshot;
mod table;
mod unique;
pub(super) mod watch;

use rusqlite::Connection;
use serde::Serialize;

pub use self::backfill::{Backfill, BackfillProgress};
use self::table::{Table, has_lost_triggers, install_triggers, mismatch};
use super::Time;
use crate::outbox::rules::PayloadRules;
use crate::tables::captures::{self, StoredCapture};
use crate::tables::{audit, backfills, capture_triggers, mirrors};
use crate::{Actor, Error, Result, Store, Tx, limits};

/// Which table's changes become events, and with which columns.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let table = "CREATE TABLE orders (id INTEGER PRIMARY KEY, total, status)";
/// # let store = sealpost::Store::builder(folder.path().join("shop.db")).migrations([table]).open()?;
/// let orders = sealpost::ops::Capture::new("orders", ["total", "status"]).named("order");
/// store.add_capture(&orders, &sealpost::Actor::new("shop"))?;
/// # Ok::<(), sealpost::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Capture {
    table: String,
    columns: Vec<String>,
    name: Option<String>,
    key: Vec<String>,
}

impl Capture {
    /// Only these columns reach the payload, and only a change to them or to the key is an event.
    pub fn new(table: impl Into<String>, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            table: table.into(),
            columns: columns.into_iter().map(Into::into).collect(),
            name: None,
            key: Vec::new(),
        }
    }

    /// The aggregate type, and the start of the types `NAME.created`, `.updated` and `.deleted`. The default is the
    /// table's name.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// The columns that make the aggregate's id. The default is the primary key.
    pub fn key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Checks it against the file, and spells each name as the file does.
    fn resolve(&self, connection: &Connection) -> Result<StoredCapture> {
        let table = Table::find(connection, &self.table)?.ok_or_else(|| {
            Error::not_found(
                format!("there is no table {:?} to capture", self.table),
                "name one of the application's own tables; a view or a virtual table cannot be captured",
            )
        })?;
        let columns = table.resolve_columns(&self.columns)?;
        let key = if self.key.is_empty() { table.primary_key.clone() } else { table.resolve_columns(&self.key)? };
        let name = self.name.clone().unwrap_or_else(|| table.name.clone());
        let rules = PayloadRules::load(connection)?;
        let refuse =
            |problem: &str, hint: &str| Err(Error::invalid(format!("table {:?}: {problem}", table.name), hint));
        if let Some(denied) = columns.iter().chain(&key).find(|column| rules.denies(column)) {
            return refuse(
                &format!("column {denied:?} is on the deny-list"),
                "leave it out, or change the denied fields",
            );
        }
        if key.is_empty() {
            return refuse("it has no primary key", "name the column that tells its rows apart, with --key");
        }
        if columns.is_empty() || columns.len().max(key.len()) > limits::CAPTURE_COLUMNS {
            return refuse(
                &format!("a capture takes 1 to {} columns", limits::CAPTURE_COLUMNS),
                "name what receivers need",
            );
        }
        if name.trim().is_empty()
            || name.len() + ".created".len() > limits::LABEL_BYTES
            || name.contains(char::is_control)
        {
            return refuse(&format!("{name:?} cannot start an event type"), "give a short, plain name with --as");
        }
        Ok(StoredCapture { number: 0, table: table.name, name, key, columns, suspended_at: None, restored_at: None })
    }
}

/// A stored capture.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Captured {
    /// The table.
    pub table: String,
    /// The aggregate type, and the start of the event types.
    pub name: String,
    /// The columns that make the aggregate's id.
    pub key: Vec<String>,
    /// The columns of the payload.
    pub columns: Vec<String>,
    /// Since when it is suspended, if it is.
    pub suspended_at: Option<Time>,
    /// Why changes are not captured as it says, if they are not.
    pub problem: Option<String>,
}

impl Store {
    /// Makes each insert, update and delete in a table an event of the same transaction, whichever program writes.
    ///
    /// A capture of that table is replaced, and stays suspended if it was. Rows that exist already emit nothing
    /// until a [`backfill`](Self::backfill).
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if there is no such table. [`Error::Invalid`] if a column is missing or denied, there is no
    /// key, the number of columns is out of range, or the name cannot start an event type.
    pub fn add_capture(&self, capture: &Capture, actor: &Actor) -> Result<Captured> {
        self.write(|tx| {
            let new = capture.resolve(tx)?;
            let was_changed = captures::save(tx, &new)?;
            let stored = find(tx, &new.table)?;
            if was_changed {
                backfills::forget(tx, stored.number)?;
            }
            if install_triggers(tx, &stored)? || was_changed {
                mirrors::restart(tx, None, Some(&stored.table))?;
                audit::record(tx, actor, "capture", &format!("table {}: {}", new.table, new.columns.join(", ")))?;
            }
            report(tx, stored)
        })
    }

    /// Stops capturing a table for good. The events that it has made stay.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if the table is not captured.
    pub fn remove_capture(&self, table: &str, actor: &Actor) -> Result<()> {
        self.write(|tx| {
            let capture = find(tx, table)?;
            capture_triggers::replace(tx, &capture, &[])?;
            backfills::forget(tx, capture.number)?;
            // Each peer that mirrors it then finds that it cannot.
            mirrors::restart(tx, None, Some(&capture.table))?;
            captures::delete(tx, capture.number)?;
            audit::record(tx, actor, "remove", &format!("capture {}", capture.table))
        })
    }

    /// Stops capturing a table, as for a bulk import. Changes made meanwhile never become events.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if the table is not captured.
    pub fn suspend_capture(&self, table: &str, actor: &Actor) -> Result<Captured> {
        self.write(|tx| set_suspended(tx, table, true, actor))
    }

    /// Captures a table again. It also puts back triggers that a migration has dropped, and resolves that alert.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if the table is not captured.
    pub fn resume_capture(&self, table: &str, actor: &Actor) -> Result<Captured> {
        self.write(|tx| set_suspended(tx, table, false, actor))
    }

    /// The capture of this table.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if the table is not captured.
    pub fn capture(&self, table: &str) -> Result<Captured> {
        self.read(|connection| report(connection, find(connection, table)?))
    }

    /// Every capture, by table.
    ///
    /// # Errors
    ///
    /// Only if the file cannot be read.
    pub fn captures(&self) -> Result<Vec<Captured>> {
        self.read(|connection| captures::all(connection)?.into_iter().map(|one| report(connection, one)).collect())
    }
}

fn find(connection: &Connection, table: &str) -> Result<StoredCapture> {
    captures::all(connection)?.into_iter().find(|capture| capture.table.eq_ignore_ascii_case(table)).ok_or_else(|| {
        Error::not_found(format!("table {table:?} is not captured"), "`sealpost capture list` shows those that are")
    })
}

fn set_suspended(tx: &Tx<'_>, table: &str, suspended: bool, actor: &Actor) -> Result<Captured> {
    let before = find(tx, table)?;
    let suspended_at = suspended.then(|| before.suspended_at.unwrap_or(tx.now()));
    let was_changed = before.suspended_at != suspended_at;
    let capture = StoredCapture { suspended_at, restored_at: None, ..before };
    captures::save_times(tx, &capture)?;
    // Rows that a backfill has passed may change unseen while the capture is suspended.
    if was_changed {
        backfills::forget(tx, capture.number)?;
    }
    if install_triggers(tx, &capture)? || was_changed {
        mirrors::restart(tx, None, Some(&capture.table))?;
        audit::record(tx, actor, if suspended { "suspend" } else { "resume" }, &format!("capture {}", capture.table))?;
    }
    report(tx, capture)
}

fn report(connection: &Connection, capture: StoredCapture) -> Result<Captured> {
    let stale = has_lost_triggers(connection, &capture)?.then(|| "its triggers are missing or changed".to_owned());
    let problem = mismatch(connection, &capture)?.or(stale);
    let StoredCapture { table, name, key, columns, suspended_at, .. } = capture;
    Ok(Captured { table, name, key, columns, suspended_at: suspended_at.map(Time), problem })
}
