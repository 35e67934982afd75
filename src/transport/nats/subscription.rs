//! Reads a stream through a durable pull consumer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::jetstream::{self, AckKind, Context};
use futures_util::StreamExt;
use futures_util::stream::ReadyChunks;
use http::{HeaderName, HeaderValue, Method, Request};

use super::broker::{Broker, BrokerConnection};
use super::subject;
use crate::NatsStream;
use crate::outbox::endpoint::address::Guard;
use crate::text::excerpt;
use crate::transport::url::Url;
use crate::transport::{Stage, StageError};
use crate::{Error, Result, limits};

const TIMEOUT: Duration = Duration::from_secs(15);
/// How soon the broker hands out a message again that a crash left unacknowledged, or that was refused.
const REDELIVERY: Duration = Duration::from_secs(5);
/// Two of these in silence mean that the connection or the consumer is gone.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub(crate) struct Subscription {
    broker: Broker,
    stream: String,
    consumer: String,
    config: pull::Config,
}

/// One connection's worth of messages. After an error it is of no more use.
pub(crate) struct Feed {
    connection: BrokerConnection,
    messages: Arc<tokio::sync::Mutex<ReadyChunks<pull::Stream>>>,
}

/// A message that the broker keeps until it is acknowledged.
pub(crate) struct Pulled(jetstream::Message);

impl Subscription {
    /// A consumer that it creates has at most `in_flight` messages unacknowledged. Only 1 keeps the stream's order
    /// across a crash.
    pub(crate) fn new(stream: &NatsStream, default_consumer: String, in_flight: usize) -> Result<Self> {
        let consumer = stream.consumer.clone().unwrap_or(default_consumer);
        check_name("stream.name", &stream.name)?;
        check_name("stream.consumer", &consumer)?;
        if !stream.subject.as_deref().is_none_or(subject::is_valid) {
            return Err(Error::invalid("stream.subject is not a filter", "write one such as \"outbox.event.*\""));
        }
        let config = pull::Config {
            durable_name: Some(consumer.clone()),
            filter_subject: stream.subject.clone().unwrap_or_default(),
            ack_policy: AckPolicy::Explicit,
            ack_wait: REDELIVERY,
            max_ack_pending: in_flight as i64,
            ..pull::Config::default()
        };
        let guard = Guard { allow_link_local: stream.allow_link_local, ..Guard::default() };
        let broker = Broker::new(&Url::read("stream.url", &stream.url)?, stream.auth.as_ref(), &stream.tls, guard)?;
        Ok(Self { broker, stream: stream.name.clone(), consumer, config })
    }

    pub(crate) fn open(&self) -> Result<Feed, StageError> {
        let deadline = Instant::now() + TIMEOUT;
        let connection = self.broker.connection(deadline)?;
        let (stream, consumer) = (self.stream.clone(), self.consumer.clone());
        let opening = subscribe(connection.jetstream.clone(), stream, consumer, self.config.clone());
        let opened = connection
            .client_thread
            .run(Stage::Answer, deadline, opening)
            .and_then(|opened| opened.map_err(broker_error));
        let messages = opened.inspect_err(|_| connection.client_thread.end())?.ready_chunks(limits::STREAM_BATCH);
        Ok(Feed { connection, messages: Arc::new(messages.into()) })
    }

    /// Makes the calls in progress fail, and all later ones.
    pub(crate) fn close(&self) {
        self.broker.close();
    }
}

async fn subscribe(
    jetstream: Context,
    stream: String,
    name: String,
    config: pull::Config,
) -> Result<pull::Stream, async_nats::Error> {
    let consumer = jetstream.get_stream(stream).await?.get_or_create_consumer(&name, config.clone()).await?;
    let found = &consumer.cached_info().config;
    // Each of these would drop messages without a word.
    if found.ack_policy != AckPolicy::Explicit || found.max_deliver > 0 || found.headers_only {
        return Err(format!("consumer {name} must send whole messages until each is acknowledged explicitly").into());
    }
    if found.filter_subject != config.filter_subject {
        return Err(format!("consumer {name} has another subject filter; delete it, or name another").into());
    }
    let messages = consumer.stream().max_messages_per_batch(limits::STREAM_BATCH);
    Ok(messages.heartbeat(HEARTBEAT).expires(3 * HEARTBEAT).messages().await?)
}

impl Feed {
    /// Waits for messages, and returns those that have come.
    pub(crate) fn next(&self) -> Result<Vec<Pulled>, StageError> {
        let messages = Arc::clone(&self.messages);
        let pull = async move { tokio::time::timeout(TIMEOUT, messages.lock().await.next()).await };
        match self.connection.client_thread.run(Stage::Answer, Instant::now() + 2 * TIMEOUT, pull)? {
            Ok(Some(batch)) => batch.into_iter().map(|message| message.map(Pulled).map_err(broker_error)).collect(),
            Ok(None) => Err(broker_error("the consumer has ended")),
            Err(_idle) => Ok(Vec::new()),
        }
    }

    /// Acknowledges each message that is marked as kept, and asks for the others again later.
    pub(crate) fn settle(&self, messages: Vec<(Pulled, bool)>) -> Result<(), StageError> {
        let client = self.connection.jetstream.client();
        let answer = async move {
            for (Pulled(message), kept) in messages {
                message.ack_with(if kept { AckKind::Ack } else { AckKind::Nak(Some(REDELIVERY)) }).await?;
            }
            Ok::<_, async_nats::Error>(client.flush().await?)
        };
        self.connection.client_thread.run(Stage::Answer, Instant::now() + TIMEOUT, answer)?.map_err(broker_error)
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.connection.client_thread.end();
    }
}

impl Pulled {
    /// Its place in the stream.
    pub(crate) fn position(&self) -> Option<u64> {
        self.0.info().ok().map(|info| info.stream_sequence)
    }

    /// The message as the webhook that it would have been.
    pub(crate) fn as_request(&self) -> Request<&[u8]> {
        let mut request = Request::new(&self.0.payload[..]);
        *request.method_mut() = Method::POST;
        for (name, values) in self.0.headers.iter().flat_map(|headers| headers.iter()) {
            let name = HeaderName::from_bytes(name.as_ref());
            if let (Ok(name), Some(Ok(value))) =
                (name, values.first().map(|value| HeaderValue::from_str(value.as_str())))
            {
                // Full only at tens of thousands of headers.
                let _ = request.headers_mut().try_insert(name, value);
            }
        }
        request
    }
}

fn broker_error(error: impl ToString) -> StageError {
    Stage::Status.failed(excerpt(error.to_string().as_bytes()))
}

fn check_name(setting: &str, name: &str) -> Result<()> {
    if subject::is_valid(name) && name.len() <= limits::LABEL_BYTES && !name.contains(['.', '*', '>', '/', '\\']) {
        return Ok(());
    }
    Err(Error::invalid(
        format!("{setting} {:?} is not a NATS name", excerpt(name.as_bytes())),
        "use no spaces, dots, slashes or wildcards",
    ))
}
