//! Events that are emitted at the times of a cron expression.

mod chore;
mod payload;
mod progress;
mod timing;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use self::progress::{Step, Window};
use self::timing::Timing;
use super::Time;
use crate::outbox::rules;
use crate::tables::schedules;
use crate::{Error, Event, Result, Store, text};

/// Emits an event at each time of a cron expression, once, however many programs run it and restart.
///
/// The payload has `due_at`, `since` and, with a [`query`](Self::query), `rows`. Times that were missed become one event.
/// It also deserializes from a config's `[schedules.NAME]` table; give it its name with [`named`](Self::named).
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let store = sealpost::Store::open(folder.path().join("shop.db"))?;
/// let summary = sealpost::Schedule::new("summary", "30 23 * * *", "Europe/London", "day.closed")
///     .query("SELECT count(*) AS orders FROM orders WHERE created_at >= :since AND created_at < :due_at");
/// let chores = sealpost::Chores::builder(&store).schedules([summary]).start()?;
/// # chores.shutdown(std::time::Duration::from_secs(60))?;
/// # Ok::<(), sealpost::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with cron, timezone and type")]
#[must_use]
pub struct Schedule {
    #[serde(skip)]
    name: String,
    cron: String,
    timezone: String,
    #[serde(rename = "type")]
    event_type: String,
    query: Option<String>,
}

/// How far a schedule has come.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ScheduleStatus {
    /// Its name.
    pub name: String,
    /// Its cron expression.
    pub cron: String,
    /// Its time zone.
    pub timezone: String,
    /// The type of its events.
    #[serde(rename = "type")]
    pub event_type: String,
    /// The `due_at` of its latest event.
    pub last: Option<Time>,
    /// That of its next. It is in the past while that event is overdue.
    pub next: Option<Time>,
    /// Why that event cannot be emitted.
    pub error: Option<String>,
}

/// The event that a schedule would emit next, with the rows as they are now.
#[derive(Serialize)]
#[non_exhaustive]
pub struct SchedulePreview {
    /// Its type.
    #[serde(rename = "type")]
    pub event_type: String,
    /// Its payload.
    pub data: Box<RawValue>,
}

crate::secret::debug_fields!(SchedulePreview: event_type);

impl Schedule {
    /// `cron` has five fields, or six with the seconds in front. `timezone` is an IANA name, such as `Europe/London`.
    pub fn new(
        name: impl Into<String>,
        cron: impl Into<String>,
        timezone: impl Into<String>,
        event_type: impl Into<String>,
    ) -> Self {
        Self {
            name: name.into(),
            cron: cron.into(),
            timezone: timezone.into(),
            event_type: event_type.into(),
            query: None,
        }
    }

    /// A `SELECT` whose rows go into the payload. It may use `:since` and `:due_at`, which are UTC as `datetime()` writes it.
    /// While it fails, nothing is emitted and an alert is open.
    pub fn query(mut self, sql: impl Into<String>) -> Self {
        self.query = Some(sql.into());
        self
    }

    /// Sets the name.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Checks all but the query, whose tables may come later.
    ///
    /// # Errors
    /// [`Error::Invalid`] names the setting that cannot work.
    pub fn check(&self) -> Result<()> {
        self.timing().map(drop)
    }

    fn timing(&self) -> Result<Timing> {
        text::check_name("schedule", &self.name)?;
        let labels = rules::check_labels(&Event::from_json(&self.event_type, "")).map_err(|error| match error {
            Error::Refused { problem, hint } => Error::invalid(problem, hint),
            other => other,
        });
        labels.and_then(|()| Timing::new(&self.cron, &self.timezone)).map_err(|error| error.within(self.label()))
    }

    fn timing_text(&self) -> String {
        format!("{} {}", self.cron.split_whitespace().collect::<Vec<_>>().join(" "), self.timezone.trim())
    }

    fn label(&self) -> String {
        format!("schedule {:?}", self.name)
    }
}

impl Store {
    /// A schedule's last and next times.
    ///
    /// # Errors
    /// As [`Schedule::check`], or if the file cannot be read.
    pub fn schedule_status(&self, schedule: &Schedule) -> Result<ScheduleStatus> {
        let (row, next) = (self.read(|file| schedules::load(file, &schedule.name))?, self.next_window(schedule)?);
        let (last, error) = row.map(|row| (row.fired_for.map(Time), row.error)).unwrap_or_default();
        let Schedule { name, cron, timezone, event_type, .. } = schedule.clone();
        Ok(ScheduleStatus { name, cron, timezone, event_type, last, next: next.map(|it| Time(it.due_at)), error })
    }

    /// Runs a schedule's query for its next time, and emits nothing.
    ///
    /// # Errors
    /// [`Error::Invalid`] if a setting or the query fails, and [`Error::Refused`] if the event would be.
    pub fn preview_schedule(&self, schedule: &Schedule) -> Result<SchedulePreview> {
        let preview = || {
            let window =
                self.next_window(schedule)?.ok_or_else(|| Error::invalid("it has no next time", "check the clock"))?;
            let payload = self.read(|file| payload::payload(file, schedule.query.as_deref(), window))?;
            self.check_event(&Event::from_json(&schedule.event_type, &payload))?;
            let data =
                RawValue::from_string(payload).map_err(|error| Error::invalid(error.to_string(), "check its query"))?;
            Ok(SchedulePreview { event_type: schedule.event_type.clone(), data })
        };
        schedule.check().and_then(|()| preview().map_err(|error: Error| error.within(schedule.label())))
    }

    /// Checks a schedule's query against this file's tables, and does not run it.
    ///
    /// # Errors
    /// [`Error::Invalid`] if it could not run.
    pub fn check_schedule_query(&self, schedule: &Schedule) -> Result<()> {
        let Some(query) = &schedule.query else { return Ok(()) };
        self.read(|file| payload::check(file, query)).map_err(|error| error.within(schedule.label()))
    }

    fn next_window(&self, schedule: &Schedule) -> Result<Option<Window>> {
        let (timing, now) = (schedule.timing()?, self.now());
        let row = self.read(|file| schedules::load(file, &schedule.name))?;
        let unchanged = row.as_ref().filter(|row| row.timing == schedule.timing_text());
        if let Some(Step::Fire(overdue)) = unchanged.map(|row| progress::step(row, &timing, now)) {
            return Ok(Some(overdue));
        }
        // After the clock has stepped back, the next times may have fired already.
        let runs = row.as_ref().map_or(&[][..], |row| &row.runs);
        let mut next = timing.after(now);
        while let Some((_, last)) =
            runs.iter().find(|(first, last)| next.is_some_and(|it| (*first..=*last).contains(&it)))
        {
            next = timing.after(*last);
        }
        let since =
            row.zip(next).and_then(|(row, next)| progress::since(&row, &timing, next)).or_else(|| timing.until(now));
        Ok(since.zip(next).map(|(since, due_at)| Window { since, due_at }))
    }
}
