//! A program's three pipes, served by one thread without blocking.
//!
//! A thread for each could be held for ever by a grandchild that has left the group and keeps a pipe open.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{OFlags, fcntl_setfl};

use crate::limits;

const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// What a pipe usually holds.
const PIPE_BYTES: usize = 64 << 10;

pub(super) struct Pipes {
    stdin: Option<ChildStdin>,
    input: Vec<u8>,
    written: usize,
    output: Reader<ChildStdout>,
    errors: Reader<ChildStderr>,
}

/// The start of what a program wrote. The rest is read and dropped, so that the program is not held up.
#[derive(Default)]
pub(super) struct Captured {
    pub(super) kept: Vec<u8>,
    pub(super) is_cut_short: bool,
}

struct Reader<P> {
    /// `None` once every writer has closed it.
    pipe: Option<P>,
    captured: Captured,
    limit: usize,
}

impl Pipes {
    pub(super) fn of(child: &mut Child, input: &[u8], output_bytes: usize) -> io::Result<Self> {
        Ok(Self {
            stdin: unblocked(child.stdin.take())?,
            input: input.to_vec(),
            written: 0,
            output: Reader::new(child.stdout.take(), output_bytes)?,
            errors: Reader::new(child.stderr.take(), limits::REFUSAL_BYTES)?,
        })
    }

    /// Feeds and reads the program until `is_over`, and returns false if the deadline came first.
    pub(super) fn serve(&mut self, deadline: Instant, is_over: impl Fn() -> io::Result<bool>) -> io::Result<bool> {
        let mut pause = SHORTEST_PAUSE;
        while !is_over()? {
            if Instant::now() >= deadline {
                return Ok(false);
            }
            if self.feed() | self.output.read() | self.errors.read() {
                pause = SHORTEST_PAUSE;
            } else {
                thread::sleep(pause);
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        }
        Ok(true)
    }

    /// The standard output and the standard error so far.
    pub(super) fn take_captured(&mut self) -> (Captured, Captured) {
        (self.output.take_captured(), self.errors.take_captured())
    }

    /// Hands each output that is still open to a `cat`, which drops what comes. A child that the program has left would
    /// die of a closed pipe, and unlike a thread of ours, `cat` is still there when the relay's own program has ended.
    pub(super) fn hand_over_outputs(&mut self) -> io::Result<Vec<Child>> {
        let outputs = [self.output.pipe.take().map(OwnedFd::from), self.errors.pipe.take().map(OwnedFd::from)];
        let drain = |pipe: OwnedFd| {
            fcntl_setfl(&pipe, OFlags::empty())?;
            Command::new("cat").stdin(pipe).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()
        };
        outputs.into_iter().flatten().map(drain).collect()
    }

    /// Returns whether any input was taken.
    fn feed(&mut self) -> bool {
        let before = self.written;
        match self.stdin.as_mut().map(|pipe| pipe.write(&self.input[before..])) {
            Some(Ok(count)) => self.written += count,
            Some(Err(error)) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            // It has closed its input, and its exit code says whether that matters.
            Some(Err(_)) | None => self.stdin = None,
        }
        self.stdin.take_if(|_| self.written == self.input.len());
        self.written > before
    }
}

impl<P: AsFd + Read> Reader<P> {
    fn new(pipe: Option<P>, limit: usize) -> io::Result<Self> {
        Ok(Self { pipe: unblocked(pipe)?, captured: Captured::default(), limit })
    }

    /// Returns whether there was anything to read.
    fn read(&mut self) -> bool {
        let mut buffer = [0; PIPE_BYTES];
        let Some(Ok(count)) = self.pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) else { return false };
        self.pipe.take_if(|_| count == 0);
        let room = self.limit - self.captured.kept.len();
        self.captured.kept.extend_from_slice(&buffer[..count.min(room)]);
        self.captured.is_cut_short |= count > room;
        count > 0
    }

    fn take_captured(&mut self) -> Captured {
        // Its last words are still in the pipe. A child that it left may go on writing, so this stops at the limit.
        while !self.captured.is_cut_short && self.read() {}
        std::mem::take(&mut self.captured)
    }
}

fn unblocked<P: AsFd>(pipe: Option<P>) -> io::Result<Option<P>> {
    pipe.iter().try_for_each(|pipe| fcntl_setfl(pipe, OFlags::NONBLOCK))?;
    Ok(pipe)
}
