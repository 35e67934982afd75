//! A batch from its request to its settlements. It does no I/O.

use std::collections::{HashMap, HashSet};
use std::iter::once;
use std::mem;

use super::job::{Batched, Member, Request};
use crate::clock::Millis;
use crate::dispatch::prepare::{Occasion, Unsent, prepare};
use crate::dispatch::settle::{NextState, Settlement};
use crate::outbox::endpoint::{Endpoint, Settings};
use crate::probe::planted_bug;
use crate::tables::attempts::{Blame, StatusKind};
use crate::tables::batches::{Regrouping, StoredBatch};
use crate::tables::deliveries::Progress;
use crate::transport::attempt::Attempt;
use crate::transport::{BatchRequest, Delivery};

/// What a failure means for a batch of several events, where that is not what it means for one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Refusal {
    /// The receiver took none, and some event is to blame.
    Halve,
    /// The receiver may have taken some, so only a person can send them again.
    Unknown,
}

impl Batched {
    /// Prepares each member, and sets aside those that cannot go, with the later ones of their lanes. The error is the
    /// lead's, if none can.
    pub(super) fn prepare(&mut self, lead: &mut Member, endpoint: &Endpoint, now: Millis) -> Result<Delivery, Unsent> {
        let (mut request, mut held, mut is_full) = (BatchRequest::new(&self.settings), HashSet::new(), false);
        let (mut going, mut failed_lead) = (Vec::new(), None);
        for (place, mut member) in once(lead.clone()).chain(mem::take(&mut self.rest)).enumerate() {
            let Member { delivery, event, shape } = &member;
            let added = match is_full || delivery.lane.is_some_and(|lane| held.contains(&lane)) {
                true => None,
                false => Some(
                    prepare(event, endpoint, Occasion::Due { delivery, shape, now })
                        .and_then(|it| Ok(request.add(it)?)),
                ),
            };
            member.event.row.payload = None;
            is_full |= added == Some(Ok(false));
            if added == Some(Ok(true)) {
                going.push(member);
                continue;
            }
            held.extend(member.delivery.lane);
            let unsent = added.and_then(Result::err);
            member.unstamp();
            self.set_aside.push(member.settlement(None, unsent.clone().map_or(NextState::Unchanged, NextState::from)));
            failed_lead = failed_lead.or(unsent.filter(|_| place == 0).map(|unsent| (member, unsent)));
        }
        match failed_lead.filter(|_| going.is_empty()) {
            Some((member, unsent)) => {
                // It is settled as the request's own, in no batch.
                self.set_aside.remove(0);
                *lead = member;
                (self.is_new, self.is_unsure) = (true, false);
                Err(unsent)
            }
            None => {
                *lead = going.remove(0);
                self.rest = going;
                Ok(request.finish())
            }
        }
    }

    pub(super) fn refusal(&self, attempt: &Attempt, settings: &Settings) -> Option<Refusal> {
        let is_inside = matches!(attempt.status_kind, StatusKind::SaidNo | StatusKind::QuarantineWhen);
        match attempt.blame {
            _ if self.rest.is_empty() => None,
            _ if is_inside && attempt.status.is_some_and(|status| settings.is_success(status)) => {
                Some(Refusal::Unknown)
            }
            Blame::Event if self.is_unsure => Some(Refusal::Unknown),
            Blame::Event => Some(Refusal::Halve),
            Blame::LikelyEvent if attempt.status == Some(400) && !self.is_unsure => Some(Refusal::Halve),
            _ => None,
        }
    }

    fn stored(&self, events: Vec<i64>, is_unsure: bool, is_half: bool) -> StoredBatch {
        StoredBatch { events, settings: serde_json::json!(self.settings).to_string(), is_unsure, is_half }
    }

    /// As it is saved before it leaves.
    pub(super) fn leaving(&self, lead: &Member) -> StoredBatch {
        self.stored(positions(once(lead).chain(&self.rest)), true, false)
    }

    fn regrouping(
        &self,
        lead: &Member,
        attempt: Option<&Attempt>,
        next: &NextState,
        is_halved: bool,
    ) -> Option<Regrouping> {
        let members = Vec::from_iter(once(lead).chain(&self.rest));
        let is_unsure = self.is_unsure || attempt.is_some_and(|attempt| attempt.may_have_acted);
        planted_bug!(ForgetTheBatch => return Some(Regrouping { number: self.number?, freed: positions(members), new: Vec::new() }));
        // Where it certainly had no effect, its events are free again, so that a backlog's rules reach them in an outage.
        let is_free = attempt.map_or(self.is_new, |it| {
            matches!(it.blame, Blame::Endpoint | Blame::Gone)
                && it.status_kind != StatusKind::RetryWhen
                && !self.is_half
        });
        let whole = |is_unsure| vec![self.stored(positions(members.iter().copied()), is_unsure, self.is_half)];
        let mut freed = Vec::from_iter(self.set_aside.iter().map(|it| it.delivery.key.event));
        let new = match next {
            NextState::Delivered { .. } => Vec::new(),
            _ if is_halved => halves(&members).map(|events| self.stored(events, false, true)).into(),
            // A person's retry sends the same bytes, and is their consent to its being halved.
            NextState::Quarantined(_) if is_unsure => whole(false),
            NextState::Waits { .. } | NextState::Unchanged if is_unsure || !is_free => whole(is_unsure),
            _ => {
                freed.extend(positions(members));
                Vec::new()
            }
        };
        Some(Regrouping { number: self.number?, freed, new })
    }
}

impl Request {
    /// Gives all of its deliveries the same next state, and the lead's progress.
    pub(super) fn settle(
        self,
        mut attempt: Option<Attempt>,
        next: NextState,
        is_halved: bool,
        out: &mut Vec<Settlement>,
    ) {
        let Self { lead, batch, .. } = self;
        let mut regrouping = None;
        if let Some(batch) = batch {
            // It may quote any of the events, and the erasure of one would miss the others' copies.
            if let Some(attempt) = attempt.as_mut().filter(|it| it.status.is_some() && !batch.rest.is_empty()) {
                attempt.excerpt = format!("(the answer to a batch of {} is not kept)", batch.rest.len() + 1);
            }
            regrouping = batch.regrouping(&lead, attempt.as_ref(), &next, is_halved).map(Box::new);
            out.extend(batch.set_aside);
            // From the back, so that none of a lane becomes due only to be ended next.
            for mut member in batch.rest.into_iter().rev() {
                let Progress { attempts, first_sent_at, .. } = member.delivery.progress;
                if attempt.is_some() {
                    member.delivery.progress = Progress { attempts, first_sent_at, ..lead.delivery.progress };
                }
                out.push(member.settlement(attempt.as_ref().map(Attempt::copy), next.clone()));
            }
        }
        out.push(Settlement { regrouping, ..lead.settlement(attempt, next) });
    }
}

fn positions<'a>(members: impl IntoIterator<Item = &'a Member>) -> Vec<i64> {
    members.into_iter().map(|member| member.delivery.key.event).collect()
}

/// Whole lanes, so that neither half waits for the other. A single lane is cut in the middle, and goes in order.
fn halves(members: &[&Member]) -> [Vec<i64>; 2] {
    let group = |member: &Member| member.delivery.lane.ok_or(member.delivery.key.event);
    let mut sizes = HashMap::<_, usize>::new();
    members.iter().for_each(|member| *sizes.entry(group(member)).or_default() += 1);
    let (mut halves, mut is_second, mut counted) = ([Vec::new(), Vec::new()], HashMap::new(), 0);
    for (place, member) in members.iter().enumerate() {
        let half = match sizes.len() {
            1 => place >= members.len() / 2,
            _ => *is_second.entry(group(member)).or_insert_with(|| {
                // The lane's middle decides, and the first and the last lane are then never on one side.
                let (start, size) = (counted, sizes[&group(member)]);
                counted += size;
                2 * start + size > members.len()
            }),
        };
        halves[usize::from(half)].push(member.delivery.key.event);
    }
    halves
}
