//! Taking sealpost out of a file.

use rusqlite::Connection;
use serde::Serialize;

use super::{identifier, undelivered};
use crate::{Error, Result, Store};

/// What an uninstall discards.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Uninstalled {
    /// Events in the file.
    pub events: u64,
    /// Those of them that have not reached all of their endpoints.
    pub undelivered: u64,
    /// Messages in the inbox.
    pub messages: u64,
    /// Those of them that are still to be handled.
    pub pending_messages: u64,
}

impl Store {
    /// Drops every table, view and trigger of sealpost's in one transaction, and leaves the application's.
    ///
    /// It is refused while there are undelivered events or pending messages, unless `cancel_backlog`. The record of
    /// which of the application's [`migrations`](crate::StoreBuilder::migrations) have run goes too.
    pub fn uninstall(self, cancel_backlog: bool) -> Result<Uninstalled> {
        self.write(|tx| {
            let uninstalled = plan(tx, cancel_backlog)?;
            let objects: Vec<(String, String)> = tx
                .prepare(
                    "SELECT type, name FROM sqlite_master WHERE name GLOB 'sealpost_*' AND type <> 'index'
                     ORDER BY type = 'table', type = 'view', rowid DESC",
                )?
                .query_map([], |row| row.try_into())?
                .collect::<Result<_, _>>()?;
            for (kind, name) in objects {
                tx.execute_batch(&format!("DROP {kind} {}", identifier(&name)))?;
            }
            Ok(uninstalled)
        })
    }

    /// Makes the checks of [`uninstall`](Self::uninstall), and says what it would discard.
    pub fn plan_uninstall(&self, cancel_backlog: bool) -> Result<Uninstalled> {
        self.read(|connection| plan(connection, cancel_backlog))
    }
}

fn plan(connection: &Connection, cancel_backlog: bool) -> Result<Uninstalled> {
    let dependants: Option<String> = connection.query_row(
        "SELECT group_concat(type || ' ' || json_quote(name), ', ') FROM sqlite_master AS theirs
         WHERE type IN ('trigger', 'view') AND name NOT GLOB 'sealpost_*' AND tbl_name NOT GLOB 'sealpost_*'
           AND EXISTS (SELECT 1 FROM sqlite_master WHERE name GLOB 'sealpost_*' AND instr(lower(theirs.sql), name))",
        [],
        |row| row.get(0),
    )?;
    if let Some(dependants) = dependants {
        return Err(Error::invalid(
            format!("the application's {dependants} would break without sealpost's tables"),
            "drop or change that first; nothing was changed",
        ));
    }
    let (events, messages, pending_messages) = connection.query_row(
        "SELECT (SELECT count(*) FROM sealpost_events), count(*),
                count(*) FILTER (WHERE status NOT IN ('done', 'stale', 'unhandled', 'skipped'))
         FROM sealpost_messages",
        [],
        |row| row.try_into(),
    )?;
    let undelivered = undelivered(connection)?;
    if undelivered + pending_messages > 0 && !cancel_backlog {
        return Err(Error::invalid(
            format!("the file has {undelivered} undelivered events and {pending_messages} pending messages"),
            "let them drain, or give them up with --cancel-backlog",
        ));
    }
    Ok(Uninstalled { events, undelivered, messages, pending_messages })
}
