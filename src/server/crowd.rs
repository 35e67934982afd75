//! The open connections, and who gives way when connections or memory run out: whoever has kept us waiting longest.

use std::collections::HashMap;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::limits::server::{FREE_BODY_BYTES, PATIENCE, UPLOAD_PATIENCE};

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
struct Guest {
    stream: TcpStream,
    activity: Mutex<Activity>,
}

impl Guest {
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
    fn hang_up(&self, how: Shutdown) {
        self.stream.shutdown(how).ok();
    }
}

#[derive(Debug, Default)]
struct Room {
    guests: HashMap<u64, Arc<Guest>>,
    /// Bytes of the budget, by guest. Only large bodies are in here.
    held: HashMap<u64, usize>,
    next_id: u64,
}

impl Room {
    /// Evicts the candidate that has waited longest, if that is at least `patience` and none is on its way out.
    fn evict_slowest(&self, is_candidate: impl Fn(u64) -> bool, patience: Duration) {
        let candidates = || self.guests.iter().filter(|(id, _)| is_candidate(**id)).map(|(_, guest)| guest);
        if candidates().any(|guest| guest.is_evicted()) {
            return;
        }
        let slowest = candidates().filter_map(|guest| Some((guest.waiting_since()?, guest))).min_by_key(|pair| pair.0);
        if let Some((since, guest)) = slowest
            && since.elapsed() >= patience
        {
            let mut activity = guest.activity.lock();
            if *activity == (Activity::Idle { since }) || *activity == (Activity::Transferring { since }) {
                *activity = Activity::Evicted;
                guest.hang_up(Shutdown::Both);
            }
        }
    }
}

#[derive(Debug)]
pub(super) struct Crowd {
    room: Mutex<Room>,
    changed: Condvar,
    closed: AtomicBool,
    /// Someone waits for a seat.
    queueing: AtomicBool,
    max_connections: usize,
    max_buffered_bytes: usize,
}

impl Crowd {
    pub(super) fn new(max_connections: usize, max_buffered_bytes: usize) -> Self {
        Self {
            room: Mutex::default(),
            changed: Condvar::new(),
            closed: AtomicBool::new(false),
            queueing: AtomicBool::new(false),
            max_connections,
            max_buffered_bytes,
        }
    }

    /// Waits for a seat, while later clients wait in the listen queue. There is none once the crowd is closed.
    pub(super) fn admit(self: &Arc<Self>, stream: TcpStream) -> Option<Seat> {
        let mut room = self.room.lock();
        while room.guests.len() >= self.max_connections && !self.is_closed() {
            self.wait_for_a_seat(&mut room);
        }
        if self.is_closed() {
            return None;
        }
        let guest = Arc::new(Guest { stream, activity: Mutex::new(Activity::Idle { since: Instant::now() }) });
        let id = room.next_id;
        room.next_id += 1;
        room.guests.insert(id, Arc::clone(&guest));
        Some(Seat { crowd: Arc::clone(self), guest, id, holds_memory: false })
    }

    pub(super) fn make_room(&self) {
        self.wait_for_a_seat(&mut self.room.lock());
    }

    fn wait_for_a_seat(&self, room: &mut MutexGuard<'_, Room>) {
        self.queueing.store(true, SeqCst);
        room.evict_slowest(|_| true, PATIENCE);
        self.changed.wait_for(room, PATIENCE / 4);
        self.queueing.store(false, SeqCst);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    /// Admits nobody more, and sends the idle away.
    pub(super) fn close(&self) {
        self.closed.store(true, SeqCst);
        for guest in self.room.lock().guests.values() {
            if matches!(*guest.activity.lock(), Activity::Idle { .. }) {
                // A request that has arrived but is not yet read can still be answered.
                guest.hang_up(Shutdown::Read);
            }
        }
        self.changed.notify_all();
    }

    /// Waits for all to leave. Cuts off those who stay too long, and returns their number.
    pub(super) fn empty_within(&self, deadline: Duration) -> usize {
        let mut room = self.room.lock();
        self.changed.wait_while_for(&mut room, |room| !room.guests.is_empty(), deadline);
        room.guests.values().for_each(|guest| guest.hang_up(Shutdown::Both));
        room.guests.len()
    }
}

/// One connection's place in the crowd, given up on drop.
#[derive(Debug)]
pub(super) struct Seat {
    crowd: Arc<Crowd>,
    guest: Arc<Guest>,
    id: u64,
    holds_memory: bool,
}

impl Seat {
    pub(super) fn stream(&self) -> &TcpStream {
        &self.guest.stream
    }

    /// False if the connection is to end instead.
    pub(super) fn begin(&self, next: Activity) -> bool {
        let mut activity = self.guest.activity.lock();
        if *activity == Activity::Evicted || (matches!(next, Activity::Idle { .. }) && self.crowd.is_closed()) {
            return false;
        }
        *activity = next;
        true
    }

    /// Busy connections are never the slowest, so they take turns with those that wait.
    pub(super) fn may_stay(&self) -> bool {
        !self.crowd.is_closed() && !self.crowd.queueing.load(SeqCst)
    }

    /// Waits until a body of `bytes` fits the budget. False if this connection had to give way.
    pub(super) fn hold(&mut self, bytes: usize) -> bool {
        if bytes <= FREE_BODY_BYTES {
            return true;
        }
        let charged = bytes - FREE_BODY_BYTES;
        let mut room = self.crowd.room.lock();
        let started = Instant::now();
        loop {
            let others: usize = room.held.iter().filter(|(id, _)| **id != self.id).map(|(_, bytes)| bytes).sum();
            // A lone body is bound only by its own limit.
            if others == 0 || others + charged <= self.crowd.max_buffered_bytes {
                room.held.insert(self.id, charged);
                self.holds_memory = true;
                return true;
            }
            room.evict_slowest(|id| room.held.contains_key(&id), UPLOAD_PATIENCE);
            if self.guest.is_evicted() || started.elapsed() > 2 * UPLOAD_PATIENCE {
                return false;
            }
            self.crowd.changed.wait_for(&mut room, PATIENCE);
        }
    }

    pub(super) fn release_memory(&mut self) {
        if std::mem::take(&mut self.holds_memory) {
            self.crowd.room.lock().held.remove(&self.id);
            self.crowd.changed.notify_all();
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.release_memory();
        self.crowd.room.lock().guests.remove(&self.id);
        self.crowd.changed.notify_all();
    }
}
