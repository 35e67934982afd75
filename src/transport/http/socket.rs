//! A TCP connection for ureq. Unlike ureq's own, it sends a small request in one write, does not set a time-out
//! for every call, and still reads an answer that came before the whole body was sent.

use std::cell::Cell;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};
use std::{fmt, mem};

use ureq::Error;
use ureq::unversioned::transport::{Buffers, LazyBuffers, NextTimeout, Transport};

use crate::limits;
use crate::transport::dial::Socket;

/// ureq writes each line of the head whole, so the longest must fit, with its name.
pub(super) const OUTPUT_BYTES: usize = limits::HEADER_BYTES + 2 * limits::LABEL_BYTES;

/// ureq needs this much to send a body. Nearly every answer's head fits too, so a larger buffer is made only on demand.
const FIRST_INPUT_BYTES: usize = 10 << 10;

thread_local! {
    /// The deadline of the request that this thread is making, if it is one that moves, and how long its answer may
    /// stall. ureq's own deadlines are fixed.
    static MOVING: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
}

/// Runs a request whose deadline is put off while bytes move. Also returns whether that deadline passed.
#[cfg(feature = "link")]
pub(super) fn with_moving_deadline<T>(wait: Duration, patience: Duration, request: impl FnOnce() -> T) -> (T, bool) {
    MOVING.set(Some((Instant::now() + wait + patience, patience)));
    (request(), MOVING.take().is_some_and(|(deadline, _)| deadline <= Instant::now()))
}

/// Puts a moving deadline off for `bytes` that have moved, to at most its patience and `slack` from now.
fn extend(bytes: usize, slack: Duration) {
    if let Some((deadline, patience)) = MOVING.get() {
        let earned = deadline + limits::TIME_PER_BYTE * bytes as u32;
        MOVING.set(Some((earned.min(Instant::now() + patience + slack).max(deadline), patience)));
    }
}

pub(super) struct ClientSocket {
    socket: Socket,
    buffers: LazyBuffers,
    input_bytes: usize,
    /// Held back until there is a buffer's worth, or until we wait for the other side.
    unsent: Vec<u8>,
    peer_stopped_reading: bool,
    just_read: bool,
}

impl ClientSocket {
    pub(super) fn new(socket: Socket, input_bytes: usize) -> Self {
        Self {
            socket,
            buffers: LazyBuffers::new(input_bytes.min(FIRST_INPUT_BYTES), OUTPUT_BYTES),
            input_bytes,
            unsent: Vec::new(),
            peer_stopped_reading: false,
            just_read: false,
        }
    }

    fn make_room_for_input(&mut self) {
        let unread = self.buffers.input().len();
        if unread < self.input_bytes && self.buffers.input_append_buf().is_empty() {
            let mut larger = LazyBuffers::new(self.input_bytes, OUTPUT_BYTES);
            larger.input_append_buf()[..unread].copy_from_slice(self.buffers.input());
            larger.input_appended(unread);
            self.buffers = larger;
        }
    }

    fn flush(&mut self, timeout: NextTimeout) -> io::Result<()> {
        let mut rest = self.unsent.as_slice();
        while !rest.is_empty() && !self.peer_stopped_reading {
            self.socket.deadline = deadline(timeout);
            match self.socket.write(rest) {
                Ok(written) => {
                    extend(written, limits::BUFFERED_TIME);
                    rest = &rest[written..];
                }
                // It may have said why, as with a 413. The next read finds that, or the closed connection.
                Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {
                    self.peer_stopped_reading = true;
                }
                Err(error) => return Err(error),
            }
        }
        self.unsent.clear();
        Ok(())
    }
}

impl Transport for ClientSocket {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.unsent.extend_from_slice(&self.buffers.output()[..amount]);
        if self.unsent.len() < OUTPUT_BYTES {
            return Ok(());
        }
        self.flush(timeout).map_err(|error| for_ureq(error, timeout))
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        let read = self.flush(timeout).and_then(|()| {
            self.make_room_for_input();
            self.socket.deadline = deadline(timeout);
            self.socket.read(self.buffers.input_append_buf())
        });
        let amount = read.map_err(|error| for_ureq(error, timeout))?;
        extend(amount, Duration::ZERO);
        self.buffers.input_appended(amount);
        self.just_read = amount > 0;
        Ok(amount > 0)
    }

    /// ureq asks on the way into the pool and on the way out. Only the second can tell anything new.
    fn is_open(&mut self) -> bool {
        !self.peer_stopped_reading && (mem::take(&mut self.just_read) || is_silent(&self.socket.tcp))
    }
}

impl fmt::Debug for ClientSocket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.socket.tcp.fmt(f)
    }
}

/// Whether the other side has neither closed the connection nor sent anything.
#[cfg(unix)]
fn is_silent(tcp: &TcpStream) -> bool {
    use rustix::net::{RecvFlags, recv};
    recv(tcp, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT) == Err(rustix::io::Errno::WOULDBLOCK)
}

#[cfg(not(unix))]
fn is_silent(tcp: &TcpStream) -> bool {
    let would_wait = || tcp.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
    tcp.set_nonblocking(true).is_ok() && would_wait() && tcp.set_nonblocking(false).is_ok()
}

pub(super) fn deadline(timeout: NextTimeout) -> Instant {
    let fixed = Instant::now() + (*timeout.after).min(limits::REQUEST_TIME);
    MOVING.get().map_or(fixed, |(moving, _)| moving.min(fixed))
}

fn for_ureq(error: io::Error, timeout: NextTimeout) -> Error {
    if error.kind() == ErrorKind::TimedOut { Error::Timeout(timeout.reason) } else { error.into() }
}
