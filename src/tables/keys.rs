//! The keys by which a repeat is recognised.

use rusqlite::{Connection, params_from_iter};

use super::select::{first, value};
use super::text_enum::text_enum;
use super::timers::KEY_IS_WAITING;
use super::{changes_rows, execute};
use crate::clock::Millis;
use crate::{Result, Tx, limits};

text_enum! {
    /// What a key stands for. Only `Once` has a scope; for the others it is empty.
    pub(crate) enum KeyKind {
        /// An event's idempotency key.
        Emit = "emit",
        /// An event id that its emitter chose.
        Id = "id",
        Once = "once",
        Repair = "repair",
    }
}

/// A key's kind, scope and text, as bytes: another program may have written some that are not UTF-8.
pub(crate) type RawKey = [Vec<u8>; 3];
const RAW_KEY: &str = "(CAST(?1 AS TEXT), CAST(?2 AS TEXT), CAST(?3 AS TEXT))";

const INSERT: &str = "INSERT INTO sealpost_keys (kind, scope, key, event_id, created_at, mark)
                      VALUES (?1, ?2, ?3, ?4, ?5, (SELECT max(number) FROM sealpost_marks)) ON CONFLICT DO NOTHING";

/// Stores a key. Returns whether it is new.
pub(crate) fn take(tx: &Tx<'_>, kind: KeyKind, scope: &str, key: &str) -> Result<bool> {
    changes_rows(tx, INSERT, (kind.as_str(), scope, key, None::<&str>, tx.now()))
}

/// Gives an idempotency key to the event `id`, or returns the id of the event that has it.
pub(crate) fn take_for_event(connection: &Connection, key: &str, id: &str, now: Millis) -> Result<Option<String>> {
    let sql = "SELECT event_id FROM sealpost_keys WHERE kind = 'emit' AND scope = '' AND key = ?1";
    let holder = first(connection, sql, [key], value)?;
    if holder.is_none() {
        execute(connection, INSERT, (KeyKind::Emit.as_str(), "", key, id, now))?;
    }
    Ok(holder)
}

/// Takes an idempotency key away from the event that has it.
pub(crate) fn free_for_event(connection: &Connection, key: &str) -> Result<()> {
    let sql = "DELETE FROM sealpost_keys WHERE kind = 'emit' AND scope = '' AND key = ?1";
    execute(connection, sql, [key])
}

/// When a key with no scope was stored, if it was.
pub(crate) fn created_at(connection: &Connection, kind: KeyKind, key: &str) -> Result<Option<Millis>> {
    let sql = "SELECT created_at FROM sealpost_keys WHERE kind = ?1 AND scope = '' AND key = ?2";
    first(connection, sql, (kind.as_str(), key), value)
}

/// The next batch of keys that meet the SQL condition `is_old`. An event that still waits keeps its key, and
/// what was done once must never be done again.
pub(crate) fn old_after(connection: &Connection, after: &RawKey, is_old: &str) -> Result<Vec<RawKey>> {
    let mut query = connection.prepare(&format!(
        "SELECT CAST(kind AS BLOB), CAST(scope AS BLOB), CAST(key AS BLOB) FROM sealpost_keys
         WHERE (kind, scope, key) > {RAW_KEY} AND kind <> 'once' AND {is_old} AND NOT {KEY_IS_WAITING}
         ORDER BY kind, scope, key LIMIT {}",
        limits::PRUNE_KEYS
    ))?;
    Ok(query
        .query_map(params_from_iter(after), |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?]))?
        .collect::<Result<_, _>>()?)
}

/// Deletes those of `keys` that still meet `is_old`, and returns how many.
pub(crate) fn delete_old(tx: &Tx<'_>, keys: &[RawKey], is_old: &str) -> Result<usize> {
    let sql = format!("DELETE FROM sealpost_keys WHERE (kind, scope, key) = {RAW_KEY} AND {is_old}");
    let mut delete = tx.prepare(&sql)?;
    keys.iter().map(|key| Ok(delete.execute(params_from_iter(key))?)).sum()
}
