//! The constraints by which a `REPLACE` can push a row with another key out of a table.

use rusqlite::Connection;

use crate::Result;
use crate::tables::capture_conflicts::{Unique, UniqueIndex};
use crate::tables::capture_triggers::identifier;
use crate::tables::json_column;

/// A column's name, its default if it may not be null, and whether it is generated.
type Column = (String, Option<String>, bool);

pub(super) fn constraints(
    connection: &Connection,
    table: &str,
    primary_key: &[String],
    key: &[String],
) -> Result<Vec<Unique>> {
    let mut query = connection.prepare(
        "SELECT origin = 'pk', coalesce((SELECT sql FROM sqlite_master WHERE name = i.name AND type = 'index'), ''),
                (SELECT json_group_array(json_array(name, coll) ORDER BY seqno) FROM pragma_index_xinfo(i.name) WHERE key),
                name
         FROM pragma_index_list(?1) AS i WHERE \"unique\" ORDER BY name",
    )?;
    let (mut indexes, mut constraints) = (query.query([table])?, Vec::new());
    let sql = "SELECT name, iif(\"notnull\", dflt_value, NULL), hidden > 0 FROM pragma_table_xinfo(?1)";
    let columns: Vec<Column> =
        connection.prepare(sql)?.query_map([table], |row| row.try_into())?.collect::<Result<_, _>>()?;
    let mut is_rowid_in_key = matches!(primary_key, [column] if key.contains(column));
    while let Some(index) = indexes.next()? {
        // A primary key with no index is the rowid under another name.
        is_rowid_in_key &= !index.get::<_, bool>(0)?;
        let (sql, terms): (String, Vec<(Option<String>, String)>) = (index.get(1)?, json_column(index, 2)?);
        let holds = |column| terms.iter().any(|(name, order)| name.as_ref() == Some(column) && order == "BINARY");
        if !key.iter().all(holds) {
            constraints.extend(of_index(index.get(3)?, &sql, terms, &columns).map(Unique::Index));
        }
    }
    let has_rowid = connection.prepare("SELECT 1 FROM pragma_table_list(?1) WHERE NOT wr")?.exists([table])?;
    constraints.extend((has_rowid && !is_rowid_in_key).then_some(Unique::Rowid));
    Ok(constraints)
}

/// `terms` has each column's name, or none for an expression, and its collation. `None` if it names the hidden rowid,
/// which a row that is about to be inserted does not have yet.
fn of_index(name: String, sql: &str, terms: Vec<(Option<String>, String)>, columns: &[Column]) -> Option<UniqueIndex> {
    let ((expressions, condition), has_expression) = (split_index(sql), terms.iter().any(|(name, _)| name.is_none()));
    let term = |(at, (name, collation)): (usize, (Option<String>, String))| {
        (name.map(|name| identifier(&name)).or(expressions.get(at).cloned()).unwrap_or_default(), collation)
    };
    let terms: Vec<_> = terms.into_iter().enumerate().map(term).collect();
    let text = Vec::from_iter(terms.iter().map(|(term, _)| term.as_str()).chain(condition.as_deref())).join(" ");
    let text = text.replace("\"\"", "\"").to_ascii_lowercase();
    let is_column = |word: &str| columns.iter().any(|(name, ..)| name.eq_ignore_ascii_case(word));
    if text.split(|c| !is_in_word(c)).any(|word| ["rowid", "oid", "_rowid_"].contains(&word) && !is_column(word)) {
        return None;
    }
    // A column too many does no harm, so a search for its name will do. Before an update, SQLite works out a generated
    // column only from the columns that a trigger names.
    let needs_all = columns.iter().any(|(.., is_generated)| *is_generated);
    let named = columns.iter().filter(|(name, ..)| needs_all || text.contains(&name.to_ascii_lowercase()));
    // SQLite takes a bare word in a default for text, and a query would not.
    let is_value = |default: &String| !default.starts_with(|c: char| c.is_alphabetic() || "_[`\"".contains(c));
    let columns = named.map(|(name, default, _)| (name.clone(), default.clone().filter(is_value))).collect();
    Some(UniqueIndex { name, terms, has_expression, condition, columns })
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The terms of a `CREATE INDEX` and its `WHERE`, which no pragma gives.
fn split_index(sql: &str) -> (Vec<String>, Option<String>) {
    let (mut terms, mut term, mut depth, mut rest) = (Vec::new(), String::new(), 0, sql);
    let mut is_past_terms = false;
    while let Some(letter) = rest.chars().next() {
        let quotes = [("'", "'"), ("\"", "\""), ("`", "`"), ("[", "]"), ("--", "\n"), ("/*", "*/")];
        let length =
            quotes.iter().find(|(start, _)| rest.starts_with(start)).map_or(letter.len_utf8(), |(start, end)| {
                rest[start.len()..].find(end).map_or(rest.len(), |at| start.len() + at + end.len())
            });
        let token;
        (token, rest) = rest.split_at(length);
        depth += i32::from(token == "(");
        match token {
            "(" if depth == 1 && !is_past_terms => term.clear(),
            "," | ")" if depth == 1 && !is_past_terms => {
                terms.push(without_direction(&std::mem::take(&mut term)));
                is_past_terms = token == ")";
            }
            _ if token.starts_with("--") || token.starts_with("/*") => term.push(' '),
            _ => term.push_str(token),
        }
        depth -= i32::from(token == ")");
    }
    (terms, term.trim().get("WHERE".len()..).map(str::to_owned))
}

fn without_direction(term: &str) -> String {
    let term = term.trim();
    let start = term.trim_end_matches(is_in_word);
    let is_direction = ["ASC", "DESC"].iter().any(|direction| term[start.len()..].eq_ignore_ascii_case(direction));
    if is_direction && !start.is_empty() { start } else { term }.to_owned()
}
