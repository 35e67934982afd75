//! JSON Lines files of what is about to be pruned, one a day.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use serde_json::{Map, Value};

use crate::clock::{self, Millis};
use crate::ops::file::sync_folder_of;
use crate::probe::{kill_point, planted_bug};
use crate::{Error, Result};

pub(super) struct Archive {
    folder: PathBuf,
}

impl Archive {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Returns once the lines are on disk.
    pub(super) fn append(&self, lines: &[u8], now: Millis) -> Result<()> {
        planted_bug!(SkipArchive => return Ok(()));
        if lines.is_empty() {
            return Ok(());
        }
        let path = self.folder.join(format!("sealpost-{:.10}.jsonl", clock::rfc3339(now)));
        self.write(&path, lines).map_err(|error| {
            // Not `Error::File`, which would say that the database is unusable.
            let hint = "make room there or correct retention's archive folder; what is not archived stays in the file";
            Error::io(format!("cannot archive to {}", path.display()), io::Error::other(format!("{error}\n  {hint}")))
        })
    }

    fn write(&self, path: &Path, lines: &[u8]) -> io::Result<()> {
        // Not its parents: one that is missing may be a disk that is not mounted.
        if !self.folder.is_dir() {
            fs::create_dir(&self.folder)?;
            sync_folder_of(&self.folder)?;
        }
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.read(true).write(true).create(true).open(path)?;
        file.lock()?;
        let length = whole_lines(&mut file)?;
        file.set_len(length)?;
        file.seek(SeekFrom::Start(length))?;
        kill_point!(Archiving);
        file.write_all(lines).and_then(|()| file.sync_all()).or_else(|error| file.set_len(length).and(Err(error)))?;
        if length == 0 { sync_folder_of(path) } else { Ok(()) }
    }
}

/// The length without a last line that a crash cut short. That line's row was not deleted, so it comes again.
fn whole_lines(file: &mut File) -> io::Result<u64> {
    let mut end = file.metadata()?.len();
    while end > 0 {
        let start = file.seek(SeekFrom::Start(end.saturating_sub(4096)))?;
        let mut tail = vec![0; (end - start) as usize];
        file.read_exact(&mut tail)?;
        if let Some(at) = tail.iter().rposition(|byte| *byte == b'\n') {
            return Ok(start + at as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

/// `positions` is the SQL that follows `position`.
pub(super) fn events(connection: &Connection, positions: &str) -> Result<Vec<u8>> {
    let mut deliveries = connection.prepare_cached(
        "SELECT name AS endpoint, nullif(replay, 0) AS replay, state, attempts, status, reason, finished_at
         FROM sealpost_deliveries JOIN sealpost_endpoints ON number = endpoint WHERE event = ?1",
    )?;
    let sql = format!(
        "SELECT 'event' AS kind, position, e.id, e.type, version, o.id AS origin, aggregate_type, aggregate_id, sequence,
                e.correlation_id, traceparent, key, target, content_type, headers, e.created_at, payload,
                (SELECT id FROM sealpost_routed WHERE position = e.corrects) AS corrects
         FROM sealpost_events AS e JOIN sealpost_routed AS r USING (position)
         JOIN sealpost_origins AS o ON o.number = r.origin
         WHERE position {positions} ORDER BY position"
    );
    lines(connection, &sql, |row| {
        let mut event = object(row)?;
        let outcomes = deliveries.query_map([row.get::<_, i64>("position")?], object)?;
        event.insert("deliveries".to_owned(), outcomes.collect::<Result<Vec<_>, _>>()?.into());
        Ok(event)
    })
}

pub(super) fn messages(connection: &Connection, positions: &str) -> Result<Vec<u8>> {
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
    for (column, name) in row.as_ref().column_names().enumerate() {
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
