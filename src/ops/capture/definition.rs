//! A capture as the file stores it, and the table that it has to fit.

use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Row};
use serde_json::json;

use crate::clock::Millis;
use crate::{Error, Result};

/// A row of `sealpost_captures`.
#[derive(Clone)]
pub(super) struct Definition {
    pub(super) number: i64,
    pub(super) table: String,
    pub(super) name: String,
    pub(super) key: Vec<String>,
    pub(super) columns: Vec<String>,
    pub(super) suspended_at: Option<Millis>,
    pub(super) mended_at: Option<Millis>,
}

impl Definition {
    pub(super) fn all(connection: &Connection) -> Result<Vec<Self>> {
        let mut query = connection.prepare_cached(
            "SELECT number, table_name, name, key, columns, suspended_at, mended_at
             FROM sealpost_captures ORDER BY table_name",
        )?;
        let all = query.query_map([], |row| {
            Ok(Self {
                number: row.get(0)?,
                table: row.get(1)?,
                name: row.get(2)?,
                key: names(row, 3)?,
                columns: names(row, 4)?,
                suspended_at: row.get(5)?,
                mended_at: row.get(6)?,
            })
        })?;
        Ok(all.collect::<Result<_, _>>()?)
    }

    pub(super) fn find(connection: &Connection, table: &str) -> Result<Self> {
        Self::all(connection)?.into_iter().find(|capture| capture.table.eq_ignore_ascii_case(table)).ok_or_else(|| {
            Error::not_found(format!("table {table:?} is not captured"), "`sealpost capture list` shows those that are")
        })
    }

    /// Returns whether anything changed.
    pub(super) fn save(&self, connection: &Connection) -> Result<bool> {
        let changed = connection.execute(
            "INSERT INTO sealpost_captures (table_name, name, key, columns) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (table_name) DO UPDATE SET (name, key, columns, mended_at) = (?2, ?3, ?4, NULL)
             WHERE (name, key, columns, mended_at) IS NOT (?2, ?3, ?4, NULL)",
            (&self.table, &self.name, json!(self.key).to_string(), json!(self.columns).to_string()),
        )?;
        Ok(changed > 0)
    }

    /// What a migration has taken from under it.
    pub(super) fn misfit(&self, connection: &Connection) -> Result<Option<String>> {
        let Some(table) = Table::find(connection, &self.table)? else {
            return Ok(Some("the table is gone or was renamed".to_owned()));
        };
        let gone = |columns: &[String]| columns.iter().find(|column| table.column(column).is_none()).cloned();
        Ok((gone(&self.key).map(|column| format!("its key column {column:?} is gone or was renamed")))
            .or(gone(&self.columns)
                .map(|column| format!("column {column:?} is gone or was renamed, so events lack it"))))
    }
}

fn names(row: &Row<'_>, column: usize) -> rusqlite::Result<Vec<String>> {
    serde_json::from_str(&row.get::<_, String>(column)?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into()))
}

/// One of the application's tables, as it is now.
pub(super) struct Table {
    pub(super) name: String,
    pub(super) primary_key: Vec<String>,
    columns: Vec<String>,
}

impl Table {
    pub(super) fn find(connection: &Connection, name: &str) -> Result<Option<Self>> {
        let found = connection.query_row(
            "SELECT name,
                    (SELECT json_group_array(name ORDER BY pk) FROM pragma_table_xinfo(t.name) WHERE pk > 0),
                    (SELECT json_group_array(name) FROM pragma_table_xinfo(t.name))
             FROM sqlite_master AS t
             WHERE type = 'table' AND rootpage > 0 AND name = ?1 COLLATE NOCASE
               AND name NOT GLOB 'sealpost_*' AND name NOT GLOB 'sqlite_*'",
            [name],
            |row| Ok(Self { name: row.get(0)?, primary_key: names(row, 1)?, columns: names(row, 2)? }),
        );
        Ok(found.optional()?)
    }

    pub(super) fn column(&self, name: &str) -> Option<&String> {
        self.columns.iter().find(|column| column.eq_ignore_ascii_case(name))
    }

    /// The columns as the table spells them, each once. `a, b` may be split at its comma and keep the space.
    pub(super) fn spell(&self, names: &[String]) -> Result<Vec<String>> {
        let mut spelt = Vec::new();
        for name in names {
            let column = self.column(name).or(self.column(name.trim())).ok_or_else(|| {
                Error::invalid(
                    format!("table {:?} has no column {name:?}", self.name),
                    format!("its columns are {}", self.columns.join(", ").replace(char::is_control, " ")),
                )
            })?;
            if !spelt.contains(column) {
                spelt.push(column.clone());
            }
        }
        Ok(spelt)
    }
}
