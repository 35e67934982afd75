//! One prune. Readers find each batch, so a write only checks it again and deletes it.

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, Params, params_from_iter};

use super::archive::{self, Archive};
use super::rows::{self, Rows};
use super::timeline::{Cutoff, Timeline};
use super::{Pruned, Retention};
use crate::probe::kill_point;
use crate::store::marks::Mark;
use crate::{Result, Store, limits};

pub(super) struct Sweep {
    store: Store,
    /// None once all is done.
    next: Option<Place>,
    payloads: Option<Cutoff>,
    keys: Option<Cutoff>,
    archive: Option<Archive>,
    /// Until it is saved.
    mark: Option<Mark>,
    /// The marks before this one date nothing any more.
    oldest_useful_mark: i64,
    must_date_new_rows: bool,
    count_only: bool,
    pub(super) pruned: Pruned,
}

/// A key's kind, scope and text. Another program may have written bytes that are not UTF-8.
type Key = [Vec<u8>; 3];

/// Where the next batch starts.
enum Place {
    Rows(Rows, i64),
    Keys(Key),
}

impl Sweep {
    pub(super) fn plan(store: &Store, retention: &Retention) -> Result<Self> {
        retention.check()?;
        store.read(|connection| {
            let timeline = Timeline::read(connection, store.clock(), retention.longest_silence.0)?;
            let cutoff = if retention.trust_clock { Timeline::cutoff_at_face_value } else { Timeline::cutoff };
            let keys = cutoff(&timeline, connection, retention.keys.0)?;
            let uncounted_seconds = if retention.trust_clock { 0 } else { timeline.uncounted().as_secs() };
            Ok(Self {
                store: store.clone(),
                next: Some(Place::Rows(Rows::Events, 0)),
                payloads: cutoff(&timeline, connection, retention.payloads.0)?,
                oldest_useful_mark: keys.as_ref().and_then(|keys| keys.mark).unwrap_or(0),
                keys,
                archive: retention.archive.clone().map(Archive::new),
                must_date_new_rows: timeline.has_new_rows && timeline.is_broken(),
                mark: timeline.is_mark_due().then_some(timeline.present),
                count_only: false,
                pruned: Pruned { uncounted_seconds, ..Pruned::default() },
            })
        })
    }

    pub(super) fn count_only(self) -> Self {
        Self { count_only: true, ..self }
    }

    /// Whether rows have come since a restart or a step of the clock, so that a mark is worth a write of its own.
    pub(super) fn must_date_new_rows(&self) -> bool {
        self.must_date_new_rows
    }

    pub(super) fn leave_mark(&mut self) -> Result<()> {
        let Some(mark) = self.mark.take() else { return Ok(()) };
        self.store.write_in_background(|tx| {
            mark.save(tx)?;
            tx.execute("DELETE FROM sealpost_marks WHERE number < ?1", [self.oldest_useful_mark])?;
            Ok(())
        })
    }

    /// Prunes at most one batch, and returns whether there may be more.
    pub(super) fn step(&mut self) -> Result<bool> {
        self.next = match self.next.take() {
            Some(Place::Rows(rows, after)) => Some(match (self.next_rows(rows, after)?, rows) {
                (Some(last), _) => Place::Rows(rows, last),
                (None, Rows::Events) => Place::Rows(Rows::Bodies, 0),
                (None, Rows::Bodies) => Place::Rows(Rows::Messages, 0),
                (None, Rows::Messages) => Place::Keys(Key::default()),
            }),
            Some(Place::Keys(after)) => self.next_keys(&after)?.map(Place::Keys),
            None => None,
        };
        Ok(self.next.is_some())
    }

    /// Prunes one batch and returns its last position, or none when there is no more.
    fn next_rows(&mut self, rows: Rows, after: i64) -> Result<Option<i64>> {
        let batch = self.store.read(|connection| self.find(connection, rows, &format!("> {after}")))?;
        let Some(&last) = batch.last() else { return Ok(None) };
        let count = if self.count_only { batch.len() } else { self.remove(rows, &batch)? };
        *match rows {
            Rows::Events => &mut self.pruned.events,
            Rows::Bodies => &mut self.pruned.bodies,
            Rows::Messages => &mut self.pruned.messages,
        } += count as u64;
        self.pruned.batches += 1;
        Ok(Some(last))
    }

    fn remove(&mut self, rows: Rows, batch: &[i64]) -> Result<usize> {
        if let Some(archive) = &self.archive {
            let lines = self.store.read(|connection| match rows {
                Rows::Events => archive::events(connection, &among(batch)),
                Rows::Bodies => archive::messages(connection, &among(batch)),
                Rows::Messages => Ok(Vec::new()),
            })?;
            archive.append(&lines, self.store.now())?;
        }
        self.leave_mark()?;
        self.store.write_in_background(|tx| {
            // A replay or a retry may have claimed some since they were read.
            let still = self.find(tx, rows, &among(batch))?;
            rows::delete(tx, rows, &among(&still))?;
            kill_point!(Pruning);
            Ok(still.len())
        })
    }

    /// A batch of the rows that may go, of those whose position meets the SQL in `positions`.
    fn find(&self, connection: &Connection, rows: Rows, positions: &str) -> Result<Vec<i64>> {
        let now = self.store.now();
        let sql = match (rows, &self.payloads, &self.keys) {
            (Rows::Events, Some(cutoff), _) => rows::finished_events(cutoff, now),
            (Rows::Bodies, Some(cutoff), _) => rows::handled_bodies(cutoff, now),
            (Rows::Messages, _, Some(cutoff)) => rows::handled_messages(cutoff, now, self.count_only),
            _ => return Ok(Vec::new()),
        };
        let mut query = connection.prepare(&format!("{sql} AND position {positions} ORDER BY position"))?;
        let (mut found, mut batch, mut bytes) = (query.query([])?, Vec::new(), 0);
        while batch.len() < limits::PRUNE_ROWS
            && bytes < limits::PRUNE_BYTES
            && let Some(row) = found.next()?
        {
            batch.push(row.get(0)?);
            bytes += row.get::<_, Option<usize>>(1)?.unwrap_or(0);
        }
        Ok(batch)
    }

    fn next_keys(&mut self, after: &Key) -> Result<Option<Key>> {
        let Some(cutoff) = &self.keys else { return Ok(None) };
        let is_old = cutoff.is_old_key(self.store.now());
        let mut batch: Vec<Key> = self.store.read(|connection| {
            let mut query = connection.prepare(&format!(
                "SELECT CAST(kind AS BLOB), CAST(scope AS BLOB), CAST(key AS BLOB) FROM sealpost_keys
                 WHERE (kind, scope, key) > (?1, ?2, ?3) AND {is_old} ORDER BY kind, scope, key LIMIT {}",
                limits::PRUNE_KEYS
            ))?;
            let keys = query.query_map(as_text(after), |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?]))?;
            Ok(keys.collect::<Result<_, _>>()?)
        })?;
        if batch.is_empty() {
            return Ok(None);
        }
        self.pruned.keys += if self.count_only { batch.len() } else { self.remove_keys(&batch, &is_old)? } as u64;
        self.pruned.batches += 1;
        Ok(batch.pop())
    }

    fn remove_keys(&mut self, batch: &[Key], is_old: &str) -> Result<usize> {
        self.leave_mark()?;
        self.store.write_in_background(|tx| {
            let mut delete =
                tx.prepare(&format!("DELETE FROM sealpost_keys WHERE (kind, scope, key) = (?1, ?2, ?3) AND {is_old}"))?;
            batch.iter().map(|key| Ok(delete.execute(as_text(key))?)).sum()
        })
    }
}

fn among(positions: &[i64]) -> String {
    format!("IN ({})", positions.iter().map(i64::to_string).collect::<Vec<_>>().join(","))
}

fn as_text(key: &Key) -> impl Params {
    params_from_iter(key.iter().map(|part| ToSqlOutput::Borrowed(ValueRef::Text(part))))
}
