//! The triggers of a capture. They run in the application's own SQLite, and must never fail its write or its migration.

use rusqlite::Connection;

use super::captures::StoredCapture;
use super::{captures, select};
use crate::store::canonical;
use crate::{Result, limits};

/// Each has a trigger. A table in which one row can push out another has more, from `capture_conflicts.rs`.
pub(crate) const ACTIONS: [&str; 3] = ["delete", "insert", "update"];

pub(super) const NOW: &str = "CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)";
pub(super) const NEXT_POSITION: &str = "(SELECT position FROM sealpost_next)";

/// The statements that made the capture's triggers in the file, in the order in which they ran.
pub(crate) fn installed(connection: &Connection, capture: &StoredCapture) -> Result<Vec<String>> {
    triggers(connection, capture, "sql")
}

fn triggers(connection: &Connection, capture: &StoredCapture, column: &str) -> Result<Vec<String>> {
    let sql =
        format!("SELECT {column} FROM sqlite_master WHERE type = 'trigger' AND name GLOB ?1 || '*' ORDER BY rowid");
    select::all(connection, &sql, [prefix(capture)], select::value)
}

/// Whether the table lacks the trigger for one of [`ACTIONS`].
pub(crate) fn is_any_missing(connection: &Connection, capture: &StoredCapture) -> Result<bool> {
    let sql = "SELECT 1 FROM json_each(?1) WHERE ?2 || value NOT IN
                   (SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?3 COLLATE NOCASE)";
    Ok(connection.prepare(sql)?.exists((serde_json::json!(ACTIONS).to_string(), prefix(capture), &capture.table))?)
}

/// Whether the application has a trigger on the table that is newer than one of the capture's. SQLite runs the newest
/// first, so a change that it makes to the same row would be logged ahead of the change that caused it.
pub(crate) fn are_outrun(connection: &Connection, capture: &StoredCapture) -> Result<bool> {
    let sql = "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?2 COLLATE NOCASE
               AND name NOT GLOB 'sealpost_capture_[0-9]*'
               AND rowid > (SELECT min(rowid) FROM sqlite_master WHERE type = 'trigger' AND name GLOB ?1 || '*')";
    Ok(connection.prepare(sql)?.exists((prefix(capture), &capture.table))?)
}

/// Drops the capture's triggers, and runs `statements` to create new ones.
pub(crate) fn replace(connection: &Connection, capture: &StoredCapture, statements: &[String]) -> Result<()> {
    for name in triggers(connection, capture, "name")? {
        connection.execute_batch(&format!("DROP TRIGGER {}", identifier(&name)))?;
    }
    captures::clear_conflicts(connection)?;
    Ok(statements.iter().try_for_each(|statement| connection.execute_batch(statement))?)
}

pub(super) fn prefix(capture: &StoredCapture) -> String {
    format!("sealpost_capture_{}_", capture.number)
}

pub(crate) struct Triggers<'a> {
    pub(crate) capture: &'a StoredCapture,
    /// Those that the table still has.
    pub(crate) columns: Vec<&'a String>,
    /// Spells a column's name as the deny-list does.
    pub(crate) fold: fn(&str) -> String,
}

impl Triggers<'_> {
    /// The statements that create them, one for each of [`ACTIONS`].
    pub(crate) fn statements(&self) -> Vec<String> {
        let moved = format!("{} IS NOT {}", self.key("NEW"), self.key("OLD"));
        let differs = |column: &&String| format!(" OR NEW.{0} IS NOT OLD.{0} COLLATE BINARY", identifier(column));
        let changed = format!("NOT ({moved}) AND (0{})", self.columns.iter().map(differs).collect::<String>());
        // A row whose key changes leaves one aggregate and starts another.
        let update = [("deleted", "OLD", &moved), ("created", "NEW", &moved), ("updated", "NEW", &changed)]
            .map(|(what, row, when)| self.emit(what, row, when));
        [
            ("delete", self.emit("deleted", "OLD", "1")),
            ("insert", self.emit("created", "NEW", "1")),
            ("update", update.concat()),
        ]
        .map(|(action, body)| {
            let (prefix, table) = (prefix(self.capture), identifier(&self.capture.table));
            format!("CREATE TRIGGER {prefix}{action} AFTER {action} ON {table}\nBEGIN\n{body}END")
        })
        .into()
    }

    /// SQLite refuses to drop a column that a trigger names. So each use is in a subquery, inside which `NEW.x` is
    /// the row's column while there is one, and after that the null of the outer query's `NEW`.
    fn emit(&self, what: &str, row: &str, when: &str) -> String {
        let nulls = nulls(self.named());
        let source = format!("{nulls} AS NEW, {nulls} AS OLD\n            WHERE (SELECT {when})");
        self.insert(what, &self.one_row(row, &source), (NEXT_POSITION, NOW), ("", ""))
    }

    /// The statement that logs a snapshot of the row that `source` calls `NEW`. `?1` is its target, and `?2` the time.
    pub(super) fn snapshot(&self, source: &str) -> String {
        let target = (", target, in_order", ", ?1, ?1 IS NOT NULL");
        self.insert("snapshot", &self.one_row("NEW", source), (NEXT_POSITION, "?2"), target)
    }

    pub(super) fn named(&self) -> impl Iterator<Item = &String> {
        self.capture.key.iter().chain(self.columns.iter().copied())
    }

    /// `OFFSET` keeps SQLite from working the payload out again for each mention.
    pub(super) fn one_row(&self, row: &str, source: &str) -> String {
        format!(
            "SELECT (SELECT {}) AS key, {} AS body\n            FROM {source} LIMIT 1 OFFSET 0",
            self.key(row),
            self.body(row)
        )
    }

    pub(super) fn body(&self, row: &str) -> String {
        let fields = join(&self.columns, |column| format!("{}, {}", literal(column), value(row, column, exact)));
        format!("(SELECT json_object({fields}))")
    }

    /// The statement that logs an event for each key and body that the query `rows` gives.
    pub(super) fn insert(
        &self,
        what: &str,
        rows: &str,
        (position, now): (&str, &str),
        (extra, values): (&str, &str),
    ) -> String {
        let is_denied =
            |column: &String| format!(" OR instr(denied_fields, {})", literal(&format!(",{},", (self.fold)(column))));
        format!(
            "    INSERT INTO sealpost_events (position, id, type, aggregate_type, aggregate_id, created_at, flaw, payload{extra})
    SELECT
        {position},
        printf('%08x-%04x-7%03x-%04x-%s',
            now >> 16, now & 65535, random() & 4095, 32768 | (random() & 16383), lower(hex(randomblob(6)))),
        {event_type}, iif(usable, {name}, NULL), iif(usable, key, NULL), now,
        CASE
            WHEN usable IS NOT 1 THEN 'the captured row''s key is empty, over {label} bytes or has a control character'
            WHEN length(CAST(body AS BLOB)) > (SELECT payload_limit FROM sealpost_state)
                THEN 'the captured row is over the payload size limit'
            WHEN NOT json_valid(body) THEN 'the captured row has a value that JSON cannot hold'
            WHEN (SELECT 0{denied} FROM sealpost_state) THEN 'a captured column is on the deny-list'
        END,
        body{values}
    FROM (
        SELECT key, body, {now} AS now,
            length(CAST(key AS BLOB)) BETWEEN 1 AND {label} AND NOT instr(CAST(key AS BLOB), x'00')
                AND key NOT GLOB '*[' || char(1, 45, 31, 127, 45, 159) || ']*' AS usable
        FROM (
            {rows}
        )
    );\n",
            event_type = literal(&format!("{}.{what}", self.capture.name)),
            name = literal(&self.capture.name),
            label = limits::LABEL_BYTES,
            denied = self.named().map(is_denied).collect::<String>(),
        )
    }

    pub(super) fn key(&self, row: &str) -> String {
        match &self.capture.key[..] {
            [column] => canonical::id(&format!("{row}.{}", identifier(column))),
            columns => format!("json_array({})", join(columns, |column| value(row, column, whole_or_exact))),
        }
    }
}

/// JSON cannot hold bytes. Text is joined to nothing so that it stays a string, even fresh from a JSON function.
fn value(row: &str, column: &str, write_double: fn(&str) -> String) -> String {
    let value = format!("{row}.{}", identifier(column));
    format!(
        "CASE typeof({value}) WHEN 'blob' THEN lower(hex({value})) WHEN 'text' THEN {value} || '' \
         WHEN 'real' THEN {} ELSE {value} END",
        write_double(&value)
    )
}

/// `json` would fail the application's write on an infinity.
fn exact(double: &str) -> String {
    format!("iif(abs({double}) < 9e999, json({}), {double})", canonical::digits(double))
}

fn whole_or_exact(double: &str) -> String {
    format!("iif({}, CAST({double} AS INTEGER), {})", canonical::is_whole(double), exact(double))
}

/// A subquery with a null for each column, to stand in for those that a migration drops.
pub(super) fn nulls<'a>(columns: impl IntoIterator<Item = &'a String>) -> String {
    format!("(SELECT {})", join(columns, |column| format!("NULL AS {}", identifier(column))))
}

pub(super) fn join<T>(items: impl IntoIterator<Item = T>, write: impl Fn(T) -> String) -> String {
    items.into_iter().map(write).collect::<Vec<_>>().join(", ")
}

pub(super) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub(crate) fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
