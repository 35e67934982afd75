//! The programs under test, each in a process of its own, and what Linux reports of them.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Child, ChildStdout, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result};
use clap::ValueEnum;
use kit::Done;
use serde::Serialize;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, ValueEnum)]
pub enum Who {
    Sealpost,
    /// The binary, on a file that the library filled.
    Serve,
    /// The library, with a filter and a template.
    #[value(skip)]
    Templated,
    /// The library, with payloads of ten fields.
    #[value(skip)]
    TenFields,
    /// The same, under a contract.
    #[value(skip)]
    Contracted,
    /// The last release's library, or its clients.
    Release,
    ReleaseServe,
    Limit,
    Honker,
    HonkerBatched,
    Webhooksmith,
}

/// It is killed when dropped.
pub struct Process {
    child: Child,
    answers: BufReader<ChildStdout>,
}

/// A program that was built beside this one.
pub fn program(name: &str) -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(name))
}

impl Who {
    pub fn is_release(self) -> bool {
        matches!(self, Self::Release | Self::ReleaseServe)
    }

    /// A program that was built beside this one, from this contestant's source.
    pub fn program(self, name: &str) -> Result<PathBuf> {
        program(&if self.is_release() { format!("released-{name}") } else { name.to_owned() })
    }

    /// Its `sealpost`, with the config that lies beside `file`.
    pub fn command(self, file: &Path, words: &str) -> Result<process::Command> {
        let mut command = process::Command::new(self.program("sealpost")?);
        command.args(words.split(' ')).arg("--config").arg(file.with_extension("toml"));
        Ok(command)
    }
}

pub fn write_config(file: &Path, sections: &str) -> Result<()> {
    Ok(fs::write(file.with_extension("toml"), format!("database = {file:?}\n{sections}"))?)
}

impl Process {
    pub fn start(command: &mut process::Command) -> Result<Self> {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.with_context(|| format!("cannot start {command:?}; use benches/run"))?;
        Ok(Self { answers: BufReader::new(child.stdout.take().context("no output")?), child })
    }

    pub fn contestant(who: Who, file: &Path, url: &str) -> Result<Self> {
        let (name, variant) = match who {
            Who::Sealpost | Who::Serve | Who::Release | Who::ReleaseServe => ("contestant", "library"),
            Who::Templated => ("contestant", "templated"),
            Who::TenFields => ("contestant", "ten-fields"),
            Who::Contracted => ("contestant", "contracted"),
            Who::Limit => ("contestant", "limit"),
            Who::Honker => ("contestant-honker", "plain"),
            Who::HonkerBatched => ("contestant-honker", "batched"),
            Who::Webhooksmith => ("contestant-webhooksmith", "plain"),
        };
        let mut contestant = Self::start(process::Command::new(who.program(name)?).arg(variant).arg(file).arg(url))?;
        contestant.answer()?;
        Ok(contestant)
    }

    /// `sealpost serve` on `file`, with these sections in its config.
    pub fn serve(file: &Path, sections: &str) -> Result<Self> {
        write_config(file, sections)?;
        Self::serve_as(Who::Serve, file)
    }

    pub fn serve_as(who: Who, file: &Path) -> Result<Self> {
        Self::serve_with(who, file, &[])
    }

    pub fn serve_with(who: Who, file: &Path, variables: &[(&str, &str)]) -> Result<Self> {
        let log = fs::File::create(file.with_extension("log"))?;
        Self::start(who.command(file, "serve")?.envs(variables.iter().copied()).stderr(log))
    }

    pub fn tell(&mut self, command: &impl Serialize) -> Result<()> {
        Ok(writeln!(self.child.stdin.as_ref().context("no input")?, "{}", serde_json::to_string(command)?)?)
    }

    pub fn answer(&mut self) -> Result<Done> {
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        serde_json::from_str(&line).context("a contestant failed")
    }

    pub fn ask(&mut self, command: &impl Serialize) -> Result<Done> {
        self.tell(command)?;
        self.answer()
    }

    /// Lets a contestant write its last outcomes and close its file.
    pub fn finish(mut self) -> Result<()> {
        drop(self.child.stdin.take());
        Ok(self.child.wait().map(drop)?)
    }

    pub fn peak_mib(&self) -> Result<f64> {
        Ok(self.figure("status", "VmHWM:")? / 1024.0)
    }

    pub fn threads(&self) -> Result<f64> {
        self.figure("status", "Threads:")
    }

    /// What it has caused to be written to the disk.
    pub fn written_bytes(&self) -> Result<f64> {
        self.figure("io", "write_bytes:")
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id()))?;
        let nanos = threads.map(|thread| -> Result<f64> {
            let times = fs::read_to_string(thread?.path().join("schedstat"))?;
            Ok(times.split(' ').next().context("no time")?.parse()?)
        });
        Ok(nanos.sum::<Result<f64>>()? / 1e9)
    }

    /// What it uses over this long, in percent of a core.
    pub fn load_over(&self, time: Duration) -> Result<f64> {
        let before = self.cpu_seconds()?;
        thread::sleep(time);
        Ok(100.0 * (self.cpu_seconds()? - before) / time.as_secs_f64())
    }

    fn figure(&self, file: &str, name: &str) -> Result<f64> {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.child.id()))?;
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
        Ok(value.with_context(|| format!("no {name}"))?.parse()?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
