//! An event before it is emitted.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::clock::{self, Millis};
use crate::tables::forwarded::Forwarded;
use crate::trace::TraceContext;

/// Declares once which event a serde type is the payload of, for [`Event::of`] and for typed handlers.
///
/// ```
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct OrderPaid {
///     id: i64,
/// }
///
/// impl sealpost::EventType for OrderPaid {
///     const TYPE: &str = "order.paid";
/// }
///
/// let event = sealpost::Event::of(&OrderPaid { id: 42 }).aggregate("order", 42);
/// ```
pub trait EventType {
    /// The event's type, such as `order.created`.
    const TYPE: &str;
    /// The version of the payload's shape.
    const VERSION: u32 = 1;
}

/// A fact to announce. Building one cannot fail: emitting it checks the rules.
#[derive(Clone)]
#[must_use = "an event does nothing until it is emitted"]
pub struct Event {
    /// In place of a new one.
    pub(crate) id: Option<String>,
    pub(crate) event_type: String,
    pub(crate) payload: Payload,
    pub(crate) version: u32,
    pub(crate) aggregate: Option<(String, String)>,
    pub(crate) correlation_id: Option<String>,
    pub(crate) traceparent: Option<String>,
    pub(crate) delay: Duration,
    pub(crate) at: Option<Millis>,
    pub(crate) key: Option<String>,
    pub(crate) restart: bool,
    pub(crate) target: Option<String>,
    /// Whether it takes a place in its aggregate's order at its target.
    pub(crate) in_order: bool,
    /// The position of the event that this one replaces at its target.
    pub(crate) corrects: Option<i64>,
}

#[derive(Clone)]
pub(crate) enum Payload {
    /// Text that is meant to be JSON.
    Json(String),
    /// Why the value could not be written as JSON.
    Unwritable(String),
    /// A received message's bytes, which go out as they came and are bound by no payload rule.
    Forwarded(Vec<u8>, Forwarded),
}

impl Event {
    /// An event whose payload is `payload` written as JSON.
    pub fn new(event_type: impl Into<String>, payload: impl Serialize) -> Self {
        let payload =
            serde_json::to_string(&payload).map_or_else(|error| Payload::Unwritable(error.to_string()), Payload::Json);
        Self::with(event_type.into(), payload)
    }

    /// An event whose payload is JSON text already. It is sent as written.
    pub fn from_json(event_type: impl Into<String>, json: impl Into<String>) -> Self {
        Self::with(event_type.into(), Payload::Json(json.into()))
    }

    /// An event with the type and version that its payload declares.
    pub fn of<T: EventType + Serialize>(payload: &T) -> Self {
        Self::new(T::TYPE, payload).version(T::VERSION)
    }

    pub(crate) fn with(event_type: String, payload: Payload) -> Self {
        Self {
            id: None,
            event_type,
            payload,
            version: 1,
            aggregate: None,
            correlation_id: None,
            traceparent: None,
            delay: Duration::ZERO,
            at: None,
            key: None,
            restart: false,
            target: None,
            in_order: false,
            corrects: None,
        }
    }

    /// The version of the payload's shape, from 1, which is the default.
    pub fn version(mut self, version: u32) -> Self {
        self.version = version;
        self
    }

    /// What the event is about. An aggregate's events reach each endpoint in commit order. `42` and `"42"` are one id.
    pub fn aggregate(mut self, aggregate_type: impl Into<String>, id: impl Display) -> Self {
        self.aggregate = Some((aggregate_type.into(), id.to_string()));
        self
    }

    /// Ties the event to a request or a process, for searching. Receivers get it in the envelope.
    pub fn correlation_id(mut self, id: impl Into<String>) -> Self {
        self.correlation_id = Some(id.into());
        self
    }

    /// A W3C trace context, which goes out as the `traceparent` header. A malformed one is left out.
    pub fn traceparent(mut self, traceparent: impl Into<String>) -> Self {
        self.traceparent = Some(traceparent.into()).filter(|text| TraceContext::parse(text).is_some());
        self
    }

    /// Sends it no sooner than this after its emit. A delayed event takes no place in its aggregate's order.
    pub fn delay(mut self, delay: Duration) -> Self {
        // The file counts milliseconds, and rounding down to none would make it an event that cannot be cancelled.
        self.delay = if delay.is_zero() { delay } else { delay.max(Duration::from_millis(1)) };
        self
    }

    /// Sends it no sooner than this time, in place of a [`delay`](Self::delay). A time that has passed means now, and the
    /// event is a timer all the same.
    pub fn at(mut self, time: impl Into<SystemTime>) -> Self {
        self.at = Some(clock::to_millis(time.into()));
        self
    }

    /// How long it is to wait, if it is emitted at `now`.
    pub(super) fn delay_from(&self, now: Millis) -> Millis {
        self.at.map_or(clock::millis(self.delay), |at| (at - now).max(1))
    }

    /// Makes the emit safe to repeat: for 90 days, another with this key adds nothing and returns this event's id.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Starts the timer that has this event's [`key`](Self::key) again, whatever became of the last: one that waits is
    /// cancelled, and this one is added.
    pub fn restart(mut self) -> Self {
        self.restart = true;
        self
    }

    /// Sends it to this endpoint alone, whatever its types. The event takes no place in its aggregate's order.
    pub fn only_to(mut self, endpoint: impl Into<String>) -> Self {
        self.target = Some(endpoint.into());
        self
    }

    /// As [`only_to`](Self::only_to), with a place in its aggregate's order at that endpoint, unless it is delayed. It
    /// still gets no sequence, so other receivers see no gap.
    pub(crate) fn in_order_to(self, endpoint: impl Into<String>) -> Self {
        Self { in_order: true, ..self.only_to(endpoint) }
    }
}

crate::secret::debug_fields!(Event: event_type, version, aggregate);
