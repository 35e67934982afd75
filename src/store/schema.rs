//! The SQL in `schema/`: running it, and what it leads to. `schema/README.md` says how to change it.

use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use sha2::{Digest, Sha256};

use super::{canonical, ffi};

/// The SQL that leads to each format from the one before.
const FORMATS: &[&[&str]] = &[
    &[
        include_str!("../../schema/1/state.sql"),
        include_str!("../../schema/1/outbox.sql"),
        include_str!("../../schema/1/relay.sql"),
        include_str!("../../schema/1/inbox.sql"),
        include_str!("../../schema/1/order.sql"),
        include_str!("../../schema/1/repair.sql"),
        include_str!("../../schema/1/keep.sql"),
        include_str!("../../schema/1/watch.sql"),
        include_str!("../../schema/1/version.sql"),
    ],
    &[
        include_str!("../../schema/2/older_programs.sql"),
        include_str!("../../schema/2/outbox.sql"),
        include_str!("../../schema/2/timers.sql"),
        include_str!("../../schema/2/outcomes.sql"),
        include_str!("../../schema/2/relay.sql"),
        include_str!("../../schema/2/templates.sql"),
        include_str!("../../schema/2/inbox.sql"),
        include_str!("../../schema/2/operations.sql"),
        include_str!("../../schema/2/peers.sql"),
        include_str!("../../schema/2/tls.sql"),
        include_str!("../../schema/2/contracts.sql"),
        include_str!("../../schema/2/version.sql"),
    ],
    &[
        include_str!("../../schema/3/outbox.sql"),
        include_str!("../../schema/3/commands.sql"),
        include_str!("../../schema/3/operations.sql"),
        include_str!("../../schema/3/adyen.sql"),
        include_str!("../../schema/3/forwarding.sql"),
        include_str!("../../schema/3/timers.sql"),
        include_str!("../../schema/3/outcomes.sql"),
        include_str!("../../schema/3/inbox.sql"),
        include_str!("../../schema/3/place.sql"),
        include_str!("../../schema/3/grants.sql"),
        include_str!("../../schema/3/schedules.sql"),
        include_str!("../../schema/3/backlog.sql"),
        include_str!("../../schema/3/batches.sql"),
        include_str!("../../schema/3/fleet.sql"),
        include_str!("../../schema/3/spellings.sql"),
        include_str!("../../schema/3/format_1.sql"),
        include_str!("../../schema/3/version.sql"),
    ],
];

/// The format that this build writes.
pub(crate) const CURRENT: usize = FORMATS.len();

/// In the order in which they can be created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Table,
    Index,
    View,
    Trigger,
}

impl Kind {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::Index => "index",
            Self::View => "view",
            Self::Trigger => "trigger",
        }
    }

    fn parse(word: &str) -> Option<Self> {
        [Self::Table, Self::Index, Self::View, Self::Trigger]
            .into_iter()
            .find(|kind| kind.word().eq_ignore_ascii_case(word))
    }
}

/// A table, index, view or trigger.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    /// The table or view that an index or a trigger is on.
    pub(crate) table: String,
    /// The statement that makes it.
    pub(crate) sql: String,
}

/// All that a file has, the application's objects too, in an order in which they can be created.
pub(crate) fn objects(connection: &Connection) -> rusqlite::Result<Vec<Object>> {
    let mut query = connection
        .prepare("SELECT type, name, tbl_name, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid")?;
    let rows = query.query_map([], |row| {
        let kind = Kind::parse(row.get_ref(0)?.as_str()?).unwrap_or(Kind::Table);
        Ok(Object { kind, name: row.get(1)?, table: row.get(2)?, sql: row.get(3)? })
    })?;
    let mut objects = rows.collect::<rusqlite::Result<Vec<_>>>()?;
    objects.sort_by_key(|object| object.kind);
    Ok(objects)
}

/// What a file of `format` should have.
fn expected(format: usize) -> rusqlite::Result<Vec<Object>> {
    let model = Connection::open_in_memory()?;
    upgrade(&model, 0, format)?;
    objects(&model)
}

/// Statements that give an empty file the current format, and leave a file of any format working as it did.
pub(crate) fn repeatable_statements() -> rusqlite::Result<Vec<String>> {
    let formats = (1..=CURRENT).map(expected).collect::<rusqlite::Result<Vec<_>>>()?;
    let first_format = |name: &str| formats.iter().position(|objects| objects.iter().any(|it| it.name == name));
    let mut objects = formats[CURRENT - 1].clone();
    // In an older file, a new index or trigger on an old table could name a column that is not there yet.
    objects.retain(|object| first_format(&object.name) == first_format(&object.table));
    // Last, so that a file that names its format is complete.
    objects.sort_by_key(|object| object.name == "sealpost_version");
    Ok(objects.iter().map(|object| if_not_exists(&without_comments(&object.sql)) + ";").collect())
}

/// Takes a file from one format to a later one. The caller holds the transaction.
pub(super) fn upgrade(connection: &Connection, from: usize, to: usize) -> rusqlite::Result<()> {
    // The start of a SHA-256, as in a message's id or fingerprint.
    connection.create_scalar_function(
        "sealpost_digest",
        1,
        FunctionFlags::SQLITE_DIRECTONLY | FunctionFlags::SQLITE_UTF8,
        |call| Ok(call.get_raw(0).as_bytes().ok().map(|bytes| Sha256::digest(bytes)[..16].to_vec())),
    )?;
    // With this on, ALTER TABLE passes over an application's view or trigger that it cannot resolve, such as one that
    // calls a function that only the application has.
    connection.pragma_update(None, "writable_schema", true)?;
    let upgraded = (from..to).try_for_each(|format| match format {
        0 => FORMATS[0].iter().try_for_each(|file| connection.execute_batch(file)),
        _ => statements(FORMATS[format]).iter().try_for_each(|statement| run(connection, statement)),
    });
    upgraded.and(connection.pragma_update(None, "writable_schema", false))
}

/// Tables and rows come first, so that an index, view or trigger can use a column from any file.
fn statements(files: &[&str]) -> Vec<String> {
    let mut statements: Vec<_> = files.iter().flat_map(|file| split(file)).map(|sql| canonical::expand(&sql)).collect();
    statements.sort_by_key(|statement| created(statement).map_or(Kind::Table, |(kind, _)| kind));
    statements
}

fn run(connection: &Connection, statement: &str) -> rusqlite::Result<()> {
    match created(statement) {
        None if statement.starts_with("SELECT") => run_each(connection, statement),
        None => connection.execute_batch(statement),
        // Loading the output of `sealpost schema` into an older file may have made it already.
        Some((Kind::Table, _)) => connection.execute_batch(&if_not_exists(statement)),
        Some((kind, name)) => replace(connection, kind, name, statement),
    }
}

/// Runs the statements that `query` gives.
pub(crate) fn run_each(connection: &Connection, query: &str) -> rusqlite::Result<()> {
    let statements: Vec<String> =
        connection.prepare(query)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    statements.iter().try_for_each(|statement| connection.execute_batch(statement))
}

/// Makes an object anew, whether or not it is there.
pub(super) fn replace(connection: &Connection, kind: Kind, name: &str, statement: &str) -> rusqlite::Result<()> {
    // Dropping a view drops the triggers on it, and the application may have added its own.
    let sql = "SELECT group_concat(sql, ';' ORDER BY rowid) FROM sqlite_master
               WHERE type = 'trigger' AND tbl_name = ?1 COLLATE NOCASE";
    let triggers: Option<String> = connection.query_row(sql, [name], |row| row.get(0))?;
    connection.execute_batch(&format!("DROP {} IF EXISTS {name}", kind.word()))?;
    connection.execute_batch(statement)?;
    connection.execute_batch(&triggers.unwrap_or_default())
}

/// What a statement creates, if anything.
fn created(statement: &str) -> Option<(Kind, &str)> {
    let is = |word: &str, keyword| word.eq_ignore_ascii_case(keyword);
    let mut words = statement.split([' ', '\n', '(']).filter(|word| !word.is_empty());
    words.next().filter(|word| is(word, "CREATE"))?;
    let mut words =
        words.filter(|word| !["UNIQUE", "IF", "NOT", "EXISTS"].into_iter().any(|keyword| is(word, keyword)));
    Kind::parse(words.next()?).zip(words.next())
}

fn if_not_exists(statement: &str) -> String {
    match statement.find("sealpost_").map(|name| statement.split_at(name)) {
        Some((start, rest)) if !start.contains("IF NOT EXISTS") => {
            // SQLite quotes the name of a table that was renamed.
            let keywords = start.trim_end_matches('"');
            format!("{keywords}IF NOT EXISTS {}{rest}", &start[keywords.len()..])
        }
        _ => statement.to_owned(),
    }
}

/// The statements of `sql`, each of which must end its line.
pub(super) fn split(sql: &str) -> Vec<String> {
    let (mut statements, mut statement) = (Vec::new(), String::new());
    for line in without_comments(sql).lines() {
        statement.extend([line, "\n"]);
        if line.contains(';') && ffi::is_complete(&statement) {
            statements.push(std::mem::take(&mut statement).trim().to_owned());
        }
    }
    statements.extend(Some(statement).filter(|rest| !rest.is_empty()));
    statements
}

/// The quotes and semicolons in comments mislead the tools that split SQL.
fn without_comments(sql: &str) -> String {
    let lines = sql.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with("--"));
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs;

    use super::*;

    #[test]
    fn every_file_is_listed() {
        for (format, listed) in (1..).zip(FORMATS) {
            for file in fs::read_dir(format!("{}/schema/{format}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
                let path = file.unwrap().path();
                assert!(listed.contains(&&*fs::read_to_string(&path).unwrap()), "add {path:?} to FORMATS");
            }
        }
    }

    #[test]
    fn a_format_defines_each_object_once_and_no_table_again() {
        for (older, files) in FORMATS.iter().enumerate() {
            let tables = expected(older).unwrap().into_iter().filter(|object| object.kind == Kind::Table);
            let mut taken: BTreeSet<_> = tables.map(|table| table.name).collect();
            for (_, name) in statements(files).iter().filter_map(|statement| created(statement)) {
                assert!(name.starts_with("sealpost_"), "{name} lacks the prefix");
                assert!(taken.insert(name.to_owned()), "{name} is defined twice");
            }
        }
    }

    #[test]
    fn statements_run_whatever_their_order_and_a_replaced_view_keeps_its_triggers() {
        let file = Connection::open_in_memory().unwrap();
        upgrade(&file, 0, 1).unwrap();
        let changes = [
            "CREATE VIEW sealpost_once AS SELECT scope, key AS id, note FROM sealpost_keys;
             CREATE UNIQUE INDEX sealpost_keys_note ON sealpost_keys (note);",
            "-- It's a comment; not a statement.\nALTER TABLE sealpost_keys ADD COLUMN note TEXT DEFAULT 'a;b';",
        ];
        statements(&changes).iter().for_each(|statement| run(&file, statement).unwrap());
        file.execute("INSERT INTO sealpost_once (scope, id) VALUES ('s', '1')", []).unwrap();
        assert_eq!(file.query_row("SELECT note FROM sealpost_once", [], |row| row.get::<_, String>(0)).unwrap(), "a;b");
    }
}
