//! Totals and history, added up over a batch and written with it.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension};

use crate::Result;
use crate::clock::Millis;

/// The endpoint number under which events that no endpoint wanted are counted.
pub(crate) const NO_ENDPOINT: i64 = 0;
/// The history's bucket for failed attempts.
pub(crate) const FAILURES: i64 = -1;
const BUCKETS_PER_DOUBLING: f64 = 4.0;

/// The history's bucket for a commit-to-delivery time.
pub(crate) fn bucket(took: Millis) -> i64 {
    ((took.max(1) as f64).log2() * BUCKETS_PER_DOUBLING).ceil() as i64
}

/// The longest time, in milliseconds, that a bucket holds.
pub(crate) fn bucket_ceiling(bucket: i64) -> f64 {
    (bucket as f64 / BUCKETS_PER_DOUBLING).exp2()
}

/// The number of a flow, which is made on first use.
pub(crate) fn flow(connection: &Connection, endpoint: i64, event_type: &str, aggregate_type: &str) -> Result<i64> {
    let key = (endpoint, event_type, aggregate_type);
    let known = connection
        .prepare_cached("SELECT number FROM sealpost_flows WHERE endpoint = ?1 AND type = ?2 AND aggregate_type = ?3")?
        .query_row(key, |row| row.get(0))
        .optional()?;
    if let Some(number) = known {
        return Ok(number);
    }
    if endpoint == NO_ENDPOINT {
        tracing::warn!(
            r#type = event_type,
            "no endpoint takes this type; its events are kept, and `replay` can send them"
        );
    }
    Ok(connection
        .prepare_cached("INSERT INTO sealpost_flows (endpoint, type, aggregate_type) VALUES (?1, ?2, ?3)")?
        .insert(key)?)
}

#[derive(Default)]
pub(crate) struct Tally {
    flows: BTreeMap<i64, Counts>,
    /// By minute, flow and bucket.
    history: BTreeMap<(i64, i64, i64), i64>,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) routed: i64,
    pub(crate) delivered: i64,
    pub(crate) failures: i64,
    pub(crate) quarantines: i64,
}

impl Tally {
    pub(crate) fn flow(&mut self, flow: i64) -> &mut Counts {
        self.flows.entry(flow).or_default()
    }

    pub(crate) fn note(&mut self, flow: i64, at: Millis, bucket: i64) {
        *self.history.entry((at / 60_000, flow, bucket)).or_default() += 1;
    }

    pub(crate) fn save(self, connection: &Connection) -> Result<()> {
        for (flow, counts) in self.flows {
            connection
                .prepare_cached(
                    "UPDATE sealpost_flows
                     SET routed = routed + ?2, delivered = delivered + ?3, failures = failures + ?4,
                         quarantines = quarantines + ?5
                     WHERE number = ?1",
                )?
                .execute((flow, counts.routed, counts.delivered, counts.failures, counts.quarantines))?;
        }
        for ((minute, flow, bucket), count) in self.history {
            connection
                .prepare_cached(
                    "INSERT INTO sealpost_history (minute, flow, bucket, count) VALUES (?1, ?2, ?3, ?4)
                     ON CONFLICT DO UPDATE SET count = count + ?4",
                )?
                .execute((minute, flow, bucket, count))?;
        }
        Ok(())
    }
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
