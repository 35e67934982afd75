use sealpost::ops::{Backfill, BackfillProgress, Capture, Captured, counted};
use sealpost::{Actor, Store};
use serde_json::json;

use crate::confirm::Confirm;
use crate::context::{Context, ReasonFlag};
use crate::failure::{Failure, Result};
use crate::output;
use crate::signals::Stop;

/// Turn the changes to a table into events, with no change to the application
#[derive(clap::Subcommand)]
pub enum Args {
    /// Emit NAME.created, NAME.updated and NAME.deleted for a table, or change its capture
    #[command(after_help = "Example:\n  sealpost capture add orders --columns id,total,status --as order")]
    Add {
        #[command(flatten)]
        on: TableArgs,
        /// The only columns that reach the payload
        #[arg(long, required = true, value_delimiter = ',', value_name = "A,B")]
        columns: Vec<String>,
        /// The aggregate type, and the start of the event types [default: the table's name]
        #[arg(long = "as", value_name = "NAME")]
        name: Option<String>,
        /// The columns that make the aggregate's id [default: the primary key]
        #[arg(long, value_delimiter = ',', value_name = "A,B")]
        key: Vec<String>,
    },
    /// Emit NAME.snapshot for each row that the table has already
    ///
    /// It works in slices beside a live shop. If it is cut short, the same command goes on where it was.
    Backfill {
        #[command(flatten)]
        on: TableArgs,
        /// The only endpoint to get them, whatever its types [default: each that takes NAME.snapshot]
        #[arg(long, value_name = "ENDPOINT")]
        to: Option<String>,
        /// Begin at the first row, even if an earlier backfill was cut short
        #[arg(long)]
        restart: bool,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Show each capture, and whether it works
    List,
    /// Stop capturing for now, as for a bulk import. Changes made meanwhile never become events
    Suspend(TableArgs),
    /// Capture again, or put back the triggers that a migration has dropped
    Resume(TableArgs),
    /// Stop capturing for good
    Remove {
        #[command(flatten)]
        on: TableArgs,
        #[command(flatten)]
        confirm: Confirm,
    },
}

#[derive(clap::Args)]
pub struct TableArgs {
    /// One of the application's tables
    table: String,
    #[command(flatten)]
    why: ReasonFlag,
}

pub fn run(args: Args, context: &Context) -> Result {
    let store = context.store()?;
    let show = |capture: Captured| context.report(&capture, |capture| table(std::slice::from_ref(capture)));
    match args {
        Args::Add { on, columns, name, key } => {
            let capture = name.into_iter().fold(Capture::new(on.table, columns).key(key), Capture::named);
            show(store.add_capture(&capture, &on.why.actor())?);
        }
        Args::Backfill { on, to, restart, confirm } => {
            let request = to.into_iter().fold(Backfill::of(on.table), Backfill::to);
            let request = if restart { request.restart() } else { request };
            backfill(&store, &request, &on.why.actor(), &confirm, context)?;
        }
        Args::List => context.report(&store.captures()?, |captures| table(captures)),
        Args::Suspend(on) => show(store.suspend_capture(&on.table, &on.why.actor())?),
        Args::Resume(on) => show(store.resume_capture(&on.table, &on.why.actor())?),
        Args::Remove { on, confirm } => {
            let table = store.capture(&on.table)?.table;
            let removed = confirm.ask(format_args!("stop the events of table {table}"))?;
            if removed {
                store.remove_capture(&table, &on.why.actor())?;
            }
            context.report(&json!({ "table": table, "removed": removed }), |_| {
                say!("{table} is {} captured", if removed { "no longer" } else { "still" });
            });
        }
    }
    Ok(())
}

fn backfill(store: &Store, request: &Backfill, actor: &Actor, confirm: &Confirm, context: &Context) -> Result {
    let plan = store.plan_backfill(request)?;
    let events = |count| counted(count, &format!("{} event", plan.event_type));
    let endpoints = plan.endpoints.join(", ");
    if plan.emitted > 0 {
        output::note(format_args!("an earlier run stopped after {}; --restart begins anew", events(plan.emitted)));
    }
    if !confirm.ask(format_args!("send {} to {endpoints}", events(plan.remaining)))? {
        context.report(&plan, |_| {});
        return Ok(());
    }
    let stop = Stop::on_signal()?;
    let bar = output::progress("emitted {wide_bar} {pos} of {len}", plan.emitted + plan.remaining);
    let progress = store.backfill(request, actor, |emitted| {
        bar.set_position(emitted);
        !stop.is_asked()
    });
    bar.finish_and_clear();
    let progress @ BackfillProgress { emitted, remaining, .. } = progress?;
    context.report(&progress, |_| say!("emitted {} for {endpoints}; a relay sends them", events(emitted)));
    if remaining > 0 {
        let problem = format!("stopped with {} left", counted(remaining, "row"));
        return Err(Failure::new(problem, "run it again, without --restart, to go on"));
    }
    Ok(())
}

fn table(captures: &[Captured]) {
    if captures.is_empty() {
        return say!("no table is captured; start with `sealpost capture add TABLE --columns A,B`");
    }
    let row = |capture: &Captured| {
        let suspended = capture.suspended_at.map(|since| format!("suspended since {since}"));
        let state = capture.problem.clone().or(suspended).unwrap_or_else(|| "capturing".to_owned());
        [capture.table.clone(), format!("{}.*", capture.name), capture.key.join(","), capture.columns.join(","), state]
    };
    output::table(["TABLE", "EVENTS", "KEY", "COLUMNS", "STATE"], captures.iter().map(row));
}
