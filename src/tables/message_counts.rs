//! Running totals of the inbox by source and type, for the metrics. Senders choose the types, so the rows are bounded.

use std::collections::BTreeMap;
use std::time::Duration;

use rusqlite::Connection;

use super::{execute, select};
use crate::{Result, limits};

/// Stands for every type past the limit. The trigger on `sealpost_inbox` has the same text.
pub(crate) const OTHER: &str = "(other)";

/// The longest time in each bucket of a handler's times. One more bucket holds the rest.
pub(crate) const EDGES_MICROS: [u64; 9] = [250, 1000, 4000, 16_000, 64_000, 256_000, 1_024_000, 4_096_000, 16_384_000];

#[derive(Debug, Default)]
pub(crate) struct MessageCounts {
    pub(crate) received: u64,
    pub(crate) duplicates: u64,
    pub(crate) failures: u64,
    /// Attempts by bucket.
    pub(crate) times: [u64; EDGES_MICROS.len() + 1],
    pub(crate) micros: u64,
}

/// Counts by source and type.
pub(crate) type CountsByType = BTreeMap<(String, String), MessageCounts>;

impl MessageCounts {
    pub(crate) fn add_time(&mut self, took: Duration) {
        let micros = took.as_micros() as u64;
        self.times[EDGES_MICROS.partition_point(|edge| *edge < micros)] += 1;
        self.micros += micros;
    }
}

pub(crate) fn add(connection: &Connection, (source, event_type): (&str, &str), counts: &MessageCounts) -> Result<()> {
    let mut update = connection.prepare_cached(
        "UPDATE sealpost_message_counts
         SET received = received + ?3, duplicates = duplicates + ?4, failures = failures + ?5, micros = micros + ?6
         WHERE source = ?1 AND type = ?2",
    )?;
    let MessageCounts { received, duplicates, failures, micros, times } = counts;
    let mut label = event_type;
    if update.execute((source, label, received, duplicates, failures, micros))? == 0 {
        label = add_row(connection, source, event_type)?;
        update.execute((source, label, received, duplicates, failures, micros))?;
    }
    for (bucket, count) in times.iter().enumerate().filter(|(_, count)| **count > 0) {
        let sql = "INSERT INTO sealpost_handler_times (source, type, bucket, count) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET count = count + ?4";
        execute(connection, sql, (source, label, bucket, count))?;
    }
    Ok(())
}

/// Makes sure of a row for a type that has none, and returns the type that the row is under.
fn add_row<'a>(connection: &Connection, source: &str, event_type: &'a str) -> Result<&'a str> {
    let sql = "SELECT count(*) FROM sealpost_message_counts WHERE source = ?1";
    let rows: usize = select::one(connection, sql, [source], select::value)?;
    let is_plain = event_type.len() <= limits::LABEL_BYTES && !event_type.contains(char::is_control);
    let label = if is_plain && rows < limits::METRIC_KINDS { event_type } else { OTHER };
    let sql = "INSERT INTO sealpost_message_counts (source, type) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
    execute(connection, sql, (source, label))?;
    Ok(label)
}

pub(crate) fn all(connection: &Connection) -> Result<CountsByType> {
    let sql = "SELECT source, type, received, duplicates, failures, micros FROM sealpost_message_counts";
    let counts = select::all(connection, sql, [], |row| {
        let (source, event_type, received, duplicates, failures, micros): (String, String, _, _, _, _) =
            row.try_into()?;
        Ok(((source, event_type), MessageCounts { received, duplicates, failures, micros, ..MessageCounts::default() }))
    })?;
    let mut by_type = CountsByType::from_iter(counts);
    let sql = "SELECT source, type, bucket, count FROM sealpost_handler_times";
    let times: Vec<(String, String, usize, u64)> = select::all(connection, sql, [], |row| row.try_into())?;
    for (source, event_type, bucket, count) in times {
        if let Some(slot) = by_type.get_mut(&(source, event_type)).and_then(|counts| counts.times.get_mut(bucket)) {
            *slot = count;
        }
    }
    Ok(by_type)
}
