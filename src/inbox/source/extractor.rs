//! Finds a verified request's id, type and aggregate.

use std::collections::BTreeMap;

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::providers::Proof;
use super::settings::Source;
use crate::document::{self, Document};
use crate::signing::adyen;
use crate::signing::event_list::EventList;
use crate::signing::location::{self, Location, header_text};
use crate::{Message, Rejection, Result, pattern};

#[derive(Debug)]
pub(crate) struct Extractor {
    pub(super) each: Option<EventList>,
    /// Unset if the id is a digest of the message.
    pub(super) id: Location,
    has_adyens_ids: bool,
    /// What tells apart two messages with one digest.
    pub(super) digest_with: Location,
    pub(super) event_type: Location,
    aggregate_id: Location,
    aggregate_id_by_type: Vec<(&'static str, Location)>,
    pub(super) sequence: Location,
    sequence_in_seconds: bool,
    aggregate_type: AggregateType,
    version: Location,
    origin: Location,
    keep_headers: Vec<String>,
    /// Whether the sender is unknown to us. Its body, if it does not claim to be JSON, may then be something else.
    is_custom: bool,
}

#[derive(Debug)]
enum AggregateType {
    Named(String),
    /// Where the request has none, the start of the message's type stands in.
    At(Location),
}

impl Extractor {
    pub(super) fn new(source: &Source) -> Result<Self> {
        let provider = source.provider;
        let location =
            |setting, given: &Option<String>, default| Location::parse(setting, given.as_deref().unwrap_or(default));
        let keep_headers = match &source.keep_headers {
            Some(names) => names.iter().map(|name| name.trim().to_ascii_lowercase()).collect(),
            None => provider.keep_headers.iter().map(|&name| name.to_owned()).collect(),
        };
        let id = source.id.as_deref().unwrap_or(provider.id).trim();
        let (id, digest_with) = match id.split_once(" + ") {
            Some(("digest", with)) => ("", with),
            None if id == "digest" => ("", ""),
            _ => (id, ""),
        };
        let given = |own: &'static str| Some(own).filter(|text| !text.is_empty());
        let by_type = provider.aggregate_id_by_type.iter().filter(|_| source.aggregate_id.is_none());
        Ok(Self {
            each: source.each.as_deref().or(given(provider.each)).map(EventList::parse).transpose()?,
            aggregate_id_by_type: by_type
                .map(|&(kind, place)| Ok((kind, Location::parse("aggregate_id", place)?)))
                .collect::<Result<_>>()?,
            id: Location::parse("id", id)?,
            has_adyens_ids: provider.proof == Proof::Adyen && source.id.is_none(),
            digest_with: Location::parse("id", digest_with)?,
            sequence_in_seconds: provider.sequence_in_seconds && source.sequence.is_none(),
            event_type: location("type", &source.event_type, provider.event_type)?,
            aggregate_id: location("aggregate_id", &source.aggregate_id, provider.aggregate_id)?,
            sequence: location("sequence", &source.sequence, provider.sequence)?,
            aggregate_type: match source.aggregate_type.as_deref().or(given(provider.aggregate_type)).map(str::trim) {
                Some(name) if !name.starts_with("body.") && !name.starts_with("header.") => {
                    AggregateType::Named(name.to_owned())
                }
                _ => AggregateType::At(location("aggregate_type", &source.aggregate_type, provider.aggregate_type)?),
            },
            version: location("version", &source.version, provider.version)?,
            origin: Location::parse("origin", provider.origin)?,
            keep_headers,
            is_custom: provider.is_custom,
        })
    }

    pub(super) fn finds_aggregates(&self) -> bool {
        !self.aggregate_id.is_unset() || !self.aggregate_id_by_type.is_empty()
    }

    /// A request's messages. `is_credential` tells which headers must never be stored.
    pub(super) fn read(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        is_credential: impl Fn(&HeaderName) -> bool,
    ) -> Result<Vec<Message>, Rejection> {
        let content_type = header_text(headers, &CONTENT_TYPE);
        let read = |content_type, body: &[u8]| Message {
            headers: self.kept_headers(headers, &is_credential),
            ..self.read_one(headers, content_type, body)
        };
        let Some(list) = &self.each else { return Ok(vec![read(content_type, body)]) };
        Ok(match list.events(&document::json_of(content_type, body))? {
            Some(events) => events.iter().map(|event| read(Some("application/json"), event.as_bytes())).collect(),
            // With no type, since it may hold events that are wanted.
            None => vec![Message {
                id: digest(None, "", body, None),
                event_type: String::new(),
                flaw: Some(format!("there is no list of events at {}", list.written())),
                ..read(content_type, body)
            }],
        })
    }

    fn read_one(&self, headers: &HeaderMap, content_type: Option<&str>, body: &[u8]) -> Message {
        let json = document::json_of(content_type, body);
        let (document, unreadable) = match Document::parse(&json) {
            Ok(document) => (document, None),
            Err(reason) => (Document::default(), Some(reason)),
        };
        let find = |location: &Location| location.find(headers, &document);
        let (mut id, origin) = (find(&self.id), find(&self.origin));
        if self.has_adyens_ids
            && let Some(suffix) = adyen::id_suffix(&document).filter(|suffix| !suffix.is_empty())
        {
            id = id.map(|id| format!("{id}.{suffix}")).filter(|id| location::is_label(id));
        }
        let event_type = find(&self.event_type).unwrap_or_default();
        let flaw = if id.is_none() && !self.id.is_unset() {
            unreadable.or_else(|| Some(format!("there is no usable id at {}", self.id.written())))
        } else {
            unreadable.filter(|_| !self.is_custom || content_type.is_none_or(|name| name.contains("json")))
        };
        let aggregate_type = match &self.aggregate_type {
            AggregateType::Named(name) => name.clone(),
            AggregateType::At(location) => {
                find(location).unwrap_or_else(|| event_type.split(['.', '/']).next().unwrap_or_default().to_owned())
            }
        };
        let own_place = self.aggregate_id_by_type.iter().find(|(kind, _)| *kind == aggregate_type);
        Message {
            id: id.unwrap_or_else(|| digest(origin.as_deref(), &event_type, body, find(&self.digest_with))),
            version: find(&self.version).and_then(|text| text.parse().ok()).unwrap_or(1),
            aggregate: find(own_place.map_or(&self.aggregate_id, |(_, place)| place)).map(|id| (aggregate_type, id)),
            sequence: find(&self.sequence).and_then(|text| self.parse_sequence(&text)),
            content_type: content_type.map(str::to_owned),
            body: body.to_vec(),
            origin,
            event_type,
            flaw,
            ..Message::default()
        }
    }

    /// Whether the id may be an order's and not its event's, which a second type for one id would show. A type from a
    /// header shows nothing, since it may not be signed.
    pub(crate) fn ids_may_collide(&self) -> bool {
        self.is_custom && self.id.needs_body() && self.event_type.needs_body()
    }

    /// The message under an id of its own, and with a flaw, since another event has taken the one that it came with.
    pub(crate) fn set_apart(&self, message: &Message) -> Message {
        let place = self.id.written();
        Message {
            id: digest(message.origin(), &message.event_type, &message.body, None),
            flaw: Some(format!(
                "a message of another type has its id, {place}; set id to the event's own, or \"digest\""
            )),
            ..message.clone()
        }
    }

    fn parse_sequence(&self, text: &str) -> Option<i64> {
        let count = if self.sequence_in_seconds { Timestamp::as_second } else { Timestamp::as_microsecond };
        text.parse().ok().or_else(|| location::parse_time(text).map(count))
    }

    fn kept_headers(
        &self,
        headers: &HeaderMap,
        is_credential: impl Fn(&HeaderName) -> bool,
    ) -> BTreeMap<String, String> {
        headers
            .keys()
            .filter(|&name| name == "traceparent" || pattern::matches_any(&self.keep_headers, name.as_str()))
            .filter(|&name| !is_credential(name) && name != CONTENT_ENCODING)
            .filter_map(|name| Some((name.to_string(), header_text(headers, name)?.to_owned())))
            .collect()
    }
}

/// Labels hold no control characters, so the line breaks keep the parts apart.
fn digest(origin: Option<&str>, event_type: &str, body: &[u8], with: Option<String>) -> String {
    let with = with.map(|label| format!("\r{label}")).unwrap_or_default();
    let head = format!("{}\n{event_type}{with}\n", origin.unwrap_or_default());
    hex::encode(&Sha256::new_with_prefix(head).chain_update(body).finalize()[..16])
}
