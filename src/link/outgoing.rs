//! From due deliveries to a batch, and from its acknowledgement to `delivered`.
//!
//! A delivery is written into the peer's log before it leaves, so the order of sending is on disk, and a peer that has
//! lost events is sent the log again from where it stands. New entries are added only once all before them are
//! acknowledged. So a pending delivery is never in the log twice, and no lease is needed.

use std::collections::HashSet;

use rusqlite::Connection;

use super::batch::{Batch, SentEvent};
use super::order::{self, endpoint_of};
use crate::clock::{Clock, Millis};
use crate::dispatch::backlog::Rules;
use crate::dispatch::event::{Loader, OutgoingEvent};
use crate::dispatch::prepare::{Occasion, Unsent, prepare};
use crate::dispatch::release;
use crate::dispatch::render::Shape;
use crate::dispatch::settle::{self, NextState, Settlement};
use crate::limits::link::BATCH_EVENTS;
use crate::tables::deliveries::DeliveryState;
use crate::tables::peer_log::{self, Entry};
use crate::tables::peers::{self, LogOffset, Peer};
use crate::tables::{due, leases, mirrors, pause};
use crate::transport::attempt::Attempt;
use crate::{Endpoint, Result, Store, Tx};

pub(super) struct Outgoing {
    pub(super) batch: Batch,
    /// The entry of the batch's last event.
    pub(super) last: Option<Entry>,
}

pub(super) enum NextBatch {
    Nothing,
    /// It has an event whose contract has yet to be judged, and the caller cannot wait for that now.
    Unjudged,
    Ready(Box<Outgoing>),
}

impl NextBatch {
    pub(super) fn ready(self) -> Option<Outgoing> {
        if let Self::Ready(outgoing) = self { Some(*outgoing) } else { None }
    }
}

enum Found {
    Nothing,
    /// The peer has the whole log, and deliveries or a snapshot are due.
    Due,
    Entries(Box<Page>),
}

/// A stretch of a peer's log, read and not yet prepared.
struct Page {
    endpoint: Endpoint,
    /// The entries up to this one were acknowledged once, so the peer has lost those of them that it asks for.
    acked: i64,
    end: LogOffset,
    /// With no event where the delivery must not be sent, as when it was skipped after it was logged.
    entries: Vec<(Entry, Option<(OutgoingEvent, Shape)>)>,
}

/// What follows `after`, which must be acknowledged: one event, and as many more as fit in `most_bytes`.
pub(super) fn next(
    store: &Store,
    (endpoint, run): (i64, i64),
    after: LogOffset,
    most_bytes: usize,
    may_judge: bool,
) -> Result<NextBatch> {
    loop {
        let mut page = match store.read(|connection| find(connection, endpoint, after, most_bytes, store.clock()))? {
            Found::Nothing => return Ok(NextBatch::Nothing),
            Found::Due if order::append(store, endpoint, run)? => continue,
            Found::Due => return Ok(NextBatch::Nothing),
            Found::Entries(page) => page,
        };
        let unsent = page.entries.iter_mut().filter(|(entry, _)| entry.offset.number > page.acked);
        let unsent: Vec<_> = unsent.filter_map(|(entry, it)| Some((&entry.delivery, &mut it.as_mut()?.0))).collect();
        if !may_judge && unsent.iter().any(|(_, event)| event.awaits_judgement()) {
            return Ok(NextBatch::Unjudged);
        }
        release::due_timers(store, unsent.into_iter())?;
        let (outgoing, withdrawn, settlements) = page.prepare(after, most_bytes, store.now());
        if !settlements.is_empty() {
            withdraw(store, endpoint, &withdrawn, &settlements)?;
        }
        if withdrawn.is_empty() {
            return Ok(NextBatch::Ready(Box::new(outgoing)));
        }
    }
}

fn find(connection: &Connection, endpoint: i64, after: LogOffset, most_bytes: usize, clock: &Clock) -> Result<Found> {
    let Some(peer) = peers::numbered(connection, endpoint)?.filter(|peer| !peer.is_paused) else {
        return Ok(Found::Nothing);
    };
    let end = peer_log::end(connection, endpoint)?;
    if after.number < end.number {
        return read_page(connection, &peer, (after, end), most_bytes, clock);
    }
    let now = clock.now();
    let is_due = due::is_any_due(connection, endpoint, now)? || mirrors::next(connection, endpoint, now)?.is_some();
    Ok(if is_due && peer.acked.number >= end.number { Found::Due } else { Found::Nothing })
}

fn read_page(
    connection: &Connection,
    peer: &Peer,
    (after, end): (LogOffset, LogOffset),
    most_bytes: usize,
    clock: &Clock,
) -> Result<Found> {
    let (endpoint, acked, only_alerts) = (endpoint_of(connection, peer)?, peer.acked.number, pause::is_on(connection)?);
    // What this build cannot read may say that the peer must not get something.
    endpoint.unreadable().map_or(Ok(()), Err)?;
    // What a peer has lost cannot be taken out of the log, so not even an alert can pass it.
    if only_alerts && after.number < acked {
        return Ok(Found::Nothing);
    }
    let logged = peer_log::entries(connection, peer.endpoint, (after.number, end.number), BATCH_EVENTS)?;
    let (mut loader, mut entries, mut bytes) = (Loader::default(), Vec::new(), 0);
    let mut rules = Rules::of(&endpoint.settings);
    // The receiver notes only the run that a batch ends in, so a batch stays within one.
    for entry in logged.iter().take_while(|entry| entry.offset.run == logged[0].offset.run) {
        let expected = if entry.offset.number <= acked { DeliveryState::Delivered } else { DeliveryState::Pending };
        let (mut delivery, mut sendable) = (entry.delivery, None);
        if entry.state == expected {
            if expected == DeliveryState::Pending {
                rules.judge(connection, clock, &mut delivery)?;
            }
            let event = loader.event_of(connection, &delivery)?;
            let is_erased = expected == DeliveryState::Delivered && event.row.payload.is_none();
            if !is_erased && (!only_alerts || pause::lets_pass(delivery.key, &event.row.envelope.event_type)) {
                bytes += event.row.payload_bytes();
                sendable = Some((event, loader.shape(connection, delivery.format, delivery.template)?));
            }
        }
        entries.push((Entry { delivery, ..*entry }, sendable));
        if bytes > most_bytes {
            break;
        }
    }
    Ok(Found::Entries(Box::new(Page { endpoint, acked, end, entries })))
}

impl Page {
    /// The batch, which may leave only if no entry is to be withdrawn; those entries; and what is to be written down.
    fn prepare(self, after: LogOffset, most_bytes: usize, now: Millis) -> (Outgoing, Vec<Entry>, Vec<Settlement>) {
        let mut outgoing = Outgoing { batch: Batch { after, through: self.end, events: Vec::new() }, last: None };
        let (mut withdrawn, mut settlements, mut held, mut bytes) = (Vec::new(), Vec::new(), HashSet::new(), 0);
        for (mut entry, sendable) in self.entries {
            let (delivery, is_lost) = (entry.delivery, entry.offset.number <= self.acked);
            let lane = delivery.lane.map(|lane| (delivery.key.replay, lane));
            if lane.is_some_and(|lane| held.contains(&lane)) {
                continue;
            }
            let prepared = sendable.as_ref().map(|(event, shape)| {
                let due = Occasion::Due { delivery: &delivery, shape, now };
                let request = prepare(event, &self.endpoint, if is_lost { Occasion::Lost(shape) } else { due })?;
                Ok(SentEvent::new(&event.row.envelope, request, lane.is_some()))
            });
            let judgement = sendable.and_then(|(event, _)| event.new_judgement());
            let settlement =
                |next| Settlement { judgement: judgement.clone(), ..Settlement::new(delivery, None, next) };
            match prepared {
                Some(Ok(event)) if bytes > 0 && bytes + event.bytes() > most_bytes => break,
                Some(Ok(event)) => {
                    bytes += event.bytes();
                    outgoing.batch.events.push(event);
                    outgoing.last = Some(entry);
                    settlements.extend(judgement.is_some().then(|| settlement(NextState::Unchanged)));
                }
                Some(Err(Unsent::Quarantined(reason))) if is_lost => {
                    let reason = reason.cause.because(format_args!("the peer has lost it, and {}", reason.text));
                    entry.delivery.lane = None;
                    withdrawn.push(entry);
                    settlements.push(settlement(NextState::Lost(reason)));
                }
                // It never counted as delivered, or has been erased.
                _ if is_lost => {}
                unsent => {
                    let next = unsent.and_then(Result::err).map_or(NextState::Unchanged, NextState::from);
                    if matches!(next, NextState::Quarantined(_)) && !self.endpoint.settings.holds_lanes() {
                        entry.delivery.lane = None;
                    } else {
                        held.extend(lane);
                    }
                    withdrawn.push(entry);
                    settlements.push(settlement(next));
                }
            }
            outgoing.batch.through = entry.offset;
        }
        (outgoing, withdrawn, settlements)
    }
}

/// Takes entries out of the log, so that no acknowledgement can count them as delivered, and settles. Later ones of
/// their lanes go too, and come back when it is their turn.
pub(super) fn withdraw(store: &Store, endpoint: i64, entries: &[Entry], settlements: &[Settlement]) -> Result<()> {
    store.write_in_background(|tx| {
        let Some(peer) = peers::numbered(tx, endpoint)? else { return Ok(()) };
        entries.iter().try_for_each(|entry| peer_log::withdraw(tx, entry, peer.acked.number))?;
        settle::settle(tx, &endpoint_of(tx, &peer)?, settlements)
    })
}

/// Settles the log as delivered up to `through`, which is past what the peer had acknowledged.
pub(super) fn acknowledge(tx: &Tx<'_>, peer: &Peer, through: LogOffset) -> Result<()> {
    let entries = peer_log::entries(tx, peer.endpoint, (peer.acked.number, through.number), usize::MAX)?;
    let delivered = |Entry { mut delivery, .. }| {
        delivery.progress.attempts += 1;
        Settlement::new(delivery, Some(Attempt::accepted(tx.now())), NextState::Delivered { ends_outage: false })
    };
    let settlements: Vec<_> = entries.into_iter().map(delivered).collect();
    settle::settle(tx, &endpoint_of(tx, peer)?, &settlements)?;
    leases::count_accepted(tx, peer.endpoint, settlements.len())?;
    peers::set_acked(tx, peer.endpoint, through)
}
