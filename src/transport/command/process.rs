//! Runs a program within a deadline. One that fails leaves none of its process group behind, and one that succeeds may
//! leave its work to a child.

use std::collections::HashSet;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::pipes::{Captured, Pipes};

/// The programs that one endpoint has running.
pub(super) struct Processes {
    groups: Mutex<Groups>,
    concurrency: usize,
}

#[derive(Default)]
struct Groups {
    /// Each is removed before its leader is reaped, so that its number cannot have gone to another process.
    running: HashSet<Pid>,
    /// Each group that outlives its leader holds a clone.
    lingering: Arc<()>,
    is_closed: bool,
}

pub(super) struct Finished {
    pub(super) ending: Ending,
    pub(super) output: Captured,
    pub(super) errors: Captured,
}

pub(super) enum Ending {
    Exited(u16),
    Signalled(i32),
    TimedOut,
    /// It ran, and how it would have ended is not known.
    Lost(String),
}

impl Processes {
    pub(super) fn new(concurrency: usize) -> Self {
        Self { groups: Mutex::default(), concurrency }
    }

    /// Fails only if the program could not be started. `None` if the children of earlier runs leave it no slot.
    pub(super) fn run(
        &self,
        mut command: Command,
        input: &[u8],
        output_bytes: usize,
        deadline: Instant,
    ) -> io::Result<Option<Finished>> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let Some(mut child) = self.start(&mut command)? else { return Ok(None) };
        let group = Pid::from_child(&child);
        let served = Pipes::of(&mut child, input, output_bytes).and_then(|mut pipes| {
            pipes.serve(deadline, || Ok(ending_of(group)?.is_some()))?;
            Ok((ending_of(group)?.unwrap_or(Ending::TimedOut), pipes))
        });
        let (ending, mut pipes) = match served {
            Ok((ending, pipes)) => (ending, Some(pipes)),
            Err(error) => (Ending::Lost(format!("cannot follow the command: {error}")), None),
        };
        let (output, errors) = pipes.as_mut().map(Pipes::take_captured).unwrap_or_default();
        let slot = {
            let mut groups = self.groups.lock();
            groups.running.remove(&group);
            Arc::clone(&groups.lingering)
        };
        if let (Ending::Exited(0), Some(pipes)) = (&ending, pipes) {
            let _ = child.wait();
            linger(group, pipes, slot, deadline);
        } else {
            end_group(group);
            // The program may have moved itself to another group. One that cannot be signalled cannot be waited for.
            let _ = child.kill().and_then(|()| child.wait());
        }
        Ok(Some(Finished { ending, output, errors }))
    }

    /// Ends those that are running, and starts no more.
    pub(super) fn end_all(&self) {
        let mut groups = self.groups.lock();
        groups.is_closed = true;
        groups.running.iter().copied().for_each(end_group);
    }

    fn start(&self, command: &mut Command) -> io::Result<Option<Child>> {
        let mut groups = self.groups.lock();
        if groups.is_closed {
            return Err(io::Error::other("the relay is stopping"));
        }
        // The relay itself keeps count of those that are running.
        let lingering = Arc::strong_count(&groups.lingering) - 1;
        if lingering > 0 && lingering + groups.running.len() >= self.concurrency {
            return Ok(None);
        }
        let child = command.spawn()?;
        groups.running.insert(Pid::from_child(&child));
        Ok(Some(child))
    }
}

/// `None` while it runs. This does not reap it.
fn ending_of(leader: Pid) -> io::Result<Option<Ending>> {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    Ok(process::waitid(WaitId::Pid(leader), options)?.map(|status| match status.exit_status() {
        Some(code) => Ending::Exited(code as u16),
        None => Ending::Signalled(status.terminating_signal().unwrap_or_default()),
    }))
}

/// Feeds the children that a program has left, and holds its slot for them.
fn linger(group: Pid, mut pipes: Pipes, slot: Arc<()>, deadline: Instant) {
    // Even if the group has ended, since a child may have left it.
    let drains = pipes.hand_over_outputs().unwrap_or_else(|error| {
        tracing::warn!(%error, "cannot run cat, so the output of a command's children is closed");
        Vec::new()
    });
    if has_ended(group) && drains.is_empty() {
        return;
    }
    let serve = move || {
        let _ = pipes.serve(deadline, || Ok(has_ended(group)));
        drop((slot, pipes));
        drains.into_iter().for_each(|mut drain| drop(drain.wait()));
    };
    if let Err(error) = crate::threads::detach("child", serve) {
        tracing::warn!(%error, "cannot start a thread, so the input of a command's children is closed");
    }
}

fn has_ended(group: Pid) -> bool {
    // As the first process of a container we inherit the orphans, which stay in their group until they are reaped.
    while matches!(process::waitpgid(group, WaitOptions::NOHANG), Ok(Some(_))) {}
    process::test_kill_process_group(group) == Err(Errno::SRCH)
}

fn end_group(group: Pid) {
    // It fails if no process is left, which is the aim.
    let _ = process::kill_process_group(group, Signal::KILL);
}
