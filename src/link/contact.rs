//! What either side does with what the other has said: compares their histories, stores the batch, settles its own.
//!
//! A side has gone back in time if the other knows something of it that its file does not. The other learnt that from
//! a commit, so no race and no clock can cause a false alarm. The side that finds it says so, and the other alerts.

use rusqlite::Connection;

use super::batch::Batch;
use super::exchange::{State, number_from, random_number};
use super::frame::KeyId;
use super::incoming::Incoming;
use super::outgoing;
use crate::clock::{self, Millis};
use crate::limits::link::{HUB_CONTACT_WRITE, MACHINES, RUNS_TOLD};
use crate::limits::{BOX_CONTACT_WRITE, SNAPSHOT_REST};
use crate::outbox::endpoint::stored;
use crate::probe::{kill_point, planted_bug};
use crate::tables::peer_log::{self, BRANCH_BITS, Side};
use crate::tables::peers::{self, Contact, LogOffset, Peer, Report};
use crate::tables::{mirrors, state};
use crate::{Result, Store, Tx, ops, text};

/// What the other side has said, in a request or an answer that is authentic and no replay.
pub(super) struct Heard<'a> {
    pub(super) state: &'a State,
    pub(super) batch: Option<Batch>,
    pub(super) from: Speaker,
}

pub(super) enum Speaker {
    /// A box acknowledges the hub's log through `State::have`, in its next request.
    Box { machine: i64, report: Report },
    /// A hub acknowledges only the request's own batch: `stored` is that batch's end, if it is on the hub's disk.
    Hub { stored: Option<LogOffset> },
}

pub(super) struct Comparison {
    /// The last entry of this file's log that the other side is known to have.
    pub(super) common: LogOffset,
    /// The runs of which it has more than this file has written, which shows that this file has lost their ends.
    overtaken_runs: Vec<i64>,
    /// Changes when this file is found to have gone back in time. The same evidence gives the same number.
    rewind: i64,
}

impl Comparison {
    /// Chooses the run that this process writes under, if it has none yet (0) or must not go on with it.
    pub(super) fn renew_run(&self, store: &Store, run: &mut i64) -> Result<()> {
        // A restored VM snapshot still has its old run in memory, and would give that run's numbers out again.
        if *run == 0 || self.overtaken_runs.contains(run) {
            let (_, origin) = store.read(state::origin)?;
            let branch = number_from(&format!("{origin} {}", self.rewind)) & BRANCH_BITS;
            // The run whose lower bits are all zero stands for the branch's folded ones.
            *run = branch | (random_number(store) & !BRANCH_BITS).max(1);
        }
        Ok(())
    }
}

/// What to tell a peer, which last said that it had been acknowledged up to `their_acked`.
pub(super) fn state(connection: &Connection, peer: &Peer, their_acked: LogOffset, now: Millis) -> Result<State> {
    let mut have = peer_log::latest(connection, peer.endpoint, Side::Received, RUNS_TOLD)?;
    // A peer that was restored from an old image knows none of those runs, so also name the one at which it stands.
    let number = peer_log::reached(connection, peer.endpoint, Side::Received, their_acked)?;
    if number > 0 && have.iter().all(|offset| offset.run != their_acked.run) {
        have.push(LogOffset { number, ..their_acked });
    }
    let software_version = env!("CARGO_PKG_VERSION").to_owned();
    let mirrors = mirrors::names(connection, peer.endpoint)?;
    Ok(State { software_version, time: now, acked: peer.acked, have, rewind: peer.contact.own_rewind, mirrors })
}

/// Returns the comparison and whether the batch was stored, or `None` if no peer has that key any more. On an idle link
/// it seldom writes.
pub(super) fn take_in(store: &Store, key_id: KeyId, mut heard: Heard<'_>) -> Result<Option<(Comparison, bool)>> {
    let batch = heard.batch.take();
    let seen = store.read(|connection| {
        let Some(peer) = peers::with_key(connection, key_id)? else { return Ok(None) };
        let comparison = compare(connection, &peer, heard.state)?;
        let contact = heard.contact(connection, &peer, &comparison, store.now())?;
        let is_news = heard.acknowledges(&peer, &comparison).is_some() || is_news(&peer, &contact);
        Ok(Some((peer, comparison, is_news)))
    })?;
    let Some((peer, comparison, is_news)) = seen else { return Ok(None) };
    if !is_news && batch.is_none() {
        return Ok(Some((comparison, false)));
    }
    let settings = || store.read(|connection| stored::settings(connection, &peer.name));
    let incoming = batch.map(|batch| settings().map(|it| Incoming::new(batch, (&peer, &it), &heard.state.mirrors)));
    let incoming = incoming.transpose()?;
    let taken = store.write_in_background(|tx| {
        let Some(mut peer) = peers::with_key(tx, key_id)? else { return Ok(None) };
        let comparison = compare(tx, &peer, heard.state)?;
        let contact = heard.contact(tx, &peer, &comparison, tx.now())?;
        if contact.own_rewind != peer.contact.own_rewind {
            tracing::info!(peer = peer.name, "this file has gone back in time or is a copy; catching up");
        }
        renew_snapshots(tx, &peer, &contact)?;
        peers::set_contact(tx, peer.endpoint, &contact)?;
        peer.contact = contact;
        if let Some(through) = heard.acknowledges(&peer, &comparison) {
            outgoing::acknowledge(tx, &peer, through)?;
        }
        let is_stored = incoming.map_or(Ok(false), |incoming| incoming.store(tx, &peer))?;
        Ok(Some((comparison, is_stored)))
    })?;
    if let Some((_, true)) = taken {
        kill_point!(BeforeAcknowledgingPeer);
    }
    Ok(taken)
}

/// What either side has lost may have been pruned since, so the peer is sent its mirrors anew. So it is after it has
/// skipped a change.
fn renew_snapshots(tx: &Tx<'_>, peer: &Peer, new: &Contact) -> Result<()> {
    let old = &peer.contact;
    let [skipped_before, skipped] = [old, new].map(|it| it.report.as_ref().and_then(|report| report.skipped_at));
    if skipped.is_some() && skipped != skipped_before {
        mirrors::restart(tx, Some(peer.endpoint), None)?;
        // So that a box cannot keep its hub busy with snapshots.
        mirrors::hold(tx, peer.endpoint, None)?;
    }
    // Two copies of a box would each seem to go back at every exchange.
    if (new.own_rewind != old.own_rewind || ![0, old.peer_rewind].contains(&new.peer_rewind))
        && !ops::peers::is_cloned(peer, tx.now())
    {
        mirrors::restart(tx, Some(peer.endpoint), None)?;
        if old.rewound_at.is_some_and(|at| (tx.now() - at).abs() < clock::millis(SNAPSHOT_REST)) {
            mirrors::hold(tx, peer.endpoint, None)?;
        }
    }
    Ok(())
}

fn compare(connection: &Connection, peer: &Peer, theirs: &State) -> Result<Comparison> {
    let (mut common, mut overtaken) = (LogOffset::default(), Vec::new());
    for offset in &theirs.have {
        // A run is written by one process to one file, so up to the lower of the two ends the logs are the same.
        let written = peer_log::reached(connection, peer.endpoint, Side::Sent, *offset)?;
        if written.min(offset.number) > common.number {
            common = LogOffset { number: written.min(offset.number), ..*offset };
        }
        overtaken.extend((offset.number > written).then_some(*offset));
    }
    planted_bug!(IgnoreRewind => common = if peer.acked.number > common.number { peer.acked } else { common });
    // Only their latest run counts. One that this file lost stays in their list until newer ones push it out, and would
    // report the same rewind again.
    let lost_sent = overtaken.first().filter(|offset| theirs.have.first() == Some(*offset));
    let received = peer_log::reached(connection, peer.endpoint, Side::Received, theirs.acked)?;
    let lost_received = Some(&theirs.acked).filter(|acked| received < acked.number);
    let rewind = lost_sent
        .or(lost_received)
        .map_or(peer.contact.own_rewind, |lost| number_from(&format!("{} {}", lost.run, lost.number)));
    Ok(Comparison { common, overtaken_runs: overtaken.iter().map(|offset| offset.run).collect(), rewind })
}

impl Heard<'_> {
    /// How far this file's log is now acknowledged, if that is further than before.
    fn acknowledges(&self, peer: &Peer, comparison: &Comparison) -> Option<LogOffset> {
        let through = match self.from {
            Speaker::Box { .. } => Some(comparison.common),
            Speaker::Hub { stored } => stored,
        };
        through.filter(|through| through.number > peer.acked.number)
    }

    fn contact(&self, connection: &Connection, peer: &Peer, comparison: &Comparison, now: Millis) -> Result<Contact> {
        let mut contact = Contact {
            at: Some(now),
            software_version: Some(text::excerpt(self.state.software_version.as_bytes())),
            clock_error: Some(self.state.time.saturating_sub(now)),
            own_rewind: comparison.rewind,
            peer_rewind: self.state.rewind,
            ..peer.contact.clone()
        };
        if ![0, peer.contact.peer_rewind].contains(&self.state.rewind) {
            (contact.rewound_at, contact.keys_pruned_until) = (Some(now), state::pruned_until(connection)?.1);
        }
        if let Speaker::Box { machine, ref report } = self.from {
            contact.report = Some(report.clone());
            // A reboot changes a box's number for good. So if an earlier number calls again, two copies are taking turns.
            if contact.machines.iter().skip(1).any(|known| *known == machine) {
                contact.cloned_at = Some(now);
            }
            contact.machines.retain(|known| *known != machine);
            contact.machines.insert(0, machine);
            contact.machines.truncate(MACHINES);
        }
        Ok(contact)
    }
}

/// Whether a contact is worth a write: something other than its times has changed, or the stored one is old.
fn is_news(peer: &Peer, contact: &Contact) -> bool {
    let lasting = |contact: &Contact| Contact {
        at: None,
        clock_error: None,
        report: contact.report.clone().map(|report| Report { oldest_seconds: 0, ..report }),
        ..contact.clone()
    };
    let interval = if peer.hub.is_some() { BOX_CONTACT_WRITE } else { HUB_CONTACT_WRITE };
    let is_recent = |(then, now): (Millis, Millis)| (0..clock::millis(interval)).contains(&(now - then));
    !peer.contact.at.zip(contact.at).is_some_and(is_recent) || lasting(&peer.contact) != lasting(contact)
}
