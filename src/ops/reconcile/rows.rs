//! Reading the rows of a check's queries.

use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Row, Statement};

use super::timestamps;
use crate::clock::Millis;
use crate::ops::user_query;
use crate::store::canonical;
use crate::tables::lossy_text;
use crate::{Error, Result, text};

pub(super) fn select<'c>(connection: &'c Connection, sql: &str) -> Result<Statement<'c>> {
    user_query::select(connection, "rows", sql)
}

/// A row's first column, spelt as an emit or a capture would spell it.
pub(super) fn id(connection: &Connection, row: &Row<'_>) -> rusqlite::Result<Option<String>> {
    match row.get_ref(0)? {
        ValueRef::Real(_) | ValueRef::Blob(_) => connection
            .prepare_cached(&format!("SELECT {}", canonical::id("?1")))?
            .query_row([row.get::<_, Value>(0)?], |row| row.get(0)),
        _ => as_text(row, 0),
    }
}

fn as_text(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<String>> {
    match row.get_ref(column)? {
        ValueRef::Integer(number) => Ok(Some(number.to_string())),
        ValueRef::Real(number) => Ok(Some(number.to_string())),
        _ => lossy_text(row, column),
    }
}

pub(super) fn time(row: &Row<'_>, id: &str) -> Result<Option<Millis>> {
    let read = |written: String| {
        // The value is not shown: the wrong column may be a customer's.
        timestamps::read(&written).ok_or_else(|| {
            let problem = format!("the second column of row {:?} is not a time", text::excerpt(id.as_bytes()));
            Error::invalid(problem, format!("select {}", timestamps::FORMATS))
        })
    };
    as_text(row, 1)?.map(read).transpose()
}
