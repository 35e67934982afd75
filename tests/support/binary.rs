//! Runs the real binary in a temporary folder.
#![allow(dead_code, reason = "each test binary uses its own part")]

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crossbeam_channel::{Receiver, unbounded};
use sealpost::rusqlite::Connection;
use sealpost::rusqlite::types::FromSql;
use tempfile::TempDir;

pub use crate::support::SECRET;

const PATIENCE: Duration = Duration::from_secs(120);

/// A working directory, with a space in its name.
pub struct Folder(TempDir);

impl Folder {
    pub fn empty() -> Self {
        Self(TempDir::with_prefix("my shop ").unwrap())
    }

    /// With `shop.db`, and a config that has these sections, after `sealpost init`.
    pub fn with(sections: &str) -> Self {
        let folder = Self::empty();
        folder.configure(sections);
        folder.run(&["init"]).ok();
        folder
    }

    pub fn configure(&self, sections: &str) {
        self.write("sealpost.toml", format!("database = \"shop.db\"\n{sections}"));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// A connection to `shop.db`, as another program would have.
    pub fn connect(&self) -> Connection {
        let connection = Connection::open(self.path("shop.db")).unwrap();
        connection.busy_timeout(PATIENCE).unwrap();
        connection
    }

    pub fn query<T: FromSql>(&self, sql: &str) -> T {
        self.connect().query_row(sql, [], |row| row.get(0)).unwrap()
    }

    /// Any program, to be run here with [`SECRET`] in `$SECRET` and none of the developer's own settings.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path()).env("SECRET", SECRET).env("SEALPOST_ACTOR", "tester").stdin(Stdio::null());
        for name in ["SEALPOST_CONFIG", "SEALPOST_LOG", "RUST_LOG"] {
            command.env_remove(name);
        }
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_sealpost"));
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.start(args).wait()
    }

    pub fn pipe(&self, input: &[u8], args: &[&str]) -> Ran {
        let mut running = Running::start(self.command(args).stdin(Stdio::piped()));
        running.child.stdin.take().unwrap().write_all(input).unwrap();
        running.wait()
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::start(&mut self.command(args))
    }

    /// `sealpost serve`, once it is ready.
    pub fn serve(&self) -> Running {
        let mut serve = self.start(&["serve"]);
        serve.wait_for_log("ready");
        serve
    }
}

#[derive(Debug)]
pub struct Ran {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Standard output, after exit code 0.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Standard error, after this exit code and an error that names `cause` and gives a way out.
    #[track_caller]
    pub fn fails(self, code: i32, cause: &str) -> String {
        let error = self.stderr.find("error: ").map_or("", |at| &self.stderr[at..]);
        assert!(self.code == Some(code) && error.contains(cause) && error.lines().count() > 1, "{cause}: {self:#?}");
        self.stderr
    }
}

/// A process that is killed on drop.
pub struct Running {
    child: Child,
    stdout: Lines,
    stderr: Lines,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let started = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = started.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        Self { stdout: Lines::of(child.stdout.take().unwrap()), stderr: Lines::of(child.stderr.take().unwrap()), child }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The first line of standard output that has this text.
    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str) -> String {
        self.stdout.find(text).unwrap_or_else(|| panic!("no {text:?} in {:#?}", self.stdout.seen))
    }

    /// The first line of standard error that has this text.
    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) -> String {
        self.stderr.find(text).unwrap_or_else(|| panic!("no {text:?} in {:#?}", self.stderr.seen))
    }

    /// The `http://host:port` in the first line of standard error that has this text.
    #[track_caller]
    pub fn url(&mut self, text: &str) -> String {
        let line = self.wait_for_log(text);
        format!("http://{}", line.split_once("http://").unwrap().1.split(['/', ' ']).next().unwrap())
    }

    /// Sends a signal, such as `TERM`, and waits for the end.
    pub fn stop(self, signal: &str) -> Ran {
        assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {}", self.id())]).status().unwrap().success());
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Ran {
        let (stdout, stderr) = (self.stdout.all(), self.stderr.all());
        Ran { code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

struct Lines {
    coming: Receiver<String>,
    seen: Vec<String>,
}

impl Lines {
    fn of(pipe: impl Read + Send + 'static) -> Self {
        let (sender, coming) = unbounded();
        thread::spawn(move || {
            BufReader::new(pipe)
                .split(b'\n')
                .try_for_each(|line| sender.send(String::from_utf8_lossy(&line.ok()?).into_owned()).ok())
        });
        Self { coming, seen: Vec::new() }
    }

    fn find(&mut self, text: &str) -> Option<String> {
        let deadline = Instant::now() + PATIENCE;
        for at in 0.. {
            if at == self.seen.len() {
                self.seen.push(self.coming.recv_deadline(deadline).ok()?);
            }
            if self.seen[at].contains(text) {
                return Some(self.seen[at].clone());
            }
        }
        None
    }

    #[track_caller]
    fn all(&mut self) -> String {
        let deadline = Instant::now() + PATIENCE;
        self.seen.extend(std::iter::from_fn(|| self.coming.recv_deadline(deadline).ok()));
        assert!(Instant::now() < deadline, "the process did not end: {:#?}", self.seen);
        self.seen.iter().flat_map(|line| [line, "\n"]).collect()
    }
}

/// The config of an endpoint `erp` that signs with [`SECRET`]. More of its settings may follow.
pub fn erp(url: &str) -> String {
    format!("[endpoints.erp]\nurl = \"{url}\"\nsecret = \"env:SECRET\"\n")
}

/// The config of a server on any free port, with a source `stripe` whose secret is [`SECRET`]. More may follow.
pub const STRIPE: &str =
    "[server]\nlisten = \"127.0.0.1:0\"\n[sources.stripe]\nprovider = \"stripe\"\nsecret = \"env:SECRET\"\n";
