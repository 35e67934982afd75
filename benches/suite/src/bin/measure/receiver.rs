//! The receiver on loopback. It takes as little of the two cores as it can, and notes which events have come.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::{Condvar, Mutex};

/// With no new event for this long, some have been lost.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Receiver {
    pub url: String,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    arrivals: Mutex<Arrivals>,
    enough: Condvar,
}

#[derive(Default)]
pub struct Arrivals {
    /// By the endpoint's number, then the order's.
    seen: Vec<Vec<bool>>,
    /// From begin to receipt, for each different event.
    pub trips_ms: Vec<f64>,
    pub repeats: u64,
    pub requests: u64,
    /// Which of them, from 1, had the event numbered 0.
    pub request_of_zero: Option<u64>,
    awaited: usize,
    pub delay: Duration,
    /// Events numbered below this get 422.
    pub refuse_below: u64,
}

impl Receiver {
    pub fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        // The bare program opens 1,600 connections at once. Past the default queue of 128 some are reset, which ends it.
        rustix::net::listen(&listener, 4096)?;
        let receiver = Self { url: format!("http://{}/hooks", listener.local_addr()?), shared: Arc::default() };
        let shared = Arc::clone(&receiver.shared);
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let shared = Arc::clone(&shared);
                // A connection ends with an error when its contestant does.
                thread::spawn(move || converse(&socket, &shared).is_ok());
            }
        });
        Ok(receiver)
    }

    pub fn arrivals(&self) -> parking_lot::MutexGuard<'_, Arrivals> {
        self.shared.arrivals.lock()
    }

    pub fn reset(&self) {
        *self.arrivals() = Arrivals::default();
    }

    /// Returns once this many different events have come, each once.
    pub fn wait_for(&self, count: u64) -> Result<()> {
        let mut arrivals = self.arrivals();
        arrivals.awaited = count as usize;
        while arrivals.trips_ms.len() < arrivals.awaited {
            let before = arrivals.trips_ms.len();
            self.shared.enough.wait_for(&mut arrivals, PATIENCE);
            ensure!(arrivals.trips_ms.len() > before, "only {before} of {count} events arrived");
        }
        ensure!(arrivals.repeats == 0, "{} events arrived twice", arrivals.repeats);
        Ok(())
    }
}

fn converse(mut socket: &TcpStream, shared: &Shared) -> Result<()> {
    socket.set_nodelay(true)?;
    let (mut reader, mut line, mut body) = (BufReader::new(socket), String::new(), Vec::new());
    loop {
        reader.read_line(&mut line)?;
        let endpoint = field(&line, "/hooks/").unwrap_or(0);
        while line != "\r\n" {
            line.clear();
            ensure!(reader.read_line(&mut line)? > 0, "closed");
            if let Some((name, value)) = line.split_once(':')
                && name.eq_ignore_ascii_case("content-length")
            {
                body.resize(value.trim().parse()?, 0);
            }
        }
        line.clear();
        reader.read_exact(&mut body)?;
        let (delay, is_refused) = shared.note(endpoint as usize, str::from_utf8(&body)?)?;
        thread::sleep(delay);
        socket.write_all(if is_refused {
            b"HTTP/1.1 422 No\r\ncontent-length: 0\r\n\r\n"
        } else {
            b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n"
        })?;
    }
}

impl Shared {
    fn note(&self, endpoint: usize, body: &str) -> Result<(Duration, bool)> {
        // Only a batch is searched to its end.
        let orders = body.match_indices("\"n\":").take(if body.starts_with('[') { usize::MAX } else { 1 });
        let (now, mut arrivals, mut is_refused) = (kit::now_nanos(), self.arrivals.lock(), false);
        arrivals.requests += 1;
        for (at, _) in orders {
            let (n, begun) = (
                field(&body[at..], "\"n\":")?,
                field(if body.starts_with('[') { &body[at..] } else { body }, "\"begun\":")?,
            );
            if std::mem::replace(entry(entry(&mut arrivals.seen, endpoint), n as usize), true) {
                arrivals.repeats += 1;
            } else {
                arrivals.trips_ms.push(now.saturating_sub(begun) as f64 / 1e6);
            }
            if arrivals.trips_ms.len() == arrivals.awaited {
                self.enough.notify_all();
            }
            if n == 0 {
                arrivals.request_of_zero = Some(arrivals.requests);
            }
            is_refused |= n < arrivals.refuse_below;
        }
        Ok((arrivals.delay, is_refused))
    }
}

fn entry<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    list.resize_with(list.len().max(index + 1), T::default);
    &mut list[index]
}

fn field(body: &str, name: &str) -> Result<u64> {
    let (_, rest) = body.split_once(name).context("not an order")?;
    Ok(rest.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default().parse()?)
}
