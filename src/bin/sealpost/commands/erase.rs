use sealpost::ops::{Erased, Erasure, counted};

use crate::confirm::Confirm;
use crate::context::{Context, ReasonFlag};
use crate::failure::Result;
use crate::input;

/// Remove the payloads of aggregates, events or messages from the file for good
///
/// Ids stay, so repeats are still recognised. It rewrites the whole file while other writes wait, so name many at once.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sealpost erase customer/7 order/42 --reason 'erasure request 113'")]
pub struct Args {
    /// An aggregate, with all its events and messages
    #[arg(value_name = "TYPE/ID", value_parser = input::aggregate, required_unless_present_any = ["event", "message"])]
    aggregates: Vec<(String, String)>,
    /// One event, with its corrections and replies
    #[arg(long, value_name = "ID")]
    event: Vec<String>,
    /// One inbox message, with its forwarded copies
    #[arg(long, value_name = "SOURCE/ID", value_parser = message)]
    message: Vec<(String, String)>,
    /// Give up on undelivered events and pending messages, instead of refusing
    #[arg(long)]
    cancel_backlog: bool,
    #[command(flatten)]
    confirm: Confirm,
    #[command(flatten)]
    why: ReasonFlag,
}

pub fn run(args: Args, context: &Context) -> Result {
    let store = context.store()?;
    let mut erasure = Erasure::new().cancel_backlog(args.cancel_backlog);
    erasure = args.aggregates.into_iter().fold(erasure, |erasure, (kind, id)| erasure.aggregate(kind, id));
    erasure = args.event.into_iter().fold(erasure, Erasure::event);
    erasure = args.message.into_iter().fold(erasure, |erasure, (source, id)| erasure.message(source, id));
    if args.confirm.dry_run || !args.confirm.yes {
        let mut plan = store.plan_erase(&erasure)?;
        let action = |plan: &Erased| format!("erase {}", counts(plan));
        if !args.confirm.ask_counted(&mut plan, action, |_| store.plan_erase(&erasure))? {
            context.report(&plan, |_| {});
            return Ok(());
        }
        erasure = erasure.as_planned(plan.fingerprint);
    }
    context.report(&store.erase(&erasure, &args.why.actor())?, |erased| {
        say!("erased {}", counts(erased));
        say!("backups and archives keep their copies, and so do the application's own tables");
    });
    Ok(())
}

fn counts(erased: &Erased) -> String {
    let payloads =
        format!("the payloads of {} and {}", counted(erased.events, "event"), counted(erased.messages, "message"));
    let warnings = String::from_iter(erased.warnings.iter().map(|warning| format!(" ({warning})")));
    match erased.cancelled_events + erased.cancelled_messages {
        0 => payloads,
        cancelled => format!("{payloads}, cancelling {cancelled} of them{warnings}"),
    }
}

fn message(text: &str) -> Result<(String, String), &'static str> {
    input::aggregate(text).map_err(|_| "write the source and the id, such as stripe/evt_1")
}
