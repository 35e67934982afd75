//! What the relay asks of anything that carries events.

use std::fmt;
use std::sync::Arc;

use super::Stage;
use crate::tables::attempts::Blame;
use crate::tables::forwarded::DataIn;

/// Carries events to anything. The relay keeps their order, retries and quarantine.
///
/// ```
/// use sealpost::{Delivery, Outcome, Transport};
///
/// struct Printer;
///
/// impl Transport for Printer {
///     fn send(&self, delivery: &Delivery) -> Outcome {
///         println!("{} {}", delivery.event_type, delivery.id);
///         Outcome::Delivered
///     }
/// }
///
/// // A test needs no store and no relay.
/// let mut delivery = Delivery::new("evt_1", "order.paid", r#"{"data":{"id":42}}"#);
/// delivery.aggregate = Some(("order".into(), "42".into()));
/// assert!(matches!(Printer.send(&delivery), Outcome::Delivered));
/// ```
pub trait Transport: Send + Sync {
    /// Makes one attempt. It is called from as many threads as the endpoint's concurrency, outside any
    /// transaction, and must end by a time-out of its own. An event can come again, with the same id and body.
    fn send(&self, delivery: &Delivery) -> Outcome;

    /// Asks the attempts in flight to end now, because the relay is stopping.
    fn interrupt(&self) {}
}

/// One event, rendered for one endpoint. `Debug` hides the body and the headers.
#[derive(Clone)]
#[non_exhaustive]
pub struct Delivery {
    /// The event's id, which is the same in every attempt.
    pub id: String,
    /// The event's type.
    pub event_type: String,
    /// The version of the payload's shape.
    pub version: u32,
    /// The aggregate's type and id.
    pub aggregate: Option<(String, String)>,
    /// The event's place among those of its aggregate, from 1.
    pub sequence: Option<u64>,
    /// What ties the event to others of one piece of work.
    pub correlation_id: Option<String>,
    /// The W3C trace context that the event was emitted in.
    pub traceparent: Option<String>,
    /// The media type of the body.
    pub content_type: String,
    /// The headers that a forwarded message came with.
    pub headers: Vec<(String, String)>,
    /// The bytes to send.
    pub body: Vec<u8>,
    /// The event's payload, if `body` was made from it and does not hold it.
    pub(crate) payload: Option<Arc<Vec<u8>>>,
    /// Where in that, or else in `body`, a URL's `data` fields are read.
    pub(crate) data_in: DataIn,
    /// What the endpoint was called when the event was routed, if it has been renamed since.
    pub(crate) former_name: Option<String>,
}

impl Delivery {
    /// A delivery to test a [`Transport`] with: version 1, `application/json`, and `body` exactly as given. Set the
    /// other fields as the test needs. To have real events rendered, use [`Harness`](crate::testing::Harness).
    pub fn new(id: impl Into<String>, event_type: impl Into<String>, body: impl Into<Vec<u8>>) -> Self {
        Self {
            id: id.into(),
            event_type: event_type.into(),
            version: 1,
            aggregate: None,
            sequence: None,
            correlation_id: None,
            traceparent: None,
            content_type: "application/json".to_owned(),
            headers: Vec::new(),
            body: body.into(),
            data_in: DataIn::Envelope,
            former_name: None,
            payload: None,
        }
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("id", &self.id)
            .field("event_type", &self.event_type)
            .field("aggregate", &self.aggregate)
            .field("sequence", &self.sequence)
            .field("body_bytes", &self.body.len())
            .finish_non_exhaustive()
    }
}

/// How an attempt ended. Each text is stored and shown to operators, so keep secrets and payloads out of it.
#[non_exhaustive]
pub enum Outcome {
    /// The receiver has it.
    Delivered,
    /// The receiver answered. The relay judges the status and `Retry-After` as it does for any HTTP endpoint.
    Response(http::Response<Vec<u8>>),
    /// The endpoint is at fault and certainly did not act. The event is retried and spends no attempt.
    Unreachable(String),
    /// The receiver may or may not have acted, as after a time-out or a reset. It spends an attempt if it goes on.
    Unknown(String),
    /// The event is likely at fault. It spends an attempt of the retry schedule.
    Failed(String),
    /// The event can never be sent as it is. It is quarantined at once.
    Rejected(String),
    // The rest are for the built-in transports alone.
    /// An answer whose body is over the limit or broke off.
    #[doc(hidden)]
    CutShort(http::Response<Vec<u8>>),
    /// A command succeeded, and its output is to be kept.
    #[doc(hidden)]
    Printed { output: Vec<u8>, is_whole: bool },
    /// A command failed. What it wrote may quote the event, so it stays out of logs and is erased with the payload.
    #[doc(hidden)]
    Exited { code: u16, errors: Vec<u8> },
    #[doc(hidden)]
    Bounced(Bounce),
    /// This is to be stored in the file's own inbox, in the transaction that settles it.
    #[doc(hidden)]
    Local(Box<Delivery>),
    #[doc(hidden)]
    Deferred(Deferral),
}

/// A mail server's negative reply. The text may quote the event, and is kept as a command's errors are.
pub struct Bounce {
    pub(crate) stage: Stage,
    pub(crate) blame: Blame,
    pub(crate) code: u16,
    pub(crate) text: String,
}

/// Why a request goes back to the front of its queue. It is no attempt, and counts against nobody.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Deferral {
    /// This process lacked a descriptor or a thread, so the request did not leave.
    #[error("{0}")]
    Shortage(String),
    /// Every slot of a command is held by the children of earlier runs.
    #[error("what earlier runs started is still at work")]
    Busy,
    /// The request left and must go again, which has to wait for the endpoint's rate limit.
    #[error("a second request is needed")]
    Resend,
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Delivered => f.write_str("Delivered"),
            Self::Response(response) => write!(f, "Response({})", response.status().as_u16()),
            Self::Unreachable(reason) => write!(f, "Unreachable({reason:?})"),
            Self::Unknown(reason) => write!(f, "Unknown({reason:?})"),
            Self::Failed(reason) => write!(f, "Failed({reason:?})"),
            Self::Rejected(reason) => write!(f, "Rejected({reason:?})"),
            Self::CutShort(response) => write!(f, "CutShort({})", response.status().as_u16()),
            Self::Printed { .. } => f.write_str("Printed"),
            Self::Exited { code, .. } => write!(f, "Exited({code})"),
            Self::Bounced(bounce) => write!(f, "Bounced({})", bounce.code),
            Self::Local(_) => f.write_str("Local"),
            Self::Deferred(deferral) => write!(f, "Deferred({deferral:?})"),
        }
    }
}
