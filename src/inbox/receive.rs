//! From a request to a row on disk.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use http::header::ALLOW;
use http::{HeaderValue, Request, Response, StatusCode, Uri};

use super::rewind;
use super::span::message_span;
use super::throttle::Throttle;
use crate::store::Topic;
use crate::tables::messages::{self, NewMessage};
use crate::tables::sources;
use crate::{Message, Order, Rejection, Result, Source, Store, Tx, Verifier, pattern, text};

const QUARANTINED: &str = "quarantined";

/// The half of an [`Inbox`](crate::Inbox) that takes requests. It is cheap to clone, and fits any web framework.
#[derive(Clone)]
pub struct Receiver(Arc<Shared>);

struct Shared {
    store: Store,
    sources: HashMap<String, SourceReceiver>,
    errors: Throttle<StatusCode>,
}

/// Verifies and stores the messages of one source.
pub(super) struct SourceReceiver {
    verifier: Verifier,
    /// Whether this inbox's worker takes the source's messages.
    has_handlers: bool,
    rejections: Throttle<Discriminant<Rejection>>,
}

impl SourceReceiver {
    pub(super) fn new(verifier: Verifier, has_handlers: bool) -> Self {
        Self { verifier, has_handlers, rejections: Throttle::default() }
    }

    /// Works out its row before the write lock is taken. `None` for a type that the source leaves out.
    fn prepare<'a>(&self, message: &'a Message) -> Option<NewMessage<'a>> {
        let source = &self.verifier.source;
        // A sealpost sender leaves out the sequence of an event that takes no place in the order.
        let ordered = message.sequence.is_some() || !(source.has_envelopes() || source.order == Order::Strict);
        is_wanted(source, message).then(|| NewMessage::new(message, ordered))
    }

    fn save(&self, tx: &Tx<'_>, message: &Message, row: Option<&NewMessage<'_>>) -> Result<&'static str> {
        let Some(row) = row else {
            return sources::count_arrival(tx, message, false, true).map(|()| "filtered");
        };
        let extractor = &self.verifier.extractor;
        if extractor.ids_may_collide() && messages::has_other_type(tx, message)? {
            let is_new = messages::add(tx, &NewMessage::new(&extractor.set_apart(message), false))?;
            return Ok(if is_new { QUARANTINED } else { "duplicate" });
        }
        if self.has_handlers {
            tx.wake(Topic::Inbox);
        }
        Ok(match (rewind::add(tx, &self.verifier.source, message, row)?, &message.flaw) {
            (false, _) => "duplicate",
            (true, None) => "stored",
            (true, Some(_)) => QUARANTINED,
        })
    }
}

impl Receiver {
    pub(super) fn new(store: &Store, sources: HashMap<String, SourceReceiver>) -> Self {
        Self(Arc::new(Shared { store: store.clone(), sources, errors: Throttle::default() }))
    }

    /// Verifies a request from the source of that name, stores it, and returns the answer to send.
    ///
    /// Pass the body exactly as it came. This blocks until the message is on disk, so async code calls it on a
    /// blocking thread. The status is 200 once it is stored, for a duplicate or a filtered type too; 401 for a bad
    /// signature; 404 for an unknown source; 405 for another method than POST; 413 for a body over the limit; 415 or
    /// 400 for one that cannot be decompressed; and 503 if it cannot be stored.
    pub fn receive(&self, source: &str, request: &Request<impl AsRef<[u8]>>) -> Response<Vec<u8>> {
        let Some(receiver) = self.http_source(source) else {
            return self.unknown(source);
        };
        match receiver.verifier.verify_at(request, self.0.store.now()) {
            Ok(messages) => match self.save(receiver, &messages) {
                Ok(outcomes) => text::plain_response(StatusCode::OK, &acceptance(&receiver.verifier.source, &outcomes)),
                Err(error) => {
                    let status = StatusCode::SERVICE_UNAVAILABLE;
                    if let Some(repeats) = self.0.errors.admit(status, self.0.store.clock()) {
                        tracing::error!(source, error = error.one_line(), repeats, "cannot store a message");
                    }
                    text::plain_response(status, "not stored; send it again later")
                }
            },
            Err(rejection) => self.reject(source, receiver, &rejection),
        }
    }

    /// [`receive`](Self::receive) for the source that the request's path names, as `/hooks/<source>`.
    pub fn route(&self, request: &Request<impl AsRef<[u8]>>) -> Response<Vec<u8>> {
        self.receive(source_in(request.uri()), request)
    }

    /// The largest body, in bytes, that [`route`](Self::route) takes at `uri`, so that a server need read no more.
    /// `None` if no source is there.
    pub fn body_limit(&self, uri: &Uri) -> Option<usize> {
        self.http_source(source_in(uri)).map(|receiver| receiver.verifier.max_bytes())
    }

    /// Stores in one transaction those of a stream's messages that verify, and says why each other one does not.
    #[cfg(feature = "nats")]
    pub(super) fn receive_from_stream(
        &self,
        source: &str,
        requests: &[Request<&[u8]>],
    ) -> Result<Vec<Option<Rejection>>> {
        let receiver = &self.0.sources[source];
        let mut messages = Vec::new();
        let verify =
            |request| receiver.verifier.verify_at(request, self.0.store.now()).map(|it| messages.extend(it)).err();
        let rejections = requests.iter().map(verify).collect();
        self.save(receiver, &messages)?;
        Ok(rejections)
    }

    #[cfg(feature = "nats")]
    pub(super) fn store(&self) -> &Store {
        &self.0.store
    }

    /// A source that reads a stream takes no requests: it may have no secret to check them with.
    fn http_source(&self, source: &str) -> Option<&SourceReceiver> {
        self.0.sources.get(source).filter(|receiver| receiver.verifier.source.stream.is_none())
    }

    /// Stores all of them in one commit, or none.
    fn save(&self, receiver: &SourceReceiver, messages: &[Message]) -> Result<Vec<&'static str>> {
        let rows: Vec<_> = messages.iter().map(|message| (message, receiver.prepare(message))).collect();
        let outcomes = self.0.store.write(|tx| {
            rows.iter().map(|(message, row)| receiver.save(tx, message, row.as_ref())).collect::<Result<Vec<_>>>()
        })?;
        messages.iter().zip(&outcomes).for_each(|(message, outcome)| log_saved(message, outcome));
        Ok(outcomes)
    }

    fn reject(&self, source: &str, receiver: &SourceReceiver, rejection: &Rejection) -> Response<Vec<u8>> {
        match receiver.rejections.admit(discriminant(rejection), self.0.store.clock()) {
            Some(_) if *rejection == Rejection::Ping => tracing::info!(source, "answered a ping"),
            Some(repeats) => tracing::warn!(source, cause = %rejection, repeats, "request rejected"),
            None => {}
        }
        let mut response = text::plain_response(rejection.status(), &rejection.to_string());
        if *rejection == Rejection::Method {
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
        }
        response
    }

    fn unknown(&self, source: &str) -> Response<Vec<u8>> {
        if let Some(repeats) = self.0.errors.admit(StatusCode::NOT_FOUND, self.0.store.clock()) {
            let source = text::check_name("source", source).is_ok().then_some(source);
            tracing::warn!(source, cause = "no such source", repeats, "request rejected");
        }
        text::plain_response(StatusCode::NOT_FOUND, "no such source; webhooks go to /hooks/<source>")
    }
}

/// The body of a 200: `stored`, or for several messages such as `1 duplicate, 2 stored`.
fn acceptance(source: &Source, outcomes: &[&str]) -> String {
    match outcomes {
        _ if !source.provider.answer.is_empty() => source.provider.answer.to_owned(),
        [] => "no events".to_owned(),
        [only] => (*only).to_owned(),
        several => {
            let mut sorted = several.to_vec();
            sorted.sort_unstable();
            let counts = sorted.chunk_by(PartialEq::eq).map(|like| format!("{} {}", like.len(), like[0]));
            counts.collect::<Vec<_>>().join(", ")
        }
    }
}

fn log_saved(message: &Message, outcome: &str) {
    let _span = message_span!(tracing::Level::DEBUG, "receive", message).entered();
    if outcome == QUARANTINED {
        tracing::warn!(source = message.source, id = message.id, reason = message.flaw, "message quarantined");
    }
    tracing::debug!(outcome, "received");
}

/// A message whose type cannot be read is kept, since it may be one of the wanted types.
fn is_wanted(source: &Source, message: &Message) -> bool {
    (message.flaw.is_some() && message.event_type.is_empty())
        || source.types.as_ref().is_none_or(|types| pattern::matches_any(types, &message.event_type))
}

fn source_in(uri: &Uri) -> &str {
    uri.path().strip_prefix("/hooks/").unwrap_or_default().trim_end_matches('/')
}

crate::secret::debug_fields!(Receiver, |it| sources = it.0.sources.keys());
