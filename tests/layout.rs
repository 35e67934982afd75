//! The source keeps to the layout in `docs/development/architecture.md`: SQL on our tables has one home, and imports point one way.

use std::collections::{BTreeMap, BTreeSet};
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

/// A path as its segments. That of a module starts below the library's root, so the binary's start with `bin`.
type Segments = Vec<String>;

fn module_of(file: &str) -> Segments {
    let parts = file.trim_end_matches(".rs").split('/');
    parts.filter(|part| !["lib", "main", "mod"].contains(part)).map(str::to_owned).collect()
}

/// Words, `::`, and single signs.
fn tokens(mut code: &str) -> Vec<&str> {
    let mut found = Vec::new();
    while let Some(first) = code.chars().next() {
        let word = code.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(code.len());
        let (token, rest) = code.split_at(if code.starts_with("::") { 2 } else { word.max(first.len_utf8()) });
        found.push(token);
        code = rest.trim_start();
    }
    found
}

/// Reads `a::b` or `a::{b as c, d::{self, e}}`, and adds each whole path with the name that a `use` would give it.
fn read_tree(tokens: &mut &[&str], mut path: Segments, found: &mut Vec<(String, Segments)>) {
    while let Some(&token) = tokens.split_off_first() {
        if token == "{" {
            while tokens.first().is_some_and(|next| *next != "}") {
                read_tree(tokens, path.clone(), found);
                *tokens = tokens.strip_prefix(&[","]).unwrap_or(tokens);
            }
            tokens.split_off_first();
            return;
        }
        path.extend((token != "self" || path.is_empty()).then(|| token.to_owned()));
        match *tokens {
            ["::", rest @ ..] => *tokens = rest,
            ["as", name, rest @ ..] => {
                *tokens = rest;
                return found.push((name.to_string(), path));
            }
            _ => return found.push((path.last().unwrap().clone(), path)),
        }
    }
}

#[derive(Default)]
struct Module {
    file: String,
    /// What its `use` lines bring in, by name.
    names: BTreeMap<String, Segments>,
    paths: Vec<Segments>,
    types: BTreeSet<String>,
}

struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    fn read<Text: AsRef<str>>(sources: &[(Text, Text)]) -> Self {
        let read = |(file, code): &(Text, Text)| {
            let mut module = Module { file: file.as_ref().to_owned(), ..Module::default() };
            let tokens = tokens(code.as_ref());
            let (mut rest, mut before) = (tokens.as_slice(), "");
            while let [token, next, ..] = *rest {
                let mut found = Vec::new();
                if next == "::" || before == "use" {
                    read_tree(&mut rest, Vec::new(), &mut found);
                } else {
                    rest = &rest[1..];
                }
                module.paths.extend(found.iter().map(|(_, path)| path.clone()));
                module.names.extend(found.into_iter().filter(|_| before == "use"));
                module.types.extend(["struct", "enum"].contains(&token).then(|| next.to_owned()));
                before = token;
            }
            (module_of(file.as_ref()), module)
        };
        Self(sources.iter().map(read).collect())
    }

    /// The module that defines what `path` names in the module `at`, through any number of re-exports.
    fn home(&self, mut at: Segments, path: &[String]) -> Option<Segments> {
        for (place, segment) in path.iter().enumerate() {
            let child = [at.clone(), vec![segment.clone()]].concat();
            match (segment.as_str(), self.0.get(&at)?.names.get(segment)) {
                ("crate", _) => at.truncate(if at.first().is_some_and(|top| top == "bin") { 2 } else { 0 }),
                ("super", _) => drop(at.pop()),
                ("self", _) => {}
                _ if self.0.contains_key(&child) => at = child,
                (_, Some(used)) if used[0] != *segment => return self.home(at, &[used, &path[place + 1..]].concat()),
                _ if place == 0 => return None,
                _ => return Some(self.through_glob(&at, segment).unwrap_or(at)),
            }
        }
        Some(at)
    }

    fn through_glob(&self, at: &Segments, name: &str) -> Option<Segments> {
        let globs = self.0[at].paths.iter().filter_map(|path| path.strip_suffix(&["*".to_owned()]));
        globs.filter_map(|path| self.home(at.clone(), path)).find(|home| self.0[home].types.contains(name))
    }

    /// Each file, with the two siblings at which its path parts from that of something that it uses.
    fn imports(&self) -> BTreeSet<(String, String, &str)> {
        let mut found = BTreeSet::new();
        for (from, module) in &self.0 {
            for to in module.paths.iter().filter_map(|path| self.home(from.clone(), path)) {
                if let Some(fork) = from.iter().zip(&to).position(|(ours, theirs)| ours != theirs) {
                    found.insert((from[..=fork].join("/"), to[..=fork].join("/"), module.file.as_str()));
                }
            }
        }
        found
    }

    fn upward_imports(&self) -> Vec<String> {
        let layer = |folder: &str| LAYERS.iter().position(|row| row.contains(&folder));
        let is_upward = |from: &str, to: &str| layer(from).zip(layer(to)).is_some_and(|(ours, theirs)| theirs <= ours);
        let upward = self.imports().into_iter().filter(|(from, to, _)| is_upward(from, to));
        upward.map(|(_, to, file)| format!("{file} imports {to}")).collect()
    }

    /// The imports from which some chain of imports among the same siblings leads back.
    fn imports_in_cycles(&self) -> Vec<String> {
        let imports = self.imports();
        let leads_to = |start: &String, goal: &String| {
            let (mut open, mut seen) = (vec![start], BTreeSet::new());
            while let Some(at) = open.pop() {
                open.extend(imports.iter().filter(|(from, to, _)| from == at && seen.insert(to)).map(|(_, to, _)| to));
            }
            seen.contains(goal)
        };
        let in_cycles = imports.iter().filter(|(from, to, _)| leads_to(to, from));
        in_cycles.map(|(_, to, file)| format!("{file} imports {to}")).collect()
    }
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
    let found = Crate::read(&sources()).upward_imports();
    assert!(found.is_empty(), "move what is shared to a lower folder: {found:#?}");
}

#[test]
fn an_upward_or_sideways_import_is_caught() {
    let sample = Crate::read(&[
        ("lib.rs", "pub use ops::Status; pub use {inbox::Inbox as Box, store::Store};"),
        ("ops/mod.rs", "pub struct Status;"),
        ("inbox/mod.rs", "pub struct Inbox;"),
        ("store/mod.rs", "pub struct Store;"),
        ("relay/mod.rs", "use crate::{Store, relay::named};"),
        ("relay/named.rs", "use crate::ops::Status;"),
        ("relay/exported.rs", "use crate::{Box, Store}; fn status() -> crate::Status {}"),
    ]);
    let expected = ["relay/exported.rs imports inbox", "relay/exported.rs imports ops", "relay/named.rs imports ops"];
    assert_eq!(sample.upward_imports(), expected);
}

#[test]
fn no_siblings_import_each_other() {
    let found = Crate::read(&sources()).imports_in_cycles();
    assert!(found.is_empty(), "move what is shared to a module that imports none of these: {found:#?}");
}

#[test]
fn a_cycle_is_caught_through_folders_and_re_exports() {
    let sample = Crate::read(&[
        ("lib.rs", "pub use ops::Plan;"),
        ("ops/mod.rs", "pub use self::plan::*;"),
        ("ops/plan.rs", "use super::{queue::{self, Step}, words}; pub struct Plan;"),
        ("ops/queue/mod.rs", "pub use step::Step;"),
        ("ops/queue/step.rs", "fn step() { crate::ops::count::all() }"),
        ("ops/count.rs", "use crate::Plan;"),
        ("ops/words.rs", "use std::fmt::Write;"),
        ("ops/report.rs", "use super::{count, plan};"),
    ]);
    let expected =
        ["ops/count.rs imports ops/plan", "ops/plan.rs imports ops/queue", "ops/queue/step.rs imports ops/count"];
    assert_eq!(sample.imports_in_cycles(), expected);
}

#[test]
fn threads_are_started_in_one_place() {
    let starts = |code: &str| ["thread::spawn", "thread::Builder", "spawn_scoped"].iter().any(|it| code.contains(it));
    let found: Vec<_> = sources().into_iter().filter(|(_, code)| starts(code)).map(|(path, _)| path).collect();
    assert_eq!(found, ["basics/threads.rs"]);
}
