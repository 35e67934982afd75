//! A look at all that sealpost relies on.

use std::path::Path;

use rusqlite::Connection;
use serde::Serialize;

use super::damage;
use crate::clock::{self, Millis};
use crate::ops::alerts::AlertRules;
use crate::ops::retention::timeline::Timeline;
use crate::store::drift::Drift;
use crate::store::{migrate, schema};
use crate::tables::{certificates, file};
use crate::{Error, Result, Source, Store, Verifier, limits, text, transport};

/// The start of 2025. No clock that is right shows less.
const EARLIEST_DATE: Millis = 1_735_689_600_000;
/// A little under a year, so that a wrong year counts.
const CLOCK_JUMP_DAYS: u64 = 300;

/// One thing that [`Store::doctor`] looked at.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Checkup {
    /// `integrity`, `settings`, `disk`, `clock`, `secrets` or `triggers`.
    pub check: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// What was found.
    pub detail: String,
    /// What to do about it.
    pub next: Option<String>,
}

/// How much a [`Checkup`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// All is well.
    Ok,
    /// It works, and may be meant, but is worth knowing.
    Note,
    /// It needs a person.
    Problem,
}

/// What one check found, each with its severity, detail and next step. Empty if all is well.
type Remarks = Vec<(Severity, String, String)>;

fn problem(detail: impl Into<String>, next: impl Into<String>) -> (Severity, String, String) {
    (Severity::Problem, detail.into(), next.into())
}

fn note(detail: impl Into<String>, next: impl Into<String>) -> (Severity, String, String) {
    (Severity::Note, detail.into(), next.into())
}

fn failure(error: Error) -> (Severity, String, String) {
    let message = error.to_string();
    let (detail, next) = message.split_once("\n  ").unwrap_or((&message, "see the other findings"));
    problem(detail, next)
}

impl Store {
    /// Checks the file, its settings, the disk, the clock, the triggers, and the secrets of the endpoints and of
    /// `sources`. It reads the whole file, changes nothing and sends nothing.
    pub fn doctor<'a>(&self, sources: impl IntoIterator<Item = &'a Source>) -> Vec<Checkup> {
        // The checks that read sealpost's tables could only repeat that they are gone.
        if let Err(lost @ Error::File { .. }) = self.read(|connection| check_tables(connection, self.path())) {
            let (severity, detail, next) = failure(lost);
            return vec![Checkup { check: "triggers", severity, detail, next: Some(next) }];
        }
        let checks = [
            ("integrity", "SQLite finds no damage", self.read(integrity)),
            ("settings", "the WAL is on, each commit is synced, and the file is private", settings(self)),
            ("disk", "there is room", disk(self)),
            ("clock", "it agrees with the times in the file", self.read(|file| clock_faults(self, file))),
            ("secrets", "every secret and certificate can be read", secrets(self, sources)),
            ("triggers", "every table, view and trigger is in place", triggers(self)),
        ];
        let mut findings = Vec::new();
        for (check, all_well, remarks) in checks {
            // Damage can fail any check, and must not hide the others.
            let remarks = remarks.unwrap_or_else(|error| vec![failure(error)]);
            if remarks.is_empty() {
                findings.push(Checkup { check, severity: Severity::Ok, detail: all_well.to_owned(), next: None });
            }
            for (severity, detail, next) in remarks {
                findings.push(Checkup { check, severity, detail, next: Some(next) });
            }
        }
        findings
    }
}

/// Fails if the file has lost one of sealpost's tables or columns.
pub(super) fn check_tables(connection: &Connection, path: &Path) -> Result<()> {
    Drift::find(connection, migrate::format(connection, path)?)?.check_nothing_lost(path)
}

fn integrity(connection: &Connection) -> Result<Remarks> {
    let next = "stop all programs, and put the last backup in its place with `sealpost restore`";
    Ok(Vec::from_iter(damage(connection)?.map(|damage| problem(format!("the file is damaged: {damage}"), next))))
}

fn settings(store: &Store) -> Result<Remarks> {
    const FULL: i64 = 2;
    store.check_file()?;
    let mut remarks = Vec::new();
    if store.connect()?.pragma_query_value(None, "synchronous", |row| row.get::<_, i64>(0))? < FULL {
        remarks.push(note("commits are not synced, so a power cut can lose them", "leave out `relaxed_durability`"));
    }
    #[cfg(unix)]
    if store.path().metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o006 != 0) {
        let next = format!("chmod o-rw {}*", crate::ops::words::shell_word(&store.path().to_string_lossy()));
        remarks.push(note("every user of this machine has access to the file, and so to its payloads", next));
    }
    if store.role()?.hindrance().is_some() {
        remarks.extend(store.check_live().err().map(failure));
    }
    // A file of format 1 has no such table, and no pause.
    if store.read(crate::tables::pause::is_on).unwrap_or(false) {
        remarks.push(note("all sending is paused", "sealpost resume"));
    }
    // The check of the secrets reports it if the endpoints cannot be read.
    for (first, second) in transport::endpoints_sharing_keys(&store.endpoints().unwrap_or_default()) {
        let detail = format!(
            "endpoints {first:?} and {second:?} can send one event to one account under one key, \
             and the second copy may be taken for a repeat"
        );
        remarks.push(note(detail, format!("once {second:?} has no backlog, give it `own_idempotency_key = true`")));
    }
    Ok(remarks)
}

/// The room on the file's disk. `None` on a system where it is not checked.
pub(in crate::ops) fn free_bytes(path: &Path) -> Result<Option<u64>> {
    #[cfg(unix)]
    let free =
        rustix::fs::statvfs(path).map(|disk| Some(disk.f_bavail.saturating_mul(disk.f_frsize))).map_err(Into::into);
    #[cfg(not(unix))]
    let free = path.metadata().map(|_| None);
    free.map_err(|error| Error::io("cannot tell the free disk space", error))
}

fn disk(store: &Store) -> Result<Remarks> {
    let Some(free) = free_bytes(store.path())? else {
        return Ok(vec![note("free space is not checked on this system", "look at the drive's properties")]);
    };
    let file = store.path().metadata().map_err(|error| Error::io("cannot tell the file's size", error))?;
    Ok(room(free, file.len(), store.read(AlertRules::load)?.free_bytes))
}

fn room(free: u64, file: u64, wanted: u64) -> Remarks {
    let detail = format!("{} MiB are free, and the file has {} MiB", free >> 20, file >> 20);
    if free < wanted {
        vec![problem(detail, "free some space, or shorten the retention")]
    } else if free / 2 < file {
        vec![note(detail, "`erase` needs twice the file's size free, and a backup once")]
    } else {
        Vec::new()
    }
}

fn clock_faults(store: &Store, connection: &Connection) -> Result<Remarks> {
    const SET_IT: &str = "set the clock, and turn on time synchronisation";
    let timeline = Timeline::read(connection, store.clock(), limits::LONGEST_SILENCE)?;
    let newest = file::newest_event_time(connection)?.unwrap_or(timeline.last().at);
    let (now, days) = (store.now(), timeline.uncounted().as_secs() / 86_400);
    let shows = format!("the clock shows {}", clock::rfc3339(now));
    Ok(Vec::from_iter(if now < EARLIEST_DATE {
        Some(problem(format!("{shows}, which is long past"), SET_IT))
    } else if clock::duration(newest - now) > limits::CLOCK_SKEW {
        Some(problem(format!("{shows}, before the file's last entry at {}", clock::rfc3339(newest)), SET_IT))
    } else if days > 0 {
        let detail = format!("{shows}, and has moved {} with nothing to confirm it", text::counted(days, "day"));
        let is_jump = days > CLOCK_JUMP_DAYS && timeline.last().at >= EARLIEST_DATE;
        let next = "set the clock if it is wrong; if it is right, `sealpost prune` takes note of it";
        Some(if is_jump { problem(detail, next) } else { note(detail, next) })
    } else {
        None
    }))
}

fn secrets<'a>(store: &Store, sources: impl IntoIterator<Item = &'a Source>) -> Result<Remarks> {
    let endpoints = store.endpoints()?;
    let of_sources = sources.into_iter().filter_map(|source| Verifier::new(source).err());
    Ok(endpoints
        .iter()
        .filter_map(|endpoint| transport::check(endpoint).err())
        .chain(of_sources)
        .map(failure)
        .chain(store.read(|connection| port_certificates(store, connection))?)
        .collect())
}

/// What the servers have reported. Format 1 has no table for it.
fn port_certificates(store: &Store, connection: &Connection) -> Result<Remarks> {
    if migrate::format(connection, store.path())? < schema::CURRENT {
        return Ok(Vec::new());
    }
    let ports = certificates::served(connection, store.now())?.into_iter();
    Ok(ports
        .filter_map(|it| Some(problem(format!("port {}: {}", it.listen, it.problem?), "sealpost status")))
        .collect())
}

fn triggers(store: &Store) -> Result<Remarks> {
    let format = store.read(|connection| migrate::format(connection, store.path()))?;
    let findings = store.read(|connection| Ok(Drift::find(connection, format)?.describe()))?;
    if !findings.is_empty() && !store.read(|connection| migrate::was_opened(connection, format)).unwrap_or(false) {
        let detail = "the file was made from SQL, and lacks what sealpost adds when it first opens one";
        return Ok(vec![note(detail, "`sealpost init` completes it")]);
    }
    let next = "`sealpost init` puts it back; make your migration tool ignore names that start with sealpost_";
    let mut remarks: Remarks = findings.into_iter().map(|finding| problem(finding, next)).collect();
    if format < schema::CURRENT {
        let detail = format!("the file is in format {format}, so its captures were not checked");
        remarks.push(note(
            detail,
            format!("take a backup; `sealpost init` then migrates it to format {}", schema::CURRENT),
        ));
        return Ok(remarks);
    }
    for capture in store.captures()? {
        let about = format!("the capture of table {:?}", capture.table);
        if let Some(found) = capture.problem {
            let next = "`sealpost capture resume` puts triggers back, and `sealpost capture add` takes new columns";
            remarks.push(problem(format!("{about}: {found}"), next));
        } else if let Some(since) = capture.suspended_at {
            remarks.push(note(format!("{about} is suspended since {since}"), "`sealpost capture resume` ends that"));
        }
    }
    Ok(remarks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn little_room_is_a_problem_and_too_little_for_an_erasure_a_note() {
        let severity =
            |free_mib: u64, file_mib: u64| room(free_mib << 20, file_mib << 20, 100 << 20).pop().map(|remark| remark.0);
        assert_eq!(severity(99, 1), Some(Severity::Problem));
        assert_eq!(severity(900, 500), Some(Severity::Note));
        assert_eq!(severity(900, 400), None);
    }
}
