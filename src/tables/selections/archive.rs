//! Events and messages as the JSON lines of an archive.

use base64::prelude::{BASE64_STANDARD, Engine};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use serde_json::{Map, Value};

use super::retention::among;
use crate::tables::deliveries::WITH_ENDPOINTS;
use crate::{Result, clock};

pub(crate) fn events(connection: &Connection, positions: &[i64]) -> Result<Vec<u8>> {
    let positions = among(positions);
    let mut deliveries = connection.prepare_cached(&format!(
        "SELECT name AS endpoint, nullif(replay, 0) AS replay, state, attempts, status, reason, finished_at
         FROM {WITH_ENDPOINTS} WHERE event = ?1 ORDER BY number, replay"
    ))?;
    let sql = format!(
        "SELECT 'event' AS kind, position, e.id, e.type, version, o.id AS origin, aggregate_type, aggregate_id, sequence,
                e.correlation_id, traceparent, key, target, content_type, headers, e.created_at, payload,
                (SELECT id FROM sealpost_routed WHERE position = e.corrects) AS corrects
         FROM sealpost_events AS e JOIN sealpost_routed AS r USING (position)
         JOIN sealpost_origin_ids AS o ON o.number = r.origin
         WHERE position {positions} ORDER BY position"
    );
    lines(connection, &sql, |row| {
        let mut event = object(row)?;
        let outcomes = deliveries.query_map([row.get::<_, i64>("position")?], object)?;
        event.insert("deliveries".to_owned(), outcomes.collect::<Result<Vec<_>, _>>()?.into());
        Ok(event)
    })
}

pub(crate) fn messages(connection: &Connection, positions: &[i64]) -> Result<Vec<u8>> {
    let positions = among(positions);
    let sql = format!(
        "SELECT 'message' AS kind, source, id, type, version, origin, aggregate_type, aggregate_id, sequence, status,
                reason, attempts, received_at, handled_at, content_type, headers, http_status, body
         FROM sealpost_messages JOIN sealpost_bodies USING (position) WHERE position {positions} ORDER BY position"
    );
    lines(connection, &sql, object)
}

type Object = Map<String, Value>;

fn lines(
    connection: &Connection,
    sql: &str,
    line: impl FnMut(&Row<'_>) -> rusqlite::Result<Object>,
) -> Result<Vec<u8>> {
    let mut query = connection.prepare(sql)?;
    let lines = query.query_map([], line)?.map(|object| Ok(format!("{}\n", Value::Object(object?))));
    Ok(lines.collect::<Result<String>>()?.into_bytes())
}

/// A row's columns by name, without the nulls. A payload stays a string, so that its bytes are kept exactly.
fn object(row: &Row<'_>) -> rusqlite::Result<Object> {
    let mut object = Object::new();
    for column in 0..row.as_ref().column_count() {
        let name = row.as_ref().column_name(column)?;
        match row.get_ref(column)? {
            ValueRef::Integer(time) if name.ends_with("_at") => object.insert(name.into(), clock::rfc3339(time).into()),
            ValueRef::Integer(number) => object.insert(name.into(), number.into()),
            ValueRef::Real(number) => object.insert(name.into(), number.into()),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => match str::from_utf8(bytes) {
                Ok(text) => object.insert(name.into(), text.into()),
                Err(_) => object.insert(format!("{name}_base64"), BASE64_STANDARD.encode(bytes).into()),
            },
            ValueRef::Null => None,
        };
    }
    Ok(object)
}
