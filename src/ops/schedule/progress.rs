//! Which of a schedule's times is due, given those that are done with. It does no I/O.
//!
//! The last time alone would not do: one from a clock that was years ahead would silence the schedule. So all are kept,
//! as runs of times with none missed between them.

use super::timing::Timing;
use crate::clock::Millis;
use crate::limits;
use crate::tables::schedules::ScheduleRow;

/// The stretch of time that one event covers.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Window {
    pub(super) since: Millis,
    pub(super) due_at: Millis,
}

pub(super) enum Step {
    Wait,
    /// It has no past to go on from, so this time counts as done with, and the next fires.
    Begin(Millis),
    Fire(Window),
}

pub(super) fn step(row: &ScheduleRow, timing: &Timing, now: Millis) -> Step {
    let Some(due_at) = timing.until(now) else { return Step::Wait };
    match since(row, timing, now) {
        _ if row.runs.iter().any(|(first, last)| (*first..=*last).contains(&due_at)) => Step::Wait,
        None => Step::Begin(due_at),
        Some(since) if since >= due_at || (due_at..=now).contains(&row.set_at) => Step::Wait,
        Some(since) => Step::Fire(Window { since, due_at }),
    }
}

/// Where the next event's window starts: at the last time that is not in the future.
pub(super) fn since(row: &ScheduleRow, timing: &Timing, now: Millis) -> Option<Millis> {
    let past = row.runs.iter().enumerate().filter(|(_, (_, last))| *last <= now);
    let (place, &(first, last)) = past.max_by_key(|(_, (_, last))| *last)?;
    // A run that a later one has caught up with fired early, by a clock that was ahead, and its hours are still to tell.
    let has_caught_up = |end: &Millis| *end < first && timing.after(*end).is_some_and(|next| next >= first);
    Some(row.runs[place + 1..].iter().map(|(_, end)| *end).find(has_caught_up).unwrap_or(last))
}

/// Notes that this time is done with.
pub(super) fn add(row: &mut ScheduleRow, timing: &Timing, time: Millis) {
    let previous = timing.until(time - 1);
    let before = row.runs.iter().position(|(_, last)| Some(*last) == previous);
    let first = before.map_or(time, |place| row.runs.remove(place).0);
    row.runs.push((first, time));
    row.runs.drain(..row.runs.len().saturating_sub(limits::SCHEDULE_RUNS));
}
