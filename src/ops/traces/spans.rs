//! The four kinds of span. They hold ids, names and statuses, and no text that could quote a payload or a URL.

use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::trace::SpanData;

use crate::clock::{self, Millis};
use crate::dispatch::attempt_log::EndedAttempt;
use crate::tables::attempts::Blame;
use crate::tables::messages::MessageState;
use crate::tables::spans::{TracedEvent, TracedMessage};
use crate::trace::TraceContext;

const DESTINATION: &str = "messaging.destination.name";

pub(super) fn commit(event: &TracedEvent) -> SpanData {
    let TracedEvent { id, event_type, traceparent, created_at, .. } = event;
    let own = TraceContext::of_event(id, traceparent.as_deref());
    let parent = traceparent.as_deref().and_then(TraceContext::parse);
    span(format!("commit {event_type}"), SpanKind::Producer, (own, parent), (*created_at, 0), (id, event_type))
}

pub(super) fn attempt(event: &TracedEvent, attempt: EndedAttempt) -> SpanData {
    let EndedAttempt { endpoint, at, took, blame, status, .. } = attempt;
    let place = child_of(TraceContext::of_event(&event.id, event.traceparent.as_deref()));
    let mut span =
        span(format!("send {endpoint}"), SpanKind::Client, place, (at, took), (&event.id, &event.event_type));
    span.attributes.push(KeyValue::new(DESTINATION, endpoint));
    span.attributes.extend(status.map(|status| KeyValue::new("sealpost.status", i64::from(status))));
    if blame != Blame::Accepted {
        span.status = Status::error("not accepted");
    }
    span
}

pub(super) fn receipt(message: &TracedMessage) -> SpanData {
    let own = context_of(message);
    // One that came with no trace was given its own span as its header.
    let parent = message.traceparent.as_deref().and_then(TraceContext::parse).filter(|parent| *parent != own);
    of_message("receive", SpanKind::Server, (own, parent), message.received_at, message)
}

/// Its last attempt, of which the file has only the end.
pub(super) fn handling(message: &TracedMessage) -> Option<SpanData> {
    let mut span =
        of_message("handle", SpanKind::Consumer, child_of(context_of(message)), message.handled_at?, message);
    span.attributes.push(KeyValue::new("sealpost.status", message.state.as_str()));
    if matches!(message.state, MessageState::Retrying | MessageState::Quarantined) {
        span.status = Status::error("not handled");
    }
    Some(span)
}

/// A span and its parent.
type Place = (TraceContext, Option<TraceContext>);

fn child_of(parent: TraceContext) -> Place {
    (TraceContext { span: fastrand::u64(1..).to_be_bytes(), ..parent }, Some(parent))
}

fn context_of(message: &TracedMessage) -> TraceContext {
    TraceContext::of_message(&message.source, &message.id, message.traceparent.as_deref())
}

fn of_message(verb: &str, kind: SpanKind, place: Place, at: Millis, message: &TracedMessage) -> SpanData {
    let TracedMessage { source, id, event_type, .. } = message;
    let mut span = span(format!("{verb} {source}"), kind, place, (at, 0), (id, event_type));
    span.attributes.push(KeyValue::new(DESTINATION, source.clone()));
    span
}

fn span(name: String, kind: SpanKind, place: Place, (at, took): (Millis, Millis), about: (&str, &str)) -> SpanData {
    let (TraceContext { trace, span, flags }, parent) = place;
    let (trace, span) = (TraceId::from_bytes(trace), SpanId::from_bytes(span));
    SpanData {
        span_context: SpanContext::new(trace, span, TraceFlags::new(flags), false, TraceState::NONE),
        parent_span_id: parent.map_or(SpanId::INVALID, |parent| SpanId::from_bytes(parent.span)),
        parent_span_is_remote: false,
        span_kind: kind,
        name: name.into(),
        start_time: clock::to_system_time(at),
        end_time: clock::to_system_time(at + took),
        attributes: vec![
            KeyValue::new("messaging.system", "sealpost"),
            KeyValue::new("messaging.message.id", about.0.to_owned()),
            KeyValue::new("sealpost.type", about.1.to_owned()),
        ],
        dropped_attributes_count: 0,
        events: Default::default(),
        links: Default::default(),
        status: Status::Unset,
        instrumentation_scope: InstrumentationScope::builder("sealpost").build(),
    }
}
