//! One prune. Each batch is found on a read connection, so that the write only has to check it again and delete it.

use std::path::PathBuf;

use rusqlite::Connection;

use super::timeline::Timeline;
use super::{Cutoffs, Pruned, Retention, archive};
use crate::duration::Period;
use crate::probe::kill_point;
use crate::tables::keys::{self, RawKey};
use crate::tables::marks::{self, Mark};
use crate::tables::selections::archive as lines;
use crate::tables::selections::retention::{self, Positions, RowKind};
use crate::tables::{batches, events, messages, state, templates};
use crate::{Result, Store, Tx};

impl Store {
    /// Deletes what is finished and older than `retention` allows, in short transactions between other writes.
    ///
    /// Nothing unrouted, undelivered, quarantined, waiting for its handler or being replayed is deleted. After a fault
    /// of the clock it deletes late and not early.
    ///
    /// # Errors
    ///
    /// Those of [`Retention::check`], and [`Error::Io`](crate::Error::Io) if the archive cannot be written. What was
    /// not archived stays in the file.
    pub fn prune(&self, retention: &Retention) -> Result<Pruned> {
        let mut sweep = Sweep::plan(self, retention)?;
        while sweep.step()? {}
        sweep.save_mark()?;
        Ok(sweep.pruned)
    }

    /// What [`prune`](Self::prune) would delete. It changes nothing.
    ///
    /// # Errors
    ///
    /// Those of [`Retention::check`].
    pub fn plan_prune(&self, retention: &Retention) -> Result<Pruned> {
        let mut sweep = Sweep { is_dry_run: true, ..Sweep::plan(self, retention)? };
        while sweep.step()? {}
        Ok(sweep.pruned)
    }
}

pub(super) struct Sweep {
    store: Store,
    /// `None` once all is done.
    next: Option<NextBatch>,
    archive: Option<PathBuf>,
    /// A mark that is due and not saved yet. It waits for the first deletion, so that an idle file is not written to.
    mark: Option<Mark>,
    /// No row's age depends on the marks before this one.
    oldest_useful_mark: i64,
    /// Whether there are new rows and also a restart or a step of the clock, so that the mark should not wait.
    pub(super) is_mark_urgent: bool,
    is_dry_run: bool,
    pub(super) pruned: Pruned,
}

/// The next batch starts after this position or key.
enum NextBatch {
    Misdated(RowKind, i64),
    Rows(RowKind, i64),
    Templates,
    Keys(RawKey),
}

impl Sweep {
    pub(super) fn plan(store: &Store, retention: &Retention) -> Result<Self> {
        retention.check()?;
        store.read(|connection| {
            let timeline = Timeline::read(connection, store.clock(), retention.longest_silence.0)?;
            let cutoff = if retention.trust_clock { Timeline::cutoff_by_clock } else { Timeline::cutoff };
            let at_age = |age: Period| cutoff(&timeline, connection, age.0);
            let cutoffs = match &retention.planned {
                Some(planned) => planned.clone(),
                None => Cutoffs {
                    payloads: at_age(retention.payloads)?,
                    keys: at_age(retention.keys)?,
                    expired_until: store.now(),
                },
            };
            let uncounted_seconds = if retention.trust_clock { 0 } else { timeline.uncounted().as_secs() };
            Ok(Self {
                store: store.clone(),
                next: Some(NextBatch::Misdated(RowKind::Events, 0)),
                oldest_useful_mark: cutoffs.keys.as_ref().and_then(|keys| keys.mark).unwrap_or(0),
                archive: retention.archive.clone(),
                is_mark_urgent: timeline.has_new_rows && timeline.is_interrupted(),
                mark: timeline.is_mark_due().then_some(timeline.present),
                is_dry_run: false,
                pruned: Pruned { uncounted_seconds, cutoffs, ..Pruned::default() },
            })
        })
    }

    pub(super) fn save_mark(&mut self) -> Result<()> {
        let Some(mark) = self.mark.take() else { return Ok(()) };
        self.store.write_in_background(|tx| marks::add(tx, &mark, self.oldest_useful_mark))
    }

    /// Prunes at most one batch, and returns whether there may be more.
    pub(super) fn step(&mut self) -> Result<bool> {
        self.next = match self.next.take() {
            Some(NextBatch::Misdated(rows, after)) => Some(match (self.next_misdated(rows, after)?, rows) {
                (Some(last), _) => NextBatch::Misdated(rows, last),
                (None, RowKind::Events) => NextBatch::Misdated(RowKind::Messages, 0),
                (None, _) => NextBatch::Rows(RowKind::Expired, 0),
            }),
            Some(NextBatch::Rows(rows, after)) => Some(match (self.next_rows(rows, after)?, rows) {
                (Some(last), _) => NextBatch::Rows(rows, last),
                (None, RowKind::Expired) => NextBatch::Rows(RowKind::Events, 0),
                (None, RowKind::Events) => NextBatch::Templates,
                (None, RowKind::Bodies) => NextBatch::Rows(RowKind::Messages, 0),
                (None, RowKind::Messages) => NextBatch::Keys(RawKey::default()),
            }),
            Some(NextBatch::Templates) => {
                self.remove_unused()?;
                Some(NextBatch::Rows(RowKind::Bodies, 0))
            }
            Some(NextBatch::Keys(after)) => self.next_keys(&after)?.map(NextBatch::Keys),
            None => None,
        };
        Ok(self.next.is_some())
    }

    /// Rows that finished under a wrong clock are kept for the full time from now. Returns the batch's last position.
    fn next_misdated(&self, rows: RowKind, after: i64) -> Result<Option<i64>> {
        let Some(cutoff) = self.pruned.cutoffs.payloads.as_ref().filter(|_| !self.is_dry_run) else { return Ok(None) };
        let now = self.store.now();
        let batch = self.store.read(|connection| retention::misdated(connection, rows, after, cutoff, now))?;
        if !batch.is_empty() {
            self.store.write_in_background(|tx| retention::keep_from(tx, rows, &batch, now))?;
        }
        Ok(batch.last().copied())
    }

    /// Prunes one batch and returns its last position, or none when there is no more.
    fn next_rows(&mut self, rows: RowKind, after: i64) -> Result<Option<i64>> {
        let batch = self.store.read(|connection| self.find(connection, rows, Positions::After(after)))?;
        let Some(&last) = batch.last() else { return Ok(None) };
        let count = if self.is_dry_run { batch.len() } else { self.remove(rows, &batch)? };
        *match rows {
            RowKind::Events | RowKind::Expired => &mut self.pruned.events,
            RowKind::Bodies => &mut self.pruned.bodies,
            RowKind::Messages => &mut self.pruned.messages,
        } += count as u64;
        self.pruned.batches += 1;
        Ok(Some(last))
    }

    fn remove(&mut self, rows: RowKind, batch: &[i64]) -> Result<usize> {
        if let Some(folder) = &self.archive {
            let lines = self.store.read(|connection| match rows {
                RowKind::Events | RowKind::Expired => lines::events(connection, batch),
                RowKind::Bodies => lines::messages(connection, batch),
                RowKind::Messages => Ok(Vec::new()),
            })?;
            archive::append(folder, &lines, self.store.now())?;
        }
        self.save_mark()?;
        self.store.write_in_background(|tx| {
            // A replay or a retry may have opened some of them again since they were read.
            let still = self.find(tx, rows, Positions::Among(batch))?;
            delete(tx, rows, &still)?;
            kill_point!(Pruning);
            Ok(still.len())
        })
    }

    fn remove_unused(&self) -> Result<()> {
        if self.pruned.events > 0 && !self.is_dry_run && self.store.read(templates::has_unused)? {
            self.store.write_in_background(templates::delete_unused)?;
        }
        if !self.is_dry_run && self.store.read(batches::has_abandoned)? {
            self.store.write_in_background(batches::delete_abandoned)?;
        }
        Ok(())
    }

    fn find(&self, connection: &Connection, rows: RowKind, positions: Positions<'_>) -> Result<Vec<i64>> {
        let Cutoffs { payloads, keys, expired_until } = &self.pruned.cutoffs;
        let cutoff = if matches!(rows, RowKind::Messages) { keys } else { payloads };
        retention::prunable(
            connection,
            (rows, positions),
            (cutoff.as_ref(), *expired_until, self.store.now()),
            self.is_dry_run,
        )
    }

    /// Prunes one batch and returns its last key, or none when there is no more.
    fn next_keys(&mut self, after: &RawKey) -> Result<Option<RawKey>> {
        let Some(is_old) = self.pruned.cutoffs.keys.as_ref().map(|cutoff| cutoff.is_old_key(self.store.now())) else {
            return Ok(None);
        };
        let mut batch = self.store.read(|connection| keys::old_after(connection, after, &is_old))?;
        if batch.is_empty() {
            return Ok(None);
        }
        self.pruned.keys += if self.is_dry_run {
            batch.len()
        } else {
            self.save_mark()?;
            self.store.write_in_background(|tx| keys::delete_old(tx, &batch, &is_old))?
        } as u64;
        self.pruned.batches += 1;
        Ok(batch.pop())
    }
}

fn delete(tx: &Tx<'_>, rows: RowKind, positions: &[i64]) -> Result<()> {
    match rows {
        // Checks skip all that is older than what was pruned by age, and these may be only minutes old.
        RowKind::Expired => events::delete(tx, positions),
        RowKind::Events => events::note_pruned(tx, positions).and_then(|()| events::delete(tx, positions)),
        RowKind::Bodies => messages::delete_bodies(tx, positions),
        RowKind::Messages => {
            state::raise_pruned_until(tx, None, retention::newest_message(tx, positions, tx.now())?)?;
            messages::delete(tx, positions)?;
            marks::clamp_to_last_message(tx)
        }
    }
}
