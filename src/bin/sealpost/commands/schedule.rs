use sealpost::ops::ScheduleStatus;

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::{self, or_dash};

/// Show the config's schedules, and try one out
#[derive(clap::Subcommand)]
pub enum Args {
    /// Show each schedule's last and next time
    List,
    /// Print the event that a schedule would emit next, with the rows as they are now. Nothing is emitted
    Preview {
        /// The schedule's name
        name: String,
    },
}

pub fn run(args: Args, context: &Context) -> Result {
    let (schedules, store) = (context.config()?.schedules, context.store()?);
    let Args::Preview { name } = args else {
        let all: Vec<_> = schedules.values().map(|it| store.schedule_status(it)).collect::<Result<_, _>>()?;
        context.report(&all, |all| list(all));
        return Ok(());
    };
    let schedule = schedules.get(&name).ok_or_else(|| {
        Failure::usage(
            format!("the config has no schedule {name:?}"),
            "`sealpost schedule list` shows those that it has",
        )
    })?;
    output::json(&store.preview_schedule(schedule)?);
    Ok(())
}

fn list(schedules: &[ScheduleStatus]) {
    if schedules.is_empty() {
        return say!("the config has no [schedules.NAME] section");
    }
    let row = |it: &ScheduleStatus| {
        let ScheduleStatus { name, cron, timezone, event_type, last, next, .. } = it.clone();
        [name, cron, timezone, event_type, or_dash(last), or_dash(next)]
    };
    output::table(["NAME", "CRON", "TIMEZONE", "TYPE", "LAST", "NEXT"], schedules.iter().map(row));
    for (name, error) in schedules.iter().filter_map(|it| Some((&it.name, it.error.as_ref()?))) {
        say!("{name} emits nothing: {error}");
    }
}
