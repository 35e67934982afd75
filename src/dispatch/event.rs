//! An event on its way out, with its contract. What depends only on the event is worked out once.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::Connection;

use super::render::Shape;
use crate::Result;
use crate::clock::Millis;
use crate::outbox::contract::personal;
use crate::outbox::contract::stored::StoredContract;
use crate::outbox::endpoint::{BodyFormat, Settings};
use crate::outbox::template::Scope;
use crate::probe::planted_bug;
use crate::tables::contracts::{ContractRow, Judgement};
use crate::tables::events::{self, RoutedEvent};
#[cfg(feature = "link")]
use crate::tables::{deliveries::MirroredAs, due::DueDelivery};
use crate::tables::{pause, templates, timers};

#[derive(Clone)]
pub(crate) struct OutgoingEvent {
    pub(crate) row: RoutedEvent,
    contract: Option<Arc<StoredContract>>,
    /// It is a timer that a cancel can still stop, or has stopped.
    pub(super) awaits_release: bool,
    /// What was left of its delay when it was read to be sent.
    pub(super) delay_left: Millis,
    /// sealpost has written its payload itself, with no more of a customer's than the aggregate's id has.
    is_impersonal: bool,
    judgement: OnceCell<Judgement>,
    /// What filters see: without its personal fields, and with them.
    scopes: [OnceCell<Result<Scope, String>>; 2],
}

/// Reads events and shapes for one batch, and each of their contracts and templates only once.
#[derive(Default)]
pub(crate) struct Loader {
    contracts: HashMap<String, Option<Arc<StoredContract>>>,
    templates: HashMap<i64, Shape>,
}

impl Loader {
    pub(crate) fn event(&mut self, connection: &Connection, position: i64) -> Result<OutgoingEvent> {
        let row = events::load(connection, position)?;
        let awaits_release = row.may_be_timer && timers::needs_release(connection, position)?;
        Ok(OutgoingEvent { awaits_release, ..self.with_contract(connection, row)? })
    }

    /// The event as this delivery has it, which differs only for a mirror.
    #[cfg(feature = "link")]
    pub(crate) fn event_of(&mut self, connection: &Connection, delivery: &DueDelivery) -> Result<OutgoingEvent> {
        let mut event = self.event(connection, delivery.key.event)?;
        match delivery.mirrored_as {
            None => return Ok(event),
            Some(MirroredAs::Marker) => {}
            // The time at which the row was read for this peer. So it is no repeat to a box that had the shared event
            // under another name, or before this file went back in time.
            Some(MirroredAs::Snapshot) => {
                event.row.envelope.created_at = delivery.since;
                return Ok(event);
            }
            Some(MirroredAs::Deleted) => {
                event.row.envelope.created_at = delivery.since;
                cut_to_key(connection, &mut event.row)?;
            }
        }
        event.row.breach = None;
        Ok(OutgoingEvent { is_impersonal: true, ..OutgoingEvent::new(event.row) })
    }

    /// For an event that need not be in the file.
    pub(crate) fn with_contract(&mut self, connection: &Connection, row: RoutedEvent) -> Result<OutgoingEvent> {
        let event_type = &row.envelope.event_type;
        if !self.contracts.contains_key(event_type) {
            self.contracts.insert(event_type.clone(), StoredContract::load(connection, event_type)?);
        }
        Ok(OutgoingEvent { contract: self.contracts[event_type].clone(), ..OutgoingEvent::new(row) })
    }

    /// The shape that a delivery was routed with.
    pub(crate) fn shape(
        &mut self,
        connection: &Connection,
        format: BodyFormat,
        template: Option<i64>,
    ) -> Result<Shape> {
        let Some(number) = template else { return Ok(Shape::Format(format)) };
        if let Some(known) = self.templates.get(&number) {
            return Ok(known.clone());
        }
        let shape = Shape::compile(&templates::definition(connection, number)?.unwrap_or_default());
        Ok(self.templates.entry(number).or_insert(shape).clone())
    }
}

impl OutgoingEvent {
    /// One that has no contract.
    pub(crate) fn new(row: RoutedEvent) -> Self {
        Self {
            is_impersonal: pause::ALERT_TYPES.contains(&row.envelope.event_type.as_str()),
            row,
            contract: None,
            awaits_release: false,
            delay_left: 0,
            judgement: OnceCell::new(),
            scopes: Default::default(),
        }
    }

    pub(super) fn contract(&self) -> Option<&ContractRow> {
        self.contract.as_ref().map(|contract| &contract.row)
    }

    /// The first rule of its contract that it breaks.
    pub(crate) fn breach(&self) -> Option<&str> {
        let (contract, data) = (self.contract.as_ref()?, self.row.data()?);
        match self.judgement.get_or_init(|| contract.judge(self.row.envelope.version, &data)) {
            Judgement::Breaks(rule) => Some(rule),
            Judgement::Fits | Judgement::Unchecked => None,
        }
    }

    /// Whether [`breach`](Self::breach) would have to run a schema, which may take long.
    #[cfg(feature = "link")]
    pub(crate) fn awaits_judgement(&self) -> bool {
        let Some(contract) = &self.contract else { return false };
        let Some(data) = self.row.data() else { return false };
        contract.remembered(self.row.envelope.version, &data).map(|known| self.judgement.set(known)).is_none()
    }

    /// What judging has found, if the file says otherwise.
    pub(crate) fn new_judgement(&self) -> Option<Judgement> {
        let is_new = |judgement: &&Judgement| match judgement {
            Judgement::Breaks(rule) => self.row.breach.as_ref() != Some(rule),
            Judgement::Fits => self.row.breach.is_some(),
            Judgement::Unchecked => false,
        };
        self.judgement.get().filter(is_new).cloned()
    }

    /// Its payload as this endpoint may see it. The error is a reason for quarantine.
    pub(super) fn payload_for(&self, settings: &Settings) -> Result<Arc<Vec<u8>>, String> {
        let payload = self.row.payload.as_ref().ok_or("its payload was erased")?;
        let paths = match self.contract() {
            _ if settings.personal_data => &[][..],
            Some(contract) => &contract.personal,
            None if self.is_impersonal => &[],
            None => {
                return Err("the endpoint takes no personal data, and no contract says what is personal in this \
                            type; add one, then retry"
                    .to_owned());
            }
        };
        planted_bug!(NoWithholding => return Ok(Arc::clone(payload)));
        if paths.is_empty() {
            return Ok(Arc::clone(payload));
        }
        let rest = personal::withhold(payload, paths, self.row.forwarded.as_ref().map(|it| it.data_in));
        Ok(Arc::new(rest.ok_or("its personal fields cannot be withheld, since its payload cannot be read as JSON")?))
    }

    /// Its variables as this endpoint's filter may see them. The error is a reason for quarantine.
    pub(super) fn scope_for(&self, settings: &Settings) -> Result<&Scope, String> {
        let parse = || Scope::new(&self.row, &self.payload_for(settings)?);
        self.scopes[usize::from(settings.personal_data)].get_or_init(parse).as_ref().map_err(String::clone)
    }
}

/// Makes a row's event into its `deleted`, whose payload has the key's columns alone.
#[cfg(feature = "link")]
fn cut_to_key(connection: &Connection, event: &mut RoutedEvent) -> Result<()> {
    use serde_json::{Map, Value};
    let columns = crate::tables::captures::of_type(connection, &event.envelope.event_type)?
        .pop()
        .map(|it| it.key)
        .unwrap_or_default();
    let Some((payload, (name, id))) = event.payload.as_ref().zip(event.envelope.aggregate.as_ref()) else {
        return Ok(());
    };
    // A key's columns need not be among those that are captured, and the id of one column does not show its type.
    let mut row: Map<_, _> = serde_json::from_slice(payload).unwrap_or_default();
    let parts =
        if columns.len() == 1 { vec![Value::from(&**id)] } else { serde_json::from_str(id).unwrap_or_default() };
    let key =
        columns.into_iter().zip(parts).map(|(column, part)| (column.clone(), row.remove(&column).unwrap_or(part)));
    event.payload = Some(Value::from_iter(key).to_string().into_bytes().into());
    event.envelope.event_type = format!("{name}.deleted");
    Ok(())
}
