//! A captured table as it is now, and whether its capture and triggers still match it.

use rusqlite::{Connection, OptionalExtension};

use super::unique;
use crate::outbox::rules;
use crate::tables::capture_triggers::{self, Triggers};
use crate::tables::captures::StoredCapture;
use crate::tables::{capture_conflicts, json_column};
use crate::{Error, Result};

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
            |row| Ok(Self { name: row.get(0)?, primary_key: json_column(row, 1)?, columns: json_column(row, 2)? }),
        );
        Ok(found.optional()?)
    }

    fn column(&self, name: &str) -> Option<&String> {
        self.columns.iter().find(|column| column.eq_ignore_ascii_case(name))
    }

    /// The columns as the table spells them, each once. `a, b` may be split at its comma and keep the space.
    pub(super) fn resolve_columns(&self, names: &[String]) -> Result<Vec<String>> {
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

pub(super) const ROWID: &str = "_rowid_";

/// The primary key's columns, each with the collation that its index has, or the rowid where that serves better:
/// SQLite lets most keys hold any number of nulls, and cannot seek in one whose columns run in both directions.
pub(super) fn row_order(connection: &Connection, table: &str) -> Result<Vec<(String, String)>> {
    // A key with no index is the rowid under another name.
    let sql = "SELECT iif(
                   count(*) > 0 AND count(x.name) = 0 OR (SELECT wr FROM pragma_table_list(?1))
                       OR min(c.\"notnull\") AND min(x.\"desc\") = max(x.\"desc\"),
                   json_group_array(json_array(c.name, coalesce(x.coll, 'BINARY')) ORDER BY c.pk),
                   json_array(json_array(?2, 'BINARY')))
               FROM pragma_table_xinfo(?1) AS c
               LEFT JOIN pragma_index_xinfo((SELECT name FROM pragma_index_list(?1) WHERE origin = 'pk')) AS x
                   ON x.key AND x.cid = c.cid
               WHERE c.pk > 0";
    Ok(connection.query_row(sql, [table, ROWID], |row| json_column(row, 0))?)
}

/// What the capture needs that a migration of the application has dropped or renamed, in words.
pub(super) fn mismatch(connection: &Connection, capture: &StoredCapture) -> Result<Option<String>> {
    let Some(table) = Table::find(connection, &capture.table)? else {
        return Ok(Some("the table is gone or was renamed".to_owned()));
    };
    let gone = |columns: &[String]| columns.iter().find(|column| table.column(column).is_none()).cloned();
    Ok(
        (gone(&capture.key).map(|column| format!("its key column {column:?} is gone or was renamed")))
            .or(gone(&capture.columns)
                .map(|column| format!("column {column:?} is gone or was renamed, so events lack it"))),
    )
}

/// Makes the file's triggers the ones that the capture needs. Returns whether it had to change them.
pub(super) fn install_triggers(connection: &Connection, capture: &StoredCapture) -> Result<bool> {
    let Some(wanted) = new_triggers(connection, capture)? else { return Ok(false) };
    capture_triggers::replace(connection, capture, &wanted).and(Ok(true))
}

/// Whether a migration has dropped or changed a trigger that logs inserts, updates or deletes. A new index or trigger
/// of the application's calls for new triggers too, and is no such fault.
pub(super) fn has_lost_triggers(connection: &Connection, capture: &StoredCapture) -> Result<bool> {
    let Some(wanted) = new_triggers(connection, capture)? else { return Ok(false) };
    let installed = capture_triggers::installed(connection, capture)?;
    Ok(wanted.iter().take(capture_triggers::ACTIONS.len()).any(|sql| !installed.contains(sql)))
}

/// The triggers to put in place of the file's, unless those are right or none better can be made.
pub(super) fn new_triggers(connection: &Connection, capture: &StoredCapture) -> Result<Option<Vec<String>>> {
    let installed = capture_triggers::installed(connection, capture)?;
    let wanted = match Table::find(connection, &capture.table)? {
        _ if capture.suspended_at.is_some() => Vec::new(),
        Some(table) if capture.key.iter().all(|column| table.column(column).is_some()) => {
            let columns = capture.columns.iter().filter(|column| table.column(column).is_some()).collect();
            let triggers = Triggers { capture, columns, fold: rules::fold };
            let constraints = unique::constraints(connection, &table.name, &table.primary_key, &capture.key)?;
            [triggers.statements(), triggers.conflict_statements(&constraints, &row_order(connection, &table.name)?)]
                .concat()
        }
        // The table or its key may have been renamed. SQLite then rewrites the triggers, and they go on working.
        Some(_) => return Ok(None),
        None => installed.iter().filter(|sql| !capture_conflicts::reads_table(sql, &capture.table)).cloned().collect(),
    };
    Ok((installed != wanted || capture_triggers::are_outrun(connection, capture)?).then_some(wanted))
}
