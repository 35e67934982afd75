//! Figures, times and states, as a person would say them.

use std::borrow::Borrow;
use std::fmt;
use std::time::Duration;

use crate::error::Remedy;
use crate::ops::{EventState, Health, MessageReport, ReplayState, Time, in_words, plural};
use crate::tables::messages::MessageState;

/// How something stands. Each is a class of the style sheet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tone {
    Neutral,
    Good,
    Busy,
    Warn,
    Bad,
}

impl fmt::Display for Tone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What a badge shows: a word, in a tone.
pub(super) trait State: fmt::Display {
    fn tone(&self) -> Tone;
}

/// Gives each state its tone. Those that are not named are neutral.
macro_rules! tones {
    ($($state:ident { $($($variant:ident)|+ => $tone:ident),+ })+) => {$(
        impl State for $state {
            fn tone(&self) -> Tone {
                match self {
                    $($(Self::$variant)|+ => Tone::$tone,)+
                    _ => Tone::Neutral,
                }
            }
        }
    )+};
}

tones! {
    EventState { Delivered => Good, Pending => Busy, Quarantined => Bad }
    MessageState { Done => Good, Pending | Waiting => Busy, Retrying | Held | Unhandled => Warn, Quarantined => Bad }
    Health {
        Ok => Good,
        Failing | Unreadable | Silent | Cloned | Rewound | Untaken | Invited | Paused | Unhandled | Behind => Warn,
        Missing | Away | Stuck => Bad
    }
    ReplayState { Done => Good, Queueing | Sending => Busy, Stuck => Bad }
}

impl<T: State> State for &T {
    fn tone(&self) -> Tone {
        T::tone(self)
    }
}

/// With separators: 12,345. A template passes its fields by reference.
pub(super) fn number(count: impl Borrow<u64>) -> String {
    match *count.borrow() {
        count @ ..1000 => count.to_string(),
        count => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

/// "1 event", "2 events".
pub(super) fn count(count: impl Borrow<u64>, noun: &str) -> String {
    let count = *count.borrow();
    format!("{} {}", number(count), plural(count, noun))
}

/// "1 event is", "2 events are".
pub(super) fn count_is(number: impl Borrow<u64>, noun: &str) -> String {
    let number = *number.borrow();
    format!("{} {}", count(number, noun), plural(number, "is|are"))
}

/// "a", "a and b", "a, b and c".
pub(super) fn list(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

pub(super) fn millis(span: u64) -> String {
    match span {
        1000..10_000 => format!("{} s", (span / 100) as f64 / 10.0),
        _ => in_words(Duration::from_millis(span)),
    }
}

pub(super) fn to_millis(seconds: f64) -> u64 {
    (seconds * 1000.0).round() as u64
}

pub(super) fn seconds(span: &f64) -> String {
    millis(to_millis(*span))
}

pub(super) fn relative(time: &Time, now: &Time) -> String {
    match (time.age(*now), now.age(*time)) {
        (ago, _) if ago.as_secs() > 0 => format!("{} ago", in_words(ago)),
        (_, ahead) if ahead.as_secs() > 0 => format!("in {}", in_words(ahead)),
        _ => "just now".to_owned(),
    }
}

/// In a form that the time fields take back.
pub(super) fn date(time: &Time) -> String {
    let written = time.to_string().replace('T', " ");
    format!("{} UTC", written.split('.').next().unwrap_or_default())
}

/// A provider need not send a type.
pub(super) fn name(message: &MessageReport) -> &str {
    if message.event_type.is_empty() { &message.id } else { &message.event_type }
}

pub(super) fn capital(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Splits a text around its ids, each of which a page keeps on one line. The flag says whether a piece is an id.
pub(super) fn around_ids(text: impl AsRef<str>) -> Vec<(String, bool)> {
    const UUID_CHARS: usize = 36;
    let is_id = |word: &str| word.len() >= UUID_CHARS && word.contains('-');
    let words = text.as_ref().split(' ').flat_map(|word| [(" ".to_owned(), false), (word.to_owned(), is_id(word))]);
    words.skip(1).collect()
}

/// In place of a hint that names flags.
pub(super) fn remedy(remedy: Remedy) -> &'static str {
    match remedy {
        Remedy::Consent => "ask the receiver, and to send it all the same, tick the box below",
        Remedy::ConsentOrLaterStart => "start later, or tick the box below if the receiver has lost these events",
        Remedy::Bound => "give a time to start from, an order or an event's id",
        Remedy::Reason => "say why, for the audit log",
        Remedy::OneDelivery => "use the buttons on each event's own page",
        Remedy::WholeId => "give a whole id; if it is old, it may have been pruned",
    }
}

/// One of the library's messages, as a sentence.
pub(super) fn sentence(text: &str) -> String {
    format!("{}.", capital(&text.trim_end_matches('.').replace('`', "\"")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_as_people_say_them() {
        assert_eq!([count(1, "event"), count(1_002_030, "event")], ["1 event", "1,002,030 events"]);
        let spans = [999, 1250, 59_999, 120_000, 7_200_000, 259_200_000].map(millis);
        assert_eq!(spans, ["999 ms", "1.2 s", "59 s", "2 min", "2 h", "3 days"]);
    }
}
