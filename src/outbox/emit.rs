//! Appending an event to the log.

use rusqlite::{Connection, ToSql, Transaction};

use super::event::{Event, Payload};
use super::rules;
use crate::clock::{Clock, Millis};
use crate::random::Random;
use crate::store::{Topic, Tx, drift, ffi};
use crate::tables::events::{self, NewEvent};
use crate::tables::{keys, timers};
use crate::{Error, Result};

impl Tx<'_> {
    /// Adds an event to this transaction and returns its id. It is sent once the transaction is on disk.
    ///
    /// In a handler, the event takes its message's trace and correlation id unless it has its own.
    /// `last_insert_rowid()` stays as the caller's last insert left it.
    ///
    /// # Errors
    /// [`Error::Refused`] if the event breaks a rule, such as the payload limit. After any error the whole write saves
    /// nothing, even if the error is ignored: no order without its event.
    pub fn emit(&self, mut event: Event) -> Result<String> {
        let inherited = self.inherited.borrow();
        event.traceparent = event.traceparent.or_else(|| inherited.traceparent.clone());
        event.correlation_id = event.correlation_id.or_else(|| inherited.correlation_id.clone());
        let id = append(self, &event, self.now(), self.store().random()).inspect_err(|error| {
            self.refuse(match error {
                Error::Refused { problem, hint } => Error::refused(problem, hint),
                Error::DiskFull => Error::DiskFull,
                other => Error::NotSaved { cause: format!("an emit failed: {}", other.one_line()) },
            });
        })?;
        self.wake(Topic::Relay);
        self.log_commit_in(tracing::debug_span!(
            "emit",
            event = id,
            r#type = event.event_type,
            aggregate = event.aggregate.as_ref().map(|(kind, id)| format!("{kind}/{id}")),
        ));
        Ok(id)
    }
}

/// Adds an event to a transaction on the application's own connection, and returns its id.
///
/// The file must have been opened once by [`Store::open`](crate::Store::open) or `sealpost init`. Begin the
/// transaction as `Immediate`, so that it waits for the relay's commits instead of failing.
///
/// # Errors
/// [`Error::Refused`] if the event breaks a rule, or the file has no sealpost tables. After any error the transaction
/// is rolled back and its `commit` fails.
///
/// # Examples
/// ```
/// use sealpost::rusqlite::{Connection, TransactionBehavior};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("shop.db");
/// # sealpost::Store::open(&path)?;
///
/// let mut connection = Connection::open(path)?;
/// let tx = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
/// sealpost::emit(&tx, sealpost::Event::new("order.created", serde_json::json!({ "id": 42 })))?;
/// tx.commit()?;
/// # Ok::<(), sealpost::Error>(())
/// ```
pub fn emit(tx: &Transaction<'_>, event: Event) -> Result<String> {
    if tx.is_autocommit() {
        return Err(Error::NotSaved { cause: "the transaction was rolled back before this emit".to_owned() });
    }
    append(tx, &event, Clock::system().now(), &Random::new(None)).map_err(|error| {
        if let Err(cause) = abort_transaction(tx) {
            tracing::warn!(%cause, "could not close a transaction after its emit failed");
        }
        match error {
            Error::Sqlite(_) if drift::lacks_tables(tx) => Error::refused(
                "the database has no sealpost tables",
                "open it once with `Store::open`, or run `sealpost init`",
            ),
            other => other,
        }
    })
}

/// Rolls the caller's transaction back. Its later statements would then each commit alone, so where foreign keys are
/// on they get a new transaction that can never commit.
fn abort_transaction(connection: &Connection) -> rusqlite::Result<()> {
    if !connection.is_autocommit() {
        connection.execute_batch("ROLLBACK")?;
    }
    if connection.pragma_query_value(None, "foreign_keys", |row| row.get(0))? {
        events::begin_uncommittable(connection).or_else(|_| connection.execute_batch("ROLLBACK"))?;
    }
    Ok(())
}

fn append(connection: &Connection, event: &Event, now: Millis, random: &Random) -> Result<String> {
    let callers_rowid = connection.last_insert_rowid();
    rules::check(connection, event, now)?;
    let id = event.id.clone().unwrap_or_else(|| random.id(now));
    if let Some(key) = event.key.as_deref().filter(|_| event.restart) {
        timers::cancel(connection, key, now)?;
        keys::free_for_event(connection, key)?;
    }
    let first = event.key.as_deref().map(|key| keys::take_for_event(connection, key, &id, now)).transpose()?.flatten();
    if first.is_none() {
        insert(connection, event, &id, now)?;
    }
    ffi::set_last_insert_rowid(connection, callers_rowid);
    Ok(first.unwrap_or(id))
}

fn insert(connection: &Connection, event: &Event, id: &str, now: Millis) -> Result<()> {
    let (payload, forwarded): (&dyn ToSql, _) = match &event.payload {
        Payload::Json(text) | Payload::Unwritable(text) => (text, None),
        Payload::Forwarded(body, forwarded) => (body, Some(forwarded)),
    };
    let new = NewEvent {
        id,
        event_type: &event.event_type,
        version: event.version,
        aggregate: event.aggregate.as_ref(),
        correlation_id: event.correlation_id.as_deref(),
        traceparent: event.traceparent.as_deref(),
        key: event.key.as_deref(),
        created_at: now,
        delay: event.delay_from(now),
        target: event.target.as_deref(),
        in_order: event.in_order,
        corrects: event.corrects,
        forwarded,
        payload,
    };
    events::append(connection, new)
}
