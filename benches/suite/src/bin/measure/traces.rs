//! What a collector that hangs costs a drain of a million events.

use std::net::TcpListener;
use std::time::Instant;

use anyhow::Result;
use kit::{Backlog, Command};

use crate::bench::Bench;
use crate::operations::LARGE;
use crate::process::{Process, Who, write_config};
use crate::sheet::Sheet;

pub fn measure(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    eprintln!("traces");
    // The system accepts its connections, and nothing reads them.
    let collector = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", collector.local_addr()?);
    let (plain, plain_mib) = drain(bench, &[])?;
    let (traced, traced_mib) = drain(bench, &[("OTEL_EXPORTER_OTLP_ENDPOINT", &url)])?;
    sheet.at_least(
        "a drain of 1,000,000 beside a collector that hangs, as a share of one with none",
        0.9,
        traced / plain,
    );
    sheet.note("the memory that it adds, MiB", traced_mib - plain_mib);
    Ok(())
}

/// Events a second, and peak memory.
fn drain(bench: &Bench, variables: &[(&str, &str)]) -> Result<(f64, f64)> {
    let scratch = bench.fresh()?;
    let mut filler = bench.start(Who::Serve, &scratch)?;
    filler.ask(&Command::Fill(Backlog::of(0..LARGE)))?;
    filler.finish()?;
    write_config(&scratch.file, &bench.erp())?;
    let started = Instant::now();
    let serve = Process::serve_with(Who::Serve, &scratch.file, variables)?;
    bench.receiver.wait_for(LARGE)?;
    Ok((LARGE as f64 / started.elapsed().as_secs_f64(), serve.peak_mib()?))
}
