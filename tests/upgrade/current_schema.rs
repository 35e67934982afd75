//! Writes `schema/current.sql` from the folders of the formats, and keeps it true.

use std::fs;
use std::path::{Path, PathBuf};

use sealpost::Store;
use sha2::{Digest, Sha256};

use crate::files::File;

pub const COMMAND: &str = "cargo test --test upgrade rewrite_current_schema -- --ignored";

/// A statement that makes something, and the comment above it.
struct Object {
    name: String,
    comment: String,
    lines: Vec<String>,
}

/// What the files of one name make, in any format.
struct Subject {
    name: String,
    introduction: String,
    objects: Vec<Object>,
}

#[derive(Default)]
struct Schema(Vec<Subject>);

impl Schema {
    fn read(&mut self, path: &str) {
        let name = Path::new(path).file_stem().unwrap().to_str().unwrap().to_owned();
        let known = self.0.iter().position(|subject| subject.name == name);
        let subject = known.unwrap_or_else(|| {
            self.0.push(Subject { name, introduction: String::new(), objects: Vec::new() });
            self.0.len() - 1
        });
        let (mut comment, mut statement) = (String::new(), Vec::new());
        for (number, line) in fs::read_to_string(repository(path)).unwrap().lines().enumerate() {
            if !statement.is_empty() || !line.is_empty() && !line.starts_with("--") {
                statement.push(line.replace(" IF NOT EXISTS sealpost_", " sealpost_"));
                let is_trigger = statement[0].starts_with("CREATE TRIGGER");
                let ends = line.ends_with(';') && !line.trim_start().starts_with("--");
                if ends && (!is_trigger || line == "END;") {
                    self.apply(subject, std::mem::take(&mut comment), std::mem::take(&mut statement));
                }
            } else if !line.is_empty() {
                comment.extend([line, "\n"]);
            } else if known.is_none() && comment.lines().count() == number {
                self.0[subject].introduction = std::mem::take(&mut comment) + "\n";
            } else {
                comment.clear();
            }
        }
    }

    fn apply(&mut self, subject: usize, comment: String, lines: Vec<String>) {
        let text = lines.join(" ");
        let words: Vec<_> = text.trim_end_matches(';').split_whitespace().collect();
        let Some(&name) = words.iter().find(|word| word.starts_with("sealpost_")) else { return };
        let found = self.0.iter_mut().flat_map(|subject| &mut subject.objects).find(|object| object.name == name);
        match (&words[..], found) {
            (["CREATE", "TEMP", ..], _) => {}
            (["CREATE", ..], None) => self.0[subject].objects.push(Object { name: name.to_owned(), comment, lines }),
            (["CREATE", ..], Some(object)) => {
                object.lines = lines;
                if !comment.is_empty() {
                    object.comment = comment;
                }
            }
            (["DROP", ..], _) => self.0.iter_mut().for_each(|it| it.objects.retain(|object| object.name != name)),
            (["ALTER", "TABLE", _, change @ ..], Some(table)) => table.alter(change, &comment),
            _ => {}
        }
    }
}

impl Object {
    fn alter(&mut self, change: &[&str], comment: &str) {
        let is_column = |name: &str, line: &str| line.split_whitespace().next() == Some(name);
        match change {
            ["RENAME", "TO", new] => {
                self.lines[0] = self.lines[0].replace(&self.name, new);
                self.name = (*new).to_owned();
            }
            ["RENAME", "COLUMN", old, "TO", new] => {
                for line in &mut self.lines {
                    *line = line.replace(&format!("`{old}`"), &format!("`{new}`"));
                    if is_column(old, line) {
                        *line = format!("    {new} {}", line.trim_start()[old.len()..].trim_start());
                    }
                }
            }
            ["DROP", "COLUMN", name] => {
                let column = self.lines.iter().position(|line| is_column(name, line)).unwrap();
                let before = self.lines[..column].iter().rposition(|line| !line.starts_with("    --")).unwrap();
                if !self.lines[column].ends_with(',') {
                    self.lines[before].pop();
                }
                self.lines.drain(before + 1..=column);
            }
            ["ADD", "COLUMN", column @ ..] => {
                let is_end =
                    |line: &String| ["    PRIMARY KEY (", "    UNIQUE (", ")"].iter().any(|it| line.starts_with(it));
                let mut end = self.lines.iter().position(is_end).unwrap();
                end = self.lines[..end].iter().rposition(|line| !line.starts_with("    --")).unwrap() + 1;
                let comma = if self.lines[end - 1].ends_with(',') { "," } else { "" };
                self.lines[end - 1] = self.lines[end - 1].trim_end_matches(',').to_owned() + ",";
                let added = comment.lines().map(str::to_owned).chain([column.join(" ") + comma]);
                self.lines.splice(end..end, added.map(|line| format!("    {line}")));
            }
            _ => panic!("teach this file ALTER TABLE {change:?}"),
        }
    }
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn new_file() -> File {
    let file = File::empty();
    Store::open(&file.path).unwrap();
    file
}

fn generate() -> String {
    let mut schema = Schema::default();
    // The order in which the files run is that of their columns.
    let formats = fs::read_to_string(repository("src/store/schema.rs")).unwrap();
    formats.split("include_str!(\"../../").skip(1).for_each(|rest| schema.read(rest.split('"').next().unwrap()));
    let mut text = format!(
        "-- The whole schema of today's format, for reading. To load one, use the output of `sealpost schema`, in which\n\
         -- canonical_id, canonical_text and is_inexact are written out (src/store/canonical.rs).\n\
         --\n\
         -- Generated from the numbered folders by: {COMMAND}\n"
    );
    for Subject { name, introduction, objects } in schema.0.iter().filter(|subject| !subject.objects.is_empty()) {
        text += &format!("\n-- ==== {name} ====\n\n{introduction}");
        let objects = objects.iter().map(|object| format!("{}{}\n", object.comment, object.lines.join("\n")));
        text += &Vec::from_iter(objects).join("\n");
    }
    let statements = "SELECT group_concat(sql, char(0) ORDER BY sql) FROM sqlite_master WHERE name GLOB 'sealpost_*'";
    let statements: String = new_file().connect().query_row(statements, [], |row| row.get(0)).unwrap();
    let digest = hex::encode(Sha256::digest(statements));
    text + &format!("\n-- The digest of a new file's schema (src/store/drift.rs): {digest}\n")
}

#[test]
fn current_sql_is_up_to_date() {
    let written = fs::read_to_string(repository("schema/current.sql")).unwrap();
    assert!(written == generate(), "schema/current.sql is out of date: run `{COMMAND}`");
}

#[test]
fn current_sql_makes_the_objects_and_columns_of_a_new_file() {
    let file = File::empty();
    file.run(&generate());
    assert_eq!(file.shape(), new_file().shape());
}

#[test]
#[ignore = "writes schema/current.sql and the clients' copies"]
fn rewrite_current_schema() {
    fs::write(repository("schema/current.sql"), generate()).unwrap();
    crate::client_statements::rewrite();
}
