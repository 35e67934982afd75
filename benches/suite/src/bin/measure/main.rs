//! Runs the benchmarks and prints their tables as Markdown.

mod backfill;
mod bench;
mod chart;
mod figures;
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
    #[arg(value_enum, default_values_t = [Part::Race, Part::Footprint, Part::Strain, Part::Templates, Part::Link, Part::Contracts, Part::Growth, Part::Backfill])]
    parts: Vec<Part>,
    /// Only the loads of the race whose name has this text.
    #[arg(long, default_value = "")]
    only: String,
    /// Only these contestants of the race. The others are not built.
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
    Footprint,
    Strain,
    Templates,
    Contracts,
    Link,
    Growth,
    Backfill,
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
                let loads = LOADS.iter().filter(|load| load.rows[0].contains(&arguments.only));
                let results = loads.map(|load| Ok((load, load.run(&bench)?))).collect::<Result<Vec<_>>>()?;
                print_race(&results);
                arguments.chart.iter().try_for_each(|path| fs::write(path, chart::svg(&results)))?;
                continue;
            }
            Part::Footprint => footprint::measure(&bench, &mut sheet)?,
            Part::Strain => strain::measure(&bench, &mut sheet)?,
            Part::Templates => overhead::of_templates(&bench, &mut sheet)?,
            Part::Contracts => overhead::of_contracts(&bench, &mut sheet)?,
            Part::Backfill => backfill::measure(&bench, &mut sheet)?,
            Part::Link => link::measure(&bench, &mut sheet)?,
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
            let goals = load.goals.iter().filter(|(of_row, _)| *of_row == row);
            let verdicts = goals.filter_map(|(_, goal)| goal.verdict(|who| figures.median(&(row, who))));
            let bold = if row == 0 { "**" } else { "" };
            println!("| {bold}{title}{bold} | {cells} | {} |", verdicts.collect::<Vec<_>>().join("; "));
        }
    }
    println!();
}
