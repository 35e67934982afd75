//! What a large group costs its hub: joining with a mirrored table, and a change that ten filters are asked about.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, anyhow};
use sealpost::ops::Capture;
use sealpost::{Actor, Endpoint, Invite, Link, Store};

use crate::bench::{Bench, Scratch, free_address, wait_for_port, wait_until};
use crate::process::{Process, Who, write_config};
use crate::sheet::Sheet;

const BOXES: usize = 300;
const ROWS: u64 = 5000;
/// Each joins many times over. To the hub each join is a box, with its own key and connections.
const FILES: usize = 10;
const JOINING: Duration = Duration::from_secs(60);

pub fn measure(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    for round in 1..=bench.rounds {
        eprintln!("fleet: round {round} of {}", bench.rounds);
        join(bench, sheet)?;
        price_change(bench, sheet)?;
    }
    Ok(())
}

fn count(store: &Store, sql: &str) -> Result<u64> {
    Ok(store.read(|db| Ok(db.query_row(sql, [], |row| row.get(0))?))?)
}

/// Its products are all of region 0.
fn catalogue(scratch: &Scratch) -> Result<Store> {
    let table = format!(
        "CREATE TABLE products (id INTEGER PRIMARY KEY, region, name, cents);
         WITH n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {ROWS})
         INSERT INTO products SELECT id, 0, hex(randomblob(20)), abs(random() % 10000) FROM n"
    );
    let store = Store::builder(&scratch.file).migrations([table]).open()?;
    store.add_capture(&Capture::new("products", ["id", "region", "name", "cents"]), &Actor::new("measure"))?;
    Ok(store)
}

fn region(number: usize) -> Endpoint {
    Endpoint::peer(format!("region{number}")).when(format!("data.region == {number}")).mirror(["products"])
}

fn join(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let (scratch, address, actor) = (bench.fresh()?, free_address()?, Actor::new("measure"));
    let hub = catalogue(&scratch)?;
    hub.add_group(region(0))?;
    let code = hub.invite_group("region0", BOXES as u32, &Invite::to(format!("http://{address}")), &actor)?.code;
    let source = format!("[sources.shop]\nprovider = 'standard'\nsecret = {:?}", kit::SECRET);
    let serve = Process::serve(&scratch.file, &format!("[server]\nlisten = {address:?}\n{source}"))?;
    wait_for_port(&address)?;
    let file = |_| -> Result<_> {
        let scratch = bench.fresh()?;
        let store = Store::builder(&scratch.file).relaxed_durability().open()?;
        Ok((Link::start(&store)?, store, scratch))
    };
    let (files, is_over) = ((0..FILES).map(file).collect::<Result<Vec<_>>>()?, AtomicBool::new(false));
    let probe = || -> Result<_> {
        let (poster, mut times) = (kit::Poster::new(&format!("http://{address}/hooks/shop"))?, Vec::new());
        while !is_over.load(Ordering::Relaxed) {
            let started = Instant::now();
            poster.post(times.len() as u64, br#"{"type":"paid"}"#)?;
            times.push(started.elapsed().as_secs_f64() * 1000.0);
            thread::sleep(Duration::from_millis(20));
        }
        Ok(times)
    };
    let fleet = || -> Result<_> {
        let started = Instant::now();
        for number in 0..BOXES {
            thread::sleep((JOINING * number as u32 / BOXES as u32).saturating_sub(started.elapsed()));
            files[number % FILES].1.join_hub(&code, Endpoint::peer(format!("hq-{number}")), &actor)?;
        }
        let (joined, each) = (started.elapsed(), (ROWS + 2) * (BOXES / FILES) as u64);
        let last = "SELECT coalesce(max(position), 0) FROM sealpost_messages";
        files
            .iter()
            .try_for_each(|(_, store, _)| wait_until("each has its rows", || Ok(count(store, last)? >= each)))?;
        Ok((joined, started.elapsed()))
    };
    let (took, times) = thread::scope(|scope| {
        let (times, took) = (scope.spawn(probe), fleet());
        is_over.store(true, Ordering::Relaxed);
        (took, times.join())
    });
    let ((joined, filled), times) = (took?, times.map_err(|_| anyhow!("the webhooks failed"))??);
    sheet.at_most("300 boxes join one group, one every 0.2 s: seconds until all have", 60.0, joined.as_secs_f64());
    sheet.note("seconds until each has its 5,000 rows", filled.as_secs_f64());
    sheet.at_most("peak memory of the hub, MiB", 160.0, serve.peak_mib()?);
    sheet.at_most("a webhook to it meanwhile, p99 ms", 50.0, kit::quantile(times, 0.99)?);
    let stored = count(&hub, "SELECT count(*) FROM sealpost_events WHERE type = 'products.snapshot'")?;
    sheet.at_most("times that it stores each row's payload", 1.1, stored as f64 / ROWS as f64);
    let bytes = fs::metadata(&scratch.file)?.len() as f64;
    sheet.note("bytes of its file for each row of each box", bytes / (ROWS * BOXES as u64) as f64);
    Ok(files.into_iter().try_for_each(|(link, ..)| link.shutdown(Duration::from_secs(30)))?)
}

fn price_change(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let (scratch, actor) = (bench.fresh()?, Actor::new("measure"));
    let hub = catalogue(&scratch)?;
    for number in 0..BOXES {
        let (group, name) = (region(number % 10), format!("till-{number}"));
        hub.add_group(group.clone())?;
        hub.invite_peer(Endpoint::peer(&name), &Invite::to("https://hq.example"), &actor)?;
        hub.set_peer_group(&name, Some(group.name()), &actor)?;
    }
    hub.write(|tx| Ok(tx.execute("UPDATE products SET cents = -1 WHERE id = 1", [])?))?;
    write_config(&scratch.file, "")?;
    let (mut serve, log) = (Who::Serve.command(&scratch.file, "serve")?, scratch.file.with_extension("log"));
    let _serve = Process::start(serve.env("SEALPOST_LOG", "trace").stderr(fs::File::create(&log)?))?;
    let pending = "SELECT count(*) FROM sealpost_deliveries WHERE state = 'pending'";
    wait_until("one group's boxes are to get it", || Ok(count(&hub, pending)? == 30))?;
    let judged = fs::read_to_string(log)?.matches("judging a filter").count();
    sheet.at_most("filters judged for a price change, with ten groups of 30", 10.0, judged as f64);
    anyhow::ensure!(judged > 0, "the log does not show them");
    Ok(())
}
