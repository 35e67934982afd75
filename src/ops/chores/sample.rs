//! Notes the backlog's size for the charts, when it has changed.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension};

use super::Chore;
use super::thrift::Thrift;
use crate::clock::Millis;
use crate::ops::history::{KEPT_MINUTES, MINUTE};
use crate::ops::report::{Reporter, Reveal};
use crate::ops::status::backlog::Survey;
use crate::{Result, Store};

#[derive(Default)]
pub(super) struct Sample(Thrift);

impl Chore for Sample {
    fn name(&self) -> &'static str {
        "backlog-history"
    }

    fn step(&mut self, store: &Store) -> Result<Duration> {
        let now = store.now();
        if let Some(count) = self.0.look(store, |connection| worth_noting(connection, now))? {
            store.write_in_background(|tx| {
                tx.execute("INSERT OR REPLACE INTO sealpost_history_backlog VALUES (?1, ?2)", (now, count))?;
                // The last of the old rows stays, since it holds until the next.
                Ok(tx.execute(
                    "DELETE FROM sealpost_history_backlog
                     WHERE at < (SELECT max(at) FROM sealpost_history_backlog WHERE at < ?1)",
                    [now - KEPT_MINUTES * MINUTE],
                )?)
            })?;
        }
        Ok(self.0.rest())
    }
}

/// A change is noted once a minute. The end of a backlog is noted at once, so that no write comes after the work.
fn worth_noting(connection: &Connection, now: Millis) -> Result<Option<u64>> {
    let mut last =
        connection.prepare_cached("SELECT at, count FROM sealpost_history_backlog WHERE at <= ?1 ORDER BY at DESC")?;
    let (noted_at, noted): (Millis, u64) = last.query_row([now], |row| row.try_into()).optional()?.unwrap_or((0, 0));
    let is_due = now - noted_at >= MINUTE;
    if noted == 0 && !is_due {
        return Ok(None);
    }
    let count = Survey::take(&Reporter::new(connection, now, Reveal::Nothing)?)?.total.due();
    Ok((count != noted && (is_due || count == 0)).then_some(count))
}
