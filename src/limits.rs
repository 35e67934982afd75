//! Every fixed bound on size, nesting, time and rate.

use std::time::Duration;

// Events

/// The most that a file's payload limit may be raised to. Its default is in the schema.
pub(crate) const PAYLOAD_BYTES_CEILING: usize = 64 << 20;
/// SQLite's own bound, so that every way of emitting has the same one.
pub(crate) const PAYLOAD_DEPTH: usize = 1000;
/// An event's type, aggregate, correlation id and key. The outbox trigger has the same bound.
pub(crate) const LABEL_BYTES: usize = 255;
/// An event's delay, and any wait in a setting. The outbox trigger has the same bound.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(3650 * 86_400);
/// An endpoint's or a source's name.
pub(crate) const NAME_BYTES: usize = 64;
/// What is kept of a failure's response.
pub(crate) const EXCERPT_BYTES: usize = 256;

// Store

/// Callers that share one commit.
pub(crate) const BATCH_CALLERS: usize = 128;
/// No caller joins a transaction that has been open this long.
pub(crate) const BATCH_TIME: Duration = Duration::from_millis(10);
/// How long a write waits for another program's lock, unless set.
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// Read connections of a store.
pub(crate) const READERS: u32 = 16;
/// The size that the WAL is cut back to once a long reader has let it go.
pub(crate) const WAL_BYTES: u64 = 16 << 20;
/// The quickest and slowest look for other programs' commits.
pub(crate) const POLL_BUSY: Duration = Duration::from_millis(5);
pub(crate) const POLL_IDLE: Duration = Duration::from_millis(100);

// Relay

// Transport

// Inbox

// Server

// Operations

// Dashboard
