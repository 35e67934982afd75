//! The snapshot of a mirrored table, for one peer.
//!
//! The link asks for each step when the peer has all that went before. So a box that is off costs nothing, and a live
//! event waits behind one batch at most. As in a backfill, a row is read in the transaction that queues it.

use super::backfill::{Backfill, Walk, check};
use crate::dispatch::event::Loader;
use crate::dispatch::prepare::{self, Unsent};
use crate::dispatch::tally::Tally;
use crate::dispatch::{mirror, route};
use crate::outbox::endpoint::Settings;
use crate::outbox::endpoint::stored::{self, StoredEndpoints};
use crate::probe::{kill_point, planted_bug};
use crate::tables::backfills::KeyPart;
use crate::tables::deliveries::{self, DeliveryKey, LanePosition, MirroredAs, NewDelivery};
use crate::tables::mirrors::{self, Mirror, SnapshotStage, TARGET};
use crate::tables::{events, flows, peers, state};
use crate::{Error, Result, Store, Tx, limits};

struct Step<'a> {
    tx: &'a Tx<'a>,
    number: i64,
    peer: &'a str,
    settings: &'a Settings,
    walk: Walk,
    loader: Loader,
    tally: Tally,
    queued: usize,
}

impl Store {
    /// Takes the peer's snapshots on by about one batch, in short transactions.
    pub(crate) fn continue_snapshots(&self, number: i64) -> Result<()> {
        let mut queued = 0;
        for _ in 0..limits::link::SNAPSHOT_SLICES {
            if queued >= limits::BACKFILL_ROWS || self.read(|file| mirrors::next(file, number, self.now()))?.is_none() {
                break;
            }
            route::catch_up(self)?;
            queued += self.write_in_background(|tx| step(tx, number))?;
        }
        Ok(())
    }
}

/// Returns how many deliveries it has queued.
fn step(tx: &Tx<'_>, number: i64) -> Result<usize> {
    let Some(mut mirror) = mirrors::next(tx, number, tx.now())? else { return Ok(0) };
    // Each change that the table shows is then ahead of the snapshot in its lane.
    route::to_end(tx)?;
    let peer = &peers::numbered(tx, number)?.map(|peer| peer.name).unwrap_or_default();
    let settings = &stored::settings(tx, peer)?;
    let stepped = Walk::read(tx, &Backfill::of(&mirror.table), &[]).and_then(|walk| {
        let mut step =
            Step { tx, number, peer, settings, walk, loader: Loader::default(), tally: Tally::default(), queued: 0 };
        step.advance(&mut mirror)?;
        step.tally.save(tx).and(Ok(step.queued))
    });
    match stepped {
        Err(error @ (Error::Invalid { .. } | Error::NotFound { .. })) => {
            mirrors::hold(tx, number, Some((&mirror.table, &error.one_line()))).and(Ok(0))
        }
        queued => mirrors::save(tx, number, &mirror).and(queued),
    }
}

impl Step<'_> {
    fn advance(&mut self, mirror: &mut Mirror) -> Result<()> {
        if mirror.stage == SnapshotStage::Wanted || mirror.walk != self.walk.name {
            mirror.marker = Some(self.add_marker("started")?);
            (mirror.stage, mirror.walk, mirror.last_key) = (SnapshotStage::Walking, self.walk.name.clone(), Vec::new());
            return Ok(());
        }
        let keys = self.walk.rows.keys_after(self.tx, &mirror.last_key)?;
        if keys.is_empty() {
            // At the end the box drops the rows that it has not had, and a mistyped filter quarantines them all.
            if mirrors::has_quarantine(self.tx, self.number, &self.walk.capture.name)? {
                let hint = format!("retry or skip them: sealpost quarantine list --endpoint {}", self.peer);
                return Err(Error::invalid("rows of it are in quarantine", hint));
            }
            (mirror.marker, mirror.stage) = (Some(self.add_marker("finished")?), SnapshotStage::Done);
        }
        let clock = self.tx.store().clock();
        let (started, flow) = (clock.elapsed(), self.flow("snapshot")?);
        for key in keys {
            self.add_row(&key, flow)?;
            mirror.last_key = key;
            if clock.elapsed() - started >= limits::BACKFILL_SLICE {
                break;
            }
        }
        kill_point!(Snapshot);
        Ok(())
    }

    /// A box drops rows at the end, so neither marker is sent while the capture would miss rows or their changes.
    fn add_marker(&mut self, what: &str) -> Result<i64> {
        let (capture, what) = (super::find(self.tx, &self.walk.capture.table)?, format!("snapshot_{what}"));
        let (event_type, rows) = (format!("{}.{what}", capture.name), format!("{}.snapshot", capture.name));
        let payload = serde_json::json!({ "table": capture.table }).to_string();
        check(self.tx, capture, &rows, &[self.peer.to_owned()])?;
        let position = self.append(|tx| mirrors::add_marker(tx, &event_type, &payload))?;
        self.add(position, self.flow(&what)?, None, MirroredAs::Marker).and(Ok(position))
    }

    fn add_row(&mut self, key: &[KeyPart], flow: i64) -> Result<()> {
        let (tx, settings) = (self.tx, self.settings);
        let Some((id, payload)) = self.walk.rows.read(tx, key)? else { return Ok(()) };
        let position = match mirrors::shared_snapshot(tx, self.number, (&self.walk.capture.name, &id, &payload))? {
            Some(shared) => shared,
            None => self.append(|tx| self.walk.rows.emit(tx, key, Some(TARGET)))?,
        };
        let (row, flaw) = events::aggregate_and_flaw(tx, position)?;
        let unsent = match flaw {
            Some(flaw) => Some(flaw.into()),
            None if settings.when.is_some() => prepare::filter(&self.loader.event(tx, position)?, settings).err(),
            None => None,
        };
        let (unsent, mirrored_as) = match row {
            Some(row) => mirror::follow_row(tx, (self.number, row), "snapshot", unsent)?,
            None => (unsent, None),
        };
        planted_bug!(SnapshotSkipsRows => if position % 4 == 0 { return Ok(()) });
        if unsent != Some(Unsent::Filtered) {
            let key = self.add(position, flow, row, mirrored_as.unwrap_or(MirroredAs::Snapshot))?;
            if let Some(Unsent::Quarantined(reason)) = unsent {
                self.tally.flow(flow).quarantines += 1;
                deliveries::quarantine(tx, key, &reason, settings.holds_lanes())?;
            }
        }
        Ok(())
    }

    /// Routes the event that `emit` adds to the log, which no endpoint takes, and returns its position.
    fn append(&self, emit: impl FnOnce(&Tx<'_>) -> Result<()>) -> Result<i64> {
        emit(self.tx)?;
        route::batch(self.tx, &StoredEndpoints::new(), None)?;
        Ok(state::log_ends(self.tx)?.1)
    }

    fn flow(&self, what: &str) -> Result<i64> {
        let name = &self.walk.capture.name;
        flows::number(self.tx, self.number, &format!("{name}.{what}"), if what == "snapshot" { name } else { "" })
    }

    fn add(&mut self, event: i64, flow: i64, row: Option<i64>, mirrored_as: MirroredAs) -> Result<DeliveryKey> {
        let (key, format) = (DeliveryKey { event, endpoint: self.number, replay: 0 }, self.settings.body);
        let (place, mirrored_as) = (row.map(|aggregate| LanePosition { aggregate, rank: event }), Some(mirrored_as));
        let created_at = self.tx.now();
        self.tally.flow(flow).routed += 1;
        self.queued += 1;
        let new = NewDelivery { key, flow, format, template: None, place, created_at, delay: None, mirrored_as };
        deliveries::add(self.tx, &new).and(Ok(key))
    }
}
