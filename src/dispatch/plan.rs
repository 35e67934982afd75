//! The half of routing that only reads: each new event's number within its aggregate, the endpoints that take it, and
//! what their filters say. Filters may take long, so where there are any it is done before the write lock is taken.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::event::{Loader, OutgoingEvent};
use super::mirror;
use super::prepare::{self, Occasion, Unsent, prepare};
use crate::outbox::endpoint::stored::StoredEndpoints;
use crate::tables::deliveries::DeliveryKey;
use crate::tables::events::{self, Numbering, Unrouted};
use crate::tables::{captures, endpoints, state};
use crate::{Endpoint, Result, limits};

/// The next events of the log, as many as a short transaction holds.
#[derive(Default)]
pub(crate) struct Plan {
    /// The routing cursor and the revision that it was made from.
    made_at: (i64, i64),
    pub(super) events: Vec<Planned>,
    /// The number and last sequence of each of their aggregates, by type and id.
    pub(super) aggregates: BTreeMap<(String, String), (i64, i64)>,
    /// Spent on filters, and on the templates of shadows.
    filter_time: Duration,
}

pub(super) struct Planned {
    pub(super) event: Unrouted,
    pub(super) numbering: Numbering,
    /// The endpoints that take its type, mirror its table, or that it is aimed at.
    pub(super) recipients: Vec<Recipient>,
}

pub(super) struct Recipient {
    pub(super) endpoint: i64,
    /// Why the event does not go there.
    pub(super) unsent: Option<Unsent>,
    pub(super) mirrors_it: bool,
}

impl Plan {
    /// One to be made outside the lock, if any endpoint has work that is worth it.
    pub(crate) fn ahead(connection: &Connection, endpoints: &StoredEndpoints) -> Result<Option<Self>> {
        endpoints.values().any(|it| reads_events(it)).then(|| Self::make(connection, endpoints)).transpose()
    }

    /// The plan that was made ahead, if the file is still as it was.
    pub(super) fn renew(ahead: Option<Self>, connection: &Connection, endpoints: &StoredEndpoints) -> Result<Self> {
        let Some(plan) = ahead else { return Self::make(connection, endpoints) };
        let (cursor, revision) = cursor_and_revision(connection)?;
        if plan.made_at == (cursor, revision) {
            Ok(plan)
        } else if plan.made_at.0 != cursor && plan.filter_time > 2 * limits::ROUTE_FILTER_TIME {
            // Someone else is routing, so costly work can wait for the next plan. A long repair moves only the
            // revision, at each of its commits, and to wait for that would stop all new events.
            Ok(Self::default())
        } else {
            Self::make(connection, endpoints)
        }
    }

    fn make(connection: &Connection, endpoints: &StoredEndpoints) -> Result<Self> {
        let mut plan = Self { made_at: cursor_and_revision(connection)?, ..Self::default() };
        let (mut by_type, mut loader, mut deliveries) = (HashMap::new(), Loader::default(), 0);
        let origin = state::origin(connection)?.0;
        for event in events::unrouted(connection, limits::ROUTE_EVENTS)? {
            let numbering = plan.number(connection, &event, origin)?;
            let takers: &Vec<_> = match by_type.entry((event.event_type.clone(), event.target.clone())) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(takers(connection, endpoints, &event)?),
            };
            // It is read only if an endpoint has a filter or is a shadow, and then once for all.
            let (mut loaded, mut judged) = (None, HashMap::new());
            let mut recipients = Vec::with_capacity(takers.len());
            for &(number, endpoint, mirrors_it) in takers {
                let mut unsent = flaw(connection, &event, number)?;
                if unsent.is_none() && reads_events(endpoint) {
                    let started = Instant::now();
                    let outgoing = match &mut loaded {
                        Some(known) => known,
                        None => loaded.insert(load(connection, &mut loader, &event, numbering)?),
                    };
                    unsent = match endpoint.settings.shadow && event.corrects.is_none() {
                        true => prepare(outgoing, endpoint, Occasion::Shadow).err(),
                        // A group's members all have the same filter.
                        false => (judged.entry((&endpoint.settings.when, endpoint.settings.personal_data)))
                            .or_insert_with(|| prepare::filter(outgoing, &endpoint.settings).err())
                            .clone(),
                    };
                    if endpoint.settings.when.is_some() || endpoint.settings.template().is_some() {
                        plan.filter_time += started.elapsed();
                    }
                }
                recipients.push(Recipient { endpoint: number, unsent, mirrors_it });
            }
            // Those that are filtered share their rows, and cost little more than a count.
            let filtered = recipients.iter().filter(|it| it.unsent == Some(Unsent::Filtered)).count();
            deliveries += recipients.len() - filtered + filtered.div_ceil(8);
            plan.events.push(Planned { event, numbering, recipients });
            if deliveries >= limits::ROUTE_DELIVERIES || plan.filter_time >= limits::ROUTE_FILTER_TIME {
                break;
            }
        }
        Ok(plan)
    }

    fn number(&mut self, connection: &Connection, event: &Unrouted, origin: i64) -> Result<Numbering> {
        if let Some(corrected) = event.corrects {
            return events::numbering_of_correction(connection, corrected);
        }
        let unordered = Numbering { origin, aggregate: None, sequence: None, original: None };
        let Some(aggregate) = &event.aggregate else { return Ok(unordered) };
        let (number, last) = match self.aggregates.get(aggregate) {
            Some(known) => *known,
            None => events::aggregate(connection, aggregate)?.unwrap_or((event.position, 0)),
        };
        // Delayed and single-target events get no sequence: a receiver would see it as a gap.
        let sequence = (event.delay.is_none() && event.target.is_none()).then_some(last + 1);
        self.aggregates.insert(aggregate.clone(), (number, sequence.unwrap_or(last)));
        Ok(Numbering { aggregate: Some(number), sequence, ..unordered })
    }
}

/// The endpoints that an event of this type and target is for, and whether each mirrors its table.
fn takers<'a>(
    connection: &Connection,
    endpoints: &'a StoredEndpoints,
    event: &Unrouted,
) -> Result<Vec<(i64, &'a Endpoint, bool)>> {
    let has_mirrors = endpoints.values().any(|it| !it.settings.peer().mirror.is_empty());
    let captures = if has_mirrors { captures::of_type(connection, &event.event_type)? } else { Vec::new() };
    let all = endpoints.iter().map(|(number, it)| (*number, &**it, mirror::is_among(&captures, &it.settings)));
    let target = event.target.as_deref();
    Ok(all.filter(|(_, it, mirrors)| it.takes(&event.event_type, target) || *mirrors && target.is_none()).collect())
}

fn reads_events(endpoint: &Endpoint) -> bool {
    endpoint.settings.when.is_some() || endpoint.settings.shadow
}

fn cursor_and_revision(connection: &Connection) -> Result<(i64, i64)> {
    state::read(connection).map(|file| (file.routed, file.revision))
}

/// Why the event cannot go to this endpoint, whatever its filter says.
pub(super) fn flaw(connection: &Connection, event: &Unrouted, endpoint: i64) -> Result<Option<Unsent>> {
    let key = DeliveryKey { event: event.position, endpoint, replay: 0 };
    // Only an event with a target can be a forwarded one.
    let hold = if event.target.is_some() { endpoints::envelope_hold(connection, key)? } else { None };
    Ok(event.flaw.clone().or(hold).map(Unsent::from))
}

/// The event as it will be once it is routed.
fn load(connection: &Connection, loader: &mut Loader, event: &Unrouted, numbering: Numbering) -> Result<OutgoingEvent> {
    let mut outgoing = loader.event(connection, event.position)?;
    let envelope = &mut outgoing.row.envelope;
    envelope.origin = state::origin_id(connection, numbering.origin)?;
    (envelope.sequence, envelope.is_correction) = (numbering.sequence, numbering.original.is_some());
    Ok(outgoing)
}
