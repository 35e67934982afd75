//! Whether an event costs more in a file of 1,000,000 than in one of 100,000.

use anyhow::Result;
use kit::{Backlog, Command};
use sealpost::rusqlite::Connection;

use crate::bench::{Bench, Scratch, wait_until};
use crate::operations::{self, LARGE};
use crate::process::Who::Sealpost;
use crate::sheet::Sheet;

const SIZES: [u64; 2] = [100_000, LARGE];
/// The events that are timed on top of those.
const FRESH: u64 = 30_000;

pub fn measure(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    eprintln!("growth: waiting");
    let (mut rates, delivered) = ([0.0; 2], [bench.fresh()?, bench.fresh()?]);
    for ((size, scratch), rate) in SIZES.into_iter().zip(&delivered).zip(&mut rates) {
        bench.receiver.reset();
        let process;
        (*rate, process) = bench.drain(Sealpost, scratch, &Backlog::of(0..size))?;
        sheet.at_most(&format!("peak memory draining {} events, MiB", label(size)), 64.0, process.peak_mib()?);
        process.finish()?;
    }
    sheet.at_most("cost of an event among 1,000,000 waiting, against 100,000 (one run)", 1.3, rates[0] / rates[1]);

    compare(bench, sheet, "delivered", &delivered)?;
    compare(bench, sheet, "delayed", &[delayed(bench, SIZES[0])?, delayed(bench, SIZES[1])?])?;
    compare(bench, sheet, "held behind quarantines", &[held(bench, SIZES[0])?, held(bench, SIZES[1])?])?;
    operations::prune(sheet, &delivered[1])
}

fn label(size: u64) -> &'static str {
    if size == LARGE { "1,000,000" } else { "100,000" }
}

fn compare(bench: &Bench, sheet: &mut Sheet, state: &str, files: &[Scratch; 2]) -> Result<()> {
    eprintln!("growth: {state}");
    for round in 0..bench.rounds as u64 {
        let (mut rates, mut peak_mib) = (Vec::new(), 0.0);
        for scratch in files {
            bench.receiver.reset();
            let first = LARGE + round * FRESH;
            let (rate, process) = bench.drain(Sealpost, scratch, &Backlog::of(first..first + FRESH))?;
            rates.push(rate);
            peak_mib = process.peak_mib()?;
            process.finish()?;
        }
        sheet.at_most(&format!("cost of an event beside 1,000,000 {state}, against 100,000"), 1.3, rates[0] / rates[1]);
        sheet.at_most(&format!("peak memory beside 1,000,000 {state}, MiB"), 64.0, peak_mib);
    }
    operations::look(bench, sheet, state, &files[1])
}

fn delayed(bench: &Bench, size: u64) -> Result<Scratch> {
    routed(bench, &Backlog { delayed: true, ..Backlog::of(0..size) }, 0)
}

/// Each of a thousand orders has its first event refused.
fn held(bench: &Bench, size: u64) -> Result<Scratch> {
    routed(bench, &Backlog { aggregates: 1000, ..Backlog::of(0..size) }, 1000)
}

fn routed(bench: &Bench, backlog: &Backlog, refused: u64) -> Result<Scratch> {
    let scratch = bench.fresh()?;
    bench.receiver.arrivals().refuse_below = refused;
    let mut process = bench.start(Sealpost, &scratch)?;
    process.ask(&Command::Fill(backlog.clone()))?;
    process.ask(&Command::Deliver)?;
    bench.receiver.wait_for(refused)?;
    let file = Connection::open(&scratch.file)?;
    let is_routed = "SELECT routed = ?1 FROM sealpost_state";
    wait_until("the log is routed", || Ok(file.query_row(is_routed, [backlog.numbers.end], |row| row.get(0))?))?;
    process.finish()?;
    Ok(scratch)
}
