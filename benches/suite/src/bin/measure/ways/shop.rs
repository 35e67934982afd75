//! A contestant's file, and the programs that use it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command as Program;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use sealpost::rusqlite::Connection;

use crate::bench::{Bench, Scratch, wait_until};
use crate::process::{Process, Who, write_config};

#[derive(Clone, Copy)]
pub enum Way {
    Rust,
    Python,
    PythonSql,
    Node,
    Php,
}

pub struct Shop {
    who: Who,
    scratch: Scratch,
}

impl Shop {
    /// The limit and honker get a plain file.
    pub fn new(bench: &Bench, who: Who, sections: &str) -> Result<Self> {
        let shop = Self { who, scratch: bench.fresh()? };
        if !matches!(who, Who::Limit | Who::Honker) {
            write_config(shop.file(), sections)?;
            shop.run("init")?;
        }
        let tables = format!("PRAGMA journal_mode = WAL; {}; CREATE TABLE payloads (body TEXT)", kit::CREATE_ORDERS);
        shop.connect()?.execute_batch(&tables)?;
        Ok(shop)
    }

    pub fn file(&self) -> &Path {
        &self.scratch.file
    }

    pub fn connect(&self) -> Result<Connection> {
        let connection = Connection::open(self.file())?;
        connection.busy_timeout(Duration::from_secs(60))?;
        Ok(connection)
    }

    /// Runs a command of `sealpost`, and returns what it printed.
    pub fn run(&self, words: &str) -> Result<String> {
        let output = self.who.command(self.file(), words)?.output()?;
        ensure!(output.status.success(), "`{words}` failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    pub fn serve(&self) -> Result<Process> {
        Process::serve_as(self.who, self.file())
    }

    /// Starts a program that takes [`kit::Job`]s.
    pub fn start(&self, way: Way) -> Result<Process> {
        let clients = match self.who.is_release() {
            true => self.who.program("clients")?,
            false => Path::new("clients").canonicalize()?,
        };
        let (program, script) = match way {
            Way::Rust => (self.who.program("contestant")?, None),
            Way::Python | Way::PythonSql => (PathBuf::from("python3"), Some("benches/programs/program.py")),
            Way::Node => (PathBuf::from("node"), Some("benches/programs/program.js")),
            Way::Php => (PathBuf::from("php"), Some("benches/programs/program.php")),
        };
        let variant = match (self.who, way) {
            (Who::Limit, _) => "bare",
            (Who::Honker, _) => "honker",
            (_, Way::PythonSql | Way::Php) => "sql",
            _ => "client",
        };
        let mut program = Program::new(program);
        program.args(script).arg(variant).arg(self.file()).arg("");
        let mut process = Process::start(program.env("PYTHONPATH", clients.join("python")).env("CLIENTS", clients))?;
        process.answer()?;
        Ok(process)
    }

    /// Emits an order for each number `n`, with a payload that is given as SQL.
    pub fn fill(&self, numbers: Range<u64>, payload: &str) -> Result<()> {
        let sql = format!(
            "WITH RECURSIVE numbers (n) AS (SELECT ?1 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < ?2)
             INSERT INTO sealpost_outbox (type, aggregate_type, aggregate_id, payload)
             SELECT 'order.created', 'order', n, {payload} FROM numbers"
        );
        Ok(self.connect()?.execute(&sql, (numbers.start, numbers.end)).map(drop)?)
    }

    pub fn wait_until_routed(&self) -> Result<()> {
        let (db, sql) = (self.connect()?, "SELECT routed = position - 1 FROM sealpost_state, sealpost_next");
        wait_until("the events are routed", || Ok(db.query_row(sql, [], |row| row.get(0))?))
    }

    /// Runs `work` while this process commits an order every 20 ms. Returns how long each of those took, too.
    pub fn beside_checkouts<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<(T, Vec<f64>)> {
        let (db, mut waits) = (self.connect()?, Vec::new());
        thread::scope(|scope| {
            let working = scope.spawn(work);
            while waits.is_empty() || !working.is_finished() {
                let started = Instant::now();
                db.execute_batch(&format!("BEGIN IMMEDIATE; {}; COMMIT", kit::INSERT_ORDER))?;
                waits.push(started.elapsed().as_secs_f64() * 1000.0);
                thread::sleep(Duration::from_millis(20));
            }
            Ok((working.join().map_err(|_| anyhow!("the work panicked"))??, waits))
        })
    }
}
