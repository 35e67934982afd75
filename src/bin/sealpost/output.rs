//! All that the commands print. Users' text passes through here, so that it cannot steer a terminal or forge a line.
//!
//! Printing never fails or panics: a command finishes its work, and [`write_error`] reports output that was lost.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

static LOST: OnceLock<io::Error> = OnceLock::new();

/// Prints one line, as `println!` would. Control characters, line breaks included, are shown as escapes.
macro_rules! say {
    () => { $crate::output::line("") };
    ($($format:tt)+) => { $crate::output::line(format_args!($($format)+)) };
}

pub fn line(text: impl Display) {
    print(&safe(text));
}

/// One line on standard error: for the person, not for a pipe.
pub fn note(text: impl Display) {
    io::stderr().write_all((safe(text) + "\n").as_bytes()).ok();
}

/// One JSON value on one line.
pub fn json(value: &impl Serialize) {
    match serde_json::to_string(value) {
        Ok(text) => json_text(&text),
        Err(error) => drop(LOST.set(error.into())),
    }
}

/// One line of JSON that is written already.
pub fn json_text(text: &str) {
    // In JSON these three can only be white space, which a raw payload may hold, and the rest only in a string.
    print(&escape(text, |c| match c {
        '\n' | '\r' | '\t' => " ".to_owned(),
        _ => format!("\\u{:04x}", u32::from(c)),
    }));
}

/// One line of Prometheus text. It knows no escape for these characters, so the backslash of ours is escaped too.
pub fn metric(text: &str) {
    print(&escape(text, |c| format!("\\{}", c.escape_default())));
}

/// Rows under a heading, in columns as wide as their widest cell.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<_> = [heading.map(safe)].into_iter().chain(rows.into_iter().map(|row| row.map(safe))).collect();
    let widths: [usize; N] = std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    for row in rows {
        let padded = |(cell, width): (&String, usize)| cell.clone() + &" ".repeat(width - cell.chars().count() + 2);
        print(row.iter().zip(widths).map(padded).collect::<String>().trim_end());
    }
}

/// A bar on standard error, which is drawn only on a terminal.
pub fn progress(template: &str, total: u64) -> ProgressBar {
    ProgressBar::new(total).with_style(ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar()))
}

/// Text that is the program's own and has several lines, such as SQL or a manual page.
pub fn verbatim(text: &str) {
    print(text.trim_end_matches('\n'));
}

/// Whether nobody reads any more. A command that prints without end stops then.
pub fn is_closed() -> bool {
    LOST.get().is_some()
}

/// Why output was lost, if it was. A reader that left, as `head` does, is no failure. A full disk is.
pub fn write_error() -> Option<&'static io::Error> {
    LOST.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
}

/// The text with its control characters written as escapes.
pub fn safe(text: impl Display) -> String {
    escape(&text.to_string(), |c| c.escape_default().to_string())
}

fn escape(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        // The two ranges break lines, or reverse the direction of the text after them.
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped.push_str(&spell(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

fn print(line: &str) {
    if !is_closed()
        && let Err(error) = writeln!(io::stdout(), "{line}")
    {
        LOST.set(error).ok();
    }
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_and_other_text_is_kept() {
        assert_eq!(safe("a\u{1b}[2J\r\n\u{9b}\u{202e}é\"☃"), r#"a\u{1b}[2J\r\n\u{9b}\u{202e}é"☃"#);
    }
}
