//! A rate limit as people write it.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::duration::{Period, parse_duration};

const EXPECTED: &str = "a count and a time, in quotes, such as \"10/s\", \"600/min\" or \"40/20s\"";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rate {
    pub(crate) count: u32,
    pub(crate) per: Duration,
}

impl Rate {
    fn parse(text: &str) -> Option<Self> {
        let text = text.to_lowercase();
        let (count, per) = text.split_once('/').or_else(|| text.split_once(" per "))?;
        let per = parse_duration(per).or_else(|_| parse_duration(&format!("1{}", per.trim()))).ok()?;
        Some(Self { count: count.trim().parse().ok()?, per })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, Period(self.per))
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let rate = String::deserialize(deserializer).ok().and_then(|text| Self::parse(&text));
        rate.ok_or_else(|| de::Error::custom(format!("rate_limit is {EXPECTED}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_rates_as_people_type_them() {
        for (text, count, seconds) in
            [("10/s", 10, 1), (" 600 / Min ", 600, 60), ("40/20s", 40, 20), ("5 per hour", 5, 3600)]
        {
            let rate = Rate { count, per: Duration::from_secs(seconds) };
            assert_eq!((Rate::parse(text), Rate::parse(&rate.to_string())), (Some(rate), Some(rate)), "{text}");
        }
        for text in ["10", "10/", "/s", "-1/s", "1.5/s", "10/5", "10/month"] {
            assert_eq!(Rate::parse(text), None, "{text}");
        }
    }
}
