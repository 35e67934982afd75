//! Fires and resolves the alerts that follow from what the file holds.

use std::time::Duration;

use rusqlite::Connection;

use super::Chore;
use super::thrift::Thrift;
use crate::ops::alerts::ledger;
use crate::ops::alerts::watch::Watch;
use crate::ops::report::{Reporter, Reveal};
use crate::ops::status::backlog::Survey;
use crate::ops::status::sources;
use crate::{Result, Store};

#[derive(Default)]
pub(super) struct Lookout(Thrift);

impl Chore for Lookout {
    fn name(&self) -> &'static str {
        "alerts"
    }

    fn step(&mut self, store: &Store) -> Result<Duration> {
        let (watch, seen) = self.0.look(store, |connection| {
            let reporter = Reporter::new(connection, store.now(), Reveal::Nothing)?;
            let watch = Watch::over(&reporter, &Survey::take(&reporter)?, &sources::open(connection, reporter.now)?)?;
            Ok((watch, revision(connection)?))
        })?;
        if watch.new_concerns().next().is_some() || watch.ended().next().is_some() {
            ledger::change(store, |tx| {
                // Another process has acted since our look, perhaps on newer facts. The next look decides.
                if revision(tx)? != seen {
                    return Ok(Vec::new());
                }
                let closed = watch.ended().map(|alert| ledger::close(tx, &alert.kind, &alert.subject));
                let fired = watch.new_concerns().map(|concern| ledger::fire(tx, concern));
                closed.chain(fired).filter_map(Result::transpose).collect()
            })?;
        }
        Ok(self.0.rest())
    }
}

/// Changes whenever an alert fires or is resolved.
fn revision(connection: &Connection) -> Result<(Option<i64>, i64)> {
    let mut query = connection.prepare_cached(
        "SELECT (SELECT max(number) FROM sealpost_alerts), count(*) FROM sealpost_alerts WHERE resolved_at IS NULL",
    )?;
    Ok(query.query_row([], |row| row.try_into())?)
}
