//! Rules for text that users supply.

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
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(limits::EXCERPT_BYTES)]);
    start.trim().replace(char::is_control, " ")
}
