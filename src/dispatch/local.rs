//! Local endpoints: each is also a source of the same name, in the file's own inbox.

use crate::probe::kill_point;
use crate::store::{Topic, Tx};
use crate::tables::endpoints;
use crate::tables::messages::{self, NewMessage};
use crate::tables::sources::{self, LOCAL_PROVIDER, Order, SourceRow};
use crate::{Delivery, Endpoint, Error, Message, Result};

/// Makes the source of a local endpoint that is about to be stored, unless its name has another use.
pub(crate) fn add_source(tx: &Tx<'_>, endpoint: &Endpoint) -> Result<()> {
    let name = &endpoint.name;
    let taken =
        |by: &str, hint: &str| Err(Error::invalid(format!("{by} has this name"), hint).within(endpoint.label()));
    if endpoints::settings(tx, name)?.is_some_and(|stored| !Endpoint::from_stored(name, &stored).settings.is_local()) {
        return taken("an endpoint that is not local", "choose another name, or remove that endpoint first");
    }
    if sources::provider(tx, name)?.is_some_and(|provider| provider != LOCAL_PROVIDER) {
        return taken("a source", "choose another name, since a local endpoint is a source too");
    }
    sources::save(tx, &SourceRow { name, provider: LOCAL_PROVIDER, order: Order::Arrival, retry: None, gap_wait: None })
}

/// Stores an event as a message, in the transaction that marks it delivered.
pub(super) fn store(tx: &Tx<'_>, endpoint: &Endpoint, delivery: &Delivery, is_ordered: bool) -> Result<()> {
    let message = Message {
        source: endpoint.name.clone(),
        id: delivery.id.clone(),
        event_type: delivery.event_type.clone(),
        version: delivery.version,
        aggregate: delivery.aggregate.clone(),
        sequence: delivery.sequence.and_then(|sequence| sequence.try_into().ok()),
        content_type: Some(delivery.content_type.clone()),
        headers: delivery.traceparent.iter().map(|trace| ("traceparent".to_owned(), trace.clone())).collect(),
        body: delivery.body.clone(),
        received_at: tx.now(),
        ..Message::default()
    };
    // An event that takes no place in its aggregate's order takes none in the inbox either.
    messages::add(tx, &NewMessage::new(&message, is_ordered))?;
    tx.wake(Topic::Inbox);
    kill_point!(StoringLocally);
    Ok(())
}
