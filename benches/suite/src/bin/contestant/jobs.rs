//! Rust's side of the loads that every language runs.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Result, bail};
use kit::{Done, Job, Order};
use sealpost::{Event, Inbox, Source, Store};

use crate::limit::open_durable;

/// A bare program has a plain file, and stores the payload in a table of its own.
pub fn obey(file: &Path, is_bare: bool) -> Result<()> {
    let (plain, store) = (open_durable(file, "")?, (!is_bare).then(|| Store::open(file)).transpose()?);
    let commit = |order: Order| -> Result<()> {
        if let Some(store) = &store {
            let event = Event::new("order.created", order);
            let id = |tx: &sealpost::Tx<'_>| tx.prepare_cached(kit::INSERT_ORDER)?.insert([]);
            return Ok(store.write(|tx| tx.emit(event.aggregate("order", id(tx)?)).map(drop))?);
        }
        let run = |sql| plain.prepare_cached(sql)?.execute([]).map(drop);
        ["BEGIN IMMEDIATE", kit::INSERT_ORDER].into_iter().try_for_each(run)?;
        plain.prepare_cached("INSERT INTO payloads VALUES (?1)")?.execute([serde_json::to_string(&order)?])?;
        Ok(run("COMMIT")?)
    };
    println!("{{}}");
    for line in io::stdin().lines() {
        let started = Instant::now();
        let times_ms = match (serde_json::from_str(&line?)?, &store) {
            (Job::Emit { count, bytes, per_commit: 1, pause_ms }, _) => {
                let timed = |n| {
                    thread::sleep(Duration::from_millis(pause_ms));
                    let begun = Instant::now();
                    commit(Order::new(n, bytes)).map(|()| begun.elapsed().as_secs_f64() * 1000.0)
                };
                (0..count).map(timed).collect::<Result<_>>()?
            }
            (Job::Consume { source, count }, Some(store)) => consume(store, &source, count)?,
            (job, _) => bail!("no Rust program does {job:?}"),
        };
        let done = Done { seconds: started.elapsed().as_secs_f64(), times_ms, ..Done::default() };
        println!("{}", serde_json::to_string(&done)?);
    }
    Ok(())
}

fn consume(store: &Store, source: &str, count: u64) -> Result<Vec<f64>> {
    let (handled, times) = crossbeam_channel::unbounded();
    let inbox = Inbox::builder(store).source(Source::standard(source, kit::SECRET));
    let inbox = inbox.on(source, "*", move |tx, message| {
        let begun = message.data::<serde_json::Value>()?["begun"].as_u64().unwrap_or(0);
        tx.prepare_cached(kit::INSERT_ORDER)?.execute([])?;
        Ok(handled.send(kit::now_nanos().saturating_sub(begun) as f64 / 1e6)?)
    });
    let inbox = inbox.start()?;
    let times = times.iter().take(count as usize).collect();
    inbox.shutdown(Duration::from_secs(10))?;
    Ok(times)
}
