//! Emits each schedule's events as they come due.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::progress::{self, Step, Window};
use super::timing::Timing;
use super::{Schedule, payload};
use crate::clock::{self, Millis};
use crate::probe::kill_point;
use crate::tables::role::FileRole;
use crate::tables::schedules::{self, ScheduleRow};
use crate::{ChoresBuilder, Error, Event, Result, Store, limits};

impl ChoresBuilder {
    /// Emits these schedules' events, in place of any given before. Any number of programs may run one schedule.
    pub fn schedules(self, given: impl IntoIterator<Item = Schedule>) -> Self {
        let mut names = BTreeSet::new();
        let runner = |schedule: Schedule| match names.insert(schedule.name.clone()) {
            true => Ok(Runner { timing: schedule.timing()?, schedule, is_set: false, quiet: 0..0 }),
            false => Err(Error::invalid(format!("{} is given twice", schedule.label()), "give each its own name")),
        };
        match given.into_iter().map(runner).collect::<Result<Vec<_>>>() {
            Ok(runners) => self.with("schedules", chore(runners)),
            Err(error) => self.failing(error),
        }
    }
}

fn chore(mut runners: Vec<Runner>) -> impl FnMut(&Store) -> Result<Duration> {
    let mut has_started = false;
    move |store| {
        if !has_started {
            // Nothing else would end the alert of a schedule that was taken out of the config.
            for (name, _) in store.read(schedules::failing)? {
                if runners.iter().all(|runner| runner.schedule.name != name) {
                    store.write_in_background(|tx| schedules::set_error(tx, &name, None))?;
                }
            }
            has_started = true;
        }
        for runner in runners.iter_mut().filter(|runner| !runner.quiet.contains(&store.now())) {
            runner.run(store)?;
        }
        // The clock may step at any moment, so no wait is long.
        let wait =
            |runner: &Runner| clock::duration(runner.quiet.end.saturating_sub(store.now())).min(limits::CHORE_POLL);
        Ok(runners.iter().map(wait).min().unwrap_or(limits::LONGEST_WAIT))
    }
}

struct Runner {
    schedule: Schedule,
    timing: Timing,
    /// This process has put its timing in the file. It does so once, so that two that disagree do not take turns.
    is_set: bool,
    /// While the clock is in this range, there is nothing to do.
    quiet: Range<Millis>,
}

impl Runner {
    fn run(&mut self, store: &Store) -> Result<()> {
        let (now, name) = (store.now(), &self.schedule.name);
        let mut until = self.timing.after(now).unwrap_or(Millis::MAX);
        if store.role()? != FileRole::Retired
            && let Err(error) = self.advance(store, now)
        {
            let error = Some(error.one_line());
            if store.read(|file| schedules::load(file, name))?.is_none_or(|row| row.error != error) {
                store.write_in_background(|tx| schedules::set_error(tx, name, error.as_deref()))?;
            }
            until = until.min(now + clock::millis(limits::CHORE_RETRY));
        }
        (self.is_set, self.quiet) = (true, now..until);
        Ok(())
    }

    fn advance(&self, store: &Store, now: Millis) -> Result<()> {
        let (Schedule { name, query, .. }, timing) = (&self.schedule, self.schedule.timing_text());
        let seen = store.read(|file| schedules::load(file, name))?;
        let mut row = match seen.clone() {
            Some(row) if self.is_set || row.timing == timing => ScheduleRow { error: None, ..row },
            Some(row) => ScheduleRow { timing, set_at: now, error: None, ..row },
            None => {
                let salt = store.random().id(now);
                ScheduleRow { salt, timing, set_at: now, runs: Vec::new(), fired_for: None, error: None }
            }
        };
        let mut event = None;
        match progress::step(&row, &self.timing, now) {
            Step::Wait => {}
            Step::Begin(time) => progress::add(&mut row, &self.timing, time),
            Step::Fire(window) => {
                // The query may take long, so it runs before the write lock is taken.
                let payload = store.read(|file| payload::payload(file, query.as_deref(), window))?;
                let id = Some(event_id(&row.salt, name, window));
                event = Some(Event { id, ..Event::from_json(&self.schedule.event_type, payload) });
                row.fired_for = Some(window.due_at);
                progress::add(&mut row, &self.timing, window.due_at);
            }
        }
        if seen.as_ref() == Some(&row) {
            return Ok(());
        }
        let is_saved = store.write_in_background(|tx| {
            if schedules::load(tx, name)? != seen {
                return Ok(false);
            }
            event.map(|event| tx.emit(event)).transpose()?;
            kill_point!(Schedule);
            schedules::save(tx, name, &row).map(|()| true)
        })?;
        // Otherwise another program has come between, and what it did decides.
        if is_saved { Ok(()) } else { self.advance(store, store.now()) }
    }
}

/// A UUIDv7 of its due time, which a restored file gives again.
fn event_id(salt: &str, name: &str, Window { due_at, .. }: Window) -> String {
    let digest = Sha256::digest(format!("{salt}\n{name}\n{due_at}"));
    let id =
        uuid::Builder::from_unix_timestamp_millis(due_at.max(0).unsigned_abs(), &std::array::from_fn(|at| digest[at]));
    id.into_uuid().to_string()
}
