//! Searching the inbox.

use rusqlite::Connection;

use super::page::{self, Page};
use crate::ops::TimeRange;
use crate::ops::report::{MessageReport, Reporter, Reveal};
use crate::tables::messages::{self, MessageState};
use crate::tables::reports::search::{self, Search};
use crate::tables::sources;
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
    ///
    /// # Errors
    /// [`Error::NotFound`] for an unknown source, and [`Error::Invalid`] for an unknown status or a limit out of range.
    pub fn messages(&self, search: &MessageSearch) -> Result<Page<MessageReport>> {
        self.report(search.reveal, |reporter| search.positions(reporter)?.map(|positions| reporter.messages(positions)))
    }
}

impl MessageSearch {
    pub(crate) fn positions(&self, reporter: &Reporter<'_>) -> Result<Page<i64>> {
        let connection = reporter.connection;
        let range = page::range(self.after, self.before, self.limit)?;
        let (event_type, aggregate) = (self.event_type.as_deref(), self.aggregate.as_ref());
        let search = Search { connection, range, event_type, aggregate, correlation_id: None, time: self.time };
        let source = self.source.as_deref().map(|name| known_source(connection, name)).transpose()?;
        let state = self.status.as_deref().map(known_status).transpose()?;
        let found = search::messages(search, source.as_deref(), state)?;
        Ok(Page::new(range, found, messages::last_position(connection)?))
    }
}

/// A misspelt name must not look like a source that sent nothing.
fn known_source(connection: &Connection, name: &str) -> Result<String> {
    let names = sources::names(connection)?;
    names.iter().find(|known| *known == name).cloned().ok_or_else(|| {
        let hint = match names.as_slice() {
            [] => "add one to the config, and run `sealpost init`".to_owned(),
            names => format!("the sources are: {}", names.join(", ")),
        };
        Error::not_found(format!("there is no source {:?}", text::excerpt(name.as_bytes())), hint)
    })
}

fn known_status(status: &str) -> Result<MessageState> {
    MessageState::parse(&status.trim().to_ascii_lowercase()).ok_or_else(|| {
        let problem = format!("{:?} is not a status of a message", text::excerpt(status.as_bytes()));
        Error::invalid(problem, format!("the statuses are: {}", MessageReport::STATUSES.join(", ")))
    })
}
