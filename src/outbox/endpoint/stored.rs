//! The endpoints that the file holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use rusqlite::Connection;

use super::given::require_types;
use super::{Endpoint, Settings};
use crate::tables::endpoints;
use crate::{Error, Result, text};

/// Every endpoint that has not been removed, by number.
pub(crate) type StoredEndpoints = BTreeMap<i64, Arc<Endpoint>>;

pub(crate) fn load(connection: &Connection) -> Result<StoredEndpoints> {
    let rows = endpoints::all(connection)?.into_iter();
    Ok(rows.map(|(number, name, json)| (number, Arc::new(Endpoint::from_stored(name, &json)))).collect())
}

/// The number and settings of the endpoint with this name, or an error that lists the names there are.
pub(crate) fn find(connection: &Connection, name: &str) -> Result<(i64, Arc<Endpoint>)> {
    let endpoints = load(connection)?;
    if let Some((number, endpoint)) = endpoints.iter().find(|(_, endpoint)| endpoint.name == name) {
        return Ok((*number, Arc::clone(endpoint)));
    }
    let names: Vec<_> = endpoints.values().map(|endpoint| endpoint.name.as_str()).collect();
    Err(Error::not_found(
        format!("there is no endpoint {:?}", text::excerpt(name.as_bytes())),
        if names.is_empty() {
            "add one to the config, or with `sealpost endpoint add`".to_owned()
        } else {
            format!("the endpoints are: {}", names.join(", "))
        },
    ))
}

/// The number for a name that deliveries may have. A removed endpoint keeps its own, and an event's only target may be
/// a name that was never added.
pub(crate) fn number(connection: &Connection, name: &str) -> Result<i64> {
    endpoints::number(connection, name)?.map_or_else(|| Ok(find(connection, name)?.0), Ok)
}

/// Checks an endpoint that a `forward` or the alerts name. One that was removed passes, so that a program still starts.
pub(crate) fn check_target(connection: &Connection, name: &str) -> Result<()> {
    match endpoints::has_types(connection, name)? {
        Some(says_types) => require_types(name, says_types),
        None if endpoints::number(connection, name)?.is_some() => Ok(()),
        None => find(connection, name).map(drop),
    }
}

/// Those of one endpoint, without reading the others.
pub(crate) fn settings(connection: &Connection, name: &str) -> Result<Settings> {
    Ok(Endpoint::from_stored(name, &endpoints::settings(connection, name)?.unwrap_or_default()).settings)
}
