//! Reads TOML. An error names the line and never shows it, since it may hold a secret.

use std::path::Path;

use serde::de::DeserializeOwned;

use crate::failure::{Failure, Result};
use crate::input;

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = input::text(path, input::CONFIG_BYTES)?;
    toml::from_str(&text).map_err(|error| {
        let number = error.span().map_or(1, |span| input::line_at(text.as_bytes(), span.start));
        explain(&format!("{}, line {number}", path.display()), text.lines().nth(number - 1).unwrap_or_default(), &error)
    })
}

/// `line` only guides the advice.
pub fn explain(place: &str, line: &str, error: &toml::de::Error) -> Failure {
    let message = without_value(error.message());
    let (problem, hint) = match message.split_once("\n  ") {
        Some((problem, hint)) => (problem.to_owned(), hint.to_owned()),
        None => advise(&message, line),
    };
    let key = key_of(line).filter(|_| !problem.starts_with("unknown key")).map(|key| format!("{key}: "));
    Failure::usage(format!("{place}: {}{problem}", key.unwrap_or_default()), hint)
}

fn advise(message: &str, line: &str) -> (String, String) {
    if let Some((key, known)) = message.strip_prefix("unknown field ").and_then(|rest| rest.split_once(", ")) {
        return (format!("unknown key {key}"), known.to_owned());
    }
    if let Some(key) = message.strip_prefix("missing field ") {
        let hint =
            if key == "`database`" { "start the file with database = \"shop.db\"" } else { "add it to this section" };
        return (format!("the key {key} is missing"), hint.to_owned());
    }
    if let Some((problem, choices)) = message.split_once("; use ") {
        return (problem.to_owned(), format!("use {choices}"));
    }
    let hint = if line.contains(['“', '”', '‘', '’']) {
        "replace the curly quotes with straight ones"
    } else if line.contains('\u{a0}') {
        "replace the no-break space with a plain one"
    } else if line.contains('\r') {
        "save the file with LF or CRLF line ends"
    } else if line.starts_with("```") {
        "remove the lines of backticks that were pasted with the text"
    } else if line.contains('\\') {
        "put a path with backslashes in single quotes, such as 'C:\\shop\\shop.db'"
    } else {
        "write each setting once, as key = \"text\", key = 8, key = true or key = [\"one\", \"two\"]"
    };
    (message.to_owned(), hint.to_owned())
}

/// Serde quotes a value that it cannot use: `invalid type: string "hunter2", expected a map`.
fn without_value(message: &str) -> String {
    if let Some((_, choices)) =
        message.strip_prefix("unknown variant ").and_then(|rest| rest.rsplit_once(", expected "))
    {
        return format!("this is not one of the choices\n  expected {choices}");
    }
    let parts = ["invalid type: ", "invalid value: "].iter().find_map(|start| message.strip_prefix(start));
    match parts.and_then(|parts| parts.rsplit_once(", expected ")) {
        Some((found, expected)) => {
            let expected = match expected {
                "usize" | "u16" | "u32" | "u64" => "a whole number from 0, without quotes",
                "a sequence" => "a list in square brackets",
                _ if expected == "a map" || expected.starts_with("struct ") => "a table of keys and values",
                _ => expected,
            };
            format!("expected {expected}, found {}", found.split(['"', '`']).next().unwrap_or_default().trim())
        }
        None => message.to_owned(),
    }
}

/// Only what looks like one of our keys: a secret pasted on a line of its own can end in `=`.
fn key_of(line: &str) -> Option<&str> {
    let (key, value) = line.split_once('=')?;
    let key = key.trim();
    let plain = !key.is_empty() && key.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    (plain && !value.trim_matches(['=', ' ']).is_empty()).then_some(key)
}
