//! Points in the file's life, from which retention tells how much time has really passed.

use rusqlite::Connection;

use crate::Result;
use crate::clock::{Clock, Millis};

/// A row of `sealpost_marks`, where each field is described.
#[derive(Clone, Debug)]
pub(crate) struct Mark {
    pub(crate) number: i64,
    pub(crate) at: Millis,
    pub(crate) boot: Option<String>,
    pub(crate) uptime: Option<Millis>,
    pub(crate) lived: Millis,
    pub(crate) events: i64,
    pub(crate) messages: i64,
    pub(crate) dated_from: Millis,
    pub(crate) dated_until: Millis,
}

impl Mark {
    /// The present moment, as a file's first mark.
    pub(crate) fn first(connection: &Connection, clock: &Clock) -> Result<Self> {
        let (events, messages) = connection.query_row(
            "SELECT position - 1, (SELECT coalesce(max(position), 0) FROM sealpost_messages) FROM sealpost_next",
            [],
            |row| row.try_into(),
        )?;
        let (boot, uptime) = clock.uptime().unzip();
        let at = clock.now();
        Ok(Self { number: 1, at, boot, uptime, lived: 0, events, messages, dated_from: at, dated_until: at })
    }

    /// Oldest first.
    pub(crate) fn all(connection: &Connection) -> Result<Vec<Self>> {
        let mut query = connection.prepare(
            "SELECT number, at, boot, uptime, lived, events, messages, dated_from, dated_until
             FROM sealpost_marks ORDER BY number",
        )?;
        let marks = query.query_map([], |row| {
            let (number, at, boot, uptime, lived, events, messages, dated_from, dated_until) = row.try_into()?;
            Ok(Self { number, at, boot, uptime, lived, events, messages, dated_from, dated_until })
        })?;
        Ok(marks.collect::<Result<_, _>>()?)
    }

    /// Does nothing if another program has made the next mark first.
    pub(crate) fn save(&self, connection: &Connection) -> Result<()> {
        let Self { number, at, boot, uptime, lived, events, messages, dated_from, dated_until } = self;
        connection.execute(
            "INSERT INTO sealpost_marks (number, at, boot, uptime, lived, events, messages, dated_from, dated_until)
             SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9 WHERE NOT EXISTS (SELECT 1 FROM sealpost_marks WHERE number >= ?1)",
            (number, at, boot, uptime, lived, events, messages, dated_from, dated_until),
        )?;
        Ok(())
    }
}
