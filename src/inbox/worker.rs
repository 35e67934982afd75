//! Runs handlers, one write at a time. It has no thread of its own.

use std::cell::Cell;
use std::error::Error as StdError;

use rusqlite::{Connection, ErrorCode};
use tracing::{Level, Span};

use super::forward;
use super::handlers::Handlers;
use super::span::message_span;
use crate::message::Inherited;
use crate::store::Isolated;
use crate::tables::message_counts::{self, CountsByType, MessageCounts};
use crate::tables::messages::{self, DueMessage, HandlerOutcome};
use crate::tables::{peers, role};
use crate::{Error, Message, Permanent, Result, Store, Tx, handler_error, limits};

pub(crate) struct Worker {
    store: Store,
    handlers: Handlers,
    /// For the peers whose messages are passed on. These can change while the inbox runs.
    forwards: Handlers,
    /// The sources that have handlers, and whose turn it is.
    sources: Vec<String>,
    turn: Cell<usize>,
    /// The sources that can have gaps.
    strict: Vec<String>,
    crash_suspects: CrashSuspects,
    /// The attempt that is on disk and has yet to run.
    recorded: Option<DueMessage>,
    /// The message whose handler rolled back the whole transaction, and not just its own savepoint.
    rolled_back_by: Option<i64>,
    is_stopping: bool,
}

/// The first batch of the messages that were there at the start. If a handler killed the last process, its message is
/// among these, so each has its attempt recorded before it runs, and one that kills every time ends in quarantine.
struct CrashSuspects {
    up_to_position: i64,
    messages_left: usize,
}

/// What one write did.
#[derive(Default)]
struct Batch {
    ended: Vec<EndedAttempt>,
    recorded: Option<DueMessage>,
    /// The message whose handler was running when the transaction was lost.
    lost_in: Option<i64>,
    /// The handlers' failures and times, which are written once for the whole batch.
    counts: CountsByType,
}

/// An outcome, to be logged once it is on disk.
struct EndedAttempt {
    span: Span,
    due: DueMessage,
    outcome: HandlerOutcome,
}

impl Worker {
    pub(super) fn new(store: &Store, handlers: Handlers, strict: Vec<String>) -> Result<Self> {
        let crash_suspects = CrashSuspects {
            up_to_position: store.read(messages::last_position)?,
            messages_left: limits::HANDLER_BATCH,
        };
        Ok(Self {
            store: store.clone(),
            sources: Vec::new(),
            handlers,
            forwards: Handlers::default(),
            turn: Cell::new(0),
            strict,
            crash_suspects,
            recorded: None,
            rolled_back_by: None,
            is_stopping: false,
        })
    }

    /// Does one write's worth of work. False if nothing is due, and then nothing was written.
    pub(crate) fn step(&mut self) -> Result<bool> {
        let has_work = self.store.clone().read(|connection| {
            self.find_sources(connection)?;
            let is_due =
                self.recorded.is_some() || self.overdue_gap(connection)?.is_some() || self.next(connection)?.is_some();
            Ok(is_due && role::note(connection)?.retired.is_none())
        })?;
        if !has_work {
            return Ok(false);
        }
        let mut batch = Batch::default();
        let written = self.store.write_in_background(|tx| {
            self.run_batch(tx, &mut batch)?;
            batch.counts.iter().try_for_each(|((source, kind), counts)| message_counts::add(tx, (source, kind), counts))
        });
        if let Err(error) = written {
            // A full disk is no message's fault.
            if batch.lost_in.is_none() || matches!(error, Error::DiskFull) {
                return Err(error);
            }
            self.rolled_back_by = batch.lost_in;
            batch = Batch { ended: self.charge_recorded(error)?.into_iter().collect(), ..Batch::default() };
        }
        batch.ended.iter().for_each(EndedAttempt::log);
        self.recorded = batch.recorded;
        self.crash_suspects.messages_left =
            self.crash_suspects.messages_left.saturating_sub(batch.recorded.iter().len());
        Ok(true)
    }

    /// Whether no message could be its business, as in a `serve` whose messages all go to SQL consumers.
    pub(super) fn has_no_job(&self) -> bool {
        self.handlers.0.is_empty() && self.forwards.0.is_empty() && self.strict.is_empty()
    }

    /// Runs the attempt that is recorded already. Left unrun, it would count as one that killed the process.
    pub(super) fn stop(mut self) -> Result<()> {
        self.is_stopping = true;
        if self.recorded.is_some() { self.step().map(drop) } else { Ok(()) }
    }

    /// A pattern may match hundreds of sources, so only those of them that have messages get a turn.
    fn find_sources(&mut self, connection: &Connection) -> Result<()> {
        self.forwards = Handlers(peers::forwards(connection)?.into_iter().map(forward::peer_handler).collect());
        let mut sources = self.handlers.sources();
        sources.extend(self.forwards.sources());
        if self.handlers.has_source_pattern() {
            let busy = messages::busy_sources(connection)?;
            sources.extend(busy.into_iter().filter(|source| self.handlers.take_from(source)));
        }
        self.sources = Vec::from_iter(sources);
        Ok(())
    }

    /// Sources take turns, so that one's backlog does not delay another.
    fn next(&self, connection: &Connection) -> Result<Option<DueMessage>> {
        let in_turn = self.sources.iter().cycle().skip(self.turn.get()).take(self.sources.len());
        for (passed, source) in in_turn.enumerate() {
            if let Some(due) = messages::next_due(connection, source, self.store.now())? {
                self.turn.set((self.turn.get() + passed) % self.sources.len());
                return Ok(Some(due));
            }
        }
        Ok(None)
    }

    fn overdue_gap(&self, connection: &Connection) -> Result<Option<DueMessage>> {
        let overdue = |source: &String| messages::overdue_gap(connection, source, self.store.now()).transpose();
        self.strict.iter().find_map(overdue).transpose()
    }

    fn run_batch(&self, tx: &Tx<'_>, batch: &mut Batch) -> Result<()> {
        let started = self.store.clock().elapsed();
        if let Some(recorded) = self.recorded
            && messages::is_unchanged(tx, recorded)?
        {
            self.attempt(tx, recorded, batch)?;
        }
        if self.is_stopping {
            return Ok(());
        }
        for _ in 0..limits::HANDLER_BATCH {
            let may_go_on = self.take_one(tx, batch)?;
            let slice = if tx.others_waiting() { limits::HANDLER_SLICE } else { limits::BATCH_TIME };
            if !may_go_on || self.store.clock().elapsed() - started >= slice {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether the batch may go on.
    fn take_one(&self, tx: &Tx<'_>, batch: &mut Batch) -> Result<bool> {
        if let Some(held) = self.overdue_gap(tx)? {
            if !messages::start_lane_at(tx, held)? {
                batch.ended.push(quarantine(tx, held)?);
            }
            return Ok(true);
        }
        let Some(due) = self.next(tx)? else {
            return Ok(false);
        };
        if due.attempts >= due.allowed {
            batch.ended.push(quarantine(tx, due)?);
        } else if self.is_suspect(due) {
            batch.recorded = Some(messages::record_attempt(tx, due)?);
        } else if self.recorded.is_none() {
            self.attempt(tx, DueMessage { attempts: due.attempts + 1, ..due }, batch)?;
        } else {
            // If this one killed the process, the recorded attempt would get the blame.
            return Ok(false);
        }
        self.turn.set(self.turn.get() + 1);
        Ok(batch.recorded.is_none())
    }

    /// Whether its attempt goes on disk before its handler runs, alone.
    fn is_suspect(&self, due: DueMessage) -> bool {
        due.attempts > 0
            || self.rolled_back_by == Some(due.position)
            || (self.crash_suspects.messages_left > 0 && due.position <= self.crash_suspects.up_to_position)
    }

    /// `due` counts this attempt.
    fn attempt(&self, tx: &Tx<'_>, due: DueMessage, batch: &mut Batch) -> Result<()> {
        let message = messages::load(tx, due)?;
        let span = message.as_ref().map_or_else(Span::none, span);
        let outcome = match message {
            Some(message) => {
                let started = self.store.clock().elapsed();
                let ran = span.in_scope(|| self.run_handler(tx, &message));
                let outcome = ran.inspect_err(|_| batch.lost_in = Some(due.position))?;
                if !matches!(outcome, HandlerOutcome::Unhandled(_)) {
                    let counts = batch.counts.entry((message.source, message.event_type)).or_default();
                    counts.failures += u64::from(!matches!(outcome, HandlerOutcome::Done));
                    counts.add_time(self.store.clock().elapsed() - started);
                }
                outcome
            }
            None => HandlerOutcome::Permanent("its body was erased".to_owned()),
        };
        messages::end_attempt(tx, due, &outcome)?;
        batch.ended.push(EndedAttempt { span, due, outcome });
        Ok(())
    }

    fn run_handler(&self, tx: &Tx<'_>, message: &Message) -> Result<HandlerOutcome> {
        let Some(handler) = self.handlers.find(message).or_else(|| self.forwards.find(message)) else {
            let Message { event_type, version, .. } = message;
            return Ok(HandlerOutcome::Unhandled(format!("no handler takes type {event_type:?}, version {version}")));
        };
        tx.inherited.replace(Inherited::from(message));
        let ended = tx.isolate(|tx| handler(tx, message));
        tx.inherited.take();
        let error = match ended? {
            Isolated::Done(()) => return Ok(HandlerOutcome::Done),
            Isolated::Panicked(panic) => return Ok(HandlerOutcome::Failed(handler_error::describe_panic(&*panic))),
            Isolated::Failed(error) => error,
            Isolated::Refused(error) => error.into(),
        };
        if handler_error::chain(&*error).any(is_disk_full) {
            return Err(Error::DiskFull);
        }
        let is_permanent = handler_error::chain(&*error).any(<dyn StdError>::is::<Permanent>);
        Ok(if is_permanent { HandlerOutcome::Permanent } else { HandlerOutcome::Failed }(handler_error::describe(
            &*error,
        )))
    }

    /// Counts a rolled-back transaction as a failure of the recorded attempt, which ran alone. A message that ran in a
    /// batch is not charged: the rollback may also have undone the write that made it due.
    fn charge_recorded(&self, loss: Error) -> Result<Option<EndedAttempt>> {
        let Some(due) = self.recorded else {
            return Ok(None);
        };
        let outcome = HandlerOutcome::Failed(match loss {
            Error::NotSaved { cause } => cause,
            other => other.one_line(),
        });
        self.store.write_in_background(|tx| {
            if !messages::is_unchanged(tx, due)? {
                return Ok(None);
            }
            if let Some(Message { source, event_type, .. }) = messages::load(tx, due)? {
                let counts = MessageCounts { failures: 1, ..MessageCounts::default() };
                message_counts::add(tx, (&source, &event_type), &counts)?;
            }
            end_without_handler(tx, due, outcome).map(Some)
        })
    }
}

/// Quarantines a message, with the reason that is stored for it already.
fn quarantine(tx: &Tx<'_>, due: DueMessage) -> Result<EndedAttempt> {
    end_without_handler(tx, due, HandlerOutcome::Permanent(messages::reason(tx, due)?))
}

fn end_without_handler(tx: &Tx<'_>, due: DueMessage, outcome: HandlerOutcome) -> Result<EndedAttempt> {
    messages::end_attempt(tx, due, &outcome)?;
    Ok(EndedAttempt { span: messages::load(tx, due)?.as_ref().map_or_else(Span::none, span), due, outcome })
}

/// At the level of the warnings inside it, so that they name their message wherever they are shown.
fn span(message: &Message) -> Span {
    message_span!(Level::WARN, "handle", message)
}

fn is_disk_full(error: &(dyn StdError + 'static)) -> bool {
    matches!(error.downcast_ref(), Some(Error::DiskFull))
        || error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) == Some(ErrorCode::DiskFull)
}

impl EndedAttempt {
    fn log(&self) {
        let (_entered, attempts) = (self.span.enter(), self.due.attempts);
        match &self.outcome {
            HandlerOutcome::Done => tracing::debug!(attempts, "message handled"),
            HandlerOutcome::Unhandled(reason) => tracing::info!(reason, "message unhandled"),
            HandlerOutcome::Failed(reason) if attempts < self.due.allowed => {
                tracing::warn!(attempts, reason, "handler failed; the message will be retried");
            }
            HandlerOutcome::Failed(reason) | HandlerOutcome::Permanent(reason) => {
                tracing::warn!(attempts, reason, "message quarantined");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Harness;
    use crate::{Inbox, SampleRequest, Source};

    #[test]
    fn a_second_worker_leaves_a_recorded_attempt_to_the_first() {
        let mut harness = Harness::new().unwrap();
        let (store, source) = (harness.store().clone(), Source::token("till", "secret").retry([]));
        let inbox = || Inbox::builder(&store).source(source.clone());
        harness.use_inbox(inbox()).unwrap();
        harness.receive(SampleRequest::new(&source, r#"{"id":"m1"}"#)).unwrap();
        let [mut first, mut second] = [(); 2].map(|()| inbox().on("till", "*", |_, _| Ok(())).build().unwrap().1);
        first.step().unwrap();
        assert!(first.recorded.is_some());
        second.step().unwrap();
        first.step().unwrap();
        assert_eq!(store.status().unwrap().inbox.done, 1);
    }
}
