//! Publishes deliveries to a stream. One counts only when the stream acknowledges it.

use std::error::Error as _;
use std::time::{Duration, Instant};

use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::{self, Context, ErrorCode};
use async_nats::{HeaderMap, HeaderName, HeaderValue};
use sha2::{Digest, Sha256};

use super::broker::{Broker, BrokerConnection};
use super::subject::{self, SubjectTemplate};
use crate::clock::Clock;
use crate::outbox::endpoint::{Endpoint, NatsSettings};
use crate::signing::standard::StandardKey;
use crate::text::excerpt;
use crate::transport::built_in::{BuiltInTransport, signing_keys};
use crate::transport::headers::{self, Headers};
use crate::transport::url::Url;
use crate::transport::{Delivery, Outcome, Stage, StageError};
use crate::{Error, Result};

/// Headers with this prefix are orders to the broker, one of which empties the stream.
const BROKER_HEADERS: &str = "nats-";

pub(in crate::transport) struct Publisher {
    broker: Broker,
    template: String,
    subject: SubjectTemplate,
    headers: Headers,
    keys: Vec<StandardKey>,
    clock: Clock,
    timeout: Duration,
}

impl Publisher {
    pub(in crate::transport) fn new(endpoint: &Endpoint, own: &NatsSettings, url: &Url, clock: &Clock) -> Result<Self> {
        let (server, headers) = (&own.server, Headers::new(&endpoint.name, &own.message)?);
        if headers.extra.keys().any(is_for_broker) {
            return Err(Error::invalid("a header that starts with Nats- is an order to the broker", "remove it"));
        }
        let template = own.subject.as_deref().unwrap_or(subject::DEFAULT).trim().to_owned();
        Ok(Self {
            broker: Broker::new(url, server.auth.as_ref(), &server.tls, server.guard())?,
            subject: SubjectTemplate::new(&template)?,
            template,
            headers,
            keys: signing_keys(&own.message)?,
            clock: clock.clone(),
            timeout: endpoint.settings.timeout(),
        })
    }

    fn judge(&self, error: &PublishError) -> Result<Outcome, StageError> {
        let said = excerpt(error.to_string().as_bytes());
        let refusal = error.source().and_then(|source| source.downcast_ref().map(jetstream::Error::error_code));
        match (error.kind(), refusal) {
            (PublishErrorKind::MaxPayloadExceeded, _)
            | (_, Some(ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM | ErrorCode::STREAM_HEADER_EXCEEDS_MAXIMUM)) => {
                Ok(Outcome::Rejected(format!("too large for the broker: {said}")))
            }
            (PublishErrorKind::StreamNotFound, _) => {
                Err(Stage::Status.failed(format!("no stream takes the subject {:?}; create one", self.template)))
            }
            (_, Some(_)) => Err(Stage::Status.failed(format!("the stream refused it: {said}"))),
            (_, None) => Err(Stage::Answer.failed(format!("no acknowledgement from a stream: {said}"))),
        }
    }
}

impl BuiltInTransport for Publisher {
    fn try_send(&self, delivery: &Delivery) -> Result<Outcome, StageError> {
        let deadline = Instant::now() + self.timeout;
        let (subject, mut headers) = match (self.subject.of(delivery), self.headers.of(delivery)) {
            (Ok(subject), Ok(headers)) => (subject, headers),
            (Err(reason), _) | (_, Err(reason)) => return Ok(Outcome::Rejected(reason)),
        };
        if !self.keys.is_empty() {
            headers::sign(&mut headers, &self.keys, &delivery.id, self.clock.now(), &delivery.body)?;
        }
        let Some(headers) = for_nats(&headers, &self.headers.idempotency_key(delivery)) else {
            return Ok(Outcome::Rejected("one of its headers cannot be sent over NATS".to_owned()));
        };
        let (BrokerConnection { client_thread, jetstream }, body) =
            (self.broker.connection(deadline)?, delivery.body.clone());
        let publish = publish(jetstream, subject, headers, body, self.timeout / 3);
        match client_thread.run(Stage::Answer, deadline, publish) {
            Ok(Ok(())) => Ok(Outcome::Delivered),
            Ok(Err(error)) => self.judge(&error),
            Err(failure) => {
                // A connection that has gone silent would otherwise be kept until its pings ran out, minutes later.
                client_thread.end();
                Err(failure)
            }
        }
    }

    fn close(&self) {
        self.broker.close();
    }
}

/// A stream knows an id whatever its subject and body, so what it calls a repeat may be another endpoint's message for
/// the same event. Unless it shows this very message, it gets it under an id that covers both.
async fn publish(
    jetstream: Context,
    subject: String,
    mut headers: HeaderMap,
    body: Vec<u8>,
    look_up_time: Duration,
) -> Result<(), PublishError> {
    let send =
        async |headers| jetstream.publish_with_headers(subject.clone(), headers, body.clone().into()).await?.await;
    let ack = send(headers.clone()).await?;
    if !ack.duplicate {
        return Ok(());
    }
    let held = async { jetstream.get_stream_no_info(&ack.stream).await.ok()?.get_raw_message(ack.sequence).await.ok() };
    let held = tokio::time::timeout(look_up_time, held).await.ok().flatten();
    if held.is_some_and(|held| held.subject.as_str() == subject && held.payload == body) {
        return Ok(());
    }
    let id = headers.get(NATS_MESSAGE_ID).map_or("", HeaderValue::as_str);
    let digest = Sha256::new_with_prefix(format!("{id} {subject} ")).chain_update(&body).finalize();
    headers.insert(NATS_MESSAGE_ID, hex::encode(&digest[..16]));
    send(headers).await.map(drop)
}

fn is_for_broker(name: &http::HeaderName) -> bool {
    name.as_str().starts_with(BROKER_HEADERS)
}

fn for_nats(headers: &http::HeaderMap, id: &str) -> Option<HeaderMap> {
    let mut converted = HeaderMap::new();
    converted.insert(NATS_MESSAGE_ID, id.parse::<HeaderValue>().ok()?);
    for (name, value) in headers.iter().filter(|(name, _)| !is_for_broker(name)) {
        let value: HeaderValue = str::from_utf8(value.as_bytes()).ok()?.parse().ok()?;
        converted.append(name.as_str().parse::<HeaderName>().ok()?, value);
    }
    Some(converted)
}
