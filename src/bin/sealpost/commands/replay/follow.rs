//! Queues a replay and shows how it goes.

use std::thread;
use std::time::{Duration, Instant};

use sealpost::Store;
use sealpost::ops::{ReplayProgress, ReplayState};

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output;
use crate::signals::Stop;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub fn run(store: &Store, number: u64, wait: bool, context: &Context) -> Result {
    let stop = Stop::on_signal()?;
    let bar = output::progress("{msg:9} {wide_bar} {pos} of {len}", store.replay_progress(number)?.events);
    bar.set_message("queued");

    let mut progress = store.continue_replay(number, |queued| {
        bar.set_position(queued);
        !stop.is_asked()
    })?;
    bar.set_message("delivered");
    while wait && matches!(progress.state, ReplayState::Sending | ReplayState::Cancelling) && !stop.is_asked() {
        let started = Instant::now();
        progress = store.replay_progress(number)?;
        bar.set_position(progress.delivered);
        // Counting a large replay takes a while, and must leave the relay the processor.
        thread::sleep(POLL_INTERVAL.max(started.elapsed() * 4));
    }
    bar.finish_and_clear();

    context.report(&progress, show);
    let cancel = format!("`sealpost replay cancel {number}` calls it off");
    match progress.state {
        ReplayState::Queueing => Err(Failure::new(
            format!("stopped with {} of {} events queued", progress.queued, progress.events),
            format!("`sealpost serve` or `sealpost replay resume {number}` queues the rest; {cancel}"),
        )),
        ReplayState::Sending => {
            output::note(format_args!(
                "a relay sends the rest; `sealpost replay list` shows how far it is, and {cancel}"
            ));
            if wait { Err(Failure::findings()) } else { Ok(()) }
        }
        ReplayState::Stuck => Err(Failure::new(
            format!("{} of its events are quarantined", progress.quarantined),
            format!("see `sealpost quarantine list`; {cancel}"),
        )),
        ReplayState::Done => Ok(()),
        _ => Err(Failure::findings()),
    }
}

pub fn show(progress: &ReplayProgress) {
    let ReplayProgress { number, endpoint, state, delivered, events, .. } = progress;
    let others =
        [(progress.pending, "pending"), (progress.quarantined, "quarantined"), (progress.called_off, "called off")];
    let others: String =
        others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}")).collect();
    say!("replay {number} to {endpoint} is {state}: {delivered} of {events} delivered{others}");
}
