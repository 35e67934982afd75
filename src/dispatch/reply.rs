//! Stores an endpoint's answers in the inbox.

use http::Response;
use http::header::CONTENT_TYPE;
use sha2::{Digest, Sha256};

use crate::store::Tx;
use crate::tables::events;
use crate::tables::messages::{self, StoredReply};
use crate::{Endpoint, Message, Result};

/// This shares a transaction with the delivery, so neither is saved without the other.
///
/// A receiver that knows a replay for a repeat gives the same answer, which is a duplicate. One that acts again gives
/// another, such as a second label that has been paid for, and that is a message with an id of its own.
pub(super) fn keep(
    tx: &Tx<'_>,
    endpoint: &Endpoint,
    event: i64,
    answer: &Response<Vec<u8>>,
    is_whole: bool,
) -> Result<()> {
    // It was erased while the request was in flight, and the reply may quote it.
    let Some(event) = events::load_unless_gone(tx, event)? else { return Ok(()) };
    let (event, body) = (event.envelope, answer.body());
    let fingerprint = &Sha256::new_with_prefix(&event.id).chain_update(body).finalize()[..16];
    let earlier = messages::replies(tx, &endpoint.name, &event.id)?;
    let is_same = |it: &&StoredReply| it.fingerprint.as_deref() == Some(fingerprint) || it.body.as_ref() == Some(body);
    let id = match earlier.iter().find(is_same) {
        Some(same) => same.id.clone(),
        None if earlier.is_empty() => event.id.clone(),
        None => {
            let last = earlier.iter().filter_map(|it| it.id.rsplit_once('~')?.1.parse::<u32>().ok()).max();
            format!("{}~{}", event.id, u64::from(last.unwrap_or(1)) + 1)
        }
    };
    let flaw = if !is_whole {
        Some(format!("the reply was cut short after {} bytes", body.len()))
    } else {
        let cannot_tell = earlier.iter().any(|it| it.fingerprint.is_none() && it.body.is_none());
        cannot_tell.then(|| "it may repeat an earlier reply, whose body has gone".to_owned())
    };
    let message = Message {
        source: endpoint.name.clone(),
        id,
        event_type: event.event_type,
        version: event.version,
        aggregate: event.aggregate,
        http_status: Some(answer.status().as_u16()),
        content_type: answer.headers().get(CONTENT_TYPE).and_then(|name| name.to_str().ok()).map(str::to_owned),
        body: body.clone(),
        received_at: tx.now(),
        flaw,
        ..Message::default()
    };
    messages::add_reply(tx, &message, fingerprint)
}
