//! Refuses delivery settings that cannot work. Those of the request and the connection are checked by opening the transport.

use std::time::Duration;

use super::{Answers, BodyFormat, Endpoint, Settings};
use crate::clock::Clock;
use crate::duration::Period;
use crate::{Error, Result, limits, pattern};

impl Endpoint {
    /// With its `file:` templates read, if its delivery settings can work.
    pub(crate) fn checked(&self) -> Result<Self> {
        let mut it = self.written.clone();
        if [it.url.is_some(), it.command.is_some(), it.local, it.peer].iter().filter(|is_set| **is_set).count() > 1 {
            return Err(Error::invalid("it has more than one of url, command, local and peer", "keep one of them"));
        }
        it.read_templates()?;
        let endpoint = self.clone().set(|written| *written = it);
        endpoint.settings.check().and(Ok(endpoint))
    }
}

impl Settings {
    fn check(&self) -> Result<()> {
        self.unreadable.as_ref().map_or(Ok(()), |unreadable| Err(unreadable.error()))?;
        // With no types it still gets the events that are aimed at it.
        if !self.types.is_empty() {
            pattern::check(&self.types)?;
        }
        self.check_templates()?;
        self.check_timing()?;
        self.check_codes()?;
        self.check_backlog_rules()?;
        self.check_batch()?;
        self.check_peer()?;
        self.check_impact()
    }

    fn check_timing(&self) -> Result<()> {
        if !(1..=limits::CONCURRENCY).contains(&self.concurrency()) {
            return Err(Error::invalid(
                format!("concurrency is {}", self.concurrency()),
                format!("use 1 to {}; to stop deliveries, pause the endpoint", limits::CONCURRENCY),
            ));
        }
        check_span("timeout", self.timeout(), limits::REQUEST_TIME)?;
        if self.retry.len() > limits::RETRY_STEPS {
            return Err(Error::invalid(
                format!("retry has {} waits", self.retry.len()),
                format!("list at most {}; an outage spends none of them", limits::RETRY_STEPS),
            ));
        }
        if let Some(wait) = self.retry.iter().max().filter(|wait| wait.0 > limits::LONGEST_WAIT) {
            check_span("a wait in retry", wait.0, limits::LONGEST_WAIT)?;
        }
        if let Some(window) = self.idempotency_window.filter(|_| !self.never_repeats()) {
            check_span("idempotency_window", window.0, limits::LONGEST_WAIT)?;
        }
        match self.rate_limit {
            Some(rate) if rate.count == 0 => Err(Error::invalid(
                "rate_limit allows nothing",
                "allow at least 1; to stop deliveries, pause the endpoint",
            )),
            Some(rate) => check_span("the time in rate_limit", rate.per, limits::LONGEST_WAIT),
            None => Ok(()),
        }
    }

    fn check_backlog_rules(&self) -> Result<()> {
        let expiring = Vec::from_iter(self.expire_after.keys().cloned());
        for (setting, patterns) in
            [("latest_only", &self.latest_only), ("first", &self.first), ("expire_after", &expiring)]
        {
            pattern::check_each(setting, patterns)?;
        }
        if !expiring.is_empty() && Clock::system().uptime().is_none() {
            return Err(Error::invalid(
                "expire_after needs the uptime that Linux tells in /proc",
                "remove the setting",
            ));
        }
        self.expire_after
            .values()
            .try_for_each(|limit| check_span("a time in expire_after", limit.0, limits::LONGEST_WAIT))
    }

    fn check_batch(&self) -> Result<()> {
        let Some(batch) = &self.batch else { return Ok(()) };
        if let Some(limit) = self.expire_after.values().find(|limit| limit.0 <= batch.wait.0) {
            let problem = format!("an event could expire after {limit}, while it waits {} for its batch", batch.wait);
            return Err(Error::invalid(problem, "make batch.wait shorter than each time in expire_after"));
        }
        let other = match self.body {
            _ if self.keeps_replies() => "reply",
            BodyFormat::Form => "body = \"form\"",
            _ => return batch.check(),
        };
        let hint = "it needs one event in each request, so remove one of the two";
        Err(Error::invalid(format!("{other} is set beside batch"), hint))
    }

    fn check_peer(&self) -> Result<()> {
        let (accept, mirror) = (self.peer().accept.as_deref().unwrap_or_default(), &self.peer().mirror);
        pattern::check_each("accept", accept)?;
        let (problem, hint) = match () {
            () if accept.iter().map(|pattern| pattern.len() + 1).sum::<usize>() > limits::ACCEPT_BYTES => {
                (format!("accept is over {} bytes", limits::ACCEPT_BYTES), "cover several types with one *")
            }
            () if mirror.len() > limits::MIRRORS => {
                (format!("mirror has over {} tables", limits::MIRRORS), "send the others by their types")
            }
            () if mirror.iter().any(|table| table.trim().is_empty() || table.contains(',')) => {
                ("mirror has an empty name, or one with a comma".to_owned(), "list each captured table on its own")
            }
            () if !mirror.is_empty()
                && (self.template.is_some() || self.body != BodyFormat::Envelope || self.shadow) =>
            {
                (
                    "mirror is set beside template, body or shadow".to_owned(),
                    "rows go as they are, so remove one of the two",
                )
            }
            () if !mirror.is_empty() && (!self.holds_lanes() || !self.expire_after.is_empty()) => (
                "mirror is set beside expire_after, or on_quarantine = \"skip\"".to_owned(),
                "a mirror needs every change in order, so remove one of the two",
            ),
            () => return Ok(()),
        };
        Err(Error::invalid(problem, hint))
    }

    fn check_codes(&self) -> Result<()> {
        let Answers { success_codes, quarantine_codes, .. } = self.answers();
        for (setting, codes) in [("success_codes", success_codes), ("quarantine_codes", quarantine_codes)] {
            if let Some(code) = codes.iter().find(|code| !(200..600).contains(*code)) {
                return Err(Error::invalid(format!("{setting}: {code} is not a final HTTP status"), "use 200 to 599"));
            }
        }
        match quarantine_codes.iter().find(|code| self.is_success(**code)) {
            Some(code) => Err(Error::invalid(
                format!("quarantine_codes holds {code}, which also means success"),
                "set quarantine_codes without it; the default is [413, 422]",
            )),
            None => Ok(()),
        }
    }

    fn check_impact(&self) -> Result<()> {
        let Some(impact) = &self.impact else { return Ok(()) };
        let plain = super::impact::fill(impact, 0);
        if impact.trim().is_empty()
            || impact.len() > limits::LABEL_BYTES
            || plain.contains(|c: char| c.is_control() || c == '{' || c == '}')
        {
            return Err(Error::invalid(
                "impact cannot be used in an alert",
                format!(
                    "write one line of at most {} bytes, with no field but {{count}} and {{one|many}}",
                    limits::LABEL_BYTES
                ),
            ));
        }
        Ok(())
    }
}

fn check_span(setting: &str, span: Duration, longest: Duration) -> Result<()> {
    if (Duration::from_millis(1)..=longest).contains(&span) {
        return Ok(());
    }
    Err(Error::invalid(format!("{setting} is {}", Period(span)), format!("use 1ms to {}", Period(longest))))
}
