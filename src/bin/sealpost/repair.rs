//! What `quarantine` and `inbox` share: filters, and the course of a repair from count to report.

use sealpost::ops::{Repair, Repaired, TimeRange, counted};

use crate::confirm::Confirm;
use crate::context::{Context, ReasonFlag};
use crate::failure::{Failure, Result};
use crate::input;
use crate::output;
use crate::search::TimeArgs;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct RepairFilter {
    /// Only this type, where * stands for any text
    #[arg(long = "type", short = 't', value_name = "TYPE")]
    pub event_type: Option<String>,
    /// Only this aggregate
    #[arg(long, short, value_name = "TYPE/ID", value_parser = input::aggregate)]
    pub aggregate: Option<(String, String)>,
    /// Only those whose cause has this text, such as 422
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub cause: Option<String>,
    #[command(flatten)]
    pub time: TimeArgs,
    /// On a hub: those in the quarantine of this box
    #[arg(long, value_name = "NAME", conflicts_with_all = ["aggregate", "since", "until"])]
    pub peer: Option<String>,
}

impl RepairFilter {
    pub fn is_set(&self) -> Result<bool> {
        let by_time = self.time.range()? != TimeRange::default();
        Ok(by_time || self.event_type.is_some() || self.aggregate.is_some() || self.cause.is_some())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options")]
pub struct RepairOptions {
    /// Take all that is quarantined, with no filter
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    pub why: ReasonFlag,
    #[command(flatten)]
    confirm: Confirm,
}

/// One repair, as a command has set it up.
pub struct RepairJob<'a> {
    /// `retry`, `skip` or `amend`.
    pub verb: &'static str,
    /// `event` or `message`.
    pub noun: &'static str,
    /// The box that is asked to make it.
    pub peer: Option<&'a str>,
    /// Whether the command takes `--again`.
    pub has_again: bool,
    pub is_by_id: bool,
    pub is_filtered: bool,
    pub repair: Repair,
    pub plan: &'a dyn Fn(&Repair) -> sealpost::Result<Repaired>,
    pub apply: &'a dyn Fn(&Repair) -> sealpost::Result<Repaired>,
}

impl RepairOptions {
    /// Counts, asks, repairs and reports. Exit code 1 says that something asked for was left as it was.
    pub fn run(&self, job: &RepairJob<'_>, context: &Context) -> Result {
        let RepairJob { verb, noun, is_by_id, .. } = *job;
        if !is_by_id && !job.is_filtered && !self.all {
            return Err(Failure::usage(
                format!("say what to {verb}"),
                "give an id, a filter such as --cause, or --all",
            ));
        }
        let mut plan = (job.plan)(&job.repair)?;
        plan.warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
        // A retry of what the person has named loses nothing, so it needs no confirmation unless there is a warning.
        let is_harmless =
            verb == "retry" && is_by_id && (!job.has_again || plan.warnings.is_empty()) && !self.confirm.dry_run;
        let action = |plan: &Repaired| format!("{verb} {}", counted(plan.count, noun));
        let count_again = |plan: &Repaired| (job.plan)(&job.repair.clone().as_planned(plan.fingerprint));
        let goes_ahead = plan.count > 0 && (is_harmless || self.confirm.ask_counted(&mut plan, action, count_again)?);
        let repair = job.repair.clone().as_planned(self.confirm.shown(plan.fingerprint));
        let report = if goes_ahead { (job.apply)(&repair)? } else { plan };
        context.report(&report, |report| {
            if let Some(peer) = job.peer.filter(|_| goes_ahead) {
                say!("asked {peer} to {}; it does so at its next exchange", action(report));
            } else if goes_ahead {
                say!("{} {}", past_tense(verb), counted(report.count, noun));
            } else if report.count == 0 && !is_by_id {
                say!("nothing matches, so there is nothing to {verb}");
            }
            for correction in &report.corrections {
                say!("{} replaces {} at {}", correction.id, correction.original, correction.endpoint);
            }
        });
        for left in &report.left_out {
            output::note(format_args!("left out {}, such as {}: {}", left.count, left.example, left.cause));
            output::note(format_args!("  {}", left.hint));
        }
        match report.unchanged.first() {
            Some(id) => Err(Failure::new(
                format!("there is nothing to {verb} for {noun} {}", report.unchanged.join(", ")),
                format!(
                    "`sealpost explain {id}` says where it is{}",
                    if job.has_again { "; one that is done needs --again" } else { "" }
                ),
            )),
            None if report.left_out.is_empty() => Ok(()),
            None => Err(Failure::findings()),
        }
    }
}

fn past_tense(verb: &str) -> &'static str {
    match verb {
        "retry" => "retrying",
        "skip" => "skipped",
        _ => "amended",
    }
}
