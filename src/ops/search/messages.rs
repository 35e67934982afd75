//! Searching the inbox.

use rusqlite::Connection;

use super::{Page, Query, Window};
use crate::inbox::queue;
use crate::ops::TimeRange;
use crate::ops::report::{MessageReport, Reporter, Reveal};
use crate::{Error, Result, Store, text};

/// Which received messages to find. Each field that is set must match; the default finds the newest 50.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MessageSearch {
    /// A source's name.
    pub source: Option<String>,
    /// A type, in which `*` stands for any text.
    pub event_type: Option<String>,
    /// An aggregate's type and id.
    pub aggregate: Option<(String, String)>,
    /// One of [`MessageReport::STATUSES`].
    pub status: Option<String>,
    /// When they were received.
    pub time: TimeRange,
    /// Older than this cursor, from [`Page::next`].
    pub before: Option<i64>,
    /// Newer than this cursor, and oldest first. 0 starts at the oldest.
    pub after: Option<i64>,
    /// The size of the page: 50 unless set, at most 1,000.
    pub limit: Option<usize>,
    /// How much of customers' data the reports hold.
    pub reveal: Reveal,
}

impl Store {
    /// One page of the received messages that match.
    pub fn messages(&self, search: &MessageSearch) -> Result<Page<MessageReport>> {
        self.read(|connection| {
            let reporter = Reporter::new(connection, self.now(), search.reveal)?;
            search.positions(&reporter)?.map(|positions| reporter.messages(positions))
        })
    }
}

impl MessageSearch {
    pub(crate) fn positions(&self, reporter: &Reporter<'_>) -> Result<Page<i64>> {
        let connection = reporter.connection;
        let window = Window::new(self.after, self.before, self.limit)?;
        // The other indexes are not in the order of arrival, so each page would sort all that match.
        let index = if self.aggregate.is_some() { "INDEXED BY sealpost_messages_by_aggregate" } else { "NOT INDEXED" };
        let mut query = Query::new(&format!("SELECT position FROM sealpost_messages {index}"), "position", window);
        if let Some((kind, id)) = self.aggregate.clone() {
            query.and("aggregate_id = ? AND aggregate_type = ?", [id.into(), kind.into()]);
        }
        query.and_if("source = ?", self.source.as_deref().map(|name| known_source(connection, name)).transpose()?);
        query.and_if("status = ?", self.status.as_deref().map(known_status).transpose()?);
        query.and_type("type", self.event_type.as_deref());
        query.and_during("received_at", self.time);
        let mut found = Vec::new();
        query.collect(connection, &mut found, |_| Ok(true))?;
        Ok(window.page(found, queue::last_position(connection)?))
    }
}

/// A misspelt name must not look like a source that sent nothing.
fn known_source(connection: &Connection, name: &str) -> Result<String> {
    let mut query = connection.prepare_cached("SELECT name FROM sealpost_sources")?;
    let names: Vec<String> = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    names.iter().find(|known| *known == name).cloned().ok_or_else(|| {
        let hint = match names.as_slice() {
            [] => "add one to the config, and run `sealpost init`".to_owned(),
            names => format!("the sources are: {}", names.join(", ")),
        };
        Error::not_found(format!("there is no source {:?}", text::excerpt(name.as_bytes())), hint)
    })
}

fn known_status(status: &str) -> Result<String> {
    let known = MessageReport::STATUSES.iter().find(|known| known.eq_ignore_ascii_case(status.trim()));
    known.map(|known| (*known).to_owned()).ok_or_else(|| {
        Error::invalid(
            format!("{:?} is not a status of a message", text::excerpt(status.as_bytes())),
            format!("the statuses are: {}", MessageReport::STATUSES.join(", ")),
        )
    })
}
