//! The open connections. When connections or memory run out, the one that has kept the server waiting longest is closed.

use std::collections::HashMap;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::limits::server::{BUFFERED_BYTES, CONNECTIONS, EVICT_AFTER, EVICT_UPLOAD_AFTER, FREE_BODY_BYTES};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Activity {
    /// No request is under way, so shutdown need not wait.
    Idle {
        since: Instant,
    },
    /// A request is arriving or a response is leaving, at the peer's pace.
    Transferring {
        since: Instant,
    },
    /// The handler runs. Nothing interrupts it.
    Handling,
    Evicted,
}

#[derive(Debug)]
struct OpenConnection {
    stream: TcpStream,
    activity: Mutex<Activity>,
}

impl OpenConnection {
    fn waiting_since(&self) -> Option<Instant> {
        match *self.activity.lock() {
            Activity::Idle { since } | Activity::Transferring { since } => Some(since),
            Activity::Handling | Activity::Evicted => None,
        }
    }

    fn is_evicted(&self) -> bool {
        *self.activity.lock() == Activity::Evicted
    }

    /// Wakes the connection's thread from a read or write. It fails only if the peer has gone already.
    fn shut_down(&self, how: Shutdown) {
        self.stream.shutdown(how).ok();
    }
}

#[derive(Debug, Default)]
struct Table {
    open: HashMap<u64, Arc<OpenConnection>>,
    /// Bytes of `max_buffered_bytes` in use, by connection. Only large bodies are in here.
    reserved: HashMap<u64, usize>,
    next_id: u64,
}

impl Table {
    /// Closes the candidate that has waited longest, if that is at least `min_wait` and no other is still closing.
    fn evict_slowest(&self, is_candidate: impl Fn(u64) -> bool, min_wait: Duration) {
        let candidates = || self.open.iter().filter(|(id, _)| is_candidate(**id)).map(|(_, connection)| connection);
        if candidates().any(|connection| connection.is_evicted()) {
            return;
        }
        let slowest = candidates()
            .filter_map(|connection| Some((connection.waiting_since()?, connection)))
            .min_by_key(|pair| pair.0);
        if let Some((since, connection)) = slowest
            && since.elapsed() >= min_wait
        {
            let mut activity = connection.activity.lock();
            if *activity == (Activity::Idle { since }) || *activity == (Activity::Transferring { since }) {
                *activity = Activity::Evicted;
                connection.shut_down(Shutdown::Both);
            }
        }
    }
}

#[derive(Debug)]
pub(super) struct Connections {
    table: Mutex<Table>,
    changed: Condvar,
    closed: AtomicBool,
    /// A new connection is waiting for a permit.
    has_waiter: AtomicBool,
    pub(super) max_connections: usize,
    pub(super) extra_connections: Arc<AtomicUsize>,
    pub(super) max_buffered_bytes: usize,
}

impl Connections {
    pub(super) fn new() -> Self {
        Self {
            table: Mutex::default(),
            changed: Condvar::new(),
            closed: AtomicBool::new(false),
            has_waiter: AtomicBool::new(false),
            max_connections: CONNECTIONS,
            extra_connections: Arc::default(),
            max_buffered_bytes: BUFFERED_BYTES,
        }
    }

    /// Waits for a permit, while later clients wait in the listen queue. `None` after [`close`](Self::close).
    pub(super) fn admit(self: &Arc<Self>, stream: TcpStream) -> Option<Permit> {
        let mut table = self.table.lock();
        while table.open.len() >= self.max_connections.saturating_add(self.extra_connections.load(SeqCst))
            && !self.is_closed()
        {
            self.wait_for_permit(&mut table);
        }
        if self.is_closed() {
            return None;
        }
        let connection =
            Arc::new(OpenConnection { stream, activity: Mutex::new(Activity::Idle { since: Instant::now() }) });
        let id = table.next_id;
        table.next_id += 1;
        table.open.insert(id, Arc::clone(&connection));
        Some(Permit { connections: Arc::clone(self), connection, id, holds_memory: false })
    }

    pub(super) fn evict_and_wait(&self) {
        self.wait_for_permit(&mut self.table.lock());
    }

    fn wait_for_permit(&self, table: &mut MutexGuard<'_, Table>) {
        self.has_waiter.store(true, SeqCst);
        table.evict_slowest(|_| true, EVICT_AFTER);
        self.changed.wait_for(table, EVICT_AFTER / 4);
        self.has_waiter.store(false, SeqCst);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    /// Admits no more connections, and ends the idle ones.
    pub(super) fn close(&self) {
        self.closed.store(true, SeqCst);
        for connection in self.table.lock().open.values() {
            if matches!(*connection.activity.lock(), Activity::Idle { .. }) {
                // A request that has arrived but is not yet read can still be answered.
                connection.shut_down(Shutdown::Read);
            }
        }
        self.changed.notify_all();
    }

    /// Waits for all connections to end. Cuts off those still open at the deadline, and returns their number.
    pub(super) fn drain(&self, deadline: Duration) -> usize {
        let mut table = self.table.lock();
        self.changed.wait_while_for(&mut table, |table| !table.open.is_empty(), deadline);
        table.open.values().for_each(|connection| connection.shut_down(Shutdown::Both));
        table.open.len()
    }
}

/// Counts one connection against `max_connections` until it is dropped.
#[derive(Debug)]
pub(super) struct Permit {
    connections: Arc<Connections>,
    connection: Arc<OpenConnection>,
    id: u64,
    holds_memory: bool,
}

impl Permit {
    pub(super) fn stream(&self) -> &TcpStream {
        &self.connection.stream
    }

    /// False if the connection is to end instead.
    pub(super) fn begin(&self, next: Activity) -> bool {
        let mut activity = self.connection.activity.lock();
        if *activity == Activity::Evicted || (matches!(next, Activity::Idle { .. }) && self.connections.is_closed()) {
            return false;
        }
        *activity = next;
        true
    }

    /// A busy connection is never evicted as slow, so it loses keep-alive while a new one waits for a permit.
    pub(super) fn may_keep_alive(&self) -> bool {
        !self.connections.is_closed() && !self.connections.has_waiter.load(SeqCst)
    }

    /// Waits until a body of `bytes` fits the budget. False if this connection was evicted, or waited too long.
    pub(super) fn reserve_memory(&mut self, bytes: usize) -> bool {
        if bytes <= FREE_BODY_BYTES {
            return true;
        }
        let charged = bytes - FREE_BODY_BYTES;
        let mut table = self.connections.table.lock();
        let started = Instant::now();
        loop {
            let others: usize = table.reserved.iter().filter(|(id, _)| **id != self.id).map(|(_, bytes)| bytes).sum();
            // A lone body is bound only by its own limit.
            if others == 0 || others + charged <= self.connections.max_buffered_bytes {
                table.reserved.insert(self.id, charged);
                self.holds_memory = true;
                return true;
            }
            table.evict_slowest(|id| table.reserved.contains_key(&id), EVICT_UPLOAD_AFTER);
            if self.connection.is_evicted() || started.elapsed() > 2 * EVICT_UPLOAD_AFTER {
                return false;
            }
            self.connections.changed.wait_for(&mut table, EVICT_AFTER);
        }
    }

    pub(super) fn release_memory(&mut self) {
        if std::mem::take(&mut self.holds_memory) {
            self.connections.table.lock().reserved.remove(&self.id);
            self.connections.changed.notify_all();
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.release_memory();
        self.connections.table.lock().open.remove(&self.id);
        self.connections.changed.notify_all();
    }
}
