//! How a handler fails, and what of its error may be logged.

use std::any::Any;
use std::error::Error;
use std::fmt;

use serde_json::error::Category;

use crate::text;

/// What a handler fails with. Any error converts to it with `?`, and so does text with `.into()`.
pub type HandlerError = Box<dyn Error + Send + Sync>;

/// A handler's error that no retry can cure. The message is quarantined at once.
///
/// ```
/// # fn handler() -> Result<(), sealpost::HandlerError> {
/// return Err(sealpost::Permanent::new("unknown SKU").into());
/// # }
/// ```
#[derive(Debug)]
pub struct Permanent(HandlerError);

impl Permanent {
    /// Marks an error, or a text, as permanent.
    pub fn new(cause: impl Into<HandlerError>) -> Self {
        Self(cause.into())
    }

    pub(crate) fn unreadable(error: &serde_json::Error) -> Self {
        Self::new(format!("the body does not fit the handler's type: {}", describe_json(error)))
    }
}

impl fmt::Display for Permanent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(&*self.0))
    }
}

impl Error for Permanent {}

/// An error and its causes, outermost first.
pub(crate) fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// One short line for logs and the stored reason.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let mut line = String::new();
    for cause in chain(error) {
        let text = cause.downcast_ref().map_or_else(|| without_values(&cause.to_string()), describe_json);
        // Many errors repeat their cause.
        if !line.contains(&text) {
            line = if line.is_empty() { text } else { format!("{line}: {text}") };
        }
    }
    text::excerpt(line.replace("\n  ", "; ").as_bytes())
}

pub(crate) fn describe_panic(panic: &(dyn Any + Send)) -> String {
    let said = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    text::excerpt(format!("the handler panicked: {}", without_values(said.unwrap_or("no message"))).as_bytes())
}

/// The starts of serde's messages that go on to quote the input.
const QUOTING: [&str; 4] = ["invalid type", "invalid value", "unknown variant", "unknown field"];
const NAMING: [&str; 3] = ["missing field", "duplicate field", "invalid length"];

fn describe_json(error: &serde_json::Error) -> String {
    let text = error.to_string();
    if error.classify() != Category::Data || QUOTING.iter().chain(&NAMING).any(|start| text.starts_with(start)) {
        return without_values(&text);
    }
    // A type's own `Deserialize` wrote this one, and may have quoted anything.
    format!("a value was refused at line {} column {}", error.line(), error.column())
}

/// Cuts the quoted input out of serde's messages, even where another error has wrapped them in its text.
fn without_values(text: &str) -> String {
    let found = QUOTING.iter().filter_map(|start| Some(text.find(start)? + start.len())).min();
    let Some((before, after)) = found.map(|end| text.split_at(end)) else {
        return text.to_owned();
    };
    let rest = after.rfind(", there are no ").max(after.rfind(", expected ")).map_or("", |at| &after[at..]);
    format!("{before}{rest}")
}
