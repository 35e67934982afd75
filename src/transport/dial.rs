//! TCP connections that keep to a deadline, and that another thread can end.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::dns::Host;
use super::{Stage, StageError};

/// The socket's own time-out. It only has to change in the last second before a deadline.
const TICK: Duration = Duration::from_secs(1);

/// Connects to one host.
#[derive(Debug)]
pub(super) struct Dialer {
    host: Host,
    /// The connections that it has opened, or `None` once it is closed.
    opened: Mutex<Option<Vec<Weak<TcpStream>>>>,
}

#[derive(Clone, Debug)]
pub(super) struct Socket {
    pub(super) tcp: Arc<TcpStream>,
    /// When reads and writes fail.
    pub(super) deadline: Instant,
    timeout: Duration,
}

impl Dialer {
    pub(super) fn new(host: Host) -> Self {
        Self { host, opened: Mutex::new(Some(Vec::new())) }
    }

    pub(super) fn connect(&self, deadline: Instant) -> Result<Socket, StageError> {
        let failed = |error: io::Error| Stage::Connection.failed_in(&self.host.label(), &error);
        let stopping = || Stage::Connection.failed("stopping");
        self.opened.lock().as_ref().ok_or_else(stopping)?;
        let tcp = Arc::new(connect_to_any(&self.host.addresses(deadline)?, deadline).map_err(failed)?);
        tcp.set_nodelay(true).map_err(failed)?;
        let mut opened = self.opened.lock();
        let opened = opened.as_mut().ok_or_else(stopping)?;
        opened.retain(|tcp| tcp.strong_count() > 0);
        opened.push(Arc::downgrade(&tcp));
        Ok(Socket { tcp, deadline, timeout: Duration::ZERO })
    }

    /// Ends the calls that are blocked on its connections, and opens no more.
    pub(super) fn close(&self) {
        for tcp in self.opened.lock().take().iter().flatten().filter_map(Weak::upgrade) {
            // It may have been closed from the other side already.
            let _ = tcp.shutdown(Shutdown::Both);
        }
    }
}

/// Repeats a read or a write until it is done, or until there is no `wait` left. `timeout` is what the socket is set to.
pub(crate) fn in_time(
    tcp: &TcpStream,
    timeout: &mut Duration,
    wait: impl Fn() -> Duration,
    mut call: impl FnMut(&TcpStream) -> io::Result<usize>,
) -> io::Result<usize> {
    use ErrorKind::{Interrupted, TimedOut, WouldBlock};
    loop {
        let wait = Some(wait()).filter(|wait| !wait.is_zero()).ok_or(TimedOut)?;
        // Apple's systems refuse this once the peer has closed; the call then returns at once anyway.
        if wait != *timeout && tcp.set_read_timeout(Some(wait)).and(tcp.set_write_timeout(Some(wait))).is_ok() {
            *timeout = wait;
        }
        match call(tcp) {
            Err(error) if matches!(error.kind(), WouldBlock | TimedOut | Interrupted) => {}
            result => return result,
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        in_time(&self.tcp, &mut self.timeout, || time_left(self.deadline).min(TICK), |mut tcp| tcp.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        in_time(&self.tcp, &mut self.timeout, || time_left(self.deadline).min(TICK), |mut tcp| tcp.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Each address gets an even share of the time left, so that a dead IPv6 route cannot use it all.
fn connect_to_any(addresses: &[SocketAddr], deadline: Instant) -> io::Result<TcpStream> {
    let mut result = Err(ErrorKind::AddrNotAvailable.into());
    for (address, untried) in addresses.iter().zip((1..=addresses.len() as u32).rev()) {
        let share = Some(time_left(deadline) / untried).filter(|share| !share.is_zero()).ok_or(ErrorKind::TimedOut)?;
        result = TcpStream::connect_timeout(address, share);
        if result.is_ok() {
            break;
        }
    }
    result
}

fn time_left(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}
