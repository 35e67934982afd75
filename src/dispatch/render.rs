//! From an event to the bytes of a request. The same event and shape always give the same bytes.

use std::sync::Arc;

use serde_json::value::RawValue;

use crate::outbox::endpoint::{BodyFormat, Settings};
use crate::outbox::form;
use crate::outbox::template::{Renderer, Scope};
use crate::tables::events::RoutedEvent;
use crate::tables::forwarded::DataIn;
use crate::trace::{self, TraceContext};
use crate::transport::Delivery;

const JSON: &str = "application/json";

/// How an event is to become a body.
#[derive(Clone)]
pub(crate) enum Shape {
    Format(BodyFormat),
    Template(Arc<Renderer>),
    /// A stored template that this build cannot compile, and why.
    Unusable(String),
}

impl Shape {
    /// That of a delivery which is routed now.
    pub(super) fn current(settings: &Settings) -> Self {
        settings.template().map_or(Self::Format(settings.body), |template| Self::compile(&template.to_stored()))
    }

    pub(super) fn compile(definition: &str) -> Self {
        Renderer::of(definition).map_or_else(|error| Self::Unusable(error.one_line()), Self::Template)
    }
}

/// `payload` is the event's, less what is withheld. The error is a reason for quarantine, and quotes no payload.
pub(super) fn render(event: &RoutedEvent, payload: Arc<Vec<u8>>, shape: &Shape) -> Result<Delivery, String> {
    let (envelope, mut data_in) = (&event.envelope, event.data_in());
    // The payload is kept beside a body in which a URL's fields could not be found.
    let (content_type, body, kept) = match (shape, &event.forwarded) {
        (Shape::Unusable(reason), _) => return Err(reason.clone()),
        (Shape::Template(template), _) => {
            (template.content_type(), template.render(&Scope::new(event, &payload)?)?, Some(payload))
        }
        (_, Some(forwarded)) => (forwarded.content_type.as_str(), Arc::unwrap_or_clone(payload), None),
        (Shape::Format(BodyFormat::Payload), _) => {
            json(&payload)?;
            (JSON, Arc::unwrap_or_clone(payload), None)
        }
        (Shape::Format(BodyFormat::Form), _) => {
            ("application/x-www-form-urlencoded", form::encode(&payload)?, Some(payload))
        }
        (Shape::Format(BodyFormat::Envelope), _) => {
            data_in = DataIn::Envelope;
            (JSON, envelope.around(json(&payload)?.get().as_bytes()).map_err(|error| error.to_string())?, None)
        }
    };
    let headers = event.forwarded.as_ref().map_or(Ok(Vec::new()), |it| serde_json::from_str(&it.headers));
    Ok(Delivery {
        id: envelope.id.clone(),
        event_type: envelope.event_type.clone(),
        version: envelope.version,
        aggregate: envelope.aggregate.clone(),
        sequence: envelope.sequence.and_then(|sequence| sequence.try_into().ok()),
        correlation_id: envelope.correlation_id.clone(),
        traceparent: match trace::is_exporting() {
            true => Some(TraceContext::of_event(&envelope.id, event.traceparent.as_deref()).to_string()),
            false => event.traceparent.clone(),
        },
        content_type: content_type.to_owned(),
        headers: headers.map_err(|_| "its stored headers are damaged")?,
        body,
        payload: kept,
        data_in,
        former_name: None,
    })
}

/// SQLite's check lets bytes through that are not UTF-8.
fn json(payload: &[u8]) -> Result<&RawValue, String> {
    serde_json::from_slice(payload).map_err(|error| format!("its payload is not JSON in UTF-8: {error}"))
}
