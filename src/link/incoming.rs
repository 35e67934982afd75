//! From a batch to messages in the inbox. Nothing in it is trusted, and none of it is refused: an event that cannot be
//! read is stored in quarantine.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::batch::{Batch, SentEvent};
use crate::clock::{self, Millis};
use crate::document::Document;
use crate::probe::planted_bug;
use crate::store::Topic;
use crate::tables::messages::{self, NewMessage};
use crate::tables::peer_log::{self, Side};
use crate::tables::peers::{Cursor, Peer};
use crate::tables::state;
use crate::{Message, Result, Tx, limits, text};

/// How much of a fingerprint stands for the event's time, type and aggregate. The rest stands for its body.
const IDENTITY_BYTES: usize = 8;

const OTHER_BODY: &str = "an earlier message had its id, time and type, and another body; \
                          retry it if it is another event, or else skip it";
const DOUBTFUL: &str = "it is from before the dedup keys begin, and may have been handled already; \
                        retry it if it was not, or else skip it";

/// A batch, with all that can be worked out before the write lock is taken.
pub(super) struct Incoming {
    after: Cursor,
    through: Cursor,
    arrivals: Vec<Arrival>,
}

struct Arrival {
    message: Message,
    is_ordered: bool,
    time: Millis,
    fingerprint: [u8; 16],
}

impl Incoming {
    pub(super) fn new(batch: Batch, peer: &Peer) -> Self {
        planted_bug!(ReverseBatch => {
            let arrivals = batch.events.into_iter().rev().map(|event| Arrival::new(event, peer)).collect();
            return Self { after: batch.after, through: batch.through, arrivals };
        });
        let arrivals = batch.events.into_iter().map(|event| Arrival::new(event, peer)).collect();
        Self { after: batch.after, through: batch.through, arrivals }
    }

    /// Stores all of it and returns true, unless this file lacks what comes before it.
    pub(super) fn store(self, tx: &Tx<'_>, peer: &Peer) -> Result<bool> {
        let reached = |cursor: Cursor| peer_log::reached(tx, peer.endpoint, Side::Received, cursor);
        if reached(self.after)? < self.after.number {
            return Ok(false);
        }
        // Only a sender that repeats itself can have sent an event before. A box that was long away has not.
        let is_repeat = reached(self.through)? > self.after.number;
        let doubtful_until = if is_repeat { state::pruned_until(tx)?.1 } else { peer.contact.doubtful_until };
        // A time from before the link is that of a lost clock, and says nothing about the event's age.
        let link_began = peer.created_at - clock::millis(limits::link::CLOCK_SLACK);
        for arrival in self.arrivals {
            let is_doubtful = doubtful_until.is_some_and(|until| (link_began..=until).contains(&arrival.time));
            arrival.store(tx, is_doubtful)?;
        }
        peer_log::advance(tx, peer.endpoint, Side::Received, self.through)?;
        tx.wake(Topic::Inbox);
        Ok(true)
    }
}

impl Arrival {
    fn new(event: SentEvent, peer: &Peer) -> Self {
        let is_plain = |label: &String| label.len() <= limits::LABEL_BYTES && !label.contains(char::is_control);
        let flaw = if event.envelope.id.is_empty() || !event.labels().all(is_plain) {
            Some("it has no id, or a label that is too long or has a control character".to_owned())
        } else if event.content_type.contains("json") {
            Document::parse(&event.body).err()
        } else {
            None
        };
        let identity = Sha256::digest(
            json!([event.envelope.created_at, event.envelope.event_type, event.envelope.aggregate]).to_string(),
        );
        let body = Sha256::digest(&event.body);
        let plain = |label: String| if is_plain(&label) { label } else { text::excerpt(label.as_bytes()) };
        // These say which source a hub had a message from. A box must not name another source than itself.
        let is_kept = |(name, _): &(String, String)| peer.hub.is_some() || !name.starts_with("sealpost-");
        let message = Message {
            source: peer.name.clone(),
            id: plain(event.envelope.id),
            event_type: plain(event.envelope.event_type),
            version: event.envelope.version.max(1),
            origin: Some(plain(event.envelope.origin)),
            aggregate: event.envelope.aggregate.map(|(kind, id)| (plain(kind), plain(id))),
            sequence: event.envelope.sequence,
            content_type: Some(plain(event.content_type)),
            headers: event.headers.into_iter().filter(is_kept).collect(),
            body: event.body,
            flaw,
            ..Message::default()
        };
        let fingerprint = std::array::from_fn(|at| if at < IDENTITY_BYTES { identity[at] } else { body[at] });
        Self { message, is_ordered: event.is_ordered, time: event.envelope.created_at, fingerprint }
    }

    /// A program that chooses ids uses them again after it has gone back in time. Such an event gets a suffix that
    /// follows from its fingerprint, so that its own repeats are recognised too.
    fn store(mut self, tx: &Tx<'_>, is_doubtful: bool) -> Result<()> {
        planted_bug!(RepeatIsNew => self.message.id += &tx.now().to_string());
        let (id, identity) = (&self.message.id, &self.fingerprint[..IDENTITY_BYTES]);
        let stem = &id[..id.floor_char_boundary(limits::LABEL_BYTES - 1 - 2 * self.fingerprint.len())];
        let [other_event, other_body] = [identity, &self.fingerprint].map(|end| format!("{stem}~{}", hex::encode(end)));
        let known = messages::fingerprints(tx, &self.message.source, [id, &other_event, &other_body])?;
        let same = known.iter().find(|(_, fingerprint)| *fingerprint == self.fingerprint);
        let (id, flaw) = match same {
            Some((id, _)) => (id.clone(), None),
            None if known.iter().any(|(_, known)| known.starts_with(identity)) => (other_body, Some(OTHER_BODY)),
            None if known.iter().any(|(known, _)| known == id) => (other_event, is_doubtful.then_some(DOUBTFUL)),
            None => (id.clone(), is_doubtful.then_some(DOUBTFUL)),
        };
        let flaw = self.message.flaw.take().or(flaw.map(str::to_owned));
        let message = Message { id, flaw, received_at: tx.now(), ..self.message };
        if messages::add(tx, &NewMessage::of_peer(&message, self.is_ordered, &self.fingerprint))? {
            let Message { source, id, flaw, .. } = &message;
            flaw.iter().for_each(|reason| tracing::warn!(source, id, reason, "message quarantined"));
        }
        Ok(())
    }
}
