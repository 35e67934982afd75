//! A delivery that a person sends again gets the endpoint's filter and template as they are then.

use rusqlite::Connection;

use super::backlog::Rules;
use super::event::Loader;
use super::mirror;
use super::prepare::{self, Unsent};
use super::render::{Shape, render};
use super::tally::Tally;
use crate::outbox::endpoint::Settings;
use crate::tables::deliveries::{self, DeliveryKey, DeliveryState, MirroredAs};
use crate::tables::{captures, due, events, mirrors, templates};
use crate::{Result, Tx};

/// Why the filter stops the event at this position, if it does.
pub(crate) fn stopped_by_filter(connection: &Connection, event: i64, settings: &Settings) -> Result<Option<Unsent>> {
    if settings.when.is_none() {
        return Ok(None);
    }
    Ok(prepare::filter(&Loader::default().event(connection, event)?, settings).err())
}

/// The number of the template that a delivery gets now.
pub(super) fn template_number(tx: &Tx<'_>, settings: &Settings) -> Result<Option<i64>> {
    settings.template().map(|template| templates::number_or_add(tx, &template.to_stored())).transpose()
}

/// Filters a pending delivery again, and gives it the current template and rules if it is to be sent.
pub(crate) fn renew(tx: &Tx<'_>, key: DeliveryKey, settings: &Settings) -> Result<()> {
    let unsent = match deliveries::mirrored_as(tx, key)? {
        Some(MirroredAs::Marker | MirroredAs::Deleted) => None,
        _ => follow_mirror(tx, key, settings, stopped_by_filter(tx, key.event, settings)?)?,
    };
    match unsent {
        Some(Unsent::Filtered) => deliveries::end(tx, key, DeliveryState::Filtered, None).map(drop),
        Some(Unsent::Quarantined(reason)) => deliveries::quarantine(tx, key, &reason, settings.holds_lanes()).map(drop),
        Some(Unsent::Waits { .. } | Unsent::Outdated) | None => {
            if settings.has_backlog_rules()
                && let Some((delivery, _)) = due::pending(tx, key)?
            {
                Rules::of(settings).admit(tx, key, delivery.flow, false, &mut Tally::default())?;
            }
            deliveries::set_template(tx, key, template_number(tx, settings)?, settings.body)
        }
    }
}

/// A later event of the row may have been routed since, so this one never takes the row off the peer's list.
fn follow_mirror(tx: &Tx<'_>, key: DeliveryKey, settings: &Settings, unsent: Option<Unsent>) -> Result<Option<Unsent>> {
    if settings.peer().mirror.is_empty() {
        return Ok(unsent);
    }
    let captures = captures::of_type(tx, &events::load(tx, key.event)?.envelope.event_type)?;
    match (events::aggregate_and_flaw(tx, key.event)?.0.filter(|_| mirror::is_among(&captures, settings)), &unsent) {
        (Some(row), None) => mirrors::set_has_row(tx, key.endpoint, row, true).and(Ok(None)),
        (Some(row), Some(Unsent::Filtered)) if key.replay == 0 && mirrors::has_row(tx, key.endpoint, row)? => {
            deliveries::send_as_deleted(tx, key).and(Ok(None))
        }
        _ => Ok(unsent),
    }
}

/// Whether the current template gives an event another body than it was last sent to this endpoint with.
pub(crate) fn changes_body(connection: &Connection, event: i64, endpoint: i64, settings: &Settings) -> Result<bool> {
    let Some((format, template)) = deliveries::last_sent_as(connection, event, endpoint)? else { return Ok(false) };
    if template.is_none() && settings.template().is_none() {
        return Ok(false);
    }
    let event = events::load(connection, event)?;
    let body = |shape| Some(render(&event, event.payload.clone()?, &shape).ok()?.body);
    Ok(body(Loader::default().shape(connection, format, template)?) != body(Shape::current(settings)))
}
