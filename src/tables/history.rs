//! Counts of deliveries by minute and by how long they took, and samples of the backlog.

use std::collections::BTreeMap;

use rusqlite::types::FromSql;
use rusqlite::{Connection, Params};

use super::{execute, select};
use crate::clock::Millis;
use crate::{Result, limits};

/// The bucket for failed attempts.
pub(crate) const FAILURES: i64 = -1;
const BUCKETS_PER_DOUBLING: f64 = 4.0;
pub(crate) const MINUTE: Millis = 60_000;
/// A week, and a day to spare.
const KEPT_MINUTES: i64 = 8 * 24 * 60;
/// Minutes that are not rolled up: the last hour, and as much again.
const FINE_MINUTES: i64 = 120;
const QUARTER: i64 = 15;

/// Minute, flow and bucket.
type RowKey = (i64, i64, i64);
/// Counts by bucket.
pub(crate) type Buckets = BTreeMap<i64, u64>;

/// The bucket for a commit-to-delivery time.
pub(crate) fn bucket(took: Millis) -> i64 {
    ((took.max(1) as f64).log2() * BUCKETS_PER_DOUBLING).ceil() as i64
}

/// The longest time, in milliseconds, that a bucket holds.
pub(crate) fn bucket_ceiling(bucket: i64) -> f64 {
    (bucket as f64 / BUCKETS_PER_DOUBLING).exp2()
}

/// Adds to a flow's count in a bucket. `minute` is counted from 1970.
pub(crate) fn add(connection: &Connection, minute: i64, flow: i64, bucket: i64, count: i64) -> Result<()> {
    let sql = "INSERT INTO sealpost_history (minute, flow, bucket, count) VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT DO UPDATE SET count = count + ?4";
    execute(connection, sql, (minute, flow, bucket, count))
}

/// The counts of the hour that ends with `minute`, by flow.
pub(crate) fn last_hour(connection: &Connection, minute: i64) -> Result<BTreeMap<i64, Buckets>> {
    let sql = "SELECT flow, bucket, count FROM sealpost_history WHERE minute BETWEEN ?1 - 59 AND ?1";
    sum_by_key(connection, sql, [minute])
}

/// The counts from the minute `first` on, by steps of `length` minutes, numbered from 0.
pub(crate) fn by_step(connection: &Connection, first: i64, length: i64) -> Result<BTreeMap<usize, Buckets>> {
    let sql = "SELECT (minute - ?1) / ?2, bucket, count FROM sealpost_history WHERE minute >= ?1
               UNION ALL
               SELECT (minute - ?1) / ?2, bucket, count FROM sealpost_history_quarters WHERE minute >= ?1";
    sum_by_key(connection, sql, (first, length))
}

/// The counts since the file was made, by the name of each endpoint that has not been removed.
pub(crate) fn by_endpoint(connection: &Connection) -> Result<BTreeMap<String, Buckets>> {
    let sql = "SELECT name, bucket, count FROM (
                   SELECT endpoint, bucket, count FROM sealpost_history_totals
                   UNION ALL
                   SELECT endpoint, bucket, count FROM sealpost_history CROSS JOIN sealpost_flows ON number = flow
               ) CROSS JOIN sealpost_endpoints ON number = endpoint WHERE settings IS NOT NULL";
    sum_by_key(connection, sql, [])
}

/// The same by event type, for all endpoints together.
pub(crate) fn by_type(connection: &Connection) -> Result<BTreeMap<String, Buckets>> {
    let sql = "SELECT type, bucket, count FROM sealpost_history_types
               UNION ALL
               SELECT type, bucket, count FROM sealpost_history CROSS JOIN sealpost_flows ON number = flow";
    sum_by_key(connection, sql, [])
}

/// Adds up rows of a key, a bucket and a count.
fn sum_by_key<K: FromSql + Ord>(
    connection: &Connection,
    sql: &str,
    values: impl Params,
) -> Result<BTreeMap<K, Buckets>> {
    let (mut query, mut sums) = (connection.prepare_cached(sql)?, BTreeMap::<K, Buckets>::new());
    for row in query.query_map(values, |row| <(K, i64, u64)>::try_from(row))? {
        let (key, bucket, count) = row?;
        *sums.entry(key).or_default().entry(bucket).or_default() += count;
    }
    Ok(sums)
}

/// The last row of the next batch to roll up. Age counts from the newest row, not from the clock, so that the mere
/// passing of time causes no write to an idle file.
pub(crate) fn end_of_old_batch(connection: &Connection, minute: i64) -> Result<Option<RowKey>> {
    let sql = "SELECT * FROM (
                   SELECT minute, flow, bucket FROM sealpost_history
                   WHERE minute < ((SELECT max(minute) FROM sealpost_history WHERE minute <= +?1) - +?2) / +?3 * +?3
                   ORDER BY 1, 2, 3 LIMIT +?4
               ) ORDER BY 1 DESC, 2 DESC, 3 DESC LIMIT 1";
    select::first(connection, sql, (minute, FINE_MINUTES, QUARTER, limits::ROLL_UP_ROWS), |row| row.try_into())
}

/// Moves the rows up to `last` into the tables of quarter hours and of totals.
pub(crate) fn roll_up(tx: &Connection, last: RowKey) -> Result<()> {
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
        format!(
            "INSERT INTO sealpost_history_types
             SELECT type, bucket, sum(count) FROM sealpost_history CROSS JOIN sealpost_flows ON number = flow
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

/// Notes the backlog's size, and drops old samples but the last of them, which holds until the next.
pub(crate) fn add_sample(tx: &Connection, now: Millis, count: u64) -> Result<()> {
    // No chart has a step under a minute, so a growing backlog needs one row for each.
    let lower = "DELETE FROM sealpost_history_backlog WHERE at > ?1 AND at < ?2 AND count <= ?3";
    tx.execute(lower, (now / MINUTE * MINUTE, now, count))?;
    tx.execute("INSERT OR REPLACE INTO sealpost_history_backlog VALUES (?1, ?2)", (now, count))?;
    let sql =
        "DELETE FROM sealpost_history_backlog WHERE at < (SELECT max(at) FROM sealpost_history_backlog WHERE at < ?1)";
    tx.execute(sql, [now - KEPT_MINUTES * MINUTE])?;
    Ok(())
}

/// The time and size of the backlog's samples up to `until`, starting with the one in force at `from`.
pub(crate) fn samples(connection: &Connection, from: Millis, until: Millis) -> Result<Vec<(Millis, u64)>> {
    let sql = "SELECT at, count FROM sealpost_history_backlog
               WHERE at BETWEEN coalesce((SELECT max(at) FROM sealpost_history_backlog WHERE at <= ?1), ?1) AND ?2";
    select::all(connection, sql, (from, until), |row| row.try_into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buckets_ceiling_is_at_most_a_fifth_above_its_times() {
        for took in [1, 2, 3, 999, 1024, 86_400_000] {
            let ceiling = bucket_ceiling(bucket(took));
            assert!((took as f64..took as f64 * 1.2).contains(&(ceiling + 1e-6)), "{took}: {ceiling}");
        }
        assert_eq!(bucket(-5), 0);
    }
}
