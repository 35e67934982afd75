//! How far each backfill has come, and the walk through its table.

use rusqlite::types::{FromSql, FromSqlResult, Value, ValueRef};
use rusqlite::{Connection, params_from_iter};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::capture_triggers::{Triggers, identifier, join};
use super::{execute, json_column, select};
use crate::clock::{self, Millis};
use crate::store::{Topic, Tx};
use crate::{Result, limits};

/// A capture's number, and the only endpoint that gets the snapshots, if there is one.
pub(crate) type BackfillKey<'a> = (i64, Option<&'a str>);

#[derive(Default)]
pub(crate) struct WalkCursor {
    /// Names the order of the walk. Under another order, `last_key` means nothing.
    pub(crate) walk: String,
    /// Empty before the first row.
    pub(crate) last_key: Vec<KeyPart>,
    pub(crate) emitted: u64,
    pub(crate) is_finished: bool,
}

/// A value that survives JSON exactly: a double as its bits, and text as its bytes, which need not be UTF-8.
#[derive(Deserialize, Serialize)]
pub(crate) enum KeyPart {
    Null,
    Integer(i64),
    Real(u64),
    Text(Vec<u8>),
    Blob(Vec<u8>),
}

impl FromSql for KeyPart {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Ok(match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(number) => Self::Integer(number),
            ValueRef::Real(number) => Self::Real(number.to_bits()),
            ValueRef::Text(bytes) => Self::Text(bytes.to_vec()),
            ValueRef::Blob(bytes) => Self::Blob(bytes.to_vec()),
        })
    }
}

/// Two parameters for each part, of which one is null. Text goes in the first, as bytes, since it need not be UTF-8.
fn parameters(key: &[KeyPart]) -> impl Iterator<Item = Value> {
    key.iter().flat_map(|part| match part {
        KeyPart::Null => [Value::Null, Value::Null],
        KeyPart::Integer(number) => [Value::Null, Value::Integer(*number)],
        KeyPart::Real(bits) => [Value::Null, Value::Real(f64::from_bits(*bits))],
        KeyPart::Text(bytes) => [Value::Blob(bytes.clone()), Value::Null],
        KeyPart::Blob(bytes) => [Value::Null, Value::Blob(bytes.clone())],
    })
}

pub(crate) fn load(connection: &Connection, key: BackfillKey<'_>) -> Result<Option<WalkCursor>> {
    let sql = "SELECT walk, last_key, emitted, is_finished FROM sealpost_backfills
               WHERE capture = ?1 AND target = coalesce(?2, '')";
    select::first(connection, sql, key, |row| {
        Ok(WalkCursor {
            walk: row.get(0)?,
            last_key: json_column(row, 1)?,
            emitted: row.get(2)?,
            is_finished: row.get(3)?,
        })
    })
}

pub(crate) fn save(tx: &Tx<'_>, (capture, target): BackfillKey<'_>, cursor: &WalkCursor) -> Result<()> {
    let WalkCursor { walk, last_key, emitted, is_finished } = cursor;
    let sql = "INSERT OR REPLACE INTO sealpost_backfills (capture, target, walk, last_key, emitted, is_finished)
               VALUES (?1, coalesce(?2, ''), ?3, ?4, ?5, ?6)";
    execute(tx, sql, (capture, target, walk, json!(last_key).to_string(), emitted, is_finished))
}

/// Drops the cursors of a capture.
pub(crate) fn forget(connection: &Connection, capture: i64) -> Result<()> {
    Ok(connection.execute("DELETE FROM sealpost_backfills WHERE capture = ?1", [capture]).map(drop)?)
}

/// Drops the cursors that say that this endpoint has had the first rows.
pub(crate) fn forget_endpoint(connection: &Connection, name: &str) -> Result<()> {
    Ok(connection.execute("DELETE FROM sealpost_backfills WHERE target IN (?1, '')", [name]).map(drop)?)
}

/// Whether a live relay or link is sending to one of these endpoints, and has over a slice of untried events left there.
pub(crate) fn is_relay_behind(connection: &Connection, endpoints: &[String], now: Millis) -> Result<bool> {
    let sql = "SELECT 1 FROM sealpost_endpoints AS p
               WHERE name IN (SELECT value FROM json_each(?1))
                 AND abs(iif(lease_token IS NULL, accepted_at, lease_at) - ?2) < ?3 AND (
                   SELECT 1 FROM sealpost_deliveries INDEXED BY sealpost_deliveries_due
                   WHERE endpoint = p.number AND (replay > 0) = 0 AND due_at <= 0 LIMIT 1 OFFSET ?4
               )";
    let values = (json!(endpoints).to_string(), now, clock::millis(limits::LEASE_TIME), limits::BACKFILL_ROWS);
    select::exists(connection, sql, values)
}

/// The rows of a captured table, in the order of some columns that tell them apart.
pub(crate) struct Rows {
    table: String,
    columns: String,
    /// The same, with their collations.
    order: String,
    /// The [`parameters`] for each, numbered from 1.
    marks: String,
    insert: String,
    #[cfg_attr(not(feature = "link"), expect(dead_code, reason = "only a mirror compares rows"))]
    select: String,
}

impl Rows {
    /// `key` has each column's name and collation.
    pub(crate) fn new(triggers: &Triggers<'_>, key: &[(String, String)]) -> Self {
        let marks = |first: usize| {
            join((first..).step_by(2).zip(key), |(text, (_, collation))| {
                format!("coalesce(?{text} || '', ?{}) COLLATE {}", text + 1, identifier(collation))
            })
        };
        let columns = join(key, |(column, _)| format!("NEW.{}", identifier(column)));
        let order =
            join(key, |(column, collation)| format!("NEW.{} COLLATE {}", identifier(column), identifier(collation)));
        let table = format!("{} AS NEW", identifier(&triggers.capture.table));
        let insert = triggers.snapshot(&format!("{table} WHERE ({columns}) = ({})", marks(3)));
        let select = triggers.one_row("NEW", &format!("{table} WHERE ({columns}) = ({})", marks(1)));
        Self { table, columns, order, marks: marks(1), insert, select }
    }

    pub(crate) fn count_after(&self, connection: &Connection, key: &[KeyPart]) -> Result<u64> {
        let sql = format!("SELECT count(*) {}", self.after(key));
        select::one(connection, &sql, params_from_iter(parameters(key)), select::value)
    }

    /// The keys of the next slice.
    pub(crate) fn keys_after(&self, connection: &Connection, key: &[KeyPart]) -> Result<Vec<Vec<KeyPart>>> {
        let Self { columns, order, .. } = self;
        let sql = format!("SELECT {columns} {} ORDER BY {order} LIMIT {}", self.after(key), limits::BACKFILL_ROWS);
        select::all(connection, &sql, params_from_iter(parameters(key)), |row| {
            (0..row.as_ref().column_count()).map(|column| row.get(column)).collect()
        })
    }

    /// The aggregate's id and the payload that a snapshot of this row would have.
    #[cfg(feature = "link")]
    pub(crate) fn read(&self, connection: &Connection, key: &[KeyPart]) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        select::first(connection, &self.select, params_from_iter(parameters(key)), |row| {
            let bytes = |column| row.get_ref(column).map(|it| it.as_bytes().unwrap_or_default().to_vec());
            Ok((bytes(0)?, bytes(1)?))
        })
    }

    /// Appends the snapshot of the row with this key to the log.
    pub(crate) fn emit(&self, tx: &Tx<'_>, key: &[KeyPart], target: Option<&str>) -> Result<()> {
        let values = [target.map(str::to_owned).into(), tx.now().into()].into_iter().chain(parameters(key));
        execute(tx, &self.insert, params_from_iter(values))?;
        tx.wake(Topic::Relay);
        Ok(())
    }

    fn after(&self, key: &[KeyPart]) -> String {
        match key {
            [] => format!("FROM {}", self.table),
            _ => format!("FROM {} WHERE ({}) > ({})", self.table, self.columns, self.marks),
        }
    }
}
