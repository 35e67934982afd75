//! A connection whose reads and writes end at the deadline of the phase that it is in.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use super::connections::{Activity, Permit};
use super::framing::{Phase, Wire};
use crate::limits::{TIME_PER_BYTE, server as limits};
use crate::transport::dial;

#[derive(Clone, Copy, Debug)]
pub(super) struct Timeouts {
    pub(super) head: Duration,
    pub(super) body: Duration,
    pub(super) idle: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { head: limits::HEAD_TIME, body: limits::BODY_TIME, idle: limits::IDLE_TIME }
    }
}

impl Timeouts {
    pub(super) fn shortest(self) -> Duration {
        self.head.min(self.body).min(self.idle)
    }
}

pub(super) struct TimedSocket {
    permit: Permit,
    timeouts: Timeouts,
    since: Instant,
    allowed: Duration,
    /// How far each byte that moves puts the deadline off.
    per_byte: Duration,
    /// The socket's own time-out. It is shorter than any phase, so a quick request needs no call to change it.
    socket_timeout: Duration,
}

impl TimedSocket {
    pub(super) fn new(permit: Permit, timeouts: Timeouts) -> Self {
        // Without it, answers to pipelined requests are only slower.
        permit.stream().set_nodelay(true).ok();
        let (since, allowed) = (Instant::now(), timeouts.head);
        Self { permit, timeouts, since, allowed, per_byte: Duration::ZERO, socket_timeout: Duration::ZERO }
    }

    fn before_deadline(&mut self, step: impl FnMut(&TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        let wait = || self.allowed.saturating_sub(self.since.elapsed()).min(self.timeouts.shortest() / 2);
        let bytes = dial::in_time(self.permit.stream(), &mut self.socket_timeout, wait, step)?;
        // Time cannot be saved up, so a body that stalls is cut off however fast it began.
        self.since = Instant::now().min(self.since + self.per_byte * bytes as u32);
        Ok(bytes)
    }
}

impl Wire for TimedSocket {
    fn enter(&mut self, phase: Phase) -> io::Result<()> {
        let since = Instant::now();
        let (activity, allowed) = match phase {
            Phase::Idle => (Activity::Idle { since }, self.timeouts.idle),
            Phase::Head => (Activity::Transferring { since }, self.timeouts.head),
            Phase::Body | Phase::Answer => (Activity::Transferring { since }, self.timeouts.body),
            Phase::Handle => (Activity::Handling, Duration::ZERO),
            Phase::Linger => (Activity::Idle { since }, self.timeouts.head),
        };
        if phase == Phase::Answer {
            self.permit.release_memory();
        }
        if phase == Phase::Linger {
            self.permit.stream().shutdown(Shutdown::Write)?;
        }
        self.per_byte = if matches!(phase, Phase::Body | Phase::Answer) { TIME_PER_BYTE } else { Duration::ZERO };
        (self.since, self.allowed) = (since, allowed);
        if self.permit.begin(activity) { Ok(()) } else { Err(ErrorKind::ConnectionAborted.into()) }
    }

    fn reserve_memory(&mut self, body_bytes: usize) -> bool {
        self.permit.reserve_memory(body_bytes)
    }

    fn may_keep_alive(&self) -> bool {
        self.permit.may_keep_alive()
    }
}

impl Read for TimedSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.before_deadline(|mut stream| stream.read(buffer))
    }
}

impl Write for TimedSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.before_deadline(|mut stream| stream.write(bytes))
    }

    /// TLS hands over several records at once, which then share packets.
    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.before_deadline(|mut stream| stream.write_vectored(parts))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
