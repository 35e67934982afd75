//! Durations, counts and arguments, worded for people.

use std::time::Duration;

use crate::clock::{self, Millis};
pub(crate) use crate::text::counted as count;

/// A duration as reports word it: `31 ms`, `14 min`, `3 h`, `5 days`. It is rounded down.
///
/// ```
/// assert_eq!(sealpost::ops::in_words(std::time::Duration::from_secs(2430)), "40 min");
/// ```
pub fn in_words(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{} ms", duration.as_millis()),
        seconds @ 1..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

pub(crate) fn span(from: Millis, to: Millis) -> String {
    in_words(clock::duration(to.saturating_sub(from)))
}

/// The text after its lead-in, or nothing if there is none.
pub(crate) fn aside(lead: &str, text: &Option<String>) -> String {
    text.iter().flat_map(|text| [lead, text]).collect()
}

/// Text as one word of a POSIX shell. A sender chooses its messages' ids, and people paste our advice.
pub(crate) fn shell_word(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:/@".contains(c)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The last argument of a command, which must not be read as an option.
pub(crate) fn operand(text: &str) -> String {
    format!("{}{}", if text.starts_with('-') { "-- " } else { "" }, shell_word(text))
}

/// The warning for ending so many deliveries that are in a batch whose outcome is unknown.
pub(crate) fn broken_batch(events: u64) -> Option<String> {
    let rest = "the rest of that batch goes again under a new key, and so may arrive twice";
    (events > 0).then(|| format!("{} in a batch that may have arrived; {rest}", count(events, "event is|events are")))
}
