//! Searching events and messages. A page is found by position, so it costs the same however deep it is.

mod events;
mod messages;

use rusqlite::types::Value;
use rusqlite::{Connection, Row};
use serde::Serialize;

pub use self::events::EventSearch;
pub use self::messages::MessageSearch;
use super::TimeRange;
use crate::{Error, Result, limits};

/// One page of a search.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Page<T> {
    /// Newest first, or oldest first for a search with `after`.
    pub items: Vec<T>,
    /// If there are more: the `before` of the next page, or its `after` if this search had one.
    // In the other reports, `next` is the command that helps.
    #[serde(rename = "next_cursor")]
    pub next: Option<i64>,
    /// The `after` that finds only what is committed from now on.
    #[serde(skip)]
    pub end: i64,
}

impl Page<i64> {
    fn map<T>(self, report: impl FnOnce(Vec<i64>) -> Result<Vec<T>>) -> Result<Page<T>> {
        Ok(Page { items: report(self.items)?, next: self.next, end: self.end })
    }
}

/// The positions between two cursors, and the direction to go through them.
#[derive(Clone, Copy)]
struct Window {
    after: i64,
    before: i64,
    is_forward: bool,
    size: usize,
}

impl Window {
    fn new(after: Option<i64>, before: Option<i64>, limit: Option<usize>) -> Result<Self> {
        let size = limit.unwrap_or(limits::PAGE);
        if !(1..=limits::LARGEST_PAGE).contains(&size) {
            let hint = format!("ask for 1 to {}, and page through the rest", limits::LARGEST_PAGE);
            return Err(Error::invalid(format!("a page cannot hold {size}"), hint));
        }
        Ok(Self { after: after.unwrap_or(0), before: before.unwrap_or(i64::MAX), is_forward: after.is_some(), size })
    }

    /// `found` may have one more than the page holds, which shows that there is a next page.
    fn page(self, mut found: Vec<i64>, end: i64) -> Page<i64> {
        let has_more = found.len() > self.size;
        found.truncate(self.size);
        Page { next: found.last().copied().filter(|_| has_more), items: found, end }
    }
}

/// A `SELECT` of positions, with only the conditions that were asked for, since each costs time in every row.
struct Query {
    sql: String,
    position: &'static str,
    values: Vec<Value>,
    window: Window,
}

impl Query {
    /// The first column of `select` must be `position`.
    fn new(select: &str, position: &'static str, window: Window) -> Self {
        let sql = format!("{select} WHERE {position} > ? AND {position} < ?");
        Self { sql, position, values: vec![window.after.into(), window.before.into()], window }
    }

    fn and<const N: usize>(&mut self, condition: &str, values: [Value; N]) {
        self.sql = format!("{} AND {condition}", self.sql);
        self.values.extend(values);
    }

    fn and_if(&mut self, condition: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.and(condition, [value.into()]);
        }
    }

    fn and_type(&mut self, column: &str, pattern: Option<&str>) {
        // To GLOB these two are special, and to our patterns only the star is.
        let glob = pattern.map(|pattern| pattern.replace('[', "[[]").replace('?', "[?]"));
        let operator = if pattern.is_some_and(|pattern| pattern.contains(['*', '[', '?'])) { "GLOB" } else { "=" };
        self.and_if(&format!("{column} {operator} ?"), glob);
    }

    fn and_during(&mut self, column: &str, range: TimeRange) {
        self.and_if(&format!("{column} >= ?"), range.since.map(|time| time.0));
        self.and_if(&format!("{column} < ?"), range.until.map(|time| time.0));
    }

    /// Adds to `found` until that has one more than a page.
    fn collect(
        self,
        connection: &Connection,
        found: &mut Vec<i64>,
        mut keep: impl FnMut(&Row<'_>) -> Result<bool>,
    ) -> Result<()> {
        let direction = if self.window.is_forward { "ASC" } else { "DESC" };
        let mut query = connection.prepare(&format!("{} ORDER BY {} {direction}", self.sql, self.position))?;
        let mut rows = query.query(rusqlite::params_from_iter(self.values))?;
        while found.len() <= self.window.size
            && let Some(row) = rows.next()?
        {
            let position = row.get(0)?;
            // An event comes once for each of its deliveries.
            if found.last() != Some(&position) && keep(row)? {
                found.push(position);
            }
        }
        Ok(())
    }
}
