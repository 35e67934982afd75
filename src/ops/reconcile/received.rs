//! Looking for a message in the inbox.

use rusqlite::{Connection, OptionalExtension, Statement};

use super::rows::any_type;
use super::search::Event;
use crate::clock::Millis;
use crate::{Error, Result};

/// The messages of one source and type.
pub(super) struct Received<'a> {
    query: Statement<'a>,
    source: &'a str,
    message_type: &'a str,
}

impl<'a> Received<'a> {
    pub(super) fn new(connection: &'a Connection, source: &'a str, message_type: &'a str) -> Result<Self> {
        // An endpoint that keeps replies is a source too, from its first reply on.
        let known =
            "SELECT 1 FROM sealpost_sources WHERE name = ?1 UNION SELECT 1 FROM sealpost_endpoints WHERE name = ?1";
        if connection.query_row(known, [source], |_| Ok(())).optional()?.is_none() {
            return Err(Error::invalid(
                format!("there is no source {source:?}"),
                "`sealpost status` lists the sources",
            ));
        }
        let query = connection.prepare(
            "SELECT type FROM sealpost_messages WHERE source = ?1 AND id = ?2
             UNION ALL
             SELECT type FROM sealpost_messages INDEXED BY sealpost_messages_by_aggregate
             WHERE aggregate_id = ?4 AND source = ?1 AND (?3 IS NULL OR aggregate_type = ?3) AND received_at >= ?5",
        )?;
        Ok(Self { query, source, message_type })
    }

    pub(super) fn has(&mut self, id: &str) -> Result<bool> {
        any_type(&mut self.query, (self.source, id, None::<&str>, id, Millis::MIN), self.message_type)
    }

    pub(super) fn answers(&mut self, event: &Event) -> Result<bool> {
        let (kind, id) = event.aggregate.as_ref().map(|about| (&about.aggregate_type, &about.id)).unzip();
        any_type(&mut self.query, (self.source, &event.id, kind, id, event.created_at), self.message_type)
    }
}
