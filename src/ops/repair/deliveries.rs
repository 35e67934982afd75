//! Repairing deliveries: choose them on a snapshot, then change each that is still as it was seen.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::batches::{self, stored_reason};
use super::selection::Selection;
use super::{Action, Amendment, Repair, Repaired, amend, group, obstacles};
use crate::dispatch::{renew, route};
use crate::error::Remedy;
use crate::ops::{Fingerprint, words};
use crate::outbox::endpoint::stored::{self, StoredEndpoints};
use crate::tables::batches::is_in_unsure_batch;
use crate::tables::cause::Cause;
use crate::tables::deliveries::DeliveryState::{Amended, Pending, Quarantined, Skipped};
use crate::tables::deliveries::{self, DeliveryState};
use crate::tables::endpoints::end_envelope_hold;
use crate::tables::selections::deliveries::{Selected, details};
use crate::tables::{mirrors, state};
use crate::{Actor, Error, Result, Store, Tx};

impl Store {
    /// What [`repair`](Self::repair) would do now.
    ///
    /// # Errors
    ///
    /// Those that [`repair`](Self::repair) would give, but for [`Error::Changed`].
    pub fn plan_repair(&self, selection: &Selection, repair: &Repair) -> Result<Repaired> {
        Ok(self.choose_deliveries(selection, repair)?.1)
    }

    /// Retries, skips or amends the selected deliveries, and says so in the audit log.
    ///
    /// If one of the ids cannot be repaired, nothing is. A filter repairs what it can, and reports the rest.
    /// A request that is in flight cannot be called back, so a pending event may arrive all the same.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] for an unknown id, endpoint or aggregate. [`Error::Invalid`] if the amendment is malformed,
    /// an id is ambiguous or cannot be repaired, or a filter matches only what cannot be. [`Error::Changed`] if it is
    /// no longer [as planned](Repair::as_planned).
    pub fn repair(&self, selection: &Selection, repair: &Repair, actor: &Actor) -> Result<Repaired> {
        let (chosen, mut report) = self.choose_deliveries(selection, repair)?;
        report.fingerprint.check(repair.planned)?;
        let begin = |tx: &Tx<'_>| state::announce_change(tx).and_then(|()| stored::load(tx));
        let apply = |tx: &Tx<'_>, endpoints: &_, it: &Selected| apply(tx, *it, endpoints, (repair, actor), &mut report);
        let count = batches::run(self, (repair, actor, repair.verb()), &chosen, begin, apply)?;
        Ok(Repaired { count, ..report })
    }

    fn choose_deliveries(&self, selection: &Selection, repair: &Repair) -> Result<(Vec<Selected>, Repaired)> {
        repair.check_not_again()?;
        if let Action::Amend(amendment) = &repair.action {
            amendment.check()?;
        }
        route::catch_up(self)?;
        self.read(|connection| {
            let (mut chosen, mut report) = (Vec::new(), Repaired::default());
            let (mut in_flight, mut batched) = (0, 0);
            if batches::is_repeat(connection, repair)? {
                return Ok((chosen, Repaired::repeat(repair)));
            }
            let endpoints = stored::load(connection)?;
            for candidate in candidates(connection, &endpoints, selection, repair, &mut report)? {
                let key = candidate.key;
                let Some(delivery) = details(connection, candidate.key)? else { continue };
                // One that was retried and quarantined again is not the one that was counted.
                let since = (candidate.state != Pending).then_some((delivery.finished_at, &delivery.reason));
                report
                    .fingerprint
                    .add(&[key.event, key.endpoint, key.replay], &format!("{} {since:?}", candidate.state));
                match obstacles::find(connection, &delivery, &endpoints, repair, self.now())? {
                    Some(obstacle) => report.leave_out(&delivery.id, obstacle),
                    None => {
                        let is_due = delivery.attempts > 0 || delivery.delay == 0 || delivery.since <= self.now();
                        in_flight += u64::from(is_due && may_be_in_flight(connection, candidate)?);
                        batched += u64::from(is_in_unsure_batch(connection, key)?);
                        chosen.push(candidate);
                    }
                }
            }
            if let Action::Amend(Amendment::Patch(patch)) = &repair.action {
                group::check_patch(connection, &chosen, &endpoints, patch)?;
            }
            report.set_count(chosen.len());
            report.warnings.extend((in_flight > 0).then(|| {
                let events = words::count(in_flight, "event");
                format!("{events} may be in flight and arrive all the same, since a request cannot be called back")
            }));
            report.warnings.extend(words::broken_batch(batched));
            Ok((chosen, report.unless_refused(repair, !selection.ids.is_empty())?))
        })
    }
}

/// The file does not record a request until it has ended, so any delivery that nothing holds may have one. To a peer, a
/// whole lane leaves at once.
fn may_be_in_flight(connection: &Connection, chosen: Selected) -> Result<bool> {
    Ok(chosen.state == Pending
        && (deliveries::holder(connection, chosen.key)?.is_none()
            || is_in_unsure_batch(connection, chosen.key)?
            || deliveries::is_in_peer_log(connection, chosen.key)?))
}

fn candidates(
    connection: &Connection,
    endpoints: &StoredEndpoints,
    selection: &Selection,
    repair: &Repair,
    report: &mut Repaired,
) -> Result<Vec<Selected>> {
    let action = &repair.action;
    let (mut filter, mut found) = (selection.resolve(connection)?, Vec::new());
    if selection.ids.is_empty() {
        filter.states.retain(|state| action.applies_to(*state));
        filter.each(connection, |selected| found.push(selected))?;
    }
    filter.states = vec![Quarantined, Pending, Skipped, Amended];
    for id in selection.ids.iter().collect::<BTreeSet<_>>() {
        let mut undelivered = Vec::new();
        filter.ids = std::slice::from_ref(id);
        filter.each(connection, |selected| undelivered.push(selected))?;
        let of_event = narrow_by_id(id, undelivered, action)?;
        report.unchanged.extend(of_event.is_empty().then(|| id.clone()));
        found.extend(of_event);
    }
    found.retain(|chosen| chosen.key.event <= Fingerprint::limit(repair.planned));
    // A relay sends between the commits of a long repair. So those that have left their lane return to it first, from
    // the front. The rest go from the back: ending a lane's head would let the next one leave before its own repair.
    found.sort_by_key(|chosen| {
        let holds = || endpoints.get(&chosen.key.endpoint).is_none_or(|it| it.settings.holds_lanes());
        let is_in_lane = chosen.state == Pending || chosen.state == Quarantined && holds();
        (is_in_lane, chosen.sequence.map(|place| if is_in_lane { -place } else { place }), chosen.key)
    });
    if let Action::Amend(amendment) = action {
        let mut seen = BTreeSet::new();
        found.retain(|chosen| seen.insert((chosen.key.event, chosen.key.endpoint)));
        if matches!(amendment, Amendment::Payload(_)) && found.len() > 1 {
            return Err(Error::invalid(
                format!("a whole payload amends one event at one endpoint, and {} match", found.len()),
                "give one id and --endpoint, or change some fields of each with --patch",
            )
            .asking_for(Remedy::OneDelivery));
        }
    }
    Ok(found)
}

/// Which of an event's undelivered deliveries a bare id selects: the quarantined ones, or else those at its only
/// endpoint. Skipped and amended ones count towards that, so that a repeated skip does not hit a second endpoint.
fn narrow_by_id(id: &str, mut undelivered: Vec<Selected>, action: &Action) -> Result<Vec<Selected>> {
    let endpoints = undelivered.iter().map(|chosen| chosen.key.endpoint).collect::<BTreeSet<_>>().len();
    let any_quarantined = undelivered.iter().any(|chosen| chosen.state == Quarantined);
    undelivered.retain(
        |chosen| {
            if any_quarantined { chosen.state == Quarantined } else { action.applies_to(chosen.state) }
        },
    );
    if !any_quarantined && endpoints > 1 && !undelivered.is_empty() {
        return Err(Error::invalid(
            format!("event {id} is not quarantined, and {endpoints} endpoints have not got it"),
            format!("choose one with --endpoint; `sealpost explain {id}` lists them"),
        )
        .asking_for(Remedy::OneDelivery));
    }
    Ok(undelivered)
}

impl Action {
    fn applies_to(&self, state: DeliveryState) -> bool {
        match state {
            Quarantined => true,
            Pending => !matches!(self, Self::Retry),
            Skipped => !matches!(self, Self::Skip),
            Amended
            | DeliveryState::Delivered
            | DeliveryState::Shadowed
            | DeliveryState::Filtered
            | DeliveryState::Superseded
            | DeliveryState::Expired
            | DeliveryState::Cancelled => false,
        }
    }
}

/// Returns how the audit log names the delivery, or `None` if it was left alone.
fn apply(
    tx: &Tx<'_>,
    chosen: Selected,
    endpoints: &StoredEndpoints,
    (repair, actor): (&Repair, &Actor),
    report: &mut Repaired,
) -> Result<Option<String>> {
    // The relay may have quarantined a pending one meanwhile, and the repair still applies to it.
    let is_as_seen = |state| state == chosen.state || (chosen.state, state) == (Pending, Quarantined);
    let Some(delivery) = details(tx, chosen.key)?.filter(|now| is_as_seen(now.state)) else { return Ok(None) };
    if let Some(obstacle) = obstacles::find(tx, &delivery, endpoints, repair, tx.now())? {
        report.leave_out(&delivery.id, obstacle);
        return Ok(None);
    }
    let is_unknown = delivery.cause == Some(Cause::OutcomeUnknown);
    let aggregate = delivery.aggregate.as_ref().map_or(String::new(), |(kind, id)| format!(" ({kind}/{id})"));
    let mut name = format!("event {}{aggregate} at {}", delivery.id, delivery.endpoint);
    match &repair.action {
        Action::Retry => {
            deliveries::reopen(tx, delivery.key, repair.outcome_unknown)?;
            end_envelope_hold(tx, delivery.key)?;
            if let Some(endpoint) = endpoints.get(&delivery.key.endpoint) {
                renew::renew(tx, delivery.key, &endpoint.settings)?;
            }
        }
        Action::Skip => {
            let prefix = if is_unknown { "outcome unknown; " } else { "" };
            deliveries::end(
                tx,
                delivery.key,
                Skipped,
                Some(&format!("{prefix}{}", stored_reason(actor, "skipped it"))),
            )?;
        }
        Action::Amend(amendment) => {
            let endpoint = &endpoints[&delivery.key.endpoint];
            let Ok(event) = amend::correction(tx, &delivery, endpoint, amendment, repair.must_change)? else {
                return Ok(None);
            };
            let correction = amend::apply(tx, &delivery, event, actor)?;
            name = format!("{name}, replaced by {}", correction.id);
            report.corrections.push(correction);
        }
    }
    // A mirror may be wrong after a change that was dropped, or sent late. A snapshot's row that is skipped leaves the
    // box at that snapshot's end, and would only be quarantined again in another.
    let is_dropped_row = matches!(repair.action, Action::Skip) && delivery.event_type.ends_with(".snapshot");
    if let Some((kind, _)) = delivery.aggregate.as_ref().filter(|_| !is_dropped_row)
        && endpoints.get(&delivery.key.endpoint).is_some_and(|it| !it.settings.peer().mirror.is_empty())
    {
        mirrors::restart_named(tx, delivery.key.endpoint, kind)?;
    }
    Ok(Some(if is_unknown { format!("{name}, outcome unknown") } else { name }))
}
