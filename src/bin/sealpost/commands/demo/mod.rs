mod live;
mod shop;
mod till;
mod warehouse;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use indicatif::ProgressBar;
use sealpost::rusqlite::types::FromSql;
use sealpost::{Secret, Store};
use serde::Serialize;

use self::shop::Shop;
use self::till::Till;
use self::warehouse::Warehouse;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output;
use crate::signals::Stop;

/// The demo gives up when nothing has arrived for this long.
const STALL: Duration = Duration::from_secs(60);
const GRACE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How many orders the warehouse goes on to pick.
const PICKED: usize = 10;
/// How many sales the till makes while its line is down. The last one breaks their contract.
const SALES: u32 = 21;

/// Run a shop and a flaky warehouse on this machine, and count what arrived
///
/// Some checkouts roll back, some requests fail, and some answers are lost after the warehouse has acted.
/// A filter and a template tell a chat room of large orders, and a timer catches an order that nobody picks.
/// A till sells while its line is down, and a contract stops a sale of the wrong shape.
/// The exit code is 1 unless every order has exactly one reservation.
#[derive(clap::Args)]
pub struct Args {
    /// How many checkouts to try
    #[arg(long, default_value_t = 200, value_name = "NUMBER", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    checkouts: u32,
    /// Leave shop.db, warehouse.db and till.db in this new folder, to look at with other commands
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
    /// Keep a shop running, with an outage and a stuck order, and print a link to its dashboard
    #[arg(long, conflicts_with = "checkouts")]
    dashboard: bool,
    /// Where the dashboard listens [default: a free port of 127.0.0.1]
    #[arg(long, value_name = "ADDRESS", requires = "dashboard")]
    listen: Option<String>,
}

/// All but the checkouts, the chat messages and the timers are read from the files.
#[derive(Serialize)]
struct Counts {
    checkouts: u32,
    orders: usize,
    attempts: u64,
    duplicates: u64,
    reservations: usize,
    /// Whether each order has exactly one reservation, and there are no others.
    matching: bool,
    chat_messages: usize,
    timers_cancelled: usize,
    reminders: usize,
    sales_booked: usize,
    emails_received: usize,
    /// Why each of the other sales was stopped.
    breaches: Vec<String>,
}

pub fn run(args: Args, context: &Context) -> Result {
    let stop = Stop::on_signal()?;
    let scratch = tempfile::TempDir::with_prefix("sealpost-demo-").map_err(no_folder)?;
    let folder = args.keep.as_deref().map_or(Ok(scratch.path()), new_folder)?;
    if args.dashboard {
        return live::run(folder, args.listen.as_deref().unwrap_or("127.0.0.1:0"), &stop, context);
    }
    let secret = Secret::generate()?;
    let warehouse = Warehouse::open(&folder.join("warehouse.db"), &secret)?;
    let shop = Shop::open(&folder.join("shop.db"), &warehouse.url(), &secret)?;
    output::note(format_args!("A shop is sending its orders to a flaky warehouse at {}", warehouse.url()));

    run_checkouts(&shop, args.checkouts, &stop)?;
    wait_for_deliveries(&shop, &warehouse, &stop)?;

    let (orders, reservations) = (shop.orders()?, warehouse.reservations()?);
    let timers_cancelled = pick_all_but_one(&warehouse, &orders[..orders.len().min(PICKED)], &stop)?;
    let duplicates = warehouse.store.status()?.inbox.duplicates;
    let breaches = sell_offline(&warehouse, &folder.join("till.db"), &stop)?;
    let (sent, chat, sales) = (shop.to_warehouse()?, shop.chat_messages(), warehouse.sales()?);
    let counts = Counts {
        checkouts: args.checkouts,
        orders: orders.len(),
        attempts: sent.delivered + sent.failed_attempts,
        duplicates,
        reservations: reservations.len(),
        matching: orders == reservations,
        chat_messages: chat.len(),
        timers_cancelled,
        reminders: warehouse.reminders()?,
        sales_booked: sales.len(),
        emails_received: sales.iter().flatten().count(),
        breaches,
    };
    shop.close(GRACE)?;
    warehouse.close(GRACE)?;
    context.report(&counts, |counts| print(counts, chat.first()));
    if counts.matching { Ok(()) } else { Err(Failure::findings()) }
}

fn run_checkouts(shop: &Shop, checkouts: u32, stop: &Stop) -> Result {
    let bar = progress("checkouts", checkouts.into());
    for customer in (1..=checkouts).take_while(|_| !stop.is_asked()) {
        shop.checkout(customer)?;
        bar.inc(1);
    }
    finish(&bar);
    Ok(())
}

/// Until the shop has every answer and the warehouse has handled every message.
fn wait_for_deliveries(shop: &Shop, warehouse: &Warehouse, stop: &Stop) -> Result {
    let orders = shop.orders()?.len() as u64;
    let bar = progress("delivered", orders);
    let mut quiet = Duration::ZERO;
    while !stop.is_asked() && quiet < STALL {
        let delivered = shop.to_warehouse()?.delivered;
        if delivered > bar.position() {
            quiet = Duration::ZERO;
        }
        bar.set_position(delivered);
        if delivered == orders && has_sent_all(&shop.store)? && warehouse.is_idle()? {
            break;
        }
        thread::sleep(POLL_INTERVAL);
        quiet += POLL_INTERVAL;
    }
    finish(&bar);
    Ok(())
}

/// Waits for the timer of the order that is left, and returns how many timers were cancelled.
fn pick_all_but_one(warehouse: &Warehouse, orders: &[u64], stop: &Stop) -> Result<usize> {
    let Some((_, picked)) = orders.split_first() else { return Ok(0) };
    warehouse.start_picking(orders)?;
    let cancelled = warehouse.finish_picking(picked)?;
    output::note(format_args!("picked {}/{}; waiting for a timer to notice", picked.len(), orders.len()));
    wait_until(stop, || Ok(cancelled + warehouse.reminders()? >= orders.len()))?;
    Ok(cancelled)
}

/// Returns why each of the sales that did not reach the warehouse was stopped.
fn sell_offline(warehouse: &Warehouse, path: &Path, stop: &Stop) -> Result<Vec<String>> {
    let mut till = Till::open(path, &warehouse.store, warehouse.inbox.receiver())?;
    for receipt in 1..=SALES {
        till.sell(receipt, if receipt == SALES { "amount" } else { "total" })?;
    }
    output::note(format_args!("a till made {SALES} sales with its line down, and now calls the warehouse"));
    till.connect()?;
    wait_until(stop, || Ok(has_sent_all(&till.store)? && warehouse.is_idle()?))?;
    let breaches = till.breaches()?;
    till.close(GRACE)?;
    Ok(breaches)
}

fn wait_until(stop: &Stop, holds: impl Fn() -> Result<bool>) -> Result {
    let started = Instant::now();
    while !stop.is_asked() && started.elapsed() < STALL && !holds()? {
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

fn progress(label: &'static str, total: u64) -> ProgressBar {
    output::progress("{prefix} {bar:40} {pos}/{len}", total).with_prefix(label)
}

/// Without a terminal there is no bar, so the step gets a line.
fn finish(bar: &ProgressBar) {
    bar.finish_and_clear();
    output::note(format_args!("{} {}/{}", bar.prefix(), bar.position(), bar.length().unwrap_or(0)));
}

fn print(counts: &Counts, first_chat_message: Option<&String>) {
    let rolled_back = (counts.checkouts as usize).saturating_sub(counts.orders);
    say!();
    say!(
        "shop.db       orders               {:>6}   {rolled_back} more checkouts rolled back, and sent nothing",
        counts.orders
    );
    say!("              attempts             {:>6}   some failed, and some answers were lost", counts.attempts);
    say!("              chat messages        {:>6}   only when {}", counts.chat_messages, shop::LARGE_ORDER);
    if let Some(body) = first_chat_message {
        say!("{:44}shaped by a template: {body}", "");
    }
    say!("warehouse.db  duplicates absorbed  {:>6}", counts.duplicates);
    say!("              reservations         {:>6}", counts.reservations);
    say!("              timers cancelled     {:>6}   those orders were picked in time", counts.timers_cancelled);
    say!("              reminders            {:>6}   a timer went off, and a handler took it", counts.reminders);
    say!("              sales booked         {:>6}   from a till that can only call out", counts.sales_booked);
    say!("              e-mail addresses     {:>6}   the contract calls them personal", counts.emails_received);
    say!("till.db       sales quarantined    {:>6}   {}", counts.breaches.len(), counts.breaches.join("; "));
    say!();
    say!(
        "{}",
        if counts.matching { "Every order has exactly one reservation." } else { "Orders and reservations differ." }
    );
}

/// The demo must never write its orders into someone's real `shop.db`.
fn new_folder(path: &Path) -> Result<&Path> {
    fs::create_dir_all(path).map_err(no_folder)?;
    if fs::read_dir(path).map_err(no_folder)?.next().is_some() {
        return Err(Failure::usage(format!("{} is not empty", path.display()), "give --keep a new folder"));
    }
    Ok(path)
}

fn no_folder(error: io::Error) -> Failure {
    Failure::new(
        format!("the demo has no folder for its files: {error}"),
        "check TMPDIR, or the folder given to --keep",
    )
}

fn has_sent_all(store: &Store) -> sealpost::Result<bool> {
    Ok(store.status()?.outbox.backlog.pending == 0)
}

fn column<T: FromSql>(store: &Store, sql: &str) -> sealpost::Result<Vec<T>> {
    store.read(|connection| Ok(connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?))
}
