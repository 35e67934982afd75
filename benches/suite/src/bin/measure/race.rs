//! The loads on which sealpost, the peers and the limit are compared.

use std::process::Command as Program;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kit::{Backlog, Command, Order, Poster};
use sealpost::rusqlite::Connection;

use crate::bench::{Bench, free_address, wait_for_port};
use crate::figures::{Figures, Goal};
use crate::process::Who::{self, Honker, HonkerBatched, Limit, Release, ReleaseServe, Sealpost, Serve, Webhooksmith};
use crate::process::{Process, program, write_config};

/// One row of the table, and the rows that are measured with it.
pub struct Load {
    pub rows: &'static [&'static str],
    pub contestants: &'static [Who],
    /// Each with the index of its row.
    pub goals: &'static [(usize, Goal)],
    pub measure: fn(&Bench, Who) -> Result<Vec<f64>>,
}

const COMMITTERS: &[Who] = &[Sealpost, Release, Limit, Honker, Webhooksmith];
const ALL: &[Who] = &[Sealpost, Serve, Release, ReleaseServe, Limit, Honker, HonkerBatched, Webhooksmith];
const LIBRARIES: &[Who] = &[Sealpost, Release, Limit, Honker, HonkerBatched, Webhooksmith];

pub const LOADS: &[Load] = &[
    Load {
        rows: &["commits/s, 1 writer", "p99, ms"],
        contestants: COMMITTERS,
        goals: &[(0, Goal::AtLeast(0.8, &[Limit])), (0, Goal::AtLeast(1.4, &[Honker]))],
        measure: |bench, who| commits(bench, who, 1),
    },
    Load {
        rows: &["commits/s, 32 writers", "p99, ms"],
        contestants: COMMITTERS,
        goals: &[(0, Goal::AtLeast(8.0, &[Honker]))],
        measure: |bench, who| commits(bench, who, 32),
    },
    Load {
        rows: &["commits/s, 32 writers while delivering", "p99, ms", "backlog after 2 s", "backlog after 6 s"],
        contestants: LIBRARIES,
        goals: &[(0, Goal::AtLeast(5.5, &[Honker, HonkerBatched, Webhooksmith]))],
        measure: commits_while_delivering,
    },
    Load {
        rows: &["drain/s, instant receiver"],
        contestants: ALL,
        goals: &[(0, Goal::AtLeast(0.85, &[Limit])), (0, Goal::AtLeast(1.6, &[HonkerBatched]))],
        measure: |bench, who| drain(bench, who, if matches!(who, Honker | Webhooksmith) { 2000 } else { 50_000 }, 0),
    },
    Load {
        rows: &["drain/s, instant receiver, batches of 100"],
        contestants: &[Serve, HonkerBatched],
        goals: &[(0, Goal::AtLeast(2.0, &[HonkerBatched]))],
        measure: in_batches,
    },
    Load {
        rows: &["drain/s, 100,000 aggregates"],
        contestants: &[Sealpost, Serve, Release, ReleaseServe, Limit],
        goals: &[(0, Goal::AtLeast(0.6, &[Limit]))],
        measure: many_aggregates,
    },
    Load {
        rows: &["drain/s, 20 ms receiver"],
        contestants: ALL,
        goals: &[(0, Goal::AtLeast(0.95, &[Limit]))],
        measure: |bench, who| drain(bench, who, if who == Webhooksmith { 100 } else { 4000 }, 20),
    },
    Load {
        rows: &["requests/s, 200 endpoints, 20 ms receiver", "peak memory, MiB"],
        contestants: &[Sealpost, Release, Limit],
        goals: &[(0, Goal::AtLeast(0.8, &[Limit])), (1, Goal::Under(64.0))],
        measure: many_endpoints,
    },
    Load { rows: &["drain/s, one aggregate"], contestants: &[Sealpost, Release], goals: &[], measure: hot_aggregate },
    Load {
        rows: &["begin to receipt, median ms", "p99, ms", "the commit's part, median ms"],
        contestants: LIBRARIES,
        goals: &[
            (0, Goal::AtMost(2.0, &[Limit])),
            (0, Goal::AtMost(1.0, &[Honker, HonkerBatched])),
            (1, Goal::AtMost(1.0, &[HonkerBatched])),
        ],
        measure: one_at_a_time,
    },
    Load {
        rows: &["inbox requests/s, 32 connections", "p99, ms"],
        contestants: &[Serve, ReleaseServe, Limit],
        goals: &[(0, Goal::AtLeast(2.0, &[Limit]))],
        measure: |bench, who| inbox(bench, who, kit::PAYLOAD_BYTES),
    },
    Load {
        rows: &["inbox requests/s, bodies of 100 KB", "p99, ms"],
        contestants: &[Serve, ReleaseServe, Limit],
        goals: &[],
        measure: |bench, who| inbox(bench, who, 100_000),
    },
];

impl Load {
    /// The contestants take turns in each round, so that a slow spell of the machine hits all of them.
    pub fn run(&self, bench: &Bench) -> Result<Figures<(usize, Who)>> {
        let mut figures = Figures::default();
        for round in 1..=bench.rounds {
            eprintln!("{}: round {round} of {}", self.rows[0], bench.rounds);
            for &who in self.contestants.iter().filter(|who| bench.includes(**who)) {
                (self.measure)(bench, who)
                    .with_context(|| format!("{who:?} failed in \"{}\"", self.rows[0]))?
                    .into_iter()
                    .enumerate()
                    .for_each(|(row, value)| figures.add((row, who), value));
            }
        }
        Ok(figures)
    }
}

/// How long a timed load runs.
fn run_time(bench: &Bench) -> Duration {
    Duration::from_millis(bench.size(2000))
}

fn commits(bench: &Bench, who: Who, writers: usize) -> Result<Vec<f64>> {
    let scratch = bench.fresh()?;
    // The same commits, and a quicker way to check that they all arrive.
    let mut process = bench.start(if who == Honker { HonkerBatched } else { who }, &scratch)?;
    let done = process.ask(&Command::Commit { first: 0, writers, time: run_time(bench) })?;
    process.ask(&Command::Deliver)?;
    bench.receiver.wait_for(done.commits)?;
    Ok(vec![done.commits as f64 / done.seconds, done.p99_ms])
}

fn commits_while_delivering(bench: &Bench, who: Who) -> Result<Vec<f64>> {
    let scratch = bench.fresh()?;
    let mut process = bench.start(who, &scratch)?;
    process.ask(&Command::Deliver)?;
    let (mut commits, mut seconds, mut p99_ms, mut backlogs) = (0, 0.0, 0.0, Vec::new());
    for time in [run_time(bench), 2 * run_time(bench)] {
        let done = process.ask(&Command::Commit { first: commits, writers: 32, time })?;
        (commits, seconds, p99_ms) = (commits + done.commits, seconds + done.seconds, done.p99_ms);
        backlogs.push(commits as f64 - bench.receiver.arrivals().trips_ms.len() as f64);
    }
    bench.receiver.wait_for(commits)?;
    Ok([vec![commits as f64 / seconds, p99_ms], backlogs].concat())
}

fn drain(bench: &Bench, who: Who, events: u64, delay_ms: u64) -> Result<Vec<f64>> {
    let scratch = bench.fresh()?;
    bench.receiver.arrivals().delay = Duration::from_millis(delay_ms);
    Ok(vec![bench.drain(who, &scratch, &Backlog::of(0..bench.size(events)))?.0])
}

/// honker's batches are of claims, and it still makes a request for each event.
fn in_batches(bench: &Bench, who: Who) -> Result<Vec<f64>> {
    let backlog = Backlog::of(0..bench.size(50_000));
    Ok(vec![bench.drain_with(who, &bench.fresh()?, &backlog, "batch = { max = 100 }")?.0])
}

fn many_aggregates(bench: &Bench, who: Who) -> Result<Vec<f64>> {
    let events = bench.size(100_000);
    Ok(vec![bench.drain(who, &bench.fresh()?, &Backlog { aggregates: events, ..Backlog::of(0..events) })?.0])
}

fn many_endpoints(bench: &Bench, who: Who) -> Result<Vec<f64>> {
    let scratch = bench.fresh()?;
    bench.receiver.arrivals().delay = Duration::from_millis(20);
    let backlog = Backlog { other_endpoints: 199, ..Backlog::of(0..bench.size(500)) };
    let (rate, process) = bench.drain(who, &scratch, &backlog)?;
    Ok(vec![rate, process.peak_mib()?])
}

fn hot_aggregate(bench: &Bench, who: Who) -> Result<Vec<f64>> {
    Ok(vec![bench.drain(who, &bench.fresh()?, &Backlog { aggregates: 1, ..Backlog::of(0..bench.size(3000)) })?.0])
}

fn one_at_a_time(bench: &Bench, who: Who) -> Result<Vec<f64>> {
    let scratch = bench.fresh()?;
    let mut process = bench.start(who, &scratch)?;
    process.ask(&Command::Deliver)?;
    // webhooksmith looks for work twice a second, so its pauses must cover that cycle.
    let (events, pause) = if who == Webhooksmith { (10, 50_000) } else { (300, 100) };
    let mut commits = Vec::new();
    for n in 0..bench.size(events) {
        thread::sleep(Duration::from_micros(10_000 + n % 10 * pause));
        commits.push(process.ask(&Command::Commit { first: n, writers: 1, time: Duration::ZERO })?.p99_ms);
        bench.receiver.wait_for(n + 1)?;
    }
    let trips = bench.receiver.arrivals().trips_ms.clone();
    Ok(vec![kit::quantile(trips.clone(), 0.5)?, kit::quantile(trips, 0.99)?, kit::quantile(commits, 0.5)?])
}

/// Here the limit's place is taken by a receiver that syncs each request.
fn inbox(bench: &Bench, who: Who, bytes: usize) -> Result<Vec<f64>> {
    let (scratch, address) = (bench.fresh()?, free_address()?);
    let (_process, table) = if who != Limit {
        write_config(&scratch.file, &shop_source(&address))?;
        (Process::serve_as(who, &scratch.file)?, "sealpost_inbox")
    } else {
        (
            Process::start(Program::new(program("contestant")?).arg("plain-inbox").arg(&scratch.file).arg(&address))?,
            "messages",
        )
    };
    wait_for_port(&address)?;
    let done = kit::repeat(32, run_time(bench), || {
        let poster = Poster::new(&format!("http://{address}/hooks/shop"))?;
        Ok(move |n| post_order(&poster, n, bytes))
    })?;
    let stored: u64 =
        Connection::open(&scratch.file)?.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0))?;
    ensure!(stored == done.commits, "{stored} of {} requests were stored", done.commits);
    Ok(vec![done.commits as f64 / done.seconds, done.p99_ms])
}

/// The sections of a config that receive webhooks at `/hooks/shop`.
pub fn shop_source(address: &str) -> String {
    format!("[server]\nlisten = {address:?}\n[sources.shop]\nprovider = 'standard'\nsecret = {:?}\n", kit::SECRET)
}

pub fn post_order(poster: &Poster, n: u64, bytes: usize) -> Result<()> {
    let id = format!("{n:036}");
    let envelope = serde_json::json!({
        "id": id, "type": "order.created", "version": 1, "origin": "shop", "sequence": 1,
        "aggregate": { "type": "order", "id": n.to_string() }, "data": Order::new(n, bytes),
    });
    poster.post(id, &serde_json::to_vec(&envelope)?)
}
