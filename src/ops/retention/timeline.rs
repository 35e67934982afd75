//! How old a row is, at the least.
//!
//! A row's position says between which two marks it was written, whatever the clock showed. The time between two
//! marks counts as far as something confirms it: the system's uptime within one boot, and otherwise a trail of rows
//! with no long silence in it.

use std::collections::BTreeMap;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension};

use crate::clock::{self, Clock, Millis};
use crate::store::marks::Mark;
use crate::{Result, limits};

const HOUR: Millis = 3_600_000;

pub(crate) struct Timeline {
    /// Oldest first.
    saved: Vec<Mark>,
    pub(super) present: Mark,
    /// Whether anything was written since the last mark.
    pub(super) has_new_rows: bool,
}

/// Parts the rows that have reached an age from those that may not have.
pub(super) struct Cutoff {
    /// All before this mark are old enough. None if times are taken at face value.
    pub(super) mark: Option<i64>,
    /// So are those of the next stretch that are stamped from `from` to `until`.
    from: Millis,
    until: Millis,
    age: Millis,
    /// The last positions that are old enough.
    pub(super) events: i64,
    pub(super) messages: i64,
}

impl Timeline {
    pub(crate) fn read(connection: &Connection, clock: &Clock, longest_silence: Duration) -> Result<Self> {
        let saved = Mark::all(connection)?;
        let mut present = Mark::first(connection, clock)?;
        let Some(last) = saved.last() else { return Ok(Self { saved, present, has_new_rows: true }) };
        let shown = (present.at - last.at).max(0);
        let same_boot = present.uptime.zip(last.uptime).filter(|_| present.boot == last.boot);
        let passed = if let Some((uptime, earlier)) = same_boot {
            let passed = (uptime - earlier).clamp(0, shown);
            // A row may be from before the clock gained the rest, and so look that much older.
            (present.dated_from, present.dated_until) = (last.at, last.at + passed);
            passed
        } else {
            let trail = Trail::follow(connection, last, present.at, clock::millis(longest_silence))?;
            present.dated_from = trail.unbroken_since;
            trail.length.max(present.uptime.unwrap_or(0)).min(shown)
        };
        (present.number, present.lived) = (last.number + 1, last.lived + passed);
        let has_new_rows = (present.events, present.messages) != (last.events, last.messages)
            || connection.prepare("SELECT 1 FROM sealpost_keys WHERE mark = ?1")?.exists([last.number])?;
        Ok(Self { saved, present, has_new_rows })
    }

    /// How far the clock has moved on since the last mark, beyond what counts.
    pub(crate) fn uncounted(&self) -> Duration {
        let uncounted = clock::duration(self.present.at - self.last().at - (self.present.lived - self.last().lived));
        if uncounted > limits::CLOCK_STEP { uncounted } else { Duration::ZERO }
    }

    /// Whether the system has restarted or the clock has stepped since the last mark.
    pub(super) fn is_broken(&self) -> bool {
        self.saved.is_empty()
            || self.present.boot != self.last().boot
            || self.present.at < self.last().at
            || !self.uncounted().is_zero()
    }

    pub(super) fn is_mark_due(&self) -> bool {
        self.is_broken() || clock::duration(self.present.at - self.last().at) >= limits::MARK_INTERVAL
    }

    /// None if no row is known to be that old.
    pub(super) fn cutoff(&self, connection: &Connection, age: Duration) -> Result<Option<Cutoff>> {
        let age = clock::millis(age);
        let lived_then = self.present.lived - age;
        let marks: Vec<_> = self.saved.iter().chain([&self.present]).collect();
        let (old, young) = marks.split_at(marks.partition_point(|mark| mark.lived <= lived_then));
        let Some(&before) = old.last() else { return Ok(None) };
        let after = young.first().copied().unwrap_or(before);
        let until = after.dated_until - (after.lived - lived_then);
        let until = if until < after.dated_from || young.is_empty() { before.at } else { until };
        let from = if young.is_empty() { Millis::MAX } else { after.dated_from };
        let cutoff =
            Cutoff { mark: Some(before.number), from, until, age, events: before.events, messages: before.messages };
        cutoff.extend(connection, after, self.present.at).map(Some)
    }

    pub(super) fn cutoff_at_face_value(&self, connection: &Connection, age: Duration) -> Result<Option<Cutoff>> {
        let (age, now) = (clock::millis(age), self.present.at);
        let cutoff = Cutoff { mark: None, from: Millis::MIN, until: now - age, age, events: 0, messages: 0 };
        cutoff.extend(connection, &self.present, now).map(Some)
    }

    pub(crate) fn last(&self) -> &Mark {
        self.saved.last().unwrap_or(&self.present)
    }
}

impl Cutoff {
    /// SQL: whether a time is after the cutoff. One far in the future is a fault, and must not keep its row for years.
    pub(super) fn is_recent(&self, time: &str, now: Millis) -> String {
        format!("{time} BETWEEN {} AND {}", self.until + 1, now.max(self.until + self.age) + 24 * HOUR)
    }

    /// SQL: whether a row of `sealpost_keys` is old enough.
    pub(super) fn is_old_key(&self, now: Millis) -> String {
        let is_dated = format!("created_at BETWEEN {} AND {}", self.from, self.until);
        let Some(mark) = self.mark else { return is_dated };
        let is_recent = self.is_recent("created_at", now);
        format!("(coalesce(mark, 0) < {mark} OR (mark = {mark} AND {is_dated})) AND NOT {is_recent}")
    }

    /// Takes in the rows up to `mark` whose times can be believed.
    fn extend(self, connection: &Connection, mark: &Mark, now: Millis) -> Result<Self> {
        // A row with an odd time goes once a later one is old enough, and never before an earlier one.
        let last_old = |table: &str, time: &str, after: i64, last: i64| -> Result<i64> {
            let recent = self.is_recent(time, now);
            let sql = format!(
                "SELECT position FROM {table}
                 WHERE {time} BETWEEN ?3 AND ?4 AND position > ?1 AND position < coalesce((
                     SELECT position FROM {table} WHERE position > ?1 AND position <= ?2 AND {recent}
                     ORDER BY position LIMIT 1
                 ), ?2 + 1)
                 ORDER BY position DESC LIMIT 1"
            );
            let found = connection.query_row(&sql, (after, last, self.from, self.until), |row| row.get(0));
            Ok(found.optional()?.unwrap_or(after))
        };
        let events = last_old("sealpost_routed", "created_at", self.events, mark.events)?;
        let messages = last_old("sealpost_messages", "received_at", self.messages, mark.messages)?;
        Ok(Self { events, messages, ..self })
    }
}

/// The times at which rows were written since a mark.
struct Trail {
    /// Without the long silences.
    length: Millis,
    /// The end of the last long silence.
    unbroken_since: Millis,
}

impl Trail {
    fn follow(connection: &Connection, mark: &Mark, now: Millis, longest_silence: Millis) -> Result<Self> {
        let mut query = connection.prepare(
            "SELECT at FROM (
                 SELECT created_at AS at FROM sealpost_events WHERE position > ?1
                 UNION ALL SELECT received_at FROM sealpost_messages WHERE position > ?2
                 UNION ALL SELECT created_at FROM sealpost_keys WHERE mark = ?3
             ) WHERE at BETWEEN ?4 AND ?5",
        )?;
        let mut first_of_hour = BTreeMap::new();
        for time in query.query_map((mark.events, mark.messages, mark.number, mark.at, now), |row| row.get(0))? {
            let time: Millis = time?;
            first_of_hour.entry(time / HOUR).and_modify(|first| *first = time.min(*first)).or_insert(time);
        }
        let (mut trail, mut reached) = (Self { length: 0, unbroken_since: mark.at }, mark.at);
        for time in first_of_hour.into_values().chain([now]) {
            match time - std::mem::replace(&mut reached, time) {
                silence if (0..=longest_silence).contains(&silence) => trail.length += silence,
                _ => trail.unbroken_since = time,
            }
        }
        Ok(trail)
    }
}
