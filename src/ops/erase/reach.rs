//! Every row that holds a copy of what is to be erased.

use std::collections::BTreeSet;
use std::fmt;

use rusqlite::{Connection, Params};
use serde_json::json;

use crate::{Error, Result};

/// The log has no index, so its unrouted end is read through.
const UNROUTED: &str = "SELECT position FROM sealpost_events WHERE position > (SELECT routed FROM sealpost_state)";

#[derive(Clone, Debug)]
pub(super) enum Subject {
    Aggregate(String, String),
    Event(String),
    Message(String, String),
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Aggregate(kind, id) => write!(f, "aggregate {kind}/{id}"),
            Self::Event(id) => write!(f, "event {id}"),
            Self::Message(source, id) => write!(f, "message {source}/{id}"),
        }
    }
}

/// Positions in the log and the inbox.
#[derive(Default)]
pub(super) struct Reach {
    events: BTreeSet<i64>,
    messages: BTreeSet<i64>,
}

impl Reach {
    pub(super) fn of(connection: &Connection, subjects: &[Subject]) -> Result<Self> {
        let mut reach = Self::default();
        for subject in subjects {
            if !reach.add(connection, subject)? {
                return Err(Error::not_found(
                    format!("the file has no {}", subject.to_string().escape_debug()),
                    "check the id with `sealpost events`; nothing was erased",
                ));
            }
        }
        // A reply may be forwarded, and that event may have a reply.
        while reach.add_copies(connection)? {}
        Ok(reach)
    }

    /// As a JSON array.
    pub(super) fn events(&self) -> String {
        json!(self.events).to_string()
    }

    pub(super) fn messages(&self) -> String {
        json!(self.messages).to_string()
    }

    /// Returns whether the file knows it. An aggregate whose events are all pruned may still be in free pages.
    fn add(&mut self, connection: &Connection, subject: &Subject) -> Result<bool> {
        let (mut events, mut messages, mut was_seen) = (Vec::new(), Vec::new(), false);
        match subject {
            Subject::Aggregate(kind, id) => {
                let number = "SELECT number FROM sealpost_aggregates WHERE type = ?1 AND id = ?2";
                let is_about = "aggregate_type = ?1 AND aggregate_id = ?2";
                let routed = format!("SELECT position FROM sealpost_routed WHERE aggregate = ({number})");
                was_seen = connection.prepare(number)?.exists((kind, id))?;
                events = select(connection, &format!("{routed} UNION {UNROUTED} AND {is_about}"), (kind, id))?;
                let sql = format!("SELECT position FROM sealpost_messages WHERE {is_about}");
                messages = select(connection, &sql, (kind, id))?;
            }
            Subject::Event(id) => {
                let sql = format!("SELECT position FROM sealpost_routed WHERE id = ?1 UNION {UNROUTED} AND id = ?1");
                events = select(connection, &sql, [id])?;
            }
            Subject::Message(source, id) => {
                let sql = "SELECT position FROM sealpost_messages WHERE source = ?1 AND id = ?2";
                messages = select(connection, sql, (source, id))?;
            }
        }
        let is_known = was_seen || !events.is_empty() || !messages.is_empty();
        self.events.extend(events);
        self.messages.extend(messages);
        Ok(is_known)
    }

    /// Adds forwarded copies, originals and corrections, and replies. Returns whether any was new.
    fn add_copies(&mut self, connection: &Connection) -> Result<bool> {
        let before = self.events.len() + self.messages.len();
        let forwarded = format!(
            "SELECT e.position FROM sealpost_messages AS m, sealpost_events AS e
             WHERE m.position IN (SELECT value FROM json_each(?1))
               AND e.position IN (
                   SELECT position FROM sealpost_routed WHERE correlation_id = m.id
                   UNION {UNROUTED} AND correlation_id = m.id
               )
               AND instr(e.headers, json_array('sealpost-source', m.source))"
        );
        self.events.extend(select(connection, &forwarded, [self.messages()])?);
        let kin = "WITH roots AS (
                SELECT coalesce(original, position) FROM sealpost_routed WHERE position IN (SELECT value FROM json_each(?1))
            )
            SELECT position FROM sealpost_routed WHERE position IN roots OR original IN roots";
        self.events.extend(select(connection, kin, [self.events()])?);
        let replies = "SELECT m.position FROM sealpost_routed AS r
            CROSS JOIN sealpost_endpoints AS e CROSS JOIN sealpost_messages AS m ON m.source = e.name AND m.id = r.id
            WHERE r.position IN (SELECT value FROM json_each(?1))";
        self.messages.extend(select(connection, replies, [self.events()])?);
        Ok(self.events.len() + self.messages.len() > before)
    }
}

fn select(connection: &Connection, sql: &str, params: impl Params) -> Result<Vec<i64>> {
    Ok(connection.prepare(sql)?.query_map(params, |row| row.get(0))?.collect::<Result<_, _>>()?)
}
