//! Reading the rows of a check's queries.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row, Statement};

use super::moment;
use crate::clock::Millis;
use crate::relay::render::label;
use crate::{Error, Result, pattern, text};

/// Whether any of the types that a query selects matches `wanted`.
pub(super) fn any_type(types: &mut Statement<'_>, values: impl rusqlite::Params, wanted: &str) -> Result<bool> {
    for found in types.query_map(values, |row| label(row, 0))? {
        if pattern::matches(wanted, &found?.unwrap_or_default()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The connection is read-only as well; this gives the clearer message.
pub(super) fn select<'c>(connection: &'c Connection, sql: &str) -> Result<Statement<'c>> {
    let statement = connection.prepare(sql)?;
    if !statement.readonly() || statement.column_count() == 0 {
        return Err(Error::invalid("rows is not a SELECT, and checks only read", "write one query that selects ids"));
    }
    Ok(statement)
}

/// As text, so that `42` and `'42'` are one id.
pub(super) fn value(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<String>> {
    match row.get_ref(column)? {
        ValueRef::Integer(number) => Ok(Some(number.to_string())),
        ValueRef::Real(number) => Ok(Some(number.to_string())),
        _ => label(row, column),
    }
}

pub(super) fn time(row: &Row<'_>, id: &str) -> Result<Option<Millis>> {
    let read = |written: String| {
        // The value is not shown: the wrong column may be a customer's.
        moment::read(&written).ok_or_else(|| {
            let problem = format!("the second column of row {:?} is not a time", text::excerpt(id.as_bytes()));
            Error::invalid(problem, format!("select {}", moment::FORMATS))
        })
    };
    value(row, 1)?.map(read).transpose()
}
