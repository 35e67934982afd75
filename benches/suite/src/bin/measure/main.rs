//! Runs the benchmarks and prints their tables as Markdown.

mod backfill;
mod backlogs;
mod bench;
mod chart;
mod figures;
mod fleet;
mod footprint;
mod growth;
mod link;
mod operations;
mod overhead;
mod process;
mod proxy;
mod race;
mod receiver;
mod sheet;
mod strain;
mod traces;
mod ways;

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::bench::Bench;
use crate::figures::{Figures, name};
use crate::process::Who::{self, Honker, HonkerBatched, Limit, Release, ReleaseServe, Sealpost, Serve, Webhooksmith};
use crate::race::{LOADS, Load};
use crate::sheet::Sheet;

/// Measures sealpost beside its peers. Every run is durable, and fails unless each event arrives once.
#[derive(Parser)]
#[command(name = "benches/run")]
struct Arguments {
    /// Which parts to run.
    #[arg(value_enum, default_values_t = [Part::Race, Part::Ways, Part::Footprint, Part::Strain, Part::Templates, Part::Link, Part::Fleet, Part::Contracts, Part::Growth, Part::Backfill, Part::Backlogs, Part::Traces])]
    parts: Vec<Part>,
    /// Only the loads of the race and the ways whose name has this text.
    #[arg(long, default_value = "")]
    only: String,
    /// Only these contestants of the race and the ways. The others are not built.
    #[arg(long, value_enum, value_delimiter = ',')]
    who: Vec<Who>,
    /// Loads of half the size in the race, for a quick look.
    #[arg(long)]
    short: bool,
    /// How often to measure each figure.
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// A folder on the disk to measure, with 5 GB free.
    #[arg(long, default_value = "target")]
    folder: PathBuf,
    /// Where to draw the race, as SVG.
    #[arg(long)]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Race,
    Ways,
    Footprint,
    Strain,
    Templates,
    Contracts,
    Link,
    Fleet,
    Growth,
    Backfill,
    Backlogs,
    Traces,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let bench = Bench {
        receiver: receiver::Receiver::start()?,
        folder: arguments.folder.canonicalize()?,
        rounds: arguments.rounds,
        contestants: arguments.who,
        is_short: arguments.short,
    };
    for part in &arguments.parts {
        let mut sheet = Sheet::default();
        match part {
            Part::Race => {
                let columns = [Sealpost, Serve, Release, ReleaseServe, Limit, Honker, HonkerBatched, Webhooksmith];
                let results = compare(&bench, LOADS, &arguments.only, &columns)?;
                arguments.chart.iter().try_for_each(|path| fs::write(path, chart::svg(&results)))?;
                continue;
            }
            Part::Ways => {
                compare(&bench, ways::LOADS, &arguments.only, &[Sealpost, Release, Limit, Honker])?;
                continue;
            }
            Part::Footprint => footprint::measure(&bench, &mut sheet)?,
            Part::Strain => strain::measure(&bench, &mut sheet)?,
            Part::Templates => overhead::of_templates(&bench, &mut sheet)?,
            Part::Contracts => overhead::of_contracts(&bench, &mut sheet)?,
            Part::Backfill => backfill::measure(&bench, &mut sheet)?,
            Part::Backlogs => backlogs::measure(&bench, &mut sheet)?,
            Part::Traces => traces::measure(&bench, &mut sheet)?,
            Part::Link => link::measure(&bench, &mut sheet)?,
            Part::Fleet => fleet::measure(&bench, &mut sheet)?,
            Part::Growth => growth::measure(&bench, &mut sheet)?,
        }
        println!("{sheet}");
    }
    Ok(())
}

type Results = Vec<(&'static Load, Figures<(usize, Who)>)>;

/// Prints each load's rows as soon as it has run, so that a later failure loses none of them.
fn compare(bench: &Bench, loads: &'static [Load], only: &str, columns: &[Who]) -> Result<Results> {
    let columns: Vec<_> = columns.iter().copied().filter(|who| bench.includes(*who)).collect();
    let names: Vec<_> = columns.iter().copied().map(name).collect();
    println!("| load | {} | ratio (target) |\n|---|{}---|", names.join(" | "), "--:|".repeat(columns.len()));
    let mut results = Results::new();
    for load in loads.iter().filter(|load| load.rows[0].contains(only)) {
        let figures = load.run(bench)?;
        for (row, title) in load.rows.iter().enumerate() {
            let cells: Vec<_> = columns.iter().map(|who| figures.cell(&(row, *who))).collect();
            let goals = load.goals.iter().filter(|(of_row, _)| *of_row == row);
            let verdicts: Vec<_> =
                goals.filter_map(|(_, goal)| goal.verdict(|who| figures.median(&(row, who)))).collect();
            let bold = if row == 0 { "**" } else { "" };
            println!("| {bold}{title}{bold} | {} | {} |", cells.join(" | "), verdicts.join("; "));
        }
        results.push((load, figures));
    }
    println!();
    Ok(results)
}
