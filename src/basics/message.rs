//! A verified webhook.

use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use serde::de::DeserializeOwned;

use crate::clock::{self, Millis};
use crate::document::{self, Document};
use crate::trace::TraceContext;
use crate::{Permanent, limits};

/// A webhook whose signature held, or an endpoint's reply. `Debug` leaves out the body and headers.
#[derive(Clone, Default)]
pub struct Message {
    pub(crate) source: String,
    pub(crate) id: String,
    pub(crate) event_type: String,
    pub(crate) version: u32,
    pub(crate) origin: Option<String>,
    pub(crate) aggregate: Option<(String, String)>,
    pub(crate) sequence: Option<i64>,
    pub(crate) content_type: Option<String>,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) http_status: Option<u16>,
    pub(crate) body: Vec<u8>,
    pub(crate) received_at: Millis,
    pub(crate) flaw: Option<String>,
}

impl Message {
    /// The name of the source that it came from, or of the endpoint that replied.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The id that duplicates are known by.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its type; empty if the sender gave none.
    pub fn event_type(&self) -> &str {
        &self.event_type
    }

    /// The version of the payload's shape; 1 if the sender gave none.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The type and id of the thing that it is about.
    pub fn aggregate(&self) -> Option<(&str, &str)> {
        self.aggregate.as_ref().map(|(kind, id)| (kind.as_str(), id.as_str()))
    }

    /// Its place among the aggregate's messages: the sender's own number, or its RFC 3339 time in microseconds.
    pub fn sequence(&self) -> Option<i64> {
        self.sequence
    }

    /// Which of the source's senders it came from: a sealpost file's origin, or a shop's domain.
    pub fn origin(&self) -> Option<&str> {
        self.origin.as_deref()
    }

    /// `Content-Type`, `traceparent`, or a header that the source [keeps](crate::Source::keep_headers).
    pub fn header(&self, name: &str) -> Option<&str> {
        let name = name.to_ascii_lowercase();
        if name == "content-type" { self.content_type.as_deref() } else { self.headers.get(&name).map(String::as_str) }
    }

    /// The HTTP status of a reply.
    pub fn http_status(&self) -> Option<u16> {
        self.http_status
    }

    /// When it first arrived.
    pub fn received_at(&self) -> SystemTime {
        clock::to_system_time(self.received_at)
    }

    /// Why the inbox would quarantine it on arrival: the body cannot be parsed, or it has no id.
    pub fn flaw(&self) -> Option<&str> {
        self.flaw.as_deref()
    }

    /// The body, byte for byte.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// Reads the whole body as JSON. A form is read as its `payload` field, or else as an object of strings.
    ///
    /// # Errors
    ///
    /// If the body does not fit `T`. The error quotes no value, and passed on with `?` it quarantines the message at once.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Permanent> {
        serde_json::from_slice(&document::json_of(self.content_type.as_deref(), &self.body))
            .map_err(|error| Permanent::unreadable(&error))
    }

    /// Reads the body's `data` field, where Standard Webhooks, Stripe, Square and Paddle put the payload; or the whole
    /// body if it has none.
    ///
    /// # Errors
    ///
    /// As for [`json`](Self::json).
    pub fn data<T: DeserializeOwned>(&self) -> Result<T, Permanent> {
        let json = document::json_of(self.content_type.as_deref(), &self.body);
        let data = Document::parse(&json).ok().and_then(|body| body.field("data"));
        serde_json::from_slice(data.map_or(&json, str::as_bytes)).map_err(|error| Permanent::unreadable(&error))
    }
}

/// What the events of a handler take from its message, unless they have their own.
#[derive(Default)]
pub(crate) struct Inherited {
    pub(crate) traceparent: Option<String>,
    pub(crate) correlation_id: Option<String>,
}

impl Inherited {
    pub(crate) fn from(message: &Message) -> Self {
        // Most bodies have no such field, and need no parsing to tell.
        let body = str::from_utf8(&message.body).ok().filter(|body| body.contains(r#""correlation_id""#));
        let field = body.and_then(|body| Document::parse(body.as_bytes()).ok()?.field("correlation_id"));
        // Another sender's field of that name must not get an emit refused.
        let fits = |id: &String| (1..=limits::LABEL_BYTES).contains(&id.len()) && !id.contains(char::is_control);
        Self {
            traceparent: message.header("traceparent").and_then(TraceContext::parse).map(|parent| parent.to_string()),
            correlation_id: field.and_then(|json| serde_json::from_str(json).ok()).filter(fits),
        }
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("source", &self.source)
            .field("id", &self.id)
            .field("type", &self.event_type)
            .field("aggregate", &self.aggregate)
            .field("sequence", &self.sequence)
            .finish_non_exhaustive()
    }
}
