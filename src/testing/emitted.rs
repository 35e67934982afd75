//! Events as the log has them.

use std::fmt;

use rusqlite::Connection;
use serde::de::DeserializeOwned;

use crate::Result;

/// An event that was committed. `Debug` leaves out the payload.
#[derive(Clone)]
#[non_exhaustive]
pub struct Emitted {
    /// Its id.
    pub id: String,
    /// Its type.
    pub event_type: String,
    /// The version of its payload's shape.
    pub version: u32,
    /// Its aggregate's type and id.
    pub aggregate: Option<(String, String)>,
    /// Its correlation id.
    pub correlation_id: Option<String>,
    payload: Vec<u8>,
}

impl Emitted {
    /// The payload, read as a `T`.
    ///
    /// # Panics
    /// If it is not one.
    #[track_caller]
    pub fn payload<T: DeserializeOwned>(&self) -> T {
        match serde_json::from_slice(&self.payload) {
            Ok(payload) => payload,
            Err(error) => panic!("the payload of {} is not a {}: {error}", self.event_type, std::any::type_name::<T>()),
        }
    }

    pub(super) fn all(connection: &Connection) -> Result<Vec<Self>> {
        let mut query = connection.prepare_cached(
            "SELECT id, type, version, aggregate_type, aggregate_id, correlation_id, CAST(coalesce(payload, '') AS BLOB)
             FROM sealpost_events ORDER BY position",
        )?;
        let events = query.query_map([], |row| {
            Ok(Self {
                id: row.get(0)?,
                event_type: row.get(1)?,
                version: row.get(2)?,
                aggregate: row.get::<_, Option<String>>(3)?.zip(row.get(4)?),
                correlation_id: row.get(5)?,
                payload: row.get(6)?,
            })
        })?;
        Ok(events.collect::<Result<_, _>>()?)
    }
}

impl fmt::Debug for Emitted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Emitted")
            .field("id", &self.id)
            .field("event_type", &self.event_type)
            .field("aggregate", &self.aggregate)
            .finish_non_exhaustive()
    }
}
