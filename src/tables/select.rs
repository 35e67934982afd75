//! Running a cached statement and reading its rows.

use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Row};

use crate::Result;

pub(super) type Read<T> = fn(&Row<'_>) -> rusqlite::Result<T>;

/// The first row of a statement that always has one.
pub(super) fn one<T>(connection: &Connection, sql: &str, values: impl Params, read: Read<T>) -> Result<T> {
    Ok(connection.prepare_cached(sql)?.query_row(values, read)?)
}

pub(super) fn first<T>(connection: &Connection, sql: &str, values: impl Params, read: Read<T>) -> Result<Option<T>> {
    Ok(connection.prepare_cached(sql)?.query_row(values, read).optional()?)
}

pub(super) fn all<T>(connection: &Connection, sql: &str, values: impl Params, read: Read<T>) -> Result<Vec<T>> {
    Ok(connection.prepare_cached(sql)?.query_map(values, read)?.collect::<Result<_, _>>()?)
}

pub(super) fn exists(connection: &Connection, sql: &str, values: impl Params) -> Result<bool> {
    Ok(connection.prepare_cached(sql)?.exists(values)?)
}

/// Reads a row of one column.
pub(super) fn value<T: FromSql>(row: &Row<'_>) -> rusqlite::Result<T> {
    row.get(0)
}

/// Reads a row's columns, in order, into the named fields of a struct. Fields after a `;` get their defaults.
macro_rules! fields {
    ($name:ident: $($field:ident),+ $(; $($rest:ident),+)?) => {
        |row| row.try_into().map(|($($field,)+)| $name { $($field,)+ $($($rest: Default::default(),)+)? })
    };
}
pub(super) use fields;
