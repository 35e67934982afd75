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
use crate::tables::{pause, templates, timers};

#[derive(Clone)]
pub(crate) struct OutgoingEvent {
    pub(crate) row: RoutedEvent,
    contract: Option<Arc<StoredContract>>,
    /// It is a timer that a cancel can still stop, or has stopped.
    pub(super) awaits_release: bool,
    /// What was left of its delay when it was read to be sent.
    pub(super) delay_left: Millis,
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
            // sealpost writes these payloads itself, and they hold no customer's data.
            None if pause::ALERT_TYPES.contains(&self.row.envelope.event_type.as_str()) => &[],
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
