//! Batches under a rate limit, an alarm behind a million readings, and a million updates with `latest_only`.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kit::{Backlog, Order};
use sealpost::{Actor, Endpoint, Event, Store};

use crate::bench::{Bench, wait_until};
use crate::link::place_at_hub;
use crate::operations::{LARGE, milliseconds};
use crate::process::{Process, Who};
use crate::sheet::Sheet;

const PRODUCTS: u64 = 1000;

pub fn measure(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    eprintln!("backlogs");
    let limited = "batch = { max = 500 }\nrate_limit = '2/s'";
    let (rate, _) = bench.drain_with(Who::Serve, &bench.fresh()?, &Backlog::of(0..50_000), limited)?;
    sheet.at_least("50,000 events, 500 a request at 2/s, as a share of 1,000 a second", 0.95, rate / 1000.0);

    let request = request_of_alarm(bench)?;
    sheet.at_most("which request has an alarm routed behind 1,000,000 readings, of 32 at a time", 32.0, request as f64);
    let place = place_at_hub(bench, |till, peer| fill_with_alarm(till, till.endpoint(peer)?))?;
    sheet.at_most("its place in a hub's inbox, at up to 1,000 an exchange", 1000.0, place as f64);

    latest_only(bench, sheet, "set before they are routed", true)?;
    latest_only(bench, sheet, "set afterwards", false)
}

/// Commits and routes a million events to the endpoint, while it is paused.
fn fill(store: &Store, endpoint: Endpoint, event: impl Fn(u64) -> Event) -> Result<()> {
    let actor = Actor::new("measure");
    store.add_endpoint(endpoint.clone())?;
    store.pause_endpoint(endpoint.name(), &actor)?;
    for first in (0..LARGE).step_by(5000) {
        store.write(|tx| (first..first + 5000).try_for_each(|n| tx.emit(event(n)).map(drop)))?;
    }
    // A change of settings routes the log first.
    store.add_endpoint(endpoint.clone().impact("{count} wait"))?;
    Ok(store.resume_endpoint(endpoint.name(), &actor).map(drop)?)
}

fn fill_with_alarm(store: &Store, endpoint: Endpoint) -> Result<()> {
    let event = |n| match n + 1 {
        LARGE => Event::new("order.alarm", Order::new(0, 60)).aggregate("boiler", 1),
        next => Event::new("order.reading", Order::new(next, 60)).aggregate("sensor", n % PRODUCTS),
    };
    fill(store, endpoint.types(["order.*"]).first(["order.alarm"]), event)
}

fn erp(bench: &Bench) -> Endpoint {
    Endpoint::new("erp", &bench.receiver.url, kit::SECRET).types(["order.*"]).concurrency(kit::IN_FLIGHT)
}

fn request_of_alarm(bench: &Bench) -> Result<u64> {
    let scratch = bench.fresh()?;
    fill_with_alarm(&Store::open(&scratch.file)?, erp(bench))?;
    let _serve = Process::serve(&scratch.file, "")?;
    wait_until("the alarm arrives", || Ok(bench.receiver.arrivals().request_of_zero.is_some()))?;
    bench.receiver.arrivals().request_of_zero.context("no alarm")
}

fn latest_only(bench: &Bench, sheet: &mut Sheet, when: &str, is_set_before: bool) -> Result<()> {
    let scratch = bench.fresh()?;
    let store = Store::builder(&scratch.file).migrations([kit::CREATE_ORDERS]).open()?;
    let (ruled, update) = (erp(bench).latest_only(["*"]), |n| {
        Event::new("order.stock", Order::new(n, 60)).aggregate("product", n % PRODUCTS)
    });
    fill(&store, if is_set_before { ruled.clone() } else { erp(bench) }, update)?;
    store.add_endpoint(ruled)?;
    let (serve, started, mut waits) = (Process::serve(&scratch.file, "")?, Instant::now(), Vec::new());
    while (bench.receiver.arrivals().trips_ms.len() as u64) < PRODUCTS && started.elapsed() < Duration::from_secs(600) {
        waits.push(milliseconds(|| {
            store.write(|tx| {
                tx.execute(kit::INSERT_ORDER, []).map_err(Into::into).and_then(|_| tx.emit(Event::new("sale.made", 1)))
            })?;
            Ok(())
        })?);
        thread::sleep(Duration::from_millis(2));
    }
    let seconds = started.elapsed().as_secs_f64();
    wait_until("nothing is left", || Ok(store.status()?.endpoints[0].figures.backlog.pending == 0))?;
    let requests = bench.receiver.arrivals().requests as f64;
    sheet.at_most(
        &format!("requests for 1,000,000 updates of 1,000 products, with `latest_only` {when}"),
        1000.0,
        requests,
    );
    sheet.note(&format!("seconds that they take, {when}"), seconds);
    sheet.at_most(&format!("peak memory, {when}, MiB"), 64.0, serve.peak_mib()?);
    sheet.at_most(&format!("a checkout meanwhile, {when}, p99 ms"), 50.0, kit::quantile(waits, 0.99)?);
    Ok(())
}
