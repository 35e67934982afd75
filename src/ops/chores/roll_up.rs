//! Moves old minutes of the history into coarser tables, so that it stops growing.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension};

use super::Chore;
use crate::ops::history::{KEPT_MINUTES, MINUTE};
use crate::{Result, Store, Tx, limits};

/// Minutes that stay as they are: the last hour, and as much again.
const FINE_MINUTES: i64 = 120;
const QUARTER: i64 = 15;

/// A row's key: minute, flow and bucket.
type Key = (i64, i64, i64);

pub(super) struct RollUp;

impl Chore for RollUp {
    fn name(&self) -> &'static str {
        "history"
    }

    fn step(&mut self, store: &Store) -> Result<Duration> {
        let minute = store.now() / MINUTE;
        let Some(last) = store.read(|connection| end_of_batch(connection, minute))? else {
            return Ok(limits::CHORE_LOOK);
        };
        store.write_in_background(|tx| roll_up(tx, last))?;
        Ok(Duration::ZERO)
    }
}

/// Age counts from the newest row and not from the clock, so time alone never gives an idle file a write.
fn end_of_batch(connection: &Connection, minute: i64) -> Result<Option<Key>> {
    let mut query = connection.prepare_cached(
        "SELECT * FROM (
             SELECT minute, flow, bucket FROM sealpost_history
             WHERE minute < ((SELECT max(minute) FROM sealpost_history WHERE minute <= ?1) - ?2) / ?3 * ?3
             ORDER BY 1, 2, 3 LIMIT ?4
         ) ORDER BY 1 DESC, 2 DESC, 3 DESC LIMIT 1",
    )?;
    Ok(query.query_row((minute, FINE_MINUTES, QUARTER, limits::ROLL_UP_ROWS), |row| row.try_into()).optional()?)
}

fn roll_up(tx: &Tx<'_>, last: Key) -> Result<()> {
    const BATCH: &str = "(minute, flow, bucket) <= (?1, ?2, ?3)";
    const ADD: &str = "GROUP BY 1, 2 ON CONFLICT DO UPDATE SET count = count + excluded.count";
    let statements = [
        format!(
            "INSERT INTO sealpost_history_quarters
             SELECT minute / {QUARTER} * {QUARTER}, bucket, sum(count) FROM sealpost_history WHERE {BATCH} {ADD}"
        ),
        format!(
            "INSERT INTO sealpost_history_totals
             SELECT endpoint, bucket, sum(count) FROM sealpost_history CROSS JOIN sealpost_flows ON number = flow
             WHERE {BATCH} {ADD}"
        ),
        format!("DELETE FROM sealpost_history WHERE {BATCH}"),
    ];
    for sql in statements {
        tx.execute(&sql, last)?;
    }
    tx.execute("DELETE FROM sealpost_history_quarters WHERE minute < ?1", [last.0 - KEPT_MINUTES])?;
    Ok(())
}
