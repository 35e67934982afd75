//! The thread that steps the engine.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, TryRecvError};

use super::engine::Engine;
use super::line::Grip;
use crate::store::Watcher;
use crate::{Error, Result, limits};

pub(super) enum Order {
    /// Release the leases that have no work, then drop this sender.
    Rest(Sender<()>),
    /// Let requests finish until then.
    Stop(Instant),
}

pub(super) struct Driver {
    pub(super) engine: Engine,
    pub(super) watcher: Watcher,
    pub(super) orders: Receiver<Order>,
}

impl Driver {
    /// Runs until told to stop, until the handle is dropped, or until the file is gone.
    pub(super) fn run(mut self) -> Result<()> {
        let waker = self.watcher.waker();
        let mut failed_at: Option<Instant> = None;
        loop {
            let resting = match self.orders.try_recv() {
                Ok(Order::Stop(deadline)) => return self.stop(deadline),
                Err(TryRecvError::Disconnected) => return self.stop(Instant::now() + limits::DROP_GRACE),
                Ok(Order::Rest(done)) => Some(done),
                Err(TryRecvError::Empty) => None,
            };
            let mut has_more = !self.orders.is_empty();
            if failed_at.is_none_or(|at| at.elapsed() >= limits::STEP_RETRY) {
                match self.engine.step(if resting.is_some() { Grip::WhileBusy } else { Grip::Keep }) {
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
            drop(resting);
            self.engine.senders().for_each(|senders| senders.rouse(&waker));
            if !has_more {
                self.watcher.wait(Duration::MAX);
            }
        }
    }

    fn stop(mut self, deadline: Instant) -> Result<()> {
        self.engine.stop();
        // A failure here is tried again below.
        while self.engine.step(Grip::WhileBusy).is_ok() && self.engine.is_busy() && Instant::now() < deadline {
            self.watcher.wait(deadline.saturating_duration_since(Instant::now()));
        }
        self.engine.step(Grip::LetGo)?;
        if self.engine.is_busy() {
            return Err(Error::timeout(
                "requests were still in flight when the relay had to stop",
                "nothing is lost: the next relay sends them again",
            ));
        }
        Ok(())
    }
}
