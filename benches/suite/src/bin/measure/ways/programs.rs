//! Emitting and consuming, from a program beside `serve`.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use kit::{Job, PAYLOAD_BYTES, Poster, quantile};

use super::shop::{Shop, Way};
use crate::bench::{Bench, free_address, wait_for_port};
use crate::process::Who;
use crate::race::{post_order, shop_source};

const LARGE: usize = 100_000;
/// How long a program is left to settle, and then watched while it is idle.
const SETTLING: Duration = Duration::from_secs(1);
const WATCH: Duration = Duration::from_secs(4);

fn orders(count: u64, bytes: usize, pause_ms: u64) -> Job {
    Job::Emit { count, bytes, per_commit: 1, pause_ms }
}

fn commits_a_second(bench: &Bench, who: Who, way: Way, count: u64, bytes: usize) -> Result<f64> {
    let shop = Shop::new(bench, who, "")?;
    let seconds = shop.start(way)?.ask(&orders(count, bytes, 0))?.seconds;
    let stored: u64 = shop.connect()?.query_row("SELECT count(*) FROM orders", [], |row| row.get(0))?;
    ensure!(stored == count, "{stored} of {count} orders were stored");
    Ok(count as f64 / seconds)
}

pub fn emits(bench: &Bench, who: Who, way: Way) -> Result<Vec<f64>> {
    let rate = |count, bytes| commits_a_second(bench, who, way, bench.size(count), bytes);
    Ok(vec![rate(2000, PAYLOAD_BYTES)?, rate(300, LARGE)?])
}

/// The program keeps one connection open throughout, as `serve` would.
pub fn new_connections(bench: &Bench, who: Who, way: Way) -> Result<Vec<f64>> {
    let shop = Shop::new(bench, who, "")?;
    let mut program = shop.start(way)?;
    let mut median = |emits| quantile(program.ask(&Job::Connect { count: bench.size(500), emits })?.times_ms, 0.5);
    Ok(vec![median(false)?, median(true)?])
}

/// The limit's figure is its commit alone, which is about one sync.
pub fn to_receipt(bench: &Bench, who: Who) -> Result<Vec<f64>> {
    let (shop, count) = (Shop::new(bench, who, &(shop_source(&free_address()?) + &bench.erp()))?, bench.size(8) - 1);
    // Not a round number, or every order would meet a poll at the same point of its cycle.
    let (mut program, job) = (shop.start(Way::Python)?, orders(count, PAYLOAD_BYTES, 2013));
    let sender = match who {
        Who::Limit => return Ok(vec![quantile(program.ask(&job)?.times_ms, 0.5)?]),
        Who::Honker => {
            let mut worker = shop.start(Way::Python)?;
            worker.tell(&Job::Deliver { url: bench.receiver.url.clone() }).map(|()| worker)?
        }
        _ => shop.serve()?,
    };
    thread::sleep(SETTLING);
    let idle = sender.load_over(WATCH)?;
    program.ask(&job)?;
    bench.receiver.wait_for(count)?;
    Ok(vec![quantile(bench.receiver.arrivals().trips_ms.clone(), 0.5)?, idle])
}

pub fn to_handler(bench: &Bench, who: Who, way: Way) -> Result<Vec<f64>> {
    let (address, count) = (free_address()?, bench.size(16));
    let shop = Shop::new(bench, who, &shop_source(&address))?;
    let (_serve, mut consumer) = (shop.serve()?, shop.start(way)?);
    consumer.tell(&Job::Consume { source: "shop".to_owned(), count })?;
    thread::sleep(SETTLING);
    let (idle, poster) = (consumer.load_over(WATCH)?, Poster::new(&format!("http://{address}/hooks/shop"))?);
    for n in 0..count {
        post_order(&poster, n, PAYLOAD_BYTES)?;
        thread::sleep(Duration::from_millis(313));
    }
    Ok(vec![quantile(consumer.answer()?.times_ms, 0.5)?, idle])
}

/// The limit's figures are those of a commit for each message.
pub fn backlog(bench: &Bench, who: Who, way: Way, source: &str) -> Result<Vec<f64>> {
    let (small, large) = (bench.size(8000), bench.size(400));
    if who == Who::Limit {
        return Ok(vec![commits_a_second(bench, who, way, 2000, PAYLOAD_BYTES)?]);
    }
    let (rate, waits) = consume(bench, who, way, source, (small, PAYLOAD_BYTES))?;
    Ok(vec![rate, quantile(waits, 0.99)?, consume(bench, who, way, source, (large, LARGE))?.0])
}

fn consume(bench: &Bench, who: Who, way: Way, source: &str, (count, bytes): (u64, usize)) -> Result<(f64, Vec<f64>)> {
    const SENDERS: usize = 16;
    let address = &free_address()?;
    let shop = Shop::new(bench, who, &shop_source(address))?;
    let _serve = shop.serve()?;
    wait_for_port(address)?;
    let send = |first| {
        let poster = Poster::new(&format!("http://{address}/hooks/shop"))?;
        (first..count).step_by(SENDERS).try_for_each(|n| post_order(&poster, n, bytes))
    };
    thread::scope(|scope| {
        let senders: Vec<_> = (0..SENDERS as u64).map(|first| scope.spawn(move || send(first))).collect();
        senders.into_iter().try_for_each(|sender| sender.join().map_err(|_| anyhow!("a sender panicked"))?)
    })?;
    let mut consumer = shop.start(way)?;
    let (done, waits) = shop.beside_checkouts(|| consumer.ask(&Job::Consume { source: source.to_owned(), count }))?;
    let sql = "SELECT count(*) FROM sealpost_inbox WHERE status = 'done'";
    let handled: u64 = shop.connect()?.query_row(sql, [], |row| row.get(0))?;
    ensure!(handled == count, "{handled} of {count} messages were handled");
    Ok((count as f64 / done.seconds, waits))
}

pub fn beside_open_connection(bench: &Bench, who: Who) -> Result<Vec<f64>> {
    let count = bench.size(100_000);
    let drain = |stays_open: bool| {
        let shop = Shop::new(bench, who, &bench.erp())?;
        let mut program = shop.start(Way::PythonSql)?;
        program.ask(&Job::Emit { count, bytes: PAYLOAD_BYTES, per_commit: count, pause_ms: 0 })?;
        let _open = if stays_open { Some(program) } else { program.finish().map(|()| None)? };
        let (started, _serve) = (Instant::now(), shop.serve()?);
        bench.receiver.wait_for(count)?;
        anyhow::Ok(count as f64 / started.elapsed().as_secs_f64())
    };
    Ok(vec![drain(true)?, drain(false)?])
}
