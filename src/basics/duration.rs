//! Durations as people write them.

use std::fmt;
use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, Result};

/// Reads a duration as the config does: `300ms`, `5m`, `5 min`, `1h30m`, `7 days`. A day is 24 hours.
///
/// ```
/// assert_eq!(sealpost::parse_duration("1h30m")?.as_secs(), 5400);
/// # Ok::<(), sealpost::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::Invalid`] if the text has no unit, is negative, or has a unit with no fixed length, such as months.
pub fn parse_duration(text: &str) -> Result<Duration> {
    text.trim()
        .to_lowercase()
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .ok()
        .and_then(|signed| Duration::try_from(signed).ok())
        .ok_or_else(|| {
            Error::invalid(
                format!("{text:?} is not a duration"),
                "write a number and a unit from ms to days, such as \"300ms\", \"5m\", \"1h30m\" or \"7d\"",
            )
        })
}

/// A duration in a setting, which is read and stored as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Period(pub(crate) Duration);

impl Period {
    pub(crate) const fn seconds(count: u64) -> Self {
        Self(Duration::from_secs(count))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", SignedDuration::try_from(self.0).unwrap_or(SignedDuration::MAX))
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;
        impl de::Visitor<'_> for Text {
            type Value = Period;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a duration with its unit, in quotes, such as \"15s\"")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Period, E> {
                parse_duration(text).map(Period).map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations_as_people_type_them() {
        for (text, millis) in [
            ("300ms", 300),
            ("5m", 300_000),
            (" 5 min ", 300_000),
            ("5 Minutes", 300_000),
            ("1h30m", 5_400_000),
            ("1.5h", 5_400_000),
            ("7d", 604_800_000),
        ] {
            let read = parse_duration(text).unwrap();
            assert_eq!(read.as_millis(), millis, "{text}");
            assert_eq!(parse_duration(&Period(read).to_string()).unwrap(), read);
        }
    }

    #[test]
    fn refuses_what_has_no_fixed_length() {
        for text in ["", "5", "-5s", "1 month", "soon"] {
            assert!(parse_duration(text).unwrap_err().to_string().contains("not a duration"), "{text}");
        }
    }
}
