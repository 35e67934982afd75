//! Rules for text that users supply, and for the words that we print.

use http::{HeaderValue, Response, StatusCode, header};

use crate::{Error, Result, limits};

/// Endpoints and sources are named in URLs, commands and metrics, so their names stay plain.
pub(crate) fn check_name(kind: &str, name: &str) -> Result<()> {
    let plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= limits::NAME_BYTES
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if plain {
        return Ok(());
    }
    Err(Error::invalid(
        format!("{kind} name {:?} cannot be used", excerpt(name.as_bytes())),
        format!("use 1 to {} letters, digits, '-', '_' or '.', starting with a letter or digit", limits::NAME_BYTES),
    ))
}

/// The start of some bytes as one short line, safe to print.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    refusal(&bytes[..bytes.len().min(limits::EXCERPT_BYTES)])
}

/// The same for a receiver's answer, whose reason may come late.
pub(crate) fn refusal(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(limits::REFUSAL_BYTES)]).trim().replace(char::is_control, " ")
}

/// An HTTP answer of one line.
pub(crate) fn plain_response(status: StatusCode, line: &str) -> Response<Vec<u8>> {
    let mut response = Response::new(format!("{line}\n").into_bytes());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}

/// The form of a word that agrees with `count`. Both are given as in `"is|are"`, unless the plural only adds an "s".
///
/// ```
/// assert_eq!([1, 2].map(|count| sealpost::ops::plural(count, "body|bodies")), ["body", "bodies"]);
/// ```
pub fn plural(count: u64, word: &str) -> String {
    match (word.split_once('|'), count == 1) {
        (Some((one, _)), true) => one.to_owned(),
        (Some((_, many)), false) => many.to_owned(),
        (None, is_one) => format!("{word}{}", if is_one { "" } else { "s" }),
    }
}

/// A count and its noun, as reports word them: `1 event`, `2 events`. An irregular noun is given as `"body|bodies"`.
///
/// ```
/// assert_eq!([1, 2].map(|count| sealpost::ops::counted(count, "event")), ["1 event", "2 events"]);
/// ```
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {}", plural(count, noun))
}
