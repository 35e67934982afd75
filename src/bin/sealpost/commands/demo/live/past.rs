//! The shop's last day, played in a moment on a manual clock.

use std::f64::consts::TAU;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

use sealpost::testing::Harness;
use sealpost::{Outcome, Result};

use super::partners;
use super::trade::{self, Luck};

/// All three are in minutes before the present.
const DAY: u64 = 24 * 60;
const OUTAGE: Range<u64> = 27..38;
const MISTYPED: u64 = 6;

/// Leaves the shop's file at `path`, and returns the number of its last order.
pub fn simulate(path: &Path, secret: &str) -> Result<u32> {
    let mut shop = Harness::with_store(|store| store.migrations([trade::SCHEMA]))?;
    let (present, store) = (SystemTime::now(), shop.store().clone());
    shop.clock().set(present - Duration::from_mins(DAY));
    trade::add_endpoints(&store, "http://127.0.0.1:1", secret)?;
    shop.use_inbox(trade::inbox(&store, secret))?;
    shop.use_chores(trade::chores(&store))?;

    let (mut order, mut chance) = (1000, fastrand::Rng::with_seed(1));
    for ago in (1..=DAY).rev().filter(|ago| *ago <= 60 || ago.is_multiple_of(15)) {
        for name in partners::NAMES {
            let answer = move |body: &[u8]| partners::answer(name, body, OUTAGE.contains(&ago));
            shop.transport(name).answer(move |delivery| Outcome::Response(answer(&delivery.body)));
        }
        shop.advance((present - Duration::from_mins(ago)).duration_since(shop.clock().now()).unwrap_or_default())?;
        for customer in 0..customers(ago) + chance.u32(0..3) {
            order += 1;
            let luck = if (ago, customer) == (MISTYPED, 0) { Luck::Mistyped } else { Luck::Fine };
            trade::checkout(&store, order, luck, shop.clock().now())?;
            shop.clock().advance(Duration::from_millis(1));
            shop.receive(trade::payment(order, secret))?;
        }
        shop.advance(Duration::from_millis(chance.u64(15..60)))?;
    }
    store.backup(path)?;
    Ok(order)
}

/// For each minute of the last hour, and for each quarter before it: busy by day and quiet by night.
fn customers(minutes_ago: u64) -> u32 {
    if minutes_ago <= 60 { 1 } else { (7.0 + 6.5 * (TAU * minutes_ago as f64 / DAY as f64).cos()) as u32 }
}
