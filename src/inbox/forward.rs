//! The built-in handler that passes a message on to an endpoint.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::handlers::Handler;
use crate::outbox::event::Payload;
use crate::tables::forwarded::{DataIn, Forwarded};
use crate::{Event, Message, Source};

const NOT_IN_A_HEADER: &AsciiSet = &CONTROLS.add(b'%');

/// `None` if the source forwards nothing.
pub(super) fn handler(source: &Source) -> Option<Handler> {
    Some(passing_on(source.name.clone(), source.forward.clone()?, source.forward_in_order, false))
}

/// A webhook that a hub has passed on keeps the labels that the hub gave it.
pub(super) fn peer_handler((peer, endpoint): (String, String)) -> Handler {
    passing_on(peer, endpoint, true, true)
}

fn passing_on(source: String, endpoint: String, in_order: bool, keeps_labels: bool) -> Handler {
    let aim = move |event: Event| if in_order { event.in_order_to(&endpoint) } else { event.only_to(&endpoint) };
    Handler {
        source,
        pattern: "*".to_owned(),
        version: None,
        run: Box::new(move |tx, message| Ok(tx.emit(aim(event(message, keeps_labels))).map(drop)?)),
    }
}

fn event(message: &Message, keeps_labels: bool) -> Event {
    let Message { source, id, event_type, .. } = message;
    let labels = [("sealpost-source", source), ("sealpost-message-id", id), ("sealpost-message-type", event_type)].map(
        |(name, value)| match message.header(name).filter(|kept| keeps_labels && kept.is_ascii()) {
            Some(kept) => (name.to_owned(), kept.to_owned()),
            None => (name.to_owned(), utf8_percent_encode(value, NOT_IN_A_HEADER).to_string()),
        },
    );
    // Only the provider's own extensions: a header that frames, routes or signs a request is the relay's to write.
    let is_extension =
        |name: &str| ["x-", "shopify-", "square-", "traceparent"].iter().any(|start| name.starts_with(start));
    let kept = message.headers.clone().into_iter().filter(|(name, value)| is_extension(name) && value.is_ascii());
    let mut forwarded = Forwarded {
        source: source.clone(),
        content_type: message.content_type.clone().filter(|name| name.is_ascii()).unwrap_or("application/json".into()),
        headers: serde_json::json!(kept.chain(labels).collect::<Vec<_>>()).to_string(),
        data_in: DataIn::Body,
    };
    let version = forwarded.locate_data(&message.body, message.version);
    let payload = Payload::Forwarded(message.body.clone(), forwarded);
    let event_type = if event_type.trim().is_empty() { source } else { event_type };
    let event = Event::with(event_type.clone(), payload).version(version).correlation_id(id);
    match message.aggregate() {
        Some((kind, id)) => event.aggregate(if kind.trim().is_empty() { source } else { kind }, id),
        None => event,
    }
}
