//! How a file differs from its format, after another tool has changed the schema.
//!
//! An index, a view or a trigger can be made again. A table or a column cannot, since its rows went with it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::OnceLock;

use rusqlite::Connection;
use sha2::{Digest, Sha256};

use super::schema::{self, CURRENT, Kind, Object};
use crate::{Error, Result};

/// It ends with the [`digest`] of a new file. Building a format's model takes several times as long as all the rest of
/// opening a file, so one that has this digest is not compared.
const CURRENT_SQL: &str = include_str!("../../schema/current.sql");

/// What a file lacks of its format.
#[derive(Default)]
pub(crate) struct Drift {
    /// Tables, and columns as `table.column`.
    lost: Vec<String>,
    /// What holds no data and is missing or changed, in an order in which it can be created.
    restorable: Vec<(&'static Object, &'static str)>,
}

/// The objects of a format, and the columns of its tables.
struct Model {
    objects: Vec<Object>,
    tables: BTreeMap<String, BTreeSet<String>>,
}

impl Drift {
    /// Compares the file with `format`, which must be one that this build knows.
    pub(crate) fn find(connection: &Connection, format: usize) -> Result<Self> {
        let present = schema::objects(connection)?;
        if format == CURRENT && CURRENT_SQL.trim_end().ends_with(&digest(&present)) {
            return Ok(Self::default());
        }
        let model = model(format)?;
        let is_unfinished = is_unfinished(connection, model, &present)?;
        let (mut lost, mut restorable) = (Vec::new(), Vec::new());
        for object in &model.objects {
            let found = present.iter().find(|other| other.kind == object.kind && other.name == object.name);
            match (found, model.tables.get(&object.name)) {
                (None, Some(_)) if !is_unfinished => lost.push(object.name.clone()),
                (None, _) => restorable.push((object, "missing")),
                (Some(_), Some(expected)) => {
                    let columns = columns(connection, &object.name)?;
                    lost.extend(expected.difference(&columns).map(|column| format!("{}.{column}", object.name)));
                }
                (Some(found), None) if !is_same(&found.sql, &object.sql) => restorable.push((object, "changed")),
                (Some(_), None) => {}
            }
        }
        Ok(Self { lost, restorable })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lost.is_empty() && self.restorable.is_empty()
    }

    /// Fails if data is lost. Empty tables in its place would hide that, and give out old sequences again.
    pub(crate) fn check_nothing_lost(&self, path: &Path) -> Result<()> {
        const NAMED: usize = 3;
        let names = match self.lost.len() {
            0 => return Ok(()),
            1..=NAMED => self.lost.join(", "),
            count => format!("{} and {} more", self.lost[..NAMED].join(", "), count - NAMED),
        };
        Err(Error::file(
            path,
            format!("has lost {names}: a migration tool, such as Alembic or drizzle-kit, drops what it does not know"),
            "go back to a backup with `sealpost restore`, or keep the application's data and start afresh with \
             `sealpost uninstall` and `sealpost init`; then make that tool ignore names that start with sealpost_",
        ))
    }

    /// A line for each object that [`restore`](Self::restore) would make.
    pub(crate) fn describe(&self) -> Vec<String> {
        self.restorable.iter().map(|(object, how)| format!("{} {} is {how}", object.kind.word(), object.name)).collect()
    }

    /// Makes the missing and changed objects. The caller holds the transaction.
    pub(super) fn restore(&self, connection: &Connection) -> rusqlite::Result<()> {
        self.restorable
            .iter()
            .try_for_each(|(object, _)| schema::replace(connection, object.kind, &object.name, &object.sql))
    }
}

/// Whether a table or a column of this build's format is missing. SQLite has no error code of its own for that.
pub(crate) fn lacks_tables(connection: &Connection) -> bool {
    Drift::find(connection, CURRENT).is_ok_and(|drift| {
        !drift.lost.is_empty() || drift.restorable.iter().any(|(object, _)| object.kind == Kind::Table)
    })
}

/// The format of a file that lacks the view that names it, going by its tables' columns. 0 if nothing in it is ours,
/// and `None` if they fit no format that this build knows.
pub(super) fn infer_format(connection: &Connection) -> Result<Option<usize>> {
    let mut present = schema::objects(connection)?;
    present.retain(|object| object.name.starts_with("sealpost_"));
    if present.is_empty() {
        return Ok(Some(0));
    }
    let mut has_ours = false;
    for format in (1..=CURRENT).rev() {
        let (model, mut fits) = (model(format)?, true);
        has_ours |= present.iter().any(|object| model.objects.iter().any(|ours| ours.name == object.name));
        for (name, expected) in &model.tables {
            let found = columns(connection, name)?;
            fits &= found.is_empty() || found == *expected;
        }
        if has_ours && fits {
            return Ok(Some(format));
        }
    }
    Ok((!has_ours).then_some(0))
}

/// SQLite's count of the changes to the file's schema, whoever made them.
pub(crate) fn schema_version(connection: &Connection) -> Result<i64> {
    Ok(connection.pragma_query_value(None, "schema_version", |row| row.get(0))?)
}

/// The name of each object that any format has.
pub(crate) fn own_names() -> rusqlite::Result<BTreeSet<&'static str>> {
    let models = (1..=CURRENT).map(model).collect::<rusqlite::Result<Vec<_>>>()?;
    Ok(models.into_iter().flat_map(|model| &model.objects).map(|object| object.name.as_str()).collect())
}

/// Whether loading the output of `sealpost schema` stopped among the tables, which come first. Nothing is lost then.
fn is_unfinished(connection: &Connection, model: &Model, present: &[Object]) -> rusqlite::Result<bool> {
    for object in present.iter().filter(|object| model.objects.iter().any(|ours| ours.name == object.name)) {
        if object.kind != Kind::Table || connection.prepare(&format!("SELECT 1 FROM {}", object.name))?.exists([])? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Covers the statements of sealpost's own objects, and so neither the application's nor a capture's triggers.
fn digest(objects: &[Object]) -> String {
    let ours = objects.iter().filter(|it| it.name.starts_with("sealpost_") && it.table.starts_with("sealpost_"));
    let statements: BTreeSet<_> = ours.map(|object| object.sql.as_str()).collect();
    hex::encode(Sha256::digest(Vec::from_iter(statements).join("\0")))
}

fn model(format: usize) -> rusqlite::Result<&'static Model> {
    static MODELS: [OnceLock<Model>; CURRENT + 1] = [const { OnceLock::new() }; CURRENT + 1];
    if let Some(model) = MODELS[format].get() {
        return Ok(model);
    }
    let file = Connection::open_in_memory()?;
    schema::upgrade(&file, 0, format)?;
    let objects = schema::objects(&file)?;
    let tables = (objects.iter().filter(|object| object.kind == Kind::Table))
        .map(|table| Ok((table.name.clone(), columns(&file, &table.name)?)))
        .collect::<rusqlite::Result<_>>()?;
    Ok(MODELS[format].get_or_init(|| Model { objects, tables }))
}

/// Empty if there is no such table.
fn columns(connection: &Connection, table: &str) -> rusqlite::Result<BTreeSet<String>> {
    connection
        .prepare_cached("SELECT name FROM pragma_table_xinfo(?1)")?
        .query_map([table], |row| row.get(0))?
        .collect()
}

fn is_same(one: &str, other: &str) -> bool {
    one == other || bare(one) == bare(other)
}

/// A statement without what `sealpost schema`, a dump or an editor may change: comments, spaces and names' quotes.
fn bare(sql: &str) -> String {
    let lines = sql.lines().filter(|line| !line.trim_start().starts_with("--"));
    lines.flat_map(str::chars).filter(|letter| !letter.is_whitespace() && *letter != '"').collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_known_digest_is_that_of_the_current_format() {
        let digest = digest(&model(CURRENT).unwrap().objects);
        assert!(CURRENT_SQL.trim_end().ends_with(&digest), "run the command at the top of schema/current.sql");
    }
}
