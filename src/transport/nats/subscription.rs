//! Reads a stream through a durable pull consumer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::stream::RetentionPolicy;
use async_nats::jetstream::{self, AckKind, Context};
use futures_util::StreamExt;
use futures_util::stream::ReadyChunks;
use http::{HeaderName, HeaderValue, Method, Request};

use super::broker::{Broker, BrokerConnection};
use super::subject;
use crate::outbox::endpoint::address::Guard;
use crate::text::excerpt;
use crate::transport::url::Url;
use crate::transport::{Stage, StageError};
use crate::{Error, NatsStream, Result, limits};

const TIMEOUT: Duration = Duration::from_secs(15);
/// How soon the broker hands out a message again that a crash left unacknowledged, or that was refused.
const REDELIVERY: Duration = Duration::from_secs(5);
/// Two of these in silence mean that the connection or the consumer is gone.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub(crate) struct Subscription {
    broker: Broker,
    stream: String,
    /// One that the settings name, which others may share.
    named_consumer: Option<String>,
    config: pull::Config,
}

/// How far a stream is stored: every message up to `sequence`, of the stream and filter that `stream` stands for.
#[derive(PartialEq)]
pub(crate) struct StreamPosition {
    pub(crate) stream: String,
    pub(crate) sequence: u64,
}

/// One connection's worth of messages. After an error it is of no more use.
pub(crate) struct Feed {
    connection: BrokerConnection,
    messages: Arc<tokio::sync::Mutex<ReadyChunks<pull::Stream>>>,
    /// With what stands for its stream. `None` for a named one, whose progress may be another file's.
    own_consumer: Option<(PullConsumer, String)>,
}

/// A message that the broker keeps until it is acknowledged.
pub(crate) struct Pulled(jetstream::Message);

impl Subscription {
    /// A consumer that it creates has at most `in_flight` messages unacknowledged. Only 1 keeps the stream's order
    /// across a crash.
    pub(crate) fn new(stream: &NatsStream, in_flight: usize) -> Result<Self> {
        check_name("stream.name", &stream.name)?;
        stream.consumer.iter().try_for_each(|name| check_name("stream.consumer", name))?;
        if !stream.subject.as_deref().is_none_or(subject::is_valid) {
            return Err(Error::invalid("stream.subject is not a filter", "write one such as \"outbox.event.*\""));
        }
        let config = pull::Config {
            filter_subject: stream.subject.clone().unwrap_or_default(),
            ack_policy: AckPolicy::Explicit,
            ack_wait: REDELIVERY,
            max_ack_pending: in_flight as i64,
            ..pull::Config::default()
        };
        let guard = Guard { allow_link_local: stream.allow_link_local, ..Guard::default() };
        let broker = Broker::new(&Url::read("stream.url", &stream.url)?, stream.auth.as_ref(), &stream.tls, guard)?;
        Ok(Self { broker, stream: stream.name.clone(), named_consumer: stream.consumer.clone(), config })
    }

    /// If its consumer has to be made, that starts after what is `stored`.
    pub(crate) fn open(&self, own_name: String, stored: Option<StreamPosition>) -> Result<Feed, StageError> {
        let deadline = Instant::now() + TIMEOUT;
        let connection = self.broker.connection(deadline)?;
        let (stream, consumer) = (self.stream.clone(), self.named_consumer.clone().unwrap_or(own_name));
        let opening = subscribe(connection.jetstream.clone(), stream, consumer, self.config.clone(), stored);
        let opened = connection
            .client_thread
            .run(Stage::Answer, deadline, opening)
            .and_then(|opened| opened.map_err(broker_error));
        let (messages, consumer) = opened.inspect_err(|_| connection.client_thread.end())?;
        let messages = Arc::new(messages.ready_chunks(limits::STREAM_BATCH).into());
        Ok(Feed { connection, messages, own_consumer: self.named_consumer.is_none().then_some(consumer) })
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
    mut config: pull::Config,
    stored: Option<StreamPosition>,
) -> Result<(pull::Stream, (PullConsumer, String)), async_nats::Error> {
    let stream = jetstream.get_stream(stream).await?;
    let info = stream.cached_info();
    // A stream that is made anew counts from 1 again.
    let identity = format!("{} {} {}", info.config.name, info.created.unix_timestamp_nanos(), config.filter_subject);
    // A work queue takes no start, and needs none: it has deleted what was acknowledged.
    if let Some(stored) =
        stored.filter(|it| it.stream == identity && info.config.retention != RetentionPolicy::WorkQueue)
    {
        config.deliver_policy = DeliverPolicy::ByStartSequence { start_sequence: stored.sequence + 1 };
    }
    config.durable_name = Some(name.clone());
    let consumer = stream.get_or_create_consumer(&name, config.clone()).await?;
    let found = &consumer.cached_info().config;
    // Each of these would drop messages without a word.
    if found.ack_policy != AckPolicy::Explicit || found.max_deliver > 0 || found.headers_only {
        return Err(format!("consumer {name} must send whole messages until each is acknowledged explicitly").into());
    }
    if found.filter_subject != config.filter_subject {
        return Err(format!("consumer {name} has another subject filter; delete it, or name another").into());
    }
    let messages = consumer.stream().max_messages_per_batch(limits::STREAM_BATCH);
    Ok((messages.heartbeat(HEARTBEAT).expires(3 * HEARTBEAT).messages().await?, (consumer, identity)))
}

impl Feed {
    /// Waits for messages, and returns those that have come. There may be none, sooner if the caller `has_more_to_do`.
    pub(crate) fn next(&self, has_more_to_do: bool) -> Result<Vec<Pulled>, StageError> {
        let messages = Arc::clone(&self.messages);
        let wait = if has_more_to_do { limits::STREAM_REST } else { TIMEOUT };
        let pull = async move { tokio::time::timeout(wait, messages.lock().await.next()).await };
        match self.connection.client_thread.run(Stage::Answer, Instant::now() + 2 * TIMEOUT, pull)? {
            Ok(Some(batch)) => batch.into_iter().map(|message| message.map(Pulled).map_err(broker_error)).collect(),
            Ok(None) => Err(broker_error("the consumer has ended")),
            Err(_idle) => Ok(Vec::new()),
        }
    }

    /// How far every message is acknowledged, which only the broker knows: a filter leaves gaps in the sequences.
    pub(crate) fn acknowledged(&self) -> Result<Option<StreamPosition>, StageError> {
        let Some((mut consumer, stream)) = self.own_consumer.clone() else { return Ok(None) };
        let floor = async move { consumer.info().await.map(|info| info.ack_floor.stream_sequence) };
        let sequence = self.connection.client_thread.run(Stage::Answer, Instant::now() + TIMEOUT, floor)?;
        Ok(Some(StreamPosition { stream, sequence: sequence.map_err(broker_error)? }))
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
