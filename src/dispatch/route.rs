//! Routing: writes down what a [`Plan`] says of each new event, indexes it, and makes its deliveries.
//!
//! The commit of this step syncs the WAL, so nothing is sent for a commit that a power cut could still undo.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use super::backlog::Rules;
use super::plan::{self, Plan, Planned, Recipient};
use super::prepare::Unsent;
use super::tally::Tally;
use super::{mirror, renew};
use crate::Result;
use crate::clock::Millis;
use crate::outbox::endpoint::BodyFormat;
use crate::outbox::endpoint::stored::{self, StoredEndpoints};
use crate::store::{Store, Topic, Tx};
use crate::tables::deliveries::{self, DeliveryKey, DeliveryState, LanePosition, MirroredAs, NewDelivery};
use crate::tables::events::{self, Numbering, Unrouted};
use crate::tables::flows::{self, NO_ENDPOINT};
use crate::tables::{endpoints, mirrors, state, timers};

/// What one batch did.
#[derive(Default)]
pub(crate) struct RoutedBatch {
    pub(crate) events: usize,
    /// The endpoints that got deliveries.
    pub(crate) endpoints: BTreeSet<i64>,
}

struct Router<'a> {
    tx: &'a Tx<'a>,
    endpoints: &'a StoredEndpoints,
    now: Millis,
    /// By endpoint, event type and aggregate type.
    flows: HashMap<(i64, &'a str, &'a str), i64>,
    /// By endpoint.
    templates: HashMap<i64, Option<i64>>,
    rules: HashMap<i64, Rules<'a>>,
    tally: Tally,
    routed: RoutedBatch,
}

/// Routes the next events of the log, by the plan that was made `ahead` if that still holds.
pub(crate) fn batch(tx: &Tx<'_>, endpoints: &StoredEndpoints, ahead: Option<Plan>) -> Result<RoutedBatch> {
    let plan = Plan::renew(ahead, tx, endpoints)?;
    let Some(last) = plan.events.last() else { return Ok(RoutedBatch::default()) };
    let routed = RoutedBatch { events: plan.events.len(), endpoints: BTreeSet::new() };
    let (flows, templates, rules, tally) = Default::default();
    let mut router = Router { tx, endpoints, now: tx.now(), flows, templates, rules, tally, routed };
    plan.aggregates.iter().try_for_each(|(name, (number, last))| events::save_aggregate(tx, name, *number, *last))?;
    plan.events.iter().try_for_each(|planned| router.route(planned))?;
    state::set_routed(tx, last.event.position)?;
    if let Some(latest) = plan.events.iter().filter_map(|it| it.event.delay.map(|_| it.event.created_at)).max() {
        state::raise_clock_seen(tx, latest)?;
    }
    if router.routed.endpoints.iter().any(|number| endpoints.get(number).is_some_and(|it| it.is_peer())) {
        tx.wake(Topic::Link);
    }
    router.tally.save(tx)?;
    Ok(router.routed)
}

/// Routes the log to its end, so that what this transaction changes next applies to later commits only.
pub(crate) fn to_end(tx: &Tx<'_>) -> Result<()> {
    // Reading every endpoint for nothing would make adding many of them quadratic.
    let (routed, end) = state::log_ends(tx)?;
    if routed == end {
        return Ok(());
    }
    let endpoints = stored::load(tx)?;
    while batch(tx, &endpoints, None)?.events > 0 {}
    Ok(())
}

/// Routes what the log holds now, in short transactions, so that a following [`to_end`] has little to do.
pub(crate) fn catch_up(store: &Store) -> Result<()> {
    let end = store.read(state::log_ends)?.1;
    while store.read(state::log_ends)?.0 < end {
        let plan = store.read(|connection| Plan::ahead(connection, &stored::load(connection)?))?;
        store.write_in_background(|tx| batch(tx, &stored::load(tx)?, plan))?;
    }
    Ok(())
}

impl<'a> Router<'a> {
    fn route(&mut self, Planned { event, numbering, recipients }: &'a Planned) -> Result<()> {
        let Numbering { aggregate, sequence, .. } = *numbering;
        events::mark_routed(self.tx, event, *numbering, self.now)?;
        let lane = aggregate.filter(|_| sequence.is_some() || event.in_order);
        let place = lane.map(|aggregate| LanePosition { aggregate, rank: event.position });
        let mut turned_down = Vec::new();
        for &Recipient { endpoint, ref unsent, mirrors_it } in recipients {
            let fate = match lane.filter(|_| mirrors_it && event.corrects.is_none()) {
                Some(row) => mirror::follow_row(self.tx, (endpoint, row), &event.event_type, unsent.clone())?,
                None => (unsent.clone(), None),
            };
            if fate.0 == Some(Unsent::Filtered) {
                let flow = self.count(event, endpoint)?;
                self.tally.flow(flow).filtered += 1;
                turned_down.push((endpoint, flow));
            } else {
                self.deliver(event, endpoint, place, fate)?;
            }
        }
        match &event.target {
            _ if !recipients.is_empty() => {
                deliveries::add_filtered(self.tx, event.position, event.created_at, &turned_down)
            }
            None => self.count(event, NO_ENDPOINT).map(drop),
            Some(name) if name == mirrors::TARGET && event.event_type.contains(".snapshot") => Ok(()),
            Some(name) => {
                let endpoint = endpoints::number_or_add(self.tx, name)?;
                let unknown = "its only target is not an endpoint; add it, then retry".to_owned();
                let unsent = plan::flaw(self.tx, event, endpoint)?.or(Some(unknown.into()));
                self.deliver(event, endpoint, place, (unsent, None))
            }
        }
    }

    /// Counts the event as routed to the endpoint, and returns its flow there.
    fn count(&mut self, event: &'a Unrouted, endpoint: i64) -> Result<i64> {
        let aggregate_type = event.aggregate.as_ref().map_or("", |(kind, _)| kind);
        let flow = match self.flows.entry((endpoint, &event.event_type, aggregate_type)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(flows::number(self.tx, endpoint, &event.event_type, aggregate_type)?),
        };
        self.tally.flow(flow).routed += 1;
        Ok(flow)
    }

    fn deliver(
        &mut self,
        event: &'a Unrouted,
        endpoint: i64,
        place: Option<LanePosition>,
        (unsent, mirrored_as): (Option<Unsent>, Option<MirroredAs>),
    ) -> Result<()> {
        let (key, flow) = (DeliveryKey { event: event.position, endpoint, replay: 0 }, self.count(event, endpoint)?);
        let settings = self.endpoints.get(&endpoint).map(|endpoint| &endpoint.settings);
        let is_shadowed = settings.is_some_and(|it| it.shadow) && event.corrects.is_none();
        let place = match event.corrects {
            Some(original) => deliveries::place_of(self.tx, DeliveryKey { event: original, ..key })?,
            // A shadow endpoint's deliveries join no lane: one that is quarantined would hold events once it goes live.
            None => place.filter(|_| !is_shadowed),
        };
        let format = settings.map_or(BodyFormat::Envelope, |settings| settings.body);
        let template = self.template(endpoint)?;
        let Unrouted { created_at, delay, .. } = *event;
        let new = NewDelivery { key, flow, format, template, place, created_at, delay, mirrored_as };
        deliveries::add(self.tx, &new)?;
        self.routed.endpoints.insert(endpoint);
        if event.delay.is_some() && timers::end_if_cancelled(self.tx, key)? {
            return Ok(());
        }
        let is_unreadable = settings.and_then(|it| it.unreadable.as_ref()).is_some_and(|it| it.affects_routing);
        let unreadable = "the build that routed it could not read which events the endpoint gets, or in what shape";
        match unsent.or_else(|| is_unreadable.then(|| unreadable.to_owned().into())) {
            Some(Unsent::Quarantined(reason)) => {
                tracing::warn!(event = event.id, reason = reason.text, "quarantined");
                self.tally.flow(flow).quarantines += 1;
                deliveries::quarantine(self.tx, key, &reason, settings.is_none_or(|it| it.holds_lanes())).map(drop)
            }
            _ if is_shadowed => deliveries::end(self.tx, key, DeliveryState::Shadowed, None).map(drop),
            _ => settings.map_or(Ok(()), |settings| {
                let rules = self.rules.entry(endpoint).or_insert_with(|| Rules::of(settings));
                rules.admit(self.tx, key, flow, event.corrects.is_none(), &mut self.tally)
            }),
        }
    }

    fn template(&mut self, endpoint: i64) -> Result<Option<i64>> {
        if let Some(known) = self.templates.get(&endpoint) {
            return Ok(*known);
        }
        let settings = self.endpoints.get(&endpoint).map(|endpoint| &endpoint.settings);
        let number = settings.map_or(Ok(None), |settings| renew::template_number(self.tx, settings))?;
        Ok(*self.templates.entry(endpoint).or_insert(number))
    }
}
