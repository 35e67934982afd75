//! The endpoints that the file holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension};

use crate::outbox::endpoint::Endpoint;
use crate::{Error, Result, text};

/// Every endpoint that has not been removed, by number.
pub(crate) type Roster = BTreeMap<i64, Arc<Endpoint>>;

pub(crate) fn load(connection: &Connection) -> Result<Roster> {
    connection
        .prepare_cached("SELECT number, name, settings FROM sealpost_endpoints WHERE settings IS NOT NULL")?
        .query_and_then([], |row| {
            let (name, settings): (String, String) = (row.get(1)?, row.get(2)?);
            Ok((row.get(0)?, Arc::new(Endpoint::from_stored(name, &settings)?)))
        })?
        .collect()
}

/// The number and settings of the endpoint with this name, or an error that lists the names there are.
pub(crate) fn find(connection: &Connection, name: &str) -> Result<(i64, Arc<Endpoint>)> {
    let roster = load(connection)?;
    if let Some((number, endpoint)) = roster.iter().find(|(_, endpoint)| endpoint.name == name) {
        return Ok((*number, Arc::clone(endpoint)));
    }
    let names: Vec<_> = roster.values().map(|endpoint| endpoint.name.as_str()).collect();
    Err(Error::not_found(
        format!("there is no endpoint {:?}", text::excerpt(name.as_bytes())),
        if names.is_empty() {
            "add one to the config, or with `sealpost endpoint add`".to_owned()
        } else {
            format!("the endpoints are: {}", names.join(", "))
        },
    ))
}

/// The number for a name. A name that is not known gets a row with no settings, as a removed endpoint has.
pub(super) fn number(connection: &Connection, name: &str, now: i64) -> Result<i64> {
    let mut query = connection.prepare_cached("SELECT number FROM sealpost_endpoints WHERE name = ?1")?;
    match query.query_row([name], |row| row.get(0)).optional()? {
        Some(number) => Ok(number),
        None => Ok(connection
            .prepare("INSERT INTO sealpost_endpoints (name, created_at) VALUES (?1, ?2)")?
            .insert((name, now))?),
    }
}
