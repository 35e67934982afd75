//! What a link costs on the wire, how fast it is over a slow line, and what a large fleet costs its hub.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use sealpost::{Actor, Endpoint, Event, Link, ManualClock, Relay, Store};

use crate::bench::{Bench, Scratch, free_address, wait_for_port, wait_until};
use crate::process::{Process, program};
use crate::proxy::Proxy;
use crate::sheet::Sheet;

const SALES: u64 = 10_000;
const PEERS: u64 = 300;
const ROUND_TRIP: Duration = Duration::from_millis(200);
/// How long a hub holds the poll of an idle box.
const POLL: Duration = Duration::from_secs(55);
/// Long enough for all that follows an exchange to be over.
const SETTLING: Duration = Duration::from_secs(3);

/// `sealpost serve`, and its file as an application beside it would have it.
struct Hub {
    process: Process,
    store: Store,
    address: String,
    scheme: &'static str,
    scratch: Scratch,
}

/// A hub, and a box that has joined it through a proxy and does not run yet.
struct Pair {
    hub: Hub,
    proxy: Proxy,
    till: Store,
    scratch: Scratch,
}

pub fn measure(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    for round in 1..=bench.rounds {
        eprintln!("link: round {round} of {}", bench.rounds);
        // This link idles while the others are measured.
        let idle = Pair::new(bench, Duration::ZERO)?;
        let till = idle.serve_till()?;
        idle.wait_until_idle()?;
        let (started, sent, written) = (Instant::now(), idle.proxy.bytes(), till.written_bytes()?);

        backlog(bench, sheet)?;
        slow_line(bench, sheet)?;
        crowd(bench, sheet, "https")?;
        crowd(bench, sheet, "http")?;

        let polls = (started.elapsed().as_secs() / POLL.as_secs() + 1).max(bench.size(2));
        let time = POLL * polls as u32;
        thread::sleep(time.saturating_sub(started.elapsed()));
        let megabytes_a_day = (idle.proxy.bytes() - sent) / 1e6 * 86_400.0 / time.as_secs_f64();
        ensure!(megabytes_a_day > 0.0, "the idle box made no poll");
        sheet.at_most("an idle link, MB a day, extrapolated from a few polls", 2.0, megabytes_a_day);
        sheet.note("bytes written to the box's disk during those polls", till.written_bytes()? - written);
    }
    Ok(())
}

/// Where a box's alarm comes in its hub's inbox. `fill` is given the box, and its name for the hub.
pub fn place_at_hub(bench: &Bench, fill: impl FnOnce(&Store, &str) -> Result<()>) -> Result<u64> {
    let pair = Pair::new(bench, Duration::ZERO)?;
    fill(&pair.till, "link")?;
    let sql = "SELECT coalesce(min(position), 0) FROM sealpost_messages WHERE type = 'order.alarm'";
    let (_till, place) =
        (pair.serve_till()?, || pair.hub.store.read(|db| Ok(db.query_row(sql, [], |row| row.get(0))?)));
    wait_until("the alarm arrives", || Ok(place()? > 0))?;
    Ok(place()?)
}

fn backlog(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let pair = Pair::new(bench, Duration::ZERO)?;
    pair.sell_offline(|number| number)?;
    let (before, _till) = (pair.proxy.bytes(), pair.serve_till()?);
    pair.wait_for_sales()?;
    pair.wait_until_idle()?;
    let bytes = (pair.proxy.bytes() - before) / SALES as f64;
    sheet.at_most("bytes on the wire for each 33-byte sale of a backlog, both ways", 75.0, bytes);
    Ok(())
}

fn slow_line(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let pair = Pair::new(bench, ROUND_TRIP)?;
    pair.sell_offline(|_| 1)?;
    let (started, _till) = (Instant::now(), pair.serve_till()?);
    pair.wait_for_sales()?;
    let (seconds, one_by_one) = (started.elapsed().as_secs_f64(), ROUND_TRIP.as_secs_f64() * SALES as f64);
    sheet.at_most("10,000 events of one aggregate at a 200 ms round trip, seconds", one_by_one / 200.0, seconds);
    sheet.note("their rate, against one round trip for each", one_by_one / seconds);
    pair.wait_until_idle()?;
    for (way, from, to, event_type) in [
        ("box to hub", &pair.till, &pair.hub.store, "sale.made"),
        ("hub to box", &pair.hub.store, &pair.till, "price.changed"),
    ] {
        let trips = (0..5).map(|_| trip_ms(from, to, event_type)).collect::<Result<_>>()?;
        sheet.at_most(&format!("commit to `pending` at that round trip, {way}, ms"), 350.0, kit::quantile(trips, 0.5)?);
    }
    Ok(())
}

fn trip_ms(from: &Store, to: &Store, event_type: &str) -> Result<f64> {
    thread::sleep(Duration::from_secs(1));
    let (before, started) = (last_message(to)?, Instant::now());
    from.write(|tx| tx.emit(Event::new(event_type, 1)))?;
    while last_message(to)? == before {
        ensure!(started.elapsed() < 2 * POLL, "an event never arrived");
        thread::sleep(Duration::from_millis(2));
    }
    Ok(started.elapsed().as_secs_f64() * 1000.0)
}

/// One file joins many times over. To the hub each is a box, with its own key and connections.
fn crowd(bench: &Bench, sheet: &mut Sheet, scheme: &'static str) -> Result<()> {
    let (hub, scratch) = (Hub::start(bench, scheme)?, bench.fresh()?);
    let tills = Store::builder(&scratch.file).relaxed_durability().open()?;
    (0..PEERS).try_for_each(|number| hub.admit(&tills, &format!("till-{number}"), &hub.address))?;
    let (_relay, link) = (Relay::start(&tills)?, Link::start(&tills)?);
    tills.write(|tx| tx.emit(Event::new("sale.made", 1)))?;
    hub.store.write(|tx| tx.emit(Event::new("price.changed", 1)))?;
    wait_until(
        "each has sold and has the price",
        || Ok(last_message(&hub.store)?.min(last_message(&tills)?) >= PEERS),
    )?;
    thread::sleep(SETTLING);
    if scheme == "http" {
        let poster = kit::Poster::new(&format!("http://{}/hooks/shop", hub.address))?;
        let done = kit::repeat(1, Duration::from_secs(2), || Ok(|number| poster.post(number, br#"{"type":"paid"}"#)))?;
        sheet.at_most("a webhook to a hub with 300 connected peers, p99 ms", 50.0, done.p99_ms);
    }
    let row = format!("peak memory of a hub with 300 connected peers, over {}, MiB", scheme.to_uppercase());
    sheet.at_most(&row, 128.0, hub.process.peak_mib()?);
    Ok(link.shutdown(Duration::from_secs(30))?)
}

impl Hub {
    fn start(bench: &Bench, scheme: &'static str) -> Result<Self> {
        let (scratch, address) = (bench.fresh()?, free_address()?);
        let store = Store::open(&scratch.file)?;
        let tls = if scheme == "https" { "tls = 'self-signed'" } else { "" };
        let source = format!("[sources.shop]\nprovider = 'standard'\nsecret = {:?}", kit::SECRET);
        let process = Process::serve(&scratch.file, &format!("[server]\nlisten = {address:?}\n{tls}\n{source}"))?;
        wait_for_port(&address)?;
        Ok(Self { process, store, address, scheme, scratch })
    }

    /// Links a box, which calls `address`. Both sides know the other by `name`.
    fn admit(&self, till: &Store, name: &str, address: &str) -> Result<()> {
        let invite = Command::new(program("sealpost")?)
            .args(["peer", "invite", name, "--send", "price.*", "--json", "--url"])
            .arg(format!("{}://{address}", self.scheme))
            .arg("--config")
            .arg(self.scratch.file.with_extension("toml"))
            .output()?;
        ensure!(invite.status.success(), "{}", String::from_utf8_lossy(&invite.stderr));
        let invitation: serde_json::Value = serde_json::from_slice(&invite.stdout)?;
        let code = invitation["code"].as_str().context("no code")?;
        till.join_hub(code, Endpoint::peer(name).types(["sale.*"]), &Actor::new("measure"))?;
        Ok(())
    }
}

impl Pair {
    fn new(bench: &Bench, round_trip: Duration) -> Result<Self> {
        let (hub, scratch) = (Hub::start(bench, "https")?, bench.fresh()?);
        let (proxy, till) = (Proxy::start(&hub.address, round_trip)?, Store::open(&scratch.file)?);
        hub.admit(&till, "link", &proxy.address)?;
        Ok(Self { hub, proxy, till, scratch })
    }

    fn serve_till(&self) -> Result<Process> {
        Process::serve(&self.scratch.file, "")
    }

    /// Sales up to half a minute apart, with random contents. Made in one go, they would compress better than real ones.
    fn sell_offline(&self, aggregate: impl Fn(u64) -> u64) -> Result<()> {
        let clock = ManualClock::new(SystemTime::now() - Duration::from_secs(30 * SALES));
        let till = Store::builder(&self.scratch.file).relaxed_durability().clock(&clock).open()?;
        for number in 0..SALES {
            let random = |field: &str, below: u64| {
                let mut hasher = DefaultHasher::new();
                (number, field).hash(&mut hasher);
                hasher.finish() % below
            };
            clock.advance(Duration::from_millis(random("pause", 30_000)));
            let (sku, cents, count) = (random("sku", 10_000), 1000 + random("cents", 9000), 1 + random("count", 9));
            let payload = format!(r#"{{"sku":"{sku:04}","cents":{cents},"n":{count}}}"#);
            till.write(|tx| tx.emit(Event::from_json("sale.made", payload).aggregate("sale", aggregate(number))))?;
        }
        Ok(())
    }

    fn wait_for_sales(&self) -> Result<()> {
        wait_until("the sales arrive", || Ok(last_message(&self.hub.store)? >= SALES))
    }

    fn wait_until_idle(&self) -> Result<()> {
        wait_until("the box has called, and has nothing left", || {
            let hub = self.till.peer("link")?;
            Ok(hub.last_contact_at.is_some() && hub.outgoing.pending == 0)
        })?;
        thread::sleep(SETTLING);
        Ok(())
    }
}

/// Its position, which in a new file is how many there are.
fn last_message(store: &Store) -> Result<u64> {
    let sql = "SELECT coalesce(max(position), 0) FROM sealpost_messages";
    Ok(store.read(|db| Ok(db.query_row(sql, [], |row| row.get(0))?))?)
}
