//! Every type and version that is declared or was seen, and who would break if it changed.

use std::collections::BTreeMap;

use rusqlite::Connection;
use serde::Serialize;

use crate::clock::{self, Millis};
use crate::ops::Time;
use crate::outbox::contract::{fields, personal};
use crate::outbox::endpoint::stored;
use crate::tables::contracts::{self, ContractRow};
use crate::{Result, Store, limits};

/// One version of one event type.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct CatalogueEntry {
    /// Such as `order.paid`.
    #[serde(rename = "type")]
    pub event_type: String,
    /// `None` for a type that has no contract, and was last seen too long ago to tell.
    pub version: Option<u32>,
    /// `None` if the type has no contract.
    pub owner: Option<String>,
    /// Whether its contract has a schema for this version.
    pub has_schema: bool,
    /// The fields that the schema names.
    pub fields: Vec<CatalogueField>,
    /// The endpoints that take the type, or at which one of the newest 100,000 events aimed it.
    pub recipients: Vec<Recipient>,
    /// The events of the last 24 hours, among the newest 100,000 of the log.
    pub events_last_day: u64,
    /// The events that have broken the contract so far.
    pub breaches: u64,
    /// The rule that the latest of them broke.
    pub last_breach: Option<String>,
    /// When that was found.
    pub last_breach_at: Option<Time>,
}

/// A field that a schema names.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CatalogueField {
    /// Such as `data.lines[].sku`.
    pub path: String,
    /// Its JSON types. None, if the schema allows any.
    pub types: Vec<String>,
    /// Whether the object that holds it must have it.
    pub required: bool,
    /// Whether it is personal, or inside a field that is.
    pub personal: bool,
}

/// An endpoint that gets a type.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Recipient {
    /// Its name.
    pub endpoint: String,
    /// Whether it gets the personal fields too.
    pub personal_data: bool,
}

impl Store {
    /// Each type and version that has a schema or has been emitted, in order.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn catalogue(&self) -> Result<Vec<CatalogueEntry>> {
        self.read(|connection| read(connection, self.now()))
    }
}

fn read(connection: &Connection, now: Millis) -> Result<Vec<CatalogueEntry>> {
    let declared: BTreeMap<_, _> =
        contracts::all(connection)?.into_iter().map(|row| (row.event_type.clone(), row)).collect();
    let mut entries = BTreeMap::<(String, Option<u32>), CatalogueEntry>::new();
    for (event_type, contract) in &declared {
        for version in contract.schemas.keys() {
            entries.entry((event_type.clone(), Some(*version))).or_default().fields = fields_of(contract, *version);
        }
    }
    let since = now - clock::millis(limits::CATALOGUE_SPAN);
    for (event_type, version, count) in contracts::seen(connection, limits::CATALOGUE_EVENTS, since)? {
        entries.entry((event_type, Some(version))).or_default().events_last_day += count;
    }
    for total in contracts::breach_totals(connection)? {
        let entry = entries.entry((total.event_type, Some(total.version))).or_default();
        entry.breaches = total.count;
        (entry.last_breach, entry.last_breach_at) = (Some(total.last_rule), Some(Time(total.last_at)));
    }
    for event_type in &contracts::routed_types(connection)? {
        if entries.range((event_type.clone(), None)..=(event_type.clone(), Some(u32::MAX))).next().is_none() {
            entries.insert((event_type.clone(), None), CatalogueEntry::default());
        }
    }
    let (endpoints, aimed) = (stored::load(connection)?, contracts::aimed(connection, limits::CATALOGUE_EVENTS)?);
    let mut catalogue = Vec::new();
    for ((event_type, version), mut entry) in entries {
        for endpoint in endpoints.values() {
            if endpoint.takes(&event_type, None) || aimed.contains(&(event_type.clone(), endpoint.name.clone())) {
                let personal_data = endpoint.settings.personal_data;
                entry.recipients.push(Recipient { endpoint: endpoint.name.clone(), personal_data });
            }
        }
        entry.recipients.sort_by(|a, b| a.endpoint.cmp(&b.endpoint));
        let contract = declared.get(&event_type);
        entry.owner = contract.map(|contract| contract.owner.clone());
        entry.has_schema = contract.zip(version).is_some_and(|(it, version)| it.schemas.contains_key(&version));
        catalogue.push(CatalogueEntry { event_type, version, ..entry });
    }
    Ok(catalogue)
}

fn fields_of(contract: &ContractRow, version: u32) -> Vec<CatalogueField> {
    let listed = |(path, field): (String, fields::Field)| CatalogueField {
        types: Vec::from_iter(field.types),
        required: field.is_required,
        personal: personal::covers(&contract.personal, &path),
        path,
    };
    contract.schemas.get(&version).into_iter().flat_map(fields::of).map(listed).collect()
}
