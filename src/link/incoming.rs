//! From a batch to messages in the inbox. Nothing in it is trusted, and none of it is refused: an event that cannot be
//! read is stored in quarantine.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::batch::{Batch, SentEvent};
use crate::clock::{self, Millis};
use crate::document::Document;
use crate::outbox::endpoint::Settings;
use crate::probe::planted_bug;
use crate::store::Topic;
use crate::tables::messages::{self, NewMessage};
use crate::tables::peer_log::{self, Side};
use crate::tables::peers::{LogOffset, Peer};
use crate::tables::{captures, state};
use crate::{Message, Result, Tx, limits, text};

/// How much of a fingerprint stands for the event's time, type and aggregate. The rest stands for its body.
const IDENTITY_BYTES: usize = 8;

const OTHER_BODY: &str = "an earlier message had its id, time and type, and another body; \
                          retry it if it is another event, or else skip it";
const MAYBE_HANDLED: &str = "it is from before the dedup keys begin, and may have been handled already; \
                        retry it if it was not, or else skip it";

/// A batch, with all that can be worked out before the write lock is taken.
pub(super) struct Incoming {
    after: LogOffset,
    through: LogOffset,
    arrivals: Vec<Arrival>,
}

struct Arrival {
    message: Message,
    is_ordered: bool,
    /// The capture, if it is of a mirrored table.
    table: Option<String>,
    time: Millis,
    fingerprint: [u8; 16],
}

impl Incoming {
    /// `mirrors` names the captures that the peer mirrors to this file.
    pub(super) fn new(batch: Batch, sender: (&Peer, &Settings), mirrors: &[String]) -> Self {
        let arrival = |event| Arrival::new(event, sender, mirrors);
        planted_bug!(ReverseBatch => {
            let arrivals = batch.events.into_iter().rev().map(arrival).collect();
            return Self { after: batch.after, through: batch.through, arrivals };
        });
        Self { after: batch.after, through: batch.through, arrivals: batch.events.into_iter().map(arrival).collect() }
    }

    /// Stores all of it and returns true, unless this file lacks what comes before it.
    pub(super) fn store(self, tx: &Tx<'_>, peer: &Peer) -> Result<bool> {
        let reached = |offset: LogOffset| peer_log::reached(tx, peer.endpoint, Side::Received, offset);
        if reached(self.after)? < self.after.number {
            return Ok(false);
        }
        // An event from before the dedup keys begin cannot be checked against them. That matters only if it may have come
        // before: this part of the log has, or the sender has gone back in time. A box that was just long away is safe.
        let is_repeat = reached(self.through)? > self.after.number;
        let keys_pruned_until = if is_repeat { state::pruned_until(tx)?.1 } else { peer.contact.keys_pruned_until };
        // An event dated before the link was made comes from a clock that was reset, and is taken to be new.
        let link_began = peer.created_at - clock::millis(limits::link::CLOCK_SLACK);
        for arrival in self.arrivals {
            let may_be_handled = keys_pruned_until.is_some_and(|until| (link_began..=until).contains(&arrival.time));
            arrival.store(tx, may_be_handled)?;
        }
        peer_log::advance(tx, peer.endpoint, Side::Received, self.through)?;
        tx.wake(Topic::Inbox);
        Ok(true)
    }
}

impl Arrival {
    fn new(event: SentEvent, (peer, settings): (&Peer, &Settings), mirrors: &[String]) -> Self {
        let is_plain = |label: &String| label.len() <= limits::LABEL_BYTES && !label.contains(char::is_control);
        let flaw = if event.envelope.id.is_empty() || !event.labels().all(is_plain) {
            Some("it has no id, or a label that is too long or has a control character".to_owned())
        } else if !settings.accepts(&event.envelope.event_type) {
            Some(format!("its type is not among those that {} may send, by `accept`", peer.name))
        } else if settings.peer().accept.is_some() && poses_as_other_type(&event.body, settings) {
            Some(format!("its body is that of a type that {} may not send, by `accept`", peer.name))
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
        // `sealpost-` headers name the source of a forwarded message. From a box they could pose as another source.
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
        let table = mirrors.iter().find(|name| {
            let is_marker = |what: &str| [".snapshot_started", ".snapshot_finished"].contains(&what);
            captures::name_in(&message.event_type) == Some(name)
                || message.event_type.strip_prefix(*name).is_some_and(is_marker)
        });
        Self {
            table: table.cloned(),
            message,
            is_ordered: event.is_ordered,
            time: event.envelope.created_at,
            fingerprint,
        }
    }

    /// A program that chooses its own ids gives them to new events after a restore. Such an event gets a suffix on its
    /// id, which follows from its fingerprint, so that its own repeats are recognised too.
    fn store(mut self, tx: &Tx<'_>, may_be_handled: bool) -> Result<()> {
        planted_bug!(RepeatIsNew => self.message.id += &tx.now().to_string());
        let (id, identity) = (&self.message.id, &self.fingerprint[..IDENTITY_BYTES]);
        let stem = &id[..id.floor_char_boundary(limits::LABEL_BYTES - 1 - 2 * self.fingerprint.len())];
        let [other_event, other_body] = [identity, &self.fingerprint].map(|end| format!("{stem}~{}", hex::encode(end)));
        let known = messages::fingerprints(tx, &self.message.source, [id, &other_event, &other_body])?;
        let same = known.iter().find(|(_, fingerprint)| *fingerprint == self.fingerprint);
        let (id, flaw) = match same {
            Some((id, _)) => (id.clone(), None),
            None if known.iter().any(|(_, known)| known.starts_with(identity)) => (other_body, Some(OTHER_BODY)),
            None if known.iter().any(|(known, _)| known == id) => {
                (other_event, may_be_handled.then_some(MAYBE_HANDLED))
            }
            None => (id.clone(), may_be_handled.then_some(MAYBE_HANDLED)),
        };
        let flaw = self.message.flaw.take().or(flaw.map(str::to_owned));
        let message = Message { id, flaw, received_at: tx.now(), ..self.message };
        if messages::add(tx, &NewMessage::of_peer(&message, self.is_ordered, self.table.as_deref(), &self.fingerprint))?
        {
            let Message { source, id, flaw, .. } = &message;
            flaw.iter().for_each(|reason| tracing::warn!(source, id, reason, "message quarantined"));
        }
        Ok(())
    }
}

/// A forwarded body goes out as it came, and its receiver goes by the type in there.
fn poses_as_other_type(body: &[u8], settings: &Settings) -> bool {
    #[derive(Deserialize)]
    struct Envelope {
        #[serde(alias = "Type", alias = "TYPE")]
        r#type: Option<Value>,
        data: Option<IgnoredAny>,
    }
    let text = String::from_utf8_lossy(body);
    let text = text.trim_start_matches('\u{feff}').trim_start();
    text.starts_with('{')
        && match serde_json::from_str(text) {
            Ok(Envelope { r#type: Some(Value::String(claimed)), data: Some(_) }) => !settings.accepts(&claimed),
            Ok(_) => false,
            // It has the field twice, and readers differ on which counts.
            Err(error) => error.is_data(),
        }
}
