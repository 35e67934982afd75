//! What every contestant shares: the orders, the loads, and the commands that `measure` sends on standard input.

mod post;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{env, io, thread};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

pub use self::post::{Poster, SECRET};

pub const IN_FLIGHT: usize = 32;
/// sealpost's default, which all endpoints but the first have.
pub const OTHERS_IN_FLIGHT: usize = 8;
pub const PAYLOAD_BYTES: usize = 500;
pub const CREATE_ORDERS: &str = "CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, total INTEGER NOT NULL)";
pub const INSERT_ORDER: &str = "INSERT INTO orders (total) VALUES (4200)";

/// An event's payload. The receiver checks the numbers, and times the trip from `begun`.
#[derive(Serialize)]
pub struct Order {
    pub n: u64,
    begun: u64,
    note: String,
}

impl Order {
    pub fn new(n: u64, bytes: usize) -> Self {
        let around = r#"{"n":,"begun":1700000000000000000,"note":""}"#.len() + n.to_string().len();
        Self { n, begun: now_nanos(), note: "x".repeat(bytes - around) }
    }
}

pub fn now_nanos() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

/// Events committed in bulk, outside the timing.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Backlog {
    pub numbers: Range<u64>,
    pub aggregates: u64,
    pub payload_bytes: usize,
    pub delayed: bool,
    /// Each event also goes to this many more endpoints, at `/hooks/1` and up. The peers have only one.
    pub other_endpoints: u64,
}

impl Backlog {
    /// Five events an order, spread over the backlog, so that four in five wait for an earlier one.
    pub fn of(numbers: Range<u64>) -> Self {
        Self {
            aggregates: (numbers.end - numbers.start).div_ceil(5),
            numbers,
            payload_bytes: PAYLOAD_BYTES,
            delayed: false,
            other_endpoints: 0,
        }
    }

    /// Each order with its aggregate's id.
    pub fn orders(&self) -> impl Iterator<Item = (Order, u64)> {
        self.numbers.clone().map(|n| (Order::new(n, self.payload_bytes), self.numbers.start + n % self.aggregates))
    }
}

#[derive(Debug, Deserialize, Serialize)]
pub enum Command {
    Fill(Backlog),
    /// Start delivering, in the background.
    Deliver,
    /// Each writer commits orders, at least one, until the time is up. They are numbered from `first`.
    Commit {
        first: u64,
        writers: usize,
        time: Duration,
    },
}

/// What a program in any language does through one of sealpost's interfaces. `benches/programs` has those not in Rust.
#[derive(Debug, Deserialize, Serialize)]
#[serde(tag = "job", rename_all = "lowercase")]
pub enum Job {
    /// Commit orders, `per_commit` in each transaction, with a pause before each.
    Emit { count: u64, bytes: usize, per_commit: u64, pause_ms: u64 },
    /// Handle messages, with a business row for each. Their times are from the start of the request that brought them.
    Consume { source: String, count: u64 },
    /// Open a new connection each time, and read a business row or commit an order.
    Connect { count: u64, emits: bool },
    /// Send the orders to this URL, until killed. It is for a peer that has no `serve`.
    Deliver { url: String },
}

/// The answer to each command.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Done {
    pub commits: u64,
    pub seconds: f64,
    pub p99_ms: f64,
    /// Of each step of a [`Job`].
    pub times_ms: Vec<f64>,
}

pub trait Contestant: Sized + Sync {
    fn open(file: &Path, url: &str, variant: &str) -> Result<Self>;
    /// One durable transaction, with a business row and the order's event.
    fn commit(&self, order: Order) -> Result<()>;
    fn fill(&self, backlog: &Backlog) -> Result<()>;
    fn deliver(&mut self) -> Result<()>;
}

/// The variant, the file and the receiver's URL.
pub fn arguments() -> Result<(String, PathBuf, String)> {
    match &env::args().collect::<Vec<_>>()[1..] {
        [variant, file, url] => Ok((variant.clone(), file.into(), url.clone())),
        _ => bail!("a contestant is started by `benches/run`"),
    }
}

/// Obeys commands until standard input ends.
pub fn compete<C: Contestant>() -> Result<()> {
    let (variant, file, url) = arguments()?;
    let mut contestant = C::open(&file, &url, &variant)?;
    println!("{}", serde_json::to_string(&Done::default())?);
    for line in io::stdin().lines() {
        let done = match serde_json::from_str(&line?)? {
            Command::Fill(backlog) => contestant.fill(&backlog).map(|()| Done::default()),
            Command::Deliver => contestant.deliver().map(|()| Done::default()),
            Command::Commit { first, writers, time } => {
                repeat(writers, time, || Ok(|n| contestant.commit(Order::new(first + n, PAYLOAD_BYTES))))
            }
        };
        println!("{}", serde_json::to_string(&done?)?);
    }
    Ok(())
}

/// Has each of some threads call its own worker with the next number, until the time is up.
pub fn repeat<W: FnMut(u64) -> Result<()>>(
    threads: usize,
    time: Duration,
    worker: impl Fn() -> Result<W> + Sync,
) -> Result<Done> {
    let (next, started) = (AtomicU64::new(0), Instant::now());
    let work = || {
        let (mut worker, mut times) = (worker()?, Vec::new());
        while times.is_empty() || started.elapsed() < time {
            let begun = Instant::now();
            worker(next.fetch_add(1, Ordering::Relaxed))?;
            times.push(begun.elapsed().as_secs_f64() * 1000.0);
        }
        anyhow::Ok(times)
    };
    let times = thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let mut times: Vec<f64> = work()?;
        for other in others {
            times.extend(other.join().map_err(|_| anyhow!("a worker panicked"))??);
        }
        anyhow::Ok(times)
    })?;
    let (commits, seconds) = (times.len() as u64, started.elapsed().as_secs_f64());
    Ok(Done { commits, seconds, p99_ms: quantile(times, 0.99)?, times_ms: Vec::new() })
}

pub fn quantile(mut values: Vec<f64>, share: f64) -> Result<f64> {
    values.sort_by(f64::total_cmp);
    values.get((values.len() as f64 * share) as usize).or(values.last()).copied().context("nothing was measured")
}

/// A background worker that fails ends the program, so that `measure` does not wait for its events.
pub fn spawn(work: impl FnOnce() -> Result<()> + Send + 'static) {
    thread::spawn(|| {
        if let Err(error) = work() {
            eprintln!("{error:#}");
            std::process::exit(1);
        }
    });
}
