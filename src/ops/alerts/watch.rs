//! The alerts that follow from what the file holds: age, depth, quarantine, an endpoint away, a source gone silent.

use std::time::Duration;

use super::{Alert, AlertRules, Concern, ledger};
use crate::Result;
use crate::clock;
use crate::ops::report::Reporter;
use crate::ops::report::site::Site;
use crate::ops::status::backlog::Survey;
use crate::ops::status::{Backlog, SourceStatus};
use crate::ops::words::{count, in_words, span};

const OLDEST_AGE: &str = "oldest_age";
const BACKLOG: &str = "backlog";
const QUARANTINE: &str = "quarantine";
const AWAY: &str = "endpoint_away";
const SILENT: &str = "source_silent";

/// Which alerts are open, and which of this module's kinds ought to be.
pub(crate) struct Watch {
    pub(crate) open: Vec<Alert>,
    pub(crate) concerns: Vec<Concern>,
    rules: AlertRules,
}

/// The alerts as they stand now, whether or not chores are running.
pub(crate) fn present(reporter: &Reporter<'_>, survey: &Survey, sources: &[SourceStatus]) -> Result<Vec<Alert>> {
    let Watch { open, concerns, .. } = Watch::over(reporter, survey, sources)?;
    let watched = concerns.into_iter().map(|concern| {
        let fired_at = open.iter().find(|alert| concern.is(alert)).and_then(|alert| alert.fired_at);
        let Concern { kind, subject, message, next } = concern;
        Alert { kind: kind.to_owned(), subject, message, next, fired_at, resolved_at: None }
    });
    Ok(watched.chain(open.iter().filter(|alert| !is_watched(alert)).cloned()).collect())
}

/// The other kinds are raised and resolved by their own chores.
fn is_watched(alert: &Alert) -> bool {
    [OLDEST_AGE, BACKLOG, QUARANTINE, AWAY, SILENT].contains(&alert.kind.as_str())
}

impl Watch {
    pub(crate) fn over(reporter: &Reporter<'_>, survey: &Survey, sources: &[SourceStatus]) -> Result<Self> {
        let Reporter { connection, now, .. } = *reporter;
        let mut watch =
            Self { open: ledger::open(connection)?, concerns: Vec::new(), rules: AlertRules::load(connection)? };
        let backlogs = survey.by_endpoint();
        for site in reporter.sites.values() {
            watch.endpoint(site, &backlogs.get(site.name.as_str()).copied().unwrap_or_default(), now);
        }
        let mut installed = connection.prepare_cached("SELECT min(created_at) FROM sealpost_origins")?;
        let installed_at = installed.query_row([], |row| row.get(0))?;
        for source in sources {
            watch.source(source, installed_at, now);
        }
        Ok(watch)
    }

    /// The concerns that have no open alert.
    pub(crate) fn new_concerns(&self) -> impl Iterator<Item = &Concern> {
        self.concerns.iter().filter(|concern| !self.open.iter().any(|alert| concern.is(alert)))
    }

    /// The open alerts whose cause is gone.
    pub(crate) fn ended(&self) -> impl Iterator<Item = &Alert> {
        self.open.iter().filter(|alert| is_watched(alert) && !self.concerns.iter().any(|concern| concern.is(alert)))
    }

    fn endpoint(&mut self, site: &Site, backlog: &Backlog, now: i64) {
        let name = &site.name;
        let subject = format!("endpoint {name}");
        let impact = site.endpoint.as_ref().and_then(|endpoint| endpoint.settings.impact.as_deref());
        // A quarantined order lacks its reservation as much as a waiting one does.
        let missing = backlog.due() + backlog.quarantined;
        let impact = impact.filter(|_| missing > 0).map(|impact| impact.replace("{count}", &missing.to_string()));
        let lead = impact.as_ref().map(|impact| format!("{impact}: ")).unwrap_or_default();
        if let Some(since) = site.away_since.filter(|_| site.paused_at.is_none()) {
            let cause = site.last_error.as_deref().unwrap_or("it does not answer");
            let message = format!("{lead}{name} has been away for {} ({cause})", span(since, now));
            self.concerns.push(Concern::new(AWAY, &subject, message, format!("sealpost endpoint test {name}")));
        }
        if backlog.quarantined > 0 {
            let message = format!("{lead}{name} has {} in quarantine", count(backlog.quarantined, "event"));
            self.concerns.push(Concern::new(QUARANTINE, &subject, message, "sealpost quarantine list"));
        }
        let waiting = impact.unwrap_or_else(|| format!("{name} has {} waiting", count(backlog.due(), "event")));
        let next = match site.paused_at {
            Some(_) => format!("sealpost endpoint resume {name}"),
            None => "sealpost status".to_owned(),
        };
        self.queue(&subject, (backlog.due(), backlog.oldest_pending_seconds), &waiting, &next);
    }

    fn source(&mut self, source: &SourceStatus, installed_at: i64, now: i64) {
        let SourceStatus { name, figures, .. } = source;
        let subject = format!("source {name}");
        let list = format!("sealpost inbox list --source {name}");
        let heard_at = figures.last_received_at.map_or(installed_at, |at| at.0);
        if self.rules.silence.get(name).is_some_and(|longest| clock::duration(now - heard_at) >= longest.0) {
            let message = format!("{name} has sent nothing for {}", span(heard_at, now));
            self.concerns.push(Concern::new(SILENT, &subject, message, &list));
        }
        if figures.quarantined > 0 {
            let message = format!("{name} has {} in quarantine", count(figures.quarantined, "message"));
            self.concerns.push(Concern::new(QUARANTINE, &subject, message, format!("{list} --status quarantined")));
        }
        let waiting = format!("{name} has {} waiting for a handler", count(figures.pending, "message"));
        self.queue(&subject, (figures.pending, figures.oldest_pending_seconds), &waiting, &list);
    }

    fn queue(&mut self, subject: &str, (depth, seconds): (u64, f64), waiting: &str, next: &str) {
        let message = format!("{waiting}, the oldest for {}", in_words(Duration::from_secs_f64(seconds)));
        let measures = [
            (OLDEST_AGE, seconds, self.rules.oldest_age.0.as_secs_f64()),
            (BACKLOG, depth as f64, self.rules.backlog as f64),
        ];
        for (kind, value, limit) in measures {
            let concern = Concern::new(kind, subject, &message, next);
            // An open alert lasts until half its limit, so that a figure that hovers there fires once.
            let limit = if self.open.iter().any(|alert| concern.is(alert)) { limit / 2.0 } else { limit };
            if value >= limit {
                self.concerns.push(concern);
            }
        }
    }
}
