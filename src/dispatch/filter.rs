//! An endpoint's `when` and template, applied to a delivery: at routing, and anew when a person sends it again.

use rusqlite::Connection;

use super::contract;
use super::shape::{Shape, Shapes};
use crate::Result;
use crate::outbox::endpoint::Settings;
use crate::outbox::template::{Condition, Scope};
use crate::store::Tx;
use crate::tables::cause::Cause;
use crate::tables::deliveries::{self, DeliveryKey, DeliveryState};
use crate::tables::{events, templates};

#[derive(PartialEq)]
pub(crate) enum Verdict {
    Passes,
    Filtered,
    /// With the reason for quarantine.
    Fails(String),
}

impl Verdict {
    pub(crate) fn on(when: &str, scope: &Result<Scope, String>) -> Self {
        let condition = Condition::of(when).map_err(|error| error.one_line());
        match condition.and_then(|condition| condition.holds(scope.as_ref()?)) {
            Ok(true) => Self::Passes,
            Ok(false) => Self::Filtered,
            Err(reason) => Self::Fails(reason),
        }
    }
}

/// Judges one routed event for any number of endpoints. It is read and parsed once, and only if one has a `when`.
pub(crate) struct Judge {
    event: i64,
    /// Without its personal fields, and with them.
    scopes: [Option<Result<Scope, String>>; 2],
}

impl Judge {
    pub(crate) fn of(event: i64) -> Self {
        Self { event, scopes: [None, None] }
    }

    pub(crate) fn verdict(&mut self, connection: &Connection, settings: &Settings) -> Result<Verdict> {
        let Some(when) = &settings.when else { return Ok(Verdict::Passes) };
        let known = &mut self.scopes[usize::from(settings.personal_data)];
        let scope = match known.take() {
            Some(scope) => scope,
            None => contract::load_for(connection, self.event, settings)?.and_then(|event| Scope::new(&event)),
        };
        Ok(Verdict::on(when, known.insert(scope)))
    }
}

/// The number of the template that a delivery gets now.
pub(crate) fn template_number(tx: &Tx<'_>, settings: &Settings) -> Result<Option<i64>> {
    settings.template().map(|template| templates::number_or_add(tx, &template.to_stored())).transpose()
}

/// Judges a pending delivery again, and gives it the current template if it is to be sent.
pub(crate) fn renew(tx: &Tx<'_>, key: DeliveryKey, settings: &Settings) -> Result<()> {
    match Judge::of(key.event).verdict(tx, settings)? {
        Verdict::Passes => deliveries::set_template(tx, key, template_number(tx, settings)?, settings.body),
        Verdict::Filtered => deliveries::end(tx, key, DeliveryState::Filtered, None).map(drop),
        Verdict::Fails(reason) => {
            deliveries::quarantine(tx, key, &Cause::Unsendable.because(reason), settings.holds_lanes()).map(drop)
        }
    }
}

/// Whether the current template gives an event another body than it was last sent to this endpoint with.
pub(crate) fn changes_body(connection: &Connection, event: i64, endpoint: i64, settings: &Settings) -> Result<bool> {
    let Some((format, template)) = deliveries::last_sent_as(connection, event, endpoint)? else { return Ok(false) };
    if template.is_none() && settings.template().is_none() {
        return Ok(false);
    }
    let body =
        |shape| Ok::<_, crate::Error>(events::load(connection, event)?.render(&shape).ok().map(|sent| sent.body));
    Ok(body(Shapes::default().get(connection, format, template)?)? != body(Shape::current(settings))?)
}
