//! Whether this is the live file, a copy of it or retired, and the columns of `sealpost_state` that tell.

use std::path::Path;

use rusqlite::Connection;
use serde_json::json;

use super::text_enum::text_enum;
use super::{execute, json_column, select};
use crate::store::Place;
use crate::{Error, Result};

text_enum! {
    /// Whether a file is the one that sends.
    #[derive(serde::Serialize)]
    #[serde(rename_all = "lowercase")]
    #[non_exhaustive]
    pub enum FileRole {
        /// It sends, receives and handles.
        Live = "live",
        /// It is another file in another place than the one that was last served. It reaches nothing outside itself.
        Copy = "copy",
        /// It was moved. It sends and handles nothing, and takes no new event or message.
        Retired = "retired",
    }
}

impl FileRole {
    pub(crate) fn may_send(self, is_local: bool) -> bool {
        self == Self::Live || self == Self::Copy && is_local
    }

    /// What keeps it from sending, in words that follow "this file", and the command that makes it the live one.
    pub(crate) fn hindrance(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Live => None,
            Self::Copy => Some(("is a copy of the live file, so it sends nothing", "sealpost adopt")),
            Self::Retired => Some(("was retired by a move, so it sends and takes nothing", "sealpost adopt --retired")),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Note {
    pub(crate) place: Option<Place>,
    pub(crate) copied_until: Option<i64>,
    /// Why, if it is.
    pub(crate) retired: Option<String>,
}

impl Note {
    pub(crate) fn role(&self, here: &Place) -> FileRole {
        match &self.place {
            _ if self.retired.is_some() => FileRole::Retired,
            Some(noted) if here.is_copy_of(noted) => FileRole::Copy,
            _ => FileRole::Live,
        }
    }

    pub(crate) fn check_live(&self, here: &Place) -> Result<()> {
        let Some((problem, command)) = self.role(here).hindrance() else { return Ok(()) };
        let why = self.retired.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        let hint = format!("if it is to be the live file, and no other is, run `{command}`");
        Err(Error::file(Path::new(&here.path), format!("{problem}{why}"), hint))
    }
}

/// What a retired file refuses: emits, cancels, `once`, arrivals and handling. A live file has no such triggers, and so
/// pays nothing for them.
const REFUSED: [&str; 6] = [
    "INSERT ON sealpost_events",
    "INSERT ON sealpost_timers",
    "INSERT ON sealpost_keys",
    "INSERT ON sealpost_messages",
    "UPDATE OF received_at ON sealpost_sources",
    "UPDATE OF attempts ON sealpost_messages",
];

pub(crate) fn note(connection: &Connection) -> Result<Note> {
    let sql = "SELECT coalesce(place, 'null'), copied_until, retired FROM sealpost_state";
    let note = select::first(connection, sql, [], |row| {
        Ok(Note { place: json_column(row, 0).unwrap_or_default(), copied_until: row.get(1)?, retired: row.get(2)? })
    });
    Ok(note?.unwrap_or_default())
}

pub(crate) fn read(connection: &Connection, here: &Place) -> Result<FileRole> {
    Ok(note(connection)?.role(here))
}

/// The caller holds the transaction.
pub(crate) fn save(connection: &Connection, note: &Note) -> Result<()> {
    let sql = "UPDATE sealpost_state SET place = ?1, copied_until = ?2, retired = ?3";
    execute(connection, sql, (json!(note.place).to_string(), note.copied_until, &note.retired))?;
    for (number, change) in REFUSED.iter().enumerate() {
        connection.execute_batch(&match note.retired {
            None => format!("DROP TRIGGER IF EXISTS sealpost_retired_{number}"),
            Some(_) => format!(
                "CREATE TRIGGER IF NOT EXISTS sealpost_retired_{number} BEFORE {change} BEGIN
                 SELECT RAISE(ROLLBACK, 'sealpost: this file was retired by a move; use the one that it was moved to');
                 END"
            ),
        })?;
    }
    Ok(())
}
