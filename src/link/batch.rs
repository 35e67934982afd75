//! Events as they travel. Each field is a column, so that like values stand together and compress, and an envelope
//! whose fields are in the columns already is cut down to its `data`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::clock::Millis;
use crate::envelope::Envelope;
use crate::tables::peers::LogOffset;
use crate::{Delivery, limits};

const JSON: &str = "application/json";

/// All that the sender's log holds after one place, and up to another.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Batch {
    pub(crate) after: LogOffset,
    pub(crate) through: LogOffset,
    pub(crate) events: Vec<SentEvent>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct SentEvent {
    /// Never that of a correction, for which a batch has no column. Such a body travels whole.
    pub(crate) envelope: Envelope,
    /// Whether it takes a place in its aggregate's order.
    pub(crate) is_ordered: bool,
    pub(crate) content_type: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Vec<u8>,
}

#[derive(Default, Deserialize, Serialize)]
struct Columns {
    after: LogOffset,
    through: LogOffset,
    id: Vec<String>,
    r#type: Vec<String>,
    version: Vec<u32>,
    /// Each counts from the one before.
    time: Vec<Millis>,
    origin: Vec<String>,
    aggregate_type: Vec<Option<String>>,
    aggregate_id: Vec<Option<String>>,
    sequence: Vec<Option<i64>>,
    correlation_id: Vec<Option<String>>,
    ordered: Vec<bool>,
    /// `None` where only an envelope's `data` is sent.
    content_type: Vec<Option<String>>,
    headers: Vec<BTreeMap<String, String>>,
    size: Vec<usize>,
}

impl SentEvent {
    pub(super) fn new(envelope: &Envelope, request: Delivery, is_ordered: bool) -> Self {
        let Delivery { content_type, headers, traceparent, body, .. } = request;
        let headers = headers.into_iter().chain(traceparent.map(|trace| ("traceparent".to_owned(), trace))).collect();
        Self {
            envelope: Envelope { is_correction: false, ..envelope.clone() },
            is_ordered,
            content_type,
            headers,
            body,
        }
    }

    pub(super) fn labels(&self) -> impl Iterator<Item = &String> {
        let Envelope { id, event_type, origin, aggregate, correlation_id, .. } = &self.envelope;
        let aggregate = aggregate.iter().flat_map(|(kind, id)| [kind, id]);
        [id, event_type, origin, &self.content_type].into_iter().chain(aggregate).chain(correlation_id)
    }

    /// What it counts for in a batch's size.
    pub(super) fn bytes(&self) -> usize {
        let fields = self.labels().chain(self.headers.iter().flat_map(|(name, value)| [name, value]));
        fields.map(String::len).sum::<usize>() + self.body.len()
    }
}

impl Batch {
    pub(super) fn bytes(&self) -> usize {
        self.events.iter().map(SentEvent::bytes).sum()
    }

    /// Appends a line with the columns, and then the bodies.
    pub(super) fn write(&self, out: &mut Vec<u8>) -> serde_json::Result<()> {
        let mut columns = Columns { after: self.after, through: self.through, ..Columns::default() };
        let (mut bodies, mut last_time) = (Vec::new(), 0);
        for event in &self.events {
            let envelope = event.envelope.clone();
            let data = event.body.strip_prefix(&envelope.start()?[..]).and_then(|rest| rest.strip_suffix(b"}"));
            let data = data.filter(|_| event.content_type == JSON);
            let (kind, about) = envelope.aggregate.unzip();
            columns.id.push(envelope.id);
            columns.r#type.push(envelope.event_type);
            columns.version.push(envelope.version);
            columns.time.push(envelope.created_at.wrapping_sub(std::mem::replace(&mut last_time, envelope.created_at)));
            columns.origin.push(envelope.origin);
            columns.aggregate_type.push(kind);
            columns.aggregate_id.push(about);
            columns.sequence.push(envelope.sequence);
            columns.correlation_id.push(envelope.correlation_id);
            columns.ordered.push(event.is_ordered);
            columns.content_type.push(data.is_none().then(|| event.content_type.clone()));
            columns.headers.push(event.headers.clone());
            let body = data.unwrap_or(&event.body);
            columns.size.push(body.len());
            bodies.push(body);
        }
        serde_json::to_writer(&mut *out, &columns)?;
        out.push(b'\n');
        bodies.into_iter().for_each(|body| out.extend_from_slice(body));
        Ok(())
    }

    /// `None` unless the columns are all as long as `id`, and the sizes add up to the bodies.
    pub(super) fn read(columns: &[u8], mut bodies: &[u8]) -> Option<Self> {
        let mut columns: Columns = serde_json::from_slice(columns).ok()?;
        if columns.lengths().iter().any(|length| *length != columns.id.len() || *length > limits::link::BATCH_EVENTS) {
            return None;
        }
        let (mut events, mut time) = (Vec::new(), 0_i64);
        for at in 0..columns.id.len() {
            time = time.wrapping_add(columns.time[at]);
            let body = bodies.split_off(..columns.size[at])?;
            let mut event = columns.take(at, time);
            event.body = match columns.content_type[at].take() {
                Some(content_type) => {
                    event.content_type = content_type;
                    body.to_vec()
                }
                None => event.envelope.around(body).ok()?,
            };
            events.push(event);
        }
        bodies.is_empty().then_some(Self { after: columns.after, through: columns.through, events })
    }
}

impl Columns {
    fn lengths(&self) -> [usize; 12] {
        [
            self.r#type.len(),
            self.version.len(),
            self.time.len(),
            self.origin.len(),
            self.aggregate_type.len(),
            self.aggregate_id.len(),
            self.sequence.len(),
            self.correlation_id.len(),
            self.ordered.len(),
            self.content_type.len(),
            self.headers.len(),
            self.size.len(),
        ]
    }

    /// One event, without its body.
    fn take(&mut self, at: usize, time: Millis) -> SentEvent {
        use std::mem::take;
        SentEvent {
            envelope: Envelope {
                id: take(&mut self.id[at]),
                event_type: take(&mut self.r#type[at]),
                version: self.version[at],
                created_at: time,
                origin: take(&mut self.origin[at]),
                aggregate: self.aggregate_type[at].take().zip(self.aggregate_id[at].take()),
                sequence: self.sequence[at],
                is_correction: false,
                correlation_id: self.correlation_id[at].take(),
            },
            is_ordered: self.ordered[at],
            content_type: JSON.to_owned(),
            headers: take(&mut self.headers[at]),
            body: Vec::new(),
        }
    }
}
