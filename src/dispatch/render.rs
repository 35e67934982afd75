//! From a routed event to the bytes of a request. The same row always gives the same bytes.
//!
//! Sending, shadows and previews all come through here.

use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;

use super::shape::Shape;
use crate::Result;
use crate::clock;
use crate::outbox::endpoint::BodyFormat;
use crate::outbox::form;
use crate::outbox::template::Scope;
use crate::tables::events::RoutedEvent;
use crate::transport::Delivery;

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
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    correction: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation_id: Option<&'a str>,
    data: &'a RawValue,
}

#[derive(Serialize)]
struct Aggregate<'a> {
    r#type: &'a str,
    id: &'a str,
}

impl RoutedEvent {
    pub(crate) fn payload_bytes(&self) -> usize {
        self.payload.as_ref().map_or(0, |payload| payload.len())
    }

    pub(crate) fn drop_payload(&mut self) {
        self.payload = None;
    }

    /// Moves the payload into a request. The error is a reason for quarantine, and quotes no payload.
    pub(crate) fn render(&mut self, shape: &Shape) -> Result<Delivery, String> {
        let templated = match shape {
            Shape::Template(template) => template.render(&Scope::new(self)?)?,
            Shape::Unusable(reason) => return Err(reason.clone()),
            Shape::Format(_) => Vec::new(),
        };
        let payload = self.payload.take().ok_or("its payload was erased")?;
        let headers = self.forwarded.as_ref().map_or(Ok(Vec::new()), |(_, headers)| serde_json::from_str(headers));
        let headers = headers.map_err(|_| "its stored headers are damaged")?;
        let kept = matches!(shape, Shape::Template(_)).then(|| Arc::clone(&payload));
        let (format, content_type, body) = match (shape, &self.forwarded) {
            (Shape::Template(template), _) => (BodyFormat::Payload, template.content_type(), templated),
            (_, Some((content_type, _))) => (BodyFormat::Payload, content_type.as_str(), Arc::unwrap_or_clone(payload)),
            (Shape::Format(BodyFormat::Payload), _) => {
                json(&payload)?;
                (BodyFormat::Payload, "application/json", Arc::unwrap_or_clone(payload))
            }
            (Shape::Format(BodyFormat::Form), _) => {
                (BodyFormat::Form, "application/x-www-form-urlencoded", form::encode(&payload)?)
            }
            _ => (BodyFormat::Envelope, "application/json", self.envelope(&payload)?),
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
            payload: kept,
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
            correction: self.is_correction,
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
