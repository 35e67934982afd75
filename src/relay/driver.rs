//! The thread that steps the engine.

use std::thread;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, TryRecvError};

use super::endpoint_worker::LeasePolicy;
use super::engine::{Engine, Timing};
use super::pool::Pool;
use crate::store::{Store, Watcher};
use crate::{Error, Result, limits};

pub(super) enum Command {
    /// Write outcomes now, since someone waits to see them.
    Settle,
    /// Give up the leases that have no work, then drop this sender.
    GiveUpIdle(Sender<()>),
    /// Let requests finish until then.
    Stop(Instant),
}

pub(super) struct Driver {
    pub(super) store: Store,
    pub(super) engine: Engine,
    pub(super) pool: Pool,
    pub(super) watcher: Watcher,
    pub(super) commands: Receiver<Command>,
}

impl Driver {
    /// Runs until told to stop, until the handle is dropped, or until the file is gone.
    pub(super) fn run(mut self) -> Result<()> {
        let mut failed_at: Option<Instant> = None;
        let (mut is_called, mut has_written) = (false, false);
        loop {
            let mut timing = if std::mem::take(&mut is_called) { Timing::WriterWaits } else { Timing::Lazy };
            let waiter = match self.commands.try_recv() {
                Ok(Command::Stop(deadline)) => return self.stop(deadline),
                Err(TryRecvError::Disconnected) => return self.stop(Instant::now() + limits::DROP_GRACE),
                Ok(Command::GiveUpIdle(done)) => Some(done),
                Ok(Command::Settle) => {
                    timing = Timing::Prompt;
                    None
                }
                Err(TryRecvError::Empty) => None,
            };
            let mut has_more = !self.commands.is_empty();
            if failed_at.is_none_or(|at| at.elapsed() >= limits::STEP_RETRY) {
                let policy = if waiter.is_some() { LeasePolicy::WhileBusy } else { LeasePolicy::Keep };
                match self.engine.step_with(policy, timing) {
                    Ok(more) => {
                        has_more |= more;
                        if failed_at.take().is_some() {
                            tracing::info!("the relay can write again");
                        }
                    }
                    Err(error @ Error::File { .. }) => return Err(error),
                    Err(error) => {
                        if failed_at.replace(Instant::now()).is_none() {
                            tracing::error!(
                                cause = error.one_line(),
                                "the relay cannot go on for now, and keeps trying"
                            );
                        }
                    }
                }
            }
            drop(waiter);
            self.pool.offer(self.engine.senders());
            if let Some(write) = self.engine.take_last_write() {
                has_written = true;
                // Joining every commit of a rush would make each of them write all of the relay's tables.
                if write.kept_writers_waiting && limits::GATHER_AFTER_EVENTS.contains(&write.routed) {
                    thread::sleep(limits::GATHER_TIME);
                }
            }
            self.checkpoint(!has_more && !self.engine.is_busy() && std::mem::take(&mut has_written));
            if !has_more {
                is_called = self.wait(failed_at.is_none());
            }
        }
    }

    /// Returns whether a writer has called. A relay that cannot write stays out of checkouts, which it could fail.
    fn wait(&self, can_write: bool) -> bool {
        let wait = || self.watcher.wait(if can_write { self.engine.longest_wait() } else { limits::POLL_IDLE });
        if can_write && self.engine.can_stand_by() {
            return self.store.on_standby(&self.watcher.waker(), wait);
        }
        wait();
        false
    }

    fn checkpoint(&self, is_idle: bool) {
        if let Err(error) = self.store.checkpoint_early(is_idle) {
            tracing::debug!(cause = error.one_line(), "an early checkpoint failed; a later commit makes it");
        }
    }

    fn finish_requests(&mut self, deadline: Instant) {
        // A failure here is tried again by the last step.
        while self.engine.step(LeasePolicy::WhileBusy).is_ok() && self.engine.is_busy() && Instant::now() < deadline {
            self.watcher.wait(deadline.saturating_duration_since(Instant::now()).min(limits::POLL_IDLE));
        }
    }

    fn stop(mut self, deadline: Instant) -> Result<()> {
        self.engine.stop();
        self.finish_requests(deadline);
        let is_cut_off = self.engine.is_busy();
        if self.engine.interrupt_stamped() {
            self.finish_requests(Instant::now() + limits::LAST_WRITE / 4);
        }
        self.engine.step(LeasePolicy::GiveUp)?;
        if is_cut_off {
            return Err(Error::timeout(
                "requests were still in flight when the relay had to stop",
                "nothing is lost: the next relay takes them up, as it does after a time-out",
            ));
        }
        Ok(())
    }
}
