//! From a routed event to the bytes of a request. The same row always gives the same bytes.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::Result;
use crate::clock::{self, Millis};
use crate::outbox::endpoint::BodyFormat;
use crate::outbox::form;
use crate::transport::Delivery;

/// An event as the log and the router left it.
pub(crate) struct RoutedEvent {
    pub(crate) id: String,
    pub(crate) event_type: String,
    pub(crate) aggregate: Option<(String, String)>,
    pub(crate) created_at: Millis,
    pub(crate) version: u32,
    origin: String,
    sequence: Option<u64>,
    correlation_id: Option<String>,
    traceparent: Option<String>,
    /// The content type and the headers of a forwarded message.
    forwarded: Option<(String, String)>,
    payload: Option<Vec<u8>>,
}

#[derive(Serialize)]
struct Envelope<'a> {
    id: &'a str,
    r#type: &'a str,
    version: u32,
    timestamp: String,
    origin: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    aggregate: Option<Aggregate<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation_id: Option<&'a str>,
    data: &'a RawValue,
}

#[derive(Serialize)]
struct Aggregate<'a> {
    r#type: &'a str,
    id: &'a str,
}

/// Another program may have written any bytes as text, and one odd row must not stop the relay.
pub(crate) fn label(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<String>> {
    Ok(row.get_ref(column)?.as_bytes_or_null()?.map(|bytes| String::from_utf8_lossy(bytes).into_owned()))
}

impl RoutedEvent {
    pub(crate) fn load(connection: &Connection, position: i64) -> Result<Self> {
        let mut query = connection.prepare_cached(
            "SELECT e.id, e.type, e.aggregate_type, e.aggregate_id, e.created_at, e.version, o.id, r.sequence,
                    e.correlation_id, e.traceparent, e.content_type, e.headers, e.payload
             FROM sealpost_events AS e
             JOIN sealpost_routed AS r USING (position)
             JOIN sealpost_origins AS o ON o.number = r.origin
             WHERE e.position = +?1",
        )?;
        Ok(query.query_row([position], |row| {
            Ok(Self {
                id: row.get(0)?,
                event_type: label(row, 1)?.unwrap_or_default(),
                aggregate: label(row, 2)?.zip(label(row, 3)?),
                created_at: row.get(4)?,
                version: row.get(5)?,
                origin: row.get(6)?,
                sequence: row.get(7)?,
                correlation_id: label(row, 8)?,
                traceparent: label(row, 9)?,
                forwarded: label(row, 10)?.zip(label(row, 11)?),
                payload: match row.get_ref(12)? {
                    ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(bytes.to_vec()),
                    _ => None,
                },
            })
        })?)
    }

    pub(crate) fn payload_bytes(&self) -> usize {
        self.payload.as_ref().map_or(0, Vec::len)
    }

    pub(crate) fn drop_payload(&mut self) {
        self.payload = None;
    }

    /// Moves the payload into a request. The error is a reason for quarantine, and quotes no payload.
    pub(crate) fn render(&mut self, format: BodyFormat) -> Result<Delivery, String> {
        let payload = self.payload.take().ok_or("its payload was erased")?;
        let (format, content_type, headers, body) = match (&self.forwarded, format) {
            (Some((content_type, headers)), _) => {
                let headers = serde_json::from_str(headers).map_err(|_| "its stored headers are damaged")?;
                (BodyFormat::Payload, content_type.as_str(), headers, payload)
            }
            (None, BodyFormat::Envelope) => (format, "application/json", Vec::new(), self.envelope(&payload)?),
            (None, BodyFormat::Payload) => {
                (format, "application/json", Vec::new(), json(&payload).map(drop).and(Ok(payload))?)
            }
            (None, BodyFormat::Form) => {
                (format, "application/x-www-form-urlencoded", Vec::new(), form::encode(&payload)?)
            }
        };
        Ok(Delivery {
            id: self.id.clone(),
            event_type: self.event_type.clone(),
            version: self.version,
            aggregate: self.aggregate.clone(),
            sequence: self.sequence,
            correlation_id: self.correlation_id.take(),
            traceparent: self.traceparent.take(),
            content_type: content_type.to_owned(),
            headers,
            body,
            format,
        })
    }

    fn envelope(&self, payload: &[u8]) -> Result<Vec<u8>, String> {
        let envelope = Envelope {
            id: &self.id,
            r#type: &self.event_type,
            version: self.version,
            timestamp: clock::rfc3339(self.created_at),
            origin: &self.origin,
            aggregate: self.aggregate.as_ref().map(|(kind, id)| Aggregate { r#type: kind, id }),
            sequence: self.sequence,
            correlation_id: self.correlation_id.as_deref(),
            data: json(payload)?,
        };
        let mut body = Vec::with_capacity(payload.len() + 320);
        serde_json::to_writer(&mut body, &envelope).map_err(|error| error.to_string())?;
        Ok(body)
    }
}

/// SQLite's check lets bytes through that are not UTF-8.
fn json(payload: &[u8]) -> Result<&RawValue, String> {
    serde_json::from_slice(payload).map_err(|error| format!("its payload is not JSON in UTF-8: {error}"))
}
