//! Which deliveries make up a batch.

use std::collections::{BTreeMap, HashMap};

use rusqlite::Connection;

use super::job::{Batched, Job};
use crate::outbox::endpoint::Batch;
use crate::tables::batches::{self, Regrouping, StoredBatch};
use crate::tables::deliveries::DeliveryKey;
use crate::tables::due::{self, DueDelivery};
use crate::tables::events;
use crate::{Result, Tx};

/// Takes a new batch out of `heads`, oldest first, with those that wait only for them and that `may_follow`. Returns it,
/// and whether it is full.
pub(super) fn new(
    connection: &Connection,
    heads: &mut BTreeMap<i64, DueDelivery>,
    settings: &Batch,
    mut may_follow: impl FnMut(&mut DueDelivery) -> Result<bool>,
) -> Result<(Vec<DueDelivery>, bool)> {
    // Those that are left over stay behind this batch, and so must not go into the next.
    let (mut members, mut followers, mut bytes) = (Vec::new(), BTreeMap::new(), 0);
    while members.len() < settings.max && bytes < settings.max_bytes {
        let is_head = heads.keys().next().is_some_and(|head| followers.keys().next().is_none_or(|it| head < it));
        let Some((_, member)) = (if is_head { &mut *heads } else { &mut followers }).pop_first() else {
            return Ok((members, false));
        };
        bytes += events::payload_bytes(connection, member.key.event)?;
        if let Some(mut next) = due::next_in_lane(connection, &member)?
            && next.batch.is_none()
            && may_follow(&mut next)?
        {
            followers.insert(next.key.event, next);
        }
        members.push(member);
    }
    Ok((members, true))
}

/// Those of a stored batch that can go: all, unless a person has ended or amended some.
pub(super) fn again(
    connection: &Connection,
    due: &DueDelivery,
    stored: &StoredBatch,
    is_taken: impl Fn(&DeliveryKey) -> bool,
) -> Result<Vec<DueDelivery>> {
    let (mut members, mut next_of_lane) = (Vec::new(), HashMap::new());
    for key in stored.events.iter().map(|&event| DeliveryKey { event, ..due.key }).filter(|key| !is_taken(key)) {
        let Some((member, is_head)) = due::pending(connection, key)? else { continue };
        if member.batch == due.batch && (is_head || next_of_lane.get(&member.lane) == Some(&Some(key))) {
            next_of_lane.insert(member.lane, due::next_in_lane(connection, &member)?.map(|next| next.key));
            members.push(member);
        }
    }
    Ok(members)
}

impl Batched {
    pub(super) fn new(settings: Batch, stored: Option<(i64, &StoredBatch)>) -> Self {
        let (is_unsure, is_half) = stored.map(|(_, it)| (it.is_unsure, it.is_half)).unwrap_or_default();
        let (number, rest, set_aside) = (stored.map(|(number, _)| number), Vec::new(), Vec::new());
        Self { number, settings, rest, set_aside, is_new: stored.is_none(), is_unsure, is_half }
    }
}

/// Saves a job's batch as one that may have left. Returns false if one of a new batch has ended since it was read.
pub(super) fn save(tx: &Tx<'_>, job: &mut Job) -> Result<bool> {
    let Some(batch) = &mut job.batch else { return Ok(true) };
    if let Some(number) = batch.number {
        return batches::mark_unsure(tx, number).and(Ok(true));
    }
    let (like, stored) = (job.lead.delivery.key, batch.leaving(&job.lead));
    let (number, open) = batches::add(tx, like, &stored)?;
    if open < stored.events.len() {
        return batches::regroup(tx, like, &Regrouping { number, freed: stored.events, new: Vec::new() })
            .and(Ok(false));
    }
    batch.number = Some(number);
    job.members_mut().for_each(|member| member.delivery.batch = Some(number));
    Ok(true)
}
