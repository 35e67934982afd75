//! Routing: numbers each new event within its aggregate, indexes it, and makes its deliveries.
//!
//! The commit of this step syncs the WAL, so nothing is sent for a commit that a power cut could still undo.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::event::{Loader, OutgoingEvent};
use super::prepare::{self, Occasion, Unsent, prepare};
use super::renew;
use super::tally::Tally;
use crate::clock::Millis;
use crate::outbox::endpoint::BodyFormat;
use crate::outbox::endpoint::stored::{self, StoredEndpoints};
use crate::store::{Store, Topic, Tx};
use crate::tables::deliveries::{self, DeliveryKey, DeliveryState, LanePosition, NewDelivery};
use crate::tables::events::{self, Numbering, Unrouted};
use crate::tables::flows::{self, NO_ENDPOINT};
use crate::tables::{endpoints, state, timers};
use crate::{Result, limits, pattern};

/// What one batch did.
#[derive(Default)]
pub(crate) struct RoutedBatch {
    pub(crate) events: usize,
    /// The endpoints that got deliveries.
    pub(crate) endpoints: BTreeSet<i64>,
}

/// An endpoint's number, and that of the event's flow there.
type Subscribers = Rc<[(i64, i64)]>;

struct Router<'a> {
    tx: &'a Tx<'a>,
    endpoints: &'a StoredEndpoints,
    origin: i64,
    now: Millis,
    /// By event type and aggregate type.
    subscribers: HashMap<(String, String), Subscribers>,
    /// By endpoint.
    templates: HashMap<i64, Option<i64>>,
    /// Spent on filters, and on the templates of shadows.
    filter_time: Duration,
    loader: Loader,
    tally: Tally,
    deliveries: usize,
    routed: RoutedBatch,
}

/// Routes the next events of the log, as many as a short transaction holds.
pub(crate) fn batch(tx: &Tx<'_>, endpoints: &StoredEndpoints) -> Result<RoutedBatch> {
    let events = events::unrouted(tx, limits::ROUTE_EVENTS)?;
    if events.is_empty() {
        return Ok(RoutedBatch::default());
    }
    let mut router = Router {
        tx,
        endpoints,
        origin: state::origin(tx)?.0,
        now: tx.now(),
        subscribers: HashMap::new(),
        templates: HashMap::new(),
        filter_time: Duration::ZERO,
        loader: Loader::default(),
        tally: Tally::default(),
        deliveries: 0,
        routed: RoutedBatch::default(),
    };
    let (mut position, mut latest_delayed) = (0, 0);
    for event in &events {
        router.route(event)?;
        position = event.position;
        latest_delayed = latest_delayed.max(event.delay.map_or(0, |_| event.created_at));
        if router.deliveries >= limits::ROUTE_DELIVERIES || router.filter_time >= limits::ROUTE_FILTER_TIME {
            break;
        }
    }
    state::set_routed(tx, position)?;
    if latest_delayed > 0 {
        state::raise_clock_seen(tx, latest_delayed)?;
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
    while batch(tx, &endpoints)?.events > 0 {}
    Ok(())
}

/// Routes what the log holds now, in short transactions, so that a following [`to_end`] has little to do.
pub(crate) fn catch_up(store: &Store) -> Result<()> {
    let end = store.read(state::log_ends)?.1;
    while store.read(state::log_ends)?.0 < end {
        store.write_in_background(|tx| batch(tx, &stored::load(tx)?))?;
    }
    Ok(())
}

impl Router<'_> {
    fn route(&mut self, event: &Unrouted) -> Result<()> {
        let numbering @ Numbering { aggregate, sequence, .. } = self.number(event)?;
        events::mark_routed(self.tx, event, numbering, self.now)?;
        let lane = aggregate.filter(|_| sequence.is_some() || event.in_order);
        let place = lane.map(|aggregate| LanePosition { aggregate, rank: event.position });
        // It is read only if an endpoint has a filter or is a shadow, and then once for all.
        let mut loaded = None;
        for &(endpoint, flow) in self.subscribers(event)?.iter() {
            self.tally.flow(flow).routed += 1;
            if endpoint != NO_ENDPOINT {
                self.deliver(
                    event,
                    DeliveryKey { event: event.position, endpoint, replay: 0 },
                    flow,
                    place,
                    &mut loaded,
                )?;
            }
        }
        self.routed.events += 1;
        Ok(())
    }

    fn number(&self, event: &Unrouted) -> Result<Numbering> {
        if let Some(corrected) = event.corrects {
            return events::numbering_of_correction(self.tx, corrected);
        }
        let unordered = Numbering { origin: self.origin, aggregate: None, sequence: None, original: None };
        let Some(aggregate) = &event.aggregate else { return Ok(unordered) };
        let (number, last) = events::aggregate(self.tx, aggregate)?.unwrap_or((event.position, 0));
        // Delayed and single-target events get no sequence: a receiver would see it as a gap.
        let sequence = (event.delay.is_none() && event.target.is_none()).then_some(last + 1);
        events::save_aggregate(self.tx, aggregate, number, sequence.unwrap_or(last))?;
        Ok(Numbering { aggregate: Some(number), sequence, ..unordered })
    }

    fn subscribers(&mut self, event: &Unrouted) -> Result<Subscribers> {
        let aggregate_type = event.aggregate.as_ref().map_or("", |(kind, _)| kind);
        let with_flow = |endpoint| Ok((endpoint, flows::number(self.tx, endpoint, &event.event_type, aggregate_type)?));
        if let Some(name) = &event.target {
            return Ok(Rc::new([with_flow(endpoints::number_or_add(self.tx, name)?)?]));
        }
        let kind = (event.event_type.clone(), aggregate_type.to_owned());
        if let Some(known) = self.subscribers.get(&kind) {
            return Ok(Rc::clone(known));
        }
        let mut endpoints: Vec<_> = (self.endpoints.iter())
            .filter(|(_, endpoint)| pattern::matches_any(&endpoint.settings.types, &event.event_type))
            .map(|(number, _)| *number)
            .collect();
        if endpoints.is_empty() {
            endpoints.push(NO_ENDPOINT);
        }
        let subscribers: Subscribers = endpoints.into_iter().map(with_flow).collect::<Result<_>>()?;
        self.subscribers.insert(kind, Rc::clone(&subscribers));
        Ok(subscribers)
    }

    fn deliver(
        &mut self,
        event: &Unrouted,
        key: DeliveryKey,
        flow: i64,
        place: Option<LanePosition>,
        loaded: &mut Option<OutgoingEvent>,
    ) -> Result<()> {
        let endpoint = self.endpoints.get(&key.endpoint);
        let settings = endpoint.map(|endpoint| &endpoint.settings);
        let shadowed = endpoint.filter(|endpoint| endpoint.settings.shadow && event.corrects.is_none());
        let place = match event.corrects {
            Some(original) => deliveries::place_of(self.tx, DeliveryKey { event: original, ..key })?,
            // A shadow endpoint's deliveries join no lane: one that is quarantined would hold events once it goes live.
            None => place.filter(|_| shadowed.is_none()),
        };
        let format = settings.map_or(BodyFormat::Envelope, |settings| settings.body);
        let template = self.template(key.endpoint)?;
        let new = NewDelivery { key, flow, format, template, place, created_at: event.created_at, delay: event.delay };
        // Only an event with a target can be a forwarded one.
        let hold = if event.target.is_some() { endpoints::envelope_hold(self.tx, key)? } else { None };
        let flaw = event.flaw.as_deref().or(hold.as_deref());
        let unsent = match endpoint.filter(|it| it.settings.when.is_some() || shadowed.is_some()) {
            Some(endpoint) if flaw.is_none() => {
                let started = Instant::now();
                let outgoing = match loaded {
                    Some(known) => known,
                    None => loaded.insert(self.loader.event(self.tx, key.event)?),
                };
                let unsent = match shadowed {
                    Some(_) => prepare(outgoing, endpoint, Occasion::Shadow).err(),
                    None => prepare::filter(outgoing, &endpoint.settings).err(),
                };
                if endpoint.settings.when.is_some() || template.is_some() {
                    self.filter_time += started.elapsed();
                }
                unsent
            }
            _ => None,
        };
        self.deliveries += 1;
        if unsent == Some(Unsent::Filtered) {
            self.tally.flow(flow).filtered += 1;
            return deliveries::add_filtered(self.tx, &new);
        }
        deliveries::add(self.tx, &new)?;
        self.routed.endpoints.insert(key.endpoint);
        if event.delay.is_some() && timers::end_if_cancelled(self.tx, key)? {
            return Ok(());
        }
        let flaw = flaw.or(match settings {
            None => Some("its only target is not an endpoint; add it, then retry"),
            Some(it) if it.unreadable.as_ref().is_some_and(|it| it.affects_routing) => {
                Some("the build that routed it could not read which events the endpoint gets, or in what shape")
            }
            Some(_) => None,
        });
        match flaw.map(|flaw| Unsent::from(flaw.to_owned())).or(unsent) {
            Some(Unsent::Quarantined(reason)) => {
                tracing::warn!(event = event.id, reason = reason.text, "quarantined");
                self.tally.flow(flow).quarantines += 1;
                deliveries::quarantine(self.tx, key, &reason, settings.is_none_or(|it| it.holds_lanes())).map(drop)
            }
            _ if shadowed.is_some() => deliveries::end(self.tx, key, DeliveryState::Shadowed, None).map(drop),
            _ => Ok(()),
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
