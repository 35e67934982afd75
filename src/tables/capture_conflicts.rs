//! The triggers that notice a row which a `REPLACE` pushes out of a captured table. SQLite runs none for that row.
//!
//! Before each insert or update they note the other rows that it conflicts with. After it, those that are gone get
//! their event. A statement that ignores its conflict leaves a note behind, which the next one finds to be stale.
//! Inserts and updates keep their notes apart, since the application's triggers may update rows inside an insert.

use std::collections::BTreeSet;

use super::capture_triggers::{NEXT_POSITION, NOW, Triggers, identifier, join, literal, nulls, prefix};

const KEY_COLUMNS: [&str; 3] = ["key_1", "key_2", "key_3"];

/// What no two rows of a table may share.
pub(crate) enum Unique {
    Rowid,
    Index(UniqueIndex),
}

pub(crate) struct UniqueIndex {
    pub(crate) name: String,
    /// Each column or expression as SQL, with its collation.
    pub(crate) terms: Vec<(String, String)>,
    pub(crate) has_expression: bool,
    /// The `WHERE` of a partial index.
    pub(crate) condition: Option<String>,
    /// The table's columns that those may name, each with the SQL that a `REPLACE` stores in place of a null.
    pub(crate) columns: Vec<(String, Option<String>)>,
}

impl Unique {
    /// SQL that follows `WHERE`: the row of `table` that conflicts with `NEW`, written so that the index can find it.
    ///
    /// An expression can fail, as on text that is not JSON, and would fail the application's write. So it is worked out
    /// only where SQLite does so itself: while the index is there, and for rows that meet its condition.
    fn conflict(&self, table: &str) -> String {
        let Self::Index(UniqueIndex { name, terms, has_expression, condition, columns }) = self else {
            return format!("{table}._rowid_ = (SELECT NEW._rowid_)");
        };
        let new_value = |(column, default): &(String, Option<String>)| {
            format!(", coalesce(NEW.{0}, {1}) AS {0}", identifier(column), default.as_deref().unwrap_or("NULL"))
        };
        let new = format!("(SELECT NULL{}) AS {table}", columns.iter().map(new_value).collect::<String>());
        let only_where = condition.as_deref().unwrap_or("1");
        // The new row lacks its columns' affinities and may lack its id, so it is tested only where it must be.
        let new_where = if *has_expression { only_where } else { "1" };
        let is_equal = |(term, collation): &(String, String)| {
            format!(" AND ({term}) = (SELECT {term} FROM {new} WHERE {new_where}) COLLATE {}", identifier(collation))
        };
        // SQLite tests the terms of a `WHERE` in any order, and a limit of 0 before them all.
        let limit = (*has_expression || condition.is_some())
            .then(|| format!(" LIMIT (SELECT count(*) FROM sqlite_master WHERE name = {})", literal(name)));
        format!("({only_where}){}{}", terms.iter().map(is_equal).collect::<String>(), limit.unwrap_or_default())
    }

    fn columns(&self) -> impl Iterator<Item = &String> {
        let columns = if let Self::Index(index) = self { &index.columns[..] } else { &[] };
        columns.iter().map(|(name, _)| name)
    }
}

/// Whether a trigger looks rows up in a table of this name. A rename with `legacy_alter_table` leaves it so.
pub(crate) fn reads_table(trigger: &str, table: &str) -> bool {
    trigger.contains(&format!("FROM {} ", identifier(table)))
}

impl Triggers<'_> {
    /// The statements that create them. SQLite runs the newest trigger first, so these go last, and a row's delete is
    /// logged ahead of the change that took its place. `identity` has the columns that tell any two rows apart, which no
    /// migration can drop, each with its collation.
    pub(crate) fn conflict_statements(&self, constraints: &[Unique], identity: &[(String, String)]) -> Vec<String> {
        if constraints.is_empty() {
            return Vec::new();
        }
        let (prefix, table) = (prefix(self.capture), identifier(&self.capture.table));
        let notes = format!("sealpost_capture_conflicts WHERE capture = {}", self.capture.number);
        let key_of = |row| format!("(SELECT (SELECT {}) FROM {} AS {row})", self.key(row), nulls(&self.capture.key));
        let (old_key, any_note) = (key_of("OLD"), format!(" WHEN EXISTS (SELECT 1 FROM {notes})"));
        // A row that is deleted, or changes its key, gets its event from the capture's other triggers.
        let forget_old = format!("    DELETE FROM {notes} AND key IS {old_key}");
        let is_other = format!("{} IS NOT {old_key}", self.key("other"));
        let keep_up = format!(
            "{forget_old} AND key IS NOT {};
    UPDATE sealpost_capture_conflicts SET body = (SELECT {} FROM {} AS NEW) WHERE capture = {} AND key IS {old_key};\n",
            key_of("NEW"),
            self.body("NEW"),
            nulls(self.named()),
            self.capture.number,
        );
        let settle = |action| {
            self.emit_those_gone(&table, action) + &format!("    DELETE FROM {notes} AND action = '{action}';\n")
        };
        [
            ("before", "insert", "", self.note(&table, constraints, identity, "insert", "1")),
            ("before", "update", "", self.note(&table, constraints, identity, "update", &is_other)),
            ("before", "delete", &any_note, forget_old + ";\n"),
            ("after", "insert", &any_note, settle("insert")),
            ("after", "update", &any_note, keep_up + &settle("update")),
        ]
        .map(|(time, action, when, body)| {
            format!(
                "CREATE TRIGGER {prefix}conflicts_{time}_{action} {time} {action} ON {table}{when}\nBEGIN\n{body}END"
            )
        })
        .into()
    }

    /// Notes the rows that `NEW` conflicts with, if they meet `condition`.
    ///
    /// The table is read only in subqueries, so that the nulls around them stand in for a column that a migration
    /// drops. A natural join with the nulls would do that too, but a newer SQLite then refuses to rename the column.
    fn note(
        &self,
        table: &str,
        constraints: &[Unique],
        identity: &[(String, String)],
        action: &str,
        condition: &str,
    ) -> String {
        let parts = || identity.iter().map(|(column, collation)| (identifier(column), identifier(collation))).zip(1..);
        let found = constraints.iter().map(|unique| {
            let conflict = unique.conflict(table);
            let row = join(parts(), |((column, _), n)| {
                format!("(SELECT {column} FROM {table} WHERE {conflict}) AS part_{n}")
            });
            format!("SELECT {row} FROM {} AS NEW", nulls(BTreeSet::from_iter(self.named().chain(unique.columns()))))
        });
        let is_found =
            parts().map(|((column, collation), n)| format!("other.{column} = found.part_{n} COLLATE {collation}"));
        let is_found = Vec::from_iter(is_found).join(" AND ");
        let read = |value: &str| format!("(SELECT {value} FROM {table} AS other WHERE {is_found})");
        let key = || KEY_COLUMNS.iter().zip(&self.capture.key);
        format!(
            "    INSERT INTO sealpost_capture_conflicts (capture, action, key, body, {key_columns})
    SELECT DISTINCT {number}, '{action}', {key}, {body}, {key_values} FROM (
        {found} LIMIT -1 OFFSET 0
    ) AS found, {nulls} AS other
    WHERE {condition} ON CONFLICT (capture, key) DO UPDATE SET action = excluded.action;\n",
            key_columns = join(key(), |(name, _)| (*name).to_owned()),
            key_values = join(key(), |(_, column)| read(&format!("other.{}", identifier(column)))),
            number = self.capture.number,
            key = read(&self.key("other")),
            body = read(&self.body("other")),
            // With OR and a collation, SQLite would read the whole table.
            found = Vec::from_iter(found).join("\n        UNION ALL "),
            nulls = nulls(self.named()),
            condition = read(condition),
        )
    }

    fn emit_those_gone(&self, table: &str, action: &str) -> String {
        let is_same = |(name, column): (&&str, &String)| format!("other.{} IS note.{name} AND ", identifier(column));
        let rows = format!(
            "SELECT note.key AS key, note.body AS body
            FROM sealpost_capture_conflicts AS note, {} AS other
            WHERE note.capture = {} AND note.action = '{action}'
                AND NOT EXISTS (SELECT 1 FROM {table} AS other WHERE {}{} IS note.key)",
            nulls(&self.capture.key),
            self.capture.number,
            KEY_COLUMNS.iter().zip(&self.capture.key).map(is_same).collect::<String>(),
            self.key("other"),
        );
        self.insert("deleted", &rows, (&format!("{NEXT_POSITION} + row_number() OVER () - 1"), NOW), ("", ""))
    }
}
