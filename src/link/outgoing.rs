//! From due deliveries to a batch, and from its acknowledgement to `delivered`.
//!
//! A delivery is written into the peer's log before it leaves, so the order of sending is on disk, and a peer that has
//! lost events is sent the log again from where it stands. New entries are added only once all before them are
//! acknowledged. So a pending delivery is never in the log twice, and no lease is needed.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use rusqlite::Connection;

use super::batch::{Batch, SentEvent};
use super::contracts::BatchContracts;
use crate::dispatch::shape::Shapes;
use crate::dispatch::tally::Tally;
use crate::limits::link::{BATCH_EVENTS, EVENT_BYTES, EVENT_FIELD_BYTES};
use crate::tables::attempts::{self, Blame};
use crate::tables::cause::Cause;
use crate::tables::deliveries::{self, DeliveryKey, DeliveryState};
use crate::tables::due::{self, Search};
use crate::tables::events::RoutedEvent;
use crate::tables::peer_log::{self, Entry, Side};
use crate::tables::peers::{self, Cursor, Peer};
use crate::tables::{endpoints, events, history, leases, pause, timers};
use crate::{Endpoint, Result, Store, Tx};

pub(super) struct Outgoing {
    pub(super) batch: Batch,
    /// The entry of the batch's last event.
    pub(super) last: Option<Entry>,
}

/// An entry that must not be sent, and why it is to be quarantined, if it is.
pub(super) type Unsendable = (Entry, Option<String>);

enum Found {
    Nothing,
    /// The peer has the whole log, and deliveries are due.
    Due,
    Unsendable(Vec<Unsendable>),
    Batch(Outgoing),
}

/// What follows `after`, which must be acknowledged: one event, and as many more as fit in `most_bytes`.
pub(super) fn next(
    store: &Store,
    endpoint: i64,
    run: i64,
    after: Cursor,
    most_bytes: usize,
) -> Result<Option<Outgoing>> {
    loop {
        let mut contracts = BatchContracts::default();
        let found =
            store.read(|connection| find(connection, &mut contracts, endpoint, after, most_bytes, store.now()))?;
        contracts.save(store)?;
        match found {
            Found::Nothing => return Ok(None),
            Found::Batch(outgoing) => return Ok(Some(outgoing)),
            Found::Due => store.write_in_background(|tx| append_due(tx, endpoint, run))?,
            Found::Unsendable(entries) => withdraw(store, endpoint, &entries)?,
        }
    }
}

fn find(
    connection: &Connection,
    contracts: &mut BatchContracts,
    endpoint: i64,
    after: Cursor,
    most_bytes: usize,
    now: i64,
) -> Result<Found> {
    let Some(peer) = peers::numbered(connection, endpoint)?.filter(|peer| !peer.is_paused) else {
        return Ok(Found::Nothing);
    };
    let end = peer_log::end(connection, endpoint)?;
    if after.number < end.number {
        return read_batch(connection, contracts, &peer, (after, end), most_bytes);
    }
    let is_due = due::is_any_due(connection, endpoint, now)?;
    Ok(if is_due && peer.acked.number >= end.number { Found::Due } else { Found::Nothing })
}

fn read_batch(
    connection: &Connection,
    contracts: &mut BatchContracts,
    peer: &Peer,
    (after, end): (Cursor, Cursor),
    most_bytes: usize,
) -> Result<Found> {
    let stored = endpoints::settings(connection, &peer.name)?.unwrap_or_default();
    let endpoint = Endpoint::from_stored(&peer.name, &stored);
    // What this build cannot read may say that the peer must not get something.
    endpoint.unreadable().map_or(Ok(()), Err)?;
    let (settings, only_alerts) = (endpoint.settings, pause::is_on(connection)?);
    // What a peer has lost cannot be taken out of the log, so not even an alert can pass it.
    if only_alerts && after.number < peer.acked.number {
        return Ok(Found::Nothing);
    }
    let entries = peer_log::entries(connection, peer.endpoint, (after.number, end.number), BATCH_EVENTS)?;
    let mut outgoing = Outgoing { batch: Batch { after, through: end, events: Vec::new() }, last: None };
    let (mut shapes, mut unsendable, mut held, mut bytes) = (Shapes::default(), Vec::new(), HashSet::new(), 0);
    // The receiver notes only the run that a batch ends in, so a batch stays within one.
    for entry in entries.iter().take_while(|entry| entry.cursor.run == entries[0].cursor.run) {
        let is_resent = entry.cursor.number <= peer.acked.number;
        let lane = entry.lane.map(|lane| (entry.key.replay, lane));
        let expected = if is_resent { DeliveryState::Delivered } else { DeliveryState::Pending };
        let event = match entry.state {
            _ if lane.is_some_and(|lane| held.contains(&lane)) => continue,
            state if state == expected => {
                let mut event = events::load(connection, entry.key.event)?;
                if only_alerts && !pause::lets_pass(entry.key, &event.event_type) {
                    Err(None)
                } else {
                    match contracts.apply(connection, (entry.key.event, &mut event), &settings, is_resent)? {
                        Ok(()) => render(connection, entry, event, &mut shapes)?.map_err(Some),
                        Err(reason) => Err(Some(reason)),
                    }
                }
            }
            _ => Err(None),
        };
        match event {
            Ok(event) if bytes > 0 && bytes + event.bytes() > most_bytes => break,
            Ok(event) => {
                bytes += event.bytes();
                outgoing.batch.events.push(event);
                outgoing.last = Some(*entry);
            }
            // It never counted as delivered.
            Err(None) if is_resent => {}
            Err(Some(reason)) if is_resent => {
                tracing::warn!(endpoint = peer.name, reason, "an event that the peer has lost cannot be sent again");
            }
            Err(reason) => {
                held.extend(lane);
                unsendable.push((*entry, reason));
            }
        }
        outgoing.batch.through = entry.cursor;
    }
    Ok(if unsendable.is_empty() { Found::Batch(outgoing) } else { Found::Unsendable(unsendable) })
}

/// The inner error is a reason for quarantine.
fn render(
    connection: &Connection,
    entry: &Entry,
    mut routed: RoutedEvent,
    shapes: &mut Shapes,
) -> Result<Result<SentEvent, String>> {
    let delivery = match routed.render(&shapes.get(connection, entry.format, entry.template)?) {
        Ok(delivery) => delivery,
        Err(reason) => return Ok(Err(reason)),
    };
    let trace = delivery.traceparent.map(|trace| ("traceparent".to_owned(), trace));
    let event = SentEvent {
        id: delivery.id,
        event_type: delivery.event_type,
        version: delivery.version,
        time: routed.created_at,
        origin: routed.origin,
        aggregate: delivery.aggregate,
        sequence: delivery.sequence.and_then(|sequence| sequence.try_into().ok()),
        correlation_id: delivery.correlation_id,
        is_ordered: entry.lane.is_some(),
        content_type: delivery.content_type,
        headers: delivery.headers.into_iter().chain(trace).collect(),
        body: delivery.body,
    };
    Ok(if event.body.len() > EVENT_BYTES {
        Err(format!("it has {} bytes, and a link carries at most {EVENT_BYTES}", event.body.len()))
    } else if event.field_bytes() > EVENT_FIELD_BYTES {
        Err(format!("its labels and headers are over the {EVENT_FIELD_BYTES} bytes that a link carries"))
    } else {
        Ok(event)
    })
}

/// Appends the due deliveries and those that wait only for them, oldest first, and replays last.
fn append_due(tx: &Tx<'_>, endpoint: i64, run: i64) -> Result<()> {
    let end = peer_log::end(tx, endpoint)?;
    if peers::numbered(tx, endpoint)?.is_none_or(|peer| peer.acked.number < end.number) {
        return Ok(());
    }
    let mut next = BinaryHeap::new();
    for is_replay in [false, true] {
        for search in [Search::Retries(tx.now()), Search::UntriedFrom(0)] {
            let until = next.len() + BATCH_EVENTS;
            due::scan(tx, (endpoint, is_replay), search, |delivery| {
                next.push(Reverse((is_replay, delivery.key, delivery.lane)));
                Ok(next.len() < until)
            })?;
        }
    }
    let mut at = Cursor { run, ..end };
    while at.number < end.number + BATCH_EVENTS as i64
        && let Some(Reverse((is_replay, key, lane))) = next.pop()
    {
        // Only a delayed event can be cancelled, and that has no lane.
        if lane.is_none() && is_cancelled(tx, key)? {
            continue;
        }
        at.number += 1;
        peer_log::append(tx, at, key)?;
        let follower = lane.map(|lane| peer_log::next_in_lane(tx, key, lane)).transpose()?.flatten();
        next.extend(follower.map(|key| Reverse((is_replay, key, lane))));
    }
    if at.number > end.number { peer_log::advance(tx, endpoint, Side::Sent, at) } else { Ok(()) }
}

/// If it is not, no cancel can stop it from now on.
fn is_cancelled(tx: &Tx<'_>, key: DeliveryKey) -> Result<bool> {
    if !timers::needs_release(tx, key.event)? {
        return Ok(false);
    }
    timers::release(tx, key.event)?;
    timers::end_if_cancelled(tx, key)
}

/// Takes entries out of the log, so that no acknowledgement can count them as delivered. Later ones of their lanes go
/// too, and come back when it is their turn.
pub(super) fn withdraw(store: &Store, endpoint: i64, entries: &[Unsendable]) -> Result<()> {
    store.write_in_background(|tx| {
        let Some(Peer { name, acked, .. }) = peers::numbered(tx, endpoint)? else { return Ok(()) };
        let settings = Endpoint::from_stored(&name, &endpoints::settings(tx, &name)?.unwrap_or_default()).settings;
        let mut tally = Tally::default();
        for (entry, reason) in entries {
            peer_log::withdraw(tx, entry, acked.number)?;
            if let Some(reason) = reason
                && deliveries::quarantine(tx, entry.key, &Cause::Unsendable.because(reason), settings.holds_lanes())?
            {
                tracing::error!(endpoint = name, reason, "quarantined; see `sealpost quarantine list`");
                tally.flow(entry.flow).quarantines += 1;
            }
        }
        tally.save(tx)
    })
}

/// Marks the log as delivered up to `through`, which is past what the peer had acknowledged.
pub(super) fn settle(tx: &Tx<'_>, peer: &Peer, through: Cursor) -> Result<()> {
    let entries = peer_log::entries(tx, peer.endpoint, (peer.acked.number, through.number), usize::MAX)?;
    let (mut tally, now) = (Tally::default(), tx.now());
    for &Entry { key, lane, flow, since, .. } in &entries {
        if !deliveries::deliver(tx, key, lane, 1, (now, None, 0))? {
            // It was skipped, amended or cancelled while in flight. The record shows that it arrived all the same.
            attempts::record(tx, key, 1, (now, 0), (Blame::Accepted, None, ""))?;
        } else if key.replay == 0 {
            tally.flow(flow).delivered += 1;
            tally.note(flow, now, history::bucket(now - since));
        }
    }
    tally.save(tx)?;
    leases::count_accepted(tx, peer.endpoint, entries.len())?;
    peers::set_acked(tx, peer.endpoint, through)
}
