//! What every load starts from.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kit::{Backlog, Command};
use tempfile::TempDir;

use crate::process::{Process, Who, write_config};
use crate::receiver::Receiver;

pub struct Bench {
    pub receiver: Receiver,
    /// On the disk that is to be measured.
    pub folder: PathBuf,
    pub rounds: usize,
    /// Empty for all.
    pub contestants: Vec<Who>,
    pub is_short: bool,
}

/// A database file, in a folder that is removed with it.
pub struct Scratch {
    pub file: PathBuf,
    _folder: TempDir,
}

impl Bench {
    pub fn includes(&self, who: Who) -> bool {
        self.contestants.is_empty() || self.contestants.contains(&who)
    }

    /// A load's events or milliseconds, cut down for a short round.
    pub fn size(&self, full: u64) -> u64 {
        if self.is_short { full / 2 } else { full }
    }

    /// A new file, and a receiver that has seen nothing.
    pub fn fresh(&self) -> Result<Scratch> {
        self.receiver.reset();
        let folder = tempfile::tempdir_in(&self.folder)?;
        Ok(Scratch { file: folder.path().join("shop.db"), _folder: folder })
    }

    pub fn start(&self, who: Who, scratch: &Scratch) -> Result<Process> {
        Process::contestant(who, &scratch.file, &self.receiver.url)
    }

    /// The section of a config that sends orders to the receiver.
    pub fn erp(&self) -> String {
        let (url, secret, in_flight) = (&self.receiver.url, kit::SECRET, kit::IN_FLIGHT);
        format!("[endpoints.erp]\nurl = {url:?}\nsecret = {secret:?}\ntypes = ['order.*']\nconcurrency = {in_flight}\n")
    }

    /// Commits a backlog, and times it from the start of delivery to its last receipt. Returns deliveries a second, and
    /// the process that delivered them.
    pub fn drain(&self, who: Who, scratch: &Scratch, backlog: &Backlog) -> Result<(f64, Process)> {
        self.drain_with(who, scratch, backlog, "")
    }

    /// The same, with more settings for the endpoint of `serve`.
    pub fn drain_with(&self, who: Who, scratch: &Scratch, backlog: &Backlog, settings: &str) -> Result<(f64, Process)> {
        let count = (backlog.numbers.end - backlog.numbers.start) * (1 + backlog.other_endpoints);
        let awaited = count + self.receiver.arrivals().trips_ms.len() as u64;
        let mut process = self.start(who, scratch)?;
        process.ask(&Command::Fill(backlog.clone()))?;
        // A new process, so that its memory and its writes are the drain's alone.
        if !matches!(who, Who::Limit | Who::Honker | Who::HonkerBatched | Who::Webhooksmith) {
            process.finish()?;
            process = self.start(who, scratch)?;
        }
        let started = Instant::now();
        if matches!(who, Who::Serve | Who::ReleaseServe) {
            write_config(&scratch.file, &(self.erp() + settings))?;
            process = Process::serve_as(who, &scratch.file)?;
        } else {
            process.ask(&Command::Deliver)?;
        }
        self.receiver.wait_for(awaited)?;
        Ok((count as f64 / started.elapsed().as_secs_f64(), process))
    }
}

/// An address on loopback at which nothing listens.
pub fn free_address() -> Result<String> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string())
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !holds()? {
        ensure!(started.elapsed() < Duration::from_secs(600), "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

pub fn wait_for_port(address: &str) -> Result<()> {
    wait_until("a server listens", || Ok(TcpStream::connect(address).is_ok()))
}
