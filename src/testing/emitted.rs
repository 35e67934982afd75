//! Events as the log has them.

use std::sync::Arc;

use rusqlite::Connection;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::envelope::Envelope;
use crate::tables::events;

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
        let emitted = |event: events::RoutedEvent| {
            let Envelope { id, event_type, version, aggregate, correlation_id, .. } = event.envelope;
            let payload = Arc::unwrap_or_clone(event.payload.unwrap_or_default());
            Self { id, event_type, version, aggregate, correlation_id, payload }
        };
        Ok(events::all(connection)?.into_iter().map(emitted).collect())
    }
}

crate::secret::debug_fields!(Emitted: id, event_type, aggregate);
