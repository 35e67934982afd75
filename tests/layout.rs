//! The source keeps to the layout in `docs/architecture.md`: SQL on our tables has one home, and imports point one way.

use std::fs;
use std::path::Path;

use sealpost::testing::Harness;

/// Where SQL may name our tables: their owner, and the code that creates and migrates them.
const SQL_OWNERS: [&str; 3] = ["tables/", "store/migrate.rs", "store/schema.rs"];

/// Any program may use these, so any part of the crate may.
const PUBLIC_VIEWS: [&str; 7] = [
    "sealpost_outbox",
    "sealpost_cancel",
    "sealpost_outcomes",
    "sealpost_event_keys",
    "sealpost_inbox",
    "sealpost_once",
    "sealpost_version",
];

/// A folder may import only from the rows below its own.
const LAYERS: [&[&str]; 12] = [
    &["testing"],
    &["dashboard"],
    &["link"],
    &["server"],
    &["ops"],
    &["relay", "inbox"],
    &["dispatch"],
    &["transport"],
    &["outbox", "signing"],
    &["tables"],
    &["store"],
    &["basics"],
];

/// Each Rust file's path within `src/`, and its code without comment lines and unit tests.
fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut paths, mut found) = (vec![root.clone()], Vec::new());
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/");
            found.push((name, code_of(&fs::read_to_string(path).unwrap())));
        }
    }
    assert!(found.len() > 100, "the sources were not found");
    found
}

fn code_of(text: &str) -> String {
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The tables and private views of a new file.
fn our_tables() -> Vec<String> {
    let sql = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name GLOB 'sealpost_*'";
    let mut names: Vec<String> = Harness::new()
        .unwrap()
        .store()
        .read(|file| Ok(file.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?))
        .unwrap();
    names.retain(|name| !PUBLIC_VIEWS.contains(&name.as_str()));
    names
}

/// Any whole word counts, since a name can reach a statement through `format!`. A metric has a longer name.
fn misplaced_tables(path: &str, code: &str, tables: &[String]) -> Vec<String> {
    if SQL_OWNERS.iter().any(|owner| path.starts_with(owner)) {
        return Vec::new();
    }
    let is_named = |table: &&String| words(code).any(|word| word.eq_ignore_ascii_case(table));
    tables.iter().filter(is_named).map(|table| format!("{path} names {table}")).collect()
}

/// Follows paths that name a folder. The public types that `lib.rs` exports are open to all.
fn upward_imports(path: &str, code: &str) -> Vec<String> {
    let layer = |folder: &str| LAYERS.iter().position(|row| row.contains(&folder));
    let folder = path.split('/').next().unwrap();
    let Some(own) = layer(folder) else { return Vec::new() };
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths
        .filter_map(|path| words(path).next())
        .filter(|target| *target != folder && layer(target).is_some_and(|theirs| theirs <= own))
        .map(|target| format!("{path} imports {target}"))
        .collect()
}

#[test]
fn only_their_owners_name_our_tables() {
    let tables = our_tables();
    let found: Vec<_> = sources().iter().flat_map(|(path, code)| misplaced_tables(path, code, &tables)).collect();
    assert!(found.is_empty(), "move these statements to src/tables/: {found:#?}");
}

#[test]
fn a_misplaced_statement_is_caught() {
    let tables = our_tables();
    let found = |path, text| misplaced_tables(path, &code_of(text), &tables);
    let statement = r#"tx.execute("DELETE FROM main.sealpost_deliveries", [])"#;
    assert_eq!(found("relay/new.rs", statement), ["relay/new.rs names sealpost_deliveries"]);
    assert!(found("tables/new.rs", statement).is_empty());
    for harmless in ["SELECT * FROM sealpost_outbox", "sealpost_attempts_total", "// See sealpost_deliveries."] {
        assert!(found("relay/new.rs", harmless).is_empty(), "{harmless}");
    }
}

#[test]
fn imports_point_down() {
    let found: Vec<_> = sources().iter().flat_map(|(path, code)| upward_imports(path, code)).collect();
    assert!(found.is_empty(), "move what is shared to a lower folder: {found:#?}");
}

#[test]
fn an_upward_or_sideways_import_is_caught() {
    let code = "use crate::ops::Status; use crate::{Store, inbox, tables}; use crate::relay::route;";
    assert_eq!(upward_imports("relay/new.rs", code), ["relay/new.rs imports ops", "relay/new.rs imports inbox"]);
}
