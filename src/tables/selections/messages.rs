//! The received messages that a repair is about.

use rusqlite::{Connection, named_params};
use serde_json::json;

use crate::Result;
use crate::clock::Millis;
use crate::tables::messages::MessageState;

/// A message matches if it has one of `sources` and of `states`, and meets each other field that is set.
pub(crate) struct MessageFilter<'a> {
    pub(crate) ids: &'a [String],
    pub(crate) sources: &'a [String],
    pub(crate) states: &'a [MessageState],
    pub(crate) aggregate: Option<(String, String)>,
    pub(crate) time: (Millis, Millis),
    pub(crate) cause: Option<&'a str>,
    pub(crate) cause_contains: Option<&'a str>,
}

impl MessageFilter<'_> {
    /// Visits each match's position, id, type, state, whether it has a body, when it was quarantined and its source, in
    /// the order in which they are handled.
    pub(crate) fn each(
        self,
        connection: &Connection,
        mut visit: impl FnMut((i64, String, String, MessageState, bool, i64, String)),
    ) -> Result<()> {
        let mut query = connection.prepare_cached(&format!(
            "SELECT position, id, type, status, EXISTS (SELECT 1 FROM sealpost_bodies WHERE position = m.position),
                    iif(status = 'quarantined', coalesce(handled_at, 0), 0), source
             FROM sealpost_messages AS m {}
               AND source IN (SELECT value FROM json_each(:sources)) AND status IN (SELECT value FROM json_each(:statuses))
               AND received_at >= :since AND received_at < :until
               AND (:kind IS NULL OR (aggregate_type = :kind AND aggregate_id = :aggregate))
               AND (:cause IS NULL OR reason = :cause) AND (:part IS NULL OR instr(lower(reason), lower(:part)))
             ORDER BY (SELECT m.sequence FROM sealpost_sources WHERE name = m.source AND ordering <> 'arrival'), +position",
            if !self.ids.is_empty() {
                "INDEXED BY sqlite_autoindex_sealpost_messages_1 WHERE id IN (SELECT value FROM json_each(:ids))"
            } else {
                "INDEXED BY sealpost_messages_by_status WHERE :ids = '[]'"
            }
        ))?;
        let (kind, aggregate) = self.aggregate.unzip();
        let values = named_params! {
            ":ids": json!(self.ids).to_string(), ":sources": json!(self.sources).to_string(),
            ":statuses": MessageState::list(self.states), ":since": self.time.0, ":until": self.time.1,
            ":kind": kind, ":aggregate": aggregate, ":cause": self.cause, ":part": self.cause_contains,
        };
        query.query_and_then(values, |row| Ok(row.try_into().map(&mut visit)?))?.collect()
    }
}

/// Those of `sources` that have a message with this id.
pub(crate) fn sources_with(connection: &Connection, sources: &[String], id: &str) -> Result<Vec<String>> {
    let sql = "SELECT source FROM sealpost_messages WHERE source IN (SELECT value FROM json_each(?1)) AND id = ?2";
    connection.prepare_cached(sql)?.query_and_then((json!(sources).to_string(), id), |row| Ok(row.get(0)?))?.collect()
}

/// The reasons for which a source's messages are in quarantine.
#[cfg(feature = "dashboard")]
pub(crate) fn quarantine_reasons(connection: &Connection, source: &str) -> Result<Vec<Option<String>>> {
    let sql = "SELECT DISTINCT reason FROM sealpost_messages WHERE status = 'quarantined' AND source = ?1";
    crate::tables::select::all(connection, sql, [source], |row| crate::tables::lossy_text(row, 0))
}
