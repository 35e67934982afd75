//! Every row that holds a copy of what is to be erased.

use std::collections::BTreeSet;

use rusqlite::{Connection, Params};
use serde_json::json;

use crate::Result;
use crate::tables::deliveries::{DeliveryKey, is_open};
use crate::tables::messages::{IS_FINISHED, is_later_reply};
use crate::tables::select;
use crate::tables::sources::LOCAL_PROVIDER;

/// The log has no index, so its unrouted end is read through.
const UNROUTED: &str = "SELECT position FROM sealpost_events WHERE position > (SELECT routed FROM sealpost_state)";

#[derive(Clone, Debug)]
pub(crate) enum Subject {
    Aggregate(String, String),
    Event(String),
    Message(String, String),
}

/// Positions in the log and the inbox.
#[derive(Default)]
pub(crate) struct Affected {
    pub(crate) events: BTreeSet<i64>,
    pub(crate) messages: BTreeSet<i64>,
}

impl Affected {
    /// Adds a subject's rows, and returns whether the file knows it. An aggregate whose events were all pruned counts
    /// as known, since their bytes may still be in free pages.
    pub(crate) fn add(&mut self, connection: &Connection, subject: &Subject) -> Result<bool> {
        let (mut events, mut was_seen) = (Vec::new(), false);
        let messages;
        match subject {
            Subject::Aggregate(kind, id) => {
                let number = "SELECT number FROM sealpost_aggregates WHERE type = ?1 AND id = ?2";
                let is_about = "aggregate_type = ?1 AND aggregate_id = ?2";
                let routed = format!("SELECT position FROM sealpost_routed WHERE aggregate = ({number})");
                was_seen = connection.prepare(number)?.exists((kind, id))?;
                events = positions(connection, &format!("{routed} UNION {UNROUTED} AND {is_about}"), (kind, id))?;
                let sql = format!("SELECT position FROM sealpost_messages WHERE {is_about}");
                messages = positions(connection, &sql, (kind, id))?;
            }
            Subject::Event(id) => {
                let sql = format!("SELECT position FROM sealpost_routed WHERE id = ?1 UNION {UNROUTED} AND id = ?1");
                events = positions(connection, &sql, [id])?;
                // Its replies can outlast it.
                messages = replies(connection, "SELECT ?1 AS id", id)?;
            }
            Subject::Message(source, id) => {
                let sql = "SELECT position FROM sealpost_messages WHERE source = ?1 AND id = ?2";
                messages = positions(connection, sql, (source, id))?;
            }
        }
        let is_known = was_seen || !events.is_empty() || !messages.is_empty();
        self.events.extend(events);
        self.messages.extend(messages);
        Ok(is_known)
    }

    /// Adds forwarded copies, a local message's event, originals and corrections, and replies. Returns whether any was new.
    pub(crate) fn add_copies(&mut self, connection: &Connection) -> Result<bool> {
        let before = self.events.len() + self.messages.len();
        let forwarded = format!(
            "SELECT e.position FROM sealpost_messages AS m, sealpost_events AS e
             WHERE m.position IN (SELECT value FROM json_each(?1))
               AND e.position IN (
                   SELECT position FROM sealpost_routed WHERE correlation_id = m.id
                   UNION {UNROUTED} AND correlation_id = m.id
               )
               AND e.source = m.source"
        );
        let local = format!(
            "SELECT r.position FROM sealpost_messages AS m CROSS JOIN sealpost_routed AS r ON r.id = m.id
             WHERE m.position IN (SELECT value FROM json_each(?1))
               AND m.source IN (SELECT name FROM sealpost_sources WHERE provider = '{LOCAL_PROVIDER}')"
        );
        for events in [forwarded, local] {
            self.events.extend(positions(connection, &events, [json!(self.messages).to_string()])?);
        }
        let related = "WITH roots AS (
                SELECT coalesce(original, position) FROM sealpost_routed WHERE position IN (SELECT value FROM json_each(?1))
            )
            SELECT position FROM sealpost_routed WHERE position IN roots OR original IN roots";
        self.events.extend(positions(connection, related, [json!(self.events).to_string()])?);
        let ids = "SELECT id FROM sealpost_routed WHERE position IN (SELECT value FROM json_each(?1))";
        self.messages.extend(replies(connection, ids, &json!(self.events).to_string())?);
        Ok(self.events.len() + self.messages.len() > before)
    }

    /// How many payloads, bodies, undelivered events and open messages there are among them.
    pub(crate) fn counts(&self, connection: &Connection) -> Result<(u64, u64, u64, u64)> {
        let sql = format!(
            "WITH events AS (SELECT value FROM json_each(?1)), messages AS (SELECT value FROM json_each(?2))
             SELECT (SELECT count(*) FROM sealpost_events WHERE position IN events AND payload IS NOT NULL),
                    (SELECT count(*) FROM sealpost_bodies WHERE position IN messages),
                    (SELECT count(*) FROM events WHERE value > (SELECT routed FROM sealpost_state)
                     OR EXISTS (SELECT 1 FROM sealpost_deliveries WHERE event = value AND state {})),
                    (SELECT count(*) FROM sealpost_messages
                     WHERE position IN messages AND status NOT {IS_FINISHED})",
            is_open!()
        );
        let values = (json!(self.events).to_string(), json!(self.messages).to_string());
        Ok(connection.query_row(&sql, values, |row| row.try_into())?)
    }

    pub(crate) fn open_deliveries(&self, connection: &Connection) -> Result<Vec<DeliveryKey>> {
        let sql = concat!(
            "SELECT event, endpoint, replay FROM sealpost_deliveries
             WHERE event IN (SELECT value FROM json_each(?1)) AND state ",
            is_open!()
        );
        select::all(connection, sql, [json!(self.events).to_string()], super::deliveries::key_of)
    }
}

/// The messages that endpoints have made of the events whose ids the query `ids` gives.
fn replies(connection: &Connection, ids: &str, value: &str) -> Result<Vec<i64>> {
    let of = |is_reply: &str| {
        format!(
            "SELECT m.position FROM ({ids}) AS r
             CROSS JOIN sealpost_endpoints AS e CROSS JOIN sealpost_messages AS m ON m.source = e.name AND {is_reply}"
        )
    };
    positions(connection, &format!("{} UNION ALL {}", of("m.id = r.id"), of(&is_later_reply("m.id", "r.id"))), [value])
}

fn positions(connection: &Connection, sql: &str, params: impl Params) -> Result<Vec<i64>> {
    select::all(connection, sql, params, select::value)
}
