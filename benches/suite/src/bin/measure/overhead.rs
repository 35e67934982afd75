//! What a filter and a template, or a contract, cost a drain.

use anyhow::Result;
use kit::Backlog;

use crate::bench::Bench;
use crate::process::Who;
use crate::sheet::Sheet;

pub fn of_templates(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    compare(bench, sheet, "a filter and a template", [Who::Templated, Who::Sealpost], 0.8)
}

pub fn of_contracts(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    compare(bench, sheet, "a ten-field contract", [Who::Contracted, Who::TenFields], 0.85)
}

fn compare(bench: &Bench, sheet: &mut Sheet, feature: &str, [with, without]: [Who; 2], least: f64) -> Result<()> {
    let backlog = Backlog::of(0..bench.size(100_000));
    let rate = |who| {
        let scratch = bench.fresh()?;
        let (rate, process) = bench.drain(who, &scratch, &backlog)?;
        process.finish().map(|_| rate)
    };
    for round in 1..=bench.rounds {
        eprintln!("{feature}: round {round} of {}", bench.rounds);
        let plain = rate(without)?;
        sheet.at_least(&format!("rate of a drain with {feature}, against plain"), least, rate(with)? / plain);
    }
    Ok(())
}
