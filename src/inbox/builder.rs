//! Sources and handlers, and the checks that they can work.

use std::collections::HashMap;

use serde::de::DeserializeOwned;

use super::forward;
use super::handle::Inbox;
use super::handlers::{Handler, Handlers, Run};
use super::receive::{Receiver, SourceReceiver};
use super::streams::Streams;
use super::worker::Worker;
use crate::tables::endpoints;
use crate::tables::sources::{self, SourceRow};
use crate::{Error, EventType, HandlerError, Message, Order, Result, Source, Store, Tx, Verifier};

/// An inbox's sources and handlers. From [`Inbox::builder`].
///
/// A handler runs inside a write: its rows, its events and the message's "done" mark commit together or not at all. So
/// it must not call the network, and should emit an event instead. An error or a panic undoes its work, and the message
/// is retried, then quarantined; a [`Permanent`](crate::Permanent) error quarantines it at once.
///
/// The first handler that fits takes a message. With none that fits it becomes `unhandled`. A source with no handlers
/// at all leaves its messages `pending`, for a SQL consumer.
#[must_use = "nothing is received until `start`"]
pub struct InboxBuilder {
    store: Store,
    sources: Vec<Source>,
    handlers: Handlers,
}

impl Inbox {
    /// Starts to declare sources and handlers.
    pub fn builder(store: &Store) -> InboxBuilder {
        InboxBuilder { store: store.clone(), sources: Vec::new(), handlers: Handlers::default() }
    }
}

impl InboxBuilder {
    /// Accepts webhooks from a sender.
    pub fn source(mut self, source: Source) -> Self {
        self.sources.push(source);
        self
    }

    /// Handles the types that match `pattern`, in which `*` stands for any text. `source` is the name of a source, a
    /// peer, or an endpoint that is local or keeps replies. A pattern such as `till-*` also takes those that come later.
    pub fn on(
        self,
        source: &str,
        pattern: &str,
        handler: impl Fn(&Tx<'_>, &Message) -> Result<(), HandlerError> + Send + 'static,
    ) -> Self {
        self.add(source, pattern, None, Box::new(handler))
    }

    /// As [`on`](Self::on), for one version of the payload's shape.
    pub fn on_version(
        self,
        source: &str,
        pattern: &str,
        version: u32,
        handler: impl Fn(&Tx<'_>, &Message) -> Result<(), HandlerError> + Send + 'static,
    ) -> Self {
        self.add(source, pattern, Some(version), Box::new(handler))
    }

    /// Handles the type and version that `T` declares, with the message's [`data`](Message::data) read as a `T`. A
    /// message that does not fit is quarantined.
    pub fn on_event<T: EventType + DeserializeOwned>(
        self,
        source: &str,
        handler: impl Fn(&Tx<'_>, T, &Message) -> Result<(), HandlerError> + Send + 'static,
    ) -> Self {
        self.on_version(source, T::TYPE, T::VERSION, move |tx, message| handler(tx, message.data()?, message))
    }

    /// Checks the settings, reads the secrets, and starts handling what is stored already.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] names a source or a handler that cannot work. Otherwise as for [`Store::write`].
    pub fn start(self) -> Result<Inbox> {
        let store = self.store.clone();
        let streams = Streams::new(&self.sources)?;
        let (receiver, worker) = self.build()?;
        Inbox::spawn(&store, receiver, worker, streams)
    }

    /// An inbox with no thread: the caller runs the handlers, with `Worker::step`.
    pub(crate) fn build(mut self) -> Result<(Receiver, Worker)> {
        let verifiers = self.sources.iter().map(Verifier::new).collect::<Result<Vec<_>>>()?;
        self.handlers.check()?;
        self.check_names()?;
        let forwards = self.sources.iter().filter_map(forward::handler);
        self.handlers.0.extend(forwards);
        self.store.write(|tx| self.sources.iter().try_for_each(|source| sources::save(tx, &row(source))))?;

        let receiver_of = |verifier: Verifier| {
            let has_handlers = self.handlers.take_from(&verifier.source.name);
            (verifier.source.name.clone(), SourceReceiver::new(verifier, has_handlers))
        };
        let receivers: HashMap<_, _> = verifiers.into_iter().map(receiver_of).collect();
        let strict = self.sources.into_iter().filter(|it| it.order == Order::Strict).map(|it| it.name).collect();
        Ok((Receiver::new(&self.store, receivers), Worker::new(&self.store, self.handlers, strict)?))
    }

    fn add(mut self, source: &str, pattern: &str, version: Option<u32>, run: Run) -> Self {
        self.handlers.0.push(Handler { source: source.to_owned(), pattern: pattern.to_owned(), version, run });
        self
    }

    fn check_names(&self) -> Result<()> {
        for (count, Source { name, forward, .. }) in self.sources.iter().enumerate() {
            if self.sources[..count].iter().any(|earlier| earlier.name == *name) {
                return Err(Error::invalid(format!("source {name:?} is declared twice"), "give each its own name"));
            }
            if let Some(twin) = self.store.endpoint(name).ok().filter(|it| it.settings.is_local() || it.is_peer()) {
                let (kind, noun) = if twin.is_peer() { ("peer", "peer") } else { ("local endpoint", "endpoint") };
                return Err(Error::invalid(
                    format!("source {name:?} has the name of a {kind}, which is a source already"),
                    format!("give it another name; a handler can name the {noun} without declaring a source"),
                ));
            }
            forward.iter().try_for_each(|endpoint| match self.store.check_target(endpoint) {
                Err(Error::NotFound { .. }) => Err(Error::invalid(
                    format!("source {name:?}: forward names {endpoint:?}, which is not an endpoint"),
                    "add the endpoint before the inbox starts",
                )),
                checked => checked.map_err(|error| error.within(format!("source {name:?}: forward"))),
            })?;
            if self.forwards_to_itself(name)? {
                return Err(Error::invalid(
                    format!(
                        "source {name:?}: forward would go round for ever, as each reply comes back to this source"
                    ),
                    "give the source another name than the endpoint that keeps replies",
                ));
            }
        }
        for name in self.handlers.sources() {
            if !self.sources.iter().any(|source| source.name == name) && !self.keeps_replies(&name)? {
                return Err(Error::invalid(
                    format!(
                        "a handler names {name:?}, which is neither a source nor an endpoint that keeps replies or is local"
                    ),
                    "declare the source, or add the endpoint with reply set before the inbox starts; \
                     for a peer that may join later, give a pattern such as \"hq*\"",
                ));
            }
        }
        Ok(())
    }

    /// An endpoint's replies are messages of the source with its name, and are forwarded like the others.
    fn forwards_to_itself(&self, source: &str) -> Result<bool> {
        let target = |name: &str| self.sources.iter().find(|source| source.name == name)?.forward.as_deref();
        for endpoint in std::iter::successors(target(source), |name| target(name)).take(self.sources.len()) {
            if !self.keeps_replies(endpoint)? {
                break;
            }
            if endpoint == source {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn keeps_replies(&self, endpoint: &str) -> Result<bool> {
        Ok(self.store.read(|connection| endpoints::keeps_replies(connection, endpoint))? == Some(true))
    }
}

fn row(source: &Source) -> SourceRow<'_> {
    SourceRow {
        name: &source.name,
        provider: source.provider.name,
        order: source.order,
        retry: source.retry.as_ref().map(|waits| waits.iter().map(|wait| wait.0).collect()),
        gap_wait: source.gap_wait.map(|wait| wait.0),
    }
}

crate::secret::debug_fields!(InboxBuilder: sources);
