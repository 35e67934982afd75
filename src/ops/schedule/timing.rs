//! When a cron expression fires in a time zone.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::clock::Millis;
use crate::text::excerpt;
use crate::{Error, Result, limits, time};

pub(super) struct Timing {
    cron: Cron,
    zone: TimeZone,
}

impl Timing {
    pub(super) fn new(cron: &str, zone: &str) -> Result<Self> {
        let refuse = |problem: &str| {
            Error::invalid(
                format!("cron {:?} {problem}", excerpt(cron.as_bytes())),
                "give the minute, hour, day, month and weekday, as in \"30 23 * * *\"; a sixth field, in front, gives seconds",
            )
        };
        if cron.len() > limits::LABEL_BYTES {
            return Err(refuse("is too long"));
        }
        // By croner's default rule, "30 1,13 * * *" would be lost, or fire twice, when summer time starts or ends.
        let parser = CronParser::builder().seconds(Seconds::Optional).year(Year::Disallowed);
        let parser = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let timing = Self {
            cron: parser.parse(cron.trim()).map_err(|error| {
                let place = bad_field(&parser, cron).map(|name| format!(" at its {name}")).unwrap_or_default();
                refuse(&format!("cannot be read{place}: {}", excerpt(error.to_string().as_bytes())))
            })?,
            zone: time::zone(zone.trim()).ok_or_else(|| {
                let problem = format!("timezone {:?} is unknown", excerpt(zone.as_bytes()));
                Error::invalid(problem, "give its IANA name, such as \"Europe/London\" or \"UTC\"")
            })?,
        };
        timing.after(0).map(|_| timing).ok_or_else(|| refuse("never fires"))
    }

    /// Its first time after this one.
    pub(super) fn after(&self, time: Millis) -> Option<Millis> {
        Some(self.cron.find_next_occurrence(&self.second_of(time)?, false).ok()?.timestamp().as_millisecond())
    }

    /// Its last time up to this one.
    pub(super) fn until(&self, time: Millis) -> Option<Millis> {
        Some(self.cron.find_previous_occurrence(&self.second_of(time)?, true).ok()?.timestamp().as_millisecond())
    }

    fn second_of(&self, time: Millis) -> Option<ZonedDateTime> {
        Some(Timestamp::from_second(time.div_euclid(1000)).ok()?.to_zoned_datetime(self.zone.clone()))
    }
}

/// The parser does not say which field it failed at, so each is tried alone.
fn bad_field(parser: &CronParser, cron: &str) -> Option<&'static str> {
    let fields: Vec<_> = cron.split_whitespace().collect();
    let first = 6usize.checked_sub(fields.len()).filter(|first| *first < 2)?;
    let alone = |at: usize| format!("{}{}{}", "* ".repeat(at), fields[at - first], " *".repeat(5 - at));
    let at = (first..6).find(|at| parser.parse(&alone(*at)).is_err())?;
    Some(["second", "minute", "hour", "day", "month", "weekday"][at])
}
