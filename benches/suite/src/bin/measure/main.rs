//! Runs the benchmarks and prints their tables as Markdown.

mod bench;
mod chart;
mod figures;
mod footprint;
mod growth;
mod operations;
mod process;
mod race;
mod receiver;
mod sheet;

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::bench::Bench;
use crate::figures::{Figures, name};
use crate::process::Who::{self, Honker, HonkerBatched, Limit, Sealpost, Serve, Webhooksmith};
use crate::race::{LOADS, Load};
use crate::sheet::Sheet;

/// Measures sealpost beside its peers. Every run is durable, and fails unless each event arrives once.
#[derive(Parser)]
#[command(name = "benches/run")]
struct Arguments {
    /// Which parts to run.
    #[arg(value_enum, default_values_t = [Part::Race, Part::Footprint, Part::Growth])]
    parts: Vec<Part>,
    /// Only the loads of the race whose name has this text.
    #[arg(long, default_value = "")]
    only: String,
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
    Footprint,
    Growth,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let bench = Bench {
        receiver: receiver::Receiver::start()?,
        folder: arguments.folder.canonicalize()?,
        rounds: arguments.rounds,
    };
    for part in &arguments.parts {
        let mut sheet = Sheet::default();
        match part {
            Part::Race => {
                let loads = LOADS.iter().filter(|load| load.rows[0].contains(&arguments.only));
                let results = loads.map(|load| Ok((load, load.run(&bench)?))).collect::<Result<Vec<_>>>()?;
                print_race(&results);
                arguments.chart.iter().try_for_each(|path| fs::write(path, chart::svg(&results)))?;
                continue;
            }
            Part::Footprint => footprint::measure(&bench, &mut sheet)?,
            Part::Growth => growth::measure(&bench, &mut sheet)?,
        }
        println!("{sheet}");
    }
    Ok(())
}

fn print_race(results: &[(&Load, Figures<(usize, Who)>)]) {
    let columns = [Sealpost, Serve, Limit, Honker, HonkerBatched, Webhooksmith];
    println!(
        "| load | {} | ratio (target) |\n|---|{}---|",
        columns.map(name).join(" | "),
        "--:|".repeat(columns.len())
    );
    for (load, figures) in results {
        for (row, title) in load.rows.iter().enumerate() {
            let cells = columns.map(|who| figures.cell(&(row, who))).join(" | ");
            if row > 0 {
                println!("| {title} | {cells} | |");
                continue;
            }
            let verdicts = load.goals.iter().filter_map(|goal| goal.verdict(|who| figures.median(&(0, who))));
            println!("| **{title}** | {cells} | {} |", verdicts.collect::<Vec<_>>().join("; "));
        }
    }
    println!();
}
