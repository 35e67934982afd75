//! Times in reports, and ranges as people type them.

use std::fmt;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};
use rusqlite::types::{FromSql, FromSqlResult, ValueRef};
use serde::{Serialize, Serializer};

use crate::clock::{self, Millis};
use crate::{Error, Result, parse_duration};

const DAY: Millis = 86_400_000;

/// A moment, to the millisecond. It is shown and serialized as RFC 3339 in UTC.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub(crate) Millis);

impl Time {
    /// How long before `now` it was; zero if it is later.
    pub fn age(self, now: Time) -> Duration {
        clock::duration(now.0.saturating_sub(self.0))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(clock::to_millis(time))
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        clock::to_system_time(time.0)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&clock::rfc3339(self.0))
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromSql for Time {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}

/// From one time up to, but not including, another. Either end may be open; the default is all time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TimeRange {
    /// The first moment inside it.
    pub since: Option<Time>,
    /// The first moment after it.
    pub until: Option<Time>,
}

impl TimeRange {
    /// The range between two times.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the range is empty.
    pub fn new(since: Option<SystemTime>, until: Option<SystemTime>) -> Result<Self> {
        Self { since: since.map(Time::from), until: until.map(Time::from) }.checked()
    }

    /// Reads `--since` and `--until`: `2h` or `2 hours ago`, `now`, `today`, `yesterday`, `2026-12-25`,
    /// `2026-12-25 10:00`, or RFC 3339. A time with no offset is in UTC. A day as `until` counts in full.
    /// Blank text leaves its end open.
    ///
    /// ```
    /// use sealpost::ops::TimeRange;
    ///
    /// let day = TimeRange::parse(Some("2025-12-25"), Some("2025-12-25"), std::time::SystemTime::now())?;
    /// assert_eq!(day.until.unwrap().to_string(), "2025-12-26T00:00:00.000Z");
    /// # Ok::<(), sealpost::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Invalid`] if a text is not a time, or the range is empty.
    pub fn parse(since: Option<&str>, until: Option<&str>, now: impl Into<SystemTime>) -> Result<Self> {
        let now = clock::to_millis(now.into());
        let read = |text: Option<&str>, whole_day| {
            let text = text.map(str::trim).filter(|text| !text.is_empty());
            text.map(|text| parse_time(text, now, whole_day).map(Time).ok_or_else(|| not_a_time(text))).transpose()
        };
        Self { since: read(since, 0)?, until: read(until, DAY)? }.checked()
    }

    /// The ends for `time >= ? AND time < ?`.
    pub(crate) fn bounds(&self) -> (Millis, Millis) {
        (self.since.map_or(Millis::MIN, |time| time.0), self.until.map_or(Millis::MAX, |time| time.0))
    }

    fn checked(self) -> Result<Self> {
        match (self.since, self.until) {
            (Some(since), Some(until)) if since >= until => Err(Error::invalid(
                format!("the time range is empty: since {since} is not before until {until}"),
                "give the earlier time as since; a duration such as \"2h\" means that long ago",
            )),
            _ => Ok(self),
        }
    }
}

/// From the zones that are built in, so that every machine gives the same times.
pub(crate) fn zone(name: &str) -> Option<TimeZone> {
    TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown())
}

/// `into_day` is added to the start of a day that is named with no time.
fn parse_time(text: &str, now: Millis, into_day: Millis) -> Option<Millis> {
    let text = text.to_uppercase();
    let today = now - now.rem_euclid(DAY);
    let in_utc = |time: DateTime| Offset::UTC.to_timestamp(time).ok().map(Timestamp::as_millisecond);
    let text = text.strip_suffix("UTC").unwrap_or(&text).trim_end();
    match text {
        "NOW" => Some(now),
        "TODAY" => Some(today + into_day),
        "YESTERDAY" => Some(today - DAY + into_day),
        _ if text.get(4..5) == Some("-") && text.len() == "2026-12-25".len() => {
            Some(in_utc(text.parse::<Date>().ok()?.into())? + into_day)
        }
        _ if text.get(4..5) == Some("-") => {
            text.parse().map(Timestamp::as_millisecond).ok().or_else(|| in_utc(text.parse().ok()?))
        }
        // "10:00" would read as ten hours ago.
        _ if text.contains(':') => None,
        _ => {
            let span = text.strip_suffix("AGO").or(text.strip_prefix('-')).unwrap_or(text);
            parse_duration(span).ok().map(|span| now.saturating_sub(clock::millis(span)).max(0))
        }
    }
}

fn not_a_time(text: &str) -> Error {
    Error::invalid(
        format!("{text:?} is not a time"),
        "write how long ago, as \"2h\"; or a date, year first, as \"2026-12-25\" or \"2026-12-25 10:00\" (UTC), \
         or with an offset, as \"2026-12-25T10:00+01:00\"",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(since: &str, until: &str) -> Result<TimeRange> {
        let now: Timestamp = "2026-12-25T12:00:00Z".parse().unwrap();
        TimeRange::parse(Some(since), Some(until), Time(now.as_millisecond()))
    }

    #[test]
    fn reads_times_as_people_type_them() {
        for text in [
            "2h",
            "-2h",
            " 2 Hours ago ",
            "2026-12-25 10:00",
            "2026-12-25 10:00 utc",
            "2026-12-25t10:00:00z",
            "2026-12-25T11:00+01:00",
            "2026-12-25T10:00:00.000Z",
        ] {
            assert_eq!(range(text, "").unwrap().since.unwrap().to_string(), "2026-12-25T10:00:00.000Z", "{text}");
        }
    }

    #[test]
    fn a_day_counts_in_full() {
        let day = range("2026-12-24 00:00", "2026-12-25 00:00").unwrap();
        assert_eq!(range("yesterday", "yesterday").unwrap(), day);
        assert_eq!(range("2026-12-24", "2026-12-24").unwrap(), day);
    }

    #[test]
    fn refuses_what_is_ambiguous_or_empty() {
        for text in ["10:00", "10:00:00", "03/04/2026", "2026-13-01", "5", "soon", "ééé"] {
            assert!(range(text, "").unwrap_err().to_string().contains("is not a time"), "{text}");
        }
        assert!(range("1h", "2h").unwrap_err().to_string().contains("range is empty"));
    }
}
