//! W3C trace contexts. Span ids follow from the ids of events and messages, so none needs storing.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use sha2::{Digest, Sha256};

/// Starts the id of each trace that sealpost began. No caller has decided whether to sample those.
pub(crate) const OWN_PREFIX: [u8; 4] = [0x5e, 0xa1, 0x90, 0x57];
const SAMPLED: u8 = 1;

/// As all of OpenTelemetry's settings, this holds for the whole process.
static IS_EXPORTING: AtomicBool = AtomicBool::new(false);

/// Whether spans are exported, so that what is sent or stored should name them as its parent.
pub(crate) fn is_exporting() -> bool {
    IS_EXPORTING.load(Ordering::Relaxed)
}

#[cfg(feature = "traces")]
pub(crate) fn start_exporting() {
    IS_EXPORTING.store(true, Ordering::Relaxed);
}

/// A span and its trace. It displays as a `traceparent` header.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct TraceContext {
    pub(crate) trace: [u8; 16],
    pub(crate) span: [u8; 8],
    pub(crate) flags: u8,
}

impl TraceContext {
    pub(crate) fn parse(traceparent: &str) -> Option<Self> {
        let ["00", trace, span, flags] = traceparent.splitn(4, '-').collect::<Vec<_>>()[..] else { return None };
        let (trace, span, [flags]) = (from_hex(trace)?, from_hex(span)?, from_hex(flags)?);
        (trace != [0; 16] && span != [0; 8]).then_some(Self { trace, span, flags })
    }

    /// The span of an event's commit.
    pub(crate) fn of_event(id: &str, traceparent: Option<&str>) -> Self {
        Self::within(traceparent, &format!("event\n{id}"))
    }

    /// The span of a message's receipt.
    pub(crate) fn of_message(source: &str, id: &str, traceparent: Option<&str>) -> Self {
        Self::within(traceparent, &format!("message\n{source}\n{id}"))
    }

    pub(crate) fn trace_id(self) -> String {
        hex::encode(self.trace)
    }

    fn within(traceparent: Option<&str>, subject: &str) -> Self {
        let digest = Sha256::digest(subject);
        let span = std::array::from_fn(|at| digest[16 + at]);
        let trace = std::array::from_fn(|at| *OWN_PREFIX.get(at).unwrap_or(&digest[at]));
        traceparent.and_then(Self::parse).map_or(Self { trace, span, flags: SAMPLED }, |parent| Self { span, ..parent })
    }
}

impl fmt::Display for TraceContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{}-{}-{:02x}", self.trace_id(), hex::encode(self.span), self.flags)
    }
}

/// The standard allows only lower case.
fn from_hex<const BYTES: usize>(text: &str) -> Option<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    (hex::decode_to_slice(text, &mut bytes).is_ok() && !text.contains(char::is_uppercase)).then_some(bytes)
}
