//! What sealpost costs beside its speed: to other endpoints, other programs, memory and disk.

use std::process::Command as Program;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{collections::BTreeSet, fs, thread};

use anyhow::{Result, anyhow, ensure};
use kit::{Backlog, Command};
use sealpost::rusqlite::Connection;
use sealpost::{Endpoint, Event, Store};

use crate::bench::{Bench, Scratch, free_address, wait_for_port, wait_until};
use crate::process::{Process, Who, program};
use crate::sheet::Sheet;

const EVENTS: u64 = 50_000;

pub fn measure(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    for round in 1..=bench.rounds {
        eprintln!("footprint: round {round} of {}", bench.rounds);
        let alone = disk(bench, sheet)?;
        sheet.at_most("time to drain beside 99 idle endpoints, against alone", 1.25, alone / crowded(bench, false)?);
        sheet.at_most(
            "time to drain beside 99 endpoints that are away, against alone",
            1.25,
            alone / crowded(bench, true)?,
        );
        beside_another_program(bench, sheet)?;
        let large = Backlog { payload_bytes: 1 << 20, aggregates: 400, ..Backlog::of(0..400) };
        let (_, process) = bench.drain(Who::Sealpost, &bench.fresh()?, &large)?;
        sheet.note("peak memory draining 400 payloads of 1 MiB with 32 in flight, MiB", process.peak_mib()?);
        idle(bench, sheet)?;
    }
    sheet.note("the binary, MiB", fs::metadata(program("sealpost")?)?.len() as f64 / f64::from(1 << 20));
    sheet.note("crates that the lean library depends on", lean_dependencies()? as f64);
    Ok(())
}

/// Returns the drain's rate.
fn disk(bench: &Bench, sheet: &mut Sheet) -> Result<f64> {
    let scratch = bench.fresh()?;
    let (rate, process) = bench.drain(Who::Sealpost, &scratch, &Backlog::of(0..EVENTS))?;
    sheet.note("bytes written to route and deliver an event of a backlog", process.written_bytes()? / EVENTS as f64);
    process.finish()?;
    sheet.note("bytes on disk for a delivered event", fs::metadata(&scratch.file)?.len() as f64 / EVENTS as f64);
    sheet.at_most("bytes written to commit and deliver a lone order, 2 ms apart", 64_000.0, lone(bench, 500, 2)?);
    sheet.note("the same 30 ms apart, when each outcome needs a commit of its own", lone(bench, 100, 30)?);
    Ok(rate)
}

/// The bytes written for each order, when each has arrived before the next is made.
fn lone(bench: &Bench, orders: u64, pause_ms: u64) -> Result<f64> {
    let scratch = bench.fresh()?;
    let mut process = bench.start(Who::Sealpost, &scratch)?;
    let before = process.written_bytes()?;
    process.ask(&Command::Deliver)?;
    for n in 0..orders {
        process.ask(&Command::Commit { first: n, writers: 1, time: Duration::ZERO })?;
        bench.receiver.wait_for(n + 1)?;
        thread::sleep(Duration::from_millis(pause_ms));
    }
    Ok((process.written_bytes()? - before) / orders as f64)
}

fn crowded(bench: &Bench, away: bool) -> Result<f64> {
    let scratch = bench.fresh()?;
    let (store, closed) = (Store::open(&scratch.file)?, format!("http://{}", free_address()?));
    for n in 0..99 {
        store.add_endpoint(Endpoint::new(format!("other-{n}"), &closed, kit::SECRET).types(["stock.*"]))?;
    }
    if away {
        store.write(|tx| (0..100).try_for_each(|n| tx.emit(Event::new("stock.counted", n)).map(drop)))?;
        let relay = sealpost::Relay::start(&store)?;
        let away = "SELECT count(away_since) = 99 FROM sealpost_endpoints";
        wait_until("all are away", || Ok(store.read(|db| Ok(db.query_row(away, [], |row| row.get(0))?))?))?;
        relay.shutdown(Duration::from_secs(10))?;
    }
    drop(store);
    Ok(bench.drain(Who::Sealpost, &scratch, &Backlog::of(0..EVENTS))?.0)
}

/// This process is the other program: plain SQLite, with the time-out that Python gives it.
fn beside_another_program(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let scratch = bench.fresh()?;
    let is_over = AtomicBool::new(false);
    let (drained, waits) = thread::scope(|scope| {
        let writer = scope.spawn(|| write_from_outside(bench, &scratch, &is_over));
        let drained = bench.drain(Who::Serve, &scratch, &Backlog::of(0..EVENTS));
        is_over.store(true, SeqCst);
        (drained, writer.join())
    });
    let waits = waits.map_err(|_| anyhow!("the writer panicked"))??;
    sheet.at_most(
        "another program's commit during a drain, p99 ms; none is refused",
        100.0,
        kit::quantile(waits, 0.99)?,
    );
    sheet.note("drain/s while giving way to it", drained?.0);
    Ok(())
}

fn write_from_outside(bench: &Bench, scratch: &Scratch, is_over: &AtomicBool) -> Result<Vec<f64>> {
    wait_until("the drain begins", || Ok(is_over.load(SeqCst) || !bench.receiver.arrivals().trips_ms.is_empty()))?;
    let connection = Connection::open(&scratch.file)?;
    connection.busy_timeout(Duration::from_secs(5))?;
    let mut waits = Vec::new();
    while !is_over.load(SeqCst) {
        let started = Instant::now();
        connection.execute_batch(&format!("BEGIN IMMEDIATE; {}; COMMIT", kit::INSERT_ORDER))?;
        waits.push(started.elapsed().as_secs_f64() * 1000.0);
        thread::sleep(Duration::from_millis(5));
    }
    Ok(waits)
}

fn idle(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    const WATCH: Duration = Duration::from_secs(10);
    let (scratch, hooks, admin, secret) = (bench.fresh()?, free_address()?, free_address()?, kit::SECRET);
    let sections = format!(
        "[server]\nlisten = {hooks:?}\n[admin]\nlisten = {admin:?}\ntoken = {secret:?}\n\
         [endpoints.erp]\nurl = {:?}\nsecret = {secret:?}\n[sources.shop]\nprovider = 'standard'\nsecret = {secret:?}",
        bench.receiver.url
    );
    let serve = Process::serve(&scratch.file, &sections)?;
    wait_for_port(&admin)?;
    thread::sleep(Duration::from_secs(2));
    let written = serve.written_bytes()?;
    sheet.at_most("an idle `serve`, % of a core", 0.2, serve.load_over(WATCH)?);
    sheet.at_most("an idle `serve`, MiB", 20.0, serve.peak_mib()?);
    sheet.at_most("an idle `serve`, bytes written in 10 s", 0.0, serve.written_bytes()? - written);
    Ok(())
}

fn lean_dependencies() -> Result<usize> {
    let tree =
        Program::new("cargo").args("tree --no-default-features --edges normal --prefix none".split(' ')).output()?;
    ensure!(tree.status.success(), "cargo tree failed");
    let crates: BTreeSet<_> =
        str::from_utf8(&tree.stdout)?.lines().skip(1).map(|line| line.trim_end_matches(" (*)")).collect();
    Ok(crates.len())
}
