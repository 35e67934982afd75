//! What an event says about itself, and the JSON that puts that around its data.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::document::Document;
use crate::clock::{self, Millis};

/// Peers rebuild these bytes from a batch's columns, so a new field must be left out unless an event has it.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Envelope {
    pub(crate) id: String,
    pub(crate) event_type: String,
    pub(crate) version: u32,
    pub(crate) created_at: Millis,
    pub(crate) origin: String,
    pub(crate) aggregate: Option<(String, String)>,
    pub(crate) sequence: Option<i64>,
    pub(crate) is_correction: bool,
    pub(crate) correlation_id: Option<String>,
}

impl Envelope {
    /// Its JSON, up to where the data begins.
    pub(crate) fn start(&self) -> serde_json::Result<Vec<u8>> {
        let mut json = Vec::with_capacity(320);
        self.write(&mut serde_json::Serializer::new(&mut json))?;
        json.pop();
        json.extend(b",\"data\":");
        Ok(json)
    }

    pub(crate) fn around(&self, data: &[u8]) -> serde_json::Result<Vec<u8>> {
        Ok([&self.start()?[..], data, b"}"].concat())
    }

    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Aggregate<'a> {
            r#type: &'a str,
            id: &'a str,
        }
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("id", &self.id)?;
        fields.serialize_entry("type", &self.event_type)?;
        fields.serialize_entry("version", &self.version)?;
        fields.serialize_entry("timestamp", &clock::rfc3339(self.created_at))?;
        fields.serialize_entry("origin", &self.origin)?;
        if let Some((r#type, id)) = &self.aggregate {
            fields.serialize_entry("aggregate", &Aggregate { r#type, id })?;
        }
        if let Some(sequence) = self.sequence {
            fields.serialize_entry("sequence", &sequence)?;
        }
        if self.is_correction {
            fields.serialize_entry("correction", &true)?;
        }
        if let Some(id) = &self.correlation_id {
            fields.serialize_entry("correlation_id", id)?;
        }
        fields.end()
    }

    /// The version of the event inside, if `body` is an envelope. These fields tell one from a provider's body.
    pub(crate) fn version_inside(body: &[u8]) -> Option<u32> {
        let body = Document::parse(body).ok()?;
        let is_envelope = ["origin", "timestamp", "data"].iter().all(|name| body.field(name).is_some());
        body.field("version").filter(|_| is_envelope)?.parse().ok()
    }
}
