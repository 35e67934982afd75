//! Follows the file for what has happened, since other programs commit events and handle messages too.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};

use crossbeam_channel::Receiver;
use opentelemetry_sdk::trace::SpanData;

use super::spans;
use crate::clock::Millis;
use crate::dispatch::attempt_log::EndedAttempt;
use crate::store::lock_file;
use crate::tables::messages::MessageState;
use crate::tables::spans::{self as rows, TracedMessage};
use crate::{Error, Result, Store, limits};

/// Of each kind, for one request.
const ROWS: usize = 256;

pub(super) struct Tail {
    store: Store,
    attempts: Receiver<EndedAttempt>,
    /// Held by the one process that follows the file. Each exports its own attempts.
    lock: File,
    is_follower: bool,
    last_event: i64,
    last_message: i64,
    /// The messages that may yet be handled, and when each was last tried.
    watched: BTreeMap<i64, Option<Millis>>,
}

impl Tail {
    pub(super) fn new(store: &Store, attempts: Receiver<EndedAttempt>) -> Result<Self> {
        let (last_event, last_message) = store.read(rows::ends)?;
        let lock = lock_file::open(store.path(), "traces")
            .map_err(|error| Error::io("no traces are exported: cannot make a lock file beside the database", error))?;
        let (store, watched) = (store.clone(), BTreeMap::new());
        Ok(Self { store, attempts, lock, is_follower: false, last_event, last_message, watched })
    }

    /// The next spans, and whether more are waiting.
    pub(super) fn next(&mut self) -> Result<(Vec<SpanData>, bool)> {
        self.is_follower = self.is_follower || !matches!(self.lock.try_lock(), Err(TryLockError::WouldBlock));
        self.store.clone().read(|connection| {
            let mut found = Vec::new();
            for attempt in self.attempts.try_iter().take(ROWS) {
                found.extend(rows::event(connection, attempt.event)?.map(|event| spans::attempt(&event, attempt)));
            }
            if !self.is_follower {
                (self.last_event, self.last_message) = rows::ends(connection)?;
                return Ok((found, self.attempts.len() >= ROWS));
            }
            let events = rows::events_after(connection, self.last_event, ROWS)?;
            self.last_event = events.last().map_or(self.last_event, |event| event.position);
            found.extend(events.iter().map(spans::commit));
            // Once the newest messages are pruned, their positions are given out again.
            self.last_message = self.last_message.min(rows::ends(connection)?.1);
            let mut messages = rows::messages_after(connection, self.last_message, ROWS)?;
            self.last_message = messages.last().map_or(self.last_message, |message| message.position);
            found.extend(messages.iter().map(spans::receipt));
            let has_more = events.len().max(messages.len()) == ROWS || self.attempts.len() >= ROWS;
            if !has_more {
                messages.extend(rows::handled_since(connection, &Vec::from_iter(self.watched.clone()))?);
            }
            for message in &messages {
                found.extend(spans::handling(message));
                self.watch(message);
            }
            Ok((found, has_more))
        })
    }

    fn watch(&mut self, message: &TracedMessage) {
        if matches!(message.state, MessageState::Done | MessageState::Stale | MessageState::Skipped) {
            self.watched.remove(&message.position);
        } else if self.watched.insert(message.position, message.handled_at).is_none()
            && self.watched.len() > limits::TRACED_MESSAGES
        {
            self.watched.pop_first();
        }
    }
}
