//! `explain`: from what a person pasted to the reports on it.

use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;

use super::Time;
use super::report::{Aggregate, EventReport, MessageReport, Reporter, Reveal};
use super::search::{EventSearch, MessageSearch};
use crate::clock::Millis;
use crate::{Error, Result, Store, limits, text};

/// How far from its place by time an unrouted event is looked for first, in positions.
const NEARBY: i64 = 5000;

/// What happened to an event, a message or an aggregate.
///
/// An id can name both an event and a message, as it does when the endpoint's reply is kept.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// When it was made.
    pub at: Time,
    /// The aggregate, if that is what was asked about.
    pub aggregate: Option<Aggregate>,
    /// What was sent, oldest first.
    pub events: Vec<EventReport>,
    /// What was received, oldest first.
    pub messages: Vec<MessageReport>,
    /// Whether the aggregate has older events or messages than the 100 of each that are here. A search finds them.
    pub has_more: bool,
}

impl Store {
    /// Explains an event's id, a message's id or `source/id`, or an aggregate written as `order/42`.
    ///
    /// It fails with [`Error::NotFound`] if the file has no such thing.
    pub fn explain(&self, subject: &str, reveal: Reveal) -> Result<Explanation> {
        let subject = subject.trim().trim_matches(['"', '\'']);
        self.explaining(subject, reveal, |reporter| {
            let by_id = explained(reporter, find_event(reporter, subject)?, find_messages(reporter, None, subject)?)?;
            if by_id.is_some() {
                return Ok(by_id);
            }
            // Either half may hold a separator of its own.
            for (at, _) in subject.match_indices(['/', ':']).take(limits::SUBJECT_SPLITS) {
                let (kind, id) = (subject[..at].trim(), subject[at + 1..].trim());
                let message = explained(reporter, None, find_messages(reporter, Some(kind), id)?)?;
                if let Some(found) = message.map_or_else(|| aggregate(reporter, kind, id), |found| Ok(Some(found)))? {
                    return Ok(Some(found));
                }
            }
            explained(reporter, scan_log(reporter.connection, subject, reporter.log.routed, i64::MAX)?, None)
        })
    }

    /// Explains the message with this id from this source.
    pub fn explain_message(&self, source: &str, id: &str, reveal: Reveal) -> Result<Explanation> {
        self.explaining(id, reveal, |reporter| explained(reporter, None, find_messages(reporter, Some(source), id)?))
    }

    /// Explains all that was sent and received about one aggregate.
    pub fn explain_aggregate(&self, aggregate_type: &str, id: impl ToString, reveal: Reveal) -> Result<Explanation> {
        let id = id.to_string();
        self.explaining(&format!("{aggregate_type}/{id}"), reveal, |reporter| aggregate(reporter, aggregate_type, &id))
    }

    fn explaining(
        &self,
        subject: &str,
        reveal: Reveal,
        find: impl FnOnce(&Reporter<'_>) -> Result<Option<Explanation>>,
    ) -> Result<Explanation> {
        self.read(|connection| find(&Reporter::new(connection, self.now(), reveal)?))?.ok_or_else(|| {
            Error::not_found(
                format!("there is no event, message or aggregate {:?}", text::excerpt(subject.as_bytes())),
                "give a whole id, or an aggregate as order/42; `sealpost events` and `sealpost inbox list` show what \
                 the file has, and old ones may have been pruned",
            )
        })
    }
}

fn explained(
    reporter: &Reporter<'_>,
    events: impl IntoIterator<Item = i64>,
    messages: impl IntoIterator<Item = i64>,
) -> Result<Option<Explanation>> {
    let (events, messages) = (reporter.events(events)?, reporter.messages(messages)?);
    let is_found = !events.is_empty() || !messages.is_empty();
    Ok(is_found.then_some(Explanation { at: Time(reporter.now), aggregate: None, events, messages, has_more: false }))
}

fn aggregate(reporter: &Reporter<'_>, kind: &str, id: &str) -> Result<Option<Explanation>> {
    let (aggregate, limit) = (Some((kind.to_owned(), id.to_owned())), Some(limits::EXPLAINED));
    let events = EventSearch { aggregate: aggregate.clone(), limit, ..EventSearch::default() }.positions(reporter)?;
    let messages = MessageSearch { aggregate, limit, ..MessageSearch::default() }.positions(reporter)?;
    let found = explained(reporter, events.items.into_iter().rev(), messages.items.into_iter().rev())?;
    Ok(found.map(|found| Explanation {
        aggregate: Some(Aggregate { aggregate_type: kind.to_owned(), id: id.to_owned() }),
        has_more: events.next.or(messages.next).is_some(),
        ..found
    }))
}

fn find_messages(reporter: &Reporter<'_>, source: Option<&str>, id: &str) -> Result<Vec<i64>> {
    let mut query = reporter.connection.prepare_cached(
        "SELECT position FROM sealpost_messages
         WHERE source IN (SELECT name FROM sealpost_sources WHERE name = coalesce(?1, name)) AND id = ?2",
    )?;
    Ok(query.query_map((source, id), |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// Looks in the index, and then in the part of the unrouted log that the id's time points to.
fn find_event(reporter: &Reporter<'_>, id: &str) -> Result<Option<i64>> {
    let Reporter { connection, log, .. } = reporter;
    let mut routed = connection.prepare_cached("SELECT position FROM sealpost_routed WHERE id = ?1")?;
    if let Some(position) = routed.query_row([id], |row| row.get(0)).optional()? {
        return Ok(Some(position));
    }
    let Some(time) = time_of(connection, id)? else { return Ok(None) };
    let mut time_at = connection.prepare_cached("SELECT created_at FROM sealpost_events WHERE position >= ?1")?;
    let (mut before, mut from) = (log.routed, log.end);
    while from - before > 1 {
        let middle = before.midpoint(from);
        if time_at.query_row([middle], |row| row.get::<_, Millis>(0))? < time { before = middle } else { from = middle }
    }
    scan_log(connection, id, log.routed.max(from - NEARBY), from + NEARBY)
}

/// When an id was made: a chosen one has a row that says, and a UUIDv7 starts with it.
fn time_of(connection: &Connection, id: &str) -> Result<Option<Millis>> {
    let mut chosen = connection
        .prepare_cached("SELECT created_at FROM sealpost_keys WHERE kind = 'id' AND scope = '' AND key = ?1")?;
    let from_uuid = || Millis::try_from(uuid::Uuid::parse_str(id).ok()?.as_u128() >> 80).ok();
    Ok(chosen.query_row([id], |row| row.get(0)).optional()?.or_else(from_uuid))
}

fn scan_log(connection: &Connection, id: &str, after: i64, to: i64) -> Result<Option<i64>> {
    let mut query = connection
        .prepare_cached("SELECT position FROM sealpost_events WHERE position > ?2 AND position <= ?3 AND id = ?1")?;
    Ok(query.query_row((id, after, to), |row| row.get(0)).optional()?)
}
