//! Questions about the file as a whole, and its removal.
//!
//! The reads also run on a file of an older format, which a backup and `doctor` do not migrate.

use rusqlite::{Connection, OptionalExtension};

use crate::Result;
use crate::clock::Millis;
use crate::store::scrub::ROWID_INDEXES;
use crate::store::{drift, schema};

/// How many events have not reached all of their endpoints, the unrouted ones included.
pub(crate) fn undelivered(connection: &Connection) -> Result<u64> {
    let sql = "SELECT (SELECT count(DISTINCT event) FROM sealpost_deliveries WHERE state IN ('pending', 'quarantined'))
        + (SELECT count(*) FROM sealpost_events WHERE position > coalesce((SELECT routed FROM sealpost_state), 0))";
    Ok(connection.query_row(sql, [], |row| row.get(0))?)
}

pub(crate) fn events(connection: &Connection) -> Result<u64> {
    Ok(connection.query_row("SELECT count(*) FROM sealpost_events", [], |row| row.get(0))?)
}

/// How many messages there are, and how many of them are still to be handled.
pub(crate) fn messages(connection: &Connection) -> Result<(u64, u64)> {
    let sql = "SELECT count(*), count(*) FILTER (WHERE status NOT IN ('done', 'stale', 'unhandled', 'skipped'))
               FROM sealpost_messages";
    Ok(connection.query_row(sql, [], |row| row.try_into())?)
}

pub(crate) fn newest_event_time(connection: &Connection) -> Result<Option<Millis>> {
    let sql = "SELECT created_at FROM sealpost_events ORDER BY position DESC LIMIT 1";
    Ok(connection.query_row(sql, [], |row| row.get(0)).optional()?)
}

/// When a backup was taken. A copy made by another tool does not say, but is no older than its last row.
pub(crate) fn backup_time(connection: &Connection, format: usize) -> Result<Millis> {
    let origins = if format == 1 { "sealpost_origins" } else { "sealpost_origin_ids" };
    let sql = format!(
        "SELECT coalesce((SELECT backed_up_at FROM sealpost_state), max(
             ?1,
             coalesce((SELECT max(received_at) FROM sealpost_sources), 0),
             coalesce((SELECT max(created_at) FROM {origins}), 0)
         ))"
    );
    Ok(connection.query_row(&sql, [newest_event_time(connection)?.unwrap_or(0)], |row| row.get(0))?)
}

/// The sources that send webhooks, which leaves out the endpoints that are sources too.
pub(crate) fn webhook_sources(connection: &Connection) -> Result<Vec<String>> {
    let sql = "SELECT name FROM sealpost_sources WHERE provider NOT IN ('reply', 'local', 'peer') ORDER BY name";
    Ok(connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// The names of the peers. Format 1 has none.
pub(crate) fn peers(connection: &Connection, format: usize) -> Result<Vec<String>> {
    let peers = if format == 1 { Vec::new() } else { super::peers::list(connection)? };
    Ok(peers.into_iter().map(|peer| peer.name).collect())
}

/// All that a config stores: what it is about, and its settings as a JSON object.
pub(crate) fn settings(connection: &Connection) -> Result<Vec<(String, String)>> {
    let sql = "SELECT 'endpoint ' || name, settings FROM sealpost_endpoints WHERE settings IS NOT NULL
             AND number NOT IN (SELECT endpoint FROM sealpost_members WHERE group_name IS NOT NULL)
         UNION ALL SELECT 'source ' || name,
             json_object('provider', provider, 'order', ordering, 'retry', retry, 'gap_wait', gap_wait)
         FROM sealpost_sources WHERE provider NOT IN ('reply', 'local', 'peer')
         UNION ALL SELECT 'group ' || name, settings FROM sealpost_groups
         UNION ALL SELECT 'contract ' || type,
             json_object('owner', owner, 'on_breach', on_breach, 'personal', personal, 'schemas', schemas)
         FROM sealpost_contracts
         UNION ALL SELECT 'outbox', json_object('payload_limit', payload_limit, 'denied_fields', denied_fields)
         FROM sealpost_state
         UNION ALL SELECT 'retention', coalesce(retention, '{}') FROM sealpost_state
         UNION ALL SELECT 'alerts', coalesce((SELECT settings FROM sealpost_alert_rules), '{}')";
    super::select::all(connection, sql, [], |row| row.try_into())
}

/// SQL: the rows of `sqlite_master` that are sealpost's. An application may have a table that starts as ours do.
fn own_objects() -> Result<String> {
    Ok(format!(
        "(SELECT rowid AS number, * FROM sqlite_master WHERE name IN (SELECT value FROM json_each('{}'))
            OR type = 'trigger' AND name GLOB 'sealpost_capture_[0-9]*' OR name GLOB '{ROWID_INDEXES}*')",
        serde_json::json!(drift::own_names()?)
    ))
}

/// The application's views and triggers that name one of sealpost's objects, as a list for people.
pub(crate) fn dependants(connection: &Connection) -> Result<Option<String>> {
    let sql = format!(
        "WITH ours AS (SELECT name FROM {})
         SELECT group_concat(type || ' ' || json_quote(name), ', ') FROM sqlite_master AS theirs
         WHERE type IN ('trigger', 'view') AND name NOT IN ours AND tbl_name NOT IN ours
           AND EXISTS (SELECT 1 FROM ours WHERE instr(lower(theirs.sql), name))",
        own_objects()?
    );
    Ok(connection.query_row(&sql, [], |row| row.get(0))?)
}

/// Drops every table, view, trigger and index of sealpost's.
pub(crate) fn drop_all(connection: &Connection) -> Result<()> {
    let drops = format!(
        "SELECT printf('DROP %s main.\"%w\"', type, name) FROM {} ORDER BY type = 'table', type = 'view', number DESC",
        own_objects()?
    );
    Ok(schema::run_each(connection, &drops)?)
}

/// The first damage that SQLite finds in the whole file.
pub(crate) fn check_integrity(connection: &Connection) -> rusqlite::Result<Option<String>> {
    first_complaint(connection, "PRAGMA integrity_check(1)")
}

/// The first damage that SQLite finds in sealpost's tables.
pub(crate) fn check_own_integrity(connection: &Connection) -> rusqlite::Result<Option<String>> {
    first_complaint(
        connection,
        "SELECT integrity_check FROM sqlite_master AS t, pragma_integrity_check(t.name)
         WHERE t.type = 'table' AND t.name GLOB 'sealpost_*'",
    )
}

fn first_complaint(connection: &Connection, sql: &str) -> rusqlite::Result<Option<String>> {
    let verdicts = connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?;
    Ok(verdicts.into_iter().find(|verdict| verdict != "ok").map(|verdict| verdict.replace('\n', " ")))
}

/// Makes a copy incomplete, to show that the proofs would notice.
#[cfg(feature = "_proofs")]
pub(crate) fn lose_deliveries(connection: &Connection) -> Result<()> {
    Ok(connection.execute_batch("DELETE FROM sealpost_deliveries")?)
}
