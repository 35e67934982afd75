//! Removing payloads from the file for good.

use std::fmt;

use rusqlite::Connection;
use serde::Serialize;

use super::{Fingerprint, words};
use crate::dispatch::route;
use crate::error::needs_the_application;
use crate::probe::kill_point;
use crate::tables::deliveries::{self, DeliveryState};
use crate::tables::selections::erasure::{Affected, Subject};
use crate::tables::{audit, batches, captures, events, messages, state};
use crate::{Actor, Error, Result, Store, Tx};

/// Whose payloads to erase. Each erasure rewrites the file, so name many in one.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Erasure {
    subjects: Vec<Subject>,
    cancel_backlog: bool,
    planned: Option<Fingerprint>,
}

impl Erasure {
    /// An erasure of nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds every event and inbox message of an aggregate.
    pub fn aggregate(self, aggregate_type: impl Into<String>, id: impl ToString) -> Self {
        self.with(Subject::Aggregate(aggregate_type.into(), id.to_string()))
    }

    /// Adds an event, with its original or its corrections, and the replies to them.
    pub fn event(self, id: impl Into<String>) -> Self {
        self.with(Subject::Event(id.into()))
    }

    /// Adds an inbox message, with the events that forwarded it.
    pub fn message(self, source: impl Into<String>, id: impl Into<String>) -> Self {
        self.with(Subject::Message(source.into(), id.into()))
    }

    /// Gives up on undelivered events and pending messages. Otherwise the erasure is refused if it meets one.
    pub fn cancel_backlog(self, cancel: bool) -> Self {
        Self { cancel_backlog: cancel, ..self }
    }

    /// Binds the erasure to a plan's [`fingerprint`](Erased::fingerprint). If it would reach other events or messages
    /// than were counted, it fails with [`Error::Changed`], since erasing a part of an aggregate would serve nobody.
    pub fn as_planned(self, fingerprint: impl Into<Option<Fingerprint>>) -> Self {
        Self { planned: fingerprint.into(), ..self }
    }

    fn with(mut self, subject: Subject) -> Self {
        self.subjects.push(subject);
        self
    }
}

/// What an erasure removed, or would remove.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Erased {
    /// Payloads of events.
    pub events: u64,
    /// Bodies of inbox messages and replies.
    pub messages: u64,
    /// Events that will now never reach some endpoint.
    pub cancelled_events: u64,
    /// Messages that will now never be handled.
    pub cancelled_messages: u64,
    /// What else a person should know.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What was counted, for [`Erasure::as_planned`].
    #[serde(skip)]
    pub fingerprint: Fingerprint,
}

impl Store {
    /// Removes payloads, bodies and response excerpts from the file and its WAL. Ids stay, so repeats are still known.
    ///
    /// It ends by rewriting the whole file with `VACUUM`, during which other writes wait. Backups and archives keep
    /// their copies.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if the file does not know one of the subjects. [`Error::Invalid`] if there are none, or if
    /// they have a backlog and [`Erasure::cancel_backlog`] is not set. [`Error::Timeout`] if the rows are cleared but
    /// the file could not be rewritten: it says what will finish the work.
    pub fn erase(&self, erasure: &Erasure, actor: &Actor) -> Result<Erased> {
        route::catch_up(self)?;
        let erased = self.write(|tx| {
            route::to_end(tx)?;
            let (affected, erased) = plan(tx, erasure)?;
            erased.fingerprint.check(erasure.planned)?;
            cancel_and_clear(tx, affected, actor)?;
            state::announce_change(tx)?;
            erasure.subjects.iter().try_for_each(|subject| audit::record(tx, actor, "erase", &subject.to_string()))?;
            Ok(erased)
        })?;
        kill_point!(Erasure);
        self.scrub().map_err(|cause| not_rewritten(&cause))?;
        Ok(erased)
    }

    /// For a restore: erases what this file has of these subjects. The audit log has them already.
    pub(super) fn erase_again(&self, erasures: &[(Vec<Subject>, Actor)]) -> Result<()> {
        for (subjects, actor) in erasures {
            self.write(|tx| {
                let mut affected = Affected::default();
                subjects.iter().try_for_each(|subject| affected.add(tx, subject).map(drop))?;
                while affected.add_copies(tx)? {}
                cancel_and_clear(tx, affected, actor)
            })?;
        }
        // A shop that is down needs its restore, and the rewrite can follow.
        if let Some(Err(cause)) = erasures.first().map(|_| self.scrub()) {
            tracing::warn!("erasures were repeated: {}", not_rewritten(&cause).one_line());
        }
        Ok(())
    }

    /// Makes the checks of [`erase`](Self::erase), and says what it would remove. An unrouted event counts as undelivered.
    ///
    /// # Errors
    ///
    /// Those of [`erase`](Self::erase), but for the rewrite.
    pub fn plan_erase(&self, erasure: &Erasure) -> Result<Erased> {
        self.read(|connection| Ok(plan(connection, erasure)?.1))
    }
}

fn not_rewritten(cause: &Error) -> Error {
    let hint = match cause {
        Error::Sqlite(error) if needs_the_application(error) => {
            "only a program that has it can rewrite the file: run `VACUUM; PRAGMA wal_checkpoint(TRUNCATE);` on the \
             application's own connection, which renumbers the rows of a table with no primary key and no index"
        }
        _ => "run the same erase again, which rewrites the file and needs twice its size free",
    };
    let cause = match cause {
        Error::DiskFull => "the disk is full".to_owned(),
        Error::Changed => "another program changed the schema meanwhile".to_owned(),
        other => other.one_line(),
    };
    Error::timeout(format!("the rows are cleared, but their old bytes may still be in the file: {cause}"), hint)
}

fn plan(connection: &Connection, erasure: &Erasure) -> Result<(Affected, Erased)> {
    if erasure.subjects.is_empty() {
        return Err(Error::invalid("there is nothing to erase", "name an aggregate, an event or a message"));
    }
    let mut affected = Affected::default();
    for subject in &erasure.subjects {
        if !affected.add(connection, subject)? {
            return Err(Error::not_found(
                format!("the file has no {}", subject.to_string().escape_debug()),
                "check the id with `sealpost events`; nothing was erased",
            ));
        }
    }
    // A reply may be forwarded, and that event may have a reply, so go on until nothing is new.
    while affected.add_copies(connection)? {}
    let (events, messages, cancelled_events, cancelled_messages) = affected.counts(connection)?;
    if cancelled_events + cancelled_messages > 0 && !erasure.cancel_backlog {
        return Err(Error::invalid(
            format!("this reaches {cancelled_events} undelivered events and {cancelled_messages} pending messages"),
            "let them finish, or give them up with --cancel-backlog; nothing was erased",
        ));
    }
    let mut fingerprint = Fingerprint::default();
    affected.events.iter().for_each(|position| fingerprint.add(&[*position], "event"));
    affected.messages.iter().for_each(|position| fingerprint.add(&[*position], "message"));
    let is_batched = |key| batches::is_in_unsure_batch(connection, key).map(u64::from);
    let warnings =
        words::broken_batch(affected.open_deliveries(connection)?.into_iter().map(is_batched).sum::<Result<_>>()?);
    let warnings = warnings.into_iter().collect();
    Ok((affected, Erased { events, messages, cancelled_events, cancelled_messages, warnings, fingerprint }))
}

/// Also replaces the reasons of quarantines, which may quote the payload.
fn cancel_and_clear(tx: &Tx<'_>, affected: Affected, actor: &Actor) -> Result<()> {
    let reason = format!("{} erased it", actor.name);
    for key in affected.open_deliveries(tx)? {
        deliveries::end(tx, key, DeliveryState::Cancelled, Some(&reason))?;
    }
    captures::clear_conflicts(tx)?;
    messages::erase(tx, &Vec::from_iter(affected.messages), &reason)?;
    events::erase(tx, &Vec::from_iter(affected.events))
}

impl Subject {
    /// What this text may stand for, as `Display` wrote it. A type and an id may each hold a slash.
    pub(super) fn readings(text: &str) -> Vec<Self> {
        let (noun, name) = text.split_once(' ').unwrap_or_default();
        let pairs = name.match_indices('/').map(|(at, _)| (name[..at].to_owned(), name[at + 1..].to_owned()));
        match noun {
            "aggregate" => pairs.map(|(kind, id)| Self::Aggregate(kind, id)).collect(),
            "message" => pairs.map(|(source, id)| Self::Message(source, id)).collect(),
            _ => vec![Self::Event(name.to_owned())],
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Aggregate(kind, id) => write!(f, "aggregate {kind}/{id}"),
            Self::Event(id) => write!(f, "event {id}"),
            Self::Message(source, id) => write!(f, "message {source}/{id}"),
        }
    }
}
