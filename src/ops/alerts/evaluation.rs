//! The alerts that follow from what the file holds: age, depth, quarantine, an endpoint away, a source gone silent or
//! back in time, a certificate.

use std::time::Duration;

use super::rules::AlertRules;
use super::{certificates, peers};
use crate::ops::backlog::Backlogs;
use crate::ops::report::{EndpointInfo, Reporter};
use crate::ops::words::{count, in_words, shell_word, span};
use crate::outbox::endpoint::impact;
use crate::tables::alerts::{self, Alert, AlertKind, Concern};
use crate::tables::contracts::{self, BreachTotal};
use crate::tables::reports::sources::SourceStatus;
use crate::tables::reports::status::{self, Backlog};
use crate::tables::{endpoints, grants, schedules, senders};
use crate::{Result, clock, limits};

/// Which alerts are open, and which of this module's kinds ought to be.
pub(crate) struct Evaluation {
    pub(crate) open: Vec<Alert>,
    pub(crate) concerns: Vec<Concern>,
    rules: AlertRules,
}

/// The alerts as they stand now, whether or not chores are running.
pub(crate) fn present(reporter: &Reporter<'_>, outbox: &Backlogs, sources: &[SourceStatus]) -> Result<Vec<Alert>> {
    let Evaluation { open, concerns, .. } = Evaluation::new(reporter, outbox, sources)?;
    let evaluated = concerns.into_iter().map(|concern| {
        let fired_at = open.iter().find(|alert| concern.is(alert)).and_then(|alert| alert.fired_at);
        let Concern { kind, subject, message, next } = concern;
        Alert { kind: kind.as_str().to_owned(), subject, message, next, fired_at, resolved_at: None }
    });
    Ok(evaluated.chain(open.iter().filter(|alert| !is_evaluated(alert)).cloned()).collect())
}

/// The other kinds are raised and resolved by their own chores.
fn is_evaluated(alert: &Alert) -> bool {
    use AlertKind::{Capture, ChoreFailed, Disk, Reconciliation, Wal};
    !matches!(alert.kind(), None | Some(Wal | Disk | ChoreFailed | Capture | Reconciliation))
}

impl Evaluation {
    pub(crate) fn new(reporter: &Reporter<'_>, outbox: &Backlogs, sources: &[SourceStatus]) -> Result<Self> {
        let Reporter { connection, now, .. } = *reporter;
        let mut evaluation =
            Self { open: alerts::open(connection)?, concerns: Vec::new(), rules: AlertRules::load(connection)? };
        if let Some((problem, next)) = reporter.role.hindrance() {
            evaluation.add(AlertKind::NotLive, "file", format!("this file {problem}"), next);
        }
        let backlogs = outbox.by_endpoint();
        let left = endpoints::left_config(connection)?;
        for info in reporter.endpoints.values() {
            let backlog = backlogs.get(info.row.name.as_str()).copied().unwrap_or_default();
            evaluation.endpoint(info, &backlog, left.contains(&info.row.name), reporter);
        }
        for name in grants::refused(connection)? {
            let message = format!("{name}'s refresh token is refused; sign in again, and give it the new one");
            evaluation.add(
                AlertKind::SignInNeeded,
                &format!("endpoint {name}"),
                message,
                &format!("sealpost endpoint test {name}"),
            );
        }
        let waiting = format!("{} yet to be routed", count(outbox.unjudged.due(), "event is|events are"));
        evaluation.queue(
            "outbox",
            (outbox.unjudged.due(), outbox.unjudged.oldest_pending_seconds),
            &waiting,
            "sealpost serve",
        );
        let installed_at = status::installed_at(connection)?;
        for source in sources {
            evaluation.source(source, installed_at, now);
        }
        for (source, origin) in senders::rewound(connection, now, clock::millis(limits::REWIND_ALERT))? {
            let message = format!(
                "a sender of {source} (origin {origin}) gives sequences again, so its file was put back from a disk \
                 image or copied; its events are handled here, and it needs a new origin: run the command on that sender"
            );
            evaluation.add(AlertKind::SenderRewound, &format!("source {source}"), message, "sealpost new-origin");
        }
        for certificate in crate::tables::certificates::served(connection, now)? {
            evaluation.concerns.extend(certificates::concerns(&certificate, now));
        }
        evaluation.concerns.extend(peers::concerns(connection, &evaluation.rules, now)?);
        for (name, error) in schedules::failing(connection)? {
            let (subject, next) = (format!("schedule {name}"), format!("sealpost schedule preview {name}"));
            evaluation.add(AlertKind::ScheduleFailed, &subject, format!("{subject} emits nothing: {error}"), &next);
        }
        for total in contracts::breach_totals(connection)? {
            evaluation.breach(&total, now);
        }
        Ok(evaluation)
    }

    /// The concerns that have no open alert.
    pub(crate) fn new_concerns(&self) -> impl Iterator<Item = &Concern> {
        self.concerns.iter().filter(|concern| !self.open.iter().any(|alert| concern.is(alert)))
    }

    /// The open alerts whose cause is gone.
    pub(crate) fn ended(&self) -> impl Iterator<Item = &Alert> {
        self.open.iter().filter(|alert| is_evaluated(alert) && !self.concerns.iter().any(|concern| concern.is(alert)))
    }

    fn add(&mut self, kind: AlertKind, subject: &str, message: String, next: &str) {
        self.concerns.push(Concern::new(kind, subject, message, next));
    }

    fn endpoint(&mut self, info: &EndpointInfo, backlog: &Backlog, has_left: bool, reporter: &Reporter<'_>) {
        let (name, now) = (&info.row.name, reporter.now);
        let subject = format!("endpoint {name}");
        let impact = info.endpoint.as_ref().and_then(|endpoint| endpoint.settings.impact.as_deref());
        // The impact counts every event that has not arrived, so the quarantined ones too.
        let missing = backlog.due() + backlog.quarantined;
        let impact = impact.filter(|_| missing > 0).map(|impact| impact::fill(impact, missing));
        let lead = impact.as_ref().map(|impact| format!("{impact}: ")).unwrap_or_default();
        if let Some(since) = info.row.away_since.filter(|_| info.row.paused_at.is_none()) {
            let cause = info.row.last_error.as_deref().unwrap_or("it does not answer");
            let message = format!("{lead}{name} has been away for {} ({cause})", span(since, now));
            self.add(AlertKind::EndpointAway, &subject, message, &format!("sealpost endpoint test {name}"));
        }
        if backlog.quarantined > 0 {
            let message = format!("{lead}{name} has {} in quarantine", count(backlog.quarantined, "event"));
            self.add(AlertKind::Quarantine, &subject, message, "sealpost quarantine list");
        }
        let mut waiting = impact.unwrap_or_else(|| format!("{name} has {} waiting", count(backlog.due(), "event")));
        waiting.extend(reporter.paused.as_ref().map(|_| " while all sending is paused"));
        let next = match info.row.paused_at {
            Some(_) if has_left => format!("sealpost endpoint remove {name}"),
            Some(_) => format!("sealpost endpoint resume {name}"),
            None if reporter.paused.is_some() => "sealpost resume".to_owned(),
            None => "sealpost status".to_owned(),
        };
        if has_left {
            let message = format!(
                "{name} has left the config, so it is paused and collects events; put it back, rename it or remove it"
            );
            self.add(AlertKind::EndpointLeft, &subject, message, &next);
        }
        self.queue(&subject, (backlog.due(), backlog.oldest_pending_seconds), &waiting, &next);
    }

    /// A type has one alert, in the words of the first total that is given for it.
    fn breach(&mut self, total: &BreachTotal, now: i64) {
        let BreachTotal { event_type, version, owner, last_rule, .. } = total;
        let subject = format!("contract {event_type}");
        if clock::duration(now - total.last_at) < limits::BREACH_ALERT
            && !self.concerns.iter().any(|concern| concern.subject == subject)
        {
            let message = format!("{event_type} version {version} broke the contract that {owner} owns: {last_rule}");
            self.add(
                AlertKind::ContractBreach,
                &subject,
                message,
                &format!("sealpost events --breach --type={}", shell_word(event_type)),
            );
        }
    }

    fn source(&mut self, source: &SourceStatus, installed_at: i64, now: i64) {
        let SourceStatus { name, figures, .. } = source;
        let subject = format!("source {name}");
        let list = format!("sealpost inbox list --source {name}");
        let heard_at = figures.last_received_at.map_or(installed_at, |at| at.0);
        if self.rules.silence.get(name).is_some_and(|longest| clock::duration(now - heard_at) >= longest.0) {
            let message = format!("{name} has sent nothing for {}", span(heard_at, now));
            self.add(AlertKind::SourceSilent, &subject, message, &list);
        }
        if figures.quarantined > 0 {
            let message = format!("{name} has {} in quarantine", count(figures.quarantined, "message"));
            self.add(AlertKind::Quarantine, &subject, message, &format!("{list} --status quarantined"));
        }
        let waiting = format!("{name} has {} waiting for a handler", count(figures.pending, "message"));
        self.queue(&subject, (figures.pending, figures.oldest_pending_seconds), &waiting, &list);
    }

    fn queue(&mut self, subject: &str, (depth, seconds): (u64, f64), waiting: &str, next: &str) {
        let message = format!("{waiting}, the oldest for {}", in_words(Duration::from_secs_f64(seconds)));
        let measures = [
            (AlertKind::OldestAge, seconds, self.rules.oldest_age.0.as_secs_f64()),
            (AlertKind::Backlog, depth as f64, self.rules.backlog as f64),
        ];
        for (kind, value, limit) in measures {
            let concern = Concern::new(kind, subject, &message, next);
            // An open alert lasts until half its limit, so that a figure that hovers there fires once.
            let is_open = self.open.iter().any(|alert| concern.is(alert));
            let limit = if is_open { limit / 2.0 } else { limit };
            let is_burst = kind == AlertKind::Backlog && !is_open && seconds < limits::BURST_TIME.as_secs_f64();
            if value >= limit && !is_burst {
                self.concerns.push(concern);
            }
        }
    }
}
